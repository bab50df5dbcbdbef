//! A variable that is a sparse matrix, and its snapshots.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use futures::future::try_join_all;

use super::compaction::Compactor;
use crate::data::{Csr, Number, Wrapper};
use crate::error::Result;
use crate::executor::turn::Cell;
use crate::executor::{Executor, Run};
use crate::graph::Values;
use crate::ops::{LiveInput, LiveParts};

/// A sparse matrix on an executor's device, which takes [`Batch`](crate::Batch)es of changes at the cost of their size
/// and not of its own. Clones are the same matrix.
///
/// Runs are ordered as for a [`Variable`](crate::Variable). Graphs declare it by
/// [`live_input`](crate::Graph::live_input). [Variables](crate::manual::variables) has an example.
#[derive(Clone)]
pub struct LiveMatrix<T> {
    cell: Arc<Cell>,
    compactor: Arc<Compactor>,
    element: PhantomData<fn() -> T>,
}

/// A [`LiveMatrix`] as it once was. It shares that matrix's memory, and never changes.
#[derive(Clone)]
pub struct LiveSnapshot<T> {
    values: Values,
    compactor: Arc<Compactor>,
    element: PhantomData<fn() -> T>,
}

impl Executor {
    /// A live matrix that starts as `matrix`, which is [uploaded](Self::upload). Edits never change `matrix` itself.
    pub fn live_matrix<T: Number>(
        &self,
        matrix: &Csr<T>,
    ) -> impl Future<Output = Result<LiveMatrix<T>>> + Send + use<T> {
        let (executor, parts) = (self.clone(), LiveParts::unchanged(matrix.value()));
        async move {
            let values = try_join_all(parts.into_iter().map(|part| executor.upload_value(part))).await?;
            let compactor = Compactor::new(&executor.engine, T::DTYPE)?;
            let watcher = compactor.clone();
            let after_update = move |cell: &_, values: &_| watcher.after_update(cell, values);
            let cell = executor.engine.variables.add(values.into(), Box::new(after_update));
            Ok(LiveMatrix { cell, compactor, element: PhantomData })
        }
    }
}

impl<T: Number> LiveMatrix<T> {
    /// The matrix after every edit that was submitted before this future's first poll. It copies nothing, and makes no
    /// later edit slower.
    pub fn snapshot(&self) -> impl Future<Output = Result<LiveSnapshot<T>>> + Send + use<T> {
        let (snapshot, compactor) = (self.cell.clone().snapshot(), self.compactor.clone());
        async { Ok(LiveSnapshot { values: snapshot.await?, compactor, element: PhantomData }) }
    }
}

impl<T: Number> LiveSnapshot<T> {
    /// Rows and columns.
    pub fn shape(&self) -> (u32, u32) {
        LiveParts::of(&self.values).changes.spec().shape.matrix()
    }

    /// The number of stored entries.
    pub fn len(&self) -> usize {
        LiveParts::of(&self.values).entries.len()
    }

    /// Whether no entry is stored.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The same matrix as a [`Csr`] on the device, to save or to keep. It works after a shutdown too, so that no edit
    /// is lost with the executor.
    ///
    /// # Cancel safety
    /// The same as a [`Run`]'s.
    pub fn to_csr(&self) -> impl Future<Output = Result<Csr<T>>> + Send + use<T> {
        let merged = self.compactor.merge(self.values.clone());
        async { merged.await.map(Csr::wrap) }
    }
}

impl Run {
    /// As [`bind_variable`](Self::bind_variable), for a live matrix.
    pub fn bind_live<T: Number>(self, input: LiveInput<T>, matrix: &LiveMatrix<T>) -> Self {
        self.bind_cell(input.ports.inputs.base, &matrix.cell)
    }

    /// Gives a live input a snapshot, so that several runs can read one version. The graph must not edit that input.
    pub fn bind_snapshot<T: Number>(self, input: LiveInput<T>, snapshot: &LiveSnapshot<T>) -> Self {
        self.with_input(input.ports.inputs.base, |run, first| run.bind_from(first, snapshot.values.clone()))
    }
}

impl<T> fmt::Debug for LiveMatrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LiveMatrix").finish_non_exhaustive()
    }
}

impl<T: Number> fmt::Debug for LiveSnapshot<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LiveSnapshot").field("shape", &self.shape()).field("len", &self.len()).finish()
    }
}
