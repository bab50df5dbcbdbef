//! Solves with b = 1, to a relative residual of 1e-8.

use sparsedag::algorithms::{Preconditioner, Preconditioning, SolverSettings, Stop};
use sparsedag::{Csr, Fault};

use super::load;
use crate::algorithms::solvers::Method::{self, Bicgstab, Cg, Gmres, Lsqr};
use crate::algorithms::solvers::preconditioners::Solver;
use crate::support::{Rig, assert_fault};

on_every_backend_when_asked!(
    "needs SPARSEDAG_MATRICES":
    passes_are_near_those_of_scipy,
    systems_out_of_reach_end_no_worse_than_they_start,
    preconditioners_take_real_matrices,
);

async fn matrix(rig: &Rig, name: &str) -> Csr<f64> {
    rig.to_csr(&*load(&format!("real/{name}.mtx"))).await.unwrap()
}

/// The passes, the residual and the reason for stopping.
async fn solve(rig: &Rig, name: &str, method: Method, settings: SolverSettings<f64>) -> (u32, f64, Stop) {
    let (a, mut graph) = (matrix(rig, name).await, sparsedag::Graph::new());
    let input = graph.input::<Csr<f64>>("a", a.bound());
    let solved = method.add_to(&mut graph, input, input.each_row().fill(1.), settings.tolerance(1e-8)).unwrap();
    let (passes, residual) = (graph.output("passes", solved.passes), graph.output("residual", solved.residual));
    let stop = graph.output("stop", solved.stop).unwrap();
    let outputs = rig.compile(&graph).await.unwrap().run().bind(input, &a).to_host().await.unwrap();
    let stop = Stop::from_code(outputs.scalar(stop).unwrap()).unwrap();
    (outputs.scalar(passes.unwrap()).unwrap(), outputs.scalar(residual.unwrap()).unwrap(), stop)
}

/// The counts are SciPy 1.17's.
async fn passes_are_near_those_of_scipy(rig: Rig) {
    let plain = SolverSettings::new;
    for (name, method, settings, expected) in [
        ("west0067", Gmres, plain().restart(67), 67),
        ("west0067", Lsqr, plain(), 112),
        ("lp_afiro", Lsqr, plain(), 24),
        ("bcsstk13", Cg, plain().jacobi(true), 1508),
        ("ani4_amd_chol", Bicgstab, plain(), 24),
        ("ani4_amd_chol", Bicgstab, plain().jacobi(true), 21),
        ("ani4_amd_chol", Gmres, plain(), 47),
        ("ani4_amd_chol", Gmres, plain().jacobi(true), 37),
        ("ani4_amd_chol", Lsqr, plain(), 377),
    ] {
        let (passes, residual, stop) = solve(&rig, name, method, settings).await;
        assert!(stop == Stop::Converged && residual <= 1e-8, "{method:?} on {name}: {stop} at {residual}");
        assert!(passes.abs_diff(expected) <= 1 + expected / 20, "{method:?} on {name} took {passes} passes");
    }
}

/// The first has no use for short recurrences, and the others are singular.
async fn systems_out_of_reach_end_no_worse_than_they_start(rig: Rig) {
    for name in ["west0067", "zenios", "email-Eu-core"] {
        for method in [Cg, Bicgstab, Gmres] {
            let (_, residual, stop) = solve(&rig, name, method, SolverSettings::new().most_passes(60)).await;
            let most = if method == Gmres { 0.97 } else { 1. };
            assert!(stop != Stop::Converged && residual <= most, "{method:?} on {name}: {stop} at {residual}");
        }
    }
}

async fn preconditioners_take_real_matrices(rig: Rig) {
    for (name, method, kind, most) in [
        ("bcsstk13", Cg, Preconditioning::Ic0, 450),
        ("bcsstk13", Cg, Preconditioning::Multigrid, 650),
        ("ani4_amd_chol", Gmres, Preconditioning::Ilu0, 1),
        ("west0067", Gmres, Preconditioning::Multigrid, 2),
    ] {
        let a = matrix(&rig, name).await;
        let (m, b) = (Preconditioner::new(&rig, &a, kind).await.unwrap(), vec![1.; a.shape().0 as usize]);
        let (_, passes) = Solver::new(&rig, method, &a, &m, 1e-8).await.solve(&a, &m, &b).await.unwrap();
        assert!(passes <= most, "{kind:?} on {name} took {passes} passes");
    }
    let without_pivots = Preconditioner::new(&rig, &matrix(&rig, "west0067").await, Preconditioning::Ilu0).await;
    assert_fault(without_pivots, "ILU(0)", Fault::MissingPivot, 0);
}
