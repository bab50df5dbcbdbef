//! Sparse matrices sharded over MPI ranks, one GPU a rank.
//!
//! Each rank owns one range of positions. Entries are grouped by owner on the device, exchanged, and merged where they
//! arrive, to the same bits as in one process. Products, solves and ranks then exchange only the elements that cross
//! from one rank to another.
//!
//! ```no_run
//! use sparsedag::{Executor, Reduce, Triplets};
//! use sparsedag_mpi::{PageRank, World};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! // A scheduler may show each rank only its own GPU, as device 0.
//! let gpus = Executor::gpu_count().max(1);
//! let world = World::start(move |rank_on_host| Executor::builder().gpu(rank_on_host % gpus).build()).await?;
//! let mine = Triplets::from_entries((1000, 1000), [(world.rank() as u32, 7, 1.0)])?;
//!
//! let a = world.coalesce(&mine, Reduce::Sum).await?;
//! let symmetric = world.add(&a, &world.transpose(&a).await?).await?;
//! println!("{} of {} entries are here", symmetric.shard().len(), symmetric.len());
//! let transitions = world.transitions(&symmetric).await?;
//! let ranks = world.pagerank(&transitions, PageRank::new()).await?.state;
//! println!("the ranks of the vertices {:?} are here", ranks.range());
//! world.shutdown().await;
//! # Ok(())
//! # }
//! ```

mod algorithms;
mod all_reduce;
mod csr;
mod error;
mod files;
mod layout;
mod link;
mod matrix;
mod partition;
mod preconditioner;
mod rank;
mod shuffle;
mod step;
mod vector;
mod world;

pub use algorithms::{PageRank, Ranking, Solution, SolverSettings, Transitions};
pub use csr::ShardedCsr;
pub use error::{Error, ErrorKind, Result};
pub use matrix::ShardedCoo;
pub use partition::Partition;
pub use preconditioner::ShardedPreconditioner;
pub use vector::ShardedVector;
pub use world::{Collective, World};
