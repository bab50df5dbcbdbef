//! Ranks, searches or measures a graph. Each algorithm is one submission, however many passes it takes.

#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "each example uses a part")]
mod common;
#[path = "../common/made_up.rs"]
#[allow(dead_code, reason = "each example uses a part")]
mod made_up;
mod model;
#[path = "../common/noise.rs"]
mod noise;

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use common::files::{self, Files};
use common::{Device, Outcome};
use sparsedag::algorithms::{
    PageRank, UNREACHED, breadth_first, breadth_first_parents, connected_components, core_numbers, count_triangles,
    label_propagation, local_clustering, pagerank, shortest_paths,
};
use sparsedag::{Array, Graph, Input, Node, Repeated, Result, Scalar, Triplets};

const DAMPING: f64 = 0.85;
/// The L1 change in the ranks at which they have converged.
const TOLERANCE: f64 = 1e-9;
const LABEL_PASSES: u32 = 10;

/// Runs an algorithm on a directed graph, in which entry (i, j) is an edge from i to j, even if it is a stored zero.
/// Vertices are numbered from 0. If no file is named, it takes a built-in graph and checks the result.
#[derive(Parser)]
struct Arguments {
    /// What to compute.
    algorithm: Algorithm,
    /// A square matrix: a Matrix Market file, an .npz file or an edge list.
    #[arg(value_name = "GRAPH.mtx")]
    file: Option<PathBuf>,
    /// Writes one number a line, in vertex order, with `inf` for a vertex that is not reached.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Where bfs, parents and sssp start.
    #[arg(long, value_name = "V", default_value_t = 0)]
    source: u32,
    /// Makes exactly this many passes of pagerank, which otherwise runs to an L1 change of 1e-9, or of labels, which otherwise makes 10.
    #[arg(long, value_name = "N")]
    iterations: Option<u32>,
    /// Has pagerank follow each out-edge in proportion to its value, which must not be negative.
    #[arg(long)]
    weighted: bool,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    device: Device,
}

#[derive(Clone, Copy, ValueEnum)]
enum Algorithm {
    /// Each vertex's rank, at damping 0.85.
    Pagerank,
    /// The fewest edges from the source to each vertex.
    Bfs,
    /// The least vertex that comes just before each on a path of fewest edges. The source is its own.
    Parents,
    /// The distance from the source to each vertex. The values are the lengths, and must not be negative. Of
    /// parallel edges the shortest counts.
    Sssp,
    /// The least vertex that each is joined to, by edges in either direction.
    Components,
    /// One number: the triangles of the simple undirected graph.
    Triangles,
    /// The greatest k for which each vertex is in the k-core of that graph.
    Cores,
    /// Communities, by label propagation.
    Labels,
    /// Each vertex's local clustering coefficient.
    Clustering,
}

/// The numbers to write, the passes that they took, and whether they are final.
type Answer = (Node<Array<f64>>, Node<Scalar<u32>>, Node<Scalar<bool>>);

fn add_algorithm(graph: &mut Graph, edges: Input<Triplets<f64>>, arguments: &Arguments) -> Result<Answer> {
    let ranking = PageRank::<f64>::new().damping(DAMPING).weighted(arguments.weighted);
    match (arguments.algorithm, arguments.iterations) {
        (Algorithm::Pagerank, None) => {
            let ranked = pagerank(graph, edges, ranking.tolerance(TOLERANCE))?;
            Ok((ranked.state, ranked.passes, ranked.converged))
        }
        (Algorithm::Pagerank, Some(passes)) => {
            let ranked = pagerank(graph, edges, ranking.tolerance(0.0).most_passes(passes))?;
            Ok((ranked.state, ranked.passes, graph.constant(true)))
        }
        (Algorithm::Bfs | Algorithm::Parents, _) => {
            let Repeated { state: mut found, passes, converged, .. } = breadth_first(graph, edges, arguments.source)?;
            if let Algorithm::Parents = arguments.algorithm {
                found = breadth_first_parents(graph, edges, found)?;
            }
            Ok((graph.eval(found.eq(UNREACHED).select(f64::INFINITY, found.cast::<f64>()))?, passes, converged))
        }
        (Algorithm::Sssp, _) => {
            let distances = shortest_paths(graph, edges, arguments.source)?;
            Ok((distances.state, distances.passes, distances.converged))
        }
        (Algorithm::Components, _) => {
            let labels = connected_components(graph, edges)?;
            Ok((graph.eval(labels.state.cast::<f64>())?, labels.passes, labels.converged))
        }
        (Algorithm::Triangles, _) => {
            let count = count_triangles(graph, edges)?;
            Ok((graph.fill(1, count.cast::<f64>())?, graph.constant(1), graph.constant(true)))
        }
        (Algorithm::Cores, _) => {
            let cores = core_numbers(graph, edges)?;
            Ok((graph.eval(cores.cast::<f64>())?, graph.constant(1), graph.constant(true)))
        }
        (Algorithm::Labels, passes) => {
            let labels = label_propagation(graph, edges, passes.unwrap_or(LABEL_PASSES))?;
            Ok((graph.eval(labels.state.cast::<f64>())?, labels.passes, graph.constant(true)))
        }
        (Algorithm::Clustering, _) => Ok((local_clustering(graph, edges)?, graph.constant(1), graph.constant(true))),
    }
}

fn summary(algorithm: Algorithm, numbers: &[f64]) -> String {
    let finite = || numbers.iter().copied().zip(0u32..).filter(|(number, _)| number.is_finite());
    let greatest = finite().reduce(|best, next| if next.0 > best.0 { next } else { best });
    let distinct = || HashSet::<_>::from_iter(numbers.iter().map(|label| label.to_bits())).len();
    match (algorithm, greatest) {
        (_, None) => "the graph has no vertices".into(),
        (Algorithm::Pagerank, Some((rank, vertex))) => format!("vertex {vertex} ranks highest, at {rank:.6e}"),
        (Algorithm::Bfs | Algorithm::Sssp, Some((distance, _))) => {
            format!("{} vertices reached, the farthest at {distance}", finite().count())
        }
        (Algorithm::Parents, _) => format!("{} vertices reached", finite().count()),
        (Algorithm::Components, _) => format!("{} components", distinct()),
        (Algorithm::Labels, _) => format!("{} communities", distinct()),
        (Algorithm::Cores, Some((k, _))) => format!("the innermost core is the {k}-core"),
        (Algorithm::Clustering, _) => format!("the mean is {:.6}", numbers.iter().sum::<f64>() / numbers.len() as f64),
        (Algorithm::Triangles, Some((count, _))) => format!("{count} triangles"),
    }
}

async fn run(arguments: Arguments) -> Outcome {
    let Arguments { algorithm, source, .. } = arguments;
    let edges = match &arguments.file {
        Some(path) => arguments.files.read_square(path)?,
        None => Triplets::from_entries((made_up::VERTICES, made_up::VERTICES), made_up::edges())?,
    };
    let vertices = edges.shape().0;
    if matches!(algorithm, Algorithm::Bfs | Algorithm::Parents | Algorithm::Sssp) && source >= vertices {
        return Err(format!("source {source} is out of range: the graph has {vertices} vertices, from 0").into());
    }

    let mut graph = Graph::new();
    let input = graph.input("edges", edges.bound());
    let (numbers, passes, is_final) = add_algorithm(&mut graph, input, &arguments)?;
    let numbers = graph.output("numbers", numbers)?;
    let (passes, is_final) = (graph.output("passes", passes)?, graph.output("is final", is_final)?);

    let executor = arguments.device.executor()?;
    let plan = executor.compile(&graph).await?;
    println!("plan: {}", common::describe(&executor, &plan));
    let outputs = plan.run().bind(input, &edges).to_host().await?;
    let (numbers, passes) = (outputs.host(numbers)?.into_vec(), outputs.scalar(passes)?);
    if !outputs.scalar(is_final)? {
        return Err(format!("no convergence in {passes} passes").into());
    }
    println!("passes: {passes}\nresult: {}", summary(algorithm, &numbers));

    if arguments.file.is_none() {
        common::check(model::agrees(&numbers, &arguments))?;
    }
    if let Some(path) = &arguments.output {
        files::write_numbers(path, &numbers)?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit(run(common::arguments()).await)
}
