//! State that stays on the device, and that runs read and update in the order of their submission.

mod compaction;
mod live;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use smallvec::smallvec;

pub use self::live::{LiveMatrix, LiveSnapshot};
use super::turn::Cell;
use super::{Executor, Run};
use crate::data::Data;
use crate::error::Result;
use crate::graph::{Input, Port};

/// A container on an executor's device, which runs read and [update](crate::Graph::update). Clones are the same variable.
///
/// It needs no lock. A run sees every update that was submitted before it and none after, and an update is all or
/// nothing. [Variables](crate::manual::variables) has an example, and says what waits for what.
pub struct Variable<D>(Arc<Cell>, PhantomData<fn() -> D>);

impl Executor {
    /// A variable that starts as `data`, which is [uploaded](Self::upload). Updates never change `data` itself.
    pub fn variable<D: Data>(&self, data: &D) -> impl Future<Output = Result<Variable<D>>> + Send + use<D> {
        let (upload, table) = (self.upload(data), self.engine.variables.clone());
        async move { Ok(Variable(table.add(smallvec![upload.await?.into_value()], Box::new(|_, _| {})), PhantomData)) }
    }
}

impl<D: Data> Variable<D> {
    /// Its value after every update that was submitted before this future's first poll. It works after a shutdown too.
    ///
    /// The snapshot shares the variable's memory, and never changes. If it is still held at the next update, that update
    /// copies the variable.
    pub fn snapshot(&self) -> impl Future<Output = Result<D>> + Send + use<D> {
        let snapshot = self.0.clone().snapshot();
        async { Ok(D::wrap(snapshot.await?.remove(0))) }
    }
}

impl Run {
    /// Gives an input the value that a variable will have at this run's turn. If the graph
    /// [updates](crate::Graph::update) the input, the variable then takes the new value.
    pub fn bind_variable<D: Data>(self, input: Input<D>, variable: &Variable<D>) -> Self {
        self.bind_cell(input.0, &variable.0)
    }

    fn bind_cell(self, input: Port, cell: &Arc<Cell>) -> Self {
        self.with_input(input, |run, index| {
            let claim = cell.claim(&run.plan.program, index);
            run.claim(claim)
        })
    }
}

impl<D> Clone for Variable<D> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<D> fmt::Debug for Variable<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variable").finish_non_exhaustive()
    }
}
