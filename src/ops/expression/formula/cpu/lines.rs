//! A pass that takes totals of each row or each column.

use std::ops::Range;

use rayon::prelude::*;

use super::pass::Pass;
use super::products::{self, Factors};
use super::source::{Made, Source};
use crate::codegen::{Machine, STRIP};
use crate::ops::expression::Axis;
use crate::ops::expression::formula::order::{chunk_len, chunks, running_totals};
use crate::ops::expression::formula::term::TotalTerm;
use crate::ops::expression::formula::total::Join;
use crate::ops::support::{GRAIN, InGrains};

const _: () = assert!(STRIP == chunk_len(Axis::Rows), "a long row is run a chunk at a time");

pub(super) fn run(pass: &Pass, sources: &[&[u8]], [rows, cols]: [usize; 2], axis: Axis) -> Made {
    let level = Level { axis, rows, cols };
    let band_rows = GRAIN.div_ceil(cols.max(1)).next_multiple_of(level.rows_together());
    let bands = (0..if cols == 0 { 0 } else { rows }).into_par_iter().step_by(band_rows).in_grains(1);
    let machine = || Machine::new(&pass.tape, sources, rows * cols, cols);
    let bands = bands.map_init(machine, |machine, first| {
        let band = first..rows.min(first + band_rows);
        let Level { rows: next_rows, cols: next_cols, .. } = Level { rows: band.len(), ..level }.next();
        let room = |total: &TotalTerm| Vec::with_capacity(next_rows * next_cols * total.join().words());
        let mut totals = Vec::from_iter(pass.totals.iter().map(room));
        // Only a tape limits how many whole rows a strip can have.
        for strip in level.strips(band, if pass.has_tape() { STRIP } else { usize::MAX }) {
            if pass.has_tape() {
                machine.run(strip.clone());
            }
            pass.each_total(machine, |index, members| {
                level.add(Members::Words(pass.totals[index].join(), members), &strip, &mut totals[index])
            });
            for (&factors, totals) in pass.factors.iter().zip(&mut totals[pass.taped..]) {
                level.add(Members::Products(factors, sources), &strip, totals);
            }
        }
        totals
    });
    let bands: Vec<_> = bands.collect();

    let finish = |(index, total): (usize, &TotalTerm)| {
        let (join, mut level) = (total.join(), level.next());
        let mut running = Vec::from_iter(bands.iter().map(|band| &band[index][..])).concat();
        running.resize(level.rows * level.cols * join.words(), 0);
        while [level.cols, level.rows][axis as usize] > 1 && !running.is_empty() {
            let mut next = Vec::new();
            for strip in level.strips(0..level.rows, usize::MAX) {
                let members = &running[strip.start * join.words()..strip.end * join.words()];
                level.add(Members::Words(join, members), &strip, &mut next);
            }
            (running, level) = (next, level.next());
        }
        let first_words = if join.words() == 1 { running } else { running.into_iter().step_by(join.words()).collect() };
        (Source::Total(total.term), first_words.into())
    };
    pass.totals.iter().enumerate().map(finish).collect()
}

/// What a strip adds to the totals.
#[derive(Clone, Copy)]
enum Members<'a> {
    Words(Join, &'a [u64]),
    Products(Factors, &'a [&'a [u8]]),
}

/// The shape of what is being reduced by chunks: the elements, or the totals of the level before.
#[derive(Clone, Copy)]
struct Level {
    axis: Axis,
    rows: usize,
    cols: usize,
}

impl Level {
    fn next(self) -> Self {
        match self.axis {
            Axis::Rows => Self { cols: chunks(self.axis, self.cols), ..self },
            Axis::Cols => Self { rows: chunks(self.axis, self.rows), ..self },
        }
    }

    /// The rows that go into the same totals.
    fn rows_together(self) -> usize {
        if self.axis == Axis::Cols { chunk_len(self.axis) } else { 1 }
    }

    /// Covers these rows with ranges of elements. Each is whole rows, of at most `longest` elements in all, or a chunk of
    /// one long row.
    fn strips(self, rows: Range<usize>, longest: usize) -> impl Iterator<Item = Range<usize>> {
        let (cols, end) = (self.cols, rows.end);
        let (rows_a_strip, len) = if cols > STRIP { (1, STRIP) } else { (longest / cols, longest) };
        rows.step_by(rows_a_strip).flat_map(move |row| {
            let end = end.min(row.saturating_add(rows_a_strip)) * cols;
            (row * cols..end).step_by(len).map(move |start| start..end.min(start.saturating_add(len)))
        })
    }

    /// Adds a strip's members to the totals of the next level, which have those of the strips before it.
    fn add(self, members: Members<'_>, strip: &Range<usize>, totals: &mut Vec<u64>) {
        let width = strip.len().min(self.cols);
        if self.axis == Axis::Rows {
            let lanes = running_totals(self.axis, self.cols);
            return match members {
                Members::Words(join, words) => join.reduce_rows(words, width, lanes, totals),
                Members::Products(factors, sources) => {
                    products::reduce_rows(factors.at(sources, strip.clone(), self.cols), width, lanes, totals)
                }
            };
        }
        let words = if let Members::Words(join, _) = members { join.words() } else { 1 };
        let (mut row, col, mut first) = (strip.start / self.cols, strip.start % self.cols, strip.start);
        while first < strip.end {
            let in_chunk = row % self.rows_together();
            if (in_chunk, col) == (0, 0) {
                totals.resize(totals.len() + self.cols * words, 0);
            }
            let count = self.rows_together() - in_chunk;
            let (start, end) = (totals.len() - (self.cols - col) * words, strip.end.min(first + count * width));
            let running = &mut totals[start..][..width * words];
            match members {
                Members::Words(join, all) => {
                    join.add_rows(running, &all[(first - strip.start) * words..(end - strip.start) * words])
                }
                Members::Products(factors, sources) => {
                    products::add_rows(factors.at(sources, first..end, self.cols), running)
                }
            }
            (row, first) = (row + count, end);
        }
    }
}
