//! How host data reaches one run and leaves it, and the memory that this takes.

use super::memory::block_size;
use super::transfer::{LEAST_STAGING_BYTES, StagingSize};
use crate::backend::{Job, Needs};
use crate::data::{Kind, Value};
use crate::launch::{Buffer, DeviceValue};
use crate::plan::Storage;

/// A run that touches no more than this works on pinned memory in place: a few trips over the bus cost less than
/// queueing copies, and the whole run stays one submission. A loop would make those trips in every pass.
const MOST_MAPPED_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(super) enum HostPath {
    /// Nothing has to be copied.
    None,
    /// Kernels read host inputs, and write host outputs, in pinned memory.
    Mapped,
    /// There is nothing to compute, and one kernel writes the only output to a pinned block of this size.
    Fetched(usize),
    /// A few host inputs go to the device in one copy, from a pinned block of this size to another there. Nothing comes
    /// back that way, so the run needs no thread that may block.
    Pushed(usize),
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

    /// Whether kernels write all of this value straight to the host's memory, whatever the run's path.
    pub(super) fn is_written_to_host(&self, value: &DeviceValue) -> bool {
        value.parts.iter().all(|part| match part.buffer {
            Buffer::Made(buffer) => {
                matches!(self.lowered.storage[buffer], Storage::Result(index) if self.lowered.results[index].is_for_host)
            }
            _ => false,
        })
    }

    /// The outputs that must be copied to the host, because kernels do not write them there.
    pub(super) fn downloads(&self) -> impl Iterator<Item = &DeviceValue> {
        let outputs = self.program.work.outputs.iter().filter(|output| self.goes_to_host(output));
        outputs.map(|output| &self.lowered.values[output.value]).filter(|value| !self.is_written_to_host(value))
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
    /// Chooses the job's path, and returns it with the memory that the run then needs.
    pub fn of(job: &Job, pinned_budget: usize) -> (Self, Needs) {
        let uploads: usize = job.uploads().map(|(_, value)| block_size(value.spec().packed_bytes())).sum();
        let [results, written] = [false, true].map(|is_for_host| {
            let results = job.lowered.results.iter().filter(|result| result.is_for_host == is_for_host);
            results.map(|result| block_size(result.bytes)).sum::<usize>()
        });
        let has_downloads = job.downloads().next().is_some();
        if uploads == 0 && !has_downloads {
            return (Self::None, Needs { device: results, pinned: written });
        }

        let pinned_budget = pinned_budget.saturating_sub(written).max(LEAST_STAGING_BYTES);
        let to_host = job.delivers_to_host();
        let most_mapped = MOST_MAPPED_BYTES.min(pinned_budget);
        let downloads = job.downloads().map(|value| value.spec.packed_bytes()).sum();
        let only_downloads = uploads + results + job.lowered.launch_count == 0 && job.output_values().count() == 1;
        if only_downloads && block_size(downloads) <= most_mapped {
            return (Self::Fetched(downloads), Needs { device: 0, pinned: block_size(downloads) });
        }

        let outputs_hold_inputs =
            (0..job.inputs.len()).any(|input| job.output_values().any(|value| holds_input(value, input)));
        let read: usize = job.inputs.iter().map(|value| block_size(value.spec().packed_bytes())).sum();
        let is_small = read + results + job.lowered.footprint.arena <= most_mapped;
        let outputs_go_one_way = if to_host { job.program.updates.is_empty() } else { !has_downloads };
        if is_small && !job.lowered.has_bodies() && !outputs_hold_inputs && outputs_go_one_way {
            let (device, pinned) = if to_host { (0, uploads + results) } else { (results, uploads) };
            return (Self::Mapped, Needs { device, pinned: pinned + written });
        }
        let pushed = uploads.next_power_of_two();
        if pushed <= most_mapped && !has_downloads && !job.lowered.has_bodies() && !outputs_hold_inputs {
            return (Self::Pushed(pushed), Needs { device: pushed + results, pinned: pushed + written });
        }
        let staging = StagingSize::of(uploads.max(downloads), pinned_budget);
        let pinned = staging.bytes() + written;
        (Self::Staged(staging), Needs { device: uploads + results, pinned })
    }
}
