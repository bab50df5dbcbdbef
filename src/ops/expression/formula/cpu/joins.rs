//! Joining slices of running totals, on vector instructions.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use multiversion::multiversion;

use crate::ops::expression::formula::total::Join;

/// Evaluates `$body` with a row's number of running totals as a constant, so that they stay in registers.
macro_rules! with_lanes {
    ($lanes:expr, $LANES:ident => $body:expr) => {
        with_lanes!($lanes, $LANES: [1, 2, 4, 8, 16, 32] => $body)
    };
    ($lanes:expr, $LANES:ident: [$($count:literal),*] => $body:expr) => {
        match $lanes {
            $($count => {
                const $LANES: usize = $count;
                $body
            })*
            other => unreachable!("no row has {other} running totals"),
        }
    };
}
pub(super) use with_lanes;

enum Job<'a> {
    AddRows { running: &'a mut [u64], members: &'a [u64] },
    AddAll { running: &'a mut [u64], members: &'a [u64] },
    Reduce(&'a mut [u64]),
    ReduceRows { members: &'a [u64], len: usize, lanes: usize, totals: &'a mut Vec<u64> },
}

/// Slices hold each running total's words side by side.
impl Join {
    /// Joins each row of `members` to `running`, which is as long as a row.
    pub(super) fn add_rows(self, running: &mut [u64], members: &[u64]) {
        run(self, Job::AddRows { running, members });
    }

    /// Whether the order of its members can show in a total.
    pub(super) fn needs_order(self) -> bool {
        self == Self::AddFloats
    }

    /// Joins all the members to one running total.
    pub(super) fn add_all(self, running: &mut [u64], members: &[u64]) {
        run(self, Job::AddAll { running, members });
    }

    /// Joins neighbours in pairs, until at most one is left, and returns that.
    pub(super) fn reduce(self, running: &mut [u64]) -> &[u64] {
        run(self, Job::Reduce(running));
        &running[..running.len().min(self.words())]
    }

    /// Appends the total of each row of `len` members, which go to this many running totals in turn.
    pub(super) fn reduce_rows(self, members: &[u64], len: usize, lanes: usize, totals: &mut Vec<u64>) {
        run(self, Job::ReduceRows { members, len, lanes, totals });
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
fn run(join: Join, job: Job<'_>) {
    match join {
        Join::AddIntegers => job.run(u64::wrapping_add),
        Join::AddFloats => job.run(|a: f64, b| a + b),
        Join::Max => job.run(u64::max),
        Join::MaxOfPairs => job.run(|a: [u64; 2], b| if (a[1], a[0]) < (b[1], b[0]) { b } else { a }),
    }
}

impl Job<'_> {
    #[inline(always)]
    fn run<T: Pod>(self, join: impl Fn(T, T) -> T + Copy) {
        match self {
            Self::AddRows { running, members } => add_rows(cast_slice_mut(running), cast_slice(members), join),
            Self::AddAll { running, members } => {
                let total = &mut cast_slice_mut(running)[0];
                *total = cast_slice(members).iter().copied().fold(*total, join);
            }
            Self::Reduce(running) => reduce(cast_slice_mut(running), join),
            Self::ReduceRows { members, len, lanes, totals } => {
                with_lanes!(lanes, LANES => reduce_rows::<T, LANES>(cast_slice(members), len, totals, join))
            }
        }
    }
}

#[inline(always)]
fn add_rows<T: Pod>(running: &mut [T], members: &[T], join: impl Fn(T, T) -> T) {
    for row in members.chunks(running.len()) {
        for (running, &member) in running.iter_mut().zip(row) {
            *running = join(*running, member);
        }
    }
}

/// Leaves the total first. One without a neighbour stays as it is, as it would beside a zero.
#[inline(always)]
pub(super) fn reduce<T: Pod>(running: &mut [T], join: impl Fn(T, T) -> T) {
    const BLOCK: usize = 16;
    let mut len = running.len();
    while len > 1 {
        // Working on a copy of a block shows the compiler that it may vectorise.
        for block in 0..len / (2 * BLOCK) {
            let pairs: [T; 2 * BLOCK] = running.as_chunks().0[block];
            for (pair, to) in running.as_chunks_mut::<BLOCK>().0[block].iter_mut().enumerate() {
                *to = join(pairs[2 * pair], pairs[2 * pair + 1]);
            }
        }
        for pair in len / (2 * BLOCK) * BLOCK..len / 2 {
            running[pair] = join(running[2 * pair], running[2 * pair + 1]);
        }
        if len % 2 == 1 {
            running[len / 2] = running[len - 1];
        }
        len = len.div_ceil(2);
    }
}

#[inline(always)]
fn reduce_rows<T: Pod, const LANES: usize>(
    members: &[T],
    len: usize,
    totals: &mut Vec<u64>,
    join: impl Fn(T, T) -> T + Copy,
) {
    for row in members.chunks(len) {
        let mut running = [T::zeroed(); LANES];
        let (whole, rest) = row.as_chunks::<LANES>();
        for members in whole {
            add_rows(&mut running, members, join);
        }
        add_rows(&mut running, rest, join);
        reduce(&mut running, join);
        totals.extend_from_slice(cast_slice(&running[..1]));
    }
}
