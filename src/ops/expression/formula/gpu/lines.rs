//! A kernel that reduces each row or each column of a `Dense`, with the arithmetic before and after.
//!
//! A group of threads takes one chunk of one line, and goes through it once for each stage of totals and once more for
//! the results. If every line is one chunk, one launch does all that, and the later reads hit the cache. Longer lines take
//! a launch for each level of each stage, and totals go from one to the next through scratch memory.

use super::arguments::Slot;
use super::totals::Running;
use super::writer::{At, Start, Writer};
use crate::codegen::{Register, Type};
use crate::ops::expression::Axis;
use crate::ops::expression::formula::order::chunk_len;
use crate::ops::expression::formula::term::{Emitted, TotalTerm};
use crate::ops::expression::formula::{Formula, Phase, Work};

pub(super) fn write(writer: &Writer<'_>, axis: Axis) {
    let Start { step, shape, scalars } = writer.start();
    step.unless_skipped(|| write_stages(writer, &Chunk::of_this_thread(writer, axis, shape), scalars));
}

fn write_stages<'a>(writer: &Writer<'a>, chunk: &Chunk<'_, 'a>, mut emitted: Emitted<'a>) {
    let (ptx, stages) = (writer.ptx, writer.formula.stages());
    let [first_stage, last_stage] = [Slot::FirstStage, Slot::LastStage].map(|slot| writer.number(slot));
    for (stage, totals) in (0..).zip(&stages) {
        let running = Running::zeros(ptx, totals);
        ptx.when(first_stage.gt(stage) & chunk.exists, || running.set(&chunk.load_totals(totals, chunk.line, None)));
        ptx.when_uniform(first_stage.le(stage) & !last_stage.lt(stage), || chunk.reduce(&running, totals, &emitted));
        ptx.when(last_stage.eq(stage) & chunk.leads, || chunk.store_totals(&running));
        running.finish(&mut emitted);
    }
    ptx.when(last_stage.eq(stages.len() as u64), || {
        let [of_lines, of_elements] = [Phase::Line, Phase::Each].map(|phase| writer.formula.outputs(&[phase]));
        writer.deliver_scalars(emitted.clone());
        if !of_elements.terms().is_empty() {
            chunk.each_element(&emitted, &of_elements.terms(), |element, at| writer.deliver(element, &of_elements, at));
        }
        ptx.when(chunk.leads & chunk.number.eq(0), || {
            writer.deliver(emitted.clone(), &of_lines, At::index(chunk.line))
        });
    });
}

/// Whether a term is the value of a `per_row` or a `per_col`.
fn is_paired(formula: &Formula, term: usize) -> bool {
    let is_coordinate = |term: usize| matches!(formula.terms[term].work, Work::Coordinate(_));
    matches!(formula.terms[term].work, Work::LookUp(_, [index, _]) if is_coordinate(index))
}

/// The loads that a thread has in flight. A product with a vector does little but load, so it gains by more.
fn most_loads(formula: &Formula) -> usize {
    if (0..formula.terms.len()).any(|term| is_paired(formula, term)) { 16 } else { 8 }
}

/// The chunk that this thread works on. Its members are elements, or at a later level the totals of chunks.
struct Chunk<'w, 'a> {
    writer: &'w Writer<'a>,
    axis: Axis,
    lines: Register<'a>,
    /// The members of a line, and the chunks that they make.
    members: Register<'a>,
    chunks: Register<'a>,
    line: Register<'a>,
    /// Its place in its line.
    number: Register<'a>,
    /// False for the threads beyond the last chunk, which still take part in their warp's exchanges.
    exists: Register<'a>,
    /// The threads that share it, and this one's place among them.
    lanes: Register<'a>,
    lane: Register<'a>,
    leads: Register<'a>,
}

impl<'w, 'a> Chunk<'w, 'a> {
    fn of_this_thread(writer: &'w Writer<'a>, axis: Axis, shape: [Register<'a>; 2]) -> Self {
        let (lines, elements) = (shape[axis as usize], shape[1 - axis as usize]);
        let (level, lane_bits) = (writer.number(Slot::Level), writer.number(Slot::LaneBits));
        let after_levels =
            |levels: Register<'a>| ((elements.max(1) - 1) >> (levels * u64::from(chunk_len(axis).ilog2()))) + 1;
        let (members, chunks) = (after_levels(level).unless(level.eq(0), elements), after_levels(level + 1));
        let lanes = writer.literal(1) << lane_bits;
        let (group, lane) = (writer.thread() >> lane_bits, writer.thread() & (lanes - 1));
        // Neighbouring groups take the same chunk of neighbouring lines, so they share what is paired with those lines.
        let (line, number) = (group % lines.max(1), group / lines.max(1));
        let exists = line.lt(lines) & number.lt(chunks);
        Self { writer, axis, lines, members, chunks, line, number, exists, lanes, lane, leads: exists & lane.eq(0) }
    }

    /// Where a member of this line is, if each line has `len`.
    fn place(&self, member: Register<'a>, len: Register<'a>) -> Register<'a> {
        if self.axis == Axis::Rows { self.line * len + member } else { member * self.lines + self.line }
    }

    /// Goes through this thread's members in order, with the loads for `batch` of them in flight. `load` is told whether
    /// the member exists.
    fn walk<T>(&self, batch: usize, load: impl Fn(Register<'a>, At<'a>) -> T, take: impl Fn(T, At<'a>)) {
        let (ptx, most) = (self.writer.ptx, chunk_len(self.axis) as u64);
        let first = self.number * most;
        let len = self.exists.select((self.members - first).min(most), 0);
        ptx.for_each([self.lane, len, self.lanes * batch as u64], |done| {
            let loaded = Vec::from_iter((0..batch as u64).map(|k| {
                let offset = done + self.lanes * k;
                let (exists, member) = (offset.lt(len), first + offset);
                let coordinates = if self.axis == Axis::Rows { [self.line, member] } else { [member, self.line] };
                let at = At { index: self.place(member, self.members), coordinates: Some(coordinates) };
                (exists, load(exists, at), at)
            }));
            loaded.into_iter().for_each(|(exists, loaded, at)| ptx.when(exists, || take(loaded, at)));
        });
    }

    /// Gives `take` each of this thread's elements, with the arrays that these terms need loaded.
    fn each_element(&self, emitted: &Emitted<'a>, wanted: &[usize], take: impl Fn(Emitted<'a>, At<'a>)) {
        const MOST_WEIGHT: usize = 800;
        let (writer, mut of_line) = (self.writer, emitted.clone());
        writer.ptx.when(self.exists, || {
            writer.emit_invariants(&mut of_line, wanted, self.line);
            let arrays = writer.arrays_for(&of_line, wanted);
            let missing = of_line.missing(wanted);
            // These are loaded with the arrays, or each would wait for the one before.
            let paired = Vec::from_iter(missing.iter().copied().filter(|&term| is_paired(writer.formula, term)));
            let weight = writer.formula.weight_of(missing);
            let load = |exists, at: At<'a>| {
                let mut element = of_line.clone();
                arrays.iter().for_each(|&(term, array)| element.set_loaded(term, array.load_if(exists, at.index)));
                writer.emit(&mut element, &paired, at);
                element
            };
            self.walk(
                (most_loads(writer.formula) / arrays.len().max(1)).min(MOST_WEIGHT / weight.max(1)).max(1),
                load,
                take,
            );
        });
    }

    /// Gives each of the chunk's threads its totals.
    fn reduce(&self, running: &Running<'a>, totals: &[TotalTerm], emitted: &Emitted<'a>) {
        let (writer, ptx) = (self.writer, self.writer.ptx);
        let wanted = Vec::from_iter(totals.iter().flat_map(|total| total.arguments));
        let add_element = |mut element, at| {
            writer.emit(&mut element, &wanted, at);
            running.add_element(&element);
        };
        let load_totals = |exists, at: At<'a>| self.load_totals(totals, at.index, Some(exists));
        ptx.either(
            writer.number(Slot::Level).eq(0),
            || self.each_element(emitted, &wanted, add_element),
            || {
                self.walk((most_loads(writer.formula) / totals.len()).max(1), load_totals, |words, _| {
                    running.add(&words)
                })
            },
        );
        let lane_bits = writer.number(Slot::LaneBits);
        ptx.for_each([writer.literal(0), lane_bits, writer.literal(1)], |bit| {
            running.add_neighbour(writer.literal(1) << bit)
        });
    }

    fn load_totals(
        &self,
        totals: &[TotalTerm],
        place: Register<'a>,
        condition: Option<Register<'a>>,
    ) -> Vec<Register<'a>> {
        let load = |total: &TotalTerm| {
            let (memory, words) =
                (self.writer.array(Slot::TotalsIn(total.term), size_of::<u64>()), total.join().words());
            memory.at(place.to(Type::U64) * words as u64).load_run(words, condition)
        };
        totals.iter().flat_map(load).collect()
    }

    fn store_totals(&self, running: &Running<'a>) {
        let place = self.place(self.number, self.chunks).to(Type::U64);
        for (total, words) in running.split(&running.get()) {
            self.writer
                .array(Slot::TotalsOut(total.term), size_of::<u64>())
                .at(place * words.len() as u64)
                .store_run(words);
        }
    }
}
