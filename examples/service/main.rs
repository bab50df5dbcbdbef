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
mod socket;
mod turn;

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::{Router, middleware};
use clap::Parser;
use common::{Device, Outcome};
use sparsedag::{Executor, Shutdown};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;

use self::socket::TimedListener;
use self::turn::{Limits, Turn};

const HEALTH_CHECK_PERIOD: Duration = Duration::from_millis(100);

/// Serves POST /add, /sub, /mul and /div, which take matrix files as the form fields a and b, and GET /metrics.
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
    /// The most requests under way, each from its first byte until its response is sent. Others get 503.
    #[arg(long, default_value_t = 32)]
    max_requests: u16,
    /// The longest that a request and its response may take, or a connection stay idle, in milliseconds.
    #[arg(long, default_value_t = 10_000)]
    timeout_ms: u64,
    #[command(flatten)]
    device: Device,
}

/// Resolves once the device has faulted. It asks the executor, as the request that met the fault may have timed out.
async fn device_fault(executor: Executor) {
    while !executor.stats().faulted {
        tokio::time::sleep(HEALTH_CHECK_PERIOD).await;
    }
}

/// Takes requests until a signal or a device fault, and then lets those under way end.
pub(crate) async fn serve(executor: Executor, listener: TcpListener, arguments: &Arguments) -> Outcome {
    let service = Arc::new(merge::Service::new(executor.clone(), arguments).await?);
    let routes = Router::new()
        .route("/{op}", post(merge::handle))
        .route("/metrics", get(metrics::handle))
        .layer(DefaultBodyLimit::max(arguments.max_bytes))
        .layer(middleware::from_fn(turn::track))
        .with_state(service)
        .into_make_service_with_connect_info::<Turn>();

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let fault = device_fault(executor.clone());
    let stop = async move {
        tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => (), () = fault => () }
    };
    println!("listening on {}", listener.local_addr()?);

    let places = Arc::new(Semaphore::new(arguments.max_requests.into()));
    let limits = Limits { places, timeout: Duration::from_millis(arguments.timeout_ms) };
    axum::serve(TimedListener { listener, limits }, routes).with_graceful_shutdown(stop).await?;
    executor.shutdown(Shutdown::Cancel).await;
    if executor.stats().faulted {
        return Err("the device faulted, and only a new process can use it again".into());
    }
    println!("stopped");
    Ok(())
}

async fn start(arguments: Arguments) -> Outcome {
    let executor = arguments.device.executor()?;
    serve(executor, TcpListener::bind(arguments.listen).await?, &arguments).await
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit(start(Arguments::parse()).await)
}
