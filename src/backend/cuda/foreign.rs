//! Device memory that passes between an executor and the application's own cudarc code.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, DevicePtr};

use super::driver::{Event, call};
use super::{Cuda, Gpu};
use crate::backend::Threads;
use crate::data::{Array, DeviceMemory, Element, Value};
use crate::error::{Cause, Error, Result};

/// The work that was queued on a stream of the application's at one moment.
pub(crate) struct Fence {
    gpu: Arc<Gpu>,
    event: Event,
}

impl Fence {
    fn after(gpu: &Arc<Gpu>, stream: &CudaStream) -> Result<Self> {
        gpu.bind()?;
        let event = Event::new(false)?;
        // SAFETY: both are live, and of this context.
        unsafe { call!(cuEventRecord(event.0, stream.cu_stream())) }?;
        Ok(Self { gpu: gpu.clone(), event })
    }

    /// Blocks until that work is done.
    pub fn wait(&self) -> Result<()> {
        self.gpu.bind()?;
        self.event.synchronize()
    }
}

struct Adopted<T> {
    gpu: Arc<Gpu>,
    address: u64,
    _slice: CudaSlice<T>,
}

impl<T: Element> DeviceMemory for Adopted<T> {
    fn address(&self) -> u64 {
        self.address
    }
}

impl<T> Drop for Adopted<T> {
    /// cudarc frees on whichever thread this is, without making the context current.
    fn drop(&mut self) {
        let _ = self.gpu.bind();
    }
}

impl Cuda {
    fn check_context(&self, stream: &CudaStream) -> Result<()> {
        if self.gpu.owns(stream.context()) {
            return Ok(());
        }
        Err(Cause::Invalid("the stream or buffer belongs to another CUDA context than the executor's".into()).into())
    }

    /// The slice as a run's memory, which may be read once the fence has passed.
    pub fn adopt<T: Element>(
        &self,
        slice: CudaSlice<T>,
        stream: &CudaStream,
    ) -> Result<(Arc<dyn DeviceMemory>, Fence)> {
        self.check_context(stream)?;
        self.check_context(slice.stream())?;
        self.gpu.bind()?;
        // With event tracking on, this makes the stream wait for the slice's last writer.
        let (address, reading) = slice.device_ptr(stream);
        drop(reading);
        if address % 16 != 0 {
            return Err(Cause::Invalid("the buffer is not aligned to 16 bytes".into()).into());
        }
        // The slice was allocated in the order of its own stream, which may be another.
        let allocated = Fence::after(&self.gpu, slice.stream())?;
        // SAFETY: both are live, and of this context.
        unsafe { call!(cuStreamWaitEvent(stream.cu_stream(), allocated.event.0, 0)) }?;
        let fence = Fence::after(&self.gpu, stream)?;
        Ok((Arc::new(Adopted { gpu: self.gpu.clone(), address, _slice: slice }), fence))
    }

    pub fn lend<T: Element>(&self, array: &Array<T>, stream: &Arc<CudaStream>) -> Result<Lent<T>> {
        self.check_context(stream)?;
        let value = crate::data::Wrapper::value(array).clone();
        let address = value.resident().ok_or(Error::Internal("only resident data is lent".into()))?.parts[0].address();
        // SAFETY: the address holds this many initialised elements for as long as `value` lives, and the slice is never
        // dropped, so cudarc never frees it. Only shared references to it are given out.
        let slice = ManuallyDrop::new(unsafe { stream.upgrade_device_ptr(address, value.len()) });
        Ok(Lent { slice, value, gpu: self.gpu.clone(), threads: self.threads.clone() })
    }
}

/// An array's device memory as a read-only [`CudaSlice`], from [`Array::lend`].
///
/// Use it on the stream that it was lent to. After it is dropped, the memory is kept until that stream has done the work
/// that was queued by then. Dropping does not wait.
pub struct Lent<T> {
    slice: ManuallyDrop<CudaSlice<T>>,
    value: Value,
    gpu: Arc<Gpu>,
    threads: Arc<Threads>,
}

impl<T> Deref for Lent<T> {
    type Target = CudaSlice<T>;

    fn deref(&self) -> &CudaSlice<T> {
        &self.slice
    }
}

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        let (stream, value) = (self.slice.stream().clone(), self.value.clone());
        let _ = self.gpu.bind();
        // SAFETY: the slice is not used again. Leaking it frees its events, and leaves the memory alone.
        unsafe { ManuallyDrop::take(&mut self.slice) }.leak();
        match Fence::after(&self.gpu, &stream) {
            Ok(fence) => self.threads.spawn(move || _ = (fence.wait(), value)),
            // With no way to tell when the stream is done, the memory can never be reused.
            Err(_) => std::mem::forget(value),
        }
    }
}

impl<T> fmt::Debug for Lent<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lent").field(&self.value).finish()
    }
}
