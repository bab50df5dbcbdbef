//! Gathers against a model that works one coordinate at a time, and against cases worked by hand.

use std::fmt::Debug;

use rand::Rng;
use rand::rngs::SmallRng;
use sparsedag::half::f16;
use sparsedag::num_complex::{Complex32, Complex64};
use sparsedag::{Array, Bound, Coo, Dense, E4M3, Element, Fault, GatherOptions, Graph, IndexType, Result};

use crate::support::{Rig, assert_fault, assert_same, rng};

on_every_backend!(
    gather_follows_a_permutation,
    indices_neither_wrap_nor_lose_bits,
    every_width_of_element_and_index_is_served,
    random_shapes_and_views_match_the_model,
    a_tuple_out_of_range_is_named_or_zeroed,
    counted_lengths_are_the_limits,
    one_plan_serves_smaller_shapes,
);

fn zeroing() -> GatherOptions {
    GatherOptions::new().zero_fill(true)
}

async fn gather<T: Element, I: Element + IndexType>(
    rig: &Rig,
    source: &[T],
    indices: &[I],
    options: GatherOptions,
) -> Result<Vec<T>> {
    let mut sketch = rig.sketch();
    let (source, indices) = (sketch.array(source), sketch.array(indices));
    let gathered = sketch.gather_along(source, indices, 0, options)?;
    sketch.eval_array(gathered).await
}

async fn gather_follows_a_permutation(rig: Rig) {
    for len in [0, 1, 255, 257, 2047, 2048, 2049, 30_000] {
        let mut sketch = rig.sketch();
        let (keys, values) = sketch.pairs(&Vec::from_iter((0..len).map(|i: i32| (-i, f64::from(i)))));
        let places = sketch.iota(keys).unwrap();
        let (_, permutation) = sketch.sort_pairs(keys, places).unwrap();
        let reversed = sketch.gather(values, permutation).unwrap();
        assert_same(&sketch.eval_array(reversed).await.unwrap(), &Vec::from_iter((0..len).rev().map(f64::from)), len);
    }
}

async fn indices_neither_wrap_nor_lose_bits(rig: Rig) {
    async fn check<I: Element + IndexType + From<u8>>(rig: &Rig, bad: I) {
        let indices = [2.into(), bad, 0.into(), bad];
        assert_fault(gather(rig, &[10, 20, 30], &indices, GatherOptions::new()).await, "gather", Fault::OutOfRange, 1);
        assert_eq!(gather(rig, &[10, 20, 30], &indices, zeroing()).await, Ok(vec![30, 0, 10, 0]));
    }
    for bad in [3, -1, (1 << 32) + 1, i64::MIN] {
        check(&rig, bad).await;
    }
    check(&rig, -1i32).await;
    check(&rig, u32::MAX).await;
    check(&rig, (1u64 << 63) + 1).await;
    assert_eq!(gather::<_, i64>(&rig, &[10, 20, 30], &[], GatherOptions::new()).await, Ok(vec![]));
    assert_fault(gather::<u8, _>(&rig, &[], &[0], GatherOptions::new()).await, "gather", Fault::OutOfRange, 0);
    assert_eq!(gather::<u8, _>(&rig, &[], &[0], zeroing()).await, Ok(vec![0]));

    // This view is so long that a negative index, taken for unsigned, would be in range.
    let repeated = zeroing().strided(0, &[(u32::MAX, 0)]);
    assert_eq!(gather(&rig, &[7], &[i32::MAX, i32::MIN, -2], repeated).await, Ok(vec![7, 0, 0]));

    let late = Vec::from_iter((0..9000).map(|i| i32::from(i >= 5000 && i % 7 == 0)));
    assert_fault(gather(&rig, &[7], &late, GatherOptions::new()).await, "gather", Fault::OutOfRange, 5005);
}

async fn every_width_of_element_and_index_is_served(rig: Rig) {
    async fn check<T: Element>(rig: &Rig, zero: T, [a, b]: [T; 2]) {
        assert_eq!(gather(rig, &[a, b], &[1i64, 2, 0], zeroing()).await, Ok(vec![b, zero, a]));
        assert_eq!(gather(rig, &[a, b], &[1u32, 2, 0], zeroing()).await, Ok(vec![b, zero, a]));
    }
    check(&rig, false, [true, false]).await;
    check(&rig, E4M3::default(), [E4M3::MAX, E4M3::from_bits(1)]).await;
    check(&rig, f16::ZERO, [f16::ONE, f16::PI]).await;
    check(&rig, 0.0, [1.5f32, -2.0]).await;
    check(&rig, 0, [i64::MIN, i64::MAX]).await;
    check(&rig, Complex32::ZERO, [Complex32::ONE, Complex32::I]).await;
    check(&rig, Complex64::ZERO, [Complex64::ONE, Complex64::I]).await;
}

/// Every position of a shape, with the last coordinate changing fastest.
fn positions(shape: &[u32]) -> Vec<Vec<i64>> {
    shape.iter().fold(vec![vec![]], |outer, &size| {
        outer.iter().flat_map(|start| (0..size.into()).map(move |last| [start, &[last][..]].concat())).collect()
    })
}

/// A source whose element `i` is `i + 1`, and a way to look at it.
#[derive(Debug)]
struct Numbered {
    stored_shape: Vec<u32>,
    origin: i64,
    dimensions: Vec<(u32, i64)>,
    options: GatherOptions,
}

impl Numbered {
    fn random(rng: &mut SmallRng, rank: usize) -> Self {
        let sizes = if rank < 4 { &[0, 1, 2, 3, 4, 5, 8, 8, 16, 24][..] } else { &[1, 2, 2, 3] };
        let shape = Vec::from_iter((0..rank).map(|_| sizes[rng.random_range(0..sizes.len())]));
        let row_major = |axis: usize| (shape[axis], shape[axis + 1..].iter().product::<u32>().into());
        let mut dimensions = Vec::from_iter((0..rank).map(row_major));
        if rng.random() {
            return Self { stored_shape: shape, origin: 0, dimensions, options: zeroing() };
        }
        dimensions.swap(0, rng.random_range(0..rank));
        dimensions[rng.random_range(0..rank)].1 *= rng.random_range(-2..3);
        let spans = dimensions.iter().map(|&(size, stride)| i64::from(size.saturating_sub(1)) * stride);
        let origin = rng.random_range(0..5) - spans.clone().filter(|&span| span < 0).sum::<i64>();
        let len = origin + spans.filter(|&span| span > 0).sum::<i64>() + 1;
        let options = zeroing().strided(origin as u32, &dimensions);
        Self { stored_shape: vec![len as u32], origin, dimensions, options }
    }

    fn at(&self, position: &[i64]) -> u16 {
        let coordinates = position.iter().zip(&self.dimensions);
        let inside = coordinates.clone().all(|(at, &(size, _))| (0..size.into()).contains(at));
        if inside {
            (self.origin + coordinates.map(|(at, (_, stride))| at * stride).sum::<i64>() + 1) as u16
        } else {
            0
        }
    }
}

async fn random_shapes_and_views_match_the_model(rig: Rig) {
    let mut rng = rng(5);
    for round in 0..150 {
        let rank = [1, 2, 2, 3, 3, 6][round % 6];
        let source = Numbered::random(&mut rng, rank);
        let shape = Vec::from_iter(source.dimensions.iter().map(|&(size, _)| size));
        let (dimension, depth) = (rng.random_range(0..rank), rng.random_range(1..=rank));
        let mut index_shape = Vec::from_iter(shape.iter().map(|size| size.saturating_sub(rng.random_range(0..2))));
        index_shape[dimension] = rng.random_range(0..12);
        let mut any_index = |axis: usize| rng.random_range(-1..=i64::from(shape[axis]));
        let indices = Vec::from_iter(positions(&index_shape).iter().map(|_| any_index(dimension)));
        let tuples = Vec::from_iter((0..3 * 5 * depth).map(|i| any_index(i % depth)));

        let mut sketch = rig.sketch();
        let elements = Vec::from_iter((1..=source.stored_shape.iter().product()).map(|i: u32| i as u16));
        let from = sketch.dense(&source.stored_shape, &elements);
        let lists = (sketch.dense(&index_shape, &indices), sketch.dense(&[3, 5, depth as u32], &tuples));
        if source.options != zeroing() && dimension != 0 {
            // A view has a fixed number of rows, and the indices can have no more.
            sketch.pin(lists.0);
        }
        let along = sketch.gather_along(from, lists.0, dimension, source.options.clone()).unwrap();
        let slices = sketch.gather_nd(from, lists.1, depth, source.options.clone()).unwrap();
        let (along, slices) = (sketch.output("along", along).unwrap(), sketch.output("slices", slices).unwrap());
        let outputs = sketch.run().await.unwrap();
        let (along, slices) = (outputs.host(along).unwrap(), outputs.host(slices).unwrap());

        let expected = positions(&index_shape).into_iter().zip(indices).map(|(mut position, index)| {
            position[dimension] = index;
            source.at(&position)
        });
        assert_eq!(*along.shape(), index_shape);
        assert_same(along.as_slice(), &Vec::from_iter(expected), (&source, dimension));

        let within = positions(&shape[depth..]);
        let expected = tuples
            .chunks(depth)
            .flat_map(|tuple| within.iter().map(|rest| source.at(&[tuple, rest].concat())).collect::<Vec<_>>());
        assert_eq!(*slices.shape(), [&[3, 5], &shape[depth..]].concat());
        assert_same(slices.as_slice(), &Vec::from_iter(expected), (&source, depth));
    }
}

async fn a_tuple_out_of_range_is_named_or_zeroed(rig: Rig) {
    let pick = async |rows: &[i32], cols: &[i32], options| {
        let mut sketch = rig.sketch();
        let (matrix, rows, cols) = (sketch.dense(&[2, 3], &[1, 2, 3, 4, 5, 6]), sketch.array(rows), sketch.array(cols));
        let picked = sketch.gather_2d(matrix, rows, cols, options)?;
        sketch.eval_array(picked).await
    };
    assert_eq!(pick(&[1, 0, 1], &[0, 2, 2], GatherOptions::new()).await, Ok(vec![4, 3, 6]));
    assert_eq!(pick(&[2, 0], &[0, 1], GatherOptions::new().strided(0, &[(3, 1), (2, 3)])).await, Ok(vec![3, 4]));
    assert_eq!(pick(&[0, 0, 2], &[1, 3, 0], zeroing()).await, Ok(vec![2, 0, 0]));
    assert_fault(pick(&[0, 0, 2], &[1, 3, 0], GatherOptions::new()).await, "gather_2d", Fault::OutOfRange, 1);
    assert_fault(pick(&[0, 0, 1], &[1, 1], zeroing()).await, "gather_2d", Fault::Unmatched, 2);

    for row_len in [0, 3, 1024] {
        let mut sketch = rig.sketch();
        let (table, rows) =
            (sketch.dense(&[2, row_len], &vec![1u8; 2 * row_len as usize]), sketch.array(&[1, 0, 2, 5]));
        let picked = sketch.gather_nd(table, rows, 1, GatherOptions::new()).unwrap();
        assert_fault(sketch.eval(picked).await, "gather_nd", Fault::OutOfRange, 2);
    }
}

async fn counted_lengths_are_the_limits(rig: Rig) {
    let from_first_three = async |indices: &[u32], options| {
        let mut sketch = rig.sketch();
        let (source, indices, three) = (sketch.array(&[10, 20, 30, 40]), sketch.array(indices), sketch.scalar(3));
        let (source, indices) = (sketch.truncate(source, three)?, sketch.truncate(indices, three)?);
        let gathered = sketch.gather_along(source, indices, 0, options)?;
        sketch.eval_array(gathered).await
    };
    assert_eq!(from_first_three(&[2, 1, 0, 9], GatherOptions::new()).await, Ok(vec![30, 20, 10]));
    assert_fault(from_first_three(&[2, 3], GatherOptions::new()).await, "gather", Fault::OutOfRange, 1);
    assert_eq!(from_first_three(&[0, 1], zeroing().strided(2, &[(2, -2)])).await, Ok(vec![30, 10]));
    assert_fault(from_first_three(&[0], zeroing().strided(1, &[(2, 2)])).await, "gather", Fault::BeyondSource, 3);

    let mut sketch = rig.sketch();
    let (table, rows, two) = (sketch.dense(&[2, 2], &[1, 2, 3, 4]), sketch.array(&[1, 0, 1]), sketch.scalar(2));
    let rows = sketch.truncate(rows, two).unwrap();
    let two_rows = sketch.gather_nd(table, rows, 1, GatherOptions::new()).unwrap();
    let three_rows = sketch.dense(&[3, 1], &[0, 1, 0]);
    let gathered = sketch.gather_along(two_rows, three_rows, 1, zeroing()).unwrap();
    assert_fault(sketch.eval(gathered).await, "gather#", Fault::BeyondSource, 2);
}

async fn one_plan_serves_smaller_shapes(rig: Rig) {
    let mut graph = Graph::new();
    let table = graph.input::<Dense<u32>>("table", Bound::dense(&[50, 64]).unwrap());
    let rows = graph.input::<Array<i64>>("rows", Bound::array(100));
    let picked = graph.gather_nd(table, rows, 1, GatherOptions::new()).unwrap();
    let picked = graph.output("picked", picked).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    for (height, width, count) in [(50, 64, 100), (7, 3, 20), (1, 6, 0), (9, 0, 4)] {
        let data = Dense::new(&[height, width], (0..height * width).collect()).unwrap();
        let wanted = (0..count).map(|i| i * 5 % height);
        let run =
            plan.run().bind(table, &data).bind(rows, &Array::new(wanted.clone().map(i64::from).collect()).unwrap());
        let result = run.to_host().await.unwrap().host(picked).unwrap();
        assert_eq!(*result.shape(), [count, width]);
        assert_eq!(result.as_slice(), Vec::from_iter(wanted.flat_map(|row| row * width..(row + 1) * width)));
    }
}

#[test]
fn shapes_that_cannot_work_are_refused_when_the_graph_is_built() {
    #[track_caller]
    fn assert_refused(result: Result<impl Debug>, why: &str) {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(why), "{message}");
    }
    let mut graph = Graph::new();
    let source = graph.input::<Dense<f32>>("source", Bound::dense(&[4, 3]).unwrap());
    let indices = graph.input::<Dense<i32>>("indices", Bound::dense(&[2, 5]).unwrap());
    let list = graph.input::<Array<i32>>("list", Bound::array(1 << 31));
    assert_refused(graph.gather(source, indices), "4×3 cannot take indices of 2×5: they are larger in dimension 1");
    assert_refused(graph.gather(source, list), "their ranks differ");
    assert_refused(graph.gather_along(source, indices, 2, zeroing()), "it has no dimension 2");
    assert_refused(graph.gather_nd(source, indices, 2, zeroing()), "not a list of tuples of 2");
    assert_refused(graph.gather_nd(source, indices, 5, zeroing()), "the depth must be 1 to 2, not 5");
    assert_refused(graph.gather_nd(source, list, 1, zeroing()), "6442450944 entries");
    assert_refused(graph.gather_2d(list, list, list, zeroing()), "it is not a matrix");
    for (origin, stride, why) in [(0, 6, "0 to 12 of a source of 12"), (1, -1, "-1 to 1"), (0, i64::MIN, "a stride")] {
        assert_refused(graph.gather_along(source, list, 0, zeroing().strided(origin, &[(3, stride)])), why);
    }

    let matrix = graph.input::<Coo<f32>>("matrix", Bound::new((0, 0), 0));
    let keys = graph.keys(matrix).unwrap();
    assert_refused(graph.gather_along(keys, list, 0, zeroing()), "without zero-fill");
}
