//! A run that asks for too much harms neither the process nor the runs after it.

use std::process::Command;

use sparsedag::algorithms::breadth_first;
use sparsedag::{
    Array, Backend, Bound, Cause, Csr, Error, Executor, Graph, Input, Node, Output, Pass, Plan, Scalar, Semiring,
};

use super::child::{child, is_child, run_child};
use crate::support::{Rig, coo, csr, until};

on_every_backend!(
    a_product_that_cannot_fit_leaves_its_plan_as_it_was,
    a_runaway_loop_leaves_its_plan_as_it_was,
    a_loop_that_has_grown_and_goes_on_does_not_hold_up_its_plan,
    a_shortage_does_not_inflate_the_reservations_after_it,
    a_loop_that_barely_fits_goes_at_most_twice_once_warm,
    one_large_selection_does_not_pad_the_small_ones_after_it,
    generous_bounds_compile,
);

fn identity(order: u32) -> Csr<f32> {
    csr((order, order), &Vec::from_iter((0..order).map(|at| (at, at, 1.))))
}

/// A full first row and a full first column.
fn arrow(order: u32) -> Csr<f32> {
    csr((order, order), &Vec::from_iter((0..order).map(|col| (0, col, 1.)).chain((1..order).map(|row| (row, 0, 1.)))))
}

async fn square_three(executor: &Executor, order: u32) {
    let mut graph = Graph::new();
    let a = graph.input::<Csr<f32>>("a", Bound::new((order, order), 2 * order as usize));
    let square = graph.matmul(a, a, Semiring::PlusTimes).unwrap();
    let square = graph.output("square", square).unwrap();
    let plan = executor.compile(&graph).await.unwrap();
    let entries = async |matrix| plan.run().bind(a, &matrix).await.map(|outputs| outputs.get(square).unwrap().len());
    assert_eq!(entries(identity(order)).await, Ok(order as usize));
    let refusal = entries(arrow(order)).await;
    assert!(matches!(refusal, Err(Error::OutOfMemory { .. })), "{refusal:?}");
    assert_eq!(entries(identity(order)).await, Ok(order as usize));
    assert!(executor.stats().device_bytes < 32 << 20, "{:?}", executor.stats());
}

async fn a_product_that_cannot_fit_leaves_its_plan_as_it_was(rig: Rig) {
    square_three(&rig.builder.clone().max_device_bytes(64 << 20).build().unwrap(), 4000).await;
}

/// A plan whose loop joins `list` to what it has so far, or else doubles that.
struct Grower(Plan, Input<Array<u64>>, Input<Scalar<u32>>, Output<Array<u64>>);

impl Grower {
    async fn new(executor: &Executor, doubles: bool) -> Self {
        let mut graph = Graph::new();
        let list = graph.input::<Array<u64>>("list", Bound::array(1000));
        let passes = graph.input::<Scalar<u32>>("passes", Bound::SCALAR);
        let grown = graph.repeat(list, passes, |body, x: Node<Array<u64>>| {
            Ok(Pass::new(body.concat(x, if doubles { x } else { list.into() })?))
        });
        let output = graph.output("grown", grown.unwrap().state).unwrap();
        Self(executor.compile(&graph).await.unwrap(), list, passes, output)
    }

    async fn len_after(&self, passes: u32) -> sparsedag::Result<usize> {
        let run = self.0.run().bind(self.1, &Array::new(vec![1; 1000]).unwrap()).bind(self.2, &Scalar::new(passes));
        Ok(run.await?.get(self.3)?.len())
    }
}

async fn run_away(executor: &Executor) {
    let grower = Grower::new(executor, true).await;
    let refusal = grower.len_after(u32::MAX).await.unwrap_err();
    assert!(
        matches!(refusal, Error::OutOfMemory { .. }) || matches!(refusal.cause(), Some(Cause::TooLarge(_))),
        "{refusal}"
    );
    let reruns = executor.stats().reruns;
    let run = grower.0.run().bind(grower.1, &Array::new(vec![1; 10]).unwrap()).bind(grower.2, &Scalar::new(1));
    let _outputs = run.await.unwrap();
    let stats = executor.stats();
    assert!(stats.reruns == reruns && stats.device_bytes < 1 << 20, "{stats:?}");
}

async fn a_runaway_loop_leaves_its_plan_as_it_was(rig: Rig) {
    run_away(&rig.builder.clone().max_device_bytes(64 << 20).build().unwrap()).await;
}

async fn a_loop_that_has_grown_and_goes_on_does_not_hold_up_its_plan(rig: Rig) {
    let (executor, mut graph) = (rig.builder.clone().max_device_bytes(7 << 19).build().unwrap(), Graph::new());
    let [len, passes] = ["len", "passes"].map(|name| graph.input::<Scalar<u32>>(name, Bound::SCALAR));
    let zeros = graph.fill::<Array<u64>>(1 << 17, 0).and_then(|zeros| graph.truncate(zeros, len)).unwrap();
    let zeros = graph.reserve(zeros, 10).unwrap();
    let count = graph.repeat(0u64, passes, |_, count| Ok(Pass::new(count + 1 + zeros.at(count.cast::<u32>() % 2))));
    let count = graph.host_output("count", count.unwrap().state).unwrap();
    let plan = executor.compile(&graph).await.unwrap();
    let run = |entries, most| plan.run().bind(len, &Scalar::new(entries)).bind(passes, &Scalar::new(most));
    let _endless = run(60_000, u32::MAX).submit();
    until(&executor, |stats| stats.reruns > 0).await;
    let outputs = tokio::time::timeout(std::time::Duration::from_secs(30), run(2, 3)).await.unwrap().unwrap();
    assert_eq!(outputs.scalar(count), Ok(3));
}

/// The budget does not know of `ulimit -v`, so here it is the allocator that refuses.
#[test]
fn the_cpu_refuses_what_the_process_may_not_have() {
    if !is_child() {
        let (test, mut limited) = (child(), Command::new("sh"));
        limited.args(["-c", r#"ulimit -v 1500000 && exec "$@""#, "sh"]).arg(test.get_program()).args(test.get_args());
        limited.envs(test.get_envs().filter_map(|(name, value)| Some((name, value?)))).env("MALLOC_ARENA_MAX", "1");
        return run_child(&mut limited);
    }
    futures::executor::block_on(async {
        let executor = Executor::builder().backend(Backend::Cpu).cpu_threads(2).build().unwrap();
        for rows in [4_000_000_000, 500_000_000] {
            let tall = coo((rows, 1), &[(0, 0, 1f32), (7, 0, 2.), (rows - 1, 0, 3.)]);
            assert!(matches!(executor.to_csr(&tall).await, Err(Error::OutOfMemory { .. })));
            let mut graph = Graph::new();
            let matrix = graph.input("tall", tall.bound());
            let sums = graph.row_sums(matrix).unwrap();
            graph.output("sums", sums).unwrap();
            let plan = executor.compile(&graph).await.unwrap();
            assert!(matches!(plan.run().bind(matrix, &tall).await, Err(Error::OutOfMemory { .. })));
        }
        square_three(&executor, 15_000).await;
        run_away(&executor).await;
    });
}

async fn a_shortage_does_not_inflate_the_reservations_after_it(rig: Rig) {
    // A star, with a loop at each of its points.
    let order = if rig.backend() == Backend::Cpu { 200_000 } else { 1_000_000 };
    let entries = (1..order).map(|point| (0, point, 1f32)).chain((1..order).map(|point| (point, point, 1.)));
    let star = csr((order, order), &Vec::from_iter(entries));
    for is_searched in [true, false] {
        let (executor, mut graph) = (rig.builder.clone().build().unwrap(), Graph::new());
        let edges = graph.input("star", star.bound());
        let flags = match is_searched {
            true => breadth_first(&mut graph, edges, 0).and_then(|levels| graph.eval(levels.state.eq(1))),
            false => graph.eval(edges.each_row().indices().gt(0)),
        };
        let vertices = graph.eval(edges.each_row().indices()).unwrap();
        let points = graph.compact(vertices, flags.unwrap()).unwrap();
        let points = if is_searched { points } else { graph.reserve(points, 100).unwrap() };
        let rows = graph.select_rows(edges, points).unwrap();
        let square = graph.matmul(rows, edges, Semiring::PlusTimes).unwrap();
        let square = graph.output("square", square).unwrap();
        let outputs = executor.compile(&graph).await.unwrap().run().bind(edges, &star).await.unwrap();
        assert_eq!(outputs.get(square).unwrap().len(), order as usize - 1);
        let stats = executor.stats();
        assert!(stats.device_bytes + stats.cached_device_bytes < 1 << 30, "{stats:?}");
    }
}

async fn a_loop_that_barely_fits_goes_at_most_twice_once_warm(rig: Rig) {
    // The loop holds its array and a pass's result, and a GPU rounds blocks up by as much as a sixteenth.
    let passes = if rig.backend() == Backend::Cpu { 200 } else { 1000 };
    let len = 1000 * (passes as usize + 1);
    let executor = rig.builder.clone().max_device_bytes(2 * 8 * len / 100 * 108).build().unwrap();
    let grower = Grower::new(&executor, false).await;
    assert_eq!(grower.len_after(passes).await, Ok(len));
    for _ in 0..3 {
        let reruns = executor.stats().reruns;
        assert_eq!(grower.len_after(passes).await, Ok(len));
        assert!(executor.stats().reruns <= reruns + 1, "{} reruns", executor.stats().reruns - reruns);
    }
    assert_eq!(grower.len_after(1).await, Ok(2000));
}

/// A selection of a range is padded to its reservation, and all that follows it takes time by the padded rows.
async fn one_large_selection_does_not_pad_the_small_ones_after_it(rig: Rig) {
    let matrix = rig.upload(&identity(200_000)).await.unwrap();
    let mut graph = Graph::new();
    let (a, end) = (graph.input("a", matrix.bound()), graph.input::<Scalar<u32>>("end", Bound::SCALAR));
    let start = graph.constant(0u32);
    let rows = graph.select_rows(a, start..end.into()).unwrap();
    let rows = graph.output("rows", rows).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    let bytes_for = async |len| {
        let outputs = plan.run().bind(a, &matrix).bind(end, &Scalar::new(len)).await.unwrap();
        assert_eq!(outputs.get(rows).unwrap().len(), len as usize);
        rig.stats().idle_workspace_bytes
    };
    bytes_for(10).await;
    let before = bytes_for(10).await;
    assert!(bytes_for(200_000).await > 10 * before);
    assert!(bytes_for(10).await <= 2 * before);
}

async fn generous_bounds_compile(rig: Rig) {
    let executor = rig.builder.clone().max_device_bytes(1 << 20).build().unwrap();
    let mut graph = Graph::new();
    let numbers = graph.input::<Array<f64>>("numbers", Bound::array(u32::MAX as usize));
    let doubled = graph.eval(numbers * 2.).unwrap();
    let doubled = graph.output("doubled", doubled).unwrap();
    let plan = executor.compile(&graph).await.unwrap();
    let run = |len| plan.run().bind(numbers, &Array::new(vec![1.; len]).unwrap()).to_host();
    assert!(matches!(run(1 << 20).await, Err(Error::OutOfMemory { .. })));
    assert_eq!(run(2).await.unwrap().host(doubled).unwrap().as_slice(), [2., 2.]);
}
