//! What a plan's handles and its unsubmitted runs share.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, try_join_all};

use super::active_run::TRANSFERS;
use super::admission::InstanceLimit;
use super::engine::{Engine, Registration};
use super::sizing::{Fitted, Sizer};
use crate::backend::Pool;
use crate::data::Value;
use crate::error::{Cause, Error, Result};
use crate::plan::Program;

pub(super) struct Compiled {
    pub registration: Arc<Registration>,
    pub instances: InstanceLimit,
    pub program: Arc<Program>,
    pub sizer: Arc<Sizer>,
    /// `None` if there is nothing to load.
    loading: Option<Loading>,
}

/// Resolves once a plan's generated kernels are loaded. No run of the plan may start before.
pub(super) type Loading = Shared<BoxFuture<'static, Result<()>>>;

/// Starts to generate and load those of a program's kernels that the device lacks, side by side.
fn load(engine: &Engine, program: &Program) -> Option<Loading> {
    let missing = program.work.generated().into_iter().map(|(_, op)| op).filter(|op| !engine.device.find_kernel(&**op));
    let loads = Vec::from_iter(missing.map(|op| {
        let device = engine.device.clone();
        engine.unblock(Pool::Loading, move || device.load_kernel(&*op))
    }));
    (!loads.is_empty()).then(|| async { try_join_all(loads).await?.into_iter().collect() }.boxed().shared())
}

impl Compiled {
    pub fn new(engine: &Arc<Engine>, id: u64, instances: InstanceLimit, program: Arc<Program>) -> Arc<Self> {
        let registration = Arc::new(Registration { engine: engine.clone(), plan: id });
        let (sizer, loading) = (Arc::new(Sizer::new(program.clone())), load(engine, &program));
        Arc::new(Self { registration, instances, sizer, loading, program })
    }

    /// What to await before running it, unless its kernels are known to be loaded.
    pub fn loading(&self) -> Option<Loading> {
        self.loading.as_ref().filter(|loading| !matches!(loading.peek(), Some(Ok(())))).cloned()
    }

    pub fn has_failed_to_load(&self) -> bool {
        self.loading.as_ref().is_some_and(|loading| matches!(loading.peek(), Some(Err(_))))
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.registration.engine
    }

    /// Unique in the process.
    pub fn id(&self) -> u64 {
        self.registration.plan
    }

    pub fn is_transfer(&self) -> bool {
        self.id() == TRANSFERS
    }

    /// Checks one run's inputs, and lowers the program for their sizes.
    pub fn lower(&self, inputs: &[Value]) -> Result<Fitted> {
        let bounds = self.program.work.inputs.iter().zip(&self.program.at_bounds.values);
        for (value, (input, bound)) in inputs.iter().zip(bounds).filter(|_| !self.is_transfer()) {
            value.spec().check_within(&bound.spec).map_err(|cause| Error::at(&input.name, cause))?;
        }
        for (value, input) in inputs.iter().zip(&self.program.work.inputs) {
            if value.resident().is_some_and(|resident| !std::ptr::addr_eq(&*resident.owner, &**self.engine())) {
                return Err(Error::at(&input.name, Cause::ForeignData));
            }
        }
        self.sizer.size(inputs, &**self.engine())
    }
}
