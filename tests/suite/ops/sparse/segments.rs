//! Row sums, reusable patterns, and rows reduced by key.

use std::collections::BTreeSet;

use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use sparsedag::half::{bf16, f16};
use sparsedag::{Array, Cause, Coo, Dense, Fault, Graph, Input, Reduce, Result, SortKey};

use crate::support::model::{self, REDUCERS, Sample};
use crate::support::{Rig, Sketch, assert_fault, assert_same, coo, entries, is_brief, rng, triplets};

on_every_backend!(
    rows_of_every_length_are_summed_in_the_fixed_order,
    a_pattern_is_analysed_once_and_assembled_with_no_sort,
    an_assembly_has_the_bits_of_a_coalesce,
    a_pattern_that_does_not_fit_is_refused,
    rows_are_reduced_by_key_in_every_width,
    rows_of_any_key_type_and_number_of_operands,
    bad_keys_and_rows_are_named,
);
on_the_gpu!(large_segments_climb_the_whole_tree);

/// Either side of each level of the tree of sums, with empty segments at both ends and between.
const LENGTHS: [usize; 16] = [0, 1, 2, 31, 32, 33, 0, 33, 63, 64, 65, 1024, 1025, 4000, 5, 0];

/// Each segment's number as often as its length says, in random order.
fn shuffled_members(rng: &mut SmallRng, lengths: &[usize]) -> Vec<u32> {
    let mut members = Vec::from_iter((0..).zip(lengths).flat_map(|(segment, &len)| std::iter::repeat_n(segment, len)));
    members.shuffle(rng);
    members
}

async fn check_row_sums<T: Sample + Default>(rig: &Rig, lengths: &[usize]) {
    let (rng, mut sketch) = (&mut rng(1), rig.sketch());
    let rows = Vec::from_iter(lengths.iter().map(|&len| Vec::from_iter((0..len).map(|_| T::random(rng)))));
    let input =
        (0..).zip(&rows).flat_map(|(row, values)| (0..).zip(values).map(move |(col, &value)| (row, col, value)));
    let matrix = sketch.sorted(&Coo::from_entries((rows.len() as u32, u32::MAX), input).unwrap());
    let sums = sketch.row_sums(matrix).unwrap();
    let expected = Vec::from_iter(rows.iter().map(|row| if row.is_empty() { T::default() } else { T::total(row) }));
    assert_same(&sketch.eval_array(sums).await.unwrap(), &expected, T::DTYPE);
}

async fn rows_of_every_length_are_summed_in_the_fixed_order(rig: Rig) {
    check_row_sums::<f16>(&rig, &LENGTHS).await;
    check_row_sums::<f64>(&rig, &[&LENGTHS[..], &[33_793], &[3; 999]].concat()).await;
    check_row_sums::<i32>(&rig, &LENGTHS).await;
    for len in [1, 33, 65, 1025] {
        check_row_sums::<f32>(&rig, &vec![len; 9000 / len]).await;
    }
    check_row_sums::<f32>(&rig, &[]).await;
    check_row_sums::<f32>(&rig, &[0, 0]).await;
}

async fn a_pattern_is_analysed_once_and_assembled_with_no_sort(rig: Rig) {
    let coordinates = [(0, 0), (0, 1), (1, 0), (1, 1), (1, 1), (1, 2), (2, 1), (2, 2)];
    let mut sketch = rig.sketch();
    let input = sketch.unsorted(&triplets((3, 3), &coordinates.map(|(row, col)| (row, col, false))));
    let (positions, order) = sketch.analyse(input).unwrap();
    let (positions, order) = (sketch.output("positions", positions).unwrap(), sketch.output("order", order).unwrap());
    let analysed = sketch.bind_all(rig.compile(&sketch).await.unwrap().run()).await.unwrap();
    let (positions, order) = (analysed.get(positions).unwrap(), analysed.get(order).unwrap());

    let (mut graph, eight) = (Graph::new(), sparsedag::Bound::array(8));
    let pattern = (graph.input("positions", positions.bound()), graph.input("order", eight));
    let values = graph.input("values", eight);
    let matrix = graph.assemble(pattern, values, Reduce::Sum).unwrap();
    let matrix = graph.output("matrix", matrix).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    // A check of the pattern, and the sums.
    assert_eq!((plan.summary().nodes, plan.summary().kernels), (1, 2));
    for step in [1f32, 10.] {
        let data = Array::new([1., -1., -1., 1., 2., -2., -2., 2.].map(|value| step * value).to_vec()).unwrap();
        let run = plan.run().bind(pattern.0, &positions).bind(pattern.1, &order).bind(values, &data);
        let expected = [(0, 0, 1.), (0, 1, -1.), (1, 0, -1.), (1, 1, 3.), (1, 2, -2.), (2, 1, -2.), (2, 2, 2.)];
        let assembled = entries(&run.await.unwrap().get(matrix).unwrap()).await;
        assert_eq!(assembled, expected.map(|(row, col, value)| (row, col, step * value)));
    }
}

async fn check_assembly<T: Sample>(rig: &Rig, shape: (u32, u32), input: &[(u32, u32, T)], reduce: Reduce) {
    let mut sketch = rig.sketch();
    let matrix = sketch.unsorted(&triplets(shape, input));
    let (pattern, values) = (sketch.analyse(matrix).unwrap(), sketch.values(matrix).unwrap());
    let assembled = sketch.assemble(pattern, values, reduce).unwrap();
    assert_same(&sketch.eval_entries(assembled).await.unwrap(), &model::coalesce(input, reduce), (T::DTYPE, reduce));
}

async fn an_assembly_has_the_bits_of_a_coalesce(rig: Rig) {
    let rng = &mut rng(2);
    let input = Vec::from_iter(shuffled_members(rng, &LENGTHS).into_iter().map(|row| (row, row, f64::random(rng))));
    for reduce in REDUCERS.into_iter().take(if is_brief() { 1 } else { REDUCERS.len() }) {
        check_assembly(&rig, (16, 16), &input, reduce).await;
    }
    for shape in [(90, 90), (1 << 20, 1 << 19)] {
        check_assembly(&rig, shape, &model::random_triplets::<bf16>(rng, shape, 25_000), Reduce::Sum).await;
    }
    check_assembly::<i64>(&rig, (0, 0), &[], Reduce::Sum).await;
}

async fn a_pattern_that_does_not_fit_is_refused(rig: Rig) {
    let mut stray_in_long_segment = Vec::from_iter(0..9000);
    (stray_in_long_segment[8000], stray_in_long_segment[8999]) = (9000, u32::MAX);
    for (ends, order, len, fault, index) in [
        (&[1, 3][..], &[0, 1, 2][..], 2, Fault::Unmatched, 2),
        (&[1, 4], &[0, 1, 2], 3, Fault::Unmatched, 3),
        (&[], &[0], 1, Fault::Unmatched, 0),
        (&[9, 1, 3], &[7, 1, 2], 3, Fault::Unsorted, 1),
        (&[1, 3], &[0, 3, 3], 3, Fault::OutOfRange, 1),
        (&[8999, 9000], &stray_in_long_segment, 9000, Fault::OutOfRange, 8000),
    ] {
        let (mut sketch, positions) = (rig.sketch(), Vec::from_iter((0..).zip(ends).map(|(row, &end)| (row, 0, end))));
        let (pattern, values) =
            ((sketch.sorted(&coo((3, 1), &positions)), sketch.array(order)), sketch.array(&vec![1f64; len]));
        let matrix = sketch.assemble(pattern, values, Reduce::Sum).unwrap();
        assert_fault(sketch.eval_entries(matrix).await, "assemble", fault, index);
    }
}

fn keyed_rows<K: SortKey, T: Sample>(
    sketch: &mut Sketch,
    keys: &[K],
    rows: &[T],
    width: usize,
) -> (Input<Array<K>>, Input<Dense<T>>) {
    let rows =
        Dense::new(&[rows.len().checked_div(width).unwrap_or(keys.len()) as u32, width as u32], rows.to_vec()).unwrap();
    (sketch.array(keys), sketch.given(&rows, rows.bound()))
}

/// Reduces random rows of these keys, dealt out to `operands` operands.
async fn check_by_key<K: SortKey, T: Sample>(rig: &Rig, keys: &[K], operands: usize, width: usize, reduce: Reduce) {
    let (rng, mut sketch) = (&mut rng(3), rig.sketch());
    let rows = Vec::from_iter((0..keys.len() * width).map(|_| T::random(rng)));
    let mut cuts = Vec::from_iter((1..operands).map(|_| rng.random_range(0..=keys.len())).chain([0, keys.len()]));
    cuts.sort();
    let operand =
        |cut: &[usize]| keyed_rows(&mut sketch, &keys[cut[0]..cut[1]], &rows[cut[0] * width..cut[1] * width], width);
    let operands = Vec::from_iter(cuts.windows(2).map(operand));
    let (distinct, reduced) = sketch.reduce_by_key(&operands, reduce).unwrap();
    let (distinct, reduced) = (sketch.output("keys", distinct).unwrap(), sketch.output("rows", reduced).unwrap());
    let outputs = sketch.run().await.unwrap();

    let (distinct, reduced) = (outputs.host(distinct).unwrap(), outputs.host(reduced).unwrap());
    let expected = BTreeSet::from_iter(keys);
    assert!(distinct.as_slice().iter().eq(expected.iter().copied()) && reduced.len() == expected.len());
    for column in 0..width {
        let expected = model::reduce(keys.iter().zip(rows.chunks(width).map(|row| row[column])), reduce);
        let found = Vec::from_iter(reduced.iter_rows().map(|row| row[column]));
        assert_same(&found, &Vec::from_iter(expected.into_values()), (T::DTYPE, width, column, reduce));
    }
}

async fn rows_are_reduced_by_key_in_every_width(rig: Rig) {
    let keys = shuffled_members(&mut rng(4), &LENGTHS);
    for reduce in REDUCERS {
        check_by_key::<_, f32>(&rig, &keys, 2, 4, reduce).await;
    }
    for width in [0, 1, 3, 24] {
        check_by_key::<_, bf16>(&rig, &keys, 3, width, Reduce::Sum).await;
    }
    check_by_key::<_, f16>(&rig, &keys, 1, 8, Reduce::Sum).await;
    check_by_key::<_, f64>(&rig, &keys, 1, 2, Reduce::Sum).await;
    check_by_key::<_, i32>(&rig, &keys[..99], 1, 300, Reduce::Max).await;
}

async fn rows_of_any_key_type_and_number_of_operands(rig: Rig) {
    let rng = &mut rng(5);
    let keys = Vec::from_iter((0..25_000).map(|_| rng.random_range(-4000..4000)));
    check_by_key::<i32, f32>(&rig, &keys, if is_brief() { 3 } else { 70 }, 1, Reduce::Sum).await;
    let wide = Vec::from_iter(keys.iter().map(|&key| i64::from(key) << 40));
    check_by_key::<i64, f32>(&rig, &wide, 2, 1, Reduce::Sum).await;
    check_by_key::<u64, f32>(&rig, &[], 2, 4, Reduce::Sum).await;
}

async fn bad_keys_and_rows_are_named(rig: Rig) {
    let sum = async |keys: &[u64], rows: &[i32], width| -> Result<Vec<u64>> {
        let mut sketch = rig.sketch();
        let operands = [keyed_rows(&mut sketch, &[7, 2], &[1, 1], 1), keyed_rows(&mut sketch, keys, rows, width)];
        let (keys, _) = sketch.reduce_by_key_on_bits(&operands, Reduce::Sum, 3)?;
        sketch.eval_array(keys).await
    };
    assert_eq!(sum(&[2, 0], &[1, 1], 1).await.unwrap(), [0, 2, 7]);
    assert_fault(sum(&[2, 8], &[1, 1], 1).await, "reduce_by_key", Fault::OutOfRange, 3);
    assert_fault(sum(&[2, 0], &[1], 1).await, "reduce_by_key", Fault::Unmatched, 1);
    assert!(matches!(sum(&[2], &[1, 1], 2).await.unwrap_err().cause(), Some(Cause::ShapeMismatch(..))));
}

async fn large_segments_climb_the_whole_tree(rig: Rig) {
    let lengths = [&[32 * 1024 + 1, 1024 * 1024 + 1, 32 * 1024][..], &[3; 300_000]].concat();
    check_row_sums::<f64>(&rig, &lengths).await;
    check_by_key::<_, f32>(&rig, &shuffled_members(&mut rng(6), &lengths[..999]), 16, 4, Reduce::Sum).await;
}
