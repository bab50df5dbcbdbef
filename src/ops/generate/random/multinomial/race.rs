//! Draws without replacement, by the race of Efraimidis and Spirakis.
//!
//! Each category finishes after an exponential variate divided by its weight, and the order of finishing is that of
//! successive draws. A finish is one `u64`: its time as a float with 12 bits of exponent, whose low bits give way to
//! the category. That is scrambled, so that ties favour no end of the row.
//!
//! The device cuts long rows into heats, keeps the earliest of each until one heat is left, and sorts what remains.

use rayon::prelude::*;

use super::weights::{DeviceWeights, HostWeights};
use crate::abi;
use crate::kernels::{self, RaceMergeArgs, RaceSelectArgs, RaceTimeArgs};
use crate::launch::{Grid, Lowering, Pointer, ScalarArgument};
use crate::ops::generate::random::philox::Philox;
use crate::ops::generate::random::variates::double::{fraction, negated_log};
use crate::ops::support::sort_unstable;

/// A row no longer than this is sorted whole, which costs less than a block that selects.
const SHORT_ROW: usize = 256;
/// A heat has at least this many finishes if its row does, and at least this many for each that it keeps.
const HEAT_LEN: usize = 1 << 14;
const HEAT_RATIO: usize = 8;

pub(super) fn lower(node: &mut Lowering<'_>, weights: &DeviceWeights, seed: ScalarArgument, draws: u32, out: Pointer) {
    let (rows, keep) = (weights.most_rows, draws as usize);
    // Categories that do not exist make up the numbers. They never finish, as those of weight zero do not.
    let mut len = weights.most_categories.max(keep).max(1);
    let mut from = node.scratch(rows * len * size_of::<u64>());
    let grid = node.index_grid(rows * len.div_ceil(abi::RACE_ITEMS as usize));
    let weights = weights.argument;
    node.launch(kernels::RACE_TIME, grid, RaceTimeArgs { weights, seed, finishes: from, len: len as u32 });
    if keep == 0 {
        return;
    }

    // Passes alternate between two buffers, and none writes more than the one before.
    let mut spare = None;
    let mut other_buffer = |node: &mut Lowering<'_>, from: Pointer, len: usize| {
        spare.replace(from).unwrap_or_else(|| node.scratch(rows * len * size_of::<u64>()))
    };
    while len > keep.max(SHORT_ROW) {
        let heats = (len / HEAT_LEN.max(HEAT_RATIO * keep)).max(1);
        let (to, grid) = (other_buffer(node, from, heats * keep), Grid::new(rows * heats, abi::RACE_SELECT_THREADS));
        let args = RaceSelectArgs { from, to, rows: weights.rows, len: len as u32, heats: heats as u32, keep: draws };
        node.launch(kernels::RACE_SELECT, grid, args);
        (from, len) = (to, heats * keep);
    }
    let mut run = 1;
    loop {
        let merged = run * abi::RACE_MERGE_WAYS as usize;
        let to = (merged < len).then(|| other_buffer(node, from, len));
        let args = RaceMergeArgs {
            from,
            to,
            drawn: out,
            rows: weights.rows,
            categories: weights.categories,
            len: len as u32,
            run: run as u32,
            draws,
        };
        node.launch(kernels::RACE_MERGE, node.index_grid(rows * len), args);
        let Some(to) = to else { return };
        (from, run) = (to, merged);
    }
}

pub(super) fn draw(weights: &HostWeights<'_>, row: usize, seed: u64, drawn: &mut [u32]) -> Option<()> {
    let (philox, mask) = (Philox { seed, purpose: abi::PURPOSE_RACE }, (1u64 << weights.category_bits()) - 1);
    let runners = weights.row(row).filter(|(_, weight)| weight.mantissa != 0);
    let finishes = runners.map(|(category, weight)| {
        let word = philox.wide_words(category as u32 / 2, row as u32)[category % 2];
        let speed = f64::from_bits((weight.mantissa >> 11) + (1022 << 52));
        let scale = u64::from(abi::RACE_EXPONENT_BIAS - weight.exponent) << 52;
        let time = (negated_log(fraction(word)) / speed).to_bits() + scale;
        (time & !mask) | (u64::from((category as u32).wrapping_mul(abi::RACE_SCRAMBLE)) & mask)
    });
    let mut finishes: Vec<_> = finishes.collect();
    if finishes.len() < drawn.len() {
        return None;
    }
    finishes.select_nth_unstable(drawn.len() - 1);
    sort_unstable(&mut finishes[..drawn.len()]);
    for (category, finish) in drawn.iter_mut().zip(finishes) {
        *category = (finish as u32).wrapping_mul(abi::RACE_UNSCRAMBLE) & mask as u32;
    }
    Some(())
}
