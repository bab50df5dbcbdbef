//! A gather on the CPU: the offsets that a strip's indices choose, and then runs along the innermost dimension.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, cast_slice_mut};

use super::addressing::Addressing;
use crate::data::{Column, DType, with_bits};
use crate::ops::support::{GRAIN, column_in_chunks, vectorised};

/// The most tuples whose offsets are held at once.
const STRIP: usize = 512;
/// What an index out of range adds to an offset. No strides can bring that back into an array.
const OUTSIDE: i64 = -1 << 56;

pub(super) struct Reader<'a> {
    addressing: &'a Addressing,
    /// For each index of a tuple, its list and where in that the first tuple's is.
    lists: Vec<(&'a Column, usize)>,
}

impl<'a> Reader<'a> {
    pub fn new(addressing: &'a Addressing, lists: impl Iterator<Item = (&'a Column, usize)>) -> Self {
        Self { addressing, lists: lists.collect() }
    }

    /// The result, with zeros for the tuples that are out of range, and whether it showed that none is.
    pub fn gather(&self, source: &Column, tuples: usize) -> (Column, bool) {
        let slice_len = self.addressing.slice_len as usize;
        let is_in_range = AtomicBool::new(slice_len > 0);
        let gathered = column_in_chunks(source.dtype(), tuples * slice_len, GRAIN, &|first, bytes| {
            if !with_bits!(source.dtype(), B => self.fill::<B>(source.bits(), first, cast_slice_mut(bytes))) {
                is_in_range.store(false, Relaxed);
            }
        });
        (gathered, is_in_range.into_inner())
    }

    /// The first index of a tuple that is out of range: its axis, its value and its limit.
    pub fn first_outside(&self, tuple: usize) -> Option<(usize, i64, u32)> {
        self.addressing.indexed.iter().enumerate().find_map(|(axis, &(size, _))| {
            let mut index = [0];
            self.for_each_index(axis, tuple, &mut index, |to, index| *to = index);
            (!is_below(index[0], size)).then_some((axis, index[0], size))
        })
    }

    /// Calls `visit` with each item, and with one index of each tuple from `first` on.
    #[inline(always)]
    fn for_each_index(&self, axis: usize, first: usize, items: &mut [i64], visit: impl Fn(&mut i64, i64)) {
        #[inline(always)]
        fn each<I: Pod + Into<i64>>(indices: &[I], step: usize, items: &mut [i64], visit: impl Fn(&mut i64, i64)) {
            let visit = |(item, &index): (&mut i64, &I)| visit(item, index.into());
            match step {
                1 => items.iter_mut().zip(indices).for_each(visit),
                _ => items.iter_mut().zip(indices.iter().step_by(step)).for_each(visit),
            }
        }
        let ((list, start), step) = (self.lists[axis], self.addressing.tuple_stride as usize);
        let start = start + first * step;
        match list.dtype() {
            DType::I32 => each::<i32>(&list.bits()[start..], step, items, visit),
            DType::U32 => each::<u32>(&list.bits()[start..], step, items, visit),
            // A `u64` that this makes negative is out of range either way.
            _ => each::<i64>(&list.bits()[start..], step, items, visit),
        }
    }

    /// The origin plus the indices' share of the offset, for the tuples from `first` on. Returns whether all are in range.
    fn choose(&self, first: usize, offsets: &mut [i64]) -> bool {
        vectorised(
            #[inline(always)]
            || {
                offsets.fill(self.addressing.origin.into());
                for (axis, &(size, stride)) in self.addressing.indexed.iter().enumerate() {
                    self.for_each_index(axis, first, offsets, |offset, index| {
                        *offset += if is_below(index, size) { index * stride } else { OUTSIDE };
                    });
                }
                offsets.iter().fold(0, |any, offset| any | offset) >= 0
            },
        )
    }

    /// Writes the result's elements from `position` on. Returns whether their tuples are all in range.
    fn fill<B: Pod>(&self, source: &[B], mut position: usize, mut unwritten: &mut [B]) -> bool {
        let slice_len = self.addressing.slice_len as usize;
        let (run_len, stride) = self.addressing.walked.first().copied().unwrap_or((u32::MAX, 0));
        let element = |offset: i64| source.get(offset as usize).copied().unwrap_or(B::zeroed());
        let tuples = position / slice_len..(position + unwritten.len()).div_ceil(slice_len);
        let (mut offsets, mut is_in_range) = ([0; STRIP], true);
        // The next elements that are evenly spaced, at most this many, and the coordinates' share of the first's offset.
        let mut next_run = |position: &mut usize, most: usize| {
            let len = most.min(unwritten.len()).min((run_len - *position as u32 % run_len) as usize);
            let walked = self.addressing.offset_walked(*position as u32);
            *position += len;
            unwritten.split_off_mut(..len).filter(|run| !run.is_empty()).map(|run| (run, walked))
        };
        for first in tuples.clone().step_by(STRIP) {
            let offsets = &mut offsets[..STRIP.min(tuples.end - first)];
            is_in_range &= self.choose(first, offsets);
            if slice_len == 1 {
                let mut offsets = &*offsets;
                while let Some((run, walked)) = next_run(&mut position, offsets.len()) {
                    for (step, (to, chosen)) in run.iter_mut().zip(offsets).enumerate() {
                        *to = element(chosen + walked + step as i64 * stride);
                    }
                    offsets = &offsets[run.len()..];
                }
                continue;
            }
            for (chosen, tuple) in offsets.iter().zip(first..) {
                while let most @ 1.. = (tuple + 1) * slice_len - position
                    && let Some((run, walked)) = next_run(&mut position, most)
                {
                    match source.get((chosen + walked) as usize..) {
                        Some(from) if stride == 1 => run.copy_from_slice(&from[..run.len()]),
                        _ => run
                            .iter_mut()
                            .zip(0..)
                            .for_each(|(to, step)| *to = element(chosen + walked + step * stride)),
                    }
                }
            }
        }
        is_in_range
    }
}

#[inline(always)]
fn is_below(index: i64, size: u32) -> bool {
    (index as u64) < size.into()
}
