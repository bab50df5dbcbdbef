//! Preconditioners that a graph makes, and ones that are kept between runs.

use sparsedag::algorithms::Preconditioning::{Ic0, Ilu0, Jacobi, Multigrid};
use sparsedag::algorithms::{Preconditioner, PreconditionerInput, Preconditioning, SolverSettings, ic0, ilu0};
use sparsedag::{Array, Backend, Csr, Executor, Fault, Graph, Input, Output, Plan, Real, Result, Scalar};

use super::Method::{self, Bicgstab, Cg, Gmres, Lsqr};
use super::{DIFFUSION, WIND, cube, laplacian, noise, residual, square, stencil};
use crate::support::{Rig, assert_fault, assert_same, csr};

on_every_backend!(
    each_kind_saves_passes_and_can_be_refreshed,
    the_factors_of_a_tridiagonal_matrix_take_one_step,
    a_shift_rescues_incomplete_cholesky,
    a_bad_pivot_names_its_row,
    multigrid_passes_are_level,
    multigrid_takes_awkward_matrices,
    misfits_are_refused,
);
on_the_gpu!(large_multigrid_passes_are_level);

/// One plan for a preconditioner and all that are refreshed from it.
pub struct Solver<T> {
    plan: Plan,
    tolerance: f64,
    a: Input<Csr<T>>,
    b: Input<Array<T>>,
    m: PreconditionerInput<T>,
    x: Output<Array<T>>,
    passes: Output<Scalar<u32>>,
}

impl<T: Real> Solver<T> {
    pub async fn new(executor: &Executor, method: Method, a: &Csr<T>, m: &Preconditioner<T>, tolerance: f64) -> Self {
        let mut graph = Graph::new();
        let b = graph.input("b", sparsedag::Bound::array(a.shape().0 as usize));
        let (a, m) = (graph.input("a", a.bound()), m.input(&mut graph, "m"));
        let settings = SolverSettings::new().tolerance(tolerance).most_passes(1000).preconditioner(m.operator());
        let solved = method.add_to(&mut graph, a, b, settings).unwrap();
        let (x, passes) = (graph.output("x", solved.state).unwrap(), graph.output("passes", solved.passes).unwrap());
        Self { plan: executor.compile(&graph).await.unwrap(), tolerance, a, b, m, x, passes }
    }

    /// The x, which it checks, and the passes.
    pub async fn solve(&self, a: &Csr<T>, m: &Preconditioner<T>, b: &[T]) -> Result<(Vec<T>, u32)> {
        let run = self.m.bind(self.plan.run(), m)?.bind(self.a, a).bind(self.b, &Array::new(b.to_vec())?);
        let outputs = run.to_host().await?;
        let (x, passes) = (outputs.host(self.x)?.into_vec(), outputs.scalar(self.passes)?);
        let found = residual(&Vec::from_iter(a.to_host().await?.entries()), b, &x);
        assert!(found <= 1.01 * self.tolerance, "the residual is {found} after {passes} passes");
        Ok((x, passes))
    }
}

async fn solve<T: Real>(
    executor: &Executor,
    (method, kind): (Method, Preconditioning),
    a: &Csr<T>,
    b: &[T],
    tolerance: f64,
) -> (Vec<T>, u32) {
    let m = Preconditioner::new(executor, a, kind).await.unwrap();
    Solver::new(executor, method, a, &m, tolerance).await.solve(a, &m, b).await.unwrap()
}

/// A cube whose unknowns have scales from 1 to `spread`, which keeps it symmetric if it was.
fn uneven(tridiagonal: [f64; 3], spread: f64) -> Csr<f64> {
    let scale = |index: u32| spread.powf(f64::from(index) / 343.);
    let entries = stencil([7; 3], tridiagonal, [1.; 3]).into_iter();
    square(&entries.map(|(row, col, value)| (row, col, value * (scale(row) * scale(col)))).collect(), |value| value)
}

/// A GPU must also give the bits of the CPU backend.
async fn each_kind_saves_passes_and_can_be_refreshed(rig: Rig) {
    let (b, cpu) = (noise(343), rig.builder.clone().backend(Backend::Cpu).build().unwrap());
    for (method, kind, tridiagonal, most) in [
        (Cg, Jacobi, DIFFUSION, 36),
        (Cg, Ic0, DIFFUSION, 14),
        (Cg, Multigrid, DIFFUSION, 9),
        (Bicgstab, Ilu0, WIND, 9),
        (Gmres, Ilu0, WIND, 14),
        (Gmres, Multigrid, WIND, 10),
    ] {
        let [first, second] = [2., 20.].map(|spread| uneven(tridiagonal, spread));
        let m = Preconditioner::new(&rig, &first, kind).await.unwrap();
        let (solver, refreshed) = (Solver::new(&rig, method, &first, &m, 1e-8).await, m.refreshed(&rig, &second).await);
        let (_, fresh_passes) = solver.solve(&second, &refreshed.unwrap(), &b).await.unwrap();
        let (_, stale_passes) = solver.solve(&second, &m, &b).await.unwrap();
        let (x, passes) = solver.solve(&first, &m, &b).await.unwrap();
        let counts = (method, kind, passes, fresh_passes, stale_passes);
        assert!(passes <= most && fresh_passes <= most + 2 && 2 * fresh_passes < stale_passes, "{counts:?}");
        if rig.backend() != Backend::Cpu {
            assert_same(&x, &solve(&cpu, (method, kind), &first, &b, 1e-8).await.0, counts);
        }
    }
}

async fn the_factors_of_a_tridiagonal_matrix_take_one_step(rig: Rig) {
    for (method, tridiagonal) in [(Gmres, WIND), (Bicgstab, WIND), (Cg, DIFFUSION)] {
        let (mut sketch, line) = (rig.sketch(), square(&stencil([50, 1, 1], tridiagonal, [1., 0., 0.]), |value| value));
        let a = sketch.given(&line, line.bound());
        let factors = if method == Cg { ic0(&mut sketch, a) } else { ilu0(&mut sketch, a) };
        let settings = SolverSettings::new().tolerance(1e-12).preconditioner(factors.unwrap());
        let solved = method.add_to(&mut sketch, a, a.each_row().fill(1.), settings).unwrap();
        assert_eq!(sketch.compute(solved.passes.require(solved.converged)).await.unwrap().get(), 1, "{method:?}");
    }
}

/// The Laplacian of a path with free ends is singular, and its last pivot is zero.
fn free_path(order: u32) -> (Csr<f64>, Vec<f64>) {
    let mut entries = laplacian(order);
    [0, entries.len() - 1].into_iter().for_each(|end| entries[end].2 = 1.);
    (csr((order, order), &entries), (0..order).map(|row| f64::from(2 * row + 1) - f64::from(order)).collect())
}

async fn a_shift_rescues_incomplete_cholesky(rig: Rig) {
    // Kershaw's matrix is positive definite, and its last pivot is −5.
    let rows = [[3., -2., 0., 2.], [-2., 3., -2., 0.], [0., -2., 3., -2.], [2., 0., -2., 3.]];
    let entries = (0..16).map(|i| (i / 4, i % 4, rows[i as usize / 4][i as usize % 4])).filter(|entry| entry.2 != 0.);
    assert!(solve(&rig, (Cg, Ic0), &square(&entries.collect(), |value| value), &noise(4), 1e-10).await.1 <= 4);
    let (path, b) = free_path(30);
    assert!(solve(&rig, (Cg, Ic0), &path, &b, 1e-10).await.1 <= 9);
}

async fn a_bad_pivot_names_its_row(rig: Rig) {
    let make = async |entries: &[(u32, u32, f32)], kind| Preconditioner::new(&rig, &csr((2, 2), entries), kind).await;
    let error = make(&[(0, 0, 1.), (1, 0, 1.)], Ilu0).await.unwrap_err();
    assert_eq!(error.to_string(), "node ILU(0): row 1 has no entry on the diagonal");
    assert_fault(make(&[(0, 0, 1.), (0, 1, 1.), (1, 0, 1.), (1, 1, 1.)], Ilu0).await, "ILU(0)", Fault::ZeroPivot, 1);
    assert_fault(make(&[(0, 0, 1.), (1, 1, -1.)], Ic0).await, "IC(0)'s diagonal", Fault::Unmet, 1);
    assert_fault(make(&[(0, 0, 1.)], Ic0).await, "IC(0)'s diagonal", Fault::Unmet, 1);
    let broken = make(&[(0, 0, 1.), (0, 1, f32::NAN), (1, 0, f32::NAN), (1, 1, 1.)], Ic0).await;
    assert_fault(broken, "IC(0)'s pivots", Fault::Unmet, 0);
}

/// Checks the passes on cubes, as they are and with each axis in turn a thousand times weaker.
async fn check_passes(rig: &Rig, sides: &[u32], most: u32) {
    for (&side, weak_axis) in sides.iter().zip(0..) {
        let mut weakened = [1.; 3];
        weakened[weak_axis % 3] = 1e-3;
        for weights in [[1.; 3], weakened] {
            let a = square(&stencil([side; 3], DIFFUSION, weights), |value| value);
            let (_, passes) = solve(rig, (Cg, Multigrid), &a, &vec![1.; side.pow(3) as usize], 1e-8).await;
            assert!(passes <= most, "{side}³ with {weights:?} took {passes} passes");
        }
    }
}

async fn multigrid_passes_are_level(rig: Rig) {
    check_passes(&rig, &[8, 20], 11).await;
}

async fn large_multigrid_passes_are_level(rig: Rig) {
    check_passes(&rig, &[40, 64], 15).await;
}

async fn multigrid_takes_awkward_matrices(rig: Rig) {
    let negated = square(&stencil([7; 3], DIFFUSION, [-1.; 3]), |value| value);
    let diagonal = square(&(0..200).map(|row| (row, row, f64::from(row + 1))).collect(), |value| value);
    // Every row leans on the first, which leans on none, so no aggregate has two members.
    let star = (0..200).flat_map(|row| [(row, 0, -1.), (row, row, 2.)]).skip(1);
    for (a, most) in [(negated, 10), (diagonal, 1), (square(&star.collect(), |value| value), 6), (cube(0, WIND), 0)] {
        let (_, passes) = solve(&rig, (Gmres, Multigrid), &a, &noise(a.shape().0 as usize), 1e-8).await;
        assert!(passes <= most, "{a:?} took {passes} passes");
    }
    assert!(solve(&rig, (Cg, Multigrid), &bordered_cube(), &noise(8001), 1e-8).await.1 <= 12);
    let (path, b) = free_path(1000);
    assert!(solve(&rig, (Cg, Multigrid), &path, &b, 1e-8).await.1 <= 25);
    let narrow = square(&stencil([9; 3], DIFFUSION, [1e-20; 3]), |value| value as f32);
    assert!(solve(&rig, (Cg, Multigrid), &narrow, &noise(729), 1e-5).await.1 <= 7);

    // It is small enough to be inverted whole, and its unknowns are in very different units.
    let units = Vec::from_iter(noise::<f32>(64).into_iter().map(|power| 2f32.powi((12. * power) as i32)));
    let unit = |index: u32| f64::from(units[index as usize]);
    let entries =
        stencil([4; 3], DIFFUSION, [1.; 3]).into_iter().map(|(i, j, value)| (i, j, value * unit(i) * unit(j)));
    assert!(solve(&rig, (Cg, Multigrid), &square(&entries.collect(), |value| value as f32), &units, 1e-5).await.1 <= 3);
}

/// A grid, and one more unknown that is coupled to all of its own.
fn bordered_cube() -> Csr<f64> {
    const HUB: u32 = 20 * 20 * 20;
    let border = (0..HUB).flat_map(|row| [(row, HUB, -1e-3), (HUB, row, -1e-3)]).chain([(HUB, HUB, 9.)]);
    let mut entries = Vec::from_iter(stencil([20; 3], DIFFUSION, [1.; 3]).into_iter().chain(border));
    entries.sort_by_key(|&(row, col, _)| (row, col));
    square(&entries, |value| value)
}

#[tokio::test]
async fn a_hub_does_not_fill_the_coarse_levels() {
    // A product with every aggregate in every row would not fit in this.
    let executor = Executor::builder().backend(Backend::Cpu).max_device_bytes(24 << 20).build().unwrap();
    Preconditioner::new(&executor, &bordered_cube(), Multigrid).await.unwrap();
}

async fn misfits_are_refused(rig: Rig) {
    let complaint = |error: sparsedag::Error| error.to_string();
    let wide = Preconditioner::new(&rig, &csr::<f32>((2, 3), &[]), Jacobi).await;
    assert_eq!(complaint(wide.unwrap_err()), "a preconditioner needs a square matrix, not 2×3");

    let (small, large) = (cube(2, DIFFUSION), cube(5, DIFFUSION));
    let m = Preconditioner::new(&rig, &large, Multigrid).await.unwrap();
    let refreshed = complaint(m.refreshed(&rig, &small).await.unwrap_err());
    assert!(refreshed.ends_with("8 rows and 32 entries in place of 125 and 725"), "{refreshed}");
    let grid = cube(12, DIFFUSION);
    let shuffled = |index: u32| index * 5 % 1728;
    let mut entries: Vec<_> =
        grid.as_host().unwrap().entries().map(|(row, col, value)| (shuffled(row), shuffled(col), value)).collect();
    entries.sort_by_key(|&(row, col, _)| (row, col));
    let other = Preconditioner::new(&rig, &grid, Multigrid)
        .await
        .unwrap()
        .refreshed(&rig, &square(&entries, |value| value))
        .await;
    assert!(complaint(other.unwrap_err()).ends_with("for a new pattern"));

    // A small diagonal entry would make one column of A·M so long that any x passed for a least-squares solution.
    let (mut graph, diagonal) = (Graph::new(), Preconditioner::new(&rig, &small, Jacobi).await.unwrap());
    let a = graph.input::<Csr<f64>>("a", small.bound());
    let settings = SolverSettings::new().preconditioner(diagonal.input(&mut graph, "m").operator());
    let refused = complaint(Lsqr.add_to(&mut graph, a, a.each_row().fill(1.), settings).unwrap_err());
    assert!(refused.contains("use `jacobi`"), "{refused}");

    let solver = Solver::new(&rig, Cg, &large, &m, 1e-8).await;
    for (a, kind, expected) in [
        (&small, Ilu0, "another kind of preconditioner"),
        (&small, Multigrid, "2 levels of multigrid, not 1"),
        (
            &cube(6, DIFFUSION),
            Multigrid,
            "or compile a new plan: this one was compiled for smaller levels of multigrid",
        ),
    ] {
        let other = Preconditioner::new(&rig, a, kind).await.unwrap();
        let found = complaint(solver.solve(&small, &other, &[1.; 8]).await.unwrap_err());
        assert!(found.ends_with(expected), "{found}");
    }
}
