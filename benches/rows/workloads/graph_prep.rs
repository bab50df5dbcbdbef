//! `graph_prep`: the mean time for a request, over eight of 1e3 to 5e5 edges that one plan serves in turn.

#[path = "../../../examples/graph_prep/model.rs"]
mod model;
#[path = "../../../examples/graph_prep/plan.rs"]
mod plan;

use rayon::prelude::*;
use sparsedag::{Bound, Triplets};

use self::plan::Normaliser;
use super::{noise, save_edges, save_positions};
use crate::common::save::Folder;
use crate::session::{Session, time};

pub const ID: &str = "workload-graph-prep";
const MOST_EDGES: u32 = 500_000;

pub async fn run(session: &mut Session) {
    let (executor, requests) = (&session.executor, model::requests(MOST_EDGES));
    let bound = Bound::new((MOST_EDGES, MOST_EDGES), MOST_EDGES as usize);
    let normaliser = Normaliser::compile(executor, bound).await.unwrap();
    let expected: Vec<_> = requests.par_iter().map(model::normalised).collect();
    let (mut graphs, mut results) = (Vec::new(), Vec::new());
    for (request, expected) in requests.iter().zip(expected) {
        let graph = Triplets::from_entries((request.nodes, request.nodes), request.edges.iter().copied()).unwrap();
        let graph = executor.upload(&graph).await.unwrap();
        let result = normaliser.normalise(&graph).await.unwrap().to_host().await.unwrap();
        assert!(result.entries().eq(expected));
        graphs.push(graph);
        results.push(result);
    }
    session.save(ID, &|folder: &mut Folder| {
        folder.fact("requests", requests.len() as u64);
        for (number, (request, result)) in requests.iter().zip(&results).enumerate() {
            folder.fact(&format!("{number}.nodes"), request.nodes.into());
            save_edges(folder, &format!("{number}.edges"), &request.edges)?;
            save_positions(folder, &format!("{number}.result"), result.offsets(), result.indices());
            folder.array(&format!("{number}.result.values"), result.values())?;
        }
        Ok(())
    });

    let serve_all = || async {
        for graph in &graphs {
            normaliser.normalise(graph).await?;
        }
        Ok(())
    };
    session.record(ID, time(serve_all).await.over(graphs.len() as f64));
}
