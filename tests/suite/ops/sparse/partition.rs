//! Partition.

use rand::Rng;
use sparsedag::{Array, Bound, Entries, Fault, Result, Triplets};

use crate::support::{Rig, assert_fault, assert_same, coo, rng, triplets};

on_every_backend!(
    groups_stably_for_any_number_of_ranges,
    an_entry_on_a_splitter_starts_its_range,
    bad_splitters_and_entries_are_refused,
);
on_the_gpu!(large_partition);

type Entry = (u32, u32, i64);

fn position(&(row, col, _): &Entry) -> u64 {
    u64::from(row) << 32 | u64::from(col)
}

/// Runs a plan whose bounds are larger than its inputs.
async fn partition<M>(rig: &Rig, matrix: &M, bound: Bound, splitters: &[u64]) -> Result<(Vec<Entry>, Vec<u32>)>
where
    M: Entries<Element = i64>,
{
    let mut sketch = rig.sketch();
    let matrix = sketch.given(matrix, bound);
    let splitters = sketch.given(&Array::new(splitters.to_vec())?, Bound::array(splitters.len() + 3));
    let (grouped, cuts) = sketch.partition(matrix, splitters)?;
    let (grouped, cuts) = (sketch.output("grouped", grouped)?, sketch.output("cuts", cuts)?);
    let outputs = sketch.run().await?;
    Ok((outputs.host(grouped)?.entries().collect(), outputs.host(cuts)?.into_vec()))
}

async fn check(rig: &Rig, len: usize, splitter_count: usize) {
    let (shape, rng) = ((u32::MAX, 5), &mut rng(len as u64));
    let mut draw = |value| (rng.random_range(0..1000) * (u32::MAX / 1000), rng.random_range(0..5), value);
    let mut entries = Vec::from_iter((0..len as i64).map(&mut draw));
    let mut splitters = Vec::from_iter((0..splitter_count).map(|_| position(&draw(0))));
    splitters.sort_unstable();
    let found = partition(rig, &triplets(shape, &entries), Bound::new(shape, len + 7), &splitters).await.unwrap();

    entries.sort_by_cached_key(|entry| splitters.iter().filter(|&&splitter| splitter <= position(entry)).count());
    let below = |&splitter| entries.iter().filter(|entry| position(entry) < splitter).count() as u32;
    assert_same(&found.0, &entries, (len, splitter_count));
    assert_eq!(found.1, Vec::from_iter(splitters.iter().map(below)));
}

async fn groups_stably_for_any_number_of_ranges(rig: Rig) {
    for (len, splitter_count) in [(0, 0), (0, 2), (1, 1), (1025, 0), (3000, 255), (40_000, 3), (20_000, 256)] {
        check(&rig, len, splitter_count).await;
    }
}

async fn an_entry_on_a_splitter_starts_its_range(rig: Rig) {
    let entries = [(0, 2, 1), (1, 0, 2), (1, 2, 3), (2, 1, 4)];
    let (matrix, splitters) = (coo((3, 3), &entries), [0, 1 << 32 | 2, 1 << 32 | 2, u64::MAX]);
    let expected = (entries.to_vec(), vec![0, 2, 2, 4]);
    assert_eq!(partition(&rig, &matrix, matrix.bound(), &splitters).await.unwrap(), expected);
    assert_eq!(partition(&rig, &Triplets::from(matrix.clone()), matrix.bound(), &splitters).await.unwrap(), expected);
}

async fn bad_splitters_and_entries_are_refused(rig: Rig) {
    let matrix = triplets((3, 3), &[(0, 0, 1), (1, 3, 2), (3, 1, 3)]);
    assert_fault(partition(&rig, &matrix, matrix.bound(), &[1, 5, 4]).await, "partition", Fault::Unsorted, 2);
    assert_fault(partition(&rig, &matrix, matrix.bound(), &[1]).await, "partition", Fault::OutOfRange, 1);
}

async fn large_partition(rig: Rig) {
    check(&rig, 3_000_000, 7).await;
}
