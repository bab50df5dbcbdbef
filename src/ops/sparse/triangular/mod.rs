//! Level scheduling of a triangle, and the solve and the incomplete factors that use it.

mod factor;
mod groups;
mod levels;
mod order;
mod solve;

use std::ops::Range;

pub use factor::ZeroPivots;
pub use groups::LevelGroups;
pub use solve::Diagonal;

use crate::abi;
use crate::data::{Spec, Triangle, Value};
use crate::error::Cause;
use crate::kernels::{self, DeviceTriangle, LongRows, LongRowsArgs};
use crate::launch::{DeviceValue, Grid, Lowering, Pointer};

/// Checks for a square matrix, and gives its number of rows.
fn order_of(matrix: &Spec) -> Result<usize, Cause> {
    matrix.expect_sparse()?;
    match matrix.shape.matrix() {
        (rows, cols) if rows == cols => Ok(rows as usize),
        _ => Err(Cause::Invalid(format!("the matrix is {}, not square", matrix.shape))),
    }
}

impl DeviceTriangle {
    fn of(matrix: &DeviceValue, triangle: Triangle) -> Self {
        let (offsets, cols) = (matrix.parts[0], matrix.parts[1]);
        Self { offsets, cols, rows: matrix.spec.shape[0], upper: triangle == Triangle::Upper }
    }

    /// Lists the long rows of the node's matrix, as they come in `order`, in pieces of this length. It also gives the
    /// grid for a kernel that claims those and the other rows: more blocks would only crowd the ones that can advance.
    fn share_out(
        self,
        node: &mut Lowering<'_>,
        order: Option<Pointer>,
        piece_len: u32,
        blocks_per_sm: u32,
    ) -> (LongRows, Grid) {
        let entries = if self.rows > abi::LONG_ROW { node.inputs[0].spec.capacity } else { 0 };
        let most_pieces = entries / abi::LONG_ROW as usize + entries / piece_len as usize;
        let pieces = (most_pieces > 0).then(|| node.scratch(most_pieces * abi::ROW_PIECE_BYTES as usize));
        let rows = LongRows { pieces, count: node.counters(1), ticket: node.counters(1) };
        if pieces.is_some() {
            let blocks = self.rows.div_ceil(abi::LONG_ROWS_THREADS * abi::LONG_ROWS_ITEMS) as usize;
            let args = LongRowsArgs { triangle: self, order, rows, tiles: node.tiles(blocks), piece_len };
            node.launch(kernels::LIST_LONG_ROWS, Grid::new(blocks, abi::LONG_ROWS_THREADS), args);
        }
        let for_pieces = most_pieces.min(self.rows as usize) / abi::LONG_ROW_WARPS as usize;
        let blocks = for_pieces.max(self.rows.div_ceil(abi::SUBSTITUTION_THREADS) as usize);
        (rows, node.resident_grid(blocks, blocks_per_sm, abi::SUBSTITUTION_THREADS))
    }
}

/// The pattern of a triangle in host memory.
struct HostTriangle<'a> {
    offsets: &'a [u32],
    cols: &'a [u32],
    triangle: Triangle,
}

impl<'a> HostTriangle<'a> {
    fn new(matrix: &'a Value, triangle: Triangle) -> Self {
        Self { offsets: matrix.columns()[0].as_slice(), cols: matrix.columns()[1].as_slice(), triangle }
    }

    /// The indices of `range`, in the direction of plain substitution.
    fn in_turn(&self, range: Range<usize>) -> impl ExactSizeIterator<Item = usize> + use<> {
        let (upper, Range { start, end }) = (self.triangle == Triangle::Upper, range);
        (start..end).map(move |i| if upper { end - 1 - (i - start) } else { i })
    }

    /// Every row, each after all that it can depend on.
    fn rows(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        self.in_turn(0..self.offsets.len() - 1)
    }

    fn entries(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// The entry and column of each dependency of `row`, from the outermost towards the diagonal.
    fn dependencies(&self, row: usize) -> impl Iterator<Item = (usize, usize)> {
        let entries = self.in_turn(self.entries(row)).map(|entry| (entry, self.cols[entry] as usize));
        entries.take_while(move |&(_, col)| if self.triangle == Triangle::Upper { col > row } else { col < row })
    }

    /// Whether `row` has more than [`abi::LONG_ROW`] dependencies.
    fn is_long(&self, row: usize) -> bool {
        const MOST: usize = abi::LONG_ROW as usize;
        self.entries(row).len() > MOST && self.dependencies(row).nth(MOST).is_some()
    }

    /// The entry of `row` on the diagonal.
    fn diagonal(&self, row: usize) -> Option<usize> {
        let entries = self.entries(row);
        Some(entries.start + self.cols[entries].binary_search(&(row as u32)).ok()?)
    }
}
