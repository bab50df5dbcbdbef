//! `spmv`, fused with the arithmetic and the totals after it.

use rand::Rng;
use sparsedag::{Bound, Csr, Fault, Graph, Real};

use crate::support::numeric::Naive;
use crate::support::{Rig, assert_fault, assert_same, csr, rng};

on_every_backend!(
    fused_products_have_the_bits_of_unfused_ones,
    one_plan_takes_short_and_long_rows_in_turn,
    a_vector_of_the_wrong_length_fails_the_product,
    one_product_can_be_two_results,
);

/// A square matrix whose rows have up to `most` entries, and the last exactly that many.
fn matrix<T: Naive>(order: u32, most: u32) -> Csr<T> {
    let rng = &mut rng(most.into());
    let lens =
        Vec::from_iter((1..=order).map(|row| if row == order { most } else { rng.random_range(0..=most.min(9)) }));
    let positions =
        (0..).zip(lens).flat_map(|(row, len)| (0..len).map(move |k| (row, k * (order / len) + row % (order / len))));
    csr((order, order), &Vec::from_iter(positions.map(|(row, col)| (row, col, T::of(rng.random_range(-1.0..1.0))))))
}

async fn check<T: Naive + Real>(rig: &Rig) {
    for (order, most) in [(1, 1), (700, 8), (3001, 32), (3001, 33), (3001, 2500)] {
        let mut results = Vec::new();
        for optimise in [true, false] {
            let (rng, mut sketch) = (&mut rng(1), rig.sketch());
            sketch.options = sketch.options.clone().optimise(optimise);
            let a = matrix::<T>(order, most);
            let a = sketch.given(&a, a.bound());
            // Products with −0 show whether a sum starts from its first term.
            let mut draw = |i| T::of(if i % 3 == 0 { -0. } else { rng.random_range(-1.0..1.0) });
            let [x, b] = [(); 2].map(|()| sketch.array(&Vec::from_iter((0..order).map(&mut draw))));
            let value = sketch.scalar(T::of(-1.5));
            let uniform = sketch.with_values(a, value).unwrap();
            let [ax, ab, ux] = [sketch.spmv(a, x), sketch.spmv(a, b), sketch.spmv(uniform, x)].map(Result::unwrap);
            let arrays = [sketch.deliver(ax), sketch.deliver(b - ab * ux)];
            let total = sketch.deliver(x.dot(ax) + ab.max_norm());
            let outputs = sketch.run().await.unwrap();
            let mut all = arrays.map(|array| outputs.host(array).unwrap().into_vec()).concat();
            all.push(outputs.scalar(total).unwrap());
            results.push(all);
        }
        assert_same(&results[0], &results[1], (T::DTYPE, order, most));
    }
}

async fn fused_products_have_the_bits_of_unfused_ones(rig: Rig) {
    check::<f32>(&rig).await;
    check::<f64>(&rig).await;
}

/// The product's operand is carried, so it can be written in place only where another kernel has read it first.
async fn one_plan_takes_short_and_long_rows_in_turn(rig: Rig) {
    let mut graph = Graph::new();
    let a = graph.input::<Csr<f64>>("a", Bound::new((5000, 5000), 100_000));
    let sweeps =
        graph.repeat(a.each_row().cast::<f64>(), 7, |body, x| Ok(sparsedag::Pass::new(0.5 * body.spmv(a, x)? - x)));
    let x = graph.output("x", sweeps.unwrap().state).unwrap();
    let fused = rig.compile(&graph).await.unwrap();
    let unfused = rig.compile_with(&graph, sparsedag::PlanOptions::new().optimise(false)).await.unwrap();
    for (order, most) in [(5000, 9), (5000, 4000), (300, 20), (5000, 40), (5000, 9)] {
        let matrix = rig.upload(&matrix::<f64>(order, most)).await.unwrap();
        let [found, expected] = [&fused, &unfused].map(|plan| plan.run().bind(a, &matrix).to_host());
        let [found, expected] =
            [found.await, expected.await].map(|outputs| outputs.unwrap().host(x).unwrap().into_vec());
        assert_same(&found, &expected, (order, most));
    }
}

async fn a_vector_of_the_wrong_length_fails_the_product(rig: Rig) {
    for (x_len, b_len, node) in [(4, 5, "spmv"), (5, 4, "eval")] {
        let (a, mut sketch) = (matrix::<f32>(5, 2), rig.sketch());
        let a = sketch.given(&a, a.bound());
        let (x, b) = (sketch.array(&vec![1f32; x_len]), sketch.array(&vec![1f32; b_len]));
        let product = sketch.spmv(a, x).unwrap();
        assert_fault(sketch.compute(b - product).await, node, Fault::Unmatched, 4);
    }
}

async fn one_product_can_be_two_results(rig: Rig) {
    for most in [9, 40] {
        let (a, mut sketch) = (matrix::<f64>(100, most), rig.sketch());
        let (a, x) = (sketch.given(&a, a.bound()), sketch.array(&[1.5; 100]));
        let y = sketch.spmv(a, x).unwrap();
        let results = [sketch.deliver(y), sketch.deliver(y.require(x.is_finite().all()))];
        let outputs = sketch.run().await.unwrap();
        let [y, checked] = results.map(|result| outputs.host(result).unwrap().into_vec());
        assert_same(&checked, &y, most);
    }
}
