//! Reading what a run on a GPU published.

use super::{Lowered, Tasks};
use crate::abi;
use crate::error::{Error, Excess, Fault};
use crate::launch::{Buffer, Length, Pointer};

/// Why a run ended without its results.
#[derive(Debug, PartialEq)]
pub(crate) enum Halt {
    Failed(Error),
    /// A reservation was too small.
    NoRoom,
}

/// A run's lowering, and a function that reads each word of its mailbox.
pub(crate) struct Published<'a, W> {
    pub lowered: &'a Lowered,
    pub word: W,
}

impl<W: Fn(usize) -> u32> Published<'_, W> {
    /// `None` for a length counted inside a body, since those are not published.
    fn try_len(&self, len: Length) -> Option<usize> {
        match len {
            Length::Known(len) => Some(len),
            Length::Counted(Pointer { buffer: Buffer::Lengths, offset, .. }) => Some((self.word)(offset / 4) as usize),
            Length::Counted(_) => None,
        }
    }

    /// The length of an output.
    pub fn len(&self, len: Length) -> usize {
        self.try_len(len).expect("an output's length is published")
    }

    fn report(&self, at: Pointer) -> u64 {
        let first = self.lowered.first_report_word() + at.offset / 4;
        u64::from((self.word)(first + 1)) << 32 | u64::from((self.word)(first))
    }

    /// The most entries that each reservation was asked to hold.
    pub fn needs(&self) -> Vec<u64> {
        self.lowered.reports.reservations.iter().map(|reservation| self.report(reservation.need)).collect()
    }

    /// Whether a loop has paused. Check this before any failure: the loop may yet fail in a way that outranks it.
    pub fn is_paused(&self, work: &Tasks) -> bool {
        work.has_loops && (self.word)(abi::PAUSED_WORD as usize) != 0
    }

    /// What the run's failure word records, if anything. `excess` reads what a failed run wrote ahead of that word.
    pub fn halt(&self, work: &Tasks, published: u64, excess: impl FnOnce() -> Option<Excess>) -> Option<Halt> {
        const SUCCESS: u64 = 1 << 63;
        let unknown =
            || Halt::Failed(Error::Internal(format!("a kernel published the unknown failure {:#x}", !published)));
        (published != SUCCESS).then(|| self.decode(work, self.lowered, !published, excess()).unwrap_or_else(unknown))
    }

    fn decode(&self, work: &Tasks, level: &Lowered, failure: u64, excess: Option<Excess>) -> Option<Halt> {
        let (entry, code) = ((failure >> abi::FAILURE_ENTRY_SHIFT) as u32, u32::from(failure as u8));
        let task = || level.task_of_order.get((failure >> abi::FAILURE_ORDER_SHIFT) as usize).copied();
        match code {
            abi::HALT_NO_ROOM => Some(Halt::NoRoom),
            abi::HALT_IN_BODY => {
                let (_, body) = level.bodies_of(task()?).find(|(_, body)| self.report(body.report) != 0)?;
                let pass = self.report(body.report.plus(size_of::<u64>())) as u32;
                Some(match self.decode(&body.routine.work, &body.lowered, !self.report(body.report), excess)? {
                    Halt::Failed(error) if body.fails_in_a_pass => Halt::Failed(error.in_pass(pass)),
                    halt => halt,
                })
            }
            _ => {
                let task = work.tasks.get(task()?)?;
                let is_outermost = std::ptr::eq(level, self.lowered);
                let len_of = |len: Length| if is_outermost { self.try_len(len) } else { len.known() };
                let operands = task.inputs.iter().map(|&value| &level.values[value]);
                let fault = Fault::from_code(code)?;
                let cause =
                    if fault.has_limit() { fault.with(entry as usize, excess?) } else { fault.at(entry as usize) };
                Some(Halt::Failed(task.error(cause, operands.map(|operand| (operand.spec, len_of(operand.len))))))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Array;
    use crate::graph::Graph;
    use crate::launch::Target;
    use crate::plan::Program;

    #[test]
    fn a_failure_that_cannot_be_read_is_no_success() {
        let mut graph = Graph::new();
        let filled = graph.fill::<Array<u8>>(&[1], 1).unwrap();
        graph.output("filled", filled).unwrap();
        let program = Program::compile(&graph, Target::REFERENCE, 1, true).unwrap();
        let published = Published { lowered: &program.at_bounds, word: |_| 0 };
        let read = |order: u64, code: u32| match published.halt(
            &program.work,
            !(order << abi::FAILURE_ORDER_SHIFT | u64::from(code)),
            || None,
        ) {
            Some(Halt::Failed(error)) => error,
            other => panic!("{other:?}"),
        };
        assert_eq!(published.halt(&program.work, 1 << 63, || None), None);
        assert_eq!(read(0, abi::FAULT_EMPTY).cause(), Some(&Fault::Empty.at(0)));
        assert!(matches!(read(0, abi::FAULT_OUT_OF_RANGE), Error::Internal(_)));
        assert!(matches!(read(0, 255), Error::Internal(_)));
        assert!(matches!(read(1, abi::FAULT_EMPTY), Error::Internal(_)));
    }
}
