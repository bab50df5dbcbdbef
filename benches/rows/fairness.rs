//! What endless loops cost the work beside them, and what one large run costs the runs after it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use sparsedag::custom::{Capacity, CustomOp, Launch, Launcher};
use sparsedag::{Array, Backend, Bound, Cause, Csr, Executor, Graph, Node, Pass, Priority, Scalar, Shutdown};

use crate::common::endless::{Counter, run_six_new_loops};
use crate::service::{ResidentAdd, resident_add};
use crate::session::{Session, Timing};

/// Long enough for every loop to have had its first turn.
const SETTLING: Duration = Duration::from_millis(200);

pub async fn run(session: &mut Session) {
    for (loops, name) in [(1, "1-loop"), (100, "100-loops")] {
        if session.wants(&format!("beside-{name}")) {
            beside_loops(session, loops, name).await;
        }
    }
    if session.wants("select-after-large") {
        let cpu = Executor::builder().backend(Backend::Cpu).build().unwrap();
        for (id, executor) in [("select-after-large", session.executor.clone()), ("select-after-large-cpu", cpu)] {
            session.record_ratio(id, select_after_large(&executor).await);
        }
    }
    if session.wants("poll-nested-loops") {
        session.record("poll-nested-loops", longest_polls(&session.executor).await);
    }
}

async fn micros(work: impl Future<Output = ()>) -> f64 {
    let started = Instant::now();
    work.await;
    started.elapsed().as_secs_f64() * 1e6
}

/// Times runs that arrive at odd moments.
async fn sample<F: Future<Output = ()>>(runs: usize, run: impl Fn() -> F) -> Timing {
    let mut samples = Vec::new();
    for number in 0..runs {
        std::thread::sleep(Duration::from_micros(number as u64 * 37 % 400));
        samples.push(micros(run()).await);
    }
    Timing::of(samples)
}

async fn beside_loops(session: &mut Session, loops: usize, name: &str) {
    let executor = Executor::new().unwrap();
    let (counter, add) = (Counter::new(&executor).await, resident_add(&executor, 1000).await);
    let _endless = counter.endless(loops);
    tokio::time::sleep(SETTLING).await;
    for (priority, label) in [(Priority::High, "high"), (Priority::Normal, "normal")] {
        let adds = sample(500, || async { _ = add.0.run(&add.1).priority(priority).await.unwrap() }).await;
        session.record(&format!("add-{label}-beside-{name}"), adds);
        let count = || async { assert_eq!(counter.count(&counter.run(2, 10).priority(priority).await.unwrap()), 20) };
        session.record(&format!("loop-{label}-beside-{name}"), sample(500, count).await);
    }

    for call in ["trim", "trim-large", "shutdown", "drop", "six-new-loops", "load-module"] {
        if call == "load-module" && executor.backend() == Backend::Cpu {
            continue;
        }
        let (mut times, mut delays) = (Vec::new(), Vec::new());
        for _ in 0..9 {
            let other = Executor::new().unwrap();
            match call {
                "trim" => give_work(&executor).await,
                "trim-large" => give_large_work(&other).await,
                _ => give_work(&other).await,
            }
            let work = async {
                match call {
                    "trim" => executor.trim().await,
                    "trim-large" => other.trim().await,
                    "shutdown" => other.shutdown(Shutdown::Drain).await,
                    "drop" => drop(other),
                    "six-new-loops" => run_six_new_loops(&executor).await,
                    _ => run_a_new_module(&executor).await,
                }
            };
            let (time, delay) = with_longest_add(&add, micros(work)).await;
            times.push(time);
            delays.push(delay);
        }
        session.record(&format!("{call}-beside-{name}"), Timing::of(times));
        session.record(&format!("{call}-delay-beside-{name}"), Timing::of(delays));
    }
}

/// Leaves an executor with instances and cached blocks of several sizes.
async fn give_work(executor: &Executor) {
    for len in [1000, 10_000, 100_000] {
        resident_add(executor, len).await;
    }
}

/// Leaves an executor with about 1 GiB of cached device memory in 32 blocks, and with cached pinned memory.
async fn give_large_work(executor: &Executor) {
    let array = Array::new(vec![0u64; 1 << 22]).unwrap();
    try_join_all((0..32).map(|_| executor.upload(&array))).await.unwrap();
}

/// Gives what `work` does, and the longest that any add took while it went on and for a little after.
async fn with_longest_add<T>(add: &ResidentAdd, work: impl Future<Output = T>) -> (T, f64) {
    let (add, is_over) = (add.clone(), Arc::new(AtomicBool::new(false)));
    let adds = tokio::spawn({
        let is_over = is_over.clone();
        async move {
            let mut longest = 0f64;
            while !is_over.load(Relaxed) {
                longest = longest.max(micros(async { _ = add.0.merge(&add.1).await.unwrap() }).await);
            }
            longest
        }
    });
    tokio::time::sleep(Duration::from_millis(2)).await;
    let outcome = work.await;
    tokio::time::sleep(Duration::from_millis(20)).await;
    is_over.store(true, Relaxed);
    (outcome, adds.await.unwrap())
}

/// Gives an empty array, by a kernel in this PTX.
struct Empty(&'static [u8]);

// SAFETY: the kernel writes only the length, and that is always zero.
#[allow(unsafe_code)]
unsafe impl CustomOp for Empty {
    fn name(&self) -> &str {
        "empty"
    }

    fn arity(&self) -> usize {
        0
    }

    fn results(&self, _: &[Capacity]) -> Result<Vec<Capacity>, Cause> {
        Ok(vec![Capacity::of::<u32>(1)])
    }

    fn launch(&self, node: &mut Launcher<'_>) {
        let len = node.result().len;
        node.launch(Launch::new(self.0, "empty", 1, 1), &[len]);
    }
}

/// Compiles and runs a plan whose kernel is in PTX that the driver has never seen.
async fn run_a_new_module(executor: &Executor) {
    let ptx = format!(
        ".version 7.0\n.target sm_80\n.address_size 64\n.global .u64 salt = {};\n.visible .entry empty(.param .u64 len) {{
            .reg .u64 %len; ld.param.u64 %len, [len]; st.u32 [%len], 0; ret; }}",
        std::time::UNIX_EPOCH.elapsed().unwrap().as_micros()
    );
    let mut graph = Graph::new();
    let empty = graph.custom(Empty(ptx.leak().as_bytes()), &[]).unwrap().get::<u32>(0).unwrap();
    let empty = graph.output("empty", empty).unwrap();
    assert_eq!(executor.compile(&graph).await.unwrap().run().await.unwrap().get(empty).unwrap().len(), 0);
}

/// The 64 selections of ten rows after one of two million, and the 64 before it.
async fn select_after_large(executor: &Executor) -> [(&'static str, Timing); 2] {
    const ORDER: u32 = 2_000_000;
    let identity = Csr::new((ORDER, ORDER), (0..=ORDER).collect(), (0..ORDER).collect(), vec![1f32; ORDER as usize]);
    let (identity, mut graph) = (executor.upload(&identity.unwrap()).await.unwrap(), Graph::new());
    let (matrix, end) = (graph.input("matrix", identity.bound()), graph.input::<Scalar<u32>>("end", Bound::SCALAR));
    let start = graph.constant(0u32);
    let rows = graph.select_rows(matrix, start..end.into()).unwrap();
    let rows = graph.output("rows", rows).unwrap();
    let plan = executor.compile(&graph).await.unwrap();
    let select = |len| {
        let run = plan.run().bind(matrix, &identity).bind(end, &Scalar::new(len));
        async move { assert_eq!(run.await.unwrap().get(rows).unwrap().len(), len as usize) }
    };
    let before = sample(64, || select(10)).await;
    select(ORDER).await;
    [("after", sample(64, || select(10)).await), ("before", before)]
}

type Lists = ((Node<Array<u32>>, Node<Array<u32>>), (Node<Array<u32>>, Node<Array<u32>>));

/// Each level makes one pass, which shifts eight lists along and doubles the one that comes round.
fn shift(graph: &mut Graph, lists: (Lists, Lists), depth: usize) -> sparsedag::Result<(Lists, Lists)> {
    let shifted = graph.repeat(lists, 1, |body, lists| {
        let (((a, b), (c, d)), ((e, f), (g, h))) = if depth > 1 { shift(body, lists, depth - 1)? } else { lists };
        Ok(Pass::new((((b, c), (d, e)), ((f, g), (h, body.concat(a, a)?)))))
    });
    Ok(shifted?.state)
}

/// The longest poll of each run of loops that nest six deep, at a new length every time.
async fn longest_polls(executor: &Executor) -> Timing {
    let mut graph = Graph::new();
    let list = graph.input::<Array<u32>>("list", Bound::array(100));
    let four = ((list.into(), list.into()), (list.into(), list.into()));
    let last = shift(&mut graph, (four, four), 6).unwrap().1.1.1;
    let last = graph.output("last", last).unwrap();
    let (plan, mut longest) = (executor.compile(&graph).await.unwrap(), Vec::new());
    for len in 1..=50 {
        let (mut run, mut most) = (pin!(plan.run().bind(list, &Array::new(vec![1; len]).unwrap())), Duration::ZERO);
        let timed = std::future::poll_fn(|context| {
            let started = Instant::now();
            let polled = run.as_mut().poll(context);
            most = most.max(started.elapsed());
            polled
        });
        assert_eq!(timed.await.unwrap().get(last).unwrap().len(), 2 * len);
        longest.push(most.as_secs_f64() * 1e6);
    }
    Timing::of(longest)
}
