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
        let mut factors = Vec::from_iter(factors.map(|factor| factor.widen()));
        // Only whole vectors stay in registers. A running total is never −0, so adding 0 changes none.
        factors.resize(len.next_multiple_of(LANES), 0.0);
        let (factors, _) = factors.as_chunks::<LANES>();
        let (rows, done) = (cast_slice::<_, T>(self.matrix).chunks_exact(len), totals.len());
        totals.resize(done + rows.len(), 0);
        for (row, total) in rows.zip(&mut totals[done..]) {
            let ((whole, last), mut running) = (row.as_chunks::<LANES>(), [0.0; LANES]);
            for (elements, factors) in whole.iter().zip(factors) {
                add_products(&mut running, |lane| elements[lane].widen() * factors[lane]);
            }
            if let Some(factors) = factors.get(whole.len()) {
                add_products(&mut running, |lane| last.get(lane).map_or(0.0, |last| last.widen()) * factors[lane]);
            }
            reduce(&mut running, |a, b| a + b);
            *total = running[0].to_bits();
        }
    }

    #[inline(always)]
    fn add_rows<T: Real>(self, running: &mut [f64]) {
        let done = self.add_columns::<T, 16>(running, 0);
        let done = self.add_columns::<T, 4>(running, done);
        self.add_columns::<T, 1>(running, done);
    }

    /// Goes down `WIDTH` columns at a time, from `first` on, with their totals in registers. Returns where it stopped.
    #[inline(always)]
    fn add_columns<T: Real, const WIDTH: usize>(self, running: &mut [f64], mut first: usize) -> usize {
        let rows = cast_slice::<_, T>(self.matrix).chunks_exact(running.len());
        let factors = cast_slice::<_, T>(self.array).get(self.first[0]..).unwrap_or_default();
        while let Some(totals) = running[first..].first_chunk_mut::<WIDTH>() {
            let mut sums = *totals;
            for (row, factor) in rows.clone().zip(factors) {
                let elements = &row[first..first + WIDTH];
                add_products(&mut sums, |lane| elements[lane].widen() * factor.widen());
            }
            (*totals, first) = (sums, first + WIDTH);
        }
        first
    }
}

#[inline(always)]
fn add_products<const LANES: usize>(running: &mut [f64; LANES], product: impl Fn(usize) -> f64) {
    for (lane, sum) in running.iter_mut().enumerate() {
        *sum += product(lane);
    }
}
