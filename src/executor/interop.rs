//! Taking device buffers from the application, and lending it ours, without a copy.

use std::any::Any;
use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream};
use smallvec::smallvec;

use super::Executor;
use super::engine::Engine;
use crate::backend::cuda::{Cuda, Lent};
use crate::data::{Array, Contents, DevicePart, Element, Resident, Spec, Value, Wrapper};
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
    /// matrix of such arrays.
    ///
    /// # Cancel safety
    /// Dropping the future frees the buffer, after that work.
    pub fn adopt<T: Element>(
        &self,
        buffer: CudaSlice<T>,
        stream: &CudaStream,
    ) -> impl Future<Output = Result<Array<T>>> + Send + use<T> {
        let (spec, owner) = (Spec::array(T::DTYPE, buffer.len()), self.engine.clone());
        let adopted = self.engine.cuda().and_then(|cuda| cuda.adopt(buffer, stream)).map(|(memory, fence)| {
            self.engine.unblock(move || {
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
}
