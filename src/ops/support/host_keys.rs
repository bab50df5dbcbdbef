//! Keys on the host in any stored form, seen as unsigned 64-bit integers in the same order.

use std::ops::Range;

use super::launching::sign_bit;
use super::vectorised::vectorised;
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

    #[inline]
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

    /// Sets `flags[i]` to whether `test` holds of the keys `first + i` and the one before. Key 0 gets `at_start`.
    pub fn compare_neighbours(self, first: usize, flags: &mut [u8], at_start: bool, test: impl Fn(u64, u64) -> bool) {
        let (before, flags) = match (first, flags) {
            (_, []) => return,
            (0, [flag, rest @ ..]) => {
                *flag = at_start.into();
                (0, rest)
            }
            (_, flags) => (first - 1, flags),
        };
        fn pairs<T: Copy>(keys: &[T], before: usize) -> impl Iterator<Item = (T, T)> {
            keys[before..].iter().copied().zip(keys[before + 1..].iter().copied())
        }
        vectorised(
            #[inline(always)]
            || match self {
                Self::Coordinates(rows, cols) => {
                    for (flag, (rows, cols)) in flags.iter_mut().zip(pairs(rows, before).zip(pairs(cols, before))) {
                        *flag = test(position_key(rows.0, cols.0), position_key(rows.1, cols.1)).into();
                    }
                }
                Self::Narrow(keys, sign) => {
                    for (flag, (a, b)) in flags.iter_mut().zip(pairs(keys, before)) {
                        *flag = test((a ^ sign).into(), (b ^ sign).into()).into();
                    }
                }
                Self::Wide(keys, sign) => {
                    for (flag, (a, b)) in flags.iter_mut().zip(pairs(keys, before)) {
                        *flag = test(a ^ sign, b ^ sign).into();
                    }
                }
            },
        );
    }

    /// Flags the entries from `first` on that start a run of equal keys.
    pub fn mark_starts(self, first: usize, flags: &mut [u8]) {
        self.compare_neighbours(first, flags, true, |before, key| before != key);
    }

    /// Where the run of equal keys that holds entry `i` ends, in time that grows with the log of its length.
    pub fn run_end(&self, i: usize) -> usize {
        let (key, mut stride) = (self.get(i), 1);
        while i + stride < self.len() && self.get(i + stride) == key {
            stride *= 2;
        }
        partition_point(i + stride / 2 + 1..(i + stride).min(self.len()), |later| self.get(later) == key)
    }

    /// The same for the runs that hold both tags. Tags never fall within a run, so its two ends tell.
    pub fn mark_intersections(self, tags: &[u8], first: usize, flags: &mut [u8]) {
        // The last entry of all has no other in its run.
        let len = flags.len().min(self.len().saturating_sub(first + 1));
        let (flags, last) = flags.split_at_mut(len);
        last.fill(0);
        if len == 0 {
            return;
        }
        let mut starts = vec![0; len + 1];
        self.mark_starts(first, &mut starts);
        let mut is_unsettled = 0;
        let pairs = starts.iter().zip(&starts[1..]).zip(tags[first..].iter().zip(&tags[first + 1..]));
        for (flag, ((start, next_start), (tag, next_tag))) in flags.iter_mut().zip(pairs) {
            *flag = start & !next_start & !tag;
            is_unsettled |= *flag & !next_tag;
        }
        // Only a run that starts with two false tags needs its end found.
        if is_unsettled != 0 {
            let candidates = flags.iter_mut().zip(first..).filter(|(flag, _)| **flag != 0);
            candidates.for_each(|(flag, start)| *flag = tags[self.run_end(start) - 1]);
        }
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
