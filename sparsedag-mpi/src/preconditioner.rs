//! A preconditioner of each rank's own block.

use futures::executor::block_on;
use sparsedag::Real;
use sparsedag::algorithms::{Preconditioner, Preconditioning};

use crate::csr::ShardedCsr;
use crate::error::{Error, require_square};
use crate::layout::Layout;
use crate::world::{Collective, World};

/// One rank's view of an approximation to A⁻¹ that ignores the entries between ranks, as block Jacobi does. Applying it
/// exchanges nothing. Clones share the memory.
#[derive(Clone, Debug)]
pub struct ShardedPreconditioner<T> {
    pub(crate) number: u64,
    pub(crate) layout: Layout,
    pub(crate) block: Preconditioner<T>,
}

impl<T> ShardedPreconditioner<T> {
    pub(crate) fn label(&self) -> String {
        format!("preconditioner {}", self.number)
    }
}

impl World {
    /// Sets one up on the block of a square matrix that each rank's [`rows`](ShardedCsr::rows) make. Jacobi is the same as
    /// in one process, and the others grow weaker as ranks are added.
    pub fn preconditioner<T: Real>(
        &self,
        a: &ShardedCsr<T>,
        method: Preconditioning,
    ) -> Collective<ShardedPreconditioner<T>> {
        let a = a.clone();
        self.collective(format!("preconditioner({}, {method:?})", a.label()), move |rank| {
            require_square(a.shape())?;
            let block = block_on(Preconditioner::new(&rank.executor, &a.0.own, method));
            let place = format!("in the block whose row 0 is row {}", a.rows().start);
            let block = rank.link.agree(block.map_err(|error| Error::of_run(error).within(place)))?;
            Ok(ShardedPreconditioner { number: rank.next_number(), layout: a.0.rows.clone(), block })
        })
    }
}
