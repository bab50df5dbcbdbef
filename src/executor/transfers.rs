//! Moving containers to and from a device. A transfer is a run of the identity plan, so it queues, counts against the
//! budgets and is cancelled as any run is.

use std::sync::Arc;

use cudarc::driver::CudaStream;
use futures::future::BoxFuture;

use super::engine::Engine;
use super::{Backend, Executor, Plan};
use crate::data::{Array, Coo, Csc, Csr, Data, Dense, Element, Host, Owner, Prepared, Scalar, Triplets, Value};
use crate::error::Result;

impl Executor {
    /// Copies data to the device, for many runs to read. Data that is already there, or on the CPU backend, is shared.
    ///
    /// # Cancel safety
    /// The same as a [`Run`](crate::Run)'s.
    pub fn upload<D: Data>(&self, data: &D) -> impl Future<Output = Result<D>> + Send + use<D> {
        let upload = self.upload_value(data.value().clone());
        async { upload.await.map(D::wrap) }
    }

    pub(super) fn upload_value(&self, value: Value) -> impl Future<Output = Result<Value>> + Send + use<> {
        let is_shared = self.backend() == Backend::Cpu && value.resident().is_none();
        let plan = Plan::transfer(&self.engine);
        async move { if is_shared { Ok(value) } else { Ok(plan.run().bind_at(0, value).await?.into_first()) } }
    }
}

impl Owner for Engine {
    fn download(self: Arc<Self>, value: Value) -> BoxFuture<'static, Result<Value>> {
        let run = Plan::transfer(&self).run().bind_at(0, value).to_host();
        Box::pin(async { Ok(run.await?.into_first()) })
    }

    fn check_stream(&self, stream: &CudaStream) -> Result<()> {
        self.cuda()?.check_stream(stream)
    }

    fn keep_for(&self, stream: &CudaStream, value: Value) {
        self.cuda().expect("the stream was checked").keep_for(stream, value);
    }
}

async fn download(value: Value) -> Result<Value> {
    match value.resident() {
        Some(resident) => resident.owner.clone().download(value).await,
        None => Ok(value),
    }
}

macro_rules! downloadable {
    ($($name:ident),*) => {$(
        impl<T: Element> $name<T> {
            /// The same data in host memory, where it can be read. Data that is already there is shared, not copied.
            ///
            /// # Cancel safety
            /// The same as a [`Run`](crate::Run)'s.
            pub fn to_host(&self) -> impl Future<Output = Result<Host<Self>>> + Send + use<T> {
                let value = crate::data::Wrapper::value(self).clone();
                async { Ok(Host(crate::data::Wrapper::wrap(download(value).await?))) }
            }
        }
    )*};
}

downloadable!(Array, Dense, Scalar, Triplets, Coo, Csr, Csc, Prepared);
