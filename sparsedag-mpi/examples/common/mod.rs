//! What the examples share: starting the ranks, reading a share of a file, and ending.

#[path = "../../../examples/common/backend.rs"]
mod backend;
#[path = "../../../examples/common/reading.rs"]
mod reading;

use std::num::NonZero;
use std::path::Path;
use std::process::ExitCode;

use backend::Choice;
use reading::Format;
pub use reading::Reading;
use sparsedag::{Executor, Number, Triplets};
use sparsedag_mpi::World;

/// The result of an example, with any error.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// The options that say where the ranks run.
#[derive(Clone, Copy, clap::Args)]
pub struct Devices {
    /// Where to run.
    #[arg(long, value_enum, default_value_t = Choice::Auto)]
    backend: Choice,
    /// Spreads each host's ranks over this many GPUs, or as many as a rank sees. Without it they share the first.
    #[arg(long, conflicts_with = "backend")]
    gpus: Option<NonZero<usize>>,
}

impl Devices {
    /// Runs `job` as one of the ranks, and reports any error in one line.
    pub async fn run(self, job: impl AsyncFnOnce(&World) -> Outcome) -> ExitCode {
        let builder = self.backend.builder();
        let started = World::start(move |rank_on_host| match self.gpus {
            Some(gpus) => builder.gpu(rank_on_host % Executor::gpu_count().clamp(1, gpus.get())).build(),
            None => builder.build(),
        });
        let Ok(world) = started.await.inspect_err(|error| eprintln!("error: {error}")) else {
            return ExitCode::FAILURE;
        };
        let outcome = job(&world).await;
        // Every rank has the same error, so one reports it.
        if let (Err(error), 0) = (&outcome, world.rank()) {
            eprintln!("error: {}", reading::with_flags(&**error));
        }
        world.shutdown().await;
        outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
    }
}

/// This rank's share of a file's entries.
pub async fn read<T: Number>(world: &World, path: &Path, reading: &Reading) -> Outcome<Triplets<T>> {
    Ok(match reading.format_of(path) {
        Format::MatrixMarket => world.read(path).await?,
        Format::EdgeList => reading.matrix_of(path, world.read_edges(path, reading.edge_options()).await?)?,
        #[cfg(feature = "numpy")]
        Format::Npz => world.read_npz(path).await?,
    })
}
