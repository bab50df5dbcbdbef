//! A program at one set of input sizes: every buffer's size and place, and every launch.

use std::sync::Arc;

use super::layout::{Fate, Lifetime};
use super::{Few, MOST_WRITTEN_TO_HOST, Routine, Task, Tasks};
use crate::abi;
use crate::data::{Kind, LineLengths, Shape, Spec};
use crate::launch::{Buffer, Demands, DeviceValue, Launch, Length, Pointer, Reports};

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

    /// Where the look-back states start.
    pub fn states_offset(self) -> usize {
        self.control
    }

    /// Where the arena starts.
    pub fn arena_offset(self) -> usize {
        self.control + self.states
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
    /// In the allocation at this index of [`Lowered::results`], which outlives the run.
    Result(usize),
}

/// An allocation that outputs own after the run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allocation {
    pub bytes: usize,
    /// Whether it is small, and only the host reads it.
    pub is_for_host: bool,
}

#[derive(Debug)]
pub(crate) struct Lowered {
    pub values: Vec<DeviceValue>,
    /// Each task's launches, whose arguments start with a `Step` unless the kernel is a user's. A body has two more
    /// lists, which follow all its tasks: the copies that hand its results on, and its last kernel.
    pub launches: Vec<Vec<Launch>>,
    /// The number of launches, including those in bodies.
    pub launch_count: usize,
    /// The bodies of all the tasks, in task order.
    pub bodies: Vec<LoweredBody>,
    pub storage: Few<Storage>,
    pub results: Few<Allocation>,
    pub footprint: Footprint,
    pub length_words: usize,
    /// Empty in a body.
    pub reports: Reports,
    /// How many of the run's reservations come before each task's.
    pub reservations_before: Few<usize>,
    /// Whether sizes tell how long each of its own ops takes on the CPU.
    pub has_predictable_time: bool,
    /// Maps a failure's order, as a kernel records it, to the task that failed.
    pub(super) task_of_order: Few<usize>,
}

/// A body, whose launches point into the scratch space of the outermost task that holds it.
#[derive(Debug)]
pub(crate) struct LoweredBody {
    pub routine: Arc<Routine>,
    pub lowered: Lowered,
    /// The index of the body's conditional node, among all those of the run.
    pub number: usize,
    /// Where the body's `BodyReport` goes.
    pub(super) report: Pointer,
    /// The body's control block, as the enclosing routine addresses it.
    pub(super) start: Pointer,
    /// Whether its errors name a pass.
    pub fails_in_a_pass: bool,
    /// Whether passes launched after the loop's end do nothing, so that the loop can be unrolled.
    pub can_overshoot: bool,
}

impl Lowered {
    /// The workspace and the results.
    pub fn bytes(&self) -> usize {
        self.footprint.bytes() + self.result_bytes()
    }

    pub fn result_bytes(&self) -> usize {
        self.results.iter().map(|result| result.bytes).sum()
    }

    /// The shapes of this routine's sparse matrices, and then of its bodies'.
    pub(super) fn matrix_shapes(&self) -> Vec<Shape> {
        let own = self.values.iter().filter(|value| value.spec.expect_sparse().is_ok()).map(|value| value.spec.shape);
        own.chain(self.bodies.iter().flat_map(|body| body.lowered.matrix_shapes())).collect()
    }

    pub fn has_bodies(&self) -> bool {
        !self.bodies.is_empty()
    }

    /// Whether it was lowered for inputs of just these sizes, and with these capacities for its reservations.
    pub fn is_for(&self, inputs: &[Spec], wanted: &[usize]) -> bool {
        let is_same = |(input, lowered): (&Spec, &DeviceValue)| {
            let spec = || Spec { is_writable: lowered.is_writable, ..lowered.outcome(|_| input.capacity) };
            lowered.len == Length::Known(input.capacity) && spec() == *input
        };
        // Comparing empty slices by `==` calls `memcmp` on a dangling pointer, which takes some CPUs 100 ns.
        inputs.iter().zip(&self.values).all(is_same) && self.reports.wanted.iter().eq(wanted)
    }

    /// Where [`Buffer::Reports`] starts among the control block's words.
    pub fn first_report_word(&self) -> usize {
        self.length_words.next_multiple_of(2)
    }

    /// The `u32`s that a run publishes: its lengths, and then its reports.
    pub fn published_words(&self) -> usize {
        published_words(self.length_words, &self.reports)
    }

    /// Where [`Buffer::Counters`] starts in the control block.
    pub fn counters_offset(&self) -> usize {
        counters_offset(self.published_words())
    }

    /// Whether each body opens after the same number of launches in both. One CUDA graph serves every run, and its
    /// conditional nodes cannot move.
    pub fn has_the_gates_of(&self, other: &Self) -> bool {
        let gates = |launches: &[Launch]| {
            let opens = |launch: &Launch| launch.opens.or(launch.guards);
            Vec::from_iter(launches.iter().enumerate().filter_map(|(place, launch)| Some((place, opens(launch)?))))
        };
        self.launches.iter().zip(&other.launches).all(|(own, other)| gates(own) == gates(other))
            && self.bodies.iter().zip(&other.bodies).all(|(own, other)| own.lowered.has_the_gates_of(&other.lowered))
    }

    /// The bodies of one task.
    pub fn bodies_of(&self, task: usize) -> impl Iterator<Item = (usize, &LoweredBody)> {
        self.launches[task].iter().filter_map(|launch| launch.opens).map(|index| (index, &self.bodies[index]))
    }
}

fn published_words(length_words: usize, reports: &Reports) -> usize {
    if reports.words == 0 { length_words } else { length_words.next_multiple_of(2) + 2 * reports.words }
}

fn counters_offset(published_words: usize) -> usize {
    abi::CONTROL_HEADER_BYTES as usize + published_words.next_multiple_of(2) * size_of::<u32>()
}

/// Inputs of these specs, each with this length within its capacity.
pub(super) fn as_inputs(inputs: impl Iterator<Item = (Spec, usize)>) -> impl Iterator<Item = DeviceValue> {
    inputs.enumerate().map(|(input, (spec, len))| {
        let parts = (0..spec.parts().len()).map(|part| Pointer::from(Buffer::Input { input, part }));
        DeviceValue {
            line_lengths: spec.line_lengths,
            is_sliced: spec.is_sliced.map(|is_sliced| Length::Known(is_sliced.into())),
            is_backed: true,
            is_writable: spec.is_writable,
            ..DeviceValue::new(spec.as_bound(), parts, Length::Known(len))
        }
    })
}

/// Inputs at their bounds. Matrices are taken to have short lines, as a run's graph can gain kernels but never sheds any.
pub(super) fn at_bounds(bounds: &[Spec]) -> impl Iterator<Item = DeviceValue> {
    let lengths = |bound: Spec| if bound.has_offsets() { LineLengths::Short } else { LineLengths::Any };
    as_inputs(bounds.iter().map(move |&bound| (Spec { line_lengths: lengths(bound), ..bound }, bound.capacity)))
}

/// What follows a routine's last kernels.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// Nothing follows a whole program, so its last kernels write to the mailbox.
    Published,
    /// A gate follows a body.
    Gated,
    /// As `Gated`, for a body that may be unrolled. In passes after the loop's end, every kernel skips.
    Overshot,
}

/// The launches and buffer sizes that the ops asked for, before the buffers have offsets or the kernels a `Step`.
pub(super) struct PartialLowering {
    pub values: Vec<DeviceValue>,
    pub launches: Vec<Vec<Launch>>,
    pub bodies: Vec<LoweredBody>,
    pub demands: Demands,
    /// The task that made each buffer.
    pub makers: Few<usize>,
    pub reservations_before: Few<usize>,
    pub has_predictable_time: bool,
}

impl PartialLowering {
    /// Each task's time, roughly, in nanoseconds: a few microseconds a launch, and a pass over its data in each.
    pub fn costs(&self, work: &Tasks) -> Vec<u64> {
        let cost = |(task, launches): (&Task, &Vec<Launch>)| {
            let values = task.inputs.iter().copied().chain(task.outputs.clone());
            let bytes: usize = values.map(|value| self.values[value].spec.packed_bytes()).sum();
            (launches.len() * (3000 + bytes / 2000)) as u64
        };
        work.tasks.iter().zip(&self.launches).map(cost).collect()
    }

    pub fn lifetimes(&self, work: &Tasks) -> Vec<Lifetime> {
        let made = |(&maker, &bytes)| Lifetime { maker, users: vec![maker], fate: Fate::Arena, bytes };
        let mut lifetimes: Vec<_> = self.makers.iter().zip(&self.demands.buffers).map(made).collect();
        let buffers_of = |value: usize| self.values[value].made_buffers();
        for (index, task) in work.tasks.iter().enumerate() {
            task.inputs
                .iter()
                .flat_map(|&value| buffers_of(value))
                .for_each(|buffer| lifetimes[buffer].users.push(index));
        }
        for output in &work.outputs {
            for buffer in buffers_of(output.value) {
                let Lifetime { fate, users, maker, .. } = &mut lifetimes[buffer];
                // A loop touches its carried arrays in every pass, so they must not live in host memory.
                let is_carried = work.tasks[*maker].is_loop() && self.values[output.value].spec.kind != Kind::Scalar;
                let is_for_host = output.on_host && users.len() == 1 && !is_carried;
                *fate = (*fate).max(if is_for_host { Fate::Host } else { Fate::Device });
            }
        }
        lifetimes
    }

    pub fn finish(mut self, routine: &Routine, ending: Ending) -> Lowered {
        let layout = &routine.layout;
        let (offsets, arena) = layout.place(&self.demands.buffers);
        let mut results = Few::new();
        let stored = |(buffer, (offset, &bytes)): (usize, (Option<usize>, _))| match offset {
            Some(offset) => Storage::Arena { offset },
            None => {
                results.push(Allocation {
                    bytes,
                    is_for_host: bytes <= MOST_WRITTEN_TO_HOST && layout.is_for_host(buffer),
                });
                Storage::Result(results.len() - 1)
            }
        };
        let storage = offsets.into_iter().zip(&self.demands.buffers).enumerate().map(stored).collect();

        let Demands { length_words, counter_words, state_bytes, .. } = self.demands;
        let published = published_words(length_words, &self.demands.reports);
        let control = counters_offset(published) + counter_words * size_of::<u32>();
        let words = (control - abi::CONTROL_HEADER_BYTES as usize) / size_of::<u32>();
        let task_of_order = self.add_steps(routine, ending, [published, words]);
        let in_bodies = self.bodies.iter().map(|body| body.lowered.launch_count);
        let launch_count = self.launches.iter().map(Vec::len).chain(in_bodies).sum();
        let aligned = |bytes: usize| if launch_count > 0 { bytes.next_multiple_of(abi::ALIGNMENT as usize) } else { 0 };
        let footprint = Footprint { control: aligned(control), states: aligned(state_bytes), arena };
        Lowered {
            values: self.values,
            launches: self.launches,
            launch_count,
            bodies: self.bodies,
            storage,
            results,
            footprint,
            length_words,
            reports: self.demands.reports,
            reservations_before: self.reservations_before,
            has_predictable_time: self.has_predictable_time,
            task_of_order,
        }
    }
}
