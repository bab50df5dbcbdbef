//! How host data reaches one run and leaves it, and the memory that this takes.

use super::memory::size_class;
use super::transfer::StagingSize;
use crate::backend::{Delivery, Job, Needs};
use crate::data::{Kind, Value};
use crate::launch::{Buffer, DeviceValue};

/// A run that touches no more than this works on pinned memory in place: a few trips over the bus cost less than
/// queueing copies, and the whole run stays one submission.
const MOST_MAPPED_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(super) enum HostPath {
    /// All the data starts and ends on the device.
    None,
    /// Kernels read host inputs, and write host outputs, in pinned memory.
    Mapped,
    /// There is nothing to compute, and one kernel writes the only output to a pinned block of this size.
    Fetched(usize),
    /// Copies go through pinned blocks.
    Staged(StagingSize),
}

fn holds_input(value: &DeviceValue, input: usize) -> bool {
    value.parts.iter().any(|part| matches!(part.buffer, Buffer::Input { input: held, .. } if held == input))
}

impl Job {
    pub(super) fn output_values(&self) -> impl Iterator<Item = &DeviceValue> {
        self.program.work.outputs.iter().map(|output| &self.lowered.values[output.value])
    }

    pub(super) fn delivers_to_host(&self) -> bool {
        matches!(self.delivery, Delivery::Host(_))
    }

    /// The inputs that must be copied off the host. Scalars go in the kernels' arguments, unless an output holds one.
    pub(super) fn uploads(&self) -> impl Iterator<Item = (usize, &Value)> {
        let is_argument = |input, value: &Value| {
            value.spec().kind == Kind::Scalar && !self.output_values().any(|output| holds_input(output, input))
        };
        self.inputs
            .iter()
            .enumerate()
            .filter(move |&(input, value)| value.resident().is_none() && !is_argument(input, value))
    }
}

impl HostPath {
    /// The path, and what the run needs with it.
    pub fn of(job: &Job, pinned_budget: usize) -> (Self, Needs) {
        let uploads: usize = job.uploads().map(|(_, value)| size_class(value.spec().packed().1)).sum();
        let results: usize = job.lowered.results.iter().copied().map(size_class).sum();
        let (to_host, most_mapped) = (job.delivers_to_host(), MOST_MAPPED_BYTES.min(pinned_budget));
        if uploads == 0 && !to_host {
            return (Self::None, Needs { device: results, pinned: 0 });
        }

        let downloads = if to_host { job.output_values().map(|value| value.spec.packed().1).sum() } else { 0 };
        let only_downloads = uploads + results + job.lowered.launch_count == 0 && job.output_values().count() == 1;
        if only_downloads && size_class(downloads) <= most_mapped {
            return (Self::Fetched(downloads), Needs { device: 0, pinned: size_class(downloads) });
        }

        let outputs_hold_inputs =
            (0..job.inputs.len()).any(|input| job.output_values().any(|value| holds_input(value, input)));
        let read: usize = job.inputs.iter().map(|value| size_class(value.spec().packed().1)).sum();
        if read + results + job.lowered.footprint.arena <= most_mapped && !outputs_hold_inputs {
            let (device, pinned) = if to_host { (0, uploads + results) } else { (results, uploads) };
            return (Self::Mapped, Needs { device, pinned });
        }
        let staging = StagingSize::of(uploads.max(downloads), pinned_budget);
        (Self::Staged(staging), Needs { device: uploads + results, pinned: staging.blocks * staging.block_bytes })
    }
}
