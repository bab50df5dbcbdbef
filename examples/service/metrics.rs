//! The executor's statistics in Prometheus's text format.

use std::sync::Arc;

use axum::extract::State;

use super::merge::Service;

pub async fn handle(State(service): State<Arc<Service>>) -> String {
    let stats = service.executor.stats();
    let metrics = [
        ("runs_succeeded_total", stats.runs_succeeded as f64),
        ("runs_failed_total", stats.runs_failed as f64),
        ("runs_cancelled_total", stats.runs_cancelled as f64),
        ("runs_refused_total", stats.runs_refused as f64),
        ("reruns_total", stats.reruns as f64),
        ("queued_seconds_total", stats.time_queued.as_secs_f64()),
        ("pauses_total", stats.pauses as f64),
        ("graph_launches_total", stats.graph_launches as f64),
        ("instantiations_total", stats.instantiations as f64),
        ("in_flight", stats.in_flight as f64),
        ("queued", stats.queued as f64),
        ("device_bytes", stats.device_bytes as f64),
        ("instance_bytes", stats.instance_bytes as f64),
        ("pinned_bytes", stats.pinned_bytes as f64),
        ("cached_device_bytes", stats.cached_device_bytes as f64),
        ("faulted", u8::from(stats.faulted).into()),
    ];
    let lines = metrics.map(|(name, value)| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        format!("# TYPE sparsedag_{name} {kind}\nsparsedag_{name} {value}\n")
    });
    lines.concat()
}
