//! Made-up gradients, and their means in plain Rust.

use std::collections::BTreeMap;

use rayon::prelude::*;
use sparsedag::half::bf16;

use super::noise::noise;

pub const ID_BITS: u32 = 20;
pub const WIDTH: usize = 64;

/// Ids, and a row of `WIDTH` values for each.
pub struct Rows {
    pub ids: Vec<u32>,
    pub values: Vec<bf16>,
}

/// `count` lists of `len` ids, each drawn as ⌊u⁶ · 2²⁰⌋. With `hot`, every other one is the same id instead.
///
/// The values are whole numbers, so that their sums are exact until they are rounded to `bf16`.
pub fn gradients(count: usize, len: usize, hot: bool) -> Vec<Rows> {
    let id = |i: usize| match i % 2 {
        0 if hot => 1 << (ID_BITS - 1),
        _ => ((f64::from(noise(0, i)) / 2f64.powi(32)).powi(6) * f64::from(1 << ID_BITS)) as u32,
    };
    let value = |i: usize| bf16::from_f32((noise(1, i) % 255) as f32 - 127.0);
    let list = |list: usize| Rows {
        ids: (list * len..(list + 1) * len).map(id).collect(),
        values: (list * len * WIDTH..(list + 1) * len * WIDTH).map(value).collect(),
    };
    (0..count).into_par_iter().map(list).collect()
}

/// Each distinct id in order, with the sum of its rows rounded once and then scaled by 1/k.
pub fn mean(workers: &[Rows]) -> Rows {
    let mut sums = BTreeMap::<u32, Vec<f64>>::new();
    for (&id, row) in workers.iter().flat_map(|sent| sent.ids.iter().zip(sent.values.chunks(WIDTH))) {
        let sum = sums.entry(id).or_insert_with(|| vec![0.0; WIDTH]);
        sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += f64::from(value.to_f32()));
    }
    let factor = bf16::from_f32(1.0 / workers.len() as f32);
    let values = sums.values().flatten().map(|&sum| bf16::from_f32(sum as f32) * factor).collect();
    Rows { ids: sums.into_keys().collect(), values }
}
