//! Keys on the host in any stored form, seen as unsigned 64-bit integers in the same order.

use std::ops::Range;

use super::launching::sign_bit;
use crate::data::{Kind, Value};

#[derive(Clone, Copy)]
pub(crate) enum HostKeys<'a> {
    /// A row is a key's high half, and a column its low half.
    Coordinates(&'a [u32], &'a [u32]),
    Narrow(&'a [u32], u32),
    Wide(&'a [u64], u64),
}

pub(crate) fn position_key(row: u32, col: u32) -> u64 {
    u64::from(row) << 32 | u64::from(col)
}

impl<'a> HostKeys<'a> {
    /// An array's elements, or a matrix's coordinates.
    pub fn of(value: &'a Value) -> Self {
        let (spec, columns) = (value.spec(), value.columns());
        match (spec.kind, spec.dtype.size()) {
            (Kind::Array, 4) => Self::Narrow(columns[0].bits(), sign_bit(spec.dtype) as u32),
            (Kind::Array, _) => Self::Wide(columns[0].bits(), sign_bit(spec.dtype)),
            _ => Self::Coordinates(columns[0].bits(), columns[1].bits()),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Coordinates(keys, _) | Self::Narrow(keys, _) => keys.len(),
            Self::Wide(keys, _) => keys.len(),
        }
    }

    pub fn get(&self, i: usize) -> u64 {
        match *self {
            Self::Coordinates(rows, cols) => position_key(rows[i], cols[i]),
            Self::Narrow(keys, sign) => (keys[i] ^ sign).into(),
            Self::Wide(keys, sign) => keys[i] ^ sign,
        }
    }

    pub fn to_vec(self, range: Range<usize>) -> Vec<u64> {
        match self {
            Self::Coordinates(rows, cols) => {
                rows[range.clone()].iter().zip(&cols[range]).map(|(&row, &col)| position_key(row, col)).collect()
            }
            Self::Narrow(keys, sign) => keys[range].iter().map(|key| (key ^ sign).into()).collect(),
            Self::Wide(keys, sign) => keys[range].iter().map(|key| key ^ sign).collect(),
        }
    }

    pub fn starts_run(&self, i: usize) -> bool {
        i == 0 || self.get(i) != self.get(i - 1)
    }

    /// Where the run of equal keys that holds entry `i` ends, in time that grows with the log of its length.
    pub fn run_end(&self, i: usize) -> usize {
        let (key, mut stride) = (self.get(i), 1);
        while i + stride < self.len() && self.get(i + stride) == key {
            stride *= 2;
        }
        partition_point(i + stride / 2 + 1..(i + stride).min(self.len()), |later| self.get(later) == key)
    }

    /// Whether a run starts at `i` and holds both tags. Tags never fall within a run, so its two ends tell.
    pub fn starts_intersection(&self, tags: &[u8], i: usize) -> bool {
        tags[i] == 0 && self.starts_run(i) && tags[self.run_end(i) - 1] != 0
    }
}

/// The first index in `range` at which `holds` is false, or its end. It must hold on a prefix of the range.
pub(crate) fn partition_point(mut range: Range<usize>, holds: impl Fn(usize) -> bool) -> usize {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if holds(middle) { middle + 1..range.end } else { range.start..middle };
    }
    range.start
}
