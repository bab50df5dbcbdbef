//! Each test starts `mpirun`, and compares what the ranks compute with what one process does.

mod example;
mod failures;
mod hosts;
mod launch;
mod results;

use sparsedag::{Backend, Reduce, Triplets};

use crate::launch::on_ranks;

fn check_collectives(name: &str, ranks: usize, backend: Backend) {
    let job = on_ranks(name, ranks, backend, async |rig| {
        let world = rig.world().await;
        results::check(&rig, &world).await;
        failures::check(&rig, world).await;
    });
    let Some(job) = job else { return };
    let printed = String::from_utf8_lossy(&job.stdout) + String::from_utf8_lossy(&job.stderr);
    assert!(job.status.success() && printed.matches("1 passed").count() == ranks, "{printed}");
}

macro_rules! jobs {
    ($($(#[$attribute:meta])* $name:ident: $ranks:literal, $backend:ident;)*) => {$(
        mod $name {
            #[test]
            $(#[$attribute])*
            fn collectives() {
                super::check_collectives(concat!(stringify!($name), "::collectives"), $ranks, super::Backend::$backend);
            }

            #[test]
            $(#[$attribute])*
            fn example() {
                super::example::check($ranks, super::Backend::$backend);
            }
        }
    )*};
}

jobs! {
    one_rank: 1, Cpu;
    two_ranks: 2, Cpu;
    three_ranks: 3, Cpu;
    #[ignore = "needs a GPU"]
    two_cuda_ranks: 2, Cuda;
    #[ignore = "needs a GPU"]
    four_cuda_ranks: 4, Cuda;
}

#[test]
fn public_types_cross_threads() {
    use sparsedag_mpi::{Collective, Error, ErrorKind, Partition, ShardedCoo, World};
    fn shared<T: std::fmt::Debug + Send + Sync + Unpin + 'static>() {}
    fn error<T: std::error::Error>() {}
    shared::<(World, ShardedCoo<f32>, Partition, Collective<ShardedCoo<f32>>, Error, ErrorKind)>();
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
