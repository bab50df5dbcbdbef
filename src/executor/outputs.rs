//! What a run delivers.

use std::fmt;
use std::sync::Arc;

use super::profile::Profile;
use crate::backend::Finished;
use crate::data::{Data, Element, Host, Scalar, Value};
use crate::error::{Cause, Error, Result};
use crate::graph::Output;
use crate::plan::Program;

/// The outputs of one run. Each knows its length, and stays where the run left it.
pub struct Outputs {
    program: Arc<Program>,
    finished: Finished,
}

impl Outputs {
    pub(super) fn new(program: Arc<Program>, finished: Finished) -> Self {
        Self { program, finished }
    }

    /// One output, ready to bind to another run or to download. It fails only for a handle that the plan lacks.
    pub fn get<D: Data>(&self, output: Output<D>) -> Result<D> {
        Ok(D::wrap(self.finished.outputs[self.program.output_index(output.0)?].clone()))
    }

    /// A [`host_output`](crate::Graph::host_output), or any output of a run that was told
    /// [`to_host`](crate::Run::to_host), ready to read.
    pub fn host<D: Data>(&self, output: Output<D>) -> Result<Host<D>> {
        let index = self.program.output_index(output.0)?;
        // The CPU backend checks this too, so that a program tested there does not first fail on a GPU.
        if !self.finished.on_host && !self.program.work.outputs[index].on_host {
            let advice =
                Cause::Invalid("it was left on the device; call `to_host` on the run, or on the result".into());
            return Err(Error::at(&self.program.work.outputs[index].name, advice));
        }
        Ok(Host(D::wrap(self.finished.outputs[index].clone())))
    }

    /// The value of a scalar that [`host`](Self::host) can read.
    pub fn scalar<T: Element>(&self, output: Output<Scalar<T>>) -> Result<T> {
        Ok(self.host(output)?.get())
    }

    /// When each node ran, if the run was [`profiled`](crate::Run::profiled).
    pub fn profile(&self) -> Option<Profile> {
        self.finished.times.as_ref().map(|times| Profile::new(&self.program, times))
    }

    pub(super) fn into_values(self) -> impl Iterator<Item = Value> {
        self.finished.outputs.into_iter()
    }

    pub(super) fn into_first(mut self) -> Value {
        self.finished.outputs.swap_remove(0)
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outputs = self.program.work.outputs.iter().zip(&self.finished.outputs);
        let delivered = outputs.filter(|(output, _)| output.updates.is_none());
        f.debug_map().entries(delivered.map(|(output, value)| (&output.name, value))).finish()
    }
}
