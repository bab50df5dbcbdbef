//! An HTTP service that merges posted matrices.
//!
//! ```text
//! curl -F a=@A.mtx -F b=@B.mtx http://127.0.0.1:8080/add     # or /sub, /mul, /div
//! curl http://127.0.0.1:8080/metrics
//! ```

#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "each example uses a part")]
mod common;
mod merge;
mod metrics;

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use clap::Parser;
use common::{Device, Outcome};
use futures::FutureExt;
use sparsedag::Shutdown;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

/// Serves POST /add, /sub, /mul and /div, which take Matrix Market files as the form fields a and b, and GET /metrics.
#[derive(Parser)]
pub(crate) struct Arguments {
    /// The address to listen on.
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// The largest request, and the largest matrix after decompression, in bytes.
    #[arg(long, default_value_t = 64 << 20)]
    max_bytes: usize,
    /// The most entries in a matrix.
    #[arg(long, default_value_t = 10_000_000)]
    max_entries: usize,
    /// The most requests served at once. Others get 503.
    #[arg(long, default_value_t = 32)]
    max_requests: u16,
    /// The longest that a request may take, in milliseconds.
    #[arg(long, default_value_t = 10_000)]
    timeout_ms: u64,
    #[command(flatten)]
    device: Device,
}

async fn serve(arguments: Arguments) -> Outcome {
    let executor = arguments.device.executor()?;
    let service = Arc::new(merge::Service::new(executor.clone(), &arguments).await?);
    let routes = Router::new()
        .route("/{op}", post(merge::handle))
        .route("/metrics", get(metrics::handle))
        .layer(DefaultBodyLimit::max(arguments.max_bytes))
        .with_state(service);

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async move {
        tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () }
    };
    let (stop, listener) = (stop.shared(), TcpListener::bind(arguments.listen).await?);
    println!("listening on {}", listener.local_addr()?);

    // Requests under way get their full time. A connection that never finishes its headers gets no more.
    let grace = Duration::from_millis(arguments.timeout_ms) + Duration::from_secs(1);
    tokio::select! {
        served = axum::serve(listener, routes).with_graceful_shutdown(stop.clone()) => served?,
        () = stop.then(|()| tokio::time::sleep(grace)) => (),
    }
    executor.shutdown(Shutdown::Cancel).await;
    println!("stopped");
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit(serve(Arguments::parse()).await)
}
