//! Sums and merges of matrices whose values are of no [`Number`](crate::Number) type, by way of one that is.

use smallvec::smallvec;

use crate::data::{DType, Spec};
use crate::graph::{Decomposition, Operation, Ports};
use crate::ops::dense::Cast;

/// What takes the place of `operation`, if `matrix` holds no numbers. Its first `valued` operands are cast.
///
/// Integers wrap, a sum of `bool`s is whether any is true, and the 8-bit floats round once.
pub(crate) fn as_numbers(operation: impl Operation + Copy, matrix: &Spec, valued: usize) -> Option<Decomposition> {
    let dtype = matrix.dtype;
    if dtype.is_number() || matrix.expect_sparse().is_err() {
        return None;
    }
    let number = if matches!(dtype, DType::E4M3 | DType::E5M2) { DType::F64 } else { DType::I32 };
    Some(Decomposition::new(move |steps, operands| {
        let mut operands = Ports::from(operands);
        for operand in &mut operands[..valued] {
            steps.spec(*operand).expect(steps.spec(*operand).kind, dtype)?;
            *operand = steps.step(Cast { to: number, wraps: dtype.is_integer() }, &[*operand])?;
        }
        let result = steps.step(operation, &operands)?;
        Ok(smallvec![steps.step(Cast { to: dtype, wraps: dtype.is_integer() }, &[result])?])
    }))
}
