//! Sharded solves, against plain residuals and one process.

use sparsedag::algorithms::{self, Preconditioning, Stop};
use sparsedag::{Real, Scalar};
use sparsedag_mpi::{Collective, ErrorKind, ShardedCsr, ShardedVector, Solution, SolverSettings, World};

use crate::failures::{assert_error, culprit};
use crate::launch::Rig;
use crate::products::{Entries, arrow, assert_close, csr, grid, product, triplets, vector, whole};

const SIDE: u32 = 14;
const ORDER: u32 = SIDE * SIDE;
const SHAPE: (u32, u32) = (ORDER, ORDER);
const POISSON: [f32; 3] = [-1.0, 2.0, -1.0];
const WIND: [f32; 3] = [-1.25, 2.0, -0.75];

type Method<T> = fn(&World, &ShardedCsr<T>, &ShardedVector<T>, SolverSettings<T>) -> Collective<Solution<T>>;

pub async fn check(rig: &Rig, world: &World) {
    solves_agree_with_one_process_and_repeat(rig, world).await;
    every_preconditioner_helps(world).await;
    hard_systems_say_why_they_stop(world).await;
    mistakes_are_the_same_on_all_ranks(world).await;
}

/// Solves for b = 1, and checks the residual that is reported.
async fn solve<T: Real>(
    world: &World,
    method: Method<T>,
    (a, entries): (&ShardedCsr<T>, &Entries),
    settings: SolverSettings<T>,
) -> (Solution<T>, Vec<f64>) {
    let solved = method(world, a, &vector(world, a.rows(), |_| 1.0).await, settings).await.unwrap();
    let x = whole(world, &solved.state).await;
    let squares: f64 = product(a.shape().0, entries, &x).iter().map(|element| (1.0 - element).powi(2)).sum();
    let residual = (squares / x.len().max(1) as f64).sqrt();
    assert!(
        (solved.residual - residual).abs() <= 1e-12 + 1e-6 * residual && residual <= 1.0,
        "{residual} in {solved:?}"
    );
    assert_eq!(solved.converged, solved.stop == Stop::Converged);
    (solved, x)
}

async fn solves_agree_with_one_process_and_repeat(rig: &Rig, world: &World) {
    for (method, stencil) in [(World::conjugate_gradient as Method<f64>, POISSON), (World::bicgstab, WIND)] {
        let (entries, is_symmetric) = (grid(SIDE, stencil), stencil == POISSON);
        let alone =
            rig.single.call_with(&triplets::<f64>(SHAPE, entries.clone()), is_symmetric, |graph, a, is_symmetric| {
                let method = if is_symmetric { algorithms::conjugate_gradient } else { algorithms::bicgstab };
                let solved =
                    method(graph, a, a.each_row().fill(1.0), algorithms::SolverSettings::new().tolerance(1e-8))?;
                Ok((solved.state, solved.passes))
            });
        let (expected, passes): (_, Scalar<u32>) = alone.await.unwrap();

        let (a, settings) = (csr(world, SHAPE, &entries).await, SolverSettings::new().tolerance(1e-8));
        let (solved, x) = solve(world, method, (&a, &entries), settings.clone()).await;
        assert!(solved.converged && solved.passes.abs_diff(passes.to_host().await.unwrap().get()) <= 1, "{solved:?}");
        assert_close(&x, expected.to_host().await.unwrap().as_slice(), 1e-7);

        let compiled = world.executor().stats().plans_compiled;
        let (again, _) = solve(world, method, (&a, &entries), settings.clone().start(&solved.state)).await;
        assert_eq!((again.passes, again.residual), (0, solved.residual));
        assert_eq!(solve(world, method, (&a, &entries), settings.clone()).await.1, x);
        assert_eq!(world.executor().stats().plans_compiled, compiled);
        assert_eq!(solve(world, method, (&csr(world, SHAPE, &entries).await, &entries), settings).await.1, x);
    }
}

async fn every_preconditioner_helps(world: &World) {
    use Preconditioning::{Ic0, Ilu0, Jacobi, Multigrid};
    // Rows of different scales, so that Jacobi gains too.
    let scale = |index: u32| (1 + index % 5) as f32;
    for (method, stencil, all) in [
        (World::conjugate_gradient as Method<f64>, POISSON, &[Jacobi, Ic0, Multigrid][..]),
        (World::bicgstab, WIND, &[Ilu0]),
    ] {
        let entries =
            grid(SIDE, stencil).into_iter().map(|(row, col, value)| (row, col, value * scale(row) * scale(col)));
        let entries = Vec::from_iter(entries);
        let a = csr(world, SHAPE, &entries).await;
        let (plain, _) = solve(world, method, (&a, &entries), SolverSettings::new()).await;
        for &preconditioning in all {
            let m = world.preconditioner(&a, preconditioning).await.unwrap();
            let (solved, _) = solve(world, method, (&a, &entries), SolverSettings::new().preconditioner(&m)).await;
            assert!(
                solved.converged && 3 * solved.passes < 2 * plain.passes,
                "{preconditioning:?}: {solved:?}, {plain:?}"
            );
        }
    }
}

async fn hard_systems_say_why_they_stop(world: &World) {
    let (cg, bicgstab): (Method<f32>, Method<f32>) = (World::conjugate_gradient, World::bicgstab);
    let settings = SolverSettings::new;
    let cases = [
        (cg, 3000, arrow(3000), settings(), Stop::Converged),
        (cg, 0, vec![], settings(), Stop::Converged),
        (cg, ORDER, grid(SIDE, POISSON), settings().most_passes(9), Stop::OutOfPasses),
        (cg, 1, vec![(0, 0, 3.0)], settings().tolerance(1e-10), Stop::Stagnated),
        (cg, 2, vec![(0, 0, 1.0), (1, 1, -2.0)], settings(), Stop::BrokeDown),
        (cg, 5, vec![], settings(), Stop::BrokeDown),
        // The first pass gains, and the last one meets the negative eigenvalue.
        (cg, 3, vec![(0, 0, 1.0), (1, 1, 1.0), (2, 2, -0.1)], settings().most_passes(2), Stop::BrokeDown),
        (bicgstab, 2, vec![(0, 1, 1.0), (1, 0, -1.0)], settings(), Stop::BrokeDown),
        (bicgstab, 2, vec![(0, 0, 1e-30), (1, 1, 3e-30)], settings(), Stop::Converged),
    ];
    for (method, order, entries, settings, stop) in cases {
        let a = csr(world, (order, order), &entries).await;
        assert_eq!(solve(world, method, (&a, &entries), settings).await.0.stop, stop, "{order} rows");
    }

    let a = csr::<f32>(world, (9, 9), &arrow(9)).await;
    let (ones, zeros) = (vector(world, a.rows(), |_| 1.0).await, vector(world, a.rows(), |_| 0.0).await);
    let solved = cg(world, &a, &zeros, settings().start(&ones)).await.unwrap();
    assert_eq!((solved.passes, solved.residual, whole(world, &solved.state).await), (0, 0.0, vec![0.0; 9]));
    let not_finite = vector(world, a.rows(), |index| if index == 8 { f32::NAN } else { 1.0 }).await;
    let solved = cg(world, &a, &not_finite, settings()).await.unwrap();
    assert_eq!(
        (solved.stop, solved.residual, whole(world, &solved.state).await),
        (Stop::BrokeDown, f64::INFINITY, vec![0.0; 9])
    );
}

async fn mistakes_are_the_same_on_all_ranks(world: &World) {
    let diagonal = |order: u32, len| Vec::from_iter((0..len).map(|i| (i, i, (order - i) as f32)));
    let wide = csr::<f64>(world, (40, 41), &diagonal(40, 40)).await;
    let b = vector(world, wide.rows(), |_| 1.0).await;
    assert_error(
        world.bicgstab(&wide, &b, SolverSettings::new()).await,
        ErrorKind::BadInput,
        None,
        "40×41, not square",
    );

    let singular = csr::<f64>(world, (40, 40), &diagonal(40, 39)).await;
    let refused = world.preconditioner(&singular, Preconditioning::Ilu0).await;
    assert_error(refused, ErrorKind::BadInput, culprit().1, "in the block whose row 0 is row ");

    let other =
        world.preconditioner(&csr(world, (41, 41), &diagonal(41, 41)).await, Preconditioning::Jacobi).await.unwrap();
    let refused = world.bicgstab(&singular, &b, SolverSettings::new().preconditioner(&other)).await;
    assert_error(refused, ErrorKind::BadInput, None, "the preconditioner is for a matrix whose rows");
    if world.size() > 1 {
        let mixed =
            world.conjugate_gradient(&singular, &b, SolverSettings::new().most_passes(world.rank().min(1) as u32));
        assert_error(mixed.await, ErrorKind::Mismatch, Some(1), "in 1 passes");
    }
}

/// The last rank's budget fills up with products that it keeps, so one fails between the ranks' messages.
pub async fn a_rank_runs_out_of_memory(rig: &Rig) {
    let (is_guilty, guilty) = culprit();
    let builder = if is_guilty { rig.builder.clone().max_device_bytes(8 << 20) } else { rig.builder.clone() };
    let world = &World::start(|_| builder.build()).await.unwrap();
    let order = 40_000 * world.size() as u32;
    let a = csr::<f64>(world, (order, order), &vec![(0, order - 1, 2.0), (order - 1, 0, 3.0)]).await;
    let (x, mut kept) = (vector(world, a.cols(), |_| 1.0).await, Vec::new());
    let refused = loop {
        match world.spmv(&a, &x).await {
            Ok(y) if kept.len() < 100 => kept.push(y),
            outcome => break outcome,
        }
    };
    assert_error(refused, ErrorKind::OutOfMemory, guilty, "");
    kept.clear();
    let y = world.spmv(&a, &x).await.unwrap();
    let sum: f64 = y.part().to_host().await.unwrap().as_slice().iter().sum();
    assert_eq!(sum, 2.0 * f64::from(world.rank() == 0) + 3.0 * f64::from(is_guilty));
}
