//! Taking device buffers from the application, and lending it ours, without a copy.

use std::any::Any;
use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream};
use smallvec::smallvec;

use super::Executor;
use super::engine::Engine;
use crate::backend::Pool;
use crate::backend::cuda::{Cuda, Fence, Lent};
use crate::data::{Array, Contents, DeviceMemory, DevicePart, Element, Resident, Spec, Value, Wrapper};
use crate::error::{Error, Result};

impl Engine {
    pub(super) fn cuda(&self) -> Result<&Cuda> {
        let device: &dyn Any = &*self.device;
        device.downcast_ref().ok_or_else(|| Error::Unavailable("this executor runs on the CPU".into()))
    }
}

impl Executor {
    /// Takes over a buffer in this executor's context, without a copy. It is freed when the array is, and does not count
    /// against the budget.
    ///
    /// The future resolves once `stream` has done the work that is queued on it now, which must include the buffer's
    /// last write unless cudarc's event tracking is on. [`Triplets::from_arrays`](crate::Triplets::from_arrays) makes a
    /// matrix of such arrays. CUDA's per-thread stream is refused, here and by [`Array::lend`].
    ///
    /// # Cancel safety
    /// Dropping the future frees the buffer, after that work.
    pub fn adopt<T: Element>(
        &self,
        buffer: CudaSlice<T>,
        stream: &CudaStream,
    ) -> impl Future<Output = Result<Array<T>>> + Send + use<T> {
        self.array_of(buffer.len(), self.engine.cuda().and_then(|cuda| cuda.adopt(buffer, stream)))
    }

    /// As [`adopt`](Self::adopt), for `len` elements of another library's tensor. `owner` is kept until the array and
    /// its clones are gone and every run that reads them has ended, and may then be dropped on any thread.
    ///
    /// # Safety
    /// `address` must be of device memory in this executor's context. From the end of the work now queued on `stream`
    /// until `owner` is dropped, it must hold `len` valid elements that nothing writes.
    #[allow(unsafe_code, reason = "declaring an obligation needs no proof")]
    #[doc(alias("borrow", "from_raw_parts", "dlpack"))]
    pub unsafe fn adopt_ptr<T: Element, O: Send + Sync + 'static>(
        &self,
        address: u64,
        len: usize,
        owner: O,
        stream: &CudaStream,
    ) -> impl Future<Output = Result<Array<T>>> + Send + use<T, O> {
        self.array_of(len, self.engine.cuda().and_then(|cuda| cuda.adopt_ptr(address, owner, stream)))
    }

    fn array_of<T: Element>(
        &self,
        len: usize,
        adopted: Result<(Arc<dyn DeviceMemory>, Fence)>,
    ) -> impl Future<Output = Result<Array<T>>> + Send + use<T> {
        let (spec, owner) = (Spec::array(T::DTYPE, len), self.engine.clone());
        let adopted = adopted.map(|(memory, fence)| {
            self.engine.unblock(Pool::Waiting, move || {
                fence.wait()?;
                spec.check_as_input()?;
                let resident = Resident { parts: smallvec![DevicePart { memory, offset: 0 }], owner };
                Ok(Array::wrap(Value::new(spec, Contents::Device(resident))))
            })
        });
        async { adopted?.await? }
    }
}

impl<T: Element> Array<T> {
    /// This array's device memory, for your own kernels and copies on `stream` to read. Its contents are complete, so
    /// the stream has nothing to wait for.
    pub fn lend(&self, stream: &Arc<CudaStream>) -> Result<Lent<T>> {
        Lent::new(self.value().clone(), stream)
    }

    /// Where the elements are on the device, or `None` if they are on the host. They are complete, and stay there
    /// unchanged while this array or a clone of it lives, so give a clone to whatever reads them. Never write there.
    #[doc(alias("data_ptr", "as_ptr"))]
    pub fn device_ptr(&self) -> Option<u64> {
        self.value().resident().map(|resident| resident.parts[0].address())
    }
}
