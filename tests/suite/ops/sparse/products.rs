//! A sparse matrix times another, or times a vector over a semiring.

use std::collections::BTreeSet;

use rand::Rng;
use sparsedag::{Cause, Csc, Csr, Element, Fault, Graph, Keep, Primitive, Semiring};

use crate::support::formats::{Format, sketched};
use crate::support::model::{self, Entries, Sample};
use crate::support::numeric::{Naive, any_values};
use crate::support::semiring::{SEMIRINGS, matmul, product, with_row_lengths};
use crate::support::{Rig, assert_cause, assert_fault, assert_same, coo, csr, is_brief, rng, triplets};

on_every_backend!(
    the_pattern_is_structural_and_in_order,
    every_semiring_and_type_agrees_with_the_model,
    rows_of_every_length_agree_with_the_model,
    wide_rows_agree_with_the_model,
    only_wide_rows_take_room_for_their_terms,
    tiny_rows_agree_with_the_model,
    the_number_of_columns_does_not_matter,
    a_few_rows_reach_a_little_of_a_long_matrix,
    it_agrees_with_sprs,
    operands_that_do_not_chain_are_refused,
    a_vector_product_takes_any_semiring_and_a_mask,
    one_value_for_all_entries_gives_the_same_bits,
    a_sparse_vector_reaches_only_its_lines,
);

async fn multiply<T: Primitive>(rig: &Rig, a: &Csr<T>, b: &Csr<T>, semiring: Semiring) -> Entries<T> {
    sketched(rig, [a, b], |graph, [a, b]| graph.matmul(a, b, semiring)).await.1
}

async fn the_pattern_is_structural_and_in_order(rig: Rig) {
    let ones = csr((1, 2), &[(0, 0, 1f32), (0, 1, 1.)]);
    let wide = csr((2, 3), &[(0, 0, 1.), (0, 2, 1.), (1, 1, 1.)]);
    assert_eq!(multiply(&rig, &ones, &wide, Semiring::PlusTimes).await, [(0, 0, 1.), (0, 1, 1.), (0, 2, 1.)]);
    assert_eq!(
        multiply(&rig, &ones, &csr((2, 1), &[(0, 0, 1.), (1, 0, -1.)]), Semiring::PlusTimes).await,
        [(0, 0, 0.)]
    );

    let (a, corner) = (csr((2, 2), &[(0, 0, 1f32), (0, 1, 2.), (1, 1, 3.)]), csr((2, 2), &[(0, 0, 0.)]));
    let masked = sketched(&rig, [&a, &corner], |graph, [a, mask]| {
        graph.matmul_masked(a, a, Semiring::PlusTimes, mask, Keep::Outside)
    });
    assert_eq!(masked.await.1, [(0, 1, 8.), (1, 1, 9.)]);

    let row = csr((1, 256), &Vec::from_iter((0..256).map(|col| (0, col, true))));
    let column = csr((256, 1), &Vec::from_iter((0..256).map(|row| (row, 0, true))));
    for semiring in SEMIRINGS {
        assert_eq!(multiply(&rig, &row, &column, semiring).await, [(0, 0, true)], "{semiring:?}");
    }
    assert_eq!(multiply(&rig, &Csr::<f32>::empty((0, 0)), &Csr::empty((0, 5)), Semiring::PlusTimes).await, []);

    let repeats = triplets((2, 2), &[(1, 0, 1f64), (0, 1, 2.), (1, 0, 3.)]);
    let square = rig.matmul(&repeats, &Csc::of((2, 2), &[(0, 1, 5.)]), Semiring::PlusTimes).await.unwrap();
    assert_eq!(square.fetch().await, ((2, 2), vec![(1, 1, 20.)]));
}

/// Checks the product whole, and inside and outside a mask.
async fn check<T: Naive>(
    rig: &Rig,
    (rows, inner, cols): (u32, u32, u32),
    [a, b]: [&Entries<T>; 2],
    semiring: Semiring,
) {
    let (whole, rng) = (matmul(semiring, a, b), &mut rng(1));
    let stored = Vec::from_iter(
        whole
            .iter()
            .map(|entry| (entry.0, entry.1))
            .filter(|&(row, _)| rng.random_ratio(4 - row % 2, 4 + row % 3 * 600)),
    );
    let positions = BTreeSet::from_iter(
        stored.into_iter().chain((0..500).map(|_| (rng.random_range(0..rows), rng.random_range(0..cols)))),
    );
    let mask = csr((rows, cols), &Vec::from_iter(positions.iter().map(|&(row, col)| (row, col, T::default()))));
    let (a, b, context) = (csr((rows, inner), a), csr((inner, cols), b), (T::DTYPE, semiring, cols));
    assert_same(&multiply(rig, &a, &b, semiring).await, &whole, context);
    for keep in [Keep::Inside, Keep::Outside] {
        let is_kept = |entry: &&(u32, u32, T)| positions.contains(&(entry.0, entry.1)) == (keep == Keep::Inside);
        let found =
            sketched(rig, [&a, &b, &mask], |graph, [a, b, mask]| graph.matmul_masked(a, b, semiring, mask, keep)).await;
        assert_same(&found.1, &Vec::from_iter(whole.iter().filter(is_kept).copied()), (context, keep));
    }
}

async fn check_semirings<T: Naive>(rig: &Rig) {
    let rng = &mut rng(2);
    let (a, b) =
        (with_row_lengths::<T>(rng, [0, 1, 3, 50, 2, 9], 40), with_row_lengths(rng, (0..40).map(|row| row % 25), 60));
    for semiring in SEMIRINGS {
        check(rig, (6, 40, 60), [&a, &b], semiring).await;
    }
}

async fn every_semiring_and_type_agrees_with_the_model(rig: Rig) {
    for_each_numeric!(check_semirings(&rig): f32, f64, sparsedag::half::f16, u8, i32, i64, u64);
}

async fn rows_of_every_length_agree_with_the_model(rig: Rig) {
    let rng = &mut rng(3);
    let lengths = (0..70).chain([255, 256, 257, 900, 1]);
    let a = with_row_lengths::<f32>(rng, lengths, 1000);
    let b = with_row_lengths(rng, (0..1000).map(|row| if row % 199 == 0 { 2500 } else { row % 9 }), 3000);
    check(&rig, (75, 1000, 3000), [&a, &b], Semiring::PlusTimes).await;
}

/// There are more rows than a GPU has warps, so that lanes take some alone.
async fn tiny_rows_agree_with_the_model(rig: Rig) {
    async fn check_type<T: Naive>(rig: &Rig, semiring: Semiring) {
        let rng = &mut rng(9);
        let a = with_row_lengths::<T>(rng, (0..12_000).map(|row| [0, 1, 2, 3, 1, 9, 2, 4][row % 8]), 300);
        let b = with_row_lengths(rng, (0..300).map(|row| [1, 0, 2, 3, 8][row % 5]), 12);
        check(rig, (12_000, 300, 12), [&a, &b], semiring).await;
    }
    check_type::<f32>(&rig, Semiring::PlusTimes).await;
    check_type::<i64>(&rig, Semiring::MaxTimes).await;
}

/// The terms of the first wide rows are sorted. There is no room for those of the last, which go to chunks.
async fn wide_rows_agree_with_the_model(rig: Rig) {
    async fn check_type<T: Naive>(rig: &Rig, cols: u32, semiring: Semiring, value: fn(i32) -> T) {
        let (rng, inner) = (&mut rng(8), 1 << 15);
        let mut a = with_row_lengths::<T>(rng, [3, 4500, 4400, 9000, 0, 3900, 5000, 300, 2, 16_000], inner);
        let mut b = with_row_lengths(rng, (0..inner as usize).map(|row| row % 4), cols);
        // One extreme or NaN would hide the order of a long sum.
        a.iter_mut().chain(&mut b).for_each(|entry| entry.2 = value(rng.random()));
        check(rig, (10, inner, cols), [&a, &b], semiring).await;
    }
    check_type(&rig, 5000, Semiring::PlusTimes, |bits| bits as f32).await;
    if is_brief() {
        return;
    }
    check_type(&rig, u32::MAX, Semiring::PlusTimes, f64::from).await;
    check_type(&rig, 3, Semiring::PlusTimes, f64::from).await;
    check_type(&rig, 70_000, Semiring::MinPlus, |bits| bits).await;
}

async fn only_wide_rows_take_room_for_their_terms(rig: Rig) {
    let order = 1 << 17;
    let diagonal = |len: u32| coo((order, order), &Vec::from_iter((0..len).map(|i| (i, i, 2f32))));
    let (a, mask, executor) = (diagonal(order), diagonal(5000), rig.builder.clone().build().unwrap());
    let mut graph = Graph::new();
    let inputs = [("a", &a), ("mask", &mask)].map(|(name, matrix)| graph.input(name, matrix.bound()));
    let product = graph.matmul_masked(inputs[0], inputs[0], Semiring::PlusTimes, inputs[1], Keep::Inside).unwrap();
    let product = graph.output("product", product).unwrap();
    let plan = executor.compile(&graph).await.unwrap();
    // Three sets of offsets, and a little more.
    assert!(plan.summary().bytes < 5 * 4 * order as usize, "{:?}", plan.summary());
    let outputs = plan.run().bind(inputs[0], &a).bind(inputs[1], &mask).to_host().await.unwrap();
    assert!(outputs.host(product).unwrap().values() == [4.; 5000]);
    assert_eq!(executor.stats().reruns, 0);
}

async fn the_number_of_columns_does_not_matter(rig: Rig) {
    let rng = &mut rng(4);
    for cols in [400_000, 3_000_000, u32::MAX - 99] {
        let a = with_row_lengths::<f64>(rng, [1, 2, 8, 60, 0], 30);
        let mut b = with_row_lengths(rng, (0..29).map(|row| [1, 40, 1200][row % 3]), cols);
        // A dense stretch among the sparse ones.
        b.extend((0..9000).map(|col| (29, cols / 2 + col, f64::from(col))));
        check(&rig, (5, 30, cols), [&a, &b], Semiring::PlusTimes).await;
    }
}

async fn it_agrees_with_sprs(rig: Rig) {
    let rng = &mut rng(5);
    let [a, b] = [(300, 200), (200, 400)].map(|shape| {
        let entries = Vec::from_iter(
            model::random_sorted::<f64>(rng, shape, 3000)
                .into_iter()
                .map(|(row, col, _)| (row, col, f64::from(row + col))),
        );
        let (rows, cols, values) =
            entries.iter().map(|&(row, col, value)| (row as usize, col as usize, value)).collect();
        (
            coo(shape, &entries),
            sprs::TriMat::from_triplets((shape.0 as usize, shape.1 as usize), rows, cols, values).to_csr::<usize>(),
        )
    });
    let expected = Vec::from_iter((&a.1 * &b.1).iter().map(|(&value, (row, col))| (row as u32, col as u32, value)));
    assert_same(&rig.matmul(&a.0, &b.0, Semiring::PlusTimes).await.unwrap().fetch().await.1, &expected, "A × B");
}

async fn operands_that_do_not_chain_are_refused(rig: Rig) {
    let a = Csr::<f32>::empty((2, 3));
    assert_cause(
        rig.matmul(&a, &a, Semiring::PlusTimes).await,
        "matmul",
        Cause::InnerMismatch((2, 3).into(), (2, 3).into()),
    );
    let mut sketch = rig.sketch();
    let (a, x, mask) = (sketch.given(&a, a.bound()), sketch.array(&[1f32; 3]), sketch.array(&[true; 3]));
    let y = sketch.spmv_masked(a, x, Semiring::PlusTimes, mask).unwrap();
    assert_fault(sketch.eval_array(y).await, "spmv_masked", Fault::Unmatched, 2);
}

/// The order of `Reduce::Sum`.
fn as_a_tree(terms: &[f64]) -> f64 {
    model::reduce(terms.iter().map(|&term| ((), term)), sparsedag::Reduce::Sum).into_values().next().unwrap_or(0.0)
}

fn given<T: Element>(
    sketch: &mut crate::support::Sketch,
    shape: (u32, u32),
    entries: &Entries<T>,
) -> sparsedag::Input<Csr<T>> {
    let matrix = csr(shape, entries);
    sketch.given(&matrix, matrix.bound())
}

async fn check_vectors<T: Naive>(rig: &Rig) {
    let (rng, shape) = (&mut rng(6), (7, 3000));
    let (entries, xs) = (with_row_lengths::<T>(rng, [2, 0, 33, 2500, 1, 70, 0], shape.1), any_values::<T>(rng, 3000));
    let flags = [true, true, false, true, false, true, false];
    for semiring in SEMIRINGS {
        let mut sketch = rig.sketch();
        let (a, x, mask) = (given(&mut sketch, shape, &entries), sketch.array(&xs), sketch.array(&flags));
        let products = [sketch.spmv_over(a, x, semiring).unwrap(), sketch.spmv_masked(a, x, semiring, mask).unwrap()];
        let outputs = products.map(|y| sketch.deliver(y));
        let found = sketch.run().await.unwrap();
        for (output, flags) in outputs.into_iter().zip([[true; 7], flags]) {
            let row = |row: u32| {
                Vec::from_iter(
                    entries
                        .iter()
                        .filter(|entry| entry.0 == row && flags[row as usize])
                        .map(|entry| (entry.2, xs[entry.1 as usize])),
                )
            };
            let expected = Vec::from_iter((0..7).map(|index| product(semiring, &row(index), as_a_tree)));
            assert_same(found.host(output).unwrap().as_slice(), &expected, (T::DTYPE, semiring, flags));
        }
    }
}

async fn a_vector_product_takes_any_semiring_and_a_mask(rig: Rig) {
    for_each_numeric!(check_vectors(&rig): f32, f64, sparsedag::half::bf16, i16, u32, i64);
}

async fn one_value_for_all_entries_gives_the_same_bits(rig: Rig) {
    let (rng, shape) = (&mut rng(7), (4, 3000));
    let (entries, xs) =
        (with_row_lengths::<u8>(rng, [5, 0, 2500, 40], shape.1), Vec::from_iter((0..3000).map(|_| f32::random(rng))));
    for semiring in [Semiring::PlusTimes, Semiring::MinPlus] {
        let mut sketch = rig.sketch();
        let (pattern, x) = (given(&mut sketch, shape, &entries), sketch.array(&xs));
        let a = sketch.with_values(pattern, 0.3f32).unwrap();
        let y = sketch.spmv_over(a, x, semiring).unwrap();
        let row = |row: u32| {
            Vec::from_iter(entries.iter().filter(|entry| entry.0 == row).map(|entry| (0.3, xs[entry.1 as usize])))
        };
        let (output, expected) =
            (sketch.deliver(y), Vec::from_iter((0..4).map(|index| product(semiring, &row(index), as_a_tree))));
        // The ordinary product's check of lengths is a node of its own, without a kernel.
        let nodes = 1 + usize::from(semiring == Semiring::PlusTimes);
        assert_eq!(rig.compile(&sketch).await.unwrap().summary().nodes, nodes);
        assert_same(sketch.run().await.unwrap().host(output).unwrap().as_slice(), &expected, semiring);
    }
}

async fn a_sparse_vector_reaches_only_its_lines(rig: Rig) {
    let (rng, shape) = (&mut rng(8), (50, u32::MAX - 99));
    let mut entries = with_row_lengths::<f32>(rng, (0..50).map(|row| row * 3), 100);
    entries.iter_mut().for_each(|entry| entry.1 *= 40_000_000);
    let vector = Vec::from_iter((0..45).map(|_| (rng.random_range(0..50), f32::random(rng))));
    for (semiring, by_columns) in SEMIRINGS.into_iter().zip([false, true].into_iter().cycle()) {
        let terms = |col| {
            vector
                .iter()
                .flat_map(|&(row, x)| {
                    entries.iter().find(|entry| (entry.0, entry.1) == (row, col)).map(|entry| (entry.2, x))
                })
                .collect::<Vec<_>>()
        };
        let reached = (0..100).map(|col| col * 40_000_000).filter(|&col| !terms(col).is_empty());
        let expected = Vec::from_iter(reached.map(|col| (col, product(semiring, &terms(col), as_a_tree))));

        let (mut sketch, columns) = (rig.sketch(), csr(shape, &entries).transposed());
        let (indices, values) = sketch.pairs(&vector);
        let found = if by_columns {
            let a = sketch.given(&columns, columns.bound());
            sketch.spmspv(a, indices, values, semiring)
        } else {
            let a = given(&mut sketch, shape, &entries);
            sketch.spmspv(a, indices, values, semiring)
        };
        assert_same(&sketch.eval_pairs(found.unwrap()).await.unwrap(), &expected, semiring);
    }
}

async fn a_few_rows_reach_a_little_of_a_long_matrix(rig: Rig) {
    let rng = &mut rng(5);
    for cols in [3000, 1 << 30] {
        let a = vec![(0, 7, 2f32), (0, 900, 3.), (2, 7, 5.), (2, 8, 1.), (2, 999, 4.)];
        let mut b = with_row_lengths(rng, [5; 1000], cols);
        // Every row meets the others in its last entry.
        b.chunk_by_mut(|a, b| a.0 == b.0).for_each(|row| row.last_mut().unwrap().1 = cols - 1);
        check(&rig, (3, 1000, cols), [&a, &b], Semiring::PlusTimes).await;
    }
}
