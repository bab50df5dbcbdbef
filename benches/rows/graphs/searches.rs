//! Searches, components and other measures, on a power-law graph, a cube and a road-like grid.

use std::sync::LazyLock;

use sparsedag::algorithms::{
    LocalPageRank, breadth_first, breadth_first_both_ways, connected_components, core_numbers, local_pagerank,
    shortest_paths,
};
use sparsedag::{Bound, Element, Scalar};

use super::loops::measure;
use super::model::Model;
use super::{GRID128, RMAT20, grid128, rmat20};
use crate::common::workloads::{System, Triplets};
use crate::resident::Resident;
use crate::session::{Session, csr, time};

static ROAD: LazyLock<System> = LazyLock::new(|| System::road(2000));

pub async fn run(session: &mut Session) {
    let wants = |session: &Session, graph: &str| {
        ["bfs", "bfs-both-ways", "sssp", "components", "cores", "local-pagerank"]
            .iter()
            .any(|job| session.wants(&format!("{job}-{graph}")))
    };
    if wants(session, "rmat20") {
        let degrees = rmat20(session).matrix.row_lengths(RMAT20.order);
        let hub = (0..RMAT20.order).max_by_key(|&vertex| degrees[vertex as usize]).unwrap();
        let work = Network { name: "rmat20", order: RMAT20.order, matrix: &RMAT20.matrix, source: hub };
        work.levels(session, true).await;
        work.all(session).await;
    }
    if wants(session, "grid") {
        Network { name: "grid", order: grid128(session).order, matrix: &GRID128.matrix, source: 0 }.all(session).await;
    }
    if wants(session, "road") {
        Network { name: "road", order: ROAD.order, matrix: &ROAD.matrix, source: 0 }.all(session).await;
    }
}

/// A symmetric matrix, and the vertex that searches start from.
struct Network<'a, T> {
    name: &'a str,
    order: u32,
    matrix: &'a Triplets<T>,
    source: u32,
}

impl<T: Element + Default + Into<f64>> Network<'_, T> {
    async fn all(&self, session: &mut Session) {
        self.levels(session, false).await;
        self.distances(session).await;
        self.components(session).await;
        self.cores(session).await;
        self.local_ranks(session).await;
    }

    fn wanted_id(&self, session: &Session, job: &str) -> Option<String> {
        Some(format!("{job}-{}", self.name)).filter(|id| session.wants(id))
    }

    fn model(&self) -> Model<'_, T> {
        Model::new(self.order, self.matrix)
    }

    async fn levels(&self, session: &mut Session, both_ways: bool) {
        let Some(id) = self.wanted_id(session, if both_ways { "bfs-both-ways" } else { "bfs" }) else { return };
        let expected = self.model().levels(self.source);
        let mut graph = Resident::new(&session.executor);
        let edges = graph.matrix(&csr(self.order, self.matrix)).await;
        let source = graph.given(&Scalar::new(self.source), Bound::SCALAR).await;
        let searched = if both_ways {
            breadth_first_both_ways(&mut graph, edges, edges, source)
        } else {
            breadth_first(&mut graph, edges, source)
        };
        measure(session, &id, graph, searched.unwrap(), |levels, _| assert!(levels == expected)).await;
    }

    async fn distances(&self, session: &mut Session) {
        let Some(id) = self.wanted_id(session, "sssp") else { return };
        let lengths = self.matrix.with_lengths();
        let expected =
            Model::new(self.order, &lengths).settle(self.source_at_zero(), |from, _, length| from + length as u32);
        let expected =
            expected.into_iter().map(|distance| if distance == u32::MAX { f32::INFINITY } else { distance as f32 });
        let mut graph = Resident::new(&session.executor);
        let edges = graph.matrix(&csr(self.order, &lengths)).await;
        let source = graph.given(&Scalar::new(self.source), Bound::SCALAR).await;
        let searched = shortest_paths(&mut graph, edges, source).unwrap();
        measure(session, &id, graph, searched, |distances, _| assert!(expected.eq(distances.iter().copied()))).await;
    }

    fn source_at_zero(&self) -> Vec<u32> {
        (0..self.order).map(|vertex| if vertex == self.source { 0 } else { u32::MAX }).collect()
    }

    async fn components(&self, session: &mut Session) {
        let Some(id) = self.wanted_id(session, "components") else { return };
        let expected = self.model().settle((0..self.order).collect(), |from, _, _| from);
        let mut graph = Resident::new(&session.executor);
        let edges = graph.matrix(&csr(self.order, self.matrix)).await;
        let labels = connected_components(&mut graph, edges).unwrap();
        measure(session, &id, graph, labels, |labels, _| assert!(labels == expected)).await;
    }

    async fn cores(&self, session: &mut Session) {
        let Some(id) = self.wanted_id(session, "cores") else { return };
        // A loop makes no neighbour.
        let model = self.model();
        let degree = |vertex| model.row(vertex).filter(|&(end, _)| end != vertex).count() as u32;
        let expected =
            model.settle((0..self.order).map(degree).collect(), |from, to, _| from.max(to.saturating_sub(1)));
        let mut graph = Resident::new(&session.executor);
        let edges = graph.matrix(&csr(self.order, self.matrix)).await;
        let cores = core_numbers(&mut graph, edges).and_then(|cores| graph.output("cores", cores)).unwrap();
        let run = graph.runs().await;
        assert!(run().to_host().await.unwrap().host(cores).unwrap().as_slice() == expected);
        session.record(&id, time(run).await);
    }

    /// From a vertex of four or more neighbours, near the middle of the numbering.
    async fn local_ranks(&self, session: &mut Session) {
        let Some(id) = self.wanted_id(session, "local-pagerank").filter(|_| self.name != "grid") else { return };
        let model = self.model();
        let seed = (self.order / 2 + 1000..).find(|&vertex| model.row(vertex).len() >= 4).unwrap();
        let mut graph = Resident::new(&session.executor);
        let (edges, seeds) = (graph.matrix(&csr(self.order, self.matrix)).await, graph.array(&[seed]).await);
        let ranked = local_pagerank(&mut graph, edges, seeds, LocalPageRank::new()).unwrap();
        let check = |ranks: &[f64], _| {
            println!("{id}: {} vertices", ranks.len());
            assert!((0.15..=1.0).contains(&ranks.iter().sum::<f64>()));
        };
        measure(session, &id, graph, ranked.with_state(ranked.state.1), check).await;
    }
}
