//! Laying many operands end to end, as the first step of an op.

use crate::abi;
use crate::data::{Column, with_bits};
use crate::kernels::{self, JoinArgs, JoinOperand, Move};
use crate::launch::{Length, Lowering, Pointer};

const ARRAYS: usize = abi::JOIN_ARRAYS as usize;

/// One operand: arrays of one length.
#[derive(Clone, Copy)]
pub(crate) struct Joined {
    pub len: Length,
    pub capacity: usize,
    pub arrays: [Option<Pointer>; ARRAYS],
}

/// Where a join writes.
#[derive(Default)]
pub(crate) struct Join {
    /// For each array to copy, its place and the bytes of an element.
    pub copies: [Option<(Pointer, usize)>; ARRAYS],
    /// A place for the address of each row of the second array, and the bytes of a row.
    pub addresses: Option<(Pointer, usize)>,
}

impl Join {
    /// Launches the join, and returns the length of the whole.
    pub fn lower(&self, node: &mut Lowering<'_>, operands: &[Joined]) -> Length {
        let copies = self.copies.map(|copy| copy.map_or(Move::default(), |(to, width)| Move::to(to, width)));
        let (addresses, row_bytes) = self.addresses.map_or((None, 0), |(to, bytes)| (Some(to), bytes));
        operands.chunks(abi::JOIN_OPERANDS as usize).fold(Length::Known(0), |before, operands| {
            let total = operands.iter().map(|operand| operand.len).chain([before]).map(|len| match len {
                Length::Known(len) => Some(len),
                Length::Counted(_) => None,
            });
            let len = total.sum::<Option<_>>().map_or_else(|| node.counted_length(), Length::Known);
            let grid = node.map_grid(operands.iter().map(|operand| operand.capacity).sum());
            let operand = |&Joined { len, arrays, .. }: &Joined| JoinOperand { len, arrays };
            let count = operands.len();
            let operands = std::array::from_fn(|index| operands.get(index).map(operand).unwrap_or_default());
            let args = JoinArgs { operands, count, arrays: copies, addresses, row_bytes, before, out_len: len.word() };
            node.launch(kernels::JOIN, grid, args);
            len
        })
    }
}

/// One or more columns, end to end.
pub(crate) fn join_on_cpu(columns: &[&Column]) -> Column {
    let dtype = columns[0].dtype();
    with_bits!(dtype, B => Column::from_bits(dtype, Vec::from_iter(columns.iter().map(|column| column.bits::<B>())).concat()))
}
