//! Spans and profiles.

use std::fmt::{Debug, Write};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::poll;
use sparsedag::{Backend, Batch, Bound, Csr, Executor, Graph, Pass, Scalar, Semiring, Shutdown, Triplets};
use tokio::time::timeout;
use tracing::field::Field;
use tracing::instrument::WithSubscriber;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::child::in_child_process;
use super::gate::{Gate, numbers};
use crate::support::{Rig, coo, csr, entries, model, rng, triplets, until};

on_every_backend!(a_profile_times_each_node_on_its_stream, a_scoped_subscriber_misses_nothing);
alone_on_every_backend!(spans_cover_a_gated_runs_life);

async fn a_profile_times_each_node_on_its_stream(rig: Rig) {
    let mut graph = Graph::new();
    let [a, b] = ["a \"quoted\"\n", "b"].map(|name| graph.input::<Triplets<f32>>(name, Bound::new((99, 99), 8000)));
    let sum = graph.add(a, b).unwrap();
    let sum = graph.output("sum", sum).unwrap();
    let (plan, data) =
        (rig.compile(&graph).await.unwrap(), triplets((99, 99), &model::random_triplets(&mut rng(1), (99, 99), 8000)));
    let run = || plan.run().bind(a, &data).bind(b, &data);

    let (plain, profiled, plain_again) = (run().await.unwrap(), run().profiled().await.unwrap(), run().await.unwrap());
    assert_eq!(entries(&plain.get(sum).unwrap()).await, entries(&profiled.get(sum).unwrap()).await);
    assert!(plain_again.profile().is_none());
    let profile = profiled.profile().unwrap();
    let [first, second, merge] = profile.spans() else { panic!("{profile:?}") };
    assert_eq!((first.stream, second.stream, merge.node.as_str()), (0, 1, "add#2"));
    assert!([first, second].iter().all(|span| !span.duration.is_zero() && span.start + span.duration <= merge.start));

    let trace: serde_json::Value = serde_json::from_str(&profile.to_chrome_trace()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    assert_eq!((&events[1]["args"]["name"], &events[1]["tid"]), (&"stream 1".into(), &1.into()));
    assert_eq!((&events[2]["name"], &events[2]["ph"]), (&"add#2 (operand a \"quoted\"\n)".into(), &"X".into()));
}

/// Each span, as its name and fields.
#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Vec<String>>>);

impl Subscriber for Recorder {
    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let mut line = span.metadata().name().to_owned();
        span.record(&mut |field: &Field, value: &dyn Debug| write!(line, " {field}={value:?}").unwrap());
        let mut lines = self.0.lock().unwrap();
        lines.push(line);
        Id::from_u64(lines.len() as u64)
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("sparsedag")
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

async fn spans_cover_a_gated_runs_life(rig: Rig) {
    let recorder = Recorder::default();
    let traced = async {
        let gate = Gate::new(&rig, 1).await;
        let runs = [(); 2].map(|()| gate.run(&numbers(5, 0)).submit());
        gate.open();
        futures::future::try_join_all(runs).await.unwrap();
    };
    traced.with_subscriber(recorder.clone()).await;

    let lines = recorder.0.lock().unwrap();
    let named = |name| Vec::from_iter(lines.iter().filter(|line| line.split(' ').next() == Some(name)));
    assert_eq!(["compile", "run", "queued", "complete"].map(|name| named(name).len()), [1, 3, 1, 3], "{lines:?}");
    assert!(named("submit").len() >= 3);
    let run = named("run")[2];
    assert!(run.contains("plan=") && run.contains(rig.device_name()) && run.contains("entries=[5]"), "{run}");
}

async fn a_scoped_subscriber_misses_nothing(rig: Rig) {
    in_child_process(async {
        let (recorder, matrix) = (Recorder::default(), coo((1, 1), &[(0, 0, 1f32)]));
        let subscriber = tracing::Dispatch::new(recorder.clone());
        // The process's first run is outside the subscriber's scope.
        rig.add(&matrix, &matrix).await.unwrap();
        async { rig.mul(&matrix, &matrix).await.unwrap() }.with_subscriber(subscriber).await;
        let lines = recorder.0.lock().unwrap();
        let mut names = Vec::from_iter(lines.iter().filter_map(|line| line.split(' ').next()));
        names.dedup();
        assert_eq!(names, ["compile", "run", "submit", "complete"]);
    })
    .await;
}

#[tokio::test]
async fn a_run_that_goes_again_has_a_span_and_keeps_its_place() {
    let executor = Executor::builder().backend(Backend::Cpu).max_in_flight(1).build().unwrap();
    let (before, after) = (Gate::new(&executor, 1).await, Gate::new(&executor, 1).await);
    let column = csr((200, 1), &Vec::from_iter((0..200).map(|row| (row, 0, 1f32))));
    let recorder = Recorder::default();
    let traced = async {
        let holding = before.run(&numbers(1, 0)).submit();
        let mut product = pin!(executor.matmul(&column, &column.transposed(), Semiring::PlusTimes));
        assert!(poll!(&mut product).is_pending());
        // Behind this run, it would wait for a gate that is still closed.
        let later = after.run(&numbers(1, 0)).submit();
        before.open();
        assert_eq!(timeout(Duration::from_secs(10), product).await.unwrap().unwrap().len(), 40_000);
        after.open();
        tokio::try_join!(holding, later).unwrap();
    };
    traced.with_subscriber(recorder.clone()).await;

    let reruns = recorder.0.lock().unwrap().iter().filter(|line| line.starts_with("rerun bytes=")).count();
    assert_eq!((reruns, executor.stats().reruns), (1, 1));
}

#[tokio::test]
async fn a_wait_for_a_variable_and_a_compaction_have_spans() {
    in_child_process(async {
        // A compaction is on one of the executor's threads, which no scope covers.
        let recorder = Recorder::default();
        tracing::subscriber::set_global_default(recorder.clone()).unwrap();
        let executor = Executor::builder().backend(Backend::Cpu).build().unwrap();
        let row = csr((1, 2000), &Vec::from_iter((0..2000).map(|col| (0, col, 1f32))));
        let mut graph = Graph::new();
        let (live, added) = (graph.live_input("live", row.bound()), graph.input::<Csr<f32>>("added", row.bound()));
        graph.edit(live, Batch::new().adding(added)).unwrap();
        let passes = graph.input::<Scalar<u32>>("passes", Bound::SCALAR);
        let counted = graph.repeat(passes, passes, |_, count| Ok(Pass::new(count ^ 1))).unwrap();
        graph.output("counted", counted.state).unwrap();
        let (plan, matrix) = (executor.compile(&graph).await.unwrap(), executor.live_matrix(&row).await.unwrap());

        let edit = |count| plan.run().bind_live(live, &matrix).bind(added, &row).bind(passes, &Scalar::new(count));
        let (endless, behind) = (edit(u32::MAX).submit(), edit(0).submit());
        drop(endless);
        behind.await.unwrap();
        until(&executor, |stats| stats.compactions == 1).await;
        executor.shutdown(Shutdown::Drain).await;

        let lines = recorder.0.lock().unwrap();
        let count = |start, end| lines.iter().filter(|line| line.starts_with(start) && line.ends_with(end)).count();
        assert_eq!((count("await_variables plan=", ""), count("compaction device=", " changes=2000")), (1, 1));
    })
    .await;
}
