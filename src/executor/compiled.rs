//! What a plan's handles and its unsubmitted runs share.

use std::sync::Arc;

use super::active_run::TRANSFERS;
use super::admission::InstanceLimit;
use super::engine::{Engine, Registration};
use super::sizing::{Fitted, Sizer};
use crate::data::Value;
use crate::error::{Cause, Error, Result};
use crate::plan::Program;

pub(super) struct Compiled {
    pub registration: Arc<Registration>,
    pub instances: InstanceLimit,
    pub program: Arc<Program>,
    pub sizer: Arc<Sizer>,
}

impl Compiled {
    pub fn new(engine: &Arc<Engine>, id: u64, instances: InstanceLimit, program: Arc<Program>) -> Arc<Self> {
        let registration = Arc::new(Registration { engine: engine.clone(), plan: id });
        Arc::new(Self { registration, instances, sizer: Arc::new(Sizer::new(program.clone())), program })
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
