//! Conjugate gradients: two steps a pass.

use sparsedag::{Array, Real};

use super::linear_system::Cycle;
use super::{Solution, SolverSettings};
use crate::csr::ShardedCsr;
use crate::error::Result;
use crate::step::{Steps, dot};
use crate::vector::ShardedVector;
use crate::world::{Collective, World};

impl World {
    /// The x for which A·x = b, where A and any preconditioner are symmetric and positive definite. A pass makes one
    /// product, and takes sums over all ranks twice.
    #[doc(alias("cg", "pcg"))]
    pub fn conjugate_gradient<T: Real>(
        &self,
        a: &ShardedCsr<T>,
        b: &ShardedVector<T>,
        settings: SolverSettings<T>,
    ) -> Collective<Solution<T>> {
        self.solve(("conjugate_gradient", descend), a, b, settings)
    }
}

fn descend<T: Real>(steps: &Steps<'_, T>, mut r: Array<T>, cycle: &mut Cycle<T>) -> Result<()> {
    let ([mut z], [mut rho]) = steps.run([&r], [], |step, [r], []| {
        let z = step.precondition(r)?;
        Ok(([z], [dot(r, z)]))
    })?;
    let (mut x, mut p, mut beta) = (cycle.best(), cycle.best(), 0.0);
    loop {
        let (q, curvature, next_rho, squares);
        ([p, q], [curvature]) = steps.run([&z, &p], [beta], |step, [z, p], [beta]| {
            let (p, q) = step.multiply(z + beta * p)?;
            Ok(([p, q], [dot(p, q)]))
        })?;
        // Only a matrix that is not positive definite gives a step backwards.
        let alpha = Some(rho / curvature).filter(|&alpha| alpha > 0.0).unwrap_or(f64::NAN);
        ([x, r, z], [next_rho, squares]) = steps.run([&x, &r, &p, &q], [alpha], |step, [x, r, p, q], [alpha]| {
            let x = step.eval(x + &alpha * p)?;
            let r = step.eval(r - alpha * q)?;
            let z = step.precondition(r)?;
            Ok(([x, r, z], [dot(r, z), dot(r, r)]))
        })?;
        if cycle.ends_with(&x, squares.sqrt()) {
            return Ok(());
        }
        (beta, rho) = (next_rho / rho, next_rho);
    }
}
