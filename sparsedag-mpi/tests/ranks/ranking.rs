//! Sharded PageRank, against one process.

use sparsedag::{Array, algorithms};
use sparsedag_mpi::{ErrorKind, PageRank, World};

use crate::failures::assert_error;
use crate::launch::Rig;
use crate::products::{arrow, assert_close, random, sharded, triplets, vector, whole};

pub async fn check(rig: &Rig, world: &World) {
    ranks_agree_with_one_process_and_repeat(rig, world).await;
    single_precision_converges_on_a_star(world).await;
    mistakes_are_the_same_on_all_ranks(world).await;
}

async fn ranks_agree_with_one_process_and_repeat(rig: &Rig, world: &World) {
    // The random graph has vertices without out-edges. The others have one whose out-edges span ranks.
    let fan = Vec::from_iter((0..60).map(|to| (3, to, (to % 4) as f32)));
    for (order, entries, weighted) in
        [(500, random(3, (500, 500), 1500), false), (2500, arrow(2500), false), (60, fan, true)]
    {
        let weight = |vertex: u32| if weighted { (vertex % 3) as f32 } else { 1.0 };
        let weights = Array::new((0..order).map(|vertex| f64::from(weight(vertex))).collect()).unwrap();
        let operands = (&triplets::<f64>((order, order), entries.clone()), &weights);
        let alone = rig.single.call_with(operands, weighted, |graph, (edges, weights), weighted| {
            let settings = algorithms::PageRank::<f64>::new().restart(weights).weighted(weighted);
            algorithms::pagerank(graph, edges, settings.tolerance(1e-4)).map(|ranked| (ranked.state, ranked.passes))
        });
        let (expected, passes) = alone.await.unwrap();

        let edges = sharded::<f64>(world, (order, order), &entries).await;
        let walk = if weighted { world.weighted_transitions(&edges) } else { world.transitions(&edges) }.await.unwrap();
        let mut settings = PageRank::new().tolerance(1e-4);
        if weighted {
            settings = settings.restart(&vector(world, 0..if world.rank() == 0 { order } else { 0 }, weight).await);
        }
        let ranked = world.pagerank(&walk, settings.clone()).await.unwrap();
        assert_eq!((ranked.converged, ranked.passes), (true, passes.to_host().await.unwrap().get()));
        let ranks = whole(world, &ranked.state).await;
        assert_close(&ranks, expected.to_host().await.unwrap().as_slice(), 1e-12);
        assert_eq!(whole(world, &world.pagerank(&walk, settings).await.unwrap().state).await, ranks);
    }
}

async fn single_precision_converges_on_a_star(world: &World) {
    let edges = sharded::<f32>(world, (67, 67), &(1..67).map(|from| (from, 0, 1.0)).collect()).await;
    let walk = world.transitions(&edges).await.unwrap();
    for damping in [0.85, 1.0] {
        let ranked = world.pagerank(&walk, PageRank::new().damping(damping).most_passes(2000)).await.unwrap();
        let ranks = whole(world, &ranked.state).await;
        assert!(ranked.converged && ranks.iter().all(|&rank| rank >= 0.0), "{ranked:?}");
        assert_close(&[ranks.iter().sum()], &[1.0], 1e-6);
    }
    let no_walk = world.transitions(&sharded::<f32>(world, (0, 0), &vec![]).await).await.unwrap();
    let nothing = world.pagerank(&no_walk, PageRank::new()).await.unwrap();
    assert!(nothing.converged && nothing.state.is_empty());
}

async fn mistakes_are_the_same_on_all_ranks(world: &World) {
    let edges = sharded::<f64>(world, (2, 2), &vec![(0, 1, -1.0)]).await;
    let holder = edges.partition().owner(0, 1);
    let walk = world.transitions(&edges).await.unwrap();
    let refusal = async |settings| world.pagerank(&walk, settings).await;
    assert_error(world.weighted_transitions(&edges).await, ErrorKind::BadInput, Some(holder), "from 0 to 1 weighs -1");
    assert_error(refusal(PageRank::new().damping(1.5)).await, ErrorKind::BadInput, None, "damping is 1.5");
    for weights in [[0.0, 0.0], [1.0, -1.0], [1.0, f32::INFINITY], [f32::NAN, 1.0]] {
        let weights = vector(world, 0..if world.rank() == 0 { 2 } else { 0 }, |vertex| weights[vertex as usize]).await;
        assert_error(
            refusal(PageRank::new().restart(&weights)).await,
            ErrorKind::BadInput,
            None,
            "restart weights must",
        );
    }
    let wide = sharded::<f64>(world, (2, 3), &vec![]).await;
    assert_error(world.transitions(&wide).await, ErrorKind::BadInput, None, "2×3, not square");
}
