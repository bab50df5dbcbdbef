//! The matrices that examples take when no file is named.

use std::collections::BTreeMap;

use super::noise::noise;

/// A row, a column and a value.
pub type Entry = (u32, u32, f64);

pub const VERTICES: u32 = 2000;

/// Distinct edges, among which low-numbered vertices are hubs. The lengths are quarters, so that their sums are exact.
pub fn edges() -> Vec<Entry> {
    let edge = |index| {
        let [from_hubs, from, to_hubs, to, length] = [0, 1, 2, 3, 4].map(|part| noise(part, index));
        ((from % (from_hubs % VERTICES + 1), to % (to_hubs % VERTICES + 1)), f64::from(length % 16) / 4.0)
    };
    let edges = BTreeMap::from_iter((0..5 * VERTICES as usize).map(edge));
    edges.into_iter().map(|((from, to), length)| (from, to, length)).collect()
}

/// The seven-point Laplacian of a cube that has `side` points each way.
pub fn laplacian(side: u32) -> Vec<Entry> {
    let mut entries = Vec::new();
    for point in 0..side.pow(3) {
        entries.push((point, point, 6.0));
        for stride in [1, side, side * side].into_iter().filter(|stride| point / stride % side > 0) {
            entries.extend([(point, point - stride, -1.0), (point - stride, point, -1.0)]);
        }
    }
    entries
}
