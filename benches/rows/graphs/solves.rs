//! Whole solves with b = 1, and setting up their preconditioners.

use sparsedag::algorithms::{
    Preconditioner, Preconditioning, Solution, SolverSettings, bicgstab, conjugate_gradient, gmres,
};
use sparsedag::{Array, Csr, Graph, Input, Result};

use super::grid128;
use super::loops::measure;
use super::model::Model;
use crate::common::save::Folder;
use crate::common::workloads::{Grid, Triplets};
use crate::resident::Resident;
use crate::session::{Session, check_close, csr, time};

const TOLERANCE: f64 = 1e-8;

type Method = fn(&mut Graph, Input<Csr<f64>>, Input<Array<f64>>, SolverSettings<f64>) -> Result<Solution<f64>>;

pub async fn run(session: &mut Session) {
    for side in [32, 48, 64] {
        let id = format!("cg-grid{side}");
        if session.wants(&id) {
            let grid = Grid::new(side);
            session.save(&format!("grid{side}"), &grid);
            solving(session, &id, &grid, conjugate_gradient, None).await;
        }
    }
    if session.wants("cg-grid128") {
        solving(session, "cg-grid128", grid128(session), conjugate_gradient, None).await;
    }
    for (id, method) in [("bicgstab-wind64", bicgstab as Method), ("gmres-wind64", gmres)] {
        if session.wants(id) {
            solving(session, id, &wind(session, 64), method, None).await;
        }
    }
    if session.wants("ilu0-wind128") {
        factoring(session, "ilu0-wind128", &wind(session, 128)).await;
    }
    if ["amg-setup-grid128", "amg-refresh-grid128", "amg-solve-grid128"].iter().any(|id| session.wants(id)) {
        multigrid(session, grid128(session)).await;
    }
}

fn wind(session: &Session, side: u32) -> Grid {
    let grid = Grid::in_a_wind(side);
    session.save(&format!("wind{side}"), &|folder: &mut Folder| {
        folder.fact("order", grid.order.into());
        folder.matrix("matrix", &grid.matrix, grid.order)
    });
    grid
}

async fn solving(session: &mut Session, id: &str, grid: &Grid, method: Method, m: Option<Preconditioner<f64>>) {
    let (mut graph, ones) = (Resident::new(&session.executor), vec![1.0; grid.order as usize]);
    let (a, b) = (graph.matrix(&csr(grid.order, &grid.matrix)).await, graph.array(&ones).await);
    let settings = SolverSettings::new().tolerance(TOLERANCE);
    let settings = m.map(|m| graph.preconditioner(m)).into_iter().fold(settings, SolverSettings::preconditioner);
    let solved = method(&mut graph, a, b, settings).unwrap();
    let check = |x: &[f64], _| {
        let product = Model::new(grid.order, &grid.matrix).spmv(x);
        let residual =
            (product.iter().map(|product| (1.0 - product).powi(2)).sum::<f64>() / f64::from(grid.order)).sqrt();
        assert!(residual <= 1.001 * TOLERANCE, "the relative residual is {residual}");
    };
    measure(session, id, graph, solved.into(), check).await;
}

/// L·U·x, for the incomplete factors of a grid in a wind. Those are (D + lower) · D⁻¹ and D + upper, for the pivots D.
fn times_factors(Grid { matrix: Triplets { rows, cols, values }, x, .. }: &Grid) -> Vec<f64> {
    let entries =
        || rows.iter().zip(cols).zip(values).map(|((&row, &col), &value)| (row as usize, col as usize, value));
    let mut pivots = vec![6.0; x.len()];
    entries().filter(|(row, col, _)| col < row).for_each(|(row, col, _)| pivots[row] -= 1.3 * 0.7 / pivots[col]);
    let mut upper = Vec::from_iter(pivots.iter().zip(x).map(|(pivot, x)| pivot * x));
    entries().filter(|(row, col, _)| col > row).for_each(|(row, col, value)| upper[row] += value * x[col]);
    let mut whole = upper.clone();
    entries()
        .filter(|(row, col, _)| col < row)
        .for_each(|(row, col, value)| whole[row] += value / pivots[col] * upper[col]);
    whole
}

/// The time includes the analyses of both triangles.
async fn factoring(session: &mut Session, id: &str, grid: &Grid) {
    let executor = session.executor.clone();
    let a = executor.upload(&csr(grid.order, &grid.matrix)).await.unwrap();
    let factorise = || Preconditioner::new(&executor, &a, Preconditioning::Ilu0);

    let mut graph = Resident::new(&executor);
    let product = graph.array(&times_factors(grid)).await;
    let x = graph.preconditioner(factorise().await.unwrap()).apply(&mut graph, product).unwrap();
    let x = graph.host_output("x", x).unwrap();
    let run = graph.runs().await;
    let x = run().await.unwrap().host(x).unwrap().into_vec();
    x.into_iter().zip(&grid.x).for_each(|(found, &expected)| check_close(found, expected, 1e-10));
    session.record(id, time(factorise).await);
}

/// The solve checks a hierarchy that has been set up and then refreshed.
async fn multigrid(session: &mut Session, grid: &Grid) {
    let executor = session.executor.clone();
    let a = executor.upload(&csr(grid.order, &grid.matrix)).await.unwrap();
    let set_up = || Preconditioner::new(&executor, &a, Preconditioning::Multigrid);
    let m = set_up().await.unwrap().refreshed(&executor, &a).await.unwrap();
    solving(session, "amg-solve-grid128", grid, conjugate_gradient, Some(m.clone())).await;
    session.record("amg-setup-grid128", time(set_up).await);
    session.record("amg-refresh-grid128", time(|| m.refreshed(&executor, &a)).await);
}
