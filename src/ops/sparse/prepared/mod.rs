//! Laying a matrix out for products with vectors, and undoing that. `src/data/prepared.rs` describes the layout.

mod permute;
mod product;

pub(super) use self::permute::{Direction, PlainValues, Unprepare};
pub(super) use self::product::Operands;
use crate::abi;
use crate::data::{DType, Kind, LineLengths, Matrix, Prepared, Real};
use crate::graph::Feed;
use crate::kernels::{self, Layout, Room, SlicingArgs};
use crate::ops::support::prelude::*;

impl Graph {
    /// The matrix, laid out for many products: [`spmv`](Self::spmv) and the solvers take it, and give the bits that they
    /// would for the matrix itself. It has at most 1.3 times a `Csr`'s bytes.
    ///
    /// ```
    /// use sparsedag::{Array, Bound, Csr, Graph, Prepared};
    ///
    /// let bound = Bound::new((1 << 20, 1 << 20), 1 << 25);
    /// let mut once = Graph::new();
    /// let matrix = once.input::<Csr<f32>>("matrix", bound);
    /// let prepared = once.prepare(matrix)?;
    /// once.output("prepared", prepared)?;
    ///
    /// let mut often = Graph::new();
    /// let (matrix, x) = (often.input::<Prepared<f32>>("prepared", bound), often.input::<Array<f32>>("x", Bound::array(1 << 20)));
    /// let product = often.spmv(matrix, x)?;
    /// # Ok::<(), sparsedag::Error>(())
    /// ```
    ///
    /// On a GPU it halves the time of a product with a large graph. Any other matrix keeps the layout of a `Csr`, and its
    /// speed. [`with_values`](Self::with_values) gives it new values, and [`to_csr`](Self::to_csr) undoes it.
    #[doc(alias("preprocess", "analysis", "sell"))]
    pub fn prepare<T: Real>(&mut self, matrix: impl Source<Data: Matrix<Element = T>>) -> Result<Node<Prepared<T>>> {
        self.apply(Op::prepare(), matrix)
    }

    /// Whether [`prepare`](Self::prepare) could speed up products with a matrix that fills its bounds: it has over 4e6
    /// entries and at least 12 a row, and the host knows its shape.
    pub fn pays_to_prepare(&mut self, matrix: impl Source<Data: Matrix>) -> bool {
        let Feed::Port(port) = matrix.feed() else { return false };
        let port = self.captured(port);
        let spec = (port.graph == self.id()).then(|| self.spec(port));
        spec.is_some_and(|spec| spec.kind != Kind::Prepared && !spec.has_counted_shape() && may_pay(&spec))
    }

    /// The matrix in the form that [`spmv`](Self::spmv) reads, so that many products need only one conversion: as it is
    /// if it is prepared, and otherwise as a `Csr`. Its values are [cast](Self::cast) to `T`.
    pub fn by_rows<T: Real, M: Matrix>(&mut self, matrix: impl Source<Data = M>) -> Result<Node<M::ByRows<T>>> {
        self.apply(Op::by_rows(T::DTYPE), matrix)
    }
}

declare_ops! {
    prepare(), arity 1 => Decomposition::new(prepare);
    by_rows(dtype: DType), arity 1 => Decomposition::of(dtype, by_rows);
}

fn prepare(steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    if steps.spec(operands[0]).kind == Kind::Prepared {
        return Ok(operands.into());
    }
    let matrix = steps.as_csr(operands[0])?;
    let (pattern, values) = (steps.step(Arrange, &[matrix])?, steps.step_by(Op::values(), &[matrix])?);
    steps.push(Op::with_values(), &[pattern, values])
}

fn by_rows(dtype: DType, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let spec = steps.spec(operands[0]);
    let matrix = if spec.kind == Kind::Prepared { operands[0] } else { steps.as_csr(operands[0])? };
    if spec.dtype == dtype { Ok(smallvec![matrix]) } else { steps.push(Op::cast(dtype), &[matrix]) }
}

/// Whether a matrix of these sizes may be sliced. A count for each column must not outweigh the entries.
fn may_pay(matrix: &Spec) -> bool {
    let (rows, cols) = matrix.shape.matrix();
    let has_long_rows = matrix.capacity / abi::FEWEST_SLICED_A_ROW as usize >= rows as usize;
    matrix.can_be_sliced() && has_long_rows && cols as usize <= matrix.capacity / 2
}

impl Layout {
    fn of(prepared: &DeviceValue) -> Self {
        let rows = prepared.spec.shape[0];
        Self { offsets: prepared.parts[0], words: prepared.parts[0].plus((rows as usize + 1) * size_of::<u32>()), rows }
    }

    fn word(&self, index: usize) -> Pointer {
        self.words.plus(index * size_of::<u32>())
    }
}

/// Lays out the pattern of a `Csr`. The result shares that matrix's values, which are in the wrong order for it, so
/// only an op that replaces them may read it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Arrange;

impl Operation for Arrange {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![inputs[0].with_kind(Kind::Prepared)])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (matrix, spec) = (&node.inputs[0], node.output_specs[0]);
        let ((rows, col_count), (starts, _)) = (spec.shape.matrix(), spec.packed());
        let may_slice = may_pay(&spec) && matrix.line_lengths != LineLengths::Short;
        let (pattern, flag) = (node.result_part(starts[2]), node.counted_length());
        let result = DeviceValue {
            spec,
            parts: smallvec![pattern, pattern.plus(starts[1]), matrix.values()],
            is_sliced: Some(if may_slice { flag } else { Length::Known(0) }),
            ..matrix.clone()
        };
        node.describe(result.clone());
        node.copy(&offsets_of(matrix), &offsets_of(&result), Room::default());

        let tiles = (rows as usize).div_ceil((abi::INDEX_THREADS * abi::SLICING_ROWS_A_THREAD) as usize);
        let tiles = if may_slice { tiles } else { 1 };
        let codes = may_slice.then(|| node.scratch(col_count as usize * size_of::<u32>()));
        let args = SlicingArgs {
            layout: Layout::of(&result),
            cols: matrix.parts[1],
            col_count,
            survey: may_slice.then(|| node.counters(abi::SURVEY_WORDS as usize)),
            codes,
            tiles: node.tiles(2 * tiles),
            is_sliced: flag.counted_word(),
        };
        let whole_card = node.index_grid(spec.capacity);
        if let Some(codes) = codes {
            node.fill_words(codes, col_count as usize, 0);
            for kernel in [kernels::SAMPLE_COLUMNS, kernels::CLASSIFY_LINES, kernels::CHOOSE_HUB_COLUMNS] {
                node.launch(kernel, whole_card, args);
            }
        }
        node.launch(kernels::PLACE_LAST_GROUPS, Grid::new(tiles, abi::INDEX_THREADS), args);
        if may_slice {
            node.launch(kernels::PLACE_OTHER_GROUPS, whole_card, args);
        }
        node.permute(&result, &cols_of(matrix), result.parts[1], Direction::ColumnsIn { codes });
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        Ok(smallvec![node.inputs[0].prepared()])
    }
}

fn offsets_of(matrix: &DeviceValue) -> DeviceValue {
    let len = matrix.spec.shape[0] as usize + 1;
    DeviceValue::new(Spec::array(DType::U32, len), [matrix.parts[0]], Length::Known(len))
}

fn cols_of(matrix: &DeviceValue) -> DeviceValue {
    DeviceValue::new(Spec::array(DType::U32, matrix.spec.capacity), [matrix.parts[1]], matrix.len)
}
