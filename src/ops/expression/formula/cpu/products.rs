//! The dot products of a matrix's rows or columns with an array, each as one loop. A tape would gather from that array
//! for every element.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use multiversion::multiversion;

use super::joins::{reduce, with_lanes};
use super::source::Source;
use crate::data::{DType, Real};
use crate::ops::expression::formula::term::TotalTerm;
use crate::ops::expression::formula::total::Total;
use crate::ops::expression::formula::{Formula, Phase, Work};

/// Where the factors of such a total are.
#[derive(Clone, Copy, Debug)]
pub(super) struct Factors {
    matrix: Source,
    array: Source,
    dtype: DType,
}

impl Factors {
    pub fn of(formula: &Formula, TotalTerm { total, arguments, dtype, .. }: TotalTerm) -> Option<Self> {
        let [first, second] = arguments.map(|argument| formula.terms[argument]);
        let Work::LookUp(port, [index, _]) = second.work else { return None };
        let Work::Coordinate(across) = formula.terms[index].work else { return None };
        let suits = matches!((total, dtype), (Total::Dot, DType::F32 | DType::F64))
            && (first.phase == Phase::Each && first.work.is_in_memory())
            && formula.lines? != across;
        suits.then_some(Self { matrix: Source::Term(arguments[0]), array: Source::Table(port), dtype })
    }

    /// The products of these elements, which are whole rows or a part of one.
    pub fn at<'a>(self, sources: &[&'a [u8]], elements: Range<usize>, cols: usize) -> Products<'a> {
        let width = self.dtype.size();
        let matrix = &sources[self.matrix.number()][elements.start * width..elements.end * width];
        let first = [elements.start / cols, elements.start % cols];
        Products { matrix, array: sources[self.array.number()], first, dtype: self.dtype }
    }
}

/// The array may be too short, in a run that a later pass will fail.
#[derive(Clone, Copy)]
pub(super) struct Products<'a> {
    matrix: &'a [u8],
    array: &'a [u8],
    /// The row and the column of the first element.
    first: [usize; 2],
    dtype: DType,
}

/// As [`Join::reduce_rows`](super::super::total::Join::reduce_rows).
#[multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
pub(super) fn reduce_rows(products: Products<'_>, len: usize, lanes: usize, totals: &mut Vec<u64>) {
    match products.dtype {
        DType::F32 => with_lanes!(lanes, LANES => products.reduce_rows::<f32, LANES>(len, totals)),
        _ => with_lanes!(lanes, LANES => products.reduce_rows::<f64, LANES>(len, totals)),
    }
}

/// As [`Join::add_rows`](super::super::total::Join::add_rows).
#[multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
pub(super) fn add_rows(products: Products<'_>, running: &mut [u64]) {
    match products.dtype {
        DType::F32 => products.add_rows::<f32>(cast_slice_mut(running)),
        _ => products.add_rows::<f64>(cast_slice_mut(running)),
    }
}

impl Products<'_> {
    #[inline(always)]
    fn reduce_rows<T: Real, const LANES: usize>(self, len: usize, totals: &mut Vec<u64>) {
        let factors = cast_slice::<_, T>(self.array).iter().skip(self.first[1]).take(len);
        let factors = Vec::from_iter(factors.map(|factor| factor.widen()));
        let (whole_factors, last_factors) = factors.as_chunks::<LANES>();
        for row in cast_slice::<_, T>(self.matrix).chunks(len) {
            let ((whole, last), mut running) = (row.as_chunks::<LANES>(), [0.0; LANES]);
            for (elements, factors) in whole.iter().zip(whole_factors) {
                add_products(&mut running, elements, factors.iter().copied());
            }
            add_products(&mut running, last, last_factors.iter().copied());
            reduce(&mut running, |a, b| a + b);
            totals.push(running[0].to_bits());
        }
    }

    #[inline(always)]
    fn add_rows<T: Real>(self, running: &mut [f64]) {
        let factors = cast_slice::<_, T>(self.array).iter().skip(self.first[0]);
        for (row, factor) in cast_slice::<_, T>(self.matrix).chunks(running.len()).zip(factors) {
            add_products(running, row, row.iter().map(|_| factor.widen()));
        }
    }
}

#[inline(always)]
fn add_products<T: Real>(running: &mut [f64], elements: &[T], factors: impl Iterator<Item = f64>) {
    for ((sum, element), factor) in running.iter_mut().zip(elements).zip(factors) {
        *sum += element.widen() * factor;
    }
}
