//! Putting rows into those of a dense array that indices name.

use bytemuck::cast_slice_mut;

use crate::abi;
use crate::data::{Array, Dense, Kind, Number, Order, Value, with_number};
use crate::kernels::{self, Move, PutRowsArgs};
use crate::ops::array::CheckSlots;
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{Binary, Reduce};

impl Graph {
    /// A copy of `base` in which each of `rows` has gone to the row that its index names. An index out of range fails the
    /// run. As a variable's [`update`](Self::update) it copies nothing, and costs what those rows hold.
    ///
    /// The rows for one index are first reduced, as by [`reduce_by_key`](Self::reduce_by_key), whose own results skip that
    /// step. With `First` or `Last` the result replaces the base's row. With `Sum`, `Min` or `Max` it meets that row,
    /// element by element, so a sum rounds once more.
    #[doc(alias("index_add", "index_copy", "index_put"))]
    pub fn scatter_rows<T: Number>(
        &mut self,
        base: impl IntoExpr<Data = Dense<T>>,
        indices: impl IntoExpr<Data = Array<u32>>,
        rows: impl IntoExpr<Data = Dense<T>>,
        reduce: Reduce,
    ) -> Result<Node<Dense<T>>> {
        self.apply(Op::scatter_rows(reduce), (base, indices, rows))
    }
}

declare_ops! {
    scatter_rows(reduce: Reduce), arity 3 => Decomposition::of(reduce, scatter_rows);
}

fn scatter_rows(reduce: Reduce, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let [base, indices, rows] = [0, 1, 2].map(|port| steps.spec(operands[port]));
    base.expect(Kind::Dense, base.dtype).and(indices.expect_indices()).and(rows.expect(Kind::Dense, base.dtype))?;
    reduce.check(&base)?;
    let mut named: Ports = smallvec![steps.step(CheckSlots, operands)?, operands[2]];
    if indices.order < Order::Unique {
        let bits = base.capacity.next_power_of_two().ilog2().max(1);
        named = steps.push(Op::reduce_by_key_on_bits(1, reduce, bits), &named)?;
    }
    let op = match reduce {
        Reduce::Sum => Binary::Add,
        Reduce::Min => Binary::Min,
        Reduce::Max => Binary::Max,
        Reduce::First | Reduce::Last => Binary::Replace,
    };
    Ok(smallvec![steps.step(PutRows(op), &[operands[0], named[0], named[1]])?])
}

/// Applies an op to each named row and the one given for it. It follows a [`CheckSlots`], and no index may repeat.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct PutRows(Binary);

impl Operation for PutRows {
    fn may_overwrite(&self, _: usize, port: usize) -> bool {
        port == 0
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        inputs[0].expect_same_shape(&inputs[2])?;
        Ok(smallvec![inputs[0]])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let [base, indices, rows] = [0, 1, 2].map(|port| &node.inputs[port]);
        let (result, dtype) = (node.allocate_copy(base, &[]), base.spec.dtype);
        let row_bytes = base.spec.row_len() * dtype.size();
        let (kernel, width) = match self.0 {
            Binary::Replace if row_bytes.is_multiple_of(abi::PACK_BYTES as usize) => {
                (kernels::REPLACE_ROWS, abi::PACK_BYTES as usize)
            }
            Binary::Replace => (kernels::REPLACE_ROWS, dtype.size()),
            _ => (kernels::MEET_ROWS, dtype.size()),
        };
        let args = PutRowsArgs {
            rows: indices.values(),
            len: indices.len,
            elements: Move::new(rows.values(), result.values(), width),
            row_len: (row_bytes / width) as u32,
            dtype: dtype as u32,
            op: self.0.code(dtype),
        };
        node.launch(kernel, node.map_grid(rows.spec.capacity * row_bytes / width), args);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        node.consumed_by(self)
    }

    fn consume_on_cpu(&self, node: OwningNode<'_>) -> Result<Values, Cause> {
        let (mut elements, node) = node.take_values(0);
        let spec = *node.inputs[0].spec();
        let (indices, row_len) = (node.column(1).as_slice::<u32>(), spec.row_len());
        with_number!(spec.dtype, T => {
            let (elements, given) = (cast_slice_mut::<_, T>(elements.bytes_mut()), node.column(2).as_slice::<T>());
            for (&index, row) in indices.iter().zip(given.chunks(row_len.max(1))) {
                for (own, &given) in elements[index as usize * row_len..].iter_mut().zip(row) {
                    *own = self.0.of_both(*own, given).expect("no reducer divides");
                }
            }
        });
        Ok(smallvec![Value::from_columns(spec, [elements])])
    }
}
