//! Containers whose values an op can change. Positions are shared with the operand, not copied.

use bytemuck::cast_slice_mut;
use smallvec::smallvec;

use super::grains::GRAIN;
use super::pieces::column_in_chunks;
use crate::data::{
    Arithmetic, Array, Column, Coo, Csc, Csr, Data, Dense, Element, Kind, Order, Spec, Value, with_number,
};
use crate::error::{Cause, Result};
use crate::graph::{CpuNode, Specs, Values};
use crate::kernels::Change;
use crate::launch::Lowering;

/// A container with one value at each position that it stores: [`Array`], [`Dense`], [`Coo`], [`Csr`] or [`Csc`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `Array`, `Dense`, `Coo`, `Csr` or `Csc`",
    note = "`Triplets` may repeat a position: `coalesce` them first"
)]
pub trait Valued: Data {}

macro_rules! valued {
    ($($name:ident),*) => {$(
        impl<T: Element> Valued for $name<T> {}
    )*};
}

valued!(Array, Dense, Coo, Csr, Csc);

/// A container with a value at every position: [`Dense`], or [`Array`], which has one dimension.
pub trait Full: Valued {}

impl<T: Element> Full for Array<T> {}
impl<T: Element> Full for Dense<T> {}

/// The result of changing the values of a [`Valued`] operand.
pub(crate) fn revalued(operand: Spec) -> Result<Specs, Cause> {
    if matches!(operand.kind, Kind::Scalar | Kind::Triplets) {
        return Err(operand.mismatch("an Array, Dense, Coo, Csr or Csc"));
    }
    operand.expect_number_values()?;
    Ok(smallvec![operand.with_order(Order::Unknown)])
}

impl Change {
    /// From the first operand's values to those of the node's next result, which it allocates.
    pub(crate) fn new(node: &mut Lowering<'_>) -> Self {
        let from = &node.inputs[0];
        let (width, dtype) = (from.spec.row_len() as u32, from.spec.dtype as u32);
        Self { from: from.values(), to: node.allocate_values(from).values(), len: from.len, width, dtype }
    }
}

impl CpuNode<'_> {
    /// The one result: the first operand's positions, with these values.
    pub(crate) fn with_values(&self, values: Column) -> Result<Values, Cause> {
        let (operand, spec) = (&self.inputs[0], self.output_specs[0]);
        let positions = operand.columns()[..operand.columns().len() - 1].iter().cloned();
        Ok(smallvec![Value::from_columns(spec.with_capacity(operand.len()), positions.chain([values]))])
    }
}

/// Multiplies value `i` by factor `lines[i]`, or without `lines` by the only factor.
pub(crate) fn scale_on_cpu(values: &Column, factors: &Column, lines: Option<&[u32]>) -> Column {
    with_number!(values.dtype(), T => {
        let (values, factors) = (values.as_slice::<T>(), factors.as_slice::<T>());
        column_in_chunks(T::DTYPE, values.len(), GRAIN, &|first, bytes| {
            let entries = cast_slice_mut::<_, T>(bytes).iter_mut().zip(&values[first..]);
            match lines {
                Some(lines) => {
                    entries.zip(&lines[first..]).for_each(|((to, &value), &line)| *to = factors[line as usize].times(value));
                }
                None => {
                    let factor = factors[0];
                    entries.for_each(move |(to, &value)| *to = factor.times(value));
                }
            }
        })
    })
}
