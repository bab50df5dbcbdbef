//! One request: read two matrices, run a plan, write the result.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::multipart::MultipartError;
use axum::extract::{ConnectInfo, Multipart, Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use sparsedag::{Binary, Bound, Coo, Error, Executor, Graph, Input, Output, Plan, Triplets, io};
use tokio::time::timeout_at;

use super::Arguments;
use super::common::files::Files;
use super::turn::{Place, Turn};

/// One op, for matrices of any shape.
struct Merger {
    plan: Plan,
    inputs: [Input<Triplets<f64>>; 2],
    output: Output<Coo<f64>>,
}

pub struct Service {
    pub executor: Executor,
    mergers: HashMap<&'static str, Merger>,
    reader: io::Reader,
}

impl Service {
    pub async fn new(executor: Executor, arguments: &Arguments) -> sparsedag::Result<Self> {
        let mut mergers = HashMap::new();
        for (name, op) in [("add", Binary::Add), ("sub", Binary::Sub), ("mul", Binary::Mul), ("div", Binary::Div)] {
            let mut graph = Graph::new();
            let inputs =
                ["a", "b"].map(|name| graph.input(name, Bound::new((u32::MAX, u32::MAX), arguments.max_entries)));
            let merged = graph.elementwise(inputs[0], inputs[1], op)?;
            let output = graph.output("merged", merged)?;
            mergers.insert(name, Merger { plan: executor.compile(&graph).await?, inputs, output });
        }
        // Requests already run side by side.
        let reader =
            io::Reader::new().threads(1).max_bytes(arguments.max_bytes as u64).max_entries(arguments.max_entries);
        Ok(Self { executor, mergers, reader })
    }
}

/// A status, and one line that says why.
pub struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1 + "\n").into_response()
    }
}

impl From<MultipartError> for Refusal {
    fn from(error: MultipartError) -> Self {
        Self(error.status(), error.body_text())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Node { .. } | Error::Data(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Busy | Error::OutOfMemory { .. } | Error::ShutDown | Error::DeviceFault(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

pub async fn handle(
    State(service): State<Arc<Service>>,
    ConnectInfo(turn): ConnectInfo<Turn>,
    Path(op): Path<String>,
    form: Multipart,
) -> Result<Response, Refusal> {
    let merger = service.mergers.get(op.as_str());
    let merger = merger.ok_or_else(|| Refusal(StatusCode::NOT_FOUND, format!("{op:?} is not add, sub, mul or div")))?;
    let place = turn.place().await.ok_or(Error::Busy)?;

    let deadline = turn.deadline();
    let late = |status| move |_| Refusal(status, "the request ran out of time".into());
    let files = timeout_at(deadline, receive(form)).await.map_err(late(StatusCode::REQUEST_TIMEOUT))??;
    // Running out of time drops the run's future, which is all that cancelling it takes.
    let merged = timeout_at(deadline, merge(&service, merger, files, &place))
        .await
        .map_err(late(StatusCode::GATEWAY_TIMEOUT))??;
    Ok(([("content-type", "text/plain; charset=utf-8")], merged).into_response())
}

/// A file's name, which gives its format, and its contents.
type Upload = (PathBuf, Bytes);

async fn receive(mut form: Multipart) -> Result<[Upload; 2], Refusal> {
    let malformed = || Refusal(StatusCode::BAD_REQUEST, "the form must have the fields a and b, once each".into());
    let mut files = [None, None];
    while let Some(field) = form.next_field().await? {
        let index = ["a", "b"].iter().position(|&name| field.name() == Some(name));
        *files.get_mut(index.ok_or_else(malformed)?).filter(|file| file.is_none()).ok_or_else(malformed)? =
            Some((field.file_name().unwrap_or_default().into(), field.bytes().await?));
    }
    let [Some(a), Some(b)] = files else { return Err(malformed()) };
    Ok([a, b])
}

async fn merge(service: &Service, merger: &Merger, files: [Upload; 2], place: &Place) -> Result<Vec<u8>, Refusal> {
    let mut run = merger.plan.run().to_host();
    for ((name, (file_name, bytes)), input) in ["a", "b"].into_iter().zip(files).zip(merger.inputs) {
        let reader = service.reader.clone();
        let parse = move || Files::default().parse(&reader, &file_name, &bytes);
        let matrix = off_the_workers(place, parse).await?.map_err(|error| {
            let status = match error.kind() {
                io::ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
                io::ErrorKind::Io(std::io::ErrorKind::OutOfMemory) => StatusCode::SERVICE_UNAVAILABLE,
                _ => StatusCode::BAD_REQUEST,
            };
            Refusal(status, format!("{name}: {error}"))
        })?;
        run = run.bind(input, &matrix);
    }
    let merged = run.await?.host(merger.output)?;
    let text = off_the_workers(place, move || {
        let mut text = Vec::new();
        io::write_to(&mut text, &merged).map(|()| text)
    });
    text.await?.map_err(|error| Refusal(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

/// Blocking work cannot be cancelled, so it keeps the request's place until it ends.
async fn off_the_workers<T: Send + 'static>(
    place: &Place,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    let place = place.clone();
    let done = tokio::task::spawn_blocking(move || (work(), drop(place)).0).await;
    done.map_err(|error| Refusal(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}
