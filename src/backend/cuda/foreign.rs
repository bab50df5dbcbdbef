//! Device memory that passes between an executor and the application's own cudarc code.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::{CudaSlice, CudaStream, DevicePtr};

use super::driver::{Current, Event, call};
use super::{Cuda, Gpu};
use crate::backend::Pool;
use crate::data::{DeviceMemory, Element, Owner, Value};
use crate::error::{Cause, Result};

/// An event on one of the application's streams, which marks the work queued there so far.
pub(crate) struct Fence {
    gpu: Arc<Gpu>,
    event: Event,
}

impl Fence {
    fn after(gpu: &Arc<Gpu>, stream: &CudaStream) -> Result<Self> {
        let _current = gpu.enter()?;
        let event = Event::new(false)?;
        // SAFETY: both are live, and of this context.
        unsafe { call!(cuEventRecord(event.0, stream.cu_stream())) }?;
        Ok(Self { gpu: gpu.clone(), event })
    }

    /// Blocks until that work is done.
    pub fn wait(&self) -> Result<()> {
        let _current = self.gpu.enter()?;
        let _slow = self.gpu.traffic.mark_slow();
        self.event.synchronize()
    }
}

struct Adopted<O> {
    gpu: Arc<Gpu>,
    address: u64,
    owner: Option<O>,
}

impl<O: Send + Sync + 'static> DeviceMemory for Adopted<O> {
    fn address(&self) -> u64 {
        self.address
    }
}

impl<O> Drop for Adopted<O> {
    /// cudarc frees on whichever thread this is, without making the context current.
    fn drop(&mut self) {
        let _current = self.gpu.enter();
        self.owner = None;
    }
}

impl Cuda {
    /// Whether work can be ordered against this stream of the application's.
    pub fn check_stream(&self, stream: &CudaStream) -> Result<()> {
        /// `CU_STREAM_PER_THREAD`. A task may move between threads, and one thread cannot wait for another's.
        const PER_THREAD: usize = 2;
        let objection = if !self.gpu.owns(stream.context()) {
            "the stream or buffer belongs to another CUDA context than the executor's"
        } else if stream.cu_stream().addr() == PER_THREAD {
            "the stream or buffer is on CUDA's per-thread stream, which is another stream on each thread; use one from \
            `CudaContext::new_stream`, or make candle's device with `Device::new_cuda_with_stream`"
        } else {
            self.gpu.traffic.is_shared.store(true, Relaxed);
            return Ok(());
        };
        Err(Cause::Invalid(objection.into()).into())
    }

    /// Takes over the slice as device memory, which runs may read once the fence has passed.
    pub fn adopt<T: Element>(
        &self,
        slice: CudaSlice<T>,
        stream: &CudaStream,
    ) -> Result<(Arc<dyn DeviceMemory>, Fence)> {
        self.check_stream(stream)?;
        self.check_stream(slice.stream())?;
        let _current = self.gpu.enter()?;
        // With event tracking on, this makes the stream wait for the slice's last writer.
        let (address, reading) = slice.device_ptr(stream);
        drop(reading);
        // The slice was allocated in the order of its own stream, which may be another.
        let allocated = Fence::after(&self.gpu, slice.stream())?;
        // SAFETY: both are live, and of this context.
        unsafe { call!(cuStreamWaitEvent(stream.cu_stream(), allocated.event.0, 0)) }?;
        self.adopt_ptr(address, slice, stream)
    }

    /// As `adopt`, for memory that lasts as long as `owner` does.
    pub fn adopt_ptr(
        &self,
        address: u64,
        owner: impl Send + Sync + 'static,
        stream: &CudaStream,
    ) -> Result<(Arc<dyn DeviceMemory>, Fence)> {
        self.check_stream(stream)?;
        if !address.is_multiple_of(16) {
            return Err(Cause::Invalid("the buffer is not aligned to 16 bytes".into()).into());
        }
        let fence = Fence::after(&self.gpu, stream)?;
        Ok((Arc::new(Adopted { gpu: self.gpu.clone(), address, owner: Some(owner) }), fence))
    }

    /// Keeps `value` until `stream` has done the work that is queued on it now. It does not wait.
    pub fn keep_for(&self, stream: &CudaStream, value: Value) {
        match Fence::after(&self.gpu, stream) {
            Ok(fence) => self.threads.spawn(Pool::Waiting, move || _ = (fence.wait(), value)),
            // With no way to tell when the stream is done, the memory can never be reused.
            Err(_) => std::mem::forget(value),
        }
    }
}

/// An array's device memory as a read-only [`CudaSlice`], from [`Array::lend`](crate::Array::lend).
///
/// Use it on the stream that it was lent to. After it is dropped, the memory is kept until that stream has done the work
/// that was queued by then. Dropping does not wait.
pub struct Lent<T> {
    slice: ManuallyDrop<CudaSlice<T>>,
    value: Value,
    owner: Arc<dyn Owner>,
}

impl<T: Element> Lent<T> {
    /// `value` must be an array of `T`s.
    pub(crate) fn new(value: Value, stream: &Arc<CudaStream>) -> Result<Self> {
        let resident = value.resident().ok_or(Cause::Invalid("the array is on the host; upload it first".into()))?;
        let (address, owner) = (resident.parts[0].address(), resident.owner.clone());
        owner.check_stream(stream)?;
        // SAFETY: the stream keeps its context alive. The address holds this many initialised elements for as long as
        // `value` lives, and the slice is never dropped, so cudarc never frees it. Only shared references are given out.
        let slice = unsafe {
            let _current = Current::enter(stream.context().cu_ctx())?;
            ManuallyDrop::new(stream.upgrade_device_ptr(address, value.len()))
        };
        Ok(Self { slice, value, owner })
    }
}

impl<T> Deref for Lent<T> {
    type Target = CudaSlice<T>;

    fn deref(&self) -> &CudaSlice<T> {
        &self.slice
    }
}

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        let stream = self.slice.stream().clone();
        // SAFETY: the stream keeps its context alive, and the slice is not used again. Leaking it frees its events, and
        // leaves the memory alone.
        unsafe {
            let _current = Current::enter(stream.context().cu_ctx());
            ManuallyDrop::take(&mut self.slice).leak();
        }
        self.owner.keep_for(&stream, self.value.clone());
    }
}

impl<T> fmt::Debug for Lent<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lent").field(&self.value).finish()
    }
}
