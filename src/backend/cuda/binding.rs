//! The memory that one run reads and writes: where its inputs go, and how its outputs come back.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Cuda;
use super::driver::Stream;
use super::host_path::HostPath;
use super::memory::Block;
use super::transfer::Staging;
use crate::backend::{Caller, Job, Leases};
use crate::data::{Column, Contents, DevicePart, Owner, Resident, Spec, Value};
use crate::error::Result;
use crate::kernels::Fetched;
use crate::launch::{Buffer, DeviceValue, Length, Pointer};
use crate::plan::Storage;

/// Pinned memory has one address for the host and the device.
fn pinned(address: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// One run's inputs and results on the device.
pub(super) struct Binding {
    /// Each input's parts. A scalar that goes in the arguments has none.
    inputs: SmallVec<[SmallVec<[DevicePart; 3]>; 4]>,
    results: SmallVec<[Arc<Block>; 2]>,
    staging: Option<Staging>,
    /// Where the only output is fetched to.
    fetched: Option<Block>,
}

impl Binding {
    /// Finds memory for the job, unless that would keep an async worker waiting. It starts nothing on the device.
    pub fn allocate(
        cuda: &Cuda,
        job: &Job,
        path: HostPath,
        leases: &mut Leases,
        caller: Caller,
    ) -> Result<Option<Self>> {
        let (count, bytes) = match path {
            HostPath::None | HostPath::Mapped => (0, 0),
            HostPath::Fetched(bytes) => (1, bytes),
            HostPath::Staged(_) if caller == Caller::AsyncWorker => return Ok(None),
            HostPath::Staged(staging) => (staging.blocks, staging.block_bytes),
        };
        let is_mapped = matches!(path, HostPath::Mapped);
        let uploads = job.uploads().map(|(_, value)| (value.spec().packed().1, is_mapped));
        let results = job.lowered.results.iter().map(|&bytes| (bytes, is_mapped && job.delivers_to_host()));
        let mut blocks = SmallVec::<[_; 4]>::new();
        for (bytes, is_pinned) in uploads.chain(results).chain(std::iter::repeat_n((bytes, true), count)) {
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
        for ((input, value), block) in job.uploads().zip(blocks.by_ref().map(Arc::new)) {
            let starts = value.spec().packed().0.into_iter();
            inputs[input] = starts.map(|offset| DevicePart { memory: block.clone(), offset }).collect();
        }
        let results = blocks.by_ref().take(job.lowered.results.len()).map(Arc::new).collect();
        let (staging, fetched) = match path {
            HostPath::Staged(_) => (Some(Staging::new(blocks, cuda.gpu.clone(), cuda.threads.clone())?), None),
            _ => (None, blocks.next()),
        };
        Ok(Some(Self { inputs, results, staging, fetched }))
    }

    /// Copies the host inputs to where kernels on `stream` can read them.
    pub fn upload(&mut self, job: &Job, stream: &Stream) -> Result<()> {
        let arrays = job.uploads().flat_map(|(input, value)| {
            value.columns().iter().map(Column::bytes).zip(self.inputs[input].iter().map(DevicePart::address))
        });
        // SAFETY: `allocate` sized the blocks for these columns, and this run alone has them. Without staging they are
        // in pinned memory.
        unsafe {
            match &mut self.staging {
                Some(staging) => staging.upload(&Vec::from_iter(arrays), stream)?,
                None => arrays.for_each(|(bytes, address)| pinned(address).copy_from(bytes.as_ptr(), bytes.len())),
            }
        }
        Ok(())
    }

    /// The copies that fetch the only output, unless it comes another way.
    pub fn fetches(&self, job: &Job) -> Option<[Fetched; 3]> {
        let (block, value) = (self.fetched.as_ref()?, job.output_values().next()?);
        let Length::Known(len) = value.len else { unreachable!("no kernel counts anything") };
        let (spec, mut fetches) = (value.spec.with_capacity(len), [Fetched::default(); 3]);
        for (index, ((dtype, count), start)) in spec.parts().into_iter().zip(spec.packed().0).enumerate() {
            let (from, to) = (self.part(job, value.parts[index]).address(), block.address + start as u64);
            fetches[index] = Fetched { from, to, bytes: (count * dtype.size()) as u32 };
        }
        Some(fetches)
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
        let mut columns: SmallVec<_> =
            spec.parts().into_iter().map(|(dtype, count)| Column::blank(dtype, count, spare.next())).collect();
        let addresses: SmallVec<[_; 3]> = match self.fetches(job) {
            Some(fetches) => fetches.iter().map(|fetch| fetch.to).collect(),
            None => value.parts.iter().map(|&pointer| self.part(job, pointer).address()).collect(),
        };
        let arrays = columns.iter_mut().map(Column::bytes_mut).zip(addresses);
        // SAFETY: each part holds at least its column's elements, and kernels have finished writing them. Without
        // staging they are in pinned memory.
        unsafe {
            match &mut self.staging {
                Some(staging) => staging.download(arrays.collect(), stream)?,
                None => arrays.for_each(|(bytes, address)| bytes.as_mut_ptr().copy_from(pinned(address), bytes.len())),
            }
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
