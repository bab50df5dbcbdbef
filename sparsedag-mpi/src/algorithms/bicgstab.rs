//! BiCGStab (van der Vorst, 1992), preconditioned on the right: three steps a pass.

use sparsedag::{Array, Real};

use super::linear_system::Cycle;
use super::{Solution, SolverSettings};
use crate::csr::ShardedCsr;
use crate::error::Result;
use crate::step::{Steps, dot};
use crate::vector::ShardedVector;
use crate::world::{Collective, World};

impl World {
    /// The x for which A·x = b, for any square A. A pass makes two products, and takes sums over all ranks three times.
    pub fn bicgstab<T: Real>(
        &self,
        a: &ShardedCsr<T>,
        b: &ShardedVector<T>,
        settings: SolverSettings<T>,
    ) -> Collective<Solution<T>> {
        self.solve(("bicgstab", descend), a, b, settings)
    }
}

fn descend<T: Real>(steps: &Steps<'_, T>, shadow: Array<T>, cycle: &mut Cycle<T>) -> Result<()> {
    let (mut x, mut p, mut v, mut r) = (cycle.best(), cycle.best(), cycle.best(), shadow.clone());
    // The first residual has a norm of 1.
    let (mut rho, mut beta, mut omega) = (1.0, 0.0, 0.0);
    loop {
        let (p_hat, overlap, next_rho, squares);
        ([p, p_hat, v], [overlap]) =
            steps.run([&r, &p, &v, &shadow], [beta, omega], |step, [r, p, v, shadow], [beta, omega]| {
                let p = step.eval(r + beta * (p - omega * v))?;
                let p_hat = step.precondition(p)?;
                let (p_hat, v) = step.multiply(p_hat)?;
                Ok(([p, p_hat, v], [dot(shadow, v)]))
            })?;
        let alpha = rho / overlap;
        // α has the scale of A⁻¹, so the square of ‖α·t‖ does not overflow where that of ‖t‖ would.
        let ([s, s_hat, t], [t_s, t_t]) = steps.run([&r, &v], [alpha], |step, [r, v], [alpha]| {
            let s = step.eval(r - &alpha * v)?;
            let s_hat = step.precondition(s)?;
            let (s_hat, t) = step.multiply(s_hat)?;
            let scaled = step.eval(alpha * t)?;
            Ok(([s, s_hat, t], [dot(scaled, s), dot(scaled, scaled)]))
        })?;
        // t is zero if the first half of the pass has solved the system.
        omega = if t_t == 0.0 { 0.0 } else { alpha * t_s / t_t };
        let vectors = [&x, &p_hat, &s, &s_hat, &t, &shadow];
        ([x, r], [next_rho, squares]) =
            steps.run(vectors, [alpha, omega], |step, [x, p_hat, s, s_hat, t, shadow], [alpha, omega]| {
                let x = step.eval(x + alpha * p_hat + &omega * s_hat)?;
                let r = step.eval(s - omega * t)?;
                Ok(([x, r], [dot(shadow, r), dot(r, r)]))
            })?;
        // Every breakdown is a division by zero, which shows in the estimate by the next pass.
        if cycle.ends_with(&x, squares.sqrt()) {
            return Ok(());
        }
        (beta, rho) = ((next_rho / rho) * (alpha / omega), next_rho);
    }
}
