//! `fem_assembly`: the time for one step on 6.4e7 triplets, and for the full assembly that it stands in for.

#[path = "../../../examples/fem_assembly/model.rs"]
mod model;
#[path = "../../../examples/fem_assembly/plan.rs"]
mod plan;

use rayon::prelude::*;
use sparsedag::{Reduce, Triplets};

use self::model::Mesh;
use self::plan::Assembler;
use super::{noise, save_positions};
use crate::common::save::{Folder, checksum};
use crate::session::{Session, time};

pub const ID: &str = "workload-fem";
const MESH: Mesh = Mesh { side: 100 };

pub async fn run(session: &mut Session) {
    let (executor, (rows, cols)) = (session.executor.clone(), MESH.coordinates());
    let triplets = executor.upload(&Triplets::new(MESH.shape(), rows, cols, MESH.values(0)).unwrap()).await.unwrap();
    let (assembler, (_, _, values)) = (Assembler::analyse(&executor, &triplets).await.unwrap(), triplets.arrays());
    let (step, full) = (|| assembler.assemble(&values), || executor.coalesce(&triplets, Reduce::Sum));

    let (matrix, expected) = (step().await.unwrap().to_host().await.unwrap(), MESH.matrix(0));
    assert!(matrix.entries().eq(expected.iter().copied()));
    assert!(full().await.unwrap().to_host().await.unwrap().entries().eq(expected));
    session.save(ID, &|folder: &mut Folder| {
        // A peer may sum in another order, so it is held only to the nearest twelfth.
        let twelfths: Vec<_> = matrix.values().par_iter().map(|value| (12.0 * value).round() as i64 as u64).collect();
        folder.fact("side", MESH.side as u64);
        folder.fact("matrix.twelfths", checksum(&twelfths));
        save_positions(folder, "matrix", matrix.rows(), matrix.cols());
        Ok(())
    });
    session.record(ID, time(step).await);
    session.record("workload-fem-full", time(full).await);
}
