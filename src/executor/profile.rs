//! When each node of one run ran.

use std::time::Duration;

use serde_json::json;

use crate::plan::Program;

/// One node's time on the device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// The node's name, as errors give it.
    pub node: String,
    /// The stream that it ran on.
    pub stream: usize,
    /// When it started, counted from the run's start.
    pub start: Duration,
    /// How long it took.
    pub duration: Duration,
}

/// The times of a [`profiled`](crate::Run::profiled) run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile(Vec<Span>);

impl Profile {
    pub(super) fn new(program: &Program, times: &[(Duration, Duration)]) -> Self {
        let span = |&task: &usize| {
            let (start, end) = times.get(task).copied().unwrap_or_default();
            let (node, stream) = (program.work.tasks[task].label.clone(), program.schedule.assignments[task].stream);
            Span { node, stream, start, duration: end.saturating_sub(start) }
        };
        Self(program.schedule.order.iter().map(span).collect())
    }

    /// A span for each node of the plan, in the order they were issued.
    pub fn spans(&self) -> &[Span] {
        &self.0
    }

    /// The trace as JSON for Perfetto or `chrome://tracing`, with one lane for each stream.
    pub fn to_chrome_trace(&self) -> String {
        let lane = |stream| json!({"ph": "M", "name": "thread_name", "pid": 0, "tid": stream, "args": {"name": format!("stream {stream}")}});
        let slice = |span: &Span| {
            let (start, duration) = (span.start.as_nanos() as f64 / 1e3, span.duration.as_nanos() as f64 / 1e3);
            json!({"ph": "X", "name": span.node, "pid": 0, "tid": span.stream, "ts": start, "dur": duration})
        };
        let streams = self.0.iter().map(|span| span.stream + 1).max().unwrap_or(0);
        let events: Vec<_> = (0..streams).map(lane).chain(self.0.iter().map(slice)).collect();
        json!({"traceEvents": events}).to_string()
    }
}
