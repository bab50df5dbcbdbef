//! Whole algorithms, as nodes for your own graph, so that they compose with other ops in one submission.
//!
//! ```
//! use sparsedag::algorithms::{PageRank, pagerank};
//! use sparsedag::{Bound, Coo, Graph, Triplets};
//!
//! let (mut graph, bound) = (Graph::new(), Bound::new((1000, 1000), 9000));
//! let (links, batch) = (graph.input::<Coo<f32>>("links", bound), graph.input::<Triplets<f32>>("batch", bound));
//! let links = graph.add(links, batch)?;
//! let ranked = pagerank::<f32>(&mut graph, links, PageRank::new())?;
//! let (_, top_ten) = graph.top_k(ranked.state, 10)?;
//! graph.host_output("top ten", top_ten)?;
//! graph.host_output("converged", ranked.converged)?;
//! # Ok::<(), sparsedag::Error>(())
//! ```
//!
//! Entry (i, j) of a square matrix is an edge from i to j, even if it is a stored zero. Each function takes any format,
//! and says which one it need not convert. They are written with the public API alone, so copy one to change it.

mod components;
mod operator;
mod pagerank;
mod parents;
mod preconditioners;
mod search;
mod solvers;
mod undirected;

pub use components::{connected_components, label_propagation};
pub use operator::{IntoOperator, Operator};
pub use pagerank::{LocalPageRank, PageRank, local_pagerank, pagerank, pagerank_of_transpose};
pub use parents::{breadth_first_parents, path_to, shortest_path_parents};
pub use preconditioners::{Preconditioner, PreconditionerInput, Preconditioning, ic0, ilu0};
pub use search::{Search, UNREACHED, breadth_first, breadth_first_both_ways, shortest_paths};
pub use solvers::{Solution, SolverSettings, Stop, bicgstab, conjugate_gradient, gmres, lsqr};
pub use undirected::{core_numbers, count_triangles, local_clustering};

use crate::{Array, DType, Expr, Graph, IntoExpr, Matrix, Node, Real, Repeated, Result, Scalar, Source};

type Vector<T> = Node<Array<T>>;

/// An array with an element for each vertex, and how the loop that made it ended.
type Solved<T> = Result<Repeated<Node<Array<T>>>>;

/// A literal for generic code.
fn number<T: Real>(value: f64) -> Expr<Scalar<T>> {
    Expr::new(value).round_to::<T>()
}

/// The gap between 1 and the next number.
fn epsilon<T: Real>() -> f64 {
    if T::DTYPE == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

/// 0, 1, 2 and so on, one for each vertex. The run fails unless the matrix is square.
fn vertices<M: Matrix>(graph: &mut Graph, edges: impl Source<Data = M>) -> Result<Node<Array<u32>>> {
    let edges = Expr::new(edges);
    let vertices = graph.eval(edges.each_row().minimum(edges.each_col()))?;
    graph.named("the matrix, which must be square", vertices)
}

/// The outcome of an algorithm that always converges.
fn in_passes<T>(graph: &mut Graph, state: Node<Array<T>>, passes: impl IntoExpr<Data = Scalar<u32>>) -> Solved<T> {
    Ok(Repeated::new(state, graph.eval(passes)?, graph.constant(true)))
}
