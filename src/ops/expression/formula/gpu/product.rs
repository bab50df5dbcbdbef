//! An element of a sparse matrix times a vector, as just another load.
//!
//! If all the matrix's rows are short, one thread computes each. Otherwise an earlier kernel has computed them all.

use super::arguments::Slot;
use super::writer::Writer;
use crate::codegen::{Emitter, Register, Type};
use crate::ops::expression::formula::Product;
use crate::ops::expression::formula::element::{from_number, to_number};

/// Entries whose loads a thread has in flight together.
const BATCH: u64 = 8;

/// What a thread can load of its row before the vector is ready. No kernel of the same routine writes any of it.
pub(super) struct Row<'a> {
    term: usize,
    product: Product,
    index: Register<'a>,
    exists: Register<'a>,
    begin: Register<'a>,
    len: Register<'a>,
    first_cols: Vec<Register<'a>>,
}

impl<'a> Writer<'a> {
    fn is_in_kernel(&self, product: Product) -> Register<'a> {
        self.address(Slot::Offsets(product.matrix)).to(Type::Bool)
    }

    /// The first elements of a batch that starts at this entry, if its row has `left` entries from there on.
    fn batch(&self, (slot, width): (Slot, usize), first: Register<'a>, left: Register<'a>) -> Vec<Register<'a>> {
        let elements = self.array(slot, width).at(first);
        (0..BATCH).map(|k| elements.load_if(left.gt(k), left.constant(k))).collect()
    }

    /// The row of each of the formula's products.
    pub(super) fn rows(&self, index: Register<'a>, exists: Register<'a>) -> Vec<Row<'a>> {
        let row = |(term, product): (usize, Product)| {
            let offsets = self.array(Slot::Offsets(product.matrix), size_of::<u32>()).at(index);
            let [begin, end] = [0, 1].map(|k| offsets.load_if(exists & self.is_in_kernel(product), self.literal(k)));
            let first_cols = self.batch((Slot::Cols(product.matrix), size_of::<u32>()), begin, end - begin);
            Row { term, product, index, exists, begin, len: end - begin, first_cols }
        };
        self.formula.products().map(row).collect()
    }

    /// The bits of the product's element.
    pub(super) fn product(&self, row: &Row<'a>) -> Register<'a> {
        let (computed, width) = (Slot::Product(row.term), self.formula.terms[row.term].dtype.size());
        let is_in_kernel = self.is_in_kernel(row.product);
        let result = self.ptx.variable(self.array(computed, width).load_if(row.exists & !is_in_kernel, row.index));
        self.ptx.when(is_in_kernel, || result.set(self.sum_of(row)));
        result.get()
    }

    /// Adds the terms from left to right, which for a short row is the documented order.
    fn sum_of(&self, row: &Row<'a>) -> Register<'a> {
        let (ptx, dtype, Product { matrix, x, uniform, .. }) =
            (self.ptx, self.formula.terms[row.term].dtype, row.product);
        let x = self.array(Slot::Elements(x), dtype.size());
        let uniform = uniform.map(|port| vec![self.scalar(Slot::Scalar(port), dtype.size()); BATCH as usize]);
        let wide = |bits| to_number(dtype, bits).to(Type::F64);

        // Adding to −0 changes no term, and the sum of no terms is +0.
        let sum = ptx.variable(ptx.literal(Type::F64, 0).unless(row.len.gt(0), -0.0));
        let cols = Vec::from_iter(row.first_cols.iter().map(|&col| ptx.variable(col)));
        ptx.for_each([self.literal(0), row.len, row.len.constant(BATCH)], |done| {
            let (first, left) = (row.begin + done, row.len - done);
            ptx.when(done.gt(0), || {
                let next = self.batch((Slot::Cols(matrix), size_of::<u32>()), first, left);
                cols.iter().zip(next).for_each(|(variable, col)| variable.set(col));
            });
            let values = uniform.unwrap_or_else(|| self.batch((Slot::Elements(matrix), dtype.size()), first, left));
            let factors = Vec::from_iter((0..).zip(&cols).map(|(k, col)| x.load_if(left.gt(k), col.get())));
            for (k, (value, factor)) in (0..).zip(values.into_iter().zip(factors)) {
                sum.set(left.gt(k).select(sum.get() + wide(value) * wide(factor), sum.get()));
            }
        });
        from_number(dtype, sum.get())
    }
}
