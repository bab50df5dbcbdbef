//! Serves a GraphSAGE network, from sampling to class scores, to many tasks, all with one plan.

#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "each example uses a part")]
mod common;
mod model;
#[path = "../common/noise.rs"]
mod noise;
mod plan;

use std::process::ExitCode;
use std::sync::Arc;

use clap::{Parser, value_parser};
use common::{Device, Outcome};
use model::{DRAWS, Network, WIDTH, Weights};
use plan::{Layer, Sampler};
use sparsedag::{Array, Dense, Executor, Triplets};
use tokio::task::JoinSet;

/// For each request: draws two hops of 10 neighbours from its seeds in a made-up graph, gathers 64 features for each
/// vertex met, takes them through two GraphSAGE layers to 8 scores a seed, and checks the result. The full size is
/// `--scale 20 --seeds 1024`.
#[derive(Clone, Copy, Parser)]
struct Arguments {
    /// The graph has 2^SCALE vertices, and 16 edges are drawn for each.
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(2..=24))]
    scale: u32,
    /// The vertices that a request starts from.
    #[arg(long, default_value_t = 32)]
    seeds: u16,
    /// Tasks that share the plan.
    #[arg(long, default_value_t = 8, value_parser = value_parser!(u16).range(1..))]
    tasks: u16,
    /// The requests that each task makes, one after another.
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u16).range(1..))]
    requests: u16,
    #[command(flatten)]
    device: Device,
}

/// Returns how many vertices the request met.
async fn serve(sampler: &Sampler, network: &Network, request: u32, seeds: usize) -> Outcome<usize> {
    let seeds = network.seeds(request, seeds);
    let outputs = sampler.run(&Array::new(seeds.clone())?, request).to_host().await?;
    let (near, far) = (outputs.host(sampler.near)?, outputs.host(sampler.far)?);
    let (met, scores) = (outputs.host(sampler.met)?, outputs.host(sampler.scores)?);
    if !network.agrees(&seeds, [&near, &far], met.as_slice(), scores.as_slice()) {
        return Err(format!("request {request} differs from the model").into());
    }
    Ok(met.len())
}

async fn upload(executor: &Executor, Weights { own, neighbours, bias }: &Weights) -> Outcome<Layer> {
    let shape = [own.len() / bias.len(), bias.len()].map(|size| size as u32);
    let (own, neighbours) = (Dense::new(&shape, own.clone())?, Dense::new(&shape, neighbours.clone())?);
    let (own, neighbours) = (executor.upload(&own).await?, executor.upload(&neighbours).await?);
    Ok(Layer { own, neighbours, bias: executor.upload(&Array::new(bias.clone())?).await? })
}

async fn run(Arguments { scale, seeds, tasks, requests, device }: Arguments) -> Outcome {
    let (executor, network) = (device.executor()?, Arc::new(Network::rmat(scale)));
    let (order, seeds, tasks, requests) = (1 << scale, usize::from(seeds), u32::from(tasks), u32::from(requests));
    let edges = Triplets::from_entries((order, order), network.edges().map(|(from, to)| (from, to, 1.0)))?;
    let features = Dense::new(&[order, WIDTH as u32], (0..order).flat_map(model::features).collect())?;
    let (edges, features) = (executor.to_csr(&edges).await?, executor.upload(&features).await?);
    println!("graph: {order} vertices, {} edges", edges.len());

    let layers = [upload(&executor, &network.layers[0]).await?, upload(&executor, &network.layers[1]).await?];
    let sampler = Arc::new(Sampler::compile(&executor, edges, features, layers, seeds, DRAWS as u32).await?);
    println!("plan: {}", common::describe(&executor, &sampler.plan));

    let mut clients = JoinSet::<Outcome<usize>>::new();
    for task in 0..tasks {
        let (sampler, network) = (sampler.clone(), network.clone());
        clients.spawn(async move {
            let mut met = 0;
            for request in task * requests..(task + 1) * requests {
                met += serve(&sampler, &network, request, seeds).await?;
            }
            Ok(met)
        });
    }
    let met = clients.join_all().await.into_iter().sum::<Outcome<usize>>()?;
    println!("reruns: {}", executor.stats().reruns);
    println!("result: {} requests met {met} vertices, as in the model", tasks * requests);
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit(run(common::arguments()).await)
}
