//! Whole algorithms, against cases worked by hand and against petgraph's.

mod prepared;
mod ranks;
mod searches;
pub mod solvers;
mod structure;

use std::collections::BTreeSet;

use rand::Rng;
use sparsedag::algorithms::{
    PageRank, SolverSettings, UNREACHED, breadth_first, breadth_first_both_ways, conjugate_gradient,
    connected_components, count_triangles, pagerank, shortest_paths,
};
use sparsedag::half::f16;
use sparsedag::petgraph::graph::{DiGraph, NodeIndex};
use sparsedag::petgraph::{algo, unionfind::UnionFind};
use sparsedag::{Array, Bound, Csc, Csr, Element, Fault, Input, Node, Repeated, Result, Sparse, Triplets};

use crate::support::model::Entries;
use crate::support::{Rig, Sketch, assert_close, assert_fault, csr, rng, triplets};

on_every_backend!(
    graph_algorithms_agree_with_petgraph,
    a_warm_search_is_one_launch,
    algorithms_compose_with_other_ops,
    bad_graphs_fail_the_run,
    the_shortest_of_parallel_edges_counts,
    parallel_edges_change_no_level_or_component,
);

/// The state, the passes and whether it converged.
type Outcome<T> = (Vec<T>, u32, bool);

/// A format that the tests give a graph in.
trait Matrix: Sparse {
    fn tight_bound(&self) -> Bound;
}

macro_rules! matrices {
    ($($format:ident),*) => {$(
        impl<T: Element> Matrix for $format<T> {
            fn tight_bound(&self) -> Bound {
                self.bound()
            }
        }
    )*};
}

matrices!(Triplets, Csr, Csc);

async fn solve<T: Element, M: Matrix>(
    rig: &Rig,
    matrix: &M,
    build: impl FnOnce(&mut Sketch, Input<M>) -> Result<Repeated<Node<Array<T>>>>,
) -> Result<Outcome<T>> {
    let mut sketch = rig.sketch();
    let matrix = sketch.given(matrix, matrix.tight_bound());
    let Repeated { state, passes, converged, .. } = build(&mut sketch, matrix)?;
    let (state, passes, converged) =
        (sketch.output("state", state)?, sketch.deliver(passes), sketch.deliver(converged));
    let outputs = sketch.run().await?;
    Ok((outputs.host(state)?.into_vec(), outputs.scalar(passes)?, outputs.scalar(converged)?))
}

fn power_iteration(order: usize, entries: &Entries<f64>) -> Vec<f64> {
    let mut degrees = vec![0.; order];
    entries.iter().for_each(|entry| degrees[entry.0 as usize] += 1.);
    (0..150).fold(vec![1. / order as f64; order], |ranks, _| {
        let stranded: f64 = ranks.iter().zip(&degrees).filter(|(_, degree)| **degree == 0.).map(|(rank, _)| rank).sum();
        let mut next = vec![(0.15 + 0.85 * stranded) / order as f64; order];
        entries
            .iter()
            .for_each(|&(from, to, _)| next[to as usize] += 0.85 * ranks[from as usize] / degrees[from as usize]);
        next
    })
}

async fn graph_algorithms_agree_with_petgraph(rig: Rig) {
    for (seed, order, edges) in [(1, 1, 1), (2, 200, 150), (3, 300, 500), (4, 150, 2500)] {
        let rng = &mut rng(seed);
        let positions =
            BTreeSet::from_iter((0..edges).map(|_| (rng.random_range(0..order), rng.random_range(0..order))));
        let entries =
            Vec::from_iter(positions.iter().map(|&(from, to)| (from, to, f64::from(rng.random_range(0..20)) / 4.)));
        let (matrix, source, mut peer) = (csr((order, order), &entries), entries[0].0, DiGraph::<(), f64>::new());
        (0..order).for_each(|_| _ = peer.add_node(()));
        peer.extend_with_edges(&entries);

        let distances = |length: fn(f64) -> f64| {
            let found = algo::dijkstra(&peer, source.into(), None, |edge| length(*edge.weight()));
            Vec::from_iter(
                (0..order).map(|vertex| found.get(&NodeIndex::from(vertex)).copied().unwrap_or(f64::INFINITY)),
            )
        };
        let levels = Vec::from_iter(distances(|_| 1.).into_iter().map(|hops| hops as u32));
        let depth = levels.iter().filter(|&&level| level != UNREACHED).max().unwrap();
        let pushed = solve(&rig, &matrix, |graph, edges| breadth_first(graph, edges, source)).await.unwrap();
        let both = solve(&rig, &matrix, |graph, edges| {
            graph.transpose(edges).and_then(|back| breadth_first_both_ways(graph, edges, back, source))
        });
        assert_eq!((&pushed, &both.await.unwrap()), (&(levels.clone(), depth + 1, true), &pushed));
        let (found, _, converged) =
            solve(&rig, &matrix, |graph, edges| shortest_paths(graph, edges, source)).await.unwrap();
        assert_eq!((found, converged), (distances(|length| length), true));

        let mut joined = UnionFind::new(order as usize);
        positions.iter().for_each(|&(from, to)| _ = joined.union(from, to));
        let labels =
            Vec::from_iter((0..order).map(|vertex| (0..order).find(|&other| joined.equiv(vertex, other)).unwrap()));
        assert_eq!(BTreeSet::from_iter(&labels).len(), algo::connected_components(&peer));
        let (found, _, converged) =
            solve(&rig, &matrix, |graph, edges| connected_components(graph, edges)).await.unwrap();
        assert_eq!((found, converged), (labels, true));

        let ranked = solve(&rig, &matrix, |graph, edges| pagerank(graph, edges, PageRank::new().tolerance(1e-10)))
            .await
            .unwrap();
        assert_close(&ranked.0, &power_iteration(order as usize, &entries), 1e-9);

        let simple = BTreeSet::from_iter(
            positions.iter().filter(|(from, to)| from != to).map(|&(from, to)| (from.min(to), from.max(to))),
        );
        let wedges = simple
            .iter()
            .flat_map(|&(low, middle)| simple.range((middle, 0)..(middle + 1, 0)).map(move |&(_, high)| (low, high)));
        let mut sketch = rig.sketch();
        let edges = sketch.unsorted(&triplets((order, order), &[&entries[..], &entries].concat()));
        let triangles = count_triangles(&mut sketch, edges).unwrap();
        assert_eq!(
            sketch.eval(triangles).await.unwrap().get(),
            wedges.filter(|edge| simple.contains(edge)).count() as u64
        );
    }
}

async fn a_warm_search_is_one_launch(rig: Rig) {
    let (mut sketch, star) = (rig.sketch(), csr((9000, 9000), &Vec::from_iter((1..9000).map(|to| (0, to, true)))));
    let edges = sketch.given(&star, star.bound());
    let levels = breadth_first(&mut sketch, edges, 0).unwrap().state;
    let (output, plan) = (sketch.deliver(levels), rig.compile(&sketch).await.unwrap());
    sketch.bind_all(plan.run()).await.unwrap();
    let cold = rig.stats();
    let levels = sketch.bind_all(plan.run()).to_host().await.unwrap().host(output).unwrap();
    assert!(levels.as_slice()[1..].iter().all(|&level| level == 1) && cold.reruns == 0);
    let warm = rig.stats();
    assert_eq!(
        (warm.reruns, warm.graph_launches - (warm.pauses - cold.pauses) * u64::from(rig.launches_graphs())),
        (cold.reruns, cold.graph_launches + u64::from(rig.launches_graphs()))
    );
}

async fn algorithms_compose_with_other_ops(rig: Rig) {
    let matrix = csr((5, 5), &[(0, 4, 1f32), (1, 2, 1.), (2, 0, 1.), (3, 1, 1.), (4, 2, 1.)]);
    for weighted in [false, true] {
        let ranked = solve(&rig, &matrix, |graph, edges| {
            let vertices = graph.array(&[3u32, 1, 2]);
            let path = graph.subgraph(edges, vertices)?;
            pagerank(graph, path, PageRank::new().tolerance(1e-9).weighted(weighted))
        });
        assert_close(&ranked.await.unwrap().0, &[0.184417, 0.341171, 0.474412], 1e-6);
    }
    let diagonal = csr((3, 3), &[(0, 0, 2.), (1, 1, -1.), (2, 2, 4.)]);
    let solved = solve(&rig, &diagonal, |graph, a| {
        let unknowns = graph.array(&[2u32, 0]);
        let part = graph.subgraph(a, unknowns)?;
        conjugate_gradient(graph, part, unknowns.fill(1.), SolverSettings::new()).map(Into::into)
    });
    assert_close(&solved.await.unwrap().0, &[0.25, 0.5], 1e-12);

    let mut sketch = rig.sketch();
    let (edges, vertices) = (sketch.given(&matrix, matrix.bound()), sketch.array(&[4u32, 2, 0]));
    let triangles = sketch.subgraph(edges, vertices).and_then(|ring| count_triangles(&mut sketch, ring)).unwrap();
    assert_eq!(sketch.eval(triangles).await.unwrap().get(), 1);
}

async fn bad_graphs_fail_the_run(rig: Rig) {
    for bad in [-1., f32::NAN] {
        let lengths = csr((3, 3), &[(0, 1, 1.), (2, 0, bad)]);
        assert_fault(
            solve(&rig, &lengths, |graph, edges| shortest_paths(graph, edges, 0)).await,
            "edge lengths",
            Fault::Unmet,
            1,
        );
    }
    let (square, wide) = (csr((2, 2), &[(0, 1, 1f32)]), csr((2, 3), &[(0, 1, 1f32)]));
    assert_fault(
        solve(&rig, &square, |graph, edges| breadth_first(graph, edges, 2)).await,
        "source vertex",
        Fault::OutOfRange,
        0,
    );
    assert_fault(
        solve(&rig, &wide, |graph, edges| connected_components(graph, edges)).await,
        "the matrix, which must be square",
        Fault::Unmatched,
        2,
    );
    let restarted = solve(&rig, &wide, |graph, edges| {
        let weights = graph.array(&[1f32; 2]);
        pagerank(graph, edges, PageRank::new().restart(weights))
    });
    assert_fault(restarted.await, "the matrix, which must be square", Fault::Unmatched, 2);
    for weights in [[0f32, 0.], [-1., 2.]] {
        let ranked = solve(&rig, &square, |graph, edges| {
            let weights = graph.array(&weights);
            pagerank(graph, edges, PageRank::new().restart(weights))
        });
        assert_fault(ranked.await, "restart weights", Fault::Unmet, 0);
    }
}

async fn the_shortest_of_parallel_edges_counts(rig: Rig) {
    for lengths in [[1f32, 5.], [5., 1.], [1., f32::INFINITY]] {
        let edges = triplets((2, 2), &lengths.map(|length| (0, 1, length)));
        assert_eq!(solve(&rig, &edges, |graph, edges| shortest_paths(graph, edges, 0)).await.unwrap().0, [0., 1.]);
    }
    let halves = triplets((2, 2), &[5., 1.].map(|length| (0, 1, f16::from_f32(length))));
    let found = solve(&rig, &halves, |graph, edges| shortest_paths(graph, edges, 0)).await.unwrap().0;
    assert_eq!(found, [f16::ZERO, f16::ONE]);

    // The error gives the place among the caller's entries, in any format.
    for bad in [-1., f64::NAN] {
        let edges = triplets((2, 2), &[(1, 0, 2.), (0, 1, 5.), (0, 1, bad)]);
        let hidden = solve(&rig, &edges, |graph, edges| shortest_paths(graph, edges, 0));
        assert_fault(hidden.await, "edge lengths", Fault::Unmet, 2);
    }
    let by_column = |length| Csc::new((2, 2), vec![0, 1, 2], vec![1, 0], vec![length, 3f32]).unwrap();
    let found = solve(&rig, &by_column(7.), |graph, edges| shortest_paths(graph, edges, 0)).await;
    assert_eq!(found.unwrap().0, [0., 3.]);
    let found = solve(&rig, &by_column(-7.), |graph, edges| shortest_paths(graph, edges, 0)).await;
    assert_fault(found, "edge lengths", Fault::Unmet, 0);
}

async fn parallel_edges_change_no_level_or_component(rig: Rig) {
    let cancelling = triplets((4, 4), &[(0, 1, 1), (1, 2, i32::MAX), (0, 1, -1), (1, 2, i32::MAX)]);
    let levels = solve(&rig, &cancelling, |graph, edges| breadth_first(graph, edges, 0)).await.unwrap().0;
    assert_eq!(levels, [0, 1, 2, UNREACHED]);
    let labels = solve(&rig, &cancelling, |graph, edges| connected_components(graph, edges)).await.unwrap().0;
    assert_eq!(labels, [0, 0, 0, 3]);
}
