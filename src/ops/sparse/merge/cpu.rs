//! A merge on the CPU, cut into pieces along the same merge path as on the GPU.

use std::borrow::Cow;
use std::hint::select_unpredictable;
use std::ops::Range;

use super::{Merge, Rule};
use crate::data::{Number, Spec, Value, with_number};
use crate::error::{Cause, Fault};
use crate::ops::support::{Binary, HostKeys, Piece, Threshold, join_pieces, keyed_piece, partition_point};

/// How many entries of each side come before `diagonal` in the merge, with no equal pair cut in two.
fn split_at(a: HostKeys<'_>, b: HostKeys<'_>, diagonal: usize) -> (usize, usize) {
    let range = diagonal.saturating_sub(b.len())..diagonal.min(a.len());
    let i = partition_point(range, |i| a.get(i) <= b.get(diagonal - 1 - i));
    let j = diagonal - i;
    (i, j + usize::from(i > 0 && j < b.len() && a.get(i - 1) == b.get(j)))
}

/// One side's share of a piece.
struct Share<'a, T: Clone> {
    keys: Vec<u64>,
    values: Cow<'a, [T]>,
    first: usize,
}

impl<'a, T: Number> Share<'a, T> {
    fn new(side: &'a [Value], range: Range<usize>, factor: Option<&Value>) -> Self {
        let values = scaled(side[side.len() - 1].values().as_slice()[range.clone()].into(), factor);
        Self { first: range.start, keys: HostKeys::of(&side[0]).to_vec(range), values }
    }
}

fn scaled<'a, T: Number>(mut values: Cow<'a, [T]>, factor: Option<&Value>) -> Cow<'a, [T]> {
    if let Some(factor) = factor.map(|factor| factor.values().as_slice::<T>()[0]) {
        values.to_mut().iter_mut().for_each(|value| *value = factor.times(*value));
    }
    values
}

pub(super) fn merge(merge: &Merge, operands: &[Value], result: &Spec) -> Result<Piece, Cause> {
    let ([a, b], [a_factor, b_factor, factor]) = (merge.sides(operands), merge.factors(operands));
    let (a_keys, b_keys) = (HostKeys::of(&a[0]), HostKeys::of(&b[0]));
    join_pieces(a_keys.len() + b_keys.len(), result.capacity, &|range| {
        let (start, end) = (split_at(a_keys, b_keys, range.start), split_at(a_keys, b_keys, range.end));
        with_number!(a[a.len() - 1].spec().dtype, T => {
            let a = Share::<T>::new(a, start.0..end.0, a_factor);
            let (keys, values) = match merge.rule {
                Rule::Apply(op) => walk(op, a, Share::new(b, start.1..end.1, b_factor))?,
                Rule::Mask { inside } => masked(a.keys, &a.values, b_keys, inside),
            };
            let (keys, values) = pruned(keys, scaled(values.into(), factor).into_owned(), merge.prune.map(Threshold::get));
            let (keys, values) = match merge.mask(operands) {
                Some((mask, inside)) => masked(keys, &values, HostKeys::of(mask), inside),
                None => (keys, values),
            };
            Ok(keyed_piece(result, keys, values.into()))
        })
    })
}

fn masked<T: Number>(keys: Vec<u64>, values: &[T], mask: HostKeys<'_>, inside: bool) -> (Vec<u64>, Vec<T>) {
    let first = partition_point(0..mask.len(), |i| Some(&mask.get(i)) < keys.first());
    let mut mask = (first..mask.len()).map(|i| mask.get(i)).peekable();
    let is_kept = |(key, _): &(u64, T)| {
        while mask.next_if(|other| other < key).is_some() {}
        (mask.peek() == Some(key)) == inside
    };
    keys.into_iter().zip(values.iter().copied()).filter(is_kept).unzip()
}

fn pruned<T: Number>(keys: Vec<u64>, values: Vec<T>, threshold: Option<f64>) -> (Vec<u64>, Vec<T>) {
    let Some(threshold) = threshold else { return (keys, values) };
    keys.into_iter().zip(values).filter(|(_, value)| !value.within(threshold)).unzip()
}

/// Which side comes next is as good as random, so the loop selects where it could branch.
fn walk<T: Number>(op: Binary, a: Share<'_, T>, b: Share<'_, T>) -> Result<(Vec<u64>, Vec<T>), Cause> {
    let (a_values, b_values, most) = (&*a.values, &*b.values, a.keys.len() + b.keys.len());
    let (mut keys, mut values) = (vec![0; most], vec![T::zeroed(); most]);
    let (mut i, mut j, mut len) = (0, 0, 0);
    while i < a.keys.len() && j < b.keys.len() {
        let (take_a, take_b) = (a.keys[i] <= b.keys[j], b.keys[j] <= a.keys[i]);
        let paired = match op.of_both(a_values[i], b_values[j]) {
            Some(value) => value,
            None if take_a && take_b => return Err(Fault::DivisionByZero.at(b.first + j)),
            None => T::zeroed(),
        };
        keys[len] = select_unpredictable(take_a, a.keys[i], b.keys[j]);
        values[len] = [op.of_b(b_values[j]), a_values[i], paired][usize::from(take_a) + usize::from(take_a & take_b)];
        len += usize::from(!op.is_intersection() | (take_a & take_b));
        (i, j) = (i + usize::from(take_a), j + usize::from(take_b));
    }
    keys.truncate(len);
    values.truncate(len);
    if !op.is_intersection() {
        keys.extend(a.keys[i..].iter().chain(&b.keys[j..]));
        values.extend(a_values[i..].iter().copied().chain(b_values[j..].iter().map(|&value| op.of_b(value))));
    }
    Ok((keys, values))
}
