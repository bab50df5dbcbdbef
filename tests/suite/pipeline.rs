//! The long hand-built pipeline against the one-pass merge.

#[path = "../../examples/common/long_pipeline.rs"]
pub mod by_hand;

use by_hand::long_pipeline;
use rand::seq::SliceRandom;
use sparsedag::half::f16;
use sparsedag::{Binary, Fault, PlanOptions};

use crate::support::model::{self, OPS, Sample};
use crate::support::{Rig, assert_same, coo, rng, triplets};

on_every_backend!(
    agrees_with_each_op_followed_by_prune,
    repeats_are_summed_within_each_operand_first,
    a_bad_entry_is_the_same_error_however_it_is_compiled,
    is_one_submission_whose_result_feeds_the_next
);
on_the_gpu!(large_agrees_with_add);

async fn check<T: Sample>(rig: &Rig, op: Binary, len: usize, threshold: f64) {
    let (rng, shape) = (&mut rng(len as u64), (len as u32 / 50 + 1, 100));
    let (a, b) = (model::random_sorted::<T>(rng, shape, len), model::random_sorted::<T>(rng, shape, len));
    let expected = model::prune(model::elementwise(op, &a, &b), threshold);
    let mut shuffled = a.clone();
    shuffled.shuffle(rng);

    for (route, optimise) in (0..3).flat_map(|route| [(route, false), (route, true)]) {
        let mut sketch = rig.sketch();
        sketch.options = PlanOptions::new().optimise(optimise);
        let (sorted, unsorted) = (sketch.sorted(&coo(shape, &a)), sketch.unsorted(&triplets(shape, &shuffled)));
        let b = sketch.sorted(&coo(shape, &b));
        let result = match route {
            0 => long_pipeline(&mut sketch, sorted, b, op, threshold),
            1 => long_pipeline(&mut sketch, unsorted, b, op, threshold),
            _ => sketch.elementwise(sorted, b, op).and_then(|merged| sketch.prune(merged, threshold)),
        };
        assert_same(&sketch.eval_entries(result.unwrap()).await.unwrap(), &expected, (op, len, route, optimise));
    }
}

async fn agrees_with_each_op_followed_by_prune(rig: Rig) {
    for op in OPS {
        for len in [0, 1, 7000] {
            check::<f32>(&rig, op, len, 0.0).await;
        }
        check::<f16>(&rig, op, 600, 0.25).await;
        check::<i64>(&rig, op, 2000, 100.0).await;
    }
}

async fn repeats_are_summed_within_each_operand_first(rig: Rig) {
    let (rng, shape) = (&mut rng(1), (5, 20));
    let [a, b] = [5000, 150].map(|len| model::random_triplets::<f16>(rng, shape, len));
    for (op, optimise) in OPS.into_iter().flat_map(|op| [(op, false), (op, true)]) {
        let mut sketch = rig.sketch();
        sketch.options = PlanOptions::new().optimise(optimise);
        let [left, right] = [&a, &b].map(|entries| sketch.unsorted(&triplets(shape, entries)));
        let merged = long_pipeline(&mut sketch, left, right, op, 0.0).unwrap();
        let expected = model::prune(model::elementwise(op, &a, &b), 0.0);
        assert_same(&sketch.eval_entries(merged).await.unwrap(), &expected, (op, optimise));
    }
}

async fn a_bad_entry_is_the_same_error_however_it_is_compiled(rig: Rig) {
    let (good, bad) = ([(1, 1, 1f32), (0, 0, 2.)], [(1, 1, 1f32), (0, 2, 2.)]);
    for operands in [[good, bad], [bad, good], [bad, bad]] {
        let mut errors = Vec::new();
        for optimise in [false, true] {
            let mut sketch = rig.sketch();
            sketch.options = PlanOptions::new().optimise(optimise);
            let [a, b] = operands.map(|entries| sketch.unsorted(&triplets((2, 2), &entries)));
            let sum = long_pipeline(&mut sketch, a, b, Binary::Add, 0.0).unwrap();
            errors.push(sketch.eval_entries(sum).await.unwrap_err());
        }
        assert_eq!((errors[0].cause(), &errors[0]), (Some(&Fault::OutOfRange.at(1)), &errors[1]));
    }
}

async fn is_one_submission_whose_result_feeds_the_next(rig: Rig) {
    let mut graph = sparsedag::Graph::new();
    let input = graph.input("a", sparsedag::Bound::new((3, 3), 9));
    let doubled = long_pipeline(&mut graph, input, input, Binary::Add, 0.0).unwrap();
    let output = graph.output("doubled", doubled).unwrap();
    let plan = rig.compile_with(&graph, PlanOptions::new().optimise(false)).await.unwrap();
    assert!(plan.summary().kernels > 15 && plan.summary().streams > 1);

    let mut matrix = coo((3, 3), &[(0, 1, 1f32), (1, 1, 0.), (2, 0, 3.)]);
    for _ in 0..3 {
        matrix = plan.run().bind(input, &matrix).await.unwrap().get(output).unwrap();
    }
    assert_eq!(crate::support::entries(&matrix).await, [(0, 1, 8.), (2, 0, 24.)]);
    if rig.launches_graphs() {
        assert_eq!((rig.stats().graph_launches, rig.stats().kernel_launches), (3, 0));
    }
}

async fn large_agrees_with_add(rig: Rig) {
    check::<f32>(&rig, Binary::Add, 2_000_000, 0.1).await;
}
