//! sort_pairs.

use rand::Rng;
use rand::distr::{Distribution, StandardUniform};
use rand::seq::SliceRandom;
use sparsedag::num_complex::{Complex32, Complex64};
use sparsedag::{Cause, Element, Fault, SortKey};

use crate::support::model::Signs;
use crate::support::{Rig, assert_fault, assert_same, edge_sizes, is_brief, rng};

on_every_backend!(
    is_stable_at_every_tile_edge,
    signed_keys_sort_in_signed_order,
    values_of_every_width_move_with_their_keys,
    equal_keys_keep_their_order,
    buckets_of_any_size_are_sorted,
    only_the_stated_bits_may_be_set,
    keys_and_values_must_be_equally_long,
);
on_the_gpu!(large_at_full_tile_edges, large_buckets_beside_small_ones);

async fn check<K: SortKey, T: Element + Signs>(rig: &Rig, mut pairs: Vec<(K, T)>, bits: Option<u32>) {
    let mut sketch = rig.sketch();
    let (keys, values) = sketch.pairs(&pairs);
    let sorted = match bits {
        Some(bits) => sketch.sort_pairs_on_bits(keys, values, bits),
        None => sketch.sort_pairs(keys, values),
    };
    pairs.sort_by_key(|pair| pair.0);
    assert_same(&sketch.eval_pairs(sorted.unwrap()).await.unwrap(), &pairs, (K::DTYPE, T::DTYPE, bits));
}

/// Keys from all over their range, each of which comes about twice, with their places as values.
fn numbered<K: Copy>(len: usize) -> Vec<(K, u32)>
where
    StandardUniform: Distribution<K>,
{
    let rng = &mut rng(len as u64);
    let choices = Vec::from_iter((0..=len / 2).map(|_| rng.random::<K>()));
    (0..len as u32).map(|place| (choices[rng.random_range(0..choices.len())], place)).collect()
}

async fn is_stable_at_every_tile_edge(rig: Rig) {
    for len in edge_sizes() {
        check(&rig, numbered::<u32>(len), None).await;
        check(&rig, numbered::<u64>(len), None).await;
    }
}

async fn signed_keys_sort_in_signed_order(rig: Rig) {
    for len in [100, 15_000] {
        check(&rig, [numbered(len), vec![(i32::MAX, 0), (i32::MIN, 1), (-1, 2), (0, 3)]].concat(), None).await;
        check(&rig, [numbered(len), vec![(i64::MAX, 0), (i64::MIN, 1), (-1, 2), (0, 3)]].concat(), None).await;
    }
}

async fn values_of_every_width_move_with_their_keys(rig: Rig) {
    async fn with<T: Element + Signs>(rig: &Rig, value: fn(u32) -> T) {
        for len in [700, 15_000] {
            check(rig, numbered::<u32>(len).into_iter().map(|(key, place)| (key, value(place))).collect(), None).await;
            check(rig, numbered::<u64>(len).into_iter().map(|(key, place)| (key, value(place))).collect(), None).await;
        }
    }
    with(&rig, |place| place % 3 == 0).await;
    with(&rig, |place| place as u16).await;
    with(&rig, f64::from).await;
    with(&rig, |place| Complex32::new(place as f32, 1.)).await;
    with(&rig, |place| Complex64::new(2., place.into())).await;
}

async fn equal_keys_keep_their_order(rig: Rig) {
    for len in [1000, 40_000] {
        check(&rig, (0..len).map(|place: u32| (u32::MAX, place)).collect(), None).await;
        check(&rig, (0..len).map(|place: u32| (0u64, place)).collect(), None).await;
    }
}

/// Shuffled keys of `bits`, in buckets of these sizes that differ in their top 8 bits. Most of a bucket's keys crowd its
/// low end, where many repeat.
fn bucketed(sizes: &[usize], bits: u32) -> Vec<(u64, u32)> {
    let rng = &mut rng(bits.into());
    let mut keys = Vec::new();
    for (bucket, &size) in (0u64..).step_by(3).zip(sizes) {
        keys.extend((0..size).map(|_| bucket << (bits - 8) | rng.random::<u64>() >> rng.random_range(72 - bits..64)));
    }
    keys.shuffle(rng);
    keys.into_iter().zip(0..).collect()
}

async fn buckets_of_any_size_are_sorted(rig: Rig) {
    let sizes = [3, 4097, 0, 1023, 1025, 3071, 4096, 1, 20_000, 4095, 9000];
    // An odd and an even number of passes for the large buckets, in both widths of key.
    for bits in if is_brief() { &[32][..] } else { &[24, 32, 40, 48, 64] } {
        let pairs = bucketed(&sizes, *bits);
        check(&rig, pairs.iter().map(|&(key, place)| (key, place as u16)).collect(), Some(*bits)).await;
        check(&rig, pairs, Some(*bits)).await;
    }
}

async fn large_buckets_beside_small_ones(rig: Rig) {
    for bits in [32, 41, 64] {
        let pairs = bucketed(&[2_000_000, 5000, 70_000, 300, 1_000_000], bits);
        check(&rig, pairs.iter().map(|&(key, place)| (key, f64::from(place))).collect(), Some(bits)).await;
        check(&rig, pairs, Some(bits)).await;
    }
}

async fn only_the_stated_bits_may_be_set(rig: Rig) {
    for (len, bits) in [500, 15_000].into_iter().flat_map(|len| [0, 1, 8, 9, 17, 32, 33, 64].map(|bits| (len, bits))) {
        let pairs = numbered::<u64>(len).into_iter().map(|(key, place)| (key.unbounded_shr(64 - bits), place));
        check(&rig, pairs.collect(), Some(bits)).await;
    }
    for len in [500, 15_000] {
        let mut sketch = rig.sketch();
        let (keys, values) = sketch.pairs(&Vec::from_iter((0..len).map(|i: u64| (u64::from(i >= 400) << 40, i))));
        let too_many = sketch.sort_pairs_on_bits(keys, values, 65).unwrap_err();
        assert_eq!(too_many.cause(), Some(&Cause::Invalid("a u64 has fewer than 65 bits".into())));
        let sorted = sketch.sort_pairs_on_bits(keys, values, 20).unwrap();
        assert_fault(sketch.eval_pairs(sorted).await, "sort_pairs", Fault::OutOfRange, 400);
    }
}

async fn keys_and_values_must_be_equally_long(rig: Rig) {
    let mut sketch = rig.sketch();
    let keys = sketch.given(&sparsedag::Array::new(vec![3u32, 1, 2]).unwrap(), sparsedag::Bound::array(3));
    let values = sketch.given(&sparsedag::Array::new(vec![1f32, 2.]).unwrap(), sparsedag::Bound::array(3));
    let sorted = sketch.sort_pairs(keys, values).unwrap();
    assert_fault(sketch.eval_pairs(sorted).await, "sort_pairs", Fault::Unmatched, 2);
}

async fn large_at_full_tile_edges(rig: Rig) {
    // A multiple of both full tiles.
    let edge = 384 * 28 * 3 * 96;
    for len in [edge - 1, edge, edge + 1] {
        check(&rig, numbered::<u32>(len), None).await;
        check(&rig, numbered::<i64>(len), None).await;
    }
    check(&rig, numbered::<u64>(10_000_000), None).await;
    check(&rig, (0..10_000_000).map(|place: u64| (7u32, place)).collect(), None).await;
}
