//! A solution's residual in plain Rust.

use sparsedag::{Host, Triplets};

pub struct Residual {
    /// ‖b − A·x‖ / ‖b‖, where b is all ones.
    pub size: f64,
    /// About how far the size can move if its terms are added in another order.
    pub rounding: f64,
}

pub fn residual(a: &Host<Triplets<f64>>, x: &[f64]) -> Residual {
    let (mut differences, mut magnitudes) = (vec![1.0; x.len()], vec![1.0; x.len()]);
    // Kahan's summation, since a long row's rounding errors would add up to more than the residual.
    let mut errors = vec![0.0; x.len()];
    for (row, col, value) in a.entries() {
        let term = value * x[col as usize];
        let (before, corrected) = (differences[row as usize], term + errors[row as usize]);
        differences[row as usize] -= corrected;
        errors[row as usize] = differences[row as usize] - before + corrected;
        magnitudes[row as usize] += term.abs();
    }
    let relative = |rows: Vec<f64>| rows.into_iter().fold(0.0, f64::hypot) / (x.len().max(1) as f64).sqrt();
    Residual { size: relative(differences), rounding: 4.0 * f64::EPSILON * relative(magnitudes) }
}
