//! What a plan's handles and its unsubmitted runs share.

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::engine::{Engine, Registration};
use super::flight::TRANSFERS;
use crate::data::{Spec, Value};
use crate::error::{Cause, Error, Result};
use crate::plan::{Lowered, Program};

pub(super) struct Compiled {
    pub registration: Arc<Registration>,
    pub instances: usize,
    pub program: Arc<Program>,
    /// Runs often repeat their sizes, and then need no lowering.
    latest: Mutex<Arc<Lowered>>,
}

impl Compiled {
    pub fn new(engine: &Arc<Engine>, id: u64, instances: usize, program: Arc<Program>) -> Arc<Self> {
        let registration = Arc::new(Registration { engine: engine.clone(), plan: id });
        Arc::new(Self { registration, instances, latest: Mutex::new(program.at_bounds.clone()), program })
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

    /// Checks one run's inputs, and lowers the program for their sizes. It also gives any lowering that this replaces,
    /// which is best dropped once the device is busy.
    pub fn lower(&self, inputs: &[Value]) -> Result<(Arc<Lowered>, Option<Arc<Lowered>>)> {
        let bounds = self.program.work.inputs.iter().zip(&self.program.at_bounds.values);
        for (value, (input, bound)) in inputs.iter().zip(bounds).filter(|_| !self.is_transfer()) {
            value.spec().check_within(&bound.spec).map_err(|cause| Error::at(&input.name, cause))?;
        }
        for (value, input) in inputs.iter().zip(&self.program.work.inputs) {
            if value.resident().is_some_and(|resident| !std::ptr::addr_eq(&*resident.owner, &**self.engine())) {
                return Err(Error::at(&input.name, Cause::ForeignData));
            }
        }
        let specs: SmallVec<[Spec; 4]> = inputs.iter().map(|value| *value.spec()).collect();
        let latest = self.latest.lock().clone();
        if latest.is_for(&specs) {
            return Ok((latest, None));
        }
        let mut lowered = self.program.lower_in_class(&specs)?;
        // A run that needs much of the budget must not wait, or fail, for room that it does not use.
        if self.engine().check_budget(lowered.bytes().saturating_mul(8)).is_err() {
            lowered = self.program.lower(&specs)?;
        }
        let lowered = Arc::new(lowered);
        let replaced = std::mem::replace(&mut *self.latest.lock(), lowered.clone());
        Ok((lowered, Some(replaced)))
    }
}
