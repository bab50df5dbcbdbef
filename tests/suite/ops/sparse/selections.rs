//! Selecting rows, columns and subgraphs, and working on matrices whose shape only a run knows.

use rand::Rng;
use rand::seq::SliceRandom;
use sparsedag::half::f16;
use sparsedag::{Array, Bound, Csc, Csr, Fault, Graph, Input, Node, Result, Semiring};

use crate::support::formats::{Format, by_row, transposed};
use crate::support::model::{self, Entries};
use crate::support::semiring::{matmul, with_row_lengths};
use crate::support::{Rig, Sketch, assert_fault, assert_same, csr, rng};

on_every_backend!(
    rows_come_in_any_order_with_repeats,
    selections_agree_with_the_model,
    a_range_can_come_from_a_run,
    a_subgraph_is_renumbered_by_place,
    bad_indices_fail_the_run,
    ops_go_by_a_counted_shape,
    rows_of_a_known_count_go_dense_and_back,
    narrow_floats_are_widened_before_they_are_padded,
    distinct_values_come_as_first_seen,
);

fn array(elements: &[u32]) -> Array<u32> {
    Array::new(elements.to_vec()).unwrap()
}

fn rows_of<T: Copy>(entries: &[(u32, u32, T)], rows: &[u32]) -> Entries<T> {
    let row = |row: u32| {
        entries[entries.partition_point(|entry| entry.0 < row)..].iter().take_while(move |entry| entry.0 == row)
    };
    (0..).zip(rows).flat_map(|(place, &chosen)| row(chosen).map(move |&(_, col, value)| (place, col, value))).collect()
}

fn induced<T: Copy>(entries: &[(u32, u32, T)], vertices: &[u32]) -> Entries<T> {
    let place = |vertex| Some(vertices.iter().position(|&other| other == vertex)? as u32);
    by_row(entries.iter().filter_map(|&(row, col, value)| Some((place(row)?, place(col)?, value))).collect())
}

/// These indices, as an array whose length a kernel counts.
fn counted(sketch: &mut Sketch, indices: &[u32]) -> Node<Array<u32>> {
    let padded = sketch.array(&[indices, &[u32::MAX; 5]].concat());
    let is_real = sketch.node(padded.ne(u32::MAX));
    sketch.compact(padded, is_real).unwrap()
}

async fn rows_come_in_any_order_with_repeats(rig: Rig) {
    let matrix = csr((2, 2), &[(0, 1, 0f32), (1, 0, 4.)]);
    let selected = rig.select_rows(&matrix, &array(&[1, 0, 0])).await.unwrap().to_host().await.unwrap();
    assert_eq!((selected.shape(), selected.into_vecs()), ((3, 2), (vec![0, 1, 2, 3], vec![0, 1, 1], vec![4., 0., 0.])));
    assert_eq!(rig.select_rows(&matrix, &array(&[])).await.unwrap().fetch().await, ((0, 2), vec![]));
}

async fn selections_agree_with_the_model(rig: Rig) {
    let (rng, shape) = (&mut rng(1), (3000, 9000));
    let entries =
        with_row_lengths::<f64>(rng, (0..3000).map(|row| if row == 7 { 6000 } else { row % 3 * (row % 5) }), shape.1);
    for len in [1, 1023, 1025, 40_000] {
        let rows = Vec::from_iter([7].into_iter().chain((1..len).map(|_| rng.random_range(0..shape.0))));
        let (mut sketch, matrix, expected) = (rig.sketch(), csr(shape, &entries), rows_of(&entries, &rows));
        let (by_rows, by_cols) =
            (sketch.given(&matrix, matrix.bound()), sketch.given(&matrix.transposed(), matrix.transposed().bound()));
        let (given, counted) = (sketch.array(&rows), counted(&mut sketch, &rows));
        let (of_rows, of_cols) =
            (sketch.select_rows(by_rows, given).unwrap(), sketch.select_cols(by_cols, counted).unwrap());
        let (of_rows, of_cols) = (sketch.output("rows", of_rows).unwrap(), sketch.output("cols", of_cols).unwrap());
        let outputs = sketch.run().await.unwrap();
        let (of_rows, of_cols) = (Csr::read(outputs.host(of_rows).unwrap()), Csc::read(outputs.host(of_cols).unwrap()));
        assert_eq!((of_rows.0, of_cols.0), ((len, shape.1), (shape.1, len)));
        assert_same(&of_rows.1, &expected, len);
        assert_same(&of_cols.1, &transposed(&expected), len);
    }
}

async fn slice(rig: &Rig, entries: &Entries<i32>, start: u32, end: u32) -> Result<((u32, u32), Entries<i32>)> {
    let (mut sketch, matrix) = (rig.sketch(), csr((9000, 9), entries));
    let (matrix, start, end) = (sketch.given(&matrix, matrix.bound()), sketch.scalar(start), sketch.scalar(end));
    let sliced = sketch.select_rows(matrix, start..end)?;
    Ok(Csr::read(sketch.eval(sliced).await?))
}

async fn a_range_can_come_from_a_run(rig: Rig) {
    let entries = model::random_sorted::<i32>(&mut rng(2), (9000, 9), 9000);
    for (start, end) in [(0, 9000), (17, 20), (5, 5), (20_000, 3)] {
        let rows = Vec::from_iter(start..end);
        assert!(slice(&rig, &entries, start, end).await.unwrap() == ((rows.len() as u32, 9), rows_of(&entries, &rows)));
    }
    assert_fault(slice(&rig, &entries, 8990, u32::MAX).await, "select_rows", Fault::OutOfRange, 10);
}

async fn a_subgraph_is_renumbered_by_place(rig: Rig) {
    let path = csr((4, 4), &[(0, 1, 5f32), (1, 2, 7.), (2, 3, 9.)]);
    assert_eq!(
        rig.subgraph(&path, &array(&[2, 0, 1])).await.unwrap().fetch().await,
        ((3, 3), vec![(1, 2, 5.), (2, 0, 7.)])
    );

    let (rng, shape) = (&mut rng(3), (600, 600));
    let (entries, mut vertices) =
        (with_row_lengths::<u8>(rng, (0..600).map(|row| row % 100), 600), Vec::from_iter(0..600));
    vertices.shuffle(rng);
    // The last list ascends, and so needs no sort.
    for len in [0, 1, 150, 600, 400] {
        if len == 400 {
            vertices[..len].sort_unstable();
        }
        let (mut sketch, matrix) = (rig.sketch(), Csc::of(shape, &entries));
        let (matrix, chosen) = (sketch.given(&matrix, matrix.bound()), counted(&mut sketch, &vertices[..len]));
        let subgraph = sketch.subgraph(matrix, chosen).unwrap();
        assert!(
            Csc::read(sketch.eval(subgraph).await.unwrap())
                == ((len as u32, len as u32), induced(&entries, &vertices[..len]))
        );
    }
}

async fn bad_indices_fail_the_run(rig: Rig) {
    let matrix = csr((4, 4), &[(0, 1, 5f32)]);
    assert_fault(rig.select_rows(&matrix, &array(&[3, 4, 9])).await, "select_rows", Fault::OutOfRange, 1);
    assert_fault(rig.subgraph(&matrix, &array(&[3, 4])).await, "subgraph", Fault::OutOfRange, 1);
    assert_fault(rig.subgraph(&matrix, &array(&[3, 1, 0, 1, 3])).await, "subgraph", Fault::RepeatedVertex, 3);
    assert_fault(rig.subgraph(&csr((4, 5), &[(0, 1, 5f32)]), &array(&[0])).await, "subgraph", Fault::Unmatched, 4);

    // The padding of a selection is out of range too.
    let mut sketch = rig.sketch();
    let (matrix, first, second) =
        (sketch.given(&matrix, matrix.bound()), counted(&mut sketch, &[0, 1]), sketch.array(&[2u32]));
    let twice = sketch.select_rows(matrix, first).and_then(|once| sketch.select_rows(once, second)).unwrap();
    assert_fault(sketch.eval(twice).await, "select_rows", Fault::OutOfRange, 0);
}

/// Gives `build` a selection with a counted shape of 3×4, whose padding is larger, and the 4×4 matrix that it came from.
async fn with_selection<D: sparsedag::Data>(
    rig: &Rig,
    build: impl FnOnce(&mut Sketch, Node<Csr<f32>>, Input<Csr<f32>>) -> Result<Node<D>>,
) -> Result<sparsedag::Host<D>> {
    let (mut sketch, matrix) = (rig.sketch(), csr((4, 4), &WHOLE));
    let (matrix, rows) = (sketch.given(&matrix, matrix.bound()), counted(&mut sketch, &[2, 1, 0]));
    let selected = sketch.select_rows(matrix, rows)?;
    let result = build(&mut sketch, selected, matrix)?;
    sketch.eval(result).await
}

const WHOLE: [(u32, u32, f32); 4] = [(0, 1, 1.), (0, 3, 2.), (2, 0, 3.), (3, 3, 4.)];
const SELECTED: [(u32, u32, f32); 3] = [(0, 0, 3.), (2, 1, 1.), (2, 3, 2.)];

async fn ops_go_by_a_counted_shape(rig: Rig) {
    type Build = fn(&mut Sketch, Node<Csr<f32>>) -> Result<Node<Array<f32>>>;
    let arrays = async |build: Build| {
        with_selection(&rig, |sketch, selected, _| build(sketch, selected)).await.map(|host| host.into_vec())
    };
    assert_eq!(arrays(|sketch, m| sketch.row_sums(m)).await.unwrap(), [3., 0., 3.]);
    assert_eq!(
        arrays(|sketch, m| Graph::eval(sketch, m.each_row().fill(m.row_count().cast::<f32>()))).await.unwrap(),
        [3.; 3]
    );
    fn times_ones(sketch: &mut Sketch, m: Node<Csr<f32>>, len: usize) -> Result<Node<Array<f32>>> {
        let (transpose, x) = (sketch.transpose(m)?, sketch.array(&vec![1f32; len]));
        sketch.spmv(transpose, x)
    }
    assert_eq!(arrays(|sketch, m| times_ones(sketch, m, 3)).await.unwrap(), [3., 1., 0., 2.]);
    assert_fault(arrays(|sketch, m| times_ones(sketch, m, 8)).await, "spmv", Fault::Unmatched, 3);

    let product = with_selection(&rig, |sketch, m, whole| sketch.matmul(m, whole, Semiring::PlusTimes)).await.unwrap();
    assert_eq!(Csr::read(product), ((3, 4), matmul(Semiring::PlusTimes, &SELECTED, &WHOLE)));
    let shifted = with_selection(&rig, |sketch, m, _| {
        let (eye, entries) = (sketch.sparse_eye(m, 10f32)?, sketch.to_coo(m)?);
        sketch.add(eye, entries)
    });
    assert_eq!(
        Format::read(shifted.await.unwrap()),
        ((3, 4), vec![(0, 0, 13.), (1, 1, 10.), (2, 1, 1.), (2, 2, 10.), (2, 3, 2.)])
    );
    let sum = with_selection(&rig, |sketch, m, _| {
        let exact = csr((3, 4), &[(1, 1, 5f32)]);
        let exact = sketch.given(&exact, exact.bound());
        sketch.add(m, exact)
    });
    assert_eq!(Csr::read(sum.await.unwrap()), ((3, 4), vec![(0, 0, 3.), (1, 1, 5.), (2, 1, 1.), (2, 3, 2.)]));
    assert_fault(with_selection(&rig, |sketch, m, whole| sketch.add(m, whole)).await, "add", Fault::Unmatched, 3);
    let dense = with_selection(&rig, |sketch, m, _| sketch.to_dense(m)).await.unwrap();
    assert_eq!((&dense.shape()[..], &dense.as_slice()[8..]), (&[3, 4][..], &[0., 1., 0., 2.][..]));
    assert_eq!(
        Csr::read(with_selection(&rig, |sketch, m, _| sketch.resize(m, (2, 5))).await.unwrap()),
        ((2, 5), vec![(0, 0, 3.)])
    );

    let refusal =
        with_selection(&rig, |sketch, m, _| sketch.transpose(m).and_then(|m| sketch.to_dense(m))).await.unwrap_err();
    assert!(refusal.to_string().ends_with("give it one by `with_shape`"), "{refusal}");
}

async fn distinct_values_come_as_first_seen(rig: Rig) {
    let rng = &mut rng(4);
    for (len, kinds) in [(0, 1), (1, 1), (7000, 3), (20_000, 15_000)] {
        let values = Vec::from_iter((0..len).map(|_| u32::MAX - rng.random_range(0..kinds) * 65_536));
        let (mut sketch, mut seen) = (rig.sketch(), std::collections::HashSet::new());
        let array = sketch.array(&values);
        let distinct = sketch.unique(array).unwrap();
        assert!(
            sketch
                .eval_array(distinct)
                .await
                .unwrap()
                .into_iter()
                .eq(values.into_iter().filter(|&value| seen.insert(value)))
        );
    }
}

/// Seventeen is no size class's own length.
async fn rows_of_a_known_count_go_dense_and_back(rig: Rig) {
    let (mut sketch, matrix, rows) =
        (rig.sketch(), csr((4, 4), &WHOLE), Vec::from_iter((0..17).map(|place| place % 4)));
    let (matrix, listed) = (sketch.given(&matrix, matrix.bound()), sketch.given(&array(&rows), Bound::array(100)));
    let dense = sketch.select_rows(matrix, listed).and_then(|selected| sketch.to_dense(selected)).unwrap();
    let sparse = sketch.to_sparse(dense).unwrap();
    assert_eq!(Format::read(sketch.eval(sparse).await.unwrap()), ((17, 4), rows_of(&WHOLE, &rows)));
}

/// Padding has no memory on a GPU, so widening it would read past the vector, which memcheck sees.
async fn narrow_floats_are_widened_before_they_are_padded(rig: Rig) {
    let (len, half) = (4097, f16::from_f32(0.5));
    let (mut sketch, matrix) = (rig.sketch(), csr((1, 2), &[(0, 1, f16::from_f32(0.25))]));
    let (matrix, halves) = (sketch.given(&matrix, matrix.bound()), Array::new(vec![half; len]).unwrap());
    let (rows, x) =
        (sketch.given(&array(&vec![0; len]), Bound::array(9000)), sketch.given(&halves, Bound::array(9000)));
    let product = sketch.spmspv(matrix, rows, x, Semiring::PlusTimes).unwrap();
    assert_eq!(sketch.eval_pairs(product).await.unwrap(), [(1, f16::from_f32(512.125))]);
}
