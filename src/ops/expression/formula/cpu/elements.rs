//! A pass that goes through its elements in order, and takes any totals of them all.

use bytemuck::{Pod, Zeroable, cast_slice_mut};
use rayon::prelude::*;
use smallvec::SmallVec;

use super::direct;
use super::pass::{Failure, Pass};
use super::source::Source;
use crate::codegen::{Machine, STRIP};
use crate::data::Column;
use crate::ops::expression::formula::order::RUNNING_TOTALS;
use crate::ops::expression::formula::term::TotalTerm;
use crate::ops::support::{GRAIN, InGrains};

/// Neighbouring elements that one thread takes, and so the running totals that it has. Those should fit in the L1 cache
/// beside the elements.
const PIECE: usize = 2 * STRIP;

/// A piece's first element, and its part of each array that is stored.
type Piece<'a> = (usize, SmallVec<[&'a mut [u8]; 4]>);

type Words = SmallVec<[u64; 2]>;

const LINE_WORDS: usize = 8;

/// Running totals lie on these, since a vector that straddles two takes twice as long.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u64; LINE_WORDS]);

pub(super) fn run(
    pass: &Pass,
    sources: &[&[u8]],
    [rows, row_len]: [usize; 2],
    failures: &mut Vec<Failure>,
) -> Vec<(Source, Column)> {
    let len = rows * row_len;
    let mut columns = Vec::from_iter(pass.stores.iter().map(|&(_, dtype)| Column::blank(dtype, len, None)));
    let mut parts = Vec::from_iter(columns.iter_mut().map(|column| {
        let bytes = PIECE * column.dtype().size();
        column.bytes_mut().chunks_mut(bytes)
    }));
    // A band is the pieces that share their running totals.
    let band_count = if pass.totals.is_empty() { len } else { len.min(RUNNING_TOTALS) }.div_ceil(PIECE);
    let mut bands = Vec::from_iter((0..band_count).map(|_| Vec::<Piece<'_>>::new()));
    for (number, first) in (0..len).step_by(PIECE).enumerate() {
        bands[number % band_count].push((first, parts.iter_mut().filter_map(Iterator::next).collect()));
    }

    let grain = (GRAIN * band_count).div_ceil(len.max(1));
    let worker = || (Machine::new(&pass.tape, sources, len, row_len), Vec::new());
    let bands = bands
        .into_par_iter()
        .in_grains(grain)
        .map_init(worker, |(machine, memory), band| run_band(pass, machine, memory, sources, band, len));
    let (band_totals, band_failures): (Vec<_>, Vec<_>) = bands.collect::<Vec<_>>().into_iter().unzip();
    failures.extend(band_failures.into_iter().flatten());

    let totals = pass.totals.iter().enumerate().map(|(index, total)| {
        let mut running = Words::from_iter(band_totals.iter().flat_map(|band| band[index].iter().copied()));
        (Source::Total(total.term), vec![total.join().reduce(&mut running).first().copied().unwrap_or(0)].into())
    });
    pass.stores.iter().map(|&(term, _)| Source::Term(term)).zip(columns).chain(totals).collect()
}

/// Returns the band's totals, and the first failure of its earliest check.
fn run_band(
    pass: &Pass,
    machine: &mut Machine<'_>,
    memory: &mut Vec<CacheLine>,
    sources: &[&[u8]],
    band: Vec<Piece<'_>>,
    len: usize,
) -> (SmallVec<[Words; 2]>, Option<Failure>) {
    let words = |total: &TotalTerm| if total.join().needs_order() { len.min(PIECE) } else { 1 } * total.join().words();
    let lines = |total| words(total).div_ceil(LINE_WORDS);
    memory.clear();
    memory.resize(pass.totals.iter().map(lines).sum(), CacheLine::zeroed());
    let mut unused = &mut memory[..];
    let own_lines = |total| unused.split_off_mut(..lines(total)).expect("there is room for each");
    let running = pass.totals.iter().map(own_lines).zip(&pass.totals);
    let mut running: SmallVec<[&mut [u64]; 2]> =
        running.map(|(lines, total)| &mut cast_slice_mut(lines)[..words(total)]).collect();
    let mut earliest = None::<Failure>;
    for (start, mut stores) in band {
        for first in (start..len.min(start + PIECE)).step_by(STRIP) {
            let (offset, count) = (first - start, STRIP.min(len - first));
            machine.run(first..first + count);
            for (output, (bytes, (_, dtype))) in stores.iter_mut().zip(&pass.stores).enumerate() {
                machine.store(output, dtype.size(), &mut bytes[offset * dtype.size()..][..count * dtype.size()]);
            }
            earliest = earliest.into_iter().chain(pass.failure(machine, first)).min_by_key(|failure| failure.check);
            pass.each_total(machine, |index, members| {
                let join = pass.totals[index].join();
                match join.needs_order() {
                    true => join.add_rows(&mut running[index][offset * join.words()..][..members.len()], members),
                    false => join.add_all(running[index], members),
                }
            });
            for (&total, running) in pass.totals.iter().zip(&mut running).skip(pass.taped) {
                let own = if total.join().needs_order() { offset } else { 0 };
                direct::add(total, sources, first..first + count, &mut running[own..]);
            }
        }
    }
    let totals = running.into_iter().zip(&pass.totals).map(|(running, total)| total.join().reduce(running));
    (totals.map(Words::from_slice).collect(), earliest)
}
