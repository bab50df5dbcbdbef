//! The memory that one run reads and writes: where its inputs go, and how its outputs come back.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::Cuda;
use super::driver::{Stream, call};
use super::host_path::HostPath;
use super::memory::{Block, block_size};
use super::transfer::{Staging, StagingSize};
use crate::backend::{Caller, Job, Leases};
use crate::data::{Column, Contents, DevicePart, Lease, Owner, Resident, Spec, Value};
use crate::error::Result;
use crate::kernels::Fetched;
use crate::launch::{Buffer, DeviceValue, Length, Pointer};
use crate::plan::Storage;

/// Pinned memory has one address for the host and the device.
fn pinned(address: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// One run's uploads and results on the device. Its job holds the inputs that were there already.
pub(super) struct Binding {
    /// The uploaded parts, by input index. Inputs that need no upload have an empty entry or none.
    uploaded: Vec<SmallVec<[DevicePart; 3]>>,
    results: SmallVec<[Arc<Block>; 2]>,
    staging: Option<Staging>,
    /// The pinned destination of the only output, on [`HostPath::Fetched`].
    fetched: Option<Block>,
    /// The pinned twin of the block that has all the uploads, on [`HostPath::Pushed`].
    pushed: Option<Block>,
    /// An empty lease, kept to take further leases from the device's ledger.
    ledger: Lease,
}

impl Binding {
    /// Allocates the job's memory, or returns `None` if that would block an async worker. Launches nothing.
    pub fn allocate(
        cuda: &Cuda,
        job: &Job,
        path: HostPath,
        leases: &mut Leases,
        caller: Caller,
    ) -> Result<Option<Self>> {
        let (count, bytes) = match path {
            HostPath::None | HostPath::Mapped => (0, 0),
            HostPath::Fetched(bytes) | HostPath::Pushed(bytes) => (1, bytes),
            HostPath::Staged(_) if caller == Caller::AsyncWorker => return Ok(None),
            HostPath::Staged(staging) => (staging.blocks, staging.block_bytes),
        };
        let is_mapped = matches!(path, HostPath::Mapped);
        let is_pushed = matches!(path, HostPath::Pushed(_));
        let uploads: SmallVec<[_; 4]> = match is_pushed {
            true => smallvec![(bytes, false)],
            false => job.uploads().map(|(_, value)| (value.spec().packed_bytes(), is_mapped)).collect(),
        };
        let all_pinned = is_mapped && job.delivers_to_host();
        let results = job.lowered.results.iter().map(|result| (result.bytes, all_pinned || result.is_for_host));
        let mut blocks = SmallVec::<[_; 4]>::new();
        for (bytes, is_pinned) in uploads.into_iter().chain(results).chain(std::iter::repeat_n((bytes, true), count)) {
            let Some(block) = if is_pinned { &cuda.pinned } else { &cuda.device }.take(bytes, caller)? else {
                return Ok(None);
            };
            blocks.push((block, is_pinned));
        }

        let mut blocks = blocks.into_iter().map(|(mut block, is_pinned)| {
            block.charge_to(if is_pinned { &mut leases.pinned } else { &mut leases.device });
            block
        });
        let mut next_block = || Arc::new(blocks.next().expect("the uploads' blocks come first"));
        let (shared, mut first, mut uploaded) = (is_pushed.then(&mut next_block), 0, Vec::new());
        for (input, value) in job.uploads() {
            let (block, (starts, bytes)) = (shared.clone().unwrap_or_else(&mut next_block), value.spec().packed());
            uploaded.resize_with(input, SmallVec::new);
            uploaded
                .push(starts.iter().map(|start| DevicePart { memory: block.clone(), offset: first + start }).collect());
            first += if is_pushed { block_size(bytes) } else { 0 };
        }
        let results = blocks.by_ref().take(job.lowered.results.len()).map(Arc::new).collect();
        let (staging, fetched, pushed) = match path {
            HostPath::Staged(_) => (Some(Staging::new(blocks, cuda.gpu.clone(), cuda.threads.clone())?), None, None),
            HostPath::Pushed(_) => (None, None, blocks.next()),
            _ => (None, blocks.next(), None),
        };
        Ok(Some(Self { uploaded, results, staging, fetched, pushed, ledger: leases.device.split(0) }))
    }

    /// Gives back the staging blocks of a run that has paused. Returns their size if its outputs will need them.
    pub fn release_staging(&mut self, job: &Job) -> Option<StagingSize> {
        self.staging.take().filter(|_| job.downloads().next().is_some()).map(|staging| staging.size())
    }

    /// Allocates the staging blocks again, for a run that resumes. Blocks.
    pub fn restore_staging(&mut self, cuda: &Cuda, size: StagingSize, lease: &mut Lease) -> Result<()> {
        let taken = (0..size.blocks).filter_map(|_| cuda.pinned.take(size.block_bytes, Caller::OwnThread).transpose());
        let mut blocks = taken.collect::<Result<Vec<_>>>()?;
        blocks.iter_mut().for_each(|block| block.charge_to(lease));
        self.staging = Some(Staging::new(blocks.into_iter(), cuda.gpu.clone(), cuda.threads.clone())?);
        Ok(())
    }

    /// Copies the host inputs to where kernels on `stream` can read them.
    pub fn upload(&mut self, job: &Job, stream: &Stream) -> Result<()> {
        let arrays = job.uploads().flat_map(|(input, value)| {
            value.columns().iter().map(Column::bytes).zip(self.uploaded[input].iter().map(DevicePart::address))
        });
        // SAFETY: `allocate` sized the blocks for these columns, and this run alone has them until it has ended. Unless
        // they are staged or pushed they are in pinned memory.
        unsafe {
            match (&mut self.staging, &self.pushed) {
                (Some(staging), _) => staging.upload(&Vec::from_iter(arrays), stream)?,
                (_, Some(twin)) => {
                    let mut arrays = arrays.peekable();
                    let (first, mut end) = (arrays.peek().expect("there are uploads").1, 0);
                    for (bytes, address) in arrays {
                        pinned(twin.address + address - first).copy_from(bytes.as_ptr(), bytes.len());
                        end = (address - first) as usize + bytes.len();
                    }
                    call!(cuMemcpyHtoDAsync_v2(first, twin.host_pointer().cast(), end, stream.0))?;
                }
                _ => arrays.for_each(|(bytes, address)| pinned(address).copy_from(bytes.as_ptr(), bytes.len())),
            }
        }
        Ok(())
    }

    /// The copies for the fetch kernel, or `None` unless the run is on [`HostPath::Fetched`].
    pub fn fetches(&self, job: &Job) -> Option<[Fetched; 3]> {
        let (block, value) = (self.fetched.as_ref()?, job.output_values().next()?);
        let Length::Known(len) = value.len else { unreachable!("no kernel counts anything") };
        let spec = value.spec.with_capacity(len);
        let mut fetches = [Fetched::default(); 3];
        for (index, ((dtype, count), start)) in spec.parts().into_iter().zip(spec.packed().0).enumerate() {
            let (from, to) = (self.part(job, value.parts[index]).address(), block.address + start as u64);
            fetches[index] = Fetched { from, to, bytes: (count * dtype.size()) as u32 };
        }
        Some(fetches)
    }

    pub fn results(&self) -> impl Iterator<Item = &Block> {
        self.results.iter().map(|block| &**block)
    }

    /// One of an input's arrays, unless it is a scalar that goes in the arguments.
    pub fn input<'a>(&'a self, job: &'a Job, input: usize, part: usize) -> Option<&'a DevicePart> {
        job.inputs[input].resident().map(|resident| &resident.parts).or(self.uploaded.get(input))?.get(part)
    }

    pub fn result(&self, index: usize) -> u64 {
        self.results[index].address
    }

    /// Whether delivering the outputs waits for copies.
    pub fn delivery_blocks(&self, job: &Job) -> bool {
        self.staging.is_some() && job.downloads().next().is_some()
    }

    /// Wraps an output as a device-resident value. `spec` has its final size.
    pub fn resident(&self, job: &Job, value: &DeviceValue, spec: Spec, owner: Arc<dyn Owner>) -> Value {
        let parts = value.parts.iter().map(|&pointer| self.part(job, pointer)).collect();
        Value::new(spec, Contents::Device(Resident { parts, owner }))
    }

    /// Copies a resident output to a block that just fits it, if the budget has room. Blocks.
    pub fn copied_out(&self, cuda: &Cuda, resident: Value, stream: &Stream) -> Result<Value> {
        let (spec, Some(Resident { parts, owner })) = (*resident.spec(), resident.resident()) else {
            return Ok(resident);
        };
        let (starts, bytes) = spec.packed();
        let Some(mut lease) = self.ledger.another(block_size(bytes), cuda.settings.budget.device) else {
            return Ok(resident);
        };
        let Ok(Some(mut block)) = cuda.device.take(bytes, Caller::OwnThread) else { return Ok(resident) };
        block.charge_to(&mut lease);
        let block = Arc::new(block);
        let copies: SmallVec<_> =
            starts.into_iter().map(|offset| DevicePart { memory: block.clone(), offset }).collect();
        for ((from, to), (dtype, count)) in parts.iter().zip(&copies).zip(spec.parts()) {
            // SAFETY: both hold this many elements, and last until the stream has been waited for.
            unsafe {
                call!(cuMemcpyDtoDAsync_v2(DevicePart::address(to), from.address(), count * dtype.size(), stream.0))
            }?;
        }
        stream.synchronize()?;
        Ok(Value::new(spec, Contents::Device(Resident { parts: copies, owner: owner.clone() })))
    }

    /// Copies an output to the host. `spec` has its final size, and the run must be done.
    pub fn download(
        &mut self,
        job: &Job,
        value: &DeviceValue,
        spec: Spec,
        spare: Option<Value>,
        stream: &Stream,
    ) -> Result<Value> {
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
            match self.staging.as_mut().filter(|_| !job.is_written_to_host(value)) {
                Some(staging) => staging.download(arrays.collect(), stream)?,
                None => arrays.for_each(|(bytes, address)| bytes.as_mut_ptr().copy_from(pinned(address), bytes.len())),
            }
        }
        Ok(Value::new(spec, Contents::Host(columns)))
    }

    fn part(&self, job: &Job, pointer: Pointer) -> DevicePart {
        let mut part = match pointer.buffer {
            Buffer::Input { input, part } => {
                self.input(job, input, part).expect("an output's scalar is uploaded").clone()
            }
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
