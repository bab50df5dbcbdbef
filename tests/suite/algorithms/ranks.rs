//! PageRank's settings, and its rounding in `f32`.

use sparsedag::algorithms::{PageRank, pagerank};
use sparsedag::{Element, Fault, Result};

use super::{power_iteration, solve};
use crate::support::{Rig, assert_close, assert_fault, csr, triplets};

on_every_backend!(
    pagerank_spreads_what_has_no_way_out,
    f32_ranks_converge_by_default,
    no_rank_is_negative,
    weights_count_when_asked,
    wrong_out_degrees_fail_the_run,
);

async fn pagerank_spreads_what_has_no_way_out(rig: Rig) {
    let (path, exact) = (csr((3, 3), &[(0, 1, 0u8), (1, 2, 9)]), || PageRank::new().tolerance(1e-12));
    let (ranks, _, converged) = solve(&rig, &path, |graph, path| pagerank(graph, path, exact())).await.unwrap();
    assert_close(&ranks, &[0.184417, 0.341171, 0.474412], 1e-6);
    assert!(converged);
    let restarted = solve(&rig, &path, |graph, path| {
        let weights = graph.array(&[0., 5., 0.]);
        pagerank(graph, path, exact().restart(weights))
    });
    assert_close(&restarted.await.unwrap().0, &[0., 20. / 37., 17. / 37.], 1e-11);
    let huge = solve(&rig, &path, |graph, path| {
        let weights = graph.array(&[f64::MAX; 3]);
        pagerank(graph, path, exact().restart(weights))
    });
    assert_close(&huge.await.unwrap().0, &ranks, 1e-11);
    let (_, passes, converged) =
        solve(&rig, &path, |graph, path| pagerank(graph, path, exact().most_passes(3))).await.unwrap();
    assert_eq!((passes, converged), (3, false));
}

async fn f32_ranks_converge_by_default(rig: Rig) {
    for order in [2, 23, 67, 131, 300] {
        let star = Vec::from_iter((1..order).map(|from| (from, 0, 1.)));
        let both_ways = Vec::from_iter(star.iter().flat_map(|&(from, ..)| [(from, 0, 1.), (0, from, 1.)]));
        let with_loop = [&star[..], &[(0, 0, 1.)]].concat();
        for edges in [star, both_ways, with_loop] {
            let matrix = triplets((order, order), &edges);
            let (ranks, passes, converged) =
                solve(&rig, &matrix, |graph, edges| pagerank::<f32>(graph, edges, PageRank::new())).await.unwrap();
            assert!(converged && passes < 110, "{} edges on {order} vertices took {passes} passes", edges.len());
            let ranks = Vec::from_iter(ranks.into_iter().map(f64::from));
            assert_close(&ranks, &power_iteration(order as usize, &edges), 1e-6);
        }
    }
}

/// At a damping of 1 nothing restarts, so a vertex without in-edges gets only the rounding of that nothing.
async fn no_rank_is_negative(rig: Rig) {
    for order in 3..16 {
        let edges = Vec::from_iter((0..order).flat_map(|from| (1..order).map(move |to| (from, to, true))));
        let matrix = csr((order, order), &edges);
        let ranked = solve(&rig, &matrix, |graph, edges| pagerank::<f32>(graph, edges, PageRank::new().damping(1.)));
        let (ranks, _, converged) = ranked.await.unwrap();
        assert!(converged && (0. ..1e-7).contains(&ranks[0]), "{ranks:?}");
        assert!((ranks.iter().sum::<f32>() - 1.).abs() < 1e-6, "{ranks:?}");
    }
}

/// Of a graph of three vertices.
async fn ranks<E: Element>(
    rig: &Rig,
    edges: &[(u32, u32, E)],
    weighted: bool,
    degrees: Option<&[u32]>,
) -> Result<Vec<f64>> {
    let matrix = triplets((3, 3), edges);
    let ranked = solve(rig, &matrix, |graph, edges| {
        let degrees = degrees.map(|degrees| graph.array(degrees));
        let settings = degrees.into_iter().fold(PageRank::new().weighted(weighted), PageRank::out_degrees);
        pagerank::<f32>(graph, edges, settings)
    });
    let (ranks, _, converged) = ranked.await?;
    assert!(converged);
    Ok(ranks.into_iter().map(f64::from).collect())
}

const EDGES: [(u32, u32, f64); 4] = [(0, 1, 9.), (0, 2, 1.), (1, 0, 1.), (2, 0, 1.)];
const EVEN: [f64; 3] = [0.486486, 0.256757, 0.256757];
const WEIGHTED: [f64; 3] = [0.486486, 0.422162, 0.091351];

async fn weights_count_when_asked(rig: Rig) {
    assert_close(&ranks(&rig, &EDGES, false, None).await.unwrap(), &EVEN, 1e-5);
    // The sum of a vertex's weights overflows at the second scale, and its reciprocal at the third.
    for scale in [1., f64::MAX / 9.5, 1e-320] {
        let scaled = EDGES.map(|(from, to, weight)| (from, to, weight * scale));
        assert_close(&ranks(&rig, &scaled, true, None).await.unwrap(), &WEIGHTED, 1e-5);
    }
    let parallel = [(0, 1, 200u8), (0, 2, 40), (1, 0, 1), (2, 0, 1), (0, 1, 160)];
    assert_close(&ranks(&rig, &parallel, true, None).await.unwrap(), &WEIGHTED, 1e-5);
    assert_close(&ranks(&rig, &parallel, false, None).await.unwrap(), &EVEN, 1e-5);
    let dead_end = [(0, 1, 3f32), (0, 2, 0.), (1, 2, 0.5), (2, 0, 0.), (2, 1, -0.)];
    assert_close(&ranks(&rig, &dead_end, true, None).await.unwrap(), &[0.184417, 0.341171, 0.474412], 1e-5);

    for bad in [-1., f64::NAN, f64::INFINITY] {
        let edges = [&EDGES[..], &[(0, 1, bad)]].concat();
        assert_fault(ranks(&rig, &edges, true, None).await, "edge weights", Fault::Unmet, 4);
        assert_close(&ranks(&rig, &edges, false, None).await.unwrap(), &EVEN, 1e-5);
    }
}

async fn wrong_out_degrees_fail_the_run(rig: Rig) {
    for (weighted, expected) in [(false, EVEN), (true, WEIGHTED)] {
        assert_close(&ranks(&rig, &EDGES, weighted, Some(&[2, 1, 1])).await.unwrap(), &expected, 1e-5);
        // Some have the right total, and one is wrong only where the ranks are equal.
        for wrong in [[3, 1, 1], [1, 1, 1], [0, 0, 0], [1, 2, 1], [2, 0, 2], [1, 3, 0]] {
            assert_fault(ranks(&rig, &EDGES, weighted, Some(&wrong)).await, "out_degrees", Fault::Unmet, 0);
        }
        let too_long = ranks(&rig, &EDGES, weighted, Some(&[2, 1, 1, 0])).await;
        assert_eq!(too_long.unwrap_err().cause(), Some(&Fault::Unmatched.at(3)));
    }

    // These two vertices collide under a hash that squares.
    let (edge, mut degrees) = (triplets((50_000, 50_000), &[(38_218, 0, 1f32)]), vec![0; 50_000]);
    degrees[40_351] = 1;
    let moved = solve(&rig, &edge, |graph, edges| {
        let degrees = graph.array(&degrees);
        pagerank::<f32>(graph, edges, PageRank::new().out_degrees(degrees))
    });
    assert_fault(moved.await, "out_degrees", Fault::Unmet, 0);
}
