//! Cores, communities, clustering and local ranks, against their definitions.

use std::collections::{BTreeMap, BTreeSet};

use sparsedag::algorithms::{
    LocalPageRank, PageRank, core_numbers, count_triangles, label_propagation, local_clustering, local_pagerank,
    pagerank,
};
use sparsedag::{Array, Bound, Csr, Fault, Graph, Result};

use crate::support::networks::Network;
use crate::support::{Rig, assert_fault, csr};

on_every_backend!(
    measures_follow_their_definitions,
    local_ranks_approach_the_global_ones,
    a_local_rank_needs_no_memory_for_the_rest_of_the_graph,
    bad_seeds_and_settings_fail_the_run,
);

/// Each vertex's neighbours, with those that it has edges both to and from listed twice.
fn neighbours(network: &Network) -> Vec<Vec<usize>> {
    let mut neighbours = vec![Vec::new(); network.order as usize];
    for &(from, to, _) in network.edges.iter().filter(|edge| edge.0 != edge.1) {
        neighbours[from as usize].push(to as usize);
        neighbours[to as usize].push(from as usize);
    }
    neighbours
}

fn cores(distinct: &[BTreeSet<usize>]) -> Vec<u32> {
    let (mut left, mut cores) = (BTreeSet::from_iter(0..distinct.len()), vec![0; distinct.len()]);
    for k in 1.. {
        while let Some(&weak) = left.iter().find(|&&vertex| distinct[vertex].intersection(&left).count() < k) {
            left.remove(&weak);
        }
        left.iter().for_each(|&vertex| cores[vertex] = k as u32);
        if left.is_empty() {
            break;
        }
    }
    cores
}

fn communities(neighbours: &[Vec<usize>], passes: u32) -> Vec<u32> {
    (0..passes).fold(Vec::from_iter(0..neighbours.len() as u32), |labels, _| {
        let commonest = |(own, &label): (&Vec<usize>, &u32)| {
            let mut votes = BTreeMap::<u32, u32>::new();
            own.iter().for_each(|&other| *votes.entry(labels[other]).or_default() += 1);
            votes.into_iter().rev().max_by_key(|&(_, count)| count).map_or(label, |(label, _)| label)
        };
        neighbours.iter().zip(&labels).map(commonest).collect()
    })
}

async fn measures_follow_their_definitions(rig: Rig) {
    for network in [1, 150].into_iter().flat_map(Network::of_every_shape) {
        let (mut sketch, matrix) = (rig.sketch(), network.matrix(|edge| edge));
        let edges = sketch.given(&matrix, matrix.bound());
        let found_cores = core_numbers(&mut sketch, edges).map(|cores| sketch.deliver(cores)).unwrap();
        let labels = label_propagation(&mut sketch, edges, 5).map(|labels| sketch.deliver(labels.state)).unwrap();
        let clustering = local_clustering(&mut sketch, edges).map(|shares| sketch.deliver(shares)).unwrap();
        let triangles = count_triangles(&mut sketch, edges).map(|count| sketch.deliver(count)).unwrap();
        let outputs = sketch.run().await.unwrap();

        let neighbours = neighbours(&network);
        let distinct = Vec::from_iter(neighbours.iter().map(|own| BTreeSet::from_iter(own.iter().copied())));
        let share = |own: &BTreeSet<usize>| {
            let leaving = own.iter().flat_map(|&from| network.leaving(from as u32));
            let inside = leaving.filter(|&&(from, to, _)| from != to && own.contains(&(to as usize))).count();
            if own.len() < 2 { 0. } else { inside as f64 / (own.len() * (own.len() - 1)) as f64 }
        };
        let corners =
            distinct.iter().flat_map(|own| own.iter().map(|&other| own.intersection(&distinct[other]).count()));
        assert_eq!(outputs.host(found_cores).unwrap().as_slice(), cores(&distinct), "{}", network.name);
        assert_eq!(outputs.host(labels).unwrap().as_slice(), communities(&neighbours, 5), "{}", network.name);
        assert_eq!(
            outputs.host(clustering).unwrap().as_slice(),
            Vec::from_iter(distinct.iter().map(share)),
            "{}",
            network.name
        );
        assert_eq!(outputs.scalar(triangles).unwrap(), corners.sum::<usize>() as u64 / 6, "{}", network.name);
    }
}

async fn local_ranks(rig: &Rig, matrix: &Csr<bool>, seeds: &[u32], settings: LocalPageRank) -> Result<Vec<(u32, f64)>> {
    let mut sketch = rig.sketch();
    let (edges, seeds) = (sketch.given(matrix, matrix.bound()), sketch.array(seeds));
    let ranked = local_pagerank(&mut sketch, edges, seeds, settings)?;
    let ranks = sketch.node(ranked.state.1.require(ranked.converged));
    sketch.eval_pairs((ranked.state.0, ranks)).await
}

async fn local_ranks_approach_the_global_ones(rig: Rig) {
    for network in Network::of_every_shape(60) {
        let (matrix, seeds, tolerance) = (network.matrix(|_| true), [3, 40, 3], 1e-6);
        let found =
            local_ranks(&rig, &matrix, &seeds, LocalPageRank::new().damping(0.5).tolerance(tolerance)).await.unwrap();

        let mut sketch = rig.sketch();
        let restart =
            Vec::from_iter((0..network.order).map(|v| seeds.iter().filter(|&&seed| seed == v).count() as f64));
        let (edges, restart) = (sketch.given(&matrix, matrix.bound()), sketch.array(&restart));
        let whole =
            pagerank(&mut sketch, edges, PageRank::new().damping(0.5).restart(restart).tolerance(1e-14)).unwrap();
        let whole = sketch.eval_array(whole.state).await.unwrap();

        let lacking = 1. - found.iter().map(|&(_, rank)| rank).sum::<f64>();
        assert!(lacking <= tolerance * (network.edges.len() + whole.len()) as f64, "{}: {lacking}", network.name);
        assert!(
            found.iter().all(|&(vertex, rank)| 0. < rank && rank <= whole[vertex as usize] + 1e-13),
            "{}",
            network.name
        );
        assert!(found.is_sorted_by(|a, b| a.0 < b.0));
    }
    assert_eq!(local_ranks(&rig, &csr((2, 2), &[]), &[], LocalPageRank::new()).await.unwrap(), []);
}

async fn a_local_rank_needs_no_memory_for_the_rest_of_the_graph(rig: Rig) {
    let order = 1_000_000;
    let ring =
        Csr::new((order, order), (0..=order).collect(), (1..order).chain([0]).collect(), vec![true; order as usize])
            .unwrap();
    let mut graph = Graph::new();
    let (edges, seeds) = (graph.input("edges", ring.bound()), graph.input::<Array<u32>>("seeds", Bound::array(10)));
    let reached = local_pagerank(&mut graph, edges, seeds, LocalPageRank::new().tolerance(1e-2)).unwrap().state.0;
    let reached = graph.host_output("reached", reached).unwrap();
    let (plan, ring) = (rig.compile(&graph).await.unwrap(), rig.upload(&ring).await.unwrap());
    let before = rig.stats().device_bytes;
    let outputs = plan.run().bind(edges, &ring).bind(seeds, &Array::new(vec![5]).unwrap()).await.unwrap();
    // 0.85 to the power 28 is the last above the tolerance.
    assert!(outputs.host(reached).unwrap().into_vec().into_iter().eq(5..=33));
    assert!(
        rig.stats().device_bytes - before < 4 * order as usize && plan.summary().workspace_bytes < 4 * order as usize
    );
}

async fn bad_seeds_and_settings_fail_the_run(rig: Rig) {
    let (square, wide, settings) = (csr((2, 2), &[(0, 1, true)]), csr((2, 3), &[(0, 2, true)]), LocalPageRank::new);
    assert_fault(local_ranks(&rig, &square, &[0, 2], settings()).await, "seeds", Fault::Unmet, 1);
    assert_fault(local_ranks(&rig, &wide, &[0], settings()).await, "the matrix", Fault::Unmet, 0);
    assert_fault(local_ranks(&rig, &square, &[0], settings().damping(1.5)).await, "damping", Fault::Unmet, 0);
    assert_fault(local_ranks(&rig, &square, &[0], settings().tolerance(f64::NAN)).await, "tolerance", Fault::Unmet, 0);
}
