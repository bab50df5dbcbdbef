//! The solvers of linear systems, and their preconditioners.

mod conjugate_gradient;
mod methods;
pub mod preconditioners;

use rand::Rng;
use sparsedag::algorithms::{IntoOperator, Solution, SolverSettings, Stop, bicgstab, conjugate_gradient, gmres, lsqr};
use sparsedag::{Array, Csr, Graph, IntoExpr, Real, Result};

use crate::support::model::Entries;
use crate::support::{Rig, csr, rng};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Cg,
    Bicgstab,
    Gmres,
    Lsqr,
}

impl Method {
    const ALL: [Self; 4] = [Self::Cg, Self::Bicgstab, Self::Gmres, Self::Lsqr];

    pub fn add_to<T: Real>(
        self,
        graph: &mut Graph,
        a: impl IntoOperator<T>,
        b: impl IntoExpr<Data = Array<T>>,
        settings: SolverSettings<T>,
    ) -> Result<Solution<T>> {
        match self {
            Self::Cg => conjugate_gradient(graph, a, b, settings),
            Self::Bicgstab => bicgstab(graph, a, b, settings),
            Self::Gmres => gmres(graph, a, b, settings),
            Self::Lsqr => lsqr(graph, a, b, settings),
        }
    }

    /// It also checks what holds of every solve of finite data: x is finite, and its residual is true and no worse than the
    /// start's.
    async fn checked<T: Real>(
        self,
        rig: &Rig,
        a: &Csr<T>,
        b: &[T],
        start: Option<&[T]>,
        settings: SolverSettings<T>,
    ) -> Answer<T> {
        let mut sketch = rig.sketch();
        let (matrix, right) = (sketch.given(a, a.bound()), sketch.array(b));
        let settings = start.map(|start| sketch.array(start)).into_iter().fold(settings, SolverSettings::start);
        let solved = self.add_to(&mut sketch, matrix, right, settings).unwrap();
        let (x, passes) = (sketch.deliver(solved.state), sketch.deliver(solved.passes));
        let (size, stop) = (sketch.deliver(solved.residual), sketch.deliver(solved.stop));
        let converged = sketch.deliver(solved.converged);
        let outputs = sketch.run().await.unwrap();
        let answer = Answer {
            x: outputs.host(x).unwrap().into_vec(),
            passes: outputs.scalar(passes).unwrap(),
            residual: outputs.scalar(size).unwrap(),
            stop: Stop::from_code(outputs.scalar(stop).unwrap()).unwrap(),
        };
        assert_eq!(outputs.scalar(converged).unwrap(), answer.stop == Stop::Converged);

        let entries = Vec::from_iter(a.to_host().await.unwrap().entries());
        let is_finite = |number: &T| (*number).into().is_finite();
        assert!(answer.x.iter().all(is_finite) && !answer.residual.is_nan(), "{answer:?}");
        assert!(start.is_some() || answer.residual <= 1. || !b.iter().all(is_finite), "{answer:?}");
        if entries.iter().map(|entry| &entry.2).chain(b).all(is_finite) {
            let found = residual(&entries, b, &answer.x);
            let at_start = start.map_or(1., |start| residual(&entries, b, start));
            assert!((answer.residual - found).abs() <= 1e-9 * found && found <= at_start, "{answer:?} has {found}");
        }
        answer
    }
}

#[derive(Debug)]
struct Answer<T> {
    x: Vec<T>,
    passes: u32,
    residual: f64,
    stop: Stop,
}

/// ‖b − A·x‖ / ‖b‖.
fn residual<T: Real>(a: &[(u32, u32, T)], b: &[T], x: &[T]) -> f64 {
    let unit = b.iter().map(|&b| b.into().abs()).fold(f64::MIN_POSITIVE, f64::max);
    let mut product = vec![0.; b.len()];
    a.iter().for_each(|&(row, col, value)| product[row as usize] += value.into() * x[col as usize].into());
    let size = b.iter().zip(product).map(|(&b, product)| (b.into() - product) / unit).fold(0., f64::hypot);
    if size == 0. { 0. } else { size / b.iter().map(|&b| b.into() / unit).fold(0., f64::hypot) }
}

/// The second difference along a line of points, whose ends are held.
fn laplacian<T: From<i8>>(order: u32) -> Vec<(u32, u32, T)> {
    let row =
        |row: u32| [(row.wrapping_sub(1), -1), (row, 2), (row + 1, -1)].map(|(col, value)| (row, col, value.into()));
    (0..order).flat_map(row).filter(|entry| entry.1 < order).collect()
}

/// The same with free ends, which is singular: it solves only a b whose sum is zero.
fn floating(order: u32) -> Csr<f32> {
    let mut entries = laplacian(order);
    entries[0].2 = 1.;
    entries.last_mut().unwrap().2 = 1.;
    csr((order, order), &entries)
}

fn noise<T: From<f32>>(len: usize) -> Vec<T> {
    let rng = &mut rng(7);
    (0..len).map(|_| rng.random_range(-1f32..1.).into()).collect()
}

/// The sum of one tridiagonal along each axis of a box, times that axis's weight.
fn stencil(sides: [u32; 3], [before, own, after]: [f64; 3], weights: [f64; 3]) -> Entries<f64> {
    let (strides, mut entries) = ([1, sides[0], sides[0] * sides[1]], Vec::new());
    for row in 0..sides.iter().product() {
        let place = |axis: usize| row / strides[axis] % sides[axis];
        let earlier = (0..3).rev().filter(|&axis| place(axis) > 0);
        entries.extend(earlier.map(|axis| (row, row - strides[axis], before * weights[axis])));
        entries.push((row, row, own * weights.iter().sum::<f64>()));
        let later = (0..3).filter(|&axis| place(axis) + 1 < sides[axis]);
        entries.extend(later.map(|axis| (row, row + strides[axis], after * weights[axis])));
    }
    entries
}

const DIFFUSION: [f64; 3] = [-1., 2., -1.];
/// Diffusion in a wind, which is not symmetric.
const WIND: [f64; 3] = [-1.3, 2., -0.7];

fn square<T: Real>(entries: &Entries<f64>, narrow: fn(f64) -> T) -> Csr<T> {
    let order = entries.last().map_or(0, |entry| entry.0 + 1);
    csr((order, order), &Vec::from_iter(entries.iter().map(|&(row, col, value)| (row, col, narrow(value)))))
}

fn cube(side: u32, tridiagonal: [f64; 3]) -> Csr<f64> {
    square(&stencil([side; 3], tridiagonal, [1.; 3]), |value| value)
}
