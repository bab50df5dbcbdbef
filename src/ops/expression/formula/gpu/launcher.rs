//! A formula's launches for one run's sizes.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::THREADS;
use super::arguments::{Slot, Slots};
use super::share::Share;
use super::totals::STATES_A_WORD;
use crate::launch::{
    Arguments, DeviceValue, Grid, Kernel, KernelArgument, Launch, Length, Lowering, Pointer, ScalarArgument,
};
use crate::ops::expression::Axis;
use crate::ops::expression::formula::order::{chunks, running_totals};
use crate::ops::expression::formula::term::TotalTerm;
use crate::ops::expression::formula::{Formula, Phase, Product, Term, Work};

/// What a formula's kernel and its launches must agree on.
#[derive(Debug)]
pub(in super::super) struct Launcher {
    pub(super) slots: Slots,
    pub(super) share: Share,
    /// Whether the last block waits for the others, to finish a total or to end a pass.
    pub(super) blocks_meet: bool,
    stages: Vec<Vec<TotalTerm>>,
}

impl Launcher {
    pub(super) fn of(formula: &Formula) -> &Self {
        formula.code.launcher.get_or_init(|| {
            let stages = formula.stages();
            let blocks_meet = formula.lines.is_none() && (formula.ends_passes || !stages.is_empty());
            Self { slots: Slots::of(formula), share: Share::of(formula, blocks_meet), blocks_meet, stages }
        })
    }
}

/// A formula in one run, with its results allocated.
struct Allocated<'a> {
    formula: &'a Formula,
    launcher: &'a Launcher,
    inputs: &'a [DeviceValue],
    results: SmallVec<[Pointer; 4]>,
}

pub(in super::super) fn lower(formula: &Formula, node: &mut Lowering<'_>) {
    let inputs = node.inputs;
    // A thread that computes a row reads other threads' elements of x, so no result can be written over that.
    let is_in_kernel = |product: &Product| inputs[product.matrix].suits_a_thread_a_row();
    let in_kernel = formula.products().map(|(_, product)| product).filter(is_in_kernel);
    let read_whole =
        SmallVec::<[_; 4]>::from_iter(in_kernel.flat_map(Product::ports).map(|port| inputs[port].values()));
    let allocate = |&term: &usize| {
        let len = match formula.terms[term].phase {
            Phase::Each => inputs[0].len,
            Phase::Line => inputs[1].len,
            Phase::First | Phase::Last => Length::Known(1),
        };
        node.allocate_avoiding(len, &read_whole).values()
    };
    let results = formula.results.iter().map(allocate).collect();
    let allocated = Allocated { formula, launcher: Launcher::of(formula), inputs, results };
    match formula.lines {
        Some(axis) => allocated.launch_lines(node, axis),
        None => allocated.launch_flat(node),
    }
}

impl Allocated<'_> {
    /// `particular` gives the arguments that depend on the way through the elements.
    fn launch(&self, node: &mut Lowering<'_>, threads: usize, particular: impl Fn(Slot) -> Option<ScalarArgument>) {
        let (formula, inputs, slots) = (self.formula, self.inputs, &self.launcher.slots);
        let extent = inputs.first().filter(|_| formula.has_extent);
        let argument = |&slot: &Slot| match slot {
            Slot::Len => extent.map_or(Length::Known(0), |extent| extent.len).into(),
            Slot::RowLen => ScalarArgument::Bits(extent.map_or(1, |extent| extent.spec.row_len() as u64)),
            Slot::Scalar(port) => inputs[port].scalar(),
            Slot::Elements(port) => ScalarArgument::At(inputs[port].values()),
            Slot::Size(term) => {
                let Work::Size(port, size) = formula.terms[term].work else { unreachable!("it is a size") };
                size.fixed_by(&inputs[port].spec).map_or(inputs[port].len, Length::Known).into()
            }
            Slot::Result(result) => ScalarArgument::At(self.results[result]),
            Slot::Offsets(port) if inputs[port].suits_a_thread_a_row() => ScalarArgument::At(inputs[port].parts[0]),
            Slot::Cols(port) => ScalarArgument::At(inputs[port].parts[1]),
            _ => particular(slot).unwrap_or_default(),
        };
        let mut arguments = Arguments::zeros_after_step(slots.bytes(formula), slots.0.len());
        slots
            .0
            .iter()
            .enumerate()
            .for_each(|(index, slot)| arguments.write_after_step(index * ScalarArgument::BYTES, &argument(slot)));
        let grid = Grid::new(threads.div_ceil(THREADS), THREADS as u32);
        let launch = node.push(Launch::of_any(Kernel::Generated(formula.code.kernel.clone()), grid, arguments));
        launch.later_checks = formula.checks.len().saturating_sub(1);
        launch.ending_offset = formula.ends_passes.then(|| slots.ending_offset());
    }

    fn launch_flat(&self, node: &mut Lowering<'_>) {
        let (formula, Launcher { share, blocks_meet, stages, .. }) = (self.formula, self.launcher);
        let long_products =
            formula.products().filter(|(_, product)| !self.inputs[product.matrix].suits_a_thread_a_row());
        let computed =
            Vec::from_iter(long_products.map(|(term, product)| (term, self.compute_ahead(node, term, product))));
        // A bare product is now in its result.
        if !computed.is_empty() && formula.terms.len() == 1 && formula.results.len() == 1 {
            return;
        }

        let extent = self.inputs.first().filter(|_| formula.has_extent);
        let runs = extent.map_or(0, |extent| extent.spec.elements()).div_ceil(share.run);
        let resident = node.target.multiprocessors * super::RESIDENT_BLOCKS as usize * THREADS;
        let threads = match (blocks_meet, extent.and_then(|extent| extent.len.known())) {
            (true, _) => runs.min(share.meeting_blocks() * THREADS),
            (false, Some(_)) => runs.min(resident).max(runs.div_ceil(share.rounds)),
            // A counted length is often far below its capacity, and blocks with nothing to do still take their turn.
            (false, None) => runs.min(2 * resident),
        };
        let words = stages.iter().flatten().map(|total| total.join().words()).sum::<usize>().max(1);
        let states =
            (*blocks_meet && threads > THREADS).then(|| node.states(threads.div_ceil(THREADS) * words * STATES_A_WORD));
        self.launch(node, threads, |slot| match slot {
            Slot::SureLen => self.sure_len().map(|len| ScalarArgument::Bits(len as u64)),
            Slot::States => states.map(ScalarArgument::At),
            Slot::Product(term) => {
                computed.iter().find(|&&(other, _)| other == term).map(|&(_, at)| ScalarArgument::At(at))
            }
            _ => None,
        });
    }

    fn sure_len(&self) -> Option<usize> {
        let extent = self.inputs.first().filter(|_| self.formula.has_extent)?;
        let is_backed = |port: usize| self.inputs[port].is_backed;
        let is_sure = |term: &Term| match (term.work, term.phase) {
            (Work::Operand(port), Phase::Each) => is_backed(port) && self.inputs[port].len == extent.len,
            (Work::Product(Product { matrix, x, .. }), _) => {
                let lens = self.inputs[matrix].spec.shape.matrix();
                let fits = (extent.len, self.inputs[x].len)
                    == (Length::Known(lens.0 as usize), Length::Known(lens.1 as usize));
                fits && (!self.inputs[matrix].suits_a_thread_a_row() || (is_backed(matrix) && is_backed(x)))
            }
            _ => true,
        };
        Some(extent.len.known()? * extent.spec.row_len()).filter(|_| self.formula.terms.iter().all(is_sure))
    }

    /// Has a product's own op compute it, since that shares long rows out evenly. Returns where it then is.
    fn compute_ahead(&self, node: &mut Lowering<'_>, term: usize, product: Product) -> Pointer {
        let spec = self.inputs[0].spec.with_dtype(self.formula.terms[term].dtype);
        let spec = spec.with_capacity(self.inputs[product.matrix].spec.shape[0] as usize);
        let result = self.formula.results.iter().position(|&result| result == term);
        let place = result.map_or_else(|| node.scratch(spec.packed_bytes()), |result| self.results[result]);
        let mut operands = SmallVec::<[_; 3]>::from_iter(product.ports().map(|port| self.inputs[port].clone()));
        // The extent has checked this already.
        operands[1].len = Length::Known(operands[0].spec.shape[1] as usize);
        node.lower_part(&operands, spec, place, |part| self.formula.product_ops[product.op].lower(part));
        place
    }

    fn launch_lines(&self, node: &mut Lowering<'_>, axis: Axis) {
        let (extent, stages) = (&self.inputs[0].spec, &self.launcher.stages);
        let shape = [extent.capacity, extent.row_len()];
        let (lines, elements) = (shape[axis as usize], shape[1 - axis as usize]);
        let first_level = Level { axis, lines, number: 0, members: elements };
        // The results are computed in one more stage, after those of the totals.
        let result_stage = stages.len();
        if first_level.chunks() == 1 {
            return self.launch_stages(node, 0..=result_stage, first_level, &[], &[]);
        }

        let has_element_outputs = !self.formula.outputs(&[Phase::Each]).terms().is_empty();
        // By term, where the latest launch left each total.
        let mut from = vec![None; self.formula.terms.len()];
        for (stage, totals) in stages.iter().enumerate() {
            for level in std::iter::successors(Some(first_level), |level| level.next()) {
                if level.chunks() == 1 && stage + 1 == result_stage && !has_element_outputs {
                    return self.launch_stages(node, stage..=result_stage, level, &from, &[]);
                }
                let mut to = from.clone();
                for total in totals {
                    to[total.term] =
                        Some(node.scratch(lines * level.chunks() * total.join().words() * size_of::<u64>()));
                }
                self.launch_stages(node, stage..=stage, level, &from, &to);
                from = to;
            }
        }
        self.launch_stages(node, result_stage..=result_stage, first_level, &from, &[]);
    }

    /// `from` and `to` say, by term, where the launch finds totals and where it leaves them.
    fn launch_stages(
        &self,
        node: &mut Lowering<'_>,
        stages: RangeInclusive<usize>,
        level: Level,
        from: &[Option<Pointer>],
        to: &[Option<Pointer>],
    ) {
        let lanes = running_totals(level.axis, level.members);
        self.launch(node, level.lines * level.chunks() * lanes, |slot| match slot {
            Slot::FirstStage => Some(ScalarArgument::Bits(*stages.start() as u64)),
            Slot::LastStage => Some(ScalarArgument::Bits(*stages.end() as u64)),
            Slot::Level => Some(ScalarArgument::Bits(level.number)),
            Slot::LaneBits => Some(ScalarArgument::Bits(lanes.ilog2().into())),
            Slot::TotalsIn(term) => from.get(term).copied()?.map(ScalarArgument::At),
            Slot::TotalsOut(term) => to.get(term).copied()?.map(ScalarArgument::At),
            _ => None,
        });
    }
}

/// One level of the lines' sums. Its members are a line's elements, or the totals of the previous level's chunks.
#[derive(Clone, Copy)]
struct Level {
    axis: Axis,
    lines: usize,
    number: u64,
    members: usize,
}

impl Level {
    fn chunks(self) -> usize {
        chunks(self.axis, self.members)
    }

    fn next(self) -> Option<Self> {
        (self.chunks() > 1).then(|| Self { number: self.number + 1, members: self.chunks(), ..self })
    }
}
