//! Each test starts `mpirun`, and compares what the ranks compute with what one process does.

mod example;
mod failures;
mod hosts;
mod launch;
mod network;
mod products;
mod ranking;
mod results;
mod solvers;

use sparsedag::{Backend, Reduce, Triplets};

use crate::launch::{Rig, on_ranks};

fn check(name: &str, ranks: usize, backend: Backend, body: impl AsyncFnOnce(Rig)) {
    let job = on_ranks(name, ranks, backend, body);
    let Some(job) = job else { return };
    let printed = String::from_utf8_lossy(&job.stdout) + String::from_utf8_lossy(&job.stderr);
    assert!(job.status.success() && printed.matches("1 passed").count() == ranks, "{printed}");
}

async fn collectives(rig: Rig) {
    let world = rig.world().await;
    results::check(&rig, &world).await;
    failures::check(&rig, world).await;
}

async fn algorithms(rig: Rig) {
    let world = rig.world().await;
    products::check(&rig, &world).await;
    solvers::check(&rig, &world).await;
    ranking::check(&rig, &world).await;
    world.shutdown().await;
    solvers::a_rank_runs_out_of_memory(&rig).await;
}

macro_rules! jobs {
    ($($(#[$attribute:meta])* $name:ident: $ranks:literal, $backend:ident;)*) => {$(
        mod $name {
            #[test]
            $(#[$attribute])*
            fn collectives() {
                super::check(concat!(stringify!($name), "::collectives"), $ranks, super::Backend::$backend, super::collectives);
            }

            #[test]
            $(#[$attribute])*
            fn algorithms() {
                super::check(concat!(stringify!($name), "::algorithms"), $ranks, super::Backend::$backend, super::algorithms);
            }

            #[test]
            $(#[$attribute])*
            fn examples() {
                super::example::check_merge($ranks, super::Backend::$backend);
                super::example::check_solve($ranks, super::Backend::$backend);
            }
        }
    )*};
}

jobs! {
    one_rank: 1, Cpu;
    two_ranks: 2, Cpu;
    three_ranks: 3, Cpu;
    four_ranks: 4, Cpu;
    #[ignore = "needs a GPU"]
    one_cuda_rank: 1, Cuda;
    #[ignore = "needs a GPU"]
    two_cuda_ranks: 2, Cuda;
    #[ignore = "needs a GPU"]
    three_cuda_ranks: 3, Cuda;
    #[ignore = "needs a GPU"]
    four_cuda_ranks: 4, Cuda;
}

#[test]
fn public_types_cross_threads() {
    use sparsedag_mpi::*;
    fn shared<T: std::fmt::Debug + Send + Sync + Unpin + 'static>() {}
    fn error<T: std::error::Error>() {}
    shared::<(World, ShardedCoo<f32>, Partition, Collective<ShardedCoo<f32>>, Error, ErrorKind)>();
    shared::<(ShardedCsr<f32>, ShardedVector<f32>, ShardedPreconditioner<f32>, Solution<f32>, Ranking<f32>)>();
    shared::<(SolverSettings<f32>, PageRank<f32>, sparsedag_mpi::Transitions<f32>)>();
    error::<Error>();
}

#[test]
fn a_lost_rank_ends_the_job() {
    const STATUS: i32 = 7;
    let job = on_ranks("a_lost_rank_ends_the_job", 2, Backend::Cpu, async |rig| {
        let world = rig.world().await;
        if world.rank() == 1 {
            std::process::exit(STATUS);
        }
        let _ = world.coalesce(&Triplets::<f32>::empty((1, 1)), Reduce::Sum).await;
    });
    assert_eq!(job.unwrap().status.code(), Some(STATUS));
}
