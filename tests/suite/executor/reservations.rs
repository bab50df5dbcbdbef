//! Memory that follows what a plan's runs need, and the runs that are submitted again for it.

use futures::FutureExt;
use rand::Rng;
use sparsedag::{
    Array, Backend, Bound, Cause, Csr, Error, Executor, Graph, Replacement, Run, Scalar, Semiring, Shutdown,
};

use crate::support::{Rig, assert_cause, csr, rng, until};

on_every_backend!(
    one_plan_follows_its_results_up_and_down,
    a_result_that_cannot_fit_gives_its_size,
    a_chain_of_reservations_grows_together,
    fresh_seeds_seldom_run_twice,
    a_run_that_fails_later_still_warms_its_plan,
    small_runs_do_not_undo_the_growth_of_one_that_never_succeeds,
    memory_stays_within_three_times_the_need,
    a_filter_can_be_given_a_reservation,
    a_result_that_fills_little_of_its_block_is_copied_out,
    a_run_that_is_short_of_room_heeds_cancellation_and_shutdown,
);
on_the_gpu!(a_large_result_between_small_ones);

fn column(len: u32) -> Csr<f32> {
    csr((len, 1), &Vec::from_iter((0..len).map(|row| (row, 0, 1.))))
}

/// A plan that multiplies a column of ones by its transpose, and sums the result.
struct Squares<R>(R, sparsedag::Output<Csr<f32>>, sparsedag::Output<Scalar<f32>>);

async fn squares(executor: &Executor) -> Squares<impl Fn(u32) -> Run + use<>> {
    let mut graph = Graph::new();
    let a = graph.input::<Csr<f32>>("a", Bound::new((65_536, 1), 65_536));
    let transpose = graph.transpose(a).unwrap();
    let product = graph.matmul(a, transpose, Semiring::PlusTimes).unwrap();
    let sum = graph.eval(product.values().sum()).unwrap();
    let (product, sum) = (graph.output("product", product).unwrap(), graph.host_output("sum", sum).unwrap());
    let plan = executor.compile(&graph).await.unwrap();
    Squares(move |len| plan.run().bind(a, &column(len)), product, sum)
}

impl<R: Fn(u32) -> Run> Squares<R> {
    async fn check(&self, len: u32) {
        let (outputs, entries) = (self.0(len).await.unwrap(), len as usize * len as usize);
        assert_eq!((outputs.get(self.1).unwrap().len(), outputs.scalar(self.2).unwrap()), (entries, entries as f32));
    }
}

async fn follow(rig: &Rig, large: u32) {
    let squares = squares(rig).await;
    squares.check(large).await;
    assert_eq!(rig.stats().reruns, 1);

    // A run that is dropped raises the reservation without a rerun, so the count for these depends on timing.
    rig.trim().await;
    for len in [3, large, 3] {
        drop(squares.0(len).submit());
        squares.check(len).await;
    }
    until(rig, |stats| stats.in_flight + stats.queued == 0).await;
    let warm = rig.stats();
    for len in [3, large, 3] {
        squares.check(len).await;
    }
    assert_eq!(rig.stats().reruns, warm.reruns);
    assert_eq!(rig.stats().graph_launches - warm.graph_launches, 3 * u64::from(rig.launches_graphs()));

    rig.trim().await;
    squares.check(large).await;
    assert_eq!(rig.stats().reruns, warm.reruns + 1);
}

async fn a_large_result_between_small_ones(rig: Rig) {
    follow(&rig, 3163).await;
}

async fn one_plan_follows_its_results_up_and_down(rig: Rig) {
    follow(&rig, 300).await;

    // Rows of 1,000 entries, which a sort then needs as much scratch for.
    let (mut graph, matrix) = (Graph::new(), csr((1, 1000), &Vec::from_iter((0..1000).map(|col| (0, col, 1f32)))));
    let (a, rows) = (graph.input("a", matrix.bound()), graph.input::<Array<u32>>("rows", Bound::array(999)));
    let selected = graph.select_rows(a, rows).and_then(|selected| graph.to_csc(selected)).unwrap();
    graph.output("selected", selected).unwrap();
    let executor = rig.builder.clone().build().unwrap();
    let plan = executor.compile(&graph).await.unwrap();
    let held = async |len| {
        let _outputs = plan.run().bind(a, &matrix).bind(rows, &Array::new(vec![0; len]).unwrap()).await.unwrap();
        executor.stats().device_bytes
    };
    assert!(held(400).await > 8 << 20);
    for _ in 0..65 {
        held(2).await;
    }
    assert!(held(2).await < 1 << 20);
}

async fn a_result_that_cannot_fit_gives_its_size(rig: Rig) {
    let executor = rig.builder.clone().max_device_bytes(8 << 20).build().unwrap();
    let squares = squares(&executor).await;
    assert_cause(squares.0(65_536).await, "matmul", Cause::TooLarge(1 << 32));
    let refusal = squares.0(2000).await.unwrap_err();
    assert!(
        matches!(refusal, Error::OutOfMemory { needed, .. } if (32_000_000..36_000_000).contains(&needed)),
        "{refusal}"
    );
    // This one fits only with little headroom.
    squares.check(950).await;
    squares.check(3).await;
    assert_eq!((executor.stats().runs_failed, executor.stats().runs_succeeded), (2, 2));
}

async fn a_chain_of_reservations_grows_together(rig: Rig) {
    let (mut graph, matrix) = (Graph::new(), csr((9, 9000), &Vec::from_iter((0..9000).map(|col| (0, col, 1f32)))));
    let a = graph.input("a", matrix.bound());
    let rows = graph.fill::<Array<u32>>(&[9], 0).unwrap();
    let last = (0..8).fold(a.into(), |matrix: sparsedag::Node<_>, _| graph.select_rows(matrix, rows).unwrap());
    let output = graph.output("last", last).unwrap();
    let outputs = rig.compile(&graph).await.unwrap().run().bind(a, &matrix).await.unwrap();
    assert_eq!((outputs.get(output).unwrap().len(), rig.stats().reruns), (81_000, 1));
}

async fn fresh_seeds_seldom_run_twice(rig: Rig) {
    let (rng, runs) = (&mut rng(1), if rig.backend() == Backend::Cpu { 300 } else { 10_000 });
    let lengths = Vec::from_iter((0..2000).map(|_| (4. / rng.random_range(0.002..1f64)) as usize));
    let matrix = csr((2000, 2000), &crate::support::semiring::with_row_lengths::<u8>(rng, lengths, 2000));
    let mut graph = Graph::new();
    let (a, seed) = (graph.input("a", matrix.bound()), graph.input::<Scalar<u64>>("seed", Bound::SCALAR));
    let batch = graph.randint::<Array<u32>>(&[150], seed, 0u32, 2000u32).unwrap();
    let drawn = graph.sample_neighbours(a, batch, 1000, Replacement::Without, seed).unwrap();
    let met = graph.renumber(drawn, batch).unwrap().1;
    graph.output("met", met).unwrap();
    let (plan, matrix) = (rig.compile(&graph).await.unwrap(), rig.upload(&matrix).await.unwrap());
    for number in 0..runs {
        plan.run().bind(a, &matrix).bind(seed, &Scalar::new(number)).await.unwrap();
    }
    assert!(rig.stats().reruns <= runs / 100, "{} of {runs}", rig.stats().reruns);
}

async fn a_run_that_fails_later_still_warms_its_plan(rig: Rig) {
    let (mut graph, matrix) = (Graph::new(), column(200));
    let a = graph.input("a", matrix.bound());
    let product = graph.transpose(a).and_then(|back| graph.matmul(a, back, Semiring::PlusTimes)).unwrap();
    let checked = graph.eval(product.values().sum().require(product.values().len().eq(0))).unwrap();
    graph.output("checked", checked).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    for _ in 0..3 {
        plan.run().bind(a, &matrix).await.unwrap_err();
    }
    assert_eq!(rig.stats().reruns, 1);
}

/// A large run fails here after it has grown, as one under a short deadline would.
async fn small_runs_do_not_undo_the_growth_of_one_that_never_succeeds(rig: Rig) {
    let mut graph = Graph::new();
    let a = graph.input("a", column(300).bound());
    let product = graph.transpose(a).and_then(|back| graph.matmul(a, back, Semiring::PlusTimes)).unwrap();
    graph.output("checked", product.values().sum().require(product.values().len().lt(100))).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    for (small_runs, reruns) in [(1, 1), (10, 1), (10, 1), (64, 2)] {
        for _ in 0..small_runs {
            plan.run().bind(a, &column(3)).await.unwrap();
        }
        plan.run().bind(a, &column(300)).await.unwrap_err();
        assert_eq!(rig.stats().reruns, reruns);
    }
}

/// The product has 64 terms for each of its entries, and a billion columns.
async fn memory_stays_within_three_times_the_need(rig: Rig) {
    let full = |rows, cols, gap| (0..rows).flat_map(move |row| (0..cols).map(move |col| (row, col * gap, 1f32)));
    let side = if rig.backend() == Backend::Cpu { 100 } else { 2000 };
    let left = rig.upload(&csr((side, 64), &Vec::from_iter(full(side, 64, 1)))).await.unwrap();
    let right = rig.upload(&csr((64, 1 << 30), &Vec::from_iter(full(64, side, 500_000)))).await.unwrap();
    let (operands, result) = (rig.stats().device_bytes, 8 * (side * side) as usize);
    for _ in 0..3 {
        let product = rig.matmul(&left, &right, Semiring::PlusTimes).await.unwrap();
        let stats = rig.stats();
        assert_eq!(8 * product.len(), result);
        assert!(stats.device_bytes - operands <= 3 * result + (4 << 20), "{stats:?}");
        assert!(stats.idle_workspace_bytes <= 2 * (operands + result), "{stats:?}");
    }
}

async fn a_filter_can_be_given_a_reservation(rig: Rig) {
    let numbers = Array::new(Vec::from_iter(0..100_000u64)).unwrap();
    for optimise in [true, false] {
        let mut graph = Graph::new();
        let (array, limit) =
            (graph.input("array", numbers.bound()), graph.input::<Scalar<u64>>("limit", Bound::SCALAR));
        let flags = graph.eval(array.lt(limit)).unwrap();
        let kept = graph.compact(array, flags).and_then(|kept| graph.reserve(kept, 10)).unwrap();
        let output = graph.output("kept", kept).unwrap();
        let plan = rig.compile_with(&graph, sparsedag::PlanOptions::new().optimise(optimise)).await.unwrap();
        assert!(!optimise || plan.summary().bytes < 200_000, "{plan:?}");
        for len in [10, 11, 70_000, 0] {
            let outputs = plan.run().bind(array, &numbers).bind(limit, &Scalar::new(len)).to_host().await.unwrap();
            assert!(outputs.host(output).unwrap().into_vec().into_iter().eq(0..len));
        }
    }
}

async fn a_result_that_fills_little_of_its_block_is_copied_out(rig: Rig) {
    let mut graph = Graph::new();
    let ten = graph.fill::<Array<f64>>(&[1_000_000], 2.).and_then(|large| graph.truncate(large, 10)).unwrap();
    let output = graph.output("ten", ten).unwrap();
    let ten = rig.compile(&graph).await.unwrap().run().await.unwrap().get(output).unwrap();
    rig.trim().await;
    assert!(rig.stats().device_bytes <= 256, "{:?}", rig.stats());
    assert_eq!(ten.to_host().await.unwrap().as_slice(), [2.; 10]);
}

async fn a_run_that_is_short_of_room_heeds_cancellation_and_shutdown(rig: Rig) {
    for how in [Shutdown::Drain, Shutdown::Cancel] {
        let executor = rig.builder.clone().max_in_flight(1).build().unwrap();
        let squares = squares(&executor).await;
        let runs = [200, 300, 400].map(|len| squares.0(len).submit());
        drop(squares.0(500).submit());
        executor.shutdown(how).await;
        for run in runs {
            let outcome = run.now_or_never().expect("the shutdown waited for it");
            assert!(
                outcome.is_ok() || (how == Shutdown::Cancel && outcome.is_err_and(|error| error == Error::ShutDown))
            );
        }
        let stats = executor.stats();
        assert_eq!((stats.runs_succeeded + stats.runs_failed, stats.runs_cancelled, stats.device_bytes), (3, 1, 0));
    }
}
