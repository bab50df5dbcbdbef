//! Approximate inverses of a square matrix, as values that last from one run to the next.

mod factors;
mod multigrid;

use self::factors::{FactorInputs, Factorisation, Factors};
pub use self::factors::{ic0, ilu0};
use self::multigrid::{Hierarchy, HierarchyInputs};
use super::{Operator, Vector, epsilon, number};
use crate::{Array, Cause, Csr, Error, Executor, Fault, Graph, Input, Node, Real, Result, Run};

/// The ways to make a [`Preconditioner`]. The manual's page on solvers says which to choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Preconditioning {
    /// Dividing by the diagonal, where that is not zero.
    Jacobi,
    /// Incomplete LU factors, as [`ilu0`] makes them.
    Ilu0,
    /// Incomplete Cholesky factors, as [`ic0`] makes them.
    Ic0,
    /// One V-cycle of algebraic multigrid, by smoothed aggregation.
    #[doc(alias = "amg")]
    Multigrid,
}

/// An approximation to A⁻¹, on the device of the executor that made it. Clones share the memory.
///
/// ```
/// use sparsedag::algorithms::{Preconditioner, Preconditioning, SolverSettings, conjugate_gradient};
/// use sparsedag::{Csr, Executor, Graph};
///
/// # #[tokio::main]
/// # async fn main() -> sparsedag::Result<()> {
/// let executor = Executor::new()?;
/// let matrix = Csr::new((2, 2), vec![0, 2, 4], vec![0, 1, 0, 1], vec![4.0, 1.0, 1.0, 3.0])?;
/// let factors = Preconditioner::new(&executor, &matrix, Preconditioning::Ic0).await?;
///
/// let mut graph = Graph::new();
/// let (a, m) = (graph.input::<Csr<f64>>("A", matrix.bound()), factors.input(&mut graph, "M"));
/// let settings = SolverSettings::new().preconditioner(m.operator());
/// let solved = conjugate_gradient(&mut graph, a, a.each_row().fill(1.0), settings)?;
/// let passes = graph.host_output("passes", solved.passes)?;
/// let plan = executor.compile(&graph).await?;
///
/// let outputs = m.bind(plan.run(), &factors)?.bind(a, &matrix).await?;
/// assert_eq!(outputs.scalar(passes)?, 1);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Preconditioner<T> {
    parts: Parts<T>,
    /// The matrix's rows and entries.
    size: (u32, usize),
}

#[derive(Clone, Debug)]
enum Parts<T> {
    Jacobi(Array<T>),
    Factors(Factors<T>),
    Multigrid(Hierarchy<T>),
}

impl<T: Real> Preconditioner<T> {
    /// Sets one up for a square matrix. Multigrid takes two runs for each level, and the others one in all.
    ///
    /// # Cancel safety
    /// Dropping the future cancels the run in flight, and frees what has been made.
    pub async fn new(executor: &Executor, a: &Csr<T>, method: Preconditioning) -> Result<Self> {
        let size = size_of_square(a)?;
        let parts = match method {
            Preconditioning::Jacobi => Parts::Jacobi(executor.call(a, nonzero_diagonal).await?),
            Preconditioning::Ilu0 => Parts::Factors(Factors::new(executor, a, Factorisation::Lu).await?),
            Preconditioning::Ic0 => Parts::Factors(Factors::new(executor, a, Factorisation::Cholesky).await?),
            Preconditioning::Multigrid => Parts::Multigrid(Hierarchy::new(executor, a, None).await?),
        };
        Ok(Self { parts, size })
    }

    /// The same for a matrix that has the first one's pattern and new values. It keeps the triangles' analyses, or
    /// multigrid's aggregates, so it costs less, and fits every [input](Self::input) that this one does.
    ///
    /// # Cancel safety
    /// The same as [`new`](Self::new)'s. This one stays as it is.
    pub async fn refreshed(&self, executor: &Executor, a: &Csr<T>) -> Result<Self> {
        let size @ (rows, entries) = size_of_square(a)?;
        let new_pattern = |detail: &str| {
            Error::from(Cause::Invalid(format!("a preconditioner cannot be refreshed for a new pattern{detail}")))
        };
        if size != self.size {
            let (old_rows, old_entries) = self.size;
            return Err(new_pattern(&format!(
                ", of {rows} rows and {entries} entries in place of {old_rows} and {old_entries}"
            )));
        }
        let parts = match &self.parts {
            Parts::Jacobi(_) => Parts::Jacobi(executor.call(a, nonzero_diagonal).await?),
            Parts::Factors(factors) => Parts::Factors(factors.refreshed(executor, a).await?),
            Parts::Multigrid(hierarchy) => match Hierarchy::new(executor, a, Some(hierarchy)).await {
                // A coarser level has another number of entries than before.
                Err(error) if matches!(error.cause(), Some(Cause::Entry { fault: Fault::Unmatched, .. })) => {
                    return Err(new_pattern(""));
                }
                refreshed => Parts::Multigrid(refreshed?),
            },
        };
        Ok(Self { parts, size })
    }

    /// Declares the inputs that it needs, with names that start with `name`, and with its own sizes for their bounds.
    pub fn input(&self, graph: &mut Graph, name: &str) -> PreconditionerInput<T> {
        PreconditionerInput(match &self.parts {
            Parts::Jacobi(diagonal) => Inputs::Jacobi(graph.input(name, diagonal.bound())),
            Parts::Factors(factors) => Inputs::Factors(factors.inputs(graph, name)),
            Parts::Multigrid(hierarchy) => Inputs::Multigrid(hierarchy.inputs(graph, name)),
        })
    }
}

/// A [`Preconditioner`] as one input of a graph.
#[derive(Clone, Debug)]
pub struct PreconditionerInput<T>(Inputs<T>);

#[derive(Clone, Debug)]
enum Inputs<T> {
    Jacobi(Input<Array<T>>),
    Factors(FactorInputs<T>),
    Multigrid(HierarchyInputs<T>),
}

impl<T: Real> PreconditionerInput<T> {
    /// What [`SolverSettings::preconditioner`](super::SolverSettings::preconditioner) takes, or your own loop applies.
    pub fn operator(&self) -> Operator<T> {
        match &self.0 {
            // It has no transpose, so that LSQR refuses it. Over a small diagonal entry one column would dwarf the others,
            // and LSQR would seem to have converged once it had fitted that one.
            &Inputs::Jacobi(diagonal) => Operator::new(move |_, r| Ok(r / diagonal)),
            Inputs::Factors(factors) => factors.operator(),
            Inputs::Multigrid(hierarchy) => hierarchy.operator(),
        }
    }

    /// Gives a run the whole preconditioner. It must be of the same kind as the one that declared this input, with as many
    /// levels, and no larger.
    pub fn bind(&self, run: Run, preconditioner: &Preconditioner<T>) -> Result<Run> {
        match (&self.0, &preconditioner.parts) {
            (Inputs::Jacobi(input), Parts::Jacobi(diagonal)) => Ok(run.bind(*input, diagonal)),
            (Inputs::Factors(inputs), Parts::Factors(factors)) => Ok(inputs.bind(run, factors)),
            (Inputs::Multigrid(inputs), Parts::Multigrid(hierarchy)) => inputs.bind(run, hierarchy),
            _ => Err(Cause::Invalid("the plan was compiled for another kind of preconditioner".into()).into()),
        }
    }
}

fn size_of_square<T: Real>(a: &Csr<T>) -> Result<(u32, usize)> {
    match a.shape() {
        (rows, cols) if rows == cols => Ok((rows, a.len())),
        (rows, cols) => {
            Err(Cause::Invalid(format!("a preconditioner needs a square matrix, not {rows}×{cols}")).into())
        }
    }
}

/// The diagonal, with 1 in place of what is zero or absent.
pub(super) fn nonzero_diagonal<T: Real>(graph: &mut Graph, a: Node<Csr<T>>) -> Result<Vector<T>> {
    let diagonal = graph.diagonal(a)?;
    graph.eval(diagonal.eq(number::<T>(0.0)).select(number::<T>(1.0), diagonal))
}
