//! A merge on the CPU, cut into pieces along the same merge path as on the GPU.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::Merge;
use crate::data::{Number, Spec, Value, with_number};
use crate::error::{Cause, Fault};
use crate::ops::host_keys::{HostKeys, partition_point};
use crate::ops::pieces::{Piece, join_pieces, keyed_piece};

/// How many entries of each side come before `diagonal` in the merge, with no equal pair cut in two.
fn split_at(a: HostKeys<'_>, b: HostKeys<'_>, diagonal: usize) -> (usize, usize) {
    let range = diagonal.saturating_sub(b.len())..diagonal.min(a.len());
    let i = partition_point(range, |i| a.get(i) <= b.get(diagonal - 1 - i));
    let j = diagonal - i;
    (i, j + usize::from(i > 0 && j < b.len() && a.get(i - 1) == b.get(j)))
}

/// One side's share of a piece.
struct Share<'a, T> {
    keys: Vec<u64>,
    values: &'a [T],
    first: usize,
}

impl<'a, T: Number> Share<'a, T> {
    fn new(side: &'a [Value], range: Range<usize>) -> Self {
        let values = &side[side.len() - 1].values().as_slice()[range.clone()];
        Self { first: range.start, keys: HostKeys::of(&side[0]).to_vec(range), values }
    }
}

pub(super) fn merge(merge: &Merge, [a, b]: [&[Value]; 2], result: &Spec) -> Result<Piece, Cause> {
    let (a_keys, b_keys) = (HostKeys::of(&a[0]), HostKeys::of(&b[0]));
    join_pieces(a_keys.len() + b_keys.len(), result.capacity, &|range| {
        let (start, end) = (split_at(a_keys, b_keys, range.start), split_at(a_keys, b_keys, range.end));
        with_number!(a[a.len() - 1].spec().dtype, T => {
            let (keys, values) = walk::<T>(merge, Share::new(a, start.0..end.0), Share::new(b, start.1..end.1))?;
            Ok(keyed_piece(result, keys, values.into()))
        })
    })
}

/// Which side comes next is as good as random, so the loop selects where it could branch.
fn walk<T: Number>(merge: &Merge, a: Share<'_, T>, b: Share<'_, T>) -> Result<(Vec<u64>, Vec<T>), Cause> {
    let (op, most) = (merge.op, a.keys.len() + b.keys.len());
    let (mut keys, mut values) = (vec![0; most], vec![T::zeroed(); most]);
    let (mut i, mut j, mut len) = (0, 0, 0);
    while i < a.keys.len() && j < b.keys.len() {
        let (take_a, take_b) = (a.keys[i] <= b.keys[j], b.keys[j] <= a.keys[i]);
        let paired = match op.of_both(a.values[i], b.values[j]) {
            Some(value) => value,
            None if take_a && take_b => return Err(Fault::DivisionByZero.at(b.first + j)),
            None => T::zeroed(),
        };
        keys[len] = select_unpredictable(take_a, a.keys[i], b.keys[j]);
        values[len] = [op.of_b(b.values[j]), a.values[i], paired][usize::from(take_a) + usize::from(take_a & take_b)];
        len += usize::from(!op.is_intersection() | (take_a & take_b));
        (i, j) = (i + usize::from(take_a), j + usize::from(take_b));
    }
    keys.truncate(len);
    values.truncate(len);
    if !op.is_intersection() {
        keys.extend(a.keys[i..].iter().chain(&b.keys[j..]));
        values.extend(a.values[i..].iter().copied().chain(b.values[j..].iter().map(|&value| op.of_b(value))));
    }
    Ok(match merge.prune {
        Some(threshold) => keys.into_iter().zip(values).filter(|(_, value)| !value.within(threshold)).unzip(),
        None => (keys, values),
    })
}
