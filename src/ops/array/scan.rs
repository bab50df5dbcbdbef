//! Prefix sums.

use std::num::Wrapping;
use std::ops::Add;

use bytemuck::Pod;
use rayon::prelude::*;

use crate::abi;
use crate::data::{Array, Column, DType, Kind, Order, Scalar, Summable};
use crate::kernels::{self, ScanArgs, by_width};
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;
use crate::ops::support::{GRAIN, InGrains};

/// Whether an element's own value is part of its prefix sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scan {
    /// The sum of the elements before it.
    Exclusive,
    /// The sum of the elements before it, and itself.
    Inclusive,
}

/// Prefix sums, and the total.
type Scanned<S> = (Node<Array<S>>, Node<Scalar<S>>);

impl Graph {
    /// The prefix sums and the total, which wrap on overflow.
    pub fn scan<T: Summable>(&mut self, array: impl IntoExpr<Data = Array<T>>, scan: Scan) -> Result<Scanned<T::Sum>> {
        self.apply(Op::scan(scan), array)
    }
}

declare_ops! {
    scan(scan: Scan), arity 1 => PrefixSum(scan);
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct PrefixSum(pub Scan);

impl PrefixSum {
    /// The scan on the device, as one step of an op.
    pub(crate) fn launch(&self, node: &mut Lowering<'_>, array: &DeviceValue, sums: Pointer, total: Pointer) {
        let width = array.spec.dtype.size().max(size_of::<u32>());
        let blocks = array.spec.capacity.div_ceil((abi::SCAN_THREADS * abi::SCAN_VECTORS) as usize * 16 / width);
        let tiles = node.tiles(blocks.max(1) * width / size_of::<u32>());
        let kernel = if array.spec.dtype == DType::Bool { kernels::scan::BOOL } else { by_width!(scan, width) };
        let inclusive = self.0 == Scan::Inclusive;
        let args = ScanArgs { input: array.values(), len: array.len, sums, total, tiles, inclusive };
        node.launch(kernel, Grid::new(blocks, abi::SCAN_THREADS), args);
    }

    fn on_cpu<In, Sum>(&self, input: &[In], dtype: DType) -> [Column; 2]
    where
        In: Copy + Into<Sum> + Sync,
        Sum: Pod + Send,
        Wrapping<Sum>: Add<Output = Wrapping<Sum>>,
    {
        let add = |sum: Sum, element: Sum| (Wrapping(sum) + Wrapping(element)).0;
        let sum_of = |chunk: &[In]| chunk.iter().fold(Sum::zeroed(), |sum, &element| add(sum, element.into()));
        let mut starts: Vec<Sum> = input.par_chunks(GRAIN).in_grains(1).map(sum_of).collect();
        let total =
            starts.iter_mut().fold(Sum::zeroed(), |before, start| add(before, std::mem::replace(start, before)));

        let mut sums = bytemuck::zeroed_vec::<Sum>(input.len());
        let chunks = sums.par_chunks_mut(GRAIN).zip(input.par_chunks(GRAIN)).zip(starts);
        chunks.in_grains(1).for_each(|((sums, chunk), mut before)| {
            for (sum, &element) in sums.iter_mut().zip(chunk) {
                let after = add(before, element.into());
                *sum = if self.0 == Scan::Inclusive { after } else { before };
                before = after;
            }
        });
        [Column::from_bits(dtype, sums), Column::from_bits(dtype, vec![total])]
    }
}

impl Operation for PrefixSum {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let array = inputs[0];
        let (dtype, order) = match (array.kind, array.dtype) {
            (Kind::Array, DType::Bool) => (DType::U32, Order::Sorted),
            (Kind::Array, DType::U32 | DType::I32 | DType::U64 | DType::I64) => (array.dtype, Order::Unknown),
            _ => return Err(array.mismatch("an Array of bool, u32, i32, u64 or i64")),
        };
        Ok(smallvec![Spec::array(dtype, array.capacity).with_order(order), Spec::scalar(dtype)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let array = &node.inputs[0];
        let (sums, total) = (node.allocate(array.len), node.allocate(Length::Known(1)));
        self.launch(node, array, sums.values(), total.values());
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (array, dtype) = (node.column(0), node.output_specs[0].dtype);
        node.results(match array.dtype().size() {
            1 => self.on_cpu::<u8, u32>(array.bits(), dtype),
            4 => self.on_cpu::<u32, u32>(array.bits(), dtype),
            _ => self.on_cpu::<u64, u64>(array.bits(), dtype),
        })
    }
}
