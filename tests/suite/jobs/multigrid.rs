//! A two-level multigrid cycle, with the coarse operator Pᵀ·A·P and a Jacobi smoother.

use rand::Rng;
use sparsedag::algorithms::{SolverSettings, conjugate_gradient};
use sparsedag::{Array, Bound, Csr, Graph, Node, Pass, Result, Semiring};

use super::serve;
use crate::support::formats::by_row;
use crate::support::model::Entries;
use crate::support::{Rig, assert_close, csr, rng};

on_every_backend!(a_cycle_agrees_with_elimination);

type Matrix = Node<Csr<f64>>;
type Vector = Node<Array<f64>>;

fn smooth(graph: &mut Graph, a: Matrix, b: Vector, x: Vector) -> Result<Vector> {
    let diagonal = graph.diagonal(a)?;
    let swept = graph.repeat(x, 2, |body, x| Ok(Pass::new(x + 2.0 / 3.0 * (b - body.spmv(a, x)?) / diagonal)))?;
    Ok(swept.state)
}

fn cycle(graph: &mut Graph, a: Matrix, p: Matrix, b: Vector, x: Vector) -> Result<Vector> {
    let (restriction, ap) = (graph.transpose(p)?, graph.matmul(a, p, Semiring::PlusTimes)?);
    let coarse = graph.matmul(restriction, ap, Semiring::PlusTimes)?;
    let x = smooth(graph, a, b, x)?;
    let residual = b - graph.spmv(a, x)?;
    let residual = graph.spmv_over(restriction, residual, Semiring::PlusTimes)?;
    let solved = conjugate_gradient(graph, coarse, residual, SolverSettings::new().tolerance(1e-12))?;
    let corrected = x + graph.spmv_over(p, solved.state.require(solved.converged), Semiring::PlusTimes)?;
    let corrected = graph.eval(corrected)?;
    smooth(graph, a, b, corrected)
}

fn by_elimination(a: &Entries<f64>, p: &Entries<f64>, coarse_len: usize, b: &[f64], mut x: Vec<f64>) -> Vec<f64> {
    let residual = |x: &[f64]| {
        let mut residual = b.to_vec();
        a.iter().for_each(|&(i, j, value)| residual[i as usize] -= value * x[j as usize]);
        residual
    };
    let smooth = |x: &mut Vec<f64>| {
        for _ in 0..2 {
            let (residual, diagonal) = (residual(x), a.iter().filter(|entry| entry.0 == entry.1));
            diagonal.for_each(|&(i, _, value)| x[i as usize] += 2.0 / 3.0 * residual[i as usize] / value);
        }
    };
    let p_row = |row: u32| p.iter().filter(move |entry| entry.0 == row).map(|entry| (entry.1 as usize, entry.2));

    smooth(&mut x);
    // The coarse system, with its right side as one more column.
    let (mut system, residual) = (vec![vec![0.0; coarse_len + 1]; coarse_len], residual(&x));
    for &(i, j, value) in a {
        p_row(i).for_each(|(s, left)| p_row(j).for_each(|(t, right)| system[s][t] += left * value * right));
    }
    p.iter().for_each(|&(i, s, value)| system[s as usize][coarse_len] += value * residual[i as usize]);
    for k in 0..coarse_len {
        let pivot = Vec::from_iter(system[k].iter().map(|value| value / system[k][k]));
        for row in &mut system {
            let factor = row[k];
            row.iter_mut().zip(&pivot).for_each(|(value, above)| *value -= factor * above);
        }
        system[k] = pivot;
    }
    p.iter().for_each(|&(i, s, value)| x[i as usize] += value * system[s as usize][coarse_len]);
    smooth(&mut x);
    x
}

async fn a_cycle_agrees_with_elimination(rig: Rig) {
    let mut graph = Graph::new();
    let [a, p] = [("a", 121), ("p", 60)].map(|(name, cols)| graph.input(name, Bound::new((121, cols), 400)));
    let [b, x] = ["b", "x"].map(|name| graph.input(name, Bound::array(121)));
    let next = cycle(&mut graph, a.into(), p.into(), b.into(), x.into()).unwrap();
    let (next, plan) = (graph.host_output("next", next).unwrap(), rig.compile(&graph).await.unwrap());
    serve(6, |case| {
        let (rng, coarse_len) = (&mut rng(case.into()), [1, 60, 2, 0, 37, 7][case as usize]);
        let len = 2 * coarse_len + 1;
        let diagonal = Vec::from_iter((0..len).map(|i| (i, i, rng.random_range(2.0..2.1))));
        let fine = by_row((1..len).flat_map(|i| [(i, i - 1, -1.), (i - 1, i, -1.)]).chain(diagonal).collect());
        let lift =
            by_row((0..coarse_len).flat_map(|j| [(2 * j, j, 0.5), (2 * j + 1, j, 1.), (2 * j + 2, j, 0.5)]).collect());
        let [right, start] = [(); 2].map(|()| Vec::from_iter((0..len).map(|_| rng.random_range(-1.0..1.0))));
        let expected = by_elimination(&fine, &lift, coarse_len as usize, &right, start.clone());

        let run = plan.run().bind(a, &csr((len, len), &fine)).bind(p, &csr((len, coarse_len), &lift));
        let run = run.bind(b, &Array::new(right).unwrap()).bind(x, &Array::new(start).unwrap());
        async move {
            let found = run.await.unwrap().host(next).unwrap().into_vec();
            assert_close(&found, &expected, 1e-9);
        }
    })
    .await;
}
