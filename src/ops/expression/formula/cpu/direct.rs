//! The commonest totals of an array in memory, each as one loop. A tape would take several, and these do so little
//! for each element that it shows.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use multiversion::multiversion;

use super::source::Source;
use crate::data::{DType, Real};
use crate::ops::expression::formula::term::TotalTerm;
use crate::ops::expression::formula::total::Total;
use crate::ops::expression::formula::{Formula, Phase, Term, Work};
use crate::ops::support::Ranking;

/// Whether [`add`] can take this total of a whole array.
pub(super) fn suits(formula: &Formula, TotalTerm { total, arguments, dtype, .. }: TotalTerm) -> bool {
    let [first, second] = arguments.map(|argument| formula.terms[argument]);
    let is_array = |term: Term| term.phase == Phase::Each && term.work.is_in_memory();
    formula.lines.is_none()
        && is_array(first)
        && match (total, dtype) {
            (Total::IntegerSum, DType::Bool)
            | (Total::Sum, DType::F32 | DType::F64)
            | (Total::Greatest, DType::F32) => true,
            (Total::Dot, DType::F32 | DType::F64) => is_array(second),
            (Total::ArgMax | Total::ArgMin, DType::F32) => matches!(second.work, Work::Index),
            _ => false,
        }
}

/// Adds fewer than 2¹⁶ elements to their running totals: one each if the total needs its order, and otherwise one for all.
///
/// The totals start at zero if these elements `are_first`, whatever `running` holds.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2"))]
pub(super) fn add(total: TotalTerm, sources: &[&[u8]], elements: Range<usize>, are_first: bool, running: &mut [u64]) {
    let width = total.dtype.size();
    let argument =
        |i: usize| &sources[Source::Term(total.arguments[i]).number()][elements.start * width..elements.end * width];
    let ranking = Ranking::of(DType::F32);
    if are_first {
        running[0] = 0;
    }
    match (total.total, total.dtype) {
        (Total::IntegerSum, _) => running[0] += u64::from(argument(0).iter().map(|&flag| u16::from(flag)).sum::<u16>()),
        (Total::Sum, DType::F32) => add_terms::<f32>(running, are_first, argument(0), None),
        (Total::Sum, _) => add_terms::<f64>(running, are_first, argument(0), None),
        (Total::Dot, DType::F32) => add_terms::<f32>(running, are_first, argument(0), Some(argument(1))),
        (Total::Dot, _) => add_terms::<f64>(running, are_first, argument(0), Some(argument(1))),
        (Total::Greatest, _) => {
            let rank = |bits: u32| ranking.rank(bits.into());
            running[0] = running[0].max(rank(best_of(cast_slice(argument(0)), rank)));
        }
        (Total::ArgMax | Total::ArgMin, _) => {
            let flips = if total.total == Total::ArgMin { ranking.all_bits } else { 0 };
            let merit = |bits: u32| ranking.sorting_rank(bits.into()) ^ flips;
            let best = best_of(cast_slice(argument(0)), merit);
            let index = elements.start + first_equal(cast_slice(argument(0)), f32::from_bits(best));
            // This is the word of `Total::member`.
            running[0] = running[0].max(merit(best) << 32 | u64::from(!(index as u32)));
        }
    }
}

/// One of these floats with the greatest merit, which follows their order or its reverse.
///
/// The floats of one sign order as their bits do. So only the extremes of the bits can be the best, unless one is NaN.
#[inline(always)]
fn best_of(floats: &[u32], merit: impl Fn(u32) -> u64) -> u32 {
    let mut unsigned = [floats[0]; 2];
    let mut signed = [floats[0] as i32; 2];
    for &bits in floats {
        unsigned = [unsigned[0].min(bits), unsigned[1].max(bits)];
        signed = [signed[0].min(bits as i32), signed[1].max(bits as i32)];
    }
    let extremes = [unsigned, signed.map(|bits| bits as u32)];
    let has_nan = extremes.as_flattened().iter().any(|&bits| f32::from_bits(bits).is_nan());
    let candidates = if has_nan { floats } else { extremes.as_flattened() };
    candidates.iter().copied().max_by_key(|&bits| merit(bits)).expect("there is a float")
}

/// Where `wanted` first occurs, with all NaNs equal.
#[inline(always)]
fn first_equal(floats: &[f32], wanted: f32) -> usize {
    const BLOCK: usize = 64;
    let mut start = 0;
    // Unlike a search, the test of a block is vectorised.
    for block in floats.as_chunks::<BLOCK>().0 {
        if block.iter().fold(wanted.is_nan(), |any, &float| any | (float == wanted)) {
            break;
        }
        start += BLOCK;
    }
    let is_wanted = |&float: &f32| float == wanted || (float.is_nan() && wanted.is_nan());
    start + floats[start..].iter().position(is_wanted).expect("it is one of them")
}

#[inline(always)]
fn add_terms<T: Real>(running: &mut [u64], are_first: bool, x: &[u8], y: Option<&[u8]>) {
    let terms = cast_slice_mut::<_, f64>(running).iter_mut().zip(cast_slice::<_, T>(x));
    match y {
        None => {
            for (sum, x) in terms {
                *sum = if are_first { 0.0 } else { *sum } + x.widen();
            }
        }
        Some(y) => {
            for ((sum, x), y) in terms.zip(cast_slice::<_, T>(y)) {
                *sum = if are_first { 0.0 } else { *sum } + x.widen() * y.widen();
            }
        }
    }
}
