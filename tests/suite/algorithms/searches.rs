//! Searches from several sources, to a target, with parents, and beside other work.

use std::time::Duration;

use futures::future::try_join_all;
use sparsedag::algorithms::{
    Search, UNREACHED, breadth_first, breadth_first_parents, path_to, shortest_path_parents, shortest_paths,
};
use sparsedag::{Array, Executor, Fault, Graph, Output, Run, Scalar};

use super::solve;
use crate::support::networks::Network;
use crate::support::{Rig, assert_fault, assert_same, coo, csr, until};

on_every_backend!(
    a_diamond_has_its_least_parents,
    a_path_follows_parents_back_to_a_source,
    searches_start_from_many_and_stop_at_a_target,
    parents_along_edges_of_no_length_lead_to_a_source,
    lengths_that_defeat_bellman_ford_are_no_harder,
    sources_and_targets_are_checked,
);
alone_on_every_backend!(large_searches_pause_within_one_distance, large_searches_pause_cancel_and_share_the_device);

/// The levels and their parents, and then the distances and theirs.
async fn trees(rig: &Rig, network: &Network, sources: &[u32], target: Option<u32>) -> [Vec<u32>; 4] {
    let (mut sketch, matrix) = (rig.sketch(), network.matrix(|length| length as f32));
    let (edges, search) = (sketch.given(&matrix, matrix.bound()), Search::from_all(sketch.array(sources)));
    let search = target.map_or(search.clone(), |target| search.until(sketch.scalar(target)));
    let levels = breadth_first(&mut sketch, edges, search.clone()).unwrap().state;
    let distances = shortest_paths(&mut sketch, edges, search.clone()).unwrap().state;
    let results = [
        levels,
        breadth_first_parents(&mut sketch, edges, levels).unwrap(),
        sketch.node(distances.is_finite().select(distances.cast::<u32>(), UNREACHED)),
        shortest_path_parents(&mut sketch, edges, search, distances).unwrap(),
    ];
    let results = results.map(|result| sketch.deliver(result));
    let outputs = sketch.run().await.unwrap();
    results.map(|result| outputs.host(result).unwrap().into_vec())
}

async fn a_path_follows_parents_back_to_a_source(rig: Rig) {
    let path = async |parents: &[u32], target: u32| {
        let operands = (Array::new(parents.to_vec()).unwrap(), Scalar::new(target));
        let path = rig.call((&operands.0, &operands.1), |graph, (parents, target)| path_to(graph, parents, target));
        Ok::<_, sparsedag::Error>(path.await?.to_host().await?.into_vec())
    };
    let parents = [2, 1, 1, UNREACHED, 5, 4];
    for (target, expected) in [(0, &[1, 2, 0][..]), (1, &[1]), (3, &[])] {
        assert_eq!(path(&parents, target).await.unwrap(), expected);
    }
    assert_fault(path(&parents, 4).await, "parents, which must not form a cycle", Fault::Unmet, 0);
    assert_fault(path(&parents, 6).await, "target vertex", Fault::OutOfRange, 0);
    let chain = Vec::from_iter((0..300).map(|vertex: u32| vertex.saturating_sub(1)));
    assert_eq!(path(&chain, 299).await.unwrap(), Vec::from_iter(0..300));
}

async fn a_diamond_has_its_least_parents(rig: Rig) {
    let diamond = Network::new("diamond", 4, [(0, 1, 1), (0, 2, 1), (1, 3, 2), (2, 3, 1)]);
    assert_eq!(trees(&rig, &diamond, &[0], None).await, [[0, 1, 1, 2], [0, 0, 0, 1], [0, 1, 1, 2], [0, 0, 0, 2]]);
    assert_eq!(trees(&rig, &diamond, &[], None).await, [[UNREACHED; 4]; 4]);
}

async fn searches_start_from_many_and_stop_at_a_target(rig: Rig) {
    for network in Network::of_every_shape(200) {
        let network = Network::new(
            network.name,
            network.order,
            network.edges.iter().map(|&(from, to, length)| (from, to, length + 1)),
        );
        for (sources, target) in [(&[7, 0, 150, 7][..], None), (&[0], Some(60))] {
            let model = |length: fn(u32) -> u32| {
                let whole = network.distances(sources, length);
                let bound = target.map_or(UNREACHED, |target: u32| whole[target as usize]);
                let cut =
                    Vec::from_iter(whole.iter().map(|&distance| if distance <= bound { distance } else { UNREACHED }));
                let mut parents =
                    Vec::from_iter((0..network.order).map(|v| if sources.contains(&v) { v } else { UNREACHED }));
                for &(from, to, edge) in network.edges.iter().rev().filter(|edge| cut[edge.1 as usize] != UNREACHED) {
                    if cut[from as usize].saturating_add(length(edge)) == cut[to as usize] {
                        parents[to as usize] = from;
                    }
                }
                [cut, parents]
            };
            let found = trees(&rig, &network, sources, target).await;
            assert_eq!(found[..], [model(|_| 1), model(|length| length)].concat(), "{}", network.name);
        }
    }
}

async fn parents_along_edges_of_no_length_lead_to_a_source(rig: Rig) {
    for network in Network::of_every_shape(200) {
        let network = Network::new(
            network.name,
            network.order,
            network.edges.iter().map(|&(from, to, length)| (from, to, length / 15)),
        );
        let source = network.order - 1;
        let [_, _, distances, parents] = trees(&rig, &network, &[source], None).await;
        for end in (0..network.order).filter(|&vertex| distances[vertex as usize] != UNREACHED) {
            let path = Vec::from_iter(
                std::iter::successors(Some(end), |&v| (v != source).then(|| parents[v as usize])).take(201),
            );
            let length = |pair: &[u32]| network.leaving(pair[1]).iter().find(|edge| edge.1 == pair[0]).unwrap().2;
            assert_eq!((path.last(), path.windows(2).map(length).sum()), (Some(&source), distances[end as usize]));
        }
    }
}

/// Each step along a chain shortens the way to a hub, whose many edges Bellman and Ford would then follow again.
async fn lengths_that_defeat_bellman_ford_are_no_harder(rig: Rig) {
    let (chain, leaves) = (20_000, 100_000);
    let steps = (1..chain).flat_map(|v| [(v - 1, v, 1), (v - 1, chain, 2 * (chain - v))]);
    let network = Network::new(
        "trap",
        chain + 1 + leaves,
        steps.chain((1..=leaves).map(|leaf| (chain, chain + leaf, leaf % 97))),
    );
    let (found, ..) =
        solve(&rig, &network.matrix(f64::from), |graph, edges| shortest_paths(graph, edges, 0)).await.unwrap();
    assert_same(&found, &Vec::from_iter(network.distances(&[0], |length| length).into_iter().map(f64::from)), "trap");
}

async fn sources_and_targets_are_checked(rig: Rig) {
    let matrix = csr((2, 2), &[(0, 1, 1f32)]);
    let many = solve(&rig, &matrix, |graph, edges| {
        let sources = graph.array(&[1, 2]);
        breadth_first(graph, edges, Search::from_all(sources))
    });
    assert_fault(many.await, "source vertex", Fault::OutOfRange, 1);
    let stopped = solve(&rig, &matrix, |graph, edges| shortest_paths(graph, edges, Search::from(0).until(2)));
    assert_fault(stopped.await, "target vertex", Fault::OutOfRange, 0);
}

/// Starts searches along a path of this many vertices.
async fn along_a_path(executor: &Executor, order: u32) -> (impl Fn() -> Run, Output<Array<u32>>) {
    let path = csr((order, order), &Vec::from_iter((1..order).map(|vertex| (vertex - 1, vertex, true))));
    let mut graph = Graph::new();
    let edges = graph.input("edges", path.bound());
    let levels = breadth_first(&mut graph, edges, 0).and_then(|levels| graph.output("levels", levels.state)).unwrap();
    let (plan, path) = (executor.compile(&graph).await.unwrap(), executor.upload(&path).await.unwrap());
    (move || plan.run().bind(edges, &path), levels)
}

/// Lengths of zero give every vertex one distance, so the search has no new one to stop at.
async fn large_searches_pause_within_one_distance(rig: Rig) {
    let alone = rig.builder.clone().max_in_flight(1).build().unwrap();
    let path = csr((150_000, 150_000), &Vec::from_iter((1..150_000).map(|vertex| (vertex - 1, vertex, 0f32))));
    let mut graph = Graph::new();
    let edges = graph.input("edges", path.bound());
    let distances =
        shortest_paths(&mut graph, edges, 0).and_then(|paths| graph.output("distances", paths.state)).unwrap();
    let (plan, path) = (alone.compile(&graph).await.unwrap(), alone.upload(&path).await.unwrap());
    for outputs in try_join_all([(); 2].map(|()| plan.run().bind(edges, &path).to_host().submit())).await.unwrap() {
        assert!(outputs.host(distances).unwrap().as_slice() == [0.; 150_000]);
    }
    assert!(alone.stats().pauses > 0);
}

async fn large_searches_pause_cancel_and_share_the_device(rig: Rig) {
    // With one place in flight, two searches can both end only by taking turns or by one waiting.
    let alone = rig.builder.clone().max_in_flight(1).build().unwrap();
    let (search, levels) = along_a_path(&alone, 150_000).await;
    for outputs in try_join_all([(); 2].map(|()| search().to_host().submit())).await.unwrap() {
        assert!(outputs.host(levels).unwrap().into_vec().into_iter().eq(0..150_000));
    }
    assert!(alone.stats().pauses > 0);

    // Each of these would take every multiprocessor, for seconds.
    let (search, _) = along_a_path(&rig, 2_000_000).await;
    let running = Vec::from_iter((0..12).map(|_| search().submit()));
    let matrix = coo((1, 1), &[(0, 0, 1f32)]);
    for _ in 0..5 {
        tokio::time::timeout(Duration::from_secs(60), rig.add(&matrix, &matrix)).await.unwrap().unwrap();
    }
    drop(running);
    until(&rig, |stats| stats.in_flight + stats.queued + stats.paused == 0).await;
    assert_eq!(rig.stats().runs_cancelled, 12);
}
