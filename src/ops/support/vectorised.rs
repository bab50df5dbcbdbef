//! Compiling a loop for wider vector instructions than every x86 has.

use multiversion::multiversion;

/// Runs `work` with the instructions that this CPU has. Only what is inlined gains, so mark the closure
/// `#[inline(always)]`.
#[multiversion(targets("x86_64+avx2+bmi2+fma"))]
pub(crate) fn vectorised<T, W: FnOnce() -> T>(work: W) -> T {
    work()
}
