//! Functions of an `F32` or an `F64`, from correctly rounded steps alone, because the CPU's and the GPU's libraries differ.
//!
//! Each works with about twice the precision of its result, and rounds once at the end. None branches: the usual
//! formula is computed for every argument, and special cases then replace its result.

mod exponential;
mod extended;
mod trigonometric;

pub(crate) use exponential::{exp, log, pow, tanh};
pub(crate) use trigonometric::{cos, sin};

use super::Register;

/// A polynomial by Horner's rule. The coefficients start with the constant term's.
fn polynomial(x: Register<'_>, coefficients: impl DoubleEndedIterator<Item = f64>) -> Register<'_> {
    let coefficients = coefficients.rev().map(|coefficient| x.constant(coefficient));
    coefficients.reduce(|sum, coefficient| sum.mul_add(x, coefficient)).expect("a series has a term")
}

fn factorial(n: u32) -> f64 {
    (1..=n).map(f64::from).product()
}
