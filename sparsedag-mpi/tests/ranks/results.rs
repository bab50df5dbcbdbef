//! What the collectives compute. Every rank draws all ranks' entries, so each can work out the whole answer.

use std::collections::BTreeMap;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use sparsedag::{Array, Binary, Coo, Reduce, Triplets};
use sparsedag_mpi::{ShardedCoo, World};

use crate::launch::Rig;

const SHAPE: (u32, u32) = (u32::MAX, 300);

pub async fn check(rig: &Rig, world: &World) {
    for spread in [Spread::Even, Spread::OnLastRank, Spread::PowerLaw, Spread::HotPosition, Spread::Two, Spread::None] {
        matches_one_process(rig, world, spread).await;
    }
    operands_on_one_partition_exchange_nothing(rig, world).await;
    long_exchanges_go_in_pieces(world).await;
    all_reduce_sums_in_rank_order(world).await;
}

#[derive(Clone, Copy, Debug)]
enum Spread {
    Even,
    OnLastRank,
    /// Rows, and the ranks' numbers of entries.
    PowerLaw,
    /// Most entries repeat one position.
    HotPosition,
    Two,
    None,
}

/// This rank's entries, and those of all ranks in order. The values' sums depend on the order of their terms.
fn draw(world: &World, spread: Spread, seed: u64) -> (Triplets<f64>, Triplets<f64>) {
    let rng = &mut SmallRng::seed_from_u64(seed);
    let mut entries_of = |rank: usize| {
        let len = match spread {
            Spread::Even | Spread::HotPosition => 3000,
            Spread::OnLastRank => 5000 * usize::from(rank + 1 == world.size()),
            Spread::PowerLaw => 12_000 >> (3 * rank),
            Spread::Two => 2 * usize::from(rank == 0),
            Spread::None => 0,
        };
        Vec::from_iter((0..len).map(|_| {
            let (row, col) = match spread {
                Spread::PowerLaw => (rng.random::<f64>().powi(-2) as u32 - 1, rng.random_range(0..SHAPE.1)),
                Spread::HotPosition if rng.random_bool(0.8) => (0, 7),
                _ => (rng.random_range(0..50) * (SHAPE.0 / 50), rng.random_range(0..SHAPE.1)),
            };
            (row, col, rng.random_range(-1.0..1.0) * 2f64.powi(rng.random_range(-20..20)))
        }))
    };
    let all = Vec::from_iter((0..world.size()).map(&mut entries_of));
    [all[world.rank()].clone(), all.concat()].map(|entries| Triplets::from_entries(SHAPE, entries).unwrap()).into()
}

/// Asserts that this rank holds, to the bit, exactly the entries of `whole` that it owns.
async fn assert_shard_of(world: &World, found: &ShardedCoo<f64>, whole: &Coo<f64>, context: &str) {
    let bits = |(row, col, value): (u32, u32, f64)| (row, col, value.to_bits());
    let (shard, whole) = (found.shard().to_host().await.unwrap(), whole.to_host().await.unwrap());
    let owned = whole.entries().filter(|&(row, col, _)| found.partition().owner(row, col) == world.rank());
    assert!(shard.entries().map(bits).eq(owned.map(bits)), "{context}: rank {}'s shard is wrong", world.rank());
    assert_eq!((found.shape(), found.len()), (whole.shape(), whole.len() as u64), "{context}");
    assert_eq!(found.shard_lengths()[world.rank()], shard.len() as u64, "{context}");
}

#[track_caller]
fn assert_balanced(matrix: &ShardedCoo<f64>, context: &str) {
    let (lengths, ranks) = (matrix.shard_lengths(), matrix.shard_lengths().len() as u64);
    let most = (13 * matrix.len() / (10 * ranks)).max(matrix.len().div_ceil(ranks));
    assert!(lengths.iter().all(|&len| len <= most), "{context}: {lengths:?}");
}

async fn matches_one_process(rig: &Rig, world: &World, spread: Spread) {
    let check = async |found: ShardedCoo<f64>, whole: &Coo<f64>, step: &str| {
        let context = &format!("{spread:?}, {step}");
        assert_shard_of(world, &found, whole, context).await;
        assert_balanced(&found, context);
        found
    };
    let coalesce = async |(mine, all): &(Triplets<f64>, Triplets<f64>), reduce| {
        let whole = rig.single.coalesce(all, reduce).await.unwrap();
        (check(world.coalesce(mine, reduce).await.unwrap(), &whole, "coalesce").await, whole)
    };
    let (a, whole_a) = coalesce(&draw(world, spread, 1), Reduce::Sum).await;
    let (b, whole_b) = coalesce(&draw(world, Spread::Even, 2), Reduce::Last).await;

    let merges = [world.add(&a, &b), world.sub(&a, &b), world.mul(&a, &b), world.div(&a, &b)];
    for (merge, op) in merges.into_iter().zip([Binary::Add, Binary::Sub, Binary::Mul, Binary::Div]) {
        let whole = rig.single.elementwise(&whole_a, &whole_b, op).await.unwrap();
        check(world.balance(&merge.await.unwrap()).await.unwrap(), &whole, "merge").await;
    }
    let transposed = rig.single.coalesce(&Triplets::from(whole_a).transposed(), Reduce::Sum).await.unwrap();
    check(world.transpose(&a).await.unwrap(), &transposed, "transpose").await;
}

async fn operands_on_one_partition_exchange_nothing(rig: &Rig, world: &World) {
    let ((a, all_a), (b, all_b)) = (draw(world, Spread::Even, 3), draw(world, Spread::PowerLaw, 4));
    let (a, whole) = (world.coalesce(&a, Reduce::Sum).await.unwrap(), rig.single.add(&all_a, &all_b).await.unwrap());
    let (onto, apart) = (world.coalesce_onto(&b, Reduce::Sum, a.partition()), world.coalesce(&b, Reduce::Sum));
    let (onto, apart) = (onto.await.unwrap(), apart.await.unwrap());
    for b in [onto, world.repartition(&apart, a.partition()).await.unwrap()] {
        let sent = world.bytes_sent();
        let sum = world.add(&a, &b).await.unwrap();
        assert_eq!((world.bytes_sent(), sum.partition()), (sent, a.partition()));
        assert_shard_of(world, &sum, &whole, "one partition").await;
    }
    assert_balanced(&world.add(&a, &apart).await.unwrap(), "two partitions");
}

async fn long_exchanges_go_in_pieces(world: &World) {
    // Each rank's share of the values is a little over one piece.
    let len = 150_000 * world.size() as u32;
    let entry = |i: u32| (i, i % SHAPE.1, f64::from(i));
    let mine = Triplets::from_entries(SHAPE, (0..if world.rank() == 0 { len } else { 0 }).map(entry)).unwrap();
    let sent = world.bytes_sent();
    let found = world.coalesce(&mine, Reduce::Sum).await.unwrap();
    assert_shard_of(world, &found, &Coo::from_entries(SHAPE, (0..len).map(entry)).unwrap(), "pieces").await;
    // Sampling alone balanced it, so each entry moved at most once.
    assert_eq!(world.bytes_sent() - sent, 16 * mine.len().saturating_sub(found.shard().len()) as u64);
}

async fn all_reduce_sums_in_rank_order(world: &World) {
    for len in [0, 1, 4000] {
        let pairs_of = |rank: usize| {
            let rng = &mut SmallRng::seed_from_u64(rank as u64);
            let pair = |_| (rng.random_range(-900..900i64) << 50, rng.random::<f64>().powi(9) - 0.1);
            Vec::from_iter((0..if rank == 1 { len / 2 } else { len }).map(pair))
        };
        // No key has more than 32 values, which are therefore added from left to right.
        let mut sums = BTreeMap::new();
        for (key, value) in (0..world.size()).flat_map(pairs_of) {
            *sums.entry(key).or_insert(0.0) += value;
        }
        let (keys, values) = pairs_of(world.rank()).into_iter().unzip();
        let (keys, values) = world.all_reduce(&Array::new(keys).unwrap(), &Array::new(values).unwrap()).await.unwrap();
        let (keys, values) = (keys.as_host().unwrap().into_vec(), values.as_host().unwrap().into_vec());
        assert_eq!((keys, values), sums.into_iter().unzip());
    }
}
