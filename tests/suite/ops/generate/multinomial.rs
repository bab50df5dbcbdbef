//! `multinomial`: seeded tests of fit, its refusals, and equal draws on every backend.

use std::collections::HashSet;

use rand::Rng;
use sparsedag::Replacement::{self, With, Without};
use sparsedag::half::f16;
use sparsedag::{Backend, Element, Fault, Result};

use crate::support::statistics::assert_fits;
use crate::support::{Rig, assert_fault, rng};

on_every_backend!(
    draws_follow_each_rows_weights,
    distinct_draws_follow_the_weights_that_remain,
    weights_of_any_type_and_scale_are_served,
    bad_weights_and_short_rows_are_named,
    counted_lengths_are_the_limits,
    a_large_row_of_a_million_categories_works,
);

on_the_gpu!(every_route_draws_as_the_cpu_does);

async fn draw<T: Element>(rig: &Rig, shape: &[u32], weights: &[T], draws: u32, how: Replacement) -> Result<Vec<u32>> {
    let mut sketch = rig.sketch();
    let (weights, seed) = (sketch.dense(shape, weights), sketch.scalar(0xfeed_0000_0005));
    let drawn = sketch.multinomial(weights, seed, draws, how)?;
    let drawn = sketch.eval(drawn).await?;
    assert_eq!(*drawn.shape(), [&shape[..shape.len() - 1], &[draws]].concat());
    Ok(drawn.into_vec())
}

fn classes(drawn: &[u32]) -> impl Iterator<Item = usize> {
    drawn.iter().map(|&category| category as usize)
}

async fn draws_follow_each_rows_weights(rig: Rig) {
    let weights = Vec::from_iter((0..4 * 19).map(|i| f64::from(i * 7 % 5) * 10f64.powi(i / 19)));
    let drawn = draw(&rig, &[2, 2, 19], &weights, 8000, With).await.unwrap();
    for (row, (drawn, weights)) in drawn.chunks(8000).zip(weights.chunks(19)).enumerate() {
        assert_fits(classes(drawn), weights, row);
    }
    let twins = draw(&rig, &[2, 4], &[1.0; 8], 5000, With).await.unwrap();
    let pairs = classes(&twins[..5000]).zip(classes(&twins[5000..])).map(|(first, second)| 4 * first + second);
    assert_fits(pairs, &[1.0; 16], "equal rows are independent");
}

async fn distinct_draws_follow_the_weights_that_remain(rig: Rig) {
    let weights = [1.0, 0.0, 5.0, 2.0, 0.5];
    let drawn = draw(&rig, &[8000, 5], &weights.repeat(8000), 2, Without).await.unwrap();
    let chance = |(a, b): (usize, usize)| if a == b { 0.0 } else { weights[a] * weights[b] / (8.5 - weights[a]) };
    let chances = Vec::from_iter((0..25).map(|pair| chance((pair / 5, pair % 5))));
    assert_fits(drawn.chunks(2).map(|pair| (5 * pair[0] + pair[1]) as usize), &chances, "ordered pairs");

    let odd = Vec::from_iter((0..3000).map(|i| i % 2 == 1));
    let mut shuffled = draw(&rig, &[3000], &odd, 1500, Without).await.unwrap();
    assert_fits(shuffled.chunks(2).map(|pair| usize::from(pair[0] < pair[1])), &[1.0; 2], "ascents");
    shuffled.sort_unstable();
    assert_eq!(shuffled, Vec::from_iter((1..3000).step_by(2)));
}

async fn weights_of_any_type_and_scale_are_served(rig: Rig) {
    async fn check<T: Element>(rig: &Rig, weights: [T; 3]) {
        for (shape, draws, how) in [([1, 3], 2000, With), ([2000, 3], 1, Without)] {
            let drawn = draw(rig, &shape, &weights.repeat(shape[0] as usize), draws, how).await.unwrap();
            assert_fits(classes(&drawn), &[2.0, 0.0, 1.0], (weights, how));
        }
    }
    check(&rig, [f64::MAX, -0.0, f64::MAX / 2.0]).await;
    check(&rig, [2, 0, 1].map(f64::from_bits)).await;
    check(&rig, [2, 0, 1].map(f32::from_bits)).await;
    check(&rig, [6e4, 0.0, 3e4].map(f16::from_f32)).await;
    check(&rig, [200u8, 0, 100]).await;
    check(&rig, [i64::MAX, 0, i64::MAX / 2]).await;
    assert_eq!(draw(&rig, &[4], &[1.0, 5e-324, 1e308, 0.0], 3, Without).await, Ok(vec![2, 0, 1]));
}

async fn bad_weights_and_short_rows_are_named(rig: Rig) {
    for how in [With, Without] {
        for bad in [f32::NAN, -1.0, f32::INFINITY] {
            assert_fault(draw(&rig, &[2], &[bad, 2.0], 1, how).await, "multinomial", Fault::BadWeight, 0);
            let late = draw(&rig, &[3, 2], &[0.0, 0.0, 1.0, bad, bad, 1.0], 1, how).await;
            assert_fault(late, "multinomial", Fault::BadWeight, 3);
        }
        assert_fault(draw(&rig, &[2], &[0.0, 0.0], 1, how).await, "multinomial", Fault::TooFewWeights, 0);
        assert_fault(draw(&rig, &[3, 2], &[0, 1, 0, 0, 0, 0], 1, how).await, "multinomial", Fault::TooFewWeights, 1);
        assert_fault(draw::<f32>(&rig, &[2, 0], &[], 1, how).await, "multinomial", Fault::TooFewWeights, 0);
        assert_eq!(draw::<f32>(&rig, &[0, 500], &[], 3, how).await, Ok(vec![]));
        assert_eq!(draw(&rig, &[2, 1], &[0.0, 1.0], 0, how).await, Ok(vec![]));
    }
    assert_fault(draw(&rig, &[3], &[1, 0, 0], 3, Without).await, "multinomial", Fault::TooFewWeights, 0);
    assert_fault(draw(&rig, &[3], &[1, 1, 1], 4, Without).await, "multinomial", Fault::TooFewWeights, 0);
}

async fn counted_lengths_are_the_limits(rig: Rig) {
    let weights = Vec::from_iter((0..600).map(|i| if i < 12 { f64::from(i + 1) } else { f64::NAN }));
    for how in [With, Without] {
        let mut sketch = rig.sketch();
        let (all, len, seed) = (sketch.array(&weights), sketch.scalar(12), sketch.scalar(0xfeed_0000_0005));
        let first = sketch.truncate(all, len).unwrap();
        let drawn = sketch.multinomial(first, seed, 9, how).unwrap();
        assert_eq!(sketch.eval_array(drawn).await, draw(&rig, &[12], &weights[..12], 9, how).await);

        let mut sketch = rig.sketch();
        let (table, rows) = (sketch.dense(&[100, 6], &weights), sketch.array(&[0, 1, 2, 3]));
        let (len, seed) = (sketch.scalar(2), sketch.scalar(0xfeed_0000_0005));
        let rows = sketch.truncate(rows, len).unwrap();
        let first = sketch.gather_nd(table, rows, 1, Default::default()).unwrap();
        let drawn = sketch.multinomial(first, seed, 4, how).unwrap();
        let drawn = sketch.eval(drawn).await.unwrap().into_vec();
        assert_eq!(Ok(drawn), draw(&rig, &[2, 6], &weights[..12], 4, how).await);
    }
}

async fn a_large_row_of_a_million_categories_works(rig: Rig) {
    let weights = Vec::from_iter((0..1_000_000u32).map(|i| if i % 10 == 9 { (i / 250_000 + 1) as f32 } else { 0.0 }));
    for how in [With, Without] {
        let drawn = draw(&rig, &[1_000_000], &weights, 2000, how).await.unwrap();
        assert!(drawn.iter().all(|category| category % 10 == 9));
        assert!(how == With || HashSet::<_>::from_iter(&drawn).len() == drawn.len());
        assert_fits(classes(&drawn).map(|category| category / 250_000), &[1.0, 2.0, 3.0, 4.0], how);
    }
}

async fn every_route_draws_as_the_cpu_does(rig: Rig) {
    let cpu = Rig { executor: rig.builder.clone().backend(Backend::Cpu).build().unwrap(), ..rig.clone() };
    let mut rng = rng(5);
    let sizes = [(1, 1, 1), (70, 9, 4), (3, 256, 17), (5, 257, 65), (2, 1025, 900), (3, 50_001, 300), (1, 40_000, 1)];
    for (rows, categories, draws) in sizes {
        let weights = Vec::from_iter(
            (0..rows * categories)
                .map(|i| (i % 10 != 7).into())
                .map(|scale: f32| scale * (rng.random_range(-20.0..20.0f32)).exp()),
        );
        for how in [With, Without] {
            let (shape, context) = ([rows, categories], (rows, categories, draws, how));
            let expected = draw(&cpu, &shape, &weights, draws, how).await.unwrap();
            assert!(draw(&rig, &shape, &weights, draws, how).await.unwrap() == expected, "{context:?}");
        }
    }
}
