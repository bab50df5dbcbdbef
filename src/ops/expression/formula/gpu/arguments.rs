//! The arguments of a formula's kernel. Sizes are among them, so that one kernel serves every run.

use crate::kernels::LastKernelArgs;
use crate::launch::{KernelArgument, ScalarArgument};
use crate::ops::expression::formula::{Formula, Phase, Work};

/// All the arguments must fit in 4 KiB.
const MOST_SLOTS: usize = 100;
/// Each takes registers in every thread.
const MOST_TOTALS: usize = 16;

/// One argument. Each is a kernel's `Scalar`, which has room for an address or a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slot {
    /// The length of the extent, which for a `Dense` is its rows.
    Len,
    RowLen,
    /// By port, a scalar operand, or the elements of an array.
    Scalar(usize),
    Elements(usize),
    /// By term.
    Size(usize),
    Result(usize),
    /// The number of elements, if the host knows that every array has just so many. Otherwise zero.
    SureLen,
    /// The tile states through which blocks meet.
    States,
    /// By the matrix's port. The offsets are null unless the kernel is to compute the products itself.
    Offsets(usize),
    Cols(usize),
    /// By term, a product that an earlier kernel has computed.
    Product(usize),
    /// The stages that a launch over lines goes through, of which the one after the totals is the results'.
    FirstStage,
    LastStage,
    /// How many times the first stage's lines have been reduced by chunks already.
    Level,
    /// The logarithm of the threads that share a chunk.
    LaneBits,
    /// By term, the totals that earlier launches left for chunks or whole lines, and where this launch leaves its own.
    TotalsIn(usize),
    TotalsOut(usize),
}

/// A formula's arguments, in order. If it ends passes, a `LastKernelArgs` follows them.
#[derive(Debug)]
pub(super) struct Slots(pub Vec<Slot>);

impl Slots {
    pub fn of(formula: &Formula) -> Self {
        let mut slots = vec![Slot::Len, Slot::RowLen];
        slots.extend(match formula.lines {
            Some(_) => &[Slot::FirstStage, Slot::LastStage, Slot::Level, Slot::LaneBits][..],
            None => &[Slot::SureLen, Slot::States],
        });
        slots.extend((0..formula.results.len()).map(Slot::Result));
        let mut add = |slot| slots.extend((!slots.contains(&slot)).then_some(slot));
        for (number, term) in formula.terms.iter().enumerate() {
            match (term.work, term.phase) {
                (Work::Operand(port), Phase::First) => add(Slot::Scalar(port)),
                (Work::Operand(port) | Work::LookUp(port, _), _) => add(Slot::Elements(port)),
                (Work::Size(..), _) => add(Slot::Size(number)),
                (Work::Total(..), Phase::Line) => {
                    [Slot::TotalsIn(number), Slot::TotalsOut(number)].into_iter().for_each(&mut add)
                }
                (Work::Product(product), _) => {
                    let values = product.uniform.map_or(Slot::Elements(product.matrix), Slot::Scalar);
                    let pattern = [Slot::Offsets(product.matrix), Slot::Cols(product.matrix)];
                    pattern
                        .into_iter()
                        .chain([values, Slot::Elements(product.x), Slot::Product(number)])
                        .for_each(&mut add);
                }
                _ => {}
            }
        }
        Self(slots)
    }

    pub fn offset(&self, slot: Slot) -> usize {
        self.0.iter().position(|&other| other == slot).expect("every slot is listed") * ScalarArgument::BYTES
    }

    pub fn ending_offset(&self) -> usize {
        self.0.len() * ScalarArgument::BYTES
    }

    pub fn bytes(&self, formula: &Formula) -> usize {
        self.ending_offset() + if formula.ends_passes { LastKernelArgs::BYTES } else { 0 }
    }
}

/// Whether one kernel can take this formula.
pub(in super::super) fn fits(formula: &Formula) -> bool {
    const MOST_SLOTS_A_TERM: usize = 6;
    let totals = formula.terms.iter().filter(|term| matches!(term.work, Work::Total(..)));
    // Nearly all are too short to need their slots listed.
    let is_short = MOST_SLOTS_A_TERM * (formula.terms.len() + 1) + formula.results.len() <= MOST_SLOTS;
    totals.count() <= MOST_TOTALS && (is_short || Slots::of(formula).0.len() <= MOST_SLOTS)
}
