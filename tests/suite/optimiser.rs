//! Rewrites remove work, and change no bit.

use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use sparsedag::half::bf16;
use sparsedag::{
    Array, Binary, Bound, Coo, Csr, Dense, Fault, Graph, Input, Keep, Key, Node, PlanOptions, Reduce, Result, Scan,
};

use crate::pipeline::by_hand::long_pipeline;
use crate::support::model::{self, OPS, REDUCERS};
use crate::support::{Rig, Sketch, assert_fault, assert_same, coo, rng, triplets};

on_every_backend!(
    random_graphs_give_the_same_bits_however_they_are_compiled,
    dead_and_equal_nodes_go,
    the_long_pipeline_over_sorted_matrices_becomes_one_merge,
    the_long_pipeline_over_triplets_becomes_one_merge,
    marks_and_scans_fold_into_what_reads_them,
    a_merge_that_others_read_is_not_done_twice,
    sorted_halves_are_merged_not_sorted,
    scales_and_a_prune_fold_into_the_merge_beside_them,
    a_scale_folds_into_the_reduction_by_key_before_it,
    work_on_lines_is_not_repeated,
    large_triplets_are_sorted_together_and_then_pruned,
);

/// The ops of a plan, in no particular order.
async fn ops_of(rig: &Rig, sketch: &Sketch) -> Vec<String> {
    let plan = rig.compile(sketch).await.unwrap();
    let profile = sketch.bind_all(plan.run()).profiled().await.unwrap().profile().unwrap();
    let mut ops = Vec::from_iter(profile.spans().iter().map(|span| span.node.split('#').next().unwrap().to_owned()));
    ops.sort();
    ops
}

fn two_matrices(sketch: &mut Sketch) -> [Node<Coo<f32>>; 2] {
    [1, 2].map(|seed| sketch.sorted(&coo((40, 40), &model::random_sorted(&mut rng(seed), (40, 40), 500))).into())
}

/// Keys and values that belong together, in any order.
type Pairs = (Node<Array<Key>>, Node<Array<f32>>);

/// A merge, amid scales, prunes and masks in any order and number. What it makes on the way joins the pool.
fn grow_around_a_merge(sketch: &mut Sketch, rng: &mut SmallRng, pool: &mut Vec<Node<Coo<f32>>>) -> Result<()> {
    let mut adjusted = |sketch: &mut Sketch, rng: &mut SmallRng, matrix: Option<_>| -> Result<_> {
        pool.push(matrix.unwrap_or_else(|| *pool.choose(rng).unwrap()));
        for _ in 0..rng.random_range(0..4) {
            let (matrix, factor) = (pool[pool.len() - 1], sketch.scalar(rng.random_range(-2.0..2.0)));
            pool.push(match rng.random_range(0..8) {
                0 => sketch.masked(matrix, pool[0], Keep::Inside),
                1 => sketch.masked(matrix, pool[1], Keep::Outside),
                2 | 3 => sketch.prune(matrix, 0.5),
                _ => sketch.scale(matrix, factor),
            }?);
        }
        Ok(pool[pool.len() - 1])
    };
    let (a, b) = (adjusted(sketch, rng, None)?, adjusted(sketch, rng, None)?);
    let [alpha, beta] = [0.3, -1.7].map(|factor| sketch.scalar(factor));
    let merged = match rng.random_range(0..9) {
        0 => sketch.masked(a, b, Keep::Inside),
        1 => sketch.masked(a, b, Keep::Outside),
        2 => sketch.add_scaled(a, b, alpha, beta),
        3 => sketch.min(a, b),
        4 => sketch.max(a, b),
        route => sketch.elementwise(a, b, OPS[route - 5]),
    };
    adjusted(sketch, rng, Some(merged?)).map(drop)
}

/// One more matrix from earlier ones, by a route that is, or narrowly is not, one that the optimiser knows.
fn grow(graph: &mut Graph, rng: &mut SmallRng, pool: &[Node<Coo<f32>>]) -> Result<Node<Coo<f32>>> {
    let [a, b] = [(); 2].map(|()| *pool.choose(rng).unwrap());
    let (op, threshold) = (*OPS.choose(rng).unwrap(), *[0.0, 0.5].choose(rng).unwrap());
    let mut parts = |matrix| -> Result<Pairs> { Ok((graph.keys(matrix)?, graph.values(matrix)?)) };
    let (a_parts, b_parts) = (parts(a)?, parts(b)?);
    let (keys, values) = match rng.random_range(0..8) {
        0 => return graph.elementwise(a, b, op),
        1 => return graph.prune(a, threshold),
        2 => return long_pipeline(graph, a, b, op, threshold),
        3 => graph.merge(a_parts, b_parts, op)?,
        4 => graph.sort_pairs(a_parts.0, a_parts.1)?,
        5 => {
            let (_, sorted_values) = graph.sort_pairs(a_parts.0, a_parts.1)?;
            let flags = graph.mark_nonzero(sorted_values, threshold)?;
            (graph.compact(a_parts.0, flags)?, graph.compact(a_parts.1, flags)?)
        }
        route => {
            // The values may be joined the other way round, which is legal and is no merge of A and B.
            let (first, second) = if rng.random() { (a_parts.1, b_parts.1) } else { (b_parts.1, a_parts.1) };
            let (joined, tags) = graph.concat_tagged(a_parts.0, b_parts.0)?;
            let values = graph.concat(first, second)?;
            let ((keys, values), (_, tags)) = (graph.sort_pairs(joined, values)?, graph.sort_pairs(joined, tags)?);
            if route == 6 {
                graph.merge_runs(keys, values, tags, op)?
            } else {
                let starts = graph.mark_unique(keys)?;
                let (positions, _) = graph.scan(starts, Scan::Exclusive)?;
                graph.reduce_runs_at(keys, values, positions, *REDUCERS.choose(rng).unwrap())?
            }
        }
    };
    graph.coo(keys, values)
}

async fn random_graphs_give_the_same_bits_however_they_are_compiled(rig: Rig) {
    for seed in 0..40 {
        let (rng, mut sketch) = (&mut rng(seed), rig.sketch());
        let unsorted = sketch.unsorted(&triplets((40, 40), &model::random_triplets(rng, (40, 40), 900)));
        let mut pool = two_matrices(&mut sketch).to_vec();
        pool.push(sketch.coalesce(unsorted, Reduce::Sum).unwrap());
        for _ in 0..6 {
            if rng.random() {
                pool.push(grow(&mut sketch, rng, &pool).unwrap());
            } else {
                grow_around_a_merge(&mut sketch, rng, &mut pool).unwrap();
            }
        }
        let wanted = pool.iter().enumerate().filter(|&(index, _)| index == pool.len() - 1 || rng.random_bool(0.2));
        let outputs = Vec::from_iter(wanted.map(|(index, &matrix)| sketch.output(&index.to_string(), matrix).unwrap()));

        let mut results = Vec::new();
        for (optimise, streams) in [(false, 1), (false, 8), (true, 3)] {
            sketch.options = PlanOptions::new().optimise(optimise).streams(streams);
            let run = sketch.run().await.unwrap();
            results.push(Vec::from_iter(
                outputs.iter().flat_map(|&output| Vec::from_iter(run.host(output).unwrap().entries())),
            ));
            assert_same(&results[results.len() - 1], &results[0], (seed, optimise, streams));
        }
    }
}

async fn dead_and_equal_nodes_go(rig: Rig) {
    let mut sketch = rig.sketch();
    let [a, b] = two_matrices(&mut sketch);
    sketch.div(a, b).unwrap();
    let (once, again) = (sketch.add(a, b).unwrap(), sketch.add(a, b).unwrap());
    let product = sketch.mul(once, again).unwrap();
    sketch.output("product", product).unwrap();
    assert_eq!(ops_of(&rig, &sketch).await, ["add", "mul"]);
    assert_eq!(rig.compile_with(&sketch, PlanOptions::new().optimise(false)).await.unwrap().summary().nodes, 4);
}

async fn the_long_pipeline_over_sorted_matrices_becomes_one_merge(rig: Rig) {
    for op in OPS {
        let mut sketch = rig.sketch();
        let [a, b] = two_matrices(&mut sketch);
        let merged = long_pipeline(&mut sketch, a, b, op, 0.0).unwrap();
        sketch.output("merged", merged).unwrap();
        let summary = rig.compile(&sketch).await.unwrap().summary();
        assert_eq!((summary.nodes, summary.kernels), (1, 1), "{op:?}");
    }
}

async fn the_long_pipeline_over_triplets_becomes_one_merge(rig: Rig) {
    let mut sketch = rig.sketch();
    let [a, b] = [1f32, 2.].map(|value| sketch.unsorted(&triplets((2, 2), &[(1, 0, value), (0, 1, value)])));
    let sum = long_pipeline(&mut sketch, a, b, Binary::Add, 0.0).unwrap();
    sketch.output("sum", sum).unwrap();
    let summary = rig.compile(&sketch).await.unwrap().summary();
    assert_eq!((summary.nodes, summary.kernels, summary.streams), (1, 1, 1));

    // Another node's failure comes between taking the keys and merging them.
    let mut sketch = rig.sketch();
    let [a, b, other] =
        [(0, 0), (1, 0), (0, 1)].map(|(row, col)| sketch.unsorted(&triplets((1, 1), &[(row, col, 1f32)])));
    let [a_keys, b_keys] = [a, b].map(|matrix| sketch.keys(matrix).unwrap());
    let coalesced = sketch.coalesce(other, Reduce::Sum).unwrap();
    sketch.output("coalesced", coalesced).unwrap();
    let (keys, (values, tags)) =
        (sketch.concat(a_keys, b_keys).unwrap(), sketch.concat_tagged(a.values(), b.values()).unwrap());
    let ((sorted, values), (_, tags)) =
        (sketch.sort_pairs(keys, values).unwrap(), sketch.sort_pairs(keys, tags).unwrap());
    let (_, sums) = sketch.merge_runs(sorted, values, tags, Binary::Add).unwrap();
    assert_fault(sketch.eval_array(sums).await, "keys#", Fault::OutOfRange, 0);
}

async fn marks_and_scans_fold_into_what_reads_them(rig: Rig) {
    let mut sketch = rig.sketch();
    let [a, b] = [1, 2]
        .map(|seed| sketch.unsorted(&triplets((9, 9), &model::random_triplets::<i32>(&mut rng(seed), (9, 9), 50))));
    // A zero divisor is named by its place among the sorted entries, so this pipeline keeps its sort.
    let merged = long_pipeline(&mut sketch, a, b, Binary::Div, 0.0).unwrap();
    sketch.output("merged", merged).unwrap();
    let ops = ops_of(&rig, &sketch).await;
    assert!(
        ops.iter().all(|op| op != "scan" && !op.starts_with("mark")) && ops.contains(&"sort_pairs".into()),
        "{ops:?}"
    );
}

async fn a_merge_that_others_read_is_not_done_twice(rig: Rig) {
    let mut sketch = rig.sketch();
    let [a, b] = two_matrices(&mut sketch);
    let sum = sketch.add(a, b).unwrap();
    let pruned = sketch.prune(sum, 0.5).unwrap();
    sketch.output("pruned", pruned).unwrap();
    assert_eq!(ops_of(&rig, &sketch).await, ["add"]);
    sketch.output("sum", sum).unwrap();
    assert_eq!(ops_of(&rig, &sketch).await, ["add", "prune"]);
}

async fn scales_and_a_prune_fold_into_the_merge_beside_them(rig: Rig) {
    let mut sketch = rig.sketch();
    let ([a, b], [alpha, beta, gamma]) =
        (two_matrices(&mut sketch), [0.3, 7., -1.1].map(|factor| sketch.scalar(factor)));
    let (a, b) = (sketch.scale(a, alpha).unwrap(), sketch.scale(b, beta).unwrap());
    let difference = sketch.sub(a, b).unwrap();
    let scaled = sketch.scale(difference, gamma).unwrap();
    let pruned = sketch.prune(scaled, 0.5).unwrap();
    let output = sketch.output("pruned", pruned).unwrap();
    assert_eq!(ops_of(&rig, &sketch).await, ["sub"]);

    let [a_entries, b_entries] = [(1, 0.3), (2, 7.)]
        .map(|(seed, factor)| model::scale(model::random_sorted(&mut rng(seed), (40, 40), 500), factor));
    let expected = model::prune(model::scale(model::elementwise(Binary::Sub, &a_entries, &b_entries), -1.1f32), 0.5);
    assert_same(&Vec::from_iter(sketch.run().await.unwrap().host(output).unwrap().entries()), &expected, "fused");

    // A scale that others read stays, and one after the prune would change what that drops.
    let rescaled = sketch.scale(pruned, beta).unwrap();
    sketch.output("rescaled", rescaled).unwrap();
    sketch.output("a", a).unwrap();
    assert_eq!(ops_of(&rig, &sketch).await, ["scale", "scale", "sub"]);
}

async fn a_scale_folds_into_the_reduction_by_key_before_it(rig: Rig) {
    let (mut sketch, third) = (rig.sketch(), bf16::from_f32(1. / 3.));
    let keys = sketch.array(&[&[4u32, 4][..], &[9; 257]].concat());
    let (rows, factor) = (Dense::new(&[259, 8], vec![bf16::ONE; 259 * 8]).unwrap(), sketch.scalar(third));
    let rows = sketch.given(&rows, rows.bound());
    let (keys, sums) = sketch.reduce_by_key(&[(keys, rows)], Reduce::Sum).unwrap();
    let means = sketch.scale(sums, factor).unwrap();
    sketch.output("keys", keys).unwrap();
    let means = sketch.output("means", means).unwrap();
    assert_eq!(ops_of(&rig, &sketch).await, ["reduce_by_key"]);

    // 257 rounds to 256 before it is scaled.
    let expected = [2., 256.].map(|sum| [third * bf16::from_f32(sum); 8]);
    assert!(sketch.run().await.unwrap().host(means).unwrap().iter_rows().eq(expected));
    sketch.output("sums", sums).unwrap();
    assert_eq!(ops_of(&rig, &sketch).await, ["reduce_by_key", "scale"]);
}

async fn sorted_halves_are_merged_not_sorted(rig: Rig) {
    let rng = &mut rng(3);
    let [a, b] =
        [9000, 14_000].map(|len| Vec::from_iter((0..len).map(|_| (rng.random_range(-50..50), rng.random::<u16>()))));
    let mut sketch = rig.sketch();
    let [first, second] = [&a, &b].map(|half| {
        let (keys, values) = sketch.pairs(half);
        sketch.sort_pairs::<i32, u16>(keys, values).unwrap()
    });
    let (keys, values) = (sketch.concat(first.0, second.0).unwrap(), sketch.concat(first.1, second.1).unwrap());
    let sorted = sketch.sort_pairs(keys, values).unwrap();
    sketch.output("sorted", sorted.0).unwrap();
    // One concat of the values, and no longer one of the keys.
    assert_eq!(ops_of(&rig, &sketch).await, ["concat", "sort_pairs", "sort_pairs", "sort_pairs"]);

    let mut expected = [a, b].concat();
    expected.sort_by_key(|pair| pair.0);
    assert_same(&sketch.eval_pairs(sorted).await.unwrap(), &expected, "merged");
}

async fn work_on_lines_is_not_repeated(rig: Rig) {
    type Build = fn(&mut Graph, Input<Csr<f32>>, Input<Array<f32>>) -> Result<Node<Array<f32>>>;
    let kernels = async |build: Build| {
        let mut graph = Graph::new();
        let (matrix, x) = (graph.input("matrix", Bound::new((9, 9), 40)), graph.input("x", Bound::array(9)));
        let result = build(&mut graph, matrix, x).unwrap();
        graph.output("result", result).unwrap();
        rig.compile(&graph).await.unwrap().summary().kernels
    };
    let two_scales = kernels(|graph, matrix, x| {
        let halfway = graph.scale_rows(matrix, x)?;
        let scaled = graph.scale_cols(halfway, x)?;
        graph.values(scaled)
    });
    assert_eq!(two_scales.await, 1);
    // A sort, its offsets and the sums.
    let column_sums = kernels(|graph, matrix, _| graph.transpose(matrix).and_then(|columns| graph.row_sums(columns)));
    assert_eq!(column_sums.await, 3);
}

async fn large_triplets_are_sorted_together_and_then_pruned(rig: Rig) {
    let (shape, mut sketch) = ((300, 300), rig.sketch());
    let lists = [1, 2].map(|seed| model::random_triplets::<f32>(&mut rng(seed), shape, 15_000));
    let [a, b] = lists.each_ref().map(|list| sketch.unsorted(&triplets(shape, list)));
    let sum = long_pipeline(&mut sketch, a, b, Binary::Add, 0.25).unwrap();
    let output = sketch.output("sum", sum).unwrap();
    assert_eq!(rig.compile(&sketch).await.unwrap().summary().nodes, 1);

    let [a, b] = lists.map(|list| model::coalesce(&list, Reduce::Sum));
    let mut expected = model::coalesce(&[a, b].concat(), Reduce::Sum);
    expected.retain(|entry| entry.2.abs() > 0.25);
    assert_same(&Vec::from_iter(sketch.run().await.unwrap().host(output).unwrap().entries()), &expected, "sum");
}
