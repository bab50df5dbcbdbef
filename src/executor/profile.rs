//! When each node of one run ran.

use std::time::Duration;

use serde_json::json;

use crate::backend::Times;
use crate::plan::Routine;

/// One node's time on the device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// The node's name, as errors give it.
    pub node: String,
    /// The stream that it ran on.
    pub stream: usize,
    /// When it started, counted from the run's start. In a loop, that is on the first pass.
    pub start: Duration,
    /// How long it took, over all passes.
    pub duration: Duration,
}

/// The times of a [`profiled`](crate::Run::profiled) run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile(Vec<Span>);

impl Profile {
    pub(super) fn new(routine: &Routine, times: &Times) -> Self {
        let tasks = &routine.work.tasks;
        let mut bodies = times.bodies.iter();
        let of_tasks =
            Vec::from_iter(tasks.iter().map(|task| Vec::from_iter(task.bodies().into_iter().zip(&mut bodies))));
        let spans = routine.schedule.order.iter().flat_map(|&task| {
            let (start, duration) = times.tasks.get(task).copied().unwrap_or_default();
            let (node, stream) = (tasks[task].label.clone(), routine.schedule.assignments[task].stream);
            let entered = of_tasks[task].iter().filter(|(_, times)| !times.tasks.is_empty());
            [Span { node, stream, start, duration }]
                .into_iter()
                .chain(entered.flat_map(|(body, times)| Self::new(body, times).0))
        });
        Self(spans.collect())
    }

    /// A span for each node of the plan, in the order they were issued. Those that ran in a body follow its node's.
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
