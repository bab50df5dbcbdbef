//! Times sparsedag through its public async API, and writes one row of `results.tsv` for each case.
//!
//! Each case checks its result before it is timed. With `--data` it also saves its workload, for the peers to run on.

mod algebra;
mod cliffs;
#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "each benchmark uses a part")]
mod common;
mod compiling;
mod compressed;
mod cpu;
mod dense;
mod dense_products;
mod fairness;
mod files;
mod fused;
mod graphs;
mod host;
mod merges;
mod new_sizes;
mod pause;
mod pipelines;
mod primitives;
mod resident;
mod service;
mod session;
mod solvers;
mod sweep;
mod wide;
#[allow(dead_code, reason = "only the examples describe their plans")]
mod workloads;

use clap::Parser;

use self::session::{Options, Session};

#[tokio::main]
async fn main() {
    let mut session = Session::new(Options::parse());
    // The clock runs in a task, as a service's would.
    let cases = tokio::spawn(async move {
        merges::run(&mut session).await;
        new_sizes::run(&mut session).await;
        compressed::run(&mut session).await;
        pipelines::run(&mut session).await;
        primitives::run(&mut session).await;
        solvers::run(&mut session).await;
        cliffs::run(&mut session).await;
        dense::run(&mut session).await;
        dense_products::run(&mut session).await;
        algebra::run(&mut session).await;
        fused::run(&mut session).await;
        wide::run(&mut session).await;
        graphs::run(&mut session).await;
        workloads::run(&mut session).await;
        host::run(&mut session).await;
        service::run(&mut session).await;
        fairness::run(&mut session).await;
        pause::run(&mut session).await;
        compiling::run(&mut session).await;
        cpu::run(&mut session).await;
        files::run(&mut session);
        sweep::run(&mut session).await;
    });
    cases.await.expect("every case gives the right result");
}
