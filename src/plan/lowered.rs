//! A program at one set of input sizes: every buffer's size and place, and every launch.

use smallvec::SmallVec;

use super::layout::{Layout, Lifetime};
use super::{Few, Schedule, Task, Tasks};
use crate::abi;
use crate::data::Spec;
use crate::error::{Cause, Error, Fault, Result, catch_panic};
use crate::launch::{Buffer, Demands, DeviceValue, Launch, Length, LoweredNode, Lowering, Pointer, Target};

/// The bytes of the three parts of an instance's workspace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Footprint {
    pub control: usize,
    pub states: usize,
    pub arena: usize,
}

impl Footprint {
    pub fn bytes(self) -> usize {
        self.control + self.states + self.arena
    }

    pub fn max(self, other: Self) -> Self {
        Self {
            control: self.control.max(other.control),
            states: self.states.max(other.states),
            arena: self.arena.max(other.arena),
        }
    }
}

/// Where a [`Buffer::Made`] lives.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Storage {
    Arena {
        offset: usize,
    },
    /// In the run's allocation of this index, which outputs keep.
    Result(usize),
}

#[derive(Debug)]
pub(crate) struct Lowered {
    pub values: Vec<DeviceValue>,
    /// Each task's launches, whose arguments start with a `Step` unless the kernel is a user's.
    pub launches: Vec<Vec<Launch>>,
    pub launch_count: usize,
    pub storage: Few<Storage>,
    /// The sizes of the allocations that outputs keep.
    pub results: Few<usize>,
    pub footprint: Footprint,
    pub length_words: usize,
    /// The task that each order of failure belongs to.
    task_of_order: Few<usize>,
}

impl Lowered {
    /// The workspace and the results.
    pub fn bytes(&self) -> usize {
        self.footprint.bytes() + self.results.iter().sum::<usize>()
    }

    /// Whether it was lowered for inputs of just these sizes.
    pub fn is_for(&self, inputs: &[Spec]) -> bool {
        inputs.iter().zip(&self.values).all(|(input, lowered)| {
            lowered.len == Length::Known(input.capacity) && lowered.spec.with_capacity(input.capacity) == *input
        })
    }

    /// Where [`Buffer::Counters`] starts in the control block.
    pub fn counters_offset(&self) -> usize {
        counters_offset(self.length_words)
    }

    /// The failure that a published word records, if any.
    pub fn failure(&self, work: &Tasks, published: u64) -> Option<Error> {
        const SUCCESS: u64 = 1 << 63;
        let failure = !published;
        let decoded = || {
            let task = *self.task_of_order.get((failure >> abi::FAILURE_ORDER_SHIFT) as usize)?;
            let (entry, code) = ((failure >> abi::FAILURE_ENTRY_SHIFT) as u32, failure as u8);
            Some(work.tasks[task].error(Fault::from_code(code.into())?.at(entry as usize)))
        };
        let unknown = || Error::Internal(format!("a kernel published the unknown failure {failure:#x}"));
        (published != SUCCESS).then(|| decoded().unwrap_or_else(unknown))
    }
}

fn counters_offset(length_words: usize) -> usize {
    abi::CONTROL_HEADER_BYTES as usize + length_words.next_multiple_of(2) * size_of::<u32>()
}

/// What the ops asked for, before the schedule and the layout have their say.
pub(super) struct Draft {
    pub values: Vec<DeviceValue>,
    pub launches: Vec<Vec<Launch>>,
    pub demands: Demands,
    /// The task that made each buffer.
    makers: Few<usize>,
}

impl Task {
    pub fn error(&self, cause: Cause) -> Error {
        self.operation.error_of_part(&cause).unwrap_or_else(|| Error::at(&self.label, cause))
    }

    fn lower(&self, operands: &[DeviceValue], target: Target, demands: &mut Demands) -> Result<LoweredNode, Cause> {
        let specs: SmallVec<[_; 4]> = operands.iter().map(|operand| operand.spec).collect();
        let specs = self.operation.infer_again(&specs, &self.output_types)?;
        let mut node = Lowering::new(target, operands, &specs, demands);
        catch_panic(|| self.operation.lower(&mut node)).map_err(Cause::Panicked)?;
        node.finish()
    }
}

impl Tasks {
    /// `inputs` gives each one's spec, and its length within that capacity.
    pub(super) fn lower(&self, inputs: impl Iterator<Item = (Spec, usize)>, target: Target) -> Result<Draft> {
        let bound = |(input, (spec, len)): (usize, (Spec, usize))| DeviceValue {
            spec,
            parts: (0..spec.parts().len()).map(|part| Pointer::from(Buffer::Input { input, part })).collect(),
            len: Length::Known(len),
        };
        let (task_count, value_count) = (self.tasks.len(), self.tasks.last().map_or(0, |task| task.outputs.end));
        let mut draft = Draft {
            values: Vec::with_capacity(value_count),
            launches: Vec::with_capacity(task_count),
            demands: Demands { buffers: Vec::with_capacity(task_count + value_count), ..Demands::default() },
            makers: Few::with_capacity(task_count + value_count),
        };
        draft.values.extend(inputs.enumerate().map(bound));
        for (index, task) in self.tasks.iter().enumerate() {
            let operands: SmallVec<[_; 4]> = task.inputs.iter().map(|&value| draft.values[value].clone()).collect();
            let lowered = task.lower(&operands, target, &mut draft.demands);
            let (results, launches) = lowered.map_err(|cause| Error::at(&task.label, cause))?;
            draft.values.extend(results);
            draft.launches.push(launches);
            draft.makers.resize(draft.demands.buffers.len(), index);
        }
        Ok(draft)
    }
}

impl Draft {
    /// Each task's time, roughly, in nanoseconds: a few microseconds a launch, and a pass over its data in each.
    pub fn costs(&self, work: &Tasks) -> Vec<u64> {
        let cost = |(task, launches): (&Task, &Vec<Launch>)| {
            let values = task.inputs.iter().copied().chain(task.outputs.clone());
            let bytes: usize = values.map(|value| self.values[value].spec.packed().1).sum();
            (launches.len() * (3000 + bytes / 2000)) as u64
        };
        work.tasks.iter().zip(&self.launches).map(cost).collect()
    }

    pub fn lifetimes(&self, work: &Tasks) -> Vec<Lifetime> {
        let made = |(&maker, &bytes)| Lifetime { maker, users: vec![maker], escapes: false, bytes };
        let mut lifetimes: Vec<_> = self.makers.iter().zip(&self.demands.buffers).map(made).collect();
        let buffers_of = |value: usize| {
            self.values[value].parts.iter().filter_map(|part| match part.buffer {
                Buffer::Made(buffer) => Some(buffer),
                _ => None,
            })
        };
        for (index, task) in work.tasks.iter().enumerate() {
            task.inputs
                .iter()
                .flat_map(|&value| buffers_of(value))
                .for_each(|buffer| lifetimes[buffer].users.push(index));
        }
        work.outputs
            .iter()
            .flat_map(|output| buffers_of(output.value))
            .for_each(|buffer| lifetimes[buffer].escapes = true);
        lifetimes
    }

    pub fn finish(mut self, work: &Tasks, schedule: &Schedule, layout: &Layout) -> Lowered {
        let (offsets, arena) = layout.place(&self.demands.buffers);
        let mut results = Few::new();
        let stored = |(offset, &bytes): (Option<usize>, _)| match offset {
            Some(offset) => Storage::Arena { offset },
            None => {
                results.push(bytes);
                Storage::Result(results.len() - 1)
            }
        };
        let storage = offsets.into_iter().zip(&self.demands.buffers).map(stored).collect();

        let Demands { length_words, counter_words, state_bytes, .. } = self.demands;
        let control = counters_offset(length_words) + counter_words * size_of::<u32>();
        let task_of_order =
            self.add_steps(work, schedule, (control - abi::CONTROL_HEADER_BYTES as usize) / size_of::<u32>());
        let launch_count = self.launches.iter().map(Vec::len).sum();
        let aligned = |bytes: usize| if launch_count > 0 { bytes.next_multiple_of(abi::ALIGNMENT as usize) } else { 0 };
        let footprint = Footprint { control: aligned(control), states: aligned(state_bytes), arena };
        Lowered {
            values: self.values,
            launches: self.launches,
            launch_count,
            storage,
            results,
            footprint,
            length_words,
            task_of_order,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Array;
    use crate::graph::Graph;
    use crate::plan::Program;

    #[test]
    fn a_failure_that_cannot_be_read_is_no_success() {
        let mut graph = Graph::new();
        let one = graph.constant(1);
        let filled = graph.fill::<Array<u8>>(&[1], one).unwrap();
        graph.output("filled", filled).unwrap();
        let program = Program::compile(&graph, Target::REFERENCE, 1, true).unwrap();
        let read = |order: u64, code: u32| {
            program.at_bounds.failure(&program.work, !(order << abi::FAILURE_ORDER_SHIFT | u64::from(code)))
        };
        assert_eq!(program.at_bounds.failure(&program.work, 1 << 63), None);
        assert_eq!(read(0, abi::FAULT_EMPTY).unwrap().cause(), Some(&Fault::Empty.at(0)));
        assert!(matches!(read(0, 255), Some(Error::Internal(_))));
        assert!(matches!(read(1, abi::FAULT_EMPTY), Some(Error::Internal(_))));
    }
}
