//! A pass that goes through its elements in order, and takes any totals of them all.

use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice_mut};
use parking_lot::Mutex;
use rayon::prelude::*;
use smallvec::{SmallVec, smallvec};

use super::direct;
use super::pass::{Failure, Pass};
use super::source::{Made, Source};
use crate::codegen::{Machine, STRIP};
use crate::data::Column;
use crate::ops::expression::formula::order::RUNNING_TOTALS;
use crate::ops::expression::formula::term::TotalTerm;
use crate::ops::support::{GRAIN, InGrains};

/// The length of a piece whose elements have a running total each. Those should fit in the L1 cache beside the elements.
const ORDERED_PIECE: usize = 2 * STRIP;

/// Neighbouring elements that one thread takes, and their part of each array that is stored.
#[derive(Default)]
struct Piece<'a> {
    elements: Range<usize>,
    stores: SmallVec<[&'a mut [u8]; 2]>,
}

const LINE_WORDS: usize = 8;

/// Running totals lie on these, since a vector that straddles two takes twice as long.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u64; LINE_WORDS]);

/// The most words that a total has.
const TOTAL_WORDS: usize = 2;

pub(super) fn run(pass: &Pass, sources: &[&[u8]], [rows, row_len]: [usize; 2], failures: &mut Vec<Failure>) -> Made {
    let len = rows * row_len;
    let blank = |&(term, dtype)| (Source::Term(term), Column::blank(dtype, len, None));
    let mut made = Made::from_iter(pass.stores.iter().map(blank));

    // A band is the pieces that share their running totals.
    let is_ordered = pass.totals.iter().any(|total| total.join().needs_order());
    let (piece_len, period) = if is_ordered { (ORDERED_PIECE, len.min(RUNNING_TOTALS)) } else { (GRAIN, len) };
    let (band_count, rounds) = (period.div_ceil(piece_len), len.div_ceil(period.max(1)).max(1));
    let mut pieces = SmallVec::<[Piece<'_>; 2]>::new();
    pieces.resize_with(band_count * rounds, Piece::default);
    let place = |number: usize| number % band_count * rounds + number / band_count;
    for (number, first) in (0..len).step_by(piece_len).enumerate() {
        pieces[place(number)].elements = first..len.min(first + piece_len);
    }
    for (_, column) in &mut made {
        let bytes = piece_len * column.dtype().size();
        column
            .bytes_mut()
            .chunks_mut(bytes)
            .enumerate()
            .for_each(|(number, part)| pieces[place(number)].stores.push(part));
    }

    let width = pass.totals.len().max(1);
    let mut band_totals: SmallVec<[_; 4]> = smallvec![[0; TOTAL_WORDS]; band_count * width];
    let failures = Mutex::new(failures);
    let worker =
        || Worker { pass, sources, machine: Machine::new(&pass.tape, sources, len, row_len), memory: SmallVec::new() };
    let run_band = |worker: &mut Worker<'_>, (band, totals)| {
        worker.run(band, totals).into_iter().for_each(|failure| failures.lock().push(failure));
    };
    if band_count == 1 {
        run_band(&mut worker(), (&mut pieces, &mut band_totals));
    } else {
        let bands = pieces.par_chunks_mut(rounds).zip(band_totals.par_chunks_mut(width));
        bands.in_grains(GRAIN.div_ceil(piece_len * rounds)).for_each_init(worker, run_band);
    }
    drop(pieces);

    for (index, total) in pass.totals.iter().enumerate() {
        let of_bands = band_totals.iter().skip(index).step_by(width).flat_map(|words| &words[..total.join().words()]);
        let mut running = SmallVec::<[u64; 4]>::from_iter(of_bands.copied());
        made.push((
            Source::Total(total.term),
            vec![total.join().reduce(&mut running).first().copied().unwrap_or(0)].into(),
        ));
    }
    made
}

/// What a thread keeps from one band to the next.
struct Worker<'a> {
    pass: &'a Pass,
    sources: &'a [&'a [u8]],
    machine: Machine<'a>,
    memory: SmallVec<[CacheLine; 1]>,
}

impl Worker<'_> {
    /// Writes the band's totals, and returns the first failure of its earliest check.
    fn run(&mut self, band: &mut [Piece<'_>], totals: &mut [[u64; TOTAL_WORDS]]) -> Option<Failure> {
        let Self { pass, sources, machine, memory } = self;
        let longest = band[0].elements.len();
        let words = |total: &TotalTerm| if total.join().needs_order() { longest } else { 1 } * total.join().words();
        let lines = |total| words(total).div_ceil(LINE_WORDS);
        memory.resize(pass.totals.iter().map(lines).sum(), CacheLine::zeroed());
        let mut unused = &mut memory[..];
        let own_lines = |total| unused.split_off_mut(..lines(total)).expect("there is room for each");
        let running = pass.totals.iter().map(own_lines).zip(&pass.totals);
        let mut running: SmallVec<[&mut [u64]; 2]> =
            running.map(|(lines, total)| &mut cast_slice_mut(lines)[..words(total)]).collect();
        running[..pass.taped].iter_mut().for_each(|running| running.fill(0));

        let mut earliest = None::<Failure>;
        for (round, Piece { elements, stores }) in
            band.iter_mut().filter(|piece| !piece.elements.is_empty()).enumerate()
        {
            for first in elements.clone().step_by(STRIP).filter(|_| pass.has_tape()) {
                let (offset, count) = (first - elements.start, STRIP.min(elements.end - first));
                machine.run(first..first + count);
                for (output, (bytes, (_, dtype))) in stores.iter_mut().zip(&pass.stores).enumerate() {
                    machine.store(output, dtype.size(), &mut bytes[offset * dtype.size()..][..count * dtype.size()]);
                }
                if let Some(failure) = pass.failure(machine, first)
                    && earliest.as_ref().is_none_or(|earliest| failure.check < earliest.check)
                {
                    earliest = Some(failure);
                }
                pass.each_total(machine, |index, members| {
                    let join = pass.totals[index].join();
                    match join.needs_order() {
                        true => join.add_rows(&mut running[index][offset * join.words()..][..members.len()], members),
                        false => join.add_all(running[index], members),
                    }
                });
            }
            for (&total, running) in pass.totals.iter().zip(&mut running).skip(pass.taped) {
                direct::add(total, sources, elements.clone(), round == 0, running);
            }
        }
        for ((running, total), words) in running.into_iter().zip(&pass.totals).zip(totals) {
            words.iter_mut().zip(total.join().reduce(running)).for_each(|(word, &total)| *word = total);
        }
        earliest
    }
}
