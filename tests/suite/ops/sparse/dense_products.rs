//! A sparse matrix times a dense one, and two dense ones at a pattern.

use rand::Rng;
use sparsedag::half::{bf16, f16};
use sparsedag::{Csc, Csr, Dense, Fault, Float, Semiring};

use crate::support::formats::Format;
use crate::support::numeric::{Naive, any_values};
use crate::support::semiring::{SEMIRINGS, left_to_right, product, with_row_lengths};
use crate::support::{Rig, assert_fault, assert_same, csr, is_brief, rng, triplets};

on_every_backend!(
    an_empty_row_holds_the_sum_of_no_terms,
    every_semiring_type_and_width_agrees_with_the_model,
    very_long_rows_are_summed_in_stretches,
    each_triplet_is_a_term_of_its_own,
    sampled_products_agree_with_the_model,
    a_dense_operand_needs_a_row_for_each_line,
);

async fn an_empty_row_holds_the_sum_of_no_terms(rig: Rig) {
    let (empty, ones) = (Csr::<f32>::empty((2, 3)), Dense::new(&[3, 2], vec![1.; 6]).unwrap());
    for (semiring, identity) in [(Semiring::PlusTimes, 0.), (Semiring::MaxTimes, f32::NEG_INFINITY)] {
        let found = rig.spmm(&empty, &ones, semiring).await.unwrap().to_host().await.unwrap();
        assert_eq!((&found.shape()[..], found.as_slice()), (&[2, 2][..], &[identity; 4][..]));
    }
    let narrow = rig.spmm(&empty, &Dense::new(&[3, 0], vec![]).unwrap(), Semiring::PlusTimes).await.unwrap();
    assert_eq!(narrow.shape()[..], [2, 0]);
}

fn in_groups(terms: &[f64]) -> f64 {
    let groups = Vec::from_iter(terms.chunks(32).map(left_to_right));
    left_to_right(&Vec::from_iter(groups.chunks(256).map(left_to_right)))
}

async fn check_spmm<T: Naive>(rig: &Rig, width: usize, semirings: &[Semiring]) {
    let (rng, shape) = (&mut rng(1), (7, 2600));
    let (entries, xs) =
        (with_row_lengths::<T>(rng, [3, 0, 33, 6000, 1, 9, 400], shape.1), any_values::<T>(rng, 2600 * width));
    // With NaN in every long sum, their order would not show.
    let xs = Vec::from_iter(xs.into_iter().map(|x| if x.real().is_finite() { x } else { T::default() }));
    let entries =
        Vec::from_iter(entries.into_iter().filter(|entry| ![3, 6].contains(&entry.0) || entry.2.real().is_finite()));
    let (mut sketch, matrix) = (rig.sketch(), csr(shape, &entries));
    let (a, x) = (sketch.given(&matrix, matrix.bound()), sketch.dense(&[2600, width as u32], &xs));
    let products = Vec::from_iter(semirings.iter().map(|&semiring| sketch.spmm(a, x, semiring).unwrap()));
    let outputs = Vec::from_iter(products.into_iter().map(|y| sketch.deliver(y)));
    let found = sketch.run().await.unwrap();
    for (&semiring, output) in semirings.iter().zip(outputs) {
        let pairs = |at: usize| {
            entries
                .iter()
                .filter(|entry| entry.0 as usize == at / width)
                .map(|entry| (entry.2, xs[entry.1 as usize * width + at % width]))
                .collect::<Vec<_>>()
        };
        let expected = Vec::from_iter((0..7 * width).map(|at| product(semiring, &pairs(at), in_groups)));
        assert_same(found.host(output).unwrap().as_slice(), &expected, (T::DTYPE, semiring, width));
    }
}

async fn every_semiring_type_and_width_agrees_with_the_model(rig: Rig) {
    for_each_numeric!(check_spmm(&rig, 3, &SEMIRINGS): f32, f64, f16, bf16, i32, u64);
    for_each_numeric!(check_spmm(&rig, 34, &[Semiring::PlusTimes]): f64, f16, bf16);
    for width in [1, 2, 64, 70, 71] {
        check_spmm::<f32>(&rig, width, &[Semiring::PlusTimes]).await;
    }
}

async fn very_long_rows_are_summed_in_stretches(rig: Rig) {
    const COLS: usize = 25_000;
    // On a GPU, blocks share a row of over 2,048 entries. A warp shares one of over 256, if the product is narrow.
    let (rng, lengths) = (&mut rng(3), [8193, 5, 8192, 0, COLS, 3000, 256, 257, 7, 1025, 2048]);
    let values = Vec::from_iter((0..COLS).map(|_| rng.random_range(-1.0..1.0)));
    let row = |(row, len)| (0..).zip(&values[..len]).map(move |(col, &value)| (row, col, value));
    let matrix = csr::<f64>((lengths.len() as u32, COLS as u32), &Vec::from_iter((0..).zip(lengths).flat_map(row)));
    for &width in if is_brief() { &[5][..] } else { &[1, 5, 20, 66, 67] } {
        let xs = Vec::from_iter((0..COLS * width).map(|_| rng.random_range(-1.0..1.0)));
        for semiring in [Semiring::PlusTimes, Semiring::MinPlus] {
            let mut sketch = rig.sketch();
            let (a, x) = (sketch.given(&matrix, matrix.bound()), sketch.dense(&[COLS as u32, width as u32], &xs));
            let pairs =
                |at| Vec::from_iter((0..lengths[at / width]).map(|col| (values[col], xs[col * width + at % width])));
            let expected =
                Vec::from_iter((0..lengths.len() * width).map(|at| product(semiring, &pairs(at), in_groups)));
            let y = sketch.spmm(a, x, semiring).unwrap();
            assert_same(sketch.eval(y).await.unwrap().as_slice(), &expected, (semiring, width));
        }
    }
}

async fn check_means<T: Naive + Float>(rig: &Rig) {
    let mut sketch = rig.sketch();
    let drawn =
        sketch.unsorted(&triplets((3, 2), &[(2, 1), (0, 0), (2, 0), (2, 1)].map(|(row, col)| (row, col, T::of(1.)))));
    let x = sketch.dense(&[2, 1], &[3., 6.].map(T::of));
    let products = [sketch.spmm_mean(drawn, x).unwrap(), sketch.spmm(drawn, x, Semiring::MaxTimes).unwrap()];
    let (outputs, found) = (products.map(|y| sketch.deliver(y)), sketch.run().await.unwrap());
    for (output, expected) in outputs.into_iter().zip([[3., 0., 5.], [3., f64::NEG_INFINITY, 6.]]) {
        assert_same(found.host(output).unwrap().as_slice(), &expected.map(T::of), T::DTYPE);
    }
}

async fn each_triplet_is_a_term_of_its_own(rig: Rig) {
    for_each_numeric!(check_means(&rig): f32, f64, f16, bf16);
    let outside = triplets((1, 2), &[(0, 0, 1f32), (0, 2, 1.)]);
    assert_fault(
        rig.spmm(&outside, &Dense::new(&[2, 1], vec![1.; 2]).unwrap(), Semiring::PlusTimes).await,
        "spmm",
        Fault::OutOfRange,
        1,
    );
}

fn in_turns(terms: &[f64]) -> f64 {
    let lane = |lane| left_to_right(&Vec::from_iter(terms.chunks(4).skip(lane).step_by(8).flatten().copied()));
    ((lane(0) + lane(4)) + (lane(2) + lane(6))) + ((lane(1) + lane(5)) + (lane(3) + lane(7)))
}

async fn check_sddmm<T: Naive>(rig: &Rig, width: usize, semirings: &[Semiring]) {
    let (rng, shape) = (&mut rng(2), (9, 30));
    let (entries, xs, ys) =
        (with_row_lengths::<u8>(rng, 0..9, shape.1), any_values::<T>(rng, 9 * width), any_values::<T>(rng, 30 * width));
    for &semiring in semirings {
        let (mut sketch, matrix) = (rig.sketch(), Csc::of(shape, &entries));
        let (x, y) = (sketch.dense(&[9, width as u32], &xs), sketch.dense(&[30, width as u32], &ys));
        let pattern = sketch.given(&matrix, matrix.bound());
        let sampled = sketch.sddmm(pattern, x, y, semiring).unwrap();
        let pairs = |row: u32, col: u32| {
            Vec::from_iter((0..width).map(|k| (xs[row as usize * width + k], ys[col as usize * width + k])))
        };
        let expected = Vec::from_iter(
            entries.iter().map(|&(row, col, _)| (row, col, product(semiring, &pairs(row, col), in_turns))),
        );
        assert_same(&Format::read(sketch.eval(sampled).await.unwrap()).1, &expected, (T::DTYPE, semiring, width));
    }
}

async fn sampled_products_agree_with_the_model(rig: Rig) {
    for_each_numeric!(check_sddmm(&rig, 12, &SEMIRINGS): f32, f64, f16, bf16, i32);
    for width in [0, 1, 4, 5, 8, 11, 16, 17, 37, 64, 100] {
        check_sddmm::<f32>(&rig, width, &[Semiring::PlusTimes]).await;
    }
}

async fn a_dense_operand_needs_a_row_for_each_line(rig: Rig) {
    let (matrix, x) = (csr((2, 3), &[(0, 2, 1f32)]), Dense::new(&[2, 1], vec![1f32; 2]).unwrap());
    assert_fault(rig.spmm(&matrix, &x, Semiring::PlusTimes).await, "spmm", Fault::Unmatched, 2);
    let mut sketch = rig.sketch();
    let (pattern, x) = (sketch.given(&matrix, matrix.bound()), sketch.given(&x, x.bound()));
    let sampled = sketch.sddmm(pattern, x, x, Semiring::PlusTimes).unwrap();
    assert_fault(sketch.eval(sampled).await, "sddmm", Fault::Unmatched, 2);
}
