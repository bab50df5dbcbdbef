//! The memory that one run reads and writes: where its inputs go, and how its outputs come back.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Cuda;
use super::driver::Stream;
use super::memory::{Block, size_class};
use super::transfer::Staging;
use crate::backend::{Caller, Delivery, Job, Leases, Needs};
use crate::data::{Column, Contents, DevicePart, Kind, Owner, Resident, Spec, Value};
use crate::error::Result;
use crate::launch::{Buffer, DeviceValue, Pointer};
use crate::plan::Storage;

/// A run that touches no more than this works on pinned memory in place: a few trips over the bus cost less than
/// queueing copies, and the whole run stays one submission.
const MOST_MAPPED_BYTES: usize = 256 << 10;
const MOST_STAGING_BYTES: usize = 16 << 20;

/// How host data reaches one run, and leaves it.
pub(super) struct HostPath {
    /// Host data is read, and host outputs written, in pinned memory. Otherwise they are copied through `staging`.
    is_mapped: bool,
    staging: usize,
    pub needs: Needs,
}

fn holds_input(value: &DeviceValue, input: usize) -> bool {
    value.parts.iter().any(|part| matches!(part.buffer, Buffer::Input { input: held, .. } if held == input))
}

impl Job {
    fn output_values(&self) -> impl Iterator<Item = &DeviceValue> {
        self.program.work.outputs.iter().map(|output| &self.lowered.values[output.value])
    }

    fn delivers_to_host(&self) -> bool {
        matches!(self.delivery, Delivery::Host(_))
    }

    /// The inputs that must be copied off the host. Scalars go in the kernels' arguments, unless an output holds one.
    fn uploads(&self) -> impl Iterator<Item = (usize, &Value)> {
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
    pub fn of(job: &Job, pinned_budget: usize) -> Self {
        let uploads: usize = job.uploads().map(|(_, value)| size_class(value.spec().packed().1)).sum();
        let results: usize = job.lowered.results.iter().copied().map(size_class).sum();
        let to_host = job.delivers_to_host();
        if uploads == 0 && !to_host {
            return Self { is_mapped: false, staging: 0, needs: Needs { device: results, pinned: 0 } };
        }

        let outputs_hold_inputs =
            (0..job.inputs.len()).any(|input| job.output_values().any(|value| holds_input(value, input)));
        let read: usize = job.inputs.iter().map(|value| size_class(value.spec().packed().1)).sum();
        let touched = read + results + job.lowered.footprint.arena;
        if touched <= MOST_MAPPED_BYTES.min(pinned_budget) && !outputs_hold_inputs {
            let (device, pinned) = if to_host { (0, uploads + results) } else { (results, uploads) };
            return Self { is_mapped: true, staging: 0, needs: Needs { device, pinned } };
        }
        let downloads = if to_host { job.output_values().map(|value| value.spec.packed().1).sum() } else { 0 };
        let most = MOST_STAGING_BYTES.min(1 << pinned_budget.ilog2());
        let staging = (2 * uploads.max(downloads)).next_power_of_two().max(1 << 12).min(most);
        Self { is_mapped: false, staging, needs: Needs { device: uploads + results, pinned: staging } }
    }
}

/// One run's inputs and results on the device.
pub(super) struct Binding {
    /// Each input's parts. A scalar that goes in the arguments has none.
    inputs: SmallVec<[SmallVec<[DevicePart; 3]>; 4]>,
    results: SmallVec<[Arc<Block>; 2]>,
    /// The inputs that were copied from the host.
    uploads: SmallVec<[Arc<Block>; 2]>,
    staging: Option<Staging>,
}

impl Binding {
    /// Finds memory for the job, unless that would keep an async worker waiting. It starts nothing on the device.
    pub fn allocate(cuda: &Cuda, job: &Job, leases: &mut Leases, caller: Caller) -> Result<Option<Self>> {
        let path = HostPath::of(job, cuda.settings.budget.pinned);
        if path.staging > 0 && caller == Caller::AsyncWorker {
            return Ok(None);
        }
        let uploads = job.uploads().map(|(_, value)| (value.spec().packed().1, path.is_mapped));
        let results = job.lowered.results.iter().map(|&bytes| (bytes, path.is_mapped && job.delivers_to_host()));
        let staging = (path.staging > 0).then_some((path.staging, true));
        let mut blocks = SmallVec::<[_; 4]>::new();
        for (bytes, is_pinned) in uploads.chain(results).chain(staging) {
            let Some(block) = if is_pinned { &cuda.pinned } else { &cuda.device }.take(bytes, caller)? else {
                return Ok(None);
            };
            blocks.push((block, is_pinned));
        }

        let mut blocks = blocks.into_iter().map(|(mut block, is_pinned)| {
            block.charge_to(if is_pinned { &mut leases.pinned } else { &mut leases.device });
            block
        });
        let parts_of = |value: &Value| value.resident().map(|resident| resident.parts.clone()).unwrap_or_default();
        let mut inputs: SmallVec<[_; 4]> = job.inputs.iter().map(parts_of).collect();
        let mut uploads = SmallVec::new();
        for ((input, value), block) in job.uploads().zip(blocks.by_ref().map(Arc::new)) {
            let starts = value.spec().packed().0.into_iter();
            inputs[input] = starts.map(|offset| DevicePart { memory: block.clone(), offset }).collect();
            uploads.push(block);
        }
        let results = blocks.by_ref().take(job.lowered.results.len()).map(Arc::new).collect();
        let staging =
            blocks.next().map(|block| Staging::new(block, cuda.gpu.clone(), cuda.threads.clone())).transpose()?;
        Ok(Some(Self { inputs, results, uploads, staging }))
    }

    /// Copies the host inputs to where kernels on `stream` can read them.
    pub fn upload(&mut self, job: &Job, stream: &Stream) -> Result<()> {
        for ((input, value), block) in job.uploads().zip(&self.uploads) {
            for (column, part) in value.columns().iter().zip(&self.inputs[input]) {
                let bytes = column.bytes();
                // SAFETY: `allocate` sized the block for these columns, and this run alone has it.
                unsafe {
                    match &mut self.staging {
                        Some(staging) => staging.upload(bytes, part.address(), stream)?,
                        None => block.host_pointer().add(part.offset).copy_from(bytes.as_ptr(), bytes.len()),
                    }
                }
            }
        }
        Ok(())
    }

    pub fn results(&self) -> impl Iterator<Item = &Block> {
        self.results.iter().map(|block| &**block)
    }

    /// The address of one of an input's arrays, unless it is a scalar that goes in the arguments.
    pub fn input(&self, input: usize, part: usize) -> Option<u64> {
        self.inputs[input].get(part).map(DevicePart::address)
    }

    pub fn result(&self, index: usize) -> u64 {
        self.results[index].address
    }

    /// Whether delivering the outputs waits for copies.
    pub fn delivery_blocks(&self, job: &Job) -> bool {
        self.staging.is_some() && job.delivers_to_host()
    }

    /// An output of `len` entries, left on the device.
    pub fn resident(&self, job: &Job, value: &DeviceValue, len: usize, owner: Arc<dyn Owner>) -> Value {
        let parts = value.parts.iter().map(|&pointer| self.part(job, pointer)).collect();
        Value::new(value.spec.with_capacity(len), Contents::Device(Resident { parts, owner }))
    }

    /// An output of `len` entries, copied to the host. The run must be done.
    pub fn download(
        &mut self,
        job: &Job,
        value: &DeviceValue,
        len: usize,
        spare: Option<Value>,
        stream: &Stream,
    ) -> Result<Value> {
        let spec: Spec = value.spec.with_capacity(len);
        let mut spare = spare.into_iter().flat_map(Value::into_columns);
        let mut columns = SmallVec::new();
        for ((dtype, count), &pointer) in spec.parts().into_iter().zip(&value.parts) {
            let (mut column, address) = (Column::blank(dtype, count, spare.next()), self.part(job, pointer).address());
            let bytes = column.bytes_mut();
            // SAFETY: the part holds at least `count` elements, and kernels have finished writing them. Without
            // staging the path is mapped, so the part is in pinned memory.
            unsafe {
                match &mut self.staging {
                    Some(staging) => staging.download(address, bytes, stream)?,
                    None => {
                        bytes.as_mut_ptr().copy_from(std::ptr::with_exposed_provenance(address as usize), bytes.len())
                    }
                }
            }
            columns.push(column);
        }
        Ok(Value::new(spec, Contents::Host(columns)))
    }

    fn part(&self, job: &Job, pointer: Pointer) -> DevicePart {
        let mut part = match pointer.buffer {
            Buffer::Input { input, part } => self.inputs[input][part].clone(),
            Buffer::Made(buffer) => match job.lowered.storage[buffer] {
                Storage::Result(index) => DevicePart { memory: self.results[index].clone(), offset: 0 },
                Storage::Arena { .. } => unreachable!("what an output holds is never in the arena"),
            },
            other => unreachable!("no value is in {other:?}"),
        };
        part.offset += pointer.offset;
        part
    }
}
