//! Changing format, transposing, and going to and from dense.

use sparsedag::half::f16;
use sparsedag::num_complex::{Complex32, Complex64};
use sparsedag::{Bound, Cause, Coo, Csc, Csr, Dense, Element, Fault, Graph, Number, Reduce, Triplets};

use crate::support::formats::{Format, sketched, transposed};
use crate::support::model::{self, Entries};
use crate::support::{Rig, assert_cause, assert_fault, assert_same, coo, rng, triplets};

on_every_backend!(
    a_matrix_plus_its_transpose,
    offsets_cover_every_empty_row,
    offsets_and_rows_agree_at_every_density,
    every_format_to_every_other,
    every_width_of_value,
    triplets_are_summed_and_checked,
    a_chain_keeps_its_length_on_the_device,
    the_widest_shapes,
    dense_matrices_hold_zeros_elsewhere,
    only_zeros_are_left_out_of_a_sparse_matrix,
);
on_the_gpu!(large_conversions);

async fn a_matrix_plus_its_transpose(rig: Rig) {
    async fn check<M: Format<Element = f32, Sorted: Format>>(rig: &Rig) {
        let (matrix, mut sketch) = (M::of((3, 3), &[(0, 2, 1.), (1, 0, 2.), (2, 1, 3.)]), rig.sketch());
        let a = sketch.given(&matrix, matrix.tight_bound());
        let transpose = sketch.transpose(a).unwrap();
        let sum = sketch.add(a, transpose).unwrap();
        let (_, sum) = Format::read(sketch.eval(sum).await.unwrap());
        assert_eq!(sum, [(0, 1, 2.), (0, 2, 1.), (1, 0, 2.), (1, 2, 3.), (2, 0, 1.), (2, 1, 3.)], "{matrix:?}");
    }
    check::<Triplets<_>>(&rig).await;
    check::<Coo<_>>(&rig).await;
    check::<Csr<_>>(&rig).await;
    check::<Csc<_>>(&rig).await;
}

async fn offsets_cover_every_empty_row(rig: Rig) {
    for (shape, entries, expected) in [
        ((3, 5), &[][..], &[0, 0, 0, 0][..]),
        ((6, 3), &[(1, 2, 7f32), (3, 0, 8.)], &[0, 0, 1, 1, 2, 2, 2]),
        ((0, 4), &[], &[0]),
    ] {
        for csr in [rig.to_csr(&coo(shape, entries)).await, rig.to_csr(&triplets(shape, entries)).await] {
            assert_eq!(csr.unwrap().to_host().await.unwrap().offsets(), expected);
        }
    }
}

async fn offsets_and_rows_agree_at_every_density(rig: Rig) {
    // For either length of tile: whole tiles that are counted, that are searched, and that are at the limits between.
    for tile in [256, 2048] {
        let dense = [(31, tile), (32, tile), (33, tile), (tile / 3, 9), (tile / 4, 9), (33 * tile, 1)];
        let runs = dense.into_iter().chain([(1, 40 * tile), (0, 70 * tile), (2, tile + 1)]);
        let lengths = Vec::from_iter(runs.flat_map(|(len, rows)| std::iter::repeat_n(len, rows as usize)));
        let entries = (0..).zip(&lengths).flat_map(|(row, &len)| (0..len).map(move |col| (row, col, 1u8)));
        let (shape, entries) = ((lengths.len() as u32, 33 * tile), Vec::from_iter(entries));
        let (rows, offsets) = (Coo::of(shape, &entries), Csr::of(shape, &entries));
        let compressed = rig.to_csr(&rows).await.unwrap().to_host().await.unwrap();
        assert!(compressed.offsets() == offsets.as_host().unwrap().offsets(), "offsets, for tiles of {tile}");
        assert!(rig.to_coo(&offsets).await.unwrap().fetch().await.1 == entries, "rows, for tiles of {tile}");
    }
}

async fn check_from<M: Format>(rig: &Rig, shape: (u32, u32), entries: &[(u32, u32, M::Element)]) {
    let (matrix, same) = (M::of(shape, entries), (shape, entries.to_vec()));
    assert!(sketched(rig, [&matrix], |graph, [m]| graph.to_triplets(m)).await == same, "{matrix:?} to triplets");
    assert!(sketched(rig, [&matrix], |graph, [m]| graph.to_coo(m)).await == same, "{matrix:?} to COO");
    assert!(sketched(rig, [&matrix], |graph, [m]| graph.to_csr(m)).await == same, "{matrix:?} to CSR");
    assert!(sketched(rig, [&matrix], |graph, [m]| graph.to_csc(m)).await == same, "{matrix:?} to CSC");
    let transpose = ((shape.1, shape.0), transposed(entries));
    assert!(sketched(rig, [&matrix], |graph, [m]| graph.transpose(m)).await == transpose, "{matrix:?} transposed");
}

async fn every_format_to_every_other(rig: Rig) {
    let rng = &mut rng(1);
    // Sorts of one block, and of one, two and three passes; keys of one word and of two.
    for (shape, len) in [((0, 3), 0), ((1, 1), 1), ((2047, 2049), 2048), ((200, 300), 12_500), ((70_000, 40_000), 8500)]
    {
        let entries = model::random_sorted::<f32>(rng, shape, len);
        check_from::<Triplets<_>>(&rig, shape, &entries).await;
        check_from::<Coo<_>>(&rig, shape, &entries).await;
        check_from::<Csr<_>>(&rig, shape, &entries).await;
        check_from::<Csc<_>>(&rig, shape, &entries).await;
    }
}

/// Entries at random positions, each with the value that `value` gives its number.
fn numbered<T>(shape: (u32, u32), len: usize, value: impl Fn(u16) -> T) -> Entries<T> {
    let entries = model::random_sorted::<f32>(&mut rng(2), shape, len).into_iter().zip(1..);
    entries.map(|((row, col, _), number)| (row, col, value(number))).collect()
}

async fn every_width_of_value(rig: Rig) {
    async fn check<T: Element>(rig: &Rig, value: impl Fn(u16) -> T) {
        let (shape, entries) = ((90, 300), numbered((90, 300), 12_500, value));
        assert!(rig.to_csc(&Csr::of(shape, &entries)).await.unwrap().fetch().await == (shape, entries), "{}", T::DTYPE);
    }
    check(&rig, |number| number % 3 == 0).await;
    check(&rig, f16::from_bits).await;
    check(&rig, i64::from).await;
    check(&rig, |number| Complex32::new(number.into(), -1.)).await;
    check(&rig, |number| Complex64::new(2., number.into())).await;
}

async fn triplets_are_summed_and_checked(rig: Rig) {
    let (shape, mut entries) = ((40, 70), model::random_triplets::<f32>(&mut rng(3), (40, 70), 13_000));
    let (matrix, summed) = (triplets(shape, &entries), model::coalesce(&entries, Reduce::Sum));
    assert_same(&rig.to_csr(&matrix).await.unwrap().fetch().await.1, &summed, "CSR");
    assert_same(&rig.to_csc(&matrix).await.unwrap().fetch().await.1, &summed, "CSC");

    // Within the transposed shape, but not this one.
    entries[777] = (69, 0, 1.);
    assert_fault(rig.to_csc(&triplets(shape, &entries)).await, "to_csc", Fault::OutOfRange, 777);
    let flags = rig.to_csr(&triplets(shape, &[(0, 0, true), (0, 0, true)])).await.unwrap();
    assert_eq!(flags.fetch().await.1, [(0, 0, true)]);
}

async fn a_chain_keeps_its_length_on_the_device(rig: Rig) {
    let (shape, mut sketch) = ((30, 500), rig.sketch());
    let entries = model::random_triplets::<i32>(&mut rng(4), shape, 13_000);
    let unsorted = sketch.given(&triplets(shape, &entries), Bound::new((9000, 9000), 1 << 20));
    let csr = sketch.to_csr(unsorted).unwrap();
    let transpose = sketch.transpose(csr).unwrap();
    let coo = sketch.to_coo(transpose).unwrap();
    let csr = sketch.to_csr(coo).unwrap();
    let csc = sketch.to_csc(csr).unwrap();
    let listed = sketch.to_triplets(csc).unwrap();
    let expected = ((500, 30), transposed(&model::coalesce(&entries, Reduce::Sum)));
    assert!(Format::read(sketch.eval(listed).await.unwrap()) == expected);
}

async fn the_widest_shapes(rig: Rig) {
    let (widest, last) = ((u32::MAX, u32::MAX), u32::MAX - 1);
    let mut entries = model::random_triplets::<f32>(&mut rng(5), widest, 8500);
    entries.extend([(last, last, 1.), (0, last, 2.), (last, 0, 3.)]);
    let entries = model::coalesce(&entries, Reduce::Sum);
    assert!(rig.transpose(&coo(widest, &entries)).await.unwrap().fetch().await.1 == transposed(&entries));
    assert!(rig.stats().device_bytes < 2 << 20);

    let (tall, entries) = ((u32::MAX, 1), [(0, 0, 1f32), (last, 0, 2.)]);
    assert_eq!(rig.to_csc(&coo(tall, &entries)).await.unwrap().fetch().await, (tall, entries.to_vec()));
    let small = rig.builder.clone().max_device_bytes(1 << 20).build().unwrap();
    assert!(matches!(small.to_csr(&coo(tall, &entries)).await, Err(sparsedag::Error::OutOfMemory { .. })));
}

async fn dense_of<M: Format>(rig: &Rig, matrix: M) -> sparsedag::Result<(Vec<u32>, Vec<M::Element>)> {
    let mut sketch = rig.sketch();
    let input = sketch.given(&matrix, matrix.tight_bound());
    let dense = sketch.to_dense(input)?;
    sketch.eval(dense).await.map(|dense| (dense.shape().to_vec(), dense.into_vec()))
}

async fn sparse_of<T: Number>(rig: &Rig, shape: &[u32], cells: &[T]) -> sparsedag::Result<((u32, u32), Entries<T>)> {
    let (dense, mut sketch) = (Dense::new(shape, cells.to_vec()).unwrap(), rig.sketch());
    let input = sketch.given(&dense, dense.bound());
    let sparse = sketch.to_sparse(input)?;
    sketch.eval(sparse).await.map(Format::read)
}

async fn dense_matrices_hold_zeros_elsewhere(rig: Rig) {
    let (shape, entries) = ((2, 3), [(0, 2, 7u8), (1, 0, 8)]);
    let expected = Ok((vec![2, 3], vec![0, 0, 7, 8, 0, 0]));
    assert_eq!(dense_of(&rig, Coo::of(shape, &entries)).await, expected);
    assert_eq!(dense_of(&rig, Csr::of(shape, &entries)).await, expected);
    assert_eq!(dense_of(&rig, Csc::of(shape, &entries)).await, expected);
    assert_eq!(dense_of(&rig, Csr::<f64>::empty((3, 0))).await, Ok((vec![3, 0], vec![])));

    let repeated = triplets((1, 2), &[(0, 1, 2), (0, 1, 3)]);
    assert_eq!(dense_of(&rig, repeated).await, Ok((vec![1, 2], vec![0, 5])));
    assert_fault(dense_of(&rig, triplets((1, 2), &[(0, 1, 2), (0, 2, 3)])).await, "to_dense", Fault::OutOfRange, 1);
    let huge = Coo::<f32>::empty((1 << 16, 1 << 16));
    assert_cause(dense_of(&rig, huge).await, "to_dense", Cause::TooLarge(1 << 32));
}

async fn only_zeros_are_left_out_of_a_sparse_matrix(rig: Rig) {
    let (_, entries) = sparse_of(&rig, &[2, 3], &[0., f32::NAN, -0., 1e-45, 0., -2.]).await.unwrap();
    assert_same(&entries, &[(0, 1, f32::NAN), (1, 0, 1e-45), (1, 2, -2.)], "f32");
    assert_eq!(sparse_of::<i32>(&rig, &[3, 0], &[]).await, Ok(((3, 0), vec![])));

    let (shape, entries) = ((171, 101), numbered((171, 101), 7000, |number| Complex64::new(0., number.into())));
    let (dimensions, cells) = dense_of(&rig, Csc::of(shape, &entries)).await.unwrap();
    assert!(entries.iter().all(|&(row, col, value)| cells[(row * 101 + col) as usize] == value));
    assert!(sparse_of(&rig, &dimensions, &cells).await.unwrap() == (shape, entries));

    let mut graph = Graph::new();
    let cube = graph.input::<Dense<f32>>("cube", Bound::dense(&[2, 3, 4]).unwrap());
    assert!(graph.to_sparse(cube).unwrap_err().to_string().ends_with("two dimensions, and 2×3×4 has not"));
}

async fn large_conversions(rig: Rig) {
    // One full row and one full column of a million entries, a million empty lines each way, and a scattered rest.
    let shape = (2_500_000, 3_000_000);
    let scattered = (1..1_500_000u32).flat_map(|row| [(row, 0), (row, 1 + row.wrapping_mul(7919) % 2_000_000)]);
    let positions = (0..1_000_000).map(|col| (0, col)).chain(scattered);
    let entries = Vec::from_iter(positions.zip(0..).map(|((row, col), value)| (row, col, f64::from(value))));
    let (csr, csc) = (Csr::of(shape, &entries), Csc::of(shape, &entries));
    let converted = rig.to_csc(&csr).await.unwrap();
    assert!(converted.to_host().await.unwrap().into_vecs() == csc.as_host().unwrap().into_vecs());
    assert!(rig.to_coo(&converted).await.unwrap().to_host().await.unwrap().entries().eq(entries));
}
