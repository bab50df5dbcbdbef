//! Edits of a live matrix, and reads beside them. It starts as 5e7 edges on 4e6 vertices, with skewed degrees.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use futures::future::try_join_all;
use rayon::prelude::*;
use sparsedag::{Array, Batch, Bound, Csr, Executor, Graph, Input, LiveMatrix, Output, Plan, Run, Source, Triplets};

use crate::common::workloads::{permutation, skewed_edges};
use crate::session::{Session, Timing, time};

const ORDER: u32 = 4_000_000;
const EDGES: usize = 50_000_000;
/// The delta has at most about twice as many changes as these batches of 1e5 make.
const HALF_A_DELTA: usize = 5;
const QUERIES: usize = 64;
const FEW_SEEDS: usize = 16;

const STREAMS: [(&str, usize, usize); 5] = [
    ("update-1e5-live", 100_000, 100),
    ("update-1e3-live", 1000, 2000),
    ("update-1e3-live-host", 1000, 2000),
    ("update-10-live", 10, 12_000),
    ("update-10-live-host", 10, 12_000),
];
/// By the number of seeds.
const READS: [(&str, usize); 3] =
    [("two-hops-live", FEW_SEEDS), ("two-hops-live-256", 256), ("two-hops-live-4096", 4096)];
const READS_BESIDE_EDITS: &str = "two-hops-during-updates";

/// A weight of zero stands for a deletion.
type Edge = (u32, u32, f32);

pub async fn run(session: &mut Session) {
    let ids = STREAMS.iter().map(|stream| stream.0).chain(READS.map(|reads| reads.0));
    if !ids.chain([READS_BESIDE_EDITS]).any(|id| session.wants(id)) {
        return;
    }
    let work = Work::new(&session.executor).await;
    for (id, len, batches) in STREAMS {
        if session.wants(id) {
            let mean = work.time_stream(len, batches, id.ends_with("host")).await;
            session.record(id, mean);
        }
    }
    if READS.iter().any(|reads| session.wants(reads.0)) {
        work.time_reads(session).await;
    }
    if session.wants(READS_BESIDE_EDITS) {
        session.record(READS_BESIDE_EDITS, work.time_reads_beside_edits().await);
    }
    drop(work);
    session.executor.trim().await;
}

fn bound() -> Bound {
    Bound::new((ORDER, ORDER), 2 * EDGES)
}

/// The model: what is left after these changes, in order.
fn settled(mut changes: Vec<Edge>) -> Vec<Edge> {
    changes.par_sort_by_key(|&(row, col, _)| (row, col));
    let last = |place: &[Edge]| {
        let since_deletion = place.iter().rev().map(|edge| edge.2).take_while(|&weight| weight != 0.0);
        Some((place[0].0, place[0].1, since_deletion.reduce(|sum, weight| sum + weight)?))
    };
    changes.par_chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).filter_map(last).collect()
}

fn row_of(edges: &[Edge], row: u32) -> &[Edge] {
    &edges[edges.partition_point(|edge| edge.0 < row)..edges.partition_point(|edge| edge.0 <= row)]
}

struct Work {
    executor: Executor,
    edges: Vec<Edge>,
    base: Csr<f32>,
}

/// Batches that each delete some of the first edges and then add new ones.
struct Stream {
    /// Each batch's deletions and additions.
    changes: Vec<[Vec<Edge>; 2]>,
    matrix: LiveMatrix<f32>,
    edit: Box<dyn Fn(usize) -> Run + Send + Sync>,
}

impl Work {
    async fn new(executor: &Executor) -> Self {
        let edges = settled(skewed_edges(ORDER, EDGES, 0));
        let offsets = (0..=ORDER).into_par_iter().map(|row| edges.partition_point(|edge| edge.0 < row) as u32);
        let (cols, values) = edges.par_iter().map(|&(_, col, value)| (col, value)).unzip();
        let base = Csr::new((ORDER, ORDER), offsets.collect(), cols, values).unwrap();
        Self { executor: executor.clone(), base: executor.upload(&base).await.unwrap(), edges }
    }

    async fn stream(&self, len: usize, batches: usize, stays_on_host: bool) -> Stream {
        let added = skewed_edges(ORDER, len * batches, 1);
        // A large prime visits the edges in a scattered order, each once.
        let deletion = |index: usize| self.edges[index * 1_000_000_007 % self.edges.len()];
        let deletions = |batch| (batch * len / 10..(batch + 1) * len / 10).map(deletion).map(|(a, b, _)| (a, b, 0.0));
        let batch = |(batch, added): (usize, &[Edge])| [deletions(batch).collect(), added.to_vec()];
        let changes: Vec<[Vec<Edge>; 2]> = added.par_chunks(len).enumerate().map(batch).collect();

        let listed = |edges: &Vec<Edge>| Triplets::from_entries((ORDER, ORDER), edges.iter().copied()).unwrap();
        let mut lists: Vec<_> = changes.as_flattened().par_iter().map(listed).collect();
        for lists in lists.chunks_mut(64).filter(|_| !stays_on_host) {
            let uploaded = try_join_all(lists.iter().map(|list| self.executor.upload(list))).await;
            lists.clone_from_slice(&uploaded.unwrap());
        }

        let mut graph = Graph::new();
        let live = graph.live_input("edges", bound());
        let [deleted, added] = ["deleted", "added"].map(|name| graph.input(name, Bound::new((ORDER, ORDER), len)));
        graph.edit(live, Batch::new().deleting(deleted).adding(added)).unwrap();
        let plan = self.executor.compile(&graph).await.unwrap();
        let matrix = self.executor.live_matrix(&self.base).await.unwrap();
        let edited = matrix.clone();
        let edit = move |batch: usize| {
            plan.run().bind_live(live, &edited).bind(deleted, &lists[2 * batch]).bind(added, &lists[2 * batch + 1])
        };
        Stream { changes, matrix, edit: Box::new(edit) }
    }

    /// The edges after so many batches. A stream starts again at its end.
    fn after(&self, stream: &Stream, batches: usize) -> Vec<Edge> {
        let changes = stream.changes.iter().cycle().take(batches).flatten().flatten();
        settled(self.edges.iter().chain(changes).copied().collect())
    }

    /// The mean and the 99th percentile, with compactions going on. The first tenth is the warm-up.
    async fn time_stream(&self, len: usize, batches: usize, stays_on_host: bool) -> Timing {
        let (stream, mut laps) = (self.stream(len, batches, stays_on_host).await, Vec::new());
        for batch in 0..batches / 10 {
            (stream.edit)(batch).await.unwrap();
        }
        let before = self.executor.stats().compactions;
        for batch in batches / 10..batches {
            let started = Instant::now();
            (stream.edit)(batch).await.unwrap();
            laps.push(started.elapsed().as_secs_f64() * 1e6);
        }
        let compactions = self.executor.stats().compactions - before;
        let mean = laps.iter().sum::<f64>() / laps.len() as f64;
        let timing = Timing::of(laps);
        println!("batches of {len}: {compactions} compactions, and a median of {:.1}", timing.median);

        let found = stream.matrix.snapshot().await.unwrap().to_csr().await.unwrap().to_host().await.unwrap();
        assert!(found.entries().eq(self.after(&stream, batches)) && compactions >= 3);
        Timing { median: mean, ..timing }
    }

    async fn time_reads(&self, session: &mut Session) {
        let (stream, before) = (self.stream(100_000, HALF_A_DELTA, false).await, self.executor.stats().compactions);
        for batch in 0..HALF_A_DELTA {
            (stream.edit)(batch).await.unwrap();
        }
        let merged = stream.matrix.snapshot().await.unwrap().to_csr().await.unwrap();
        let expected = self.after(&stream, HALF_A_DELTA);
        for (id, seeds) in READS {
            if !session.wants(id) {
                continue;
            }
            let (mut graph, merged) = (Graph::new(), merged.clone());
            let edges = graph.input("edges", bound());
            let plain = TwoHops::new(&self.executor, graph, edges, seeds, move |run| run.bind(edges, &merged)).await;
            let live = TwoHops::of_live(&self.executor, &stream, seeds).await;
            plain.check(&expected).await;
            live.check(&expected).await;
            session.record_ratio(id, [("live", live.time().await), ("plain", plain.time().await)]);
        }
        assert_eq!(self.executor.stats().compactions, before);
    }

    async fn time_reads_beside_edits(&self) -> Timing {
        let (stream, is_done) = (self.stream(1000, 5000, false).await, Arc::new(AtomicBool::new(false)));
        let (live, wants_end) = (TwoHops::of_live(&self.executor, &stream, FEW_SEEDS).await, is_done.clone());
        live.check(&self.edges).await;
        let writer = tokio::spawn(async move {
            let mut applied = 0;
            while !wants_end.load(Relaxed) {
                (stream.edit)(applied % stream.changes.len()).await.unwrap();
                applied += 1;
            }
            (stream, applied)
        });
        let timing = live.time().await;
        is_done.store(true, Relaxed);
        let (stream, applied) = writer.await.unwrap();
        println!("{applied} batches beside the reads");
        live.check(&self.after(&stream, applied)).await;
        timing
    }
}

/// The rows of the distinct neighbours of a few seeds. Lists of seeds take turns.
struct TwoHops {
    plan: Plan,
    seeds: Input<Array<u32>>,
    far: Output<Csr<f32>>,
    queries: Vec<Array<u32>>,
    bind_edges: Box<dyn Fn(Run) -> Run + Send + Sync>,
}

impl TwoHops {
    async fn of_live(executor: &Executor, stream: &Stream, seed_count: usize) -> Self {
        let (mut graph, matrix) = (Graph::new(), stream.matrix.clone());
        let edges = graph.live_input("edges", bound());
        Self::new(executor, graph, edges, seed_count, move |run| run.bind_live(edges, &matrix)).await
    }

    async fn new(
        executor: &Executor,
        mut graph: Graph,
        edges: impl Source<Data = Csr<f32>>,
        seed_count: usize,
        bind_edges: impl Fn(Run) -> Run + Send + Sync + 'static,
    ) -> Self {
        let seeds = graph.input("seeds", Bound::array(seed_count));
        let near = graph.select_rows(edges, seeds).unwrap();
        let ends = graph.unique(near.cols()).unwrap();
        let far = graph.select_rows(edges, ends).and_then(|far| graph.output("far", far)).unwrap();

        let vertices = permutation(ORDER as usize, 3);
        let query =
            |seeds: &[usize]| executor.upload(&Array::new(seeds.iter().map(|&seed| seed as u32).collect()).unwrap());
        let queries = try_join_all(vertices.chunks(seed_count).take(QUERIES).map(query)).await.unwrap();
        Self { plan: executor.compile(&graph).await.unwrap(), seeds, far, queries, bind_edges: Box::new(bind_edges) }
    }

    fn run(&self, query: &Array<u32>) -> Run {
        (self.bind_edges)(self.plan.run()).bind(self.seeds, query)
    }

    async fn check(&self, edges: &[Edge]) {
        for query in &self.queries {
            let seeds = query.to_host().await.unwrap().into_vec();
            let mut near = Vec::from_iter(seeds.into_iter().flat_map(|seed| row_of(edges, seed)).map(|edge| edge.1));
            let mut seen = HashSet::new();
            near.retain(|&end| seen.insert(end));
            let placed = |(place, row)| row_of(edges, row).iter().map(move |&(_, col, value)| (place, col, value));
            let far = self.run(query).to_host().await.unwrap().host(self.far).unwrap();
            assert!(far.entries().eq((0..).zip(near).flat_map(placed)));
        }
    }

    async fn time(&self) -> Timing {
        let mut queries = self.queries.iter().cycle();
        time(|| self.run(queries.next().unwrap())).await
    }
}
