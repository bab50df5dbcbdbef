//! Sharded vectors and products, against plain Rust.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use sparsedag::{Array, Real, Reduce, Triplets};
use sparsedag_mpi::{ErrorKind, ShardedCoo, ShardedCsr, ShardedVector, World};

use crate::failures::assert_error;
use crate::launch::Rig;

pub type Entries = Vec<(u32, u32, f32)>;

pub async fn check(rig: &Rig, world: &World) {
    products_match_the_model::<f32>(world).await;
    products_match_the_model::<f64>(world).await;
    only_the_elements_that_cross_are_sent(world).await;
    long_rows_are_shared_out(world).await;
    plans_are_compiled_once(world).await;
    mistakes_are_the_same_on_all_ranks(rig, world).await;
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let most = expected.iter().fold(0f64, |most, value| most.max(value.abs()));
    let stray = found.iter().zip(expected).position(|(a, b)| !((a - b).abs() / most <= tolerance || a == b));
    assert_eq!((found.len(), stray.map(|i| (i, found[i], expected[i]))), (expected.len(), None));
}

/// The tridiagonal matrix of these values, summed along each axis of a square grid.
pub fn grid(side: u32, [below, diagonal, above]: [f32; 3]) -> Entries {
    let mut entries = Vec::new();
    for point in 0..side * side {
        entries.push((point, point, 2.0 * diagonal));
        for stride in [1, side].into_iter().filter(|stride| point / stride % side > 0) {
            entries.extend([(point, point - stride, below), (point - stride, point, above)]);
        }
    }
    entries
}

/// A full first row and column, and a diagonal that dominates them.
pub fn arrow(order: u32) -> Entries {
    (1..order)
        .flat_map(|i| [(0, i, 0.5), (i, 0, 0.5), (i, i, 2.0 + (i % 7) as f32)])
        .chain([(0, 0, order as f32)])
        .collect()
}

pub fn random(seed: u64, (rows, cols): (u32, u32), len: usize) -> Entries {
    let rng = &mut SmallRng::seed_from_u64(seed);
    (0..len)
        .map(|_| ((rng.random::<f32>().powi(4) * rows as f32) as u32, rng.random_range(0..cols), rng.random()))
        .collect()
}

pub fn triplets<T: Real>(shape: (u32, u32), entries: impl IntoIterator<Item = (u32, u32, f32)>) -> Triplets<T> {
    Triplets::from_entries(shape, entries.into_iter().map(|(row, col, value)| (row, col, value.into()))).unwrap()
}

pub async fn sharded<T: Real>(world: &World, shape: (u32, u32), entries: &Entries) -> ShardedCoo<T> {
    let share = entries.iter().copied().skip(world.rank()).step_by(world.size());
    world.coalesce(&triplets(shape, share), Reduce::Sum).await.unwrap()
}

pub async fn csr<T: Real>(world: &World, shape: (u32, u32), entries: &Entries) -> ShardedCsr<T> {
    world.to_csr(&sharded(world, shape, entries).await).await.unwrap()
}

/// This rank gives the elements at these indices.
pub async fn vector<T: Real>(
    world: &World,
    indices: std::ops::Range<u32>,
    element: impl Fn(u32) -> f32,
) -> ShardedVector<T> {
    world.vector(&Array::new(indices.map(|index| element(index).into()).collect()).unwrap()).await.unwrap()
}

/// All the elements, on every rank.
pub async fn whole<T: Real>(world: &World, vector: &ShardedVector<T>) -> Vec<f64> {
    let (_, elements) = world.all_reduce(&Array::new(vector.range().collect()).unwrap(), vector.part()).await.unwrap();
    elements.to_host().await.unwrap().into_vec().into_iter().map(Into::into).collect()
}

pub fn product(rows: u32, entries: &Entries, x: &[f64]) -> Vec<f64> {
    let mut y = vec![0.0; rows as usize];
    entries.iter().for_each(|&(row, col, value)| y[row as usize] += f64::from(value) * x[col as usize]);
    y
}

async fn products_match_the_model<T: Real>(world: &World) {
    let cases = [
        ((400, 400), grid(20, [-1.3, 2.0, -0.7])),
        ((5000, 5000), arrow(5000)),
        ((90, 3000), random(1, (90, 3000), 9000)),
        ((3000, 40), random(2, (3000, 40), 4000)),
        ((2, 2), vec![(1, 0, 3.0)]),
        ((7, 9), vec![]),
        ((0, 0), vec![]),
    ];
    let element = |index| (index as f32).sin();
    for (shape, entries) in cases {
        let a = csr::<T>(world, shape, &entries).await;
        let expected = product(shape.0, &entries, &Vec::from_iter((0..shape.1).map(|index| element(index).into())));
        let all_on_the_last = 0..if world.rank() + 1 == world.size() { shape.1 } else { 0 };
        let mut results = Vec::new();
        for indices in [a.cols(), all_on_the_last] {
            let y = world.spmv(&a, &vector(world, indices, element).await).await.unwrap();
            assert_eq!((y.len(), y.range()), (shape.0, a.rows()));
            results.push(whole(world, &y).await);
        }
        assert_close(&results[0], &expected, 1e-6);
        assert_eq!(results[0], results[1]);
    }
}

async fn bytes_of_a_product(world: &World, a: &ShardedCsr<f64>) -> u64 {
    let (x, before) = (vector(world, a.cols(), |_| 1.0).await, world.bytes_sent());
    world.spmv(a, &x).await.unwrap();
    world.bytes_sent() - before
}

async fn only_the_elements_that_cross_are_sent(world: &World) {
    let a = csr(world, (1600, 1600), &grid(40, [-1.0, 2.0, -1.0])).await;
    let neighbours = u64::from(world.rank() > 0) + u64::from(world.rank() + 1 < world.size());
    assert_eq!(bytes_of_a_product(world, &a).await, 8 * 40 * neighbours);
}

async fn long_rows_are_shared_out(world: &World) {
    const ORDER: u32 = 12_000;
    let one_row = Vec::from_iter((0..ORDER).map(|col| (5, col, 1.0)));
    for entries in [arrow(ORDER), one_row] {
        let a = csr(world, (ORDER, ORDER), &entries).await;
        let ranks = world.size() as u64;
        assert!(
            a.shard_lengths().iter().all(|&len| len * ranks * 10 <= entries.len() as u64 * 11),
            "{:?}",
            a.shard_lengths()
        );
        assert!(a.rows().len() as u64 * ranks * 10 <= u64::from(ORDER) * 11, "{:?}", a.rows());
        // Element 0 goes to every rank, and each sends one sum back.
        assert!(bytes_of_a_product(world, &a).await <= 8 * (ranks - 1));
    }
}

async fn plans_are_compiled_once(world: &World) {
    let entries = grid(9, [-1.0, 2.0, -1.0]);
    let a = csr::<f64>(world, (81, 81), &entries).await;
    let mut compiled = Vec::new();
    for _ in 0..2 {
        let matrix = sharded::<f64>(world, (81, 81), &entries).await;
        world.add(&matrix, &world.transpose(&matrix).await.unwrap()).await.unwrap();
        whole(world, &world.spmv(&a, &vector(world, a.cols(), |_| 1.0).await).await.unwrap()).await;
        compiled.push(world.executor().stats().plans_compiled);
    }
    assert_eq!(compiled[0], compiled[1]);
}

async fn mistakes_are_the_same_on_all_ranks(rig: &Rig, world: &World) {
    let a = csr::<f64>(world, (50, 50), &arrow(50)).await;
    let (short, x) = (vector(world, 0..3, |_| 1.0).await, vector(world, a.cols(), |index| index as f32 / 4.0).await);
    let complaint = format!("x has {} elements, but needs 50", 3 * world.size());
    assert_error(world.spmv(&a, &short).await, ErrorKind::BadInput, None, &complaint);
    if world.size() > 1 {
        let mixed = world.spmv(&a, if world.rank() == 1 { &short } else { &x }).await;
        assert_error(mixed, ErrorKind::Mismatch, Some(1), "it called spmv(");
    }

    let (present, absent) = (rig.folder.join("x.txt"), rig.folder.join("absent/x.txt"));
    assert_error(world.write_vector(&absent, &x).await, ErrorKind::Io, Some(0), "absent/x.txt: ");
    world.write_vector(&present, &x).await.unwrap();
    assert_eq!(
        std::fs::read_to_string(present).unwrap(),
        String::from_iter((0..50).map(|i| format!("{}\n", f64::from(i) / 4.0)))
    );
}
