//! A kernel that goes through its elements in order, whatever their shape.

use super::THREADS;
use super::arguments::Slot;
use super::launcher::Launcher;
use super::product::Row;
use super::share::Share;
use super::totals::Running;
use super::writer::{At, Start, Writer};
use crate::codegen::{Emitter, Ending, Memory, Register, Type, Variable};
use crate::ops::expression::formula::Phase;
use crate::ops::expression::formula::order::RUNNING_TOTALS;
use crate::ops::expression::formula::term::{Emitted, Outputs};

pub(super) fn write<'a>(writer: &Writer<'a>, launcher: &Launcher, ending: Option<Ending<'a>>) {
    let (ptx, share, totals) = (writer.ptx, launcher.share, writer.formula.stages().concat());
    // Arrays of a sure length can be read even after a failure, so their first loads need not wait to hear of one.
    let (thread, sure_len) = (writer.thread(), writer.number(Slot::SureLen));
    let first_rows = writer.rows(thread, thread.lt(sure_len));
    let Start { step, shape, mut scalars } = writer.start();
    let tag = launcher.blocks_meet.then(|| ptx.tile_tag());

    let outputs = writer.formula.outputs(&[Phase::Each]);
    let wanted = Vec::from_iter(outputs.terms().into_iter().chain(totals.iter().flat_map(|total| total.arguments)));
    let arrays = writer.arrays_for(&scalars, &wanted);
    let running = Vec::from_iter((0..share.run).map(|_| Running::zeros(ptx, &totals)));
    let elements = Elements { writer, share, outputs, wanted, arrays, running: &running };
    let first_loads = elements.load_share(thread.to(Type::U64), sure_len, &first_rows);
    let loaded = Vec::from_iter(first_loads.into_iter().map(|bits| ptx.variable(bits)));
    ending.map_or(step, |ending| step.ignoring(ending.own_mark)).unless_skipped(|| {
        writer.emit_invariants(&mut scalars, &elements.wanted, writer.literal(0));
        if writer.formula.has_extent {
            elements.walk_runs(&scalars, shape[0] * shape[1], &loaded);
            elements.take_leftovers(&scalars, shape[0] * shape[1], !totals.is_empty());
        }
        if let Some(tag) = tag {
            let always_meets = !totals.is_empty() || writer.formula.has_checks();
            let meets = ending.filter(|_| !always_meets).map_or(ptx.literal(Type::Bool, 1), |ending| ending.must_meet);
            running[0].set_to_tree(running.iter().map(Running::get).collect());
            let states = writer.array(Slot::States, size_of::<u64>());
            ptx.when_uniform(meets, || running[0].join_grid(states, tag, share.meeting_blocks()));
            running[0].finish(&mut scalars);
        }
        writer.deliver_scalars(scalars);
    });
}

struct Elements<'w, 'a> {
    writer: &'w Writer<'a>,
    share: Share,
    outputs: Outputs,
    wanted: Vec<usize>,
    arrays: Vec<(usize, Memory<'a>)>,
    /// One for each element of a run.
    running: &'w [Running<'a>],
}

impl<'a> Elements<'_, 'a> {
    fn stride(&self) -> Register<'a> {
        self.writer.ptx.block_count().to(Type::U64) * THREADS as u64
    }

    /// For each round of the share that starts at this run: whether its run lies within `len`, and its first element.
    fn rounds(&self, first_run: Register<'a>, len: Register<'a>) -> Vec<[Register<'a>; 2]> {
        let (run, stride) = (self.share.run as u64, self.stride());
        let numbers = (0..self.share.rounds as u64).map(|round| first_run + stride * round);
        numbers.map(|number| [number.lt((len / run).to(Type::U64)), number.to(Type::U32) * run]).collect()
    }

    /// The elements of a share: by round, then by array, and then along the run. Those of any products follow.
    fn load_share(&self, first_run: Register<'a>, len: Register<'a>, rows: &[Row<'a>]) -> Vec<Register<'a>> {
        let load = |[exists, first]: [Register<'a>; 2]| {
            self.arrays.iter().flat_map(move |(_, array)| array.at(first).load_run(self.share.run, Some(exists)))
        };
        self.rounds(first_run, len)
            .into_iter()
            .flat_map(load)
            .chain(rows.iter().map(|row| self.writer.product(row)))
            .collect()
    }

    /// Takes one share after another. `loaded` holds the first, if the length was sure.
    fn walk_runs(&self, scalars: &Emitted<'a>, len: Register<'a>, loaded: &[Variable<'a>]) {
        let (ptx, Share { run, rounds }) = (self.writer.ptx, self.share);
        let (runs, step) = ((len / run as u64).to(Type::U64), self.stride() * rounds as u64);
        let thread = self.writer.thread().to(Type::U64);
        ptx.for_each([thread, runs, step], |first_run| {
            ptx.when(first_run.gt(thread) | self.writer.number(Slot::SureLen).eq(0), || {
                let rows = self.writer.rows(first_run.to(Type::U32), first_run.lt(runs));
                loaded
                    .iter()
                    .zip(self.load_share(first_run, len, &rows))
                    .for_each(|(variable, bits)| variable.set(bits));
            });
            let mut bits = loaded.iter().map(|variable| variable.get());
            for [exists, first] in self.rounds(first_run, len) {
                ptx.when(exists, || {
                    let mut elements = vec![scalars.clone(); run];
                    for term in self
                        .arrays
                        .iter()
                        .map(|array| array.0)
                        .chain(self.writer.formula.products().map(|product| product.0))
                    {
                        elements.iter_mut().zip(&mut bits).for_each(|(element, bits)| element.set_loaded(term, bits));
                    }
                    self.finish(first, elements);
                });
            }
        });
    }

    /// A thread takes each element after the last whole run. With totals, it is the one whose turn is next.
    fn take_leftovers(&self, scalars: &Emitted<'a>, len: Register<'a>, has_totals: bool) {
        let (run, thread) = (self.share.run as u64, self.writer.thread());
        if run > 1 {
            let offset = if has_totals { thread - len % RUNNING_TOTALS as u64 / run } else { thread };
            self.writer.ptx.when(offset.lt(len % run), || self.finish(len - len % run + offset, vec![scalars.clone()]));
        }
    }

    fn finish(&self, first: Register<'a>, mut run: Vec<Emitted<'a>>) {
        for (offset, (element, running)) in (0..).zip(run.iter_mut().zip(self.running)) {
            self.writer.emit(element, &self.wanted, At::index(first + offset));
            running.add_element(element);
        }
        // Checks branch, so they come after all the look-ups have been issued.
        (0..).zip(&run).for_each(|(offset, element)| self.writer.check(element, &self.outputs, first + offset));
        self.writer.store(&run, &self.outputs, first);
    }
}
