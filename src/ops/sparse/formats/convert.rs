//! Changing a sparse matrix's format, and transposing it.

use super::as_numbers::as_numbers;
use super::coalesce::Coalesce;
use super::offsets::{compress_on_cpu, expand_on_cpu};
use crate::data::{Coo, Csc, Csr, Kind, Matrix, Sparse, Triplets, Value};
use crate::kernels::{Keys, MatrixShape};
use crate::ops::array::{Sort, sorted_order};
use crate::ops::sparse::prepared::Unprepare;
use crate::ops::support::prelude::*;
use crate::ops::support::{HostKeys, Reduce, check_range, pick};

macro_rules! conversions {
    ($($(#[$doc:meta])* $name:ident = $format:ident;)*) => {
        impl Graph {$(
            $(#[$doc])*
            pub fn $name<M: Matrix>(&mut self, matrix: impl Source<Data = M>) -> Result<Node<$format<M::Element>>> {
                self.apply(Op::$name(), matrix)
            }
        )*}

        declare_ops! {$($name(), arity 1 => Convert::To(Kind::$format);)*}
    };
}

conversions! {
    /// The same entries, in the order that they are stored in. Indices and values are not copied.
    to_triplets = Triplets;
    /// The same matrix as a [`Coo`]. Only [`Csc`] is sorted again; [`Triplets`] are [coalesced](Self::coalesce) by sum.
    to_coo = Coo;
    /// The same matrix as a [`Csr`]. Only [`Csc`] is sorted again; [`Triplets`] are [coalesced](Self::coalesce) by sum.
    to_csr = Csr;
    /// The same matrix as a [`Csc`]. [`Coo`] and [`Csr`] are sorted by column; [`Triplets`] are
    /// [coalesced](Self::coalesce) by sum.
    to_csc = Csc;
}

impl Graph {
    /// The transpose, in the same format. Complex values are not conjugated.
    ///
    /// It costs nothing for [`Triplets`], and a sort on one coordinate for the others.
    pub fn transpose<M: Sparse>(&mut self, matrix: impl Source<Data = M>) -> Result<Node<M>> {
        self.apply(Op::transpose(), matrix)
    }

    /// The transpose as a [`Csr`], whose rows are the matrix's columns. It costs nothing for a [`Csc`], whose arrays it
    /// shares, and what [`to_csc`](Self::to_csc) does for the others.
    pub fn transpose_to_csr<M: Sparse>(&mut self, matrix: impl Source<Data = M>) -> Result<Node<Csr<M::Element>>> {
        self.apply(Op::transpose_to_csr(), matrix)
    }
}

declare_ops! {
    transpose(), arity 1 => Convert::Transpose;
    transpose_to_csr(), arity 1 => Convert::TransposeToCsr;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Convert {
    To(Kind),
    Transpose,
    TransposeToCsr,
    /// From a sorted matrix to the `Coo` that [`Spec::expanded`] describes.
    Expand,
    /// The reverse: to this format, from entries whose rows are its lines. Repeats are not summed, so only a product
    /// may read a result that has any.
    Compress(Kind, Reorder),
}

impl Graph {
    pub(crate) fn as_csr(&mut self, matrix: Port) -> Result<Port> {
        if self.spec(matrix).kind == Kind::Csr { Ok(matrix) } else { self.step(Convert::To(Kind::Csr), &[matrix]) }
    }

    /// Applies `change`, which takes a `Coo` or `Triplets`, to a matrix in any format. A compressed matrix is expanded
    /// for it and then compressed again, so `change` sees the transpose of a `Csc`.
    pub(crate) fn as_entries(
        &mut self,
        matrix: Port,
        change: impl FnOnce(&mut Self, Port) -> Result<Port>,
    ) -> Result<Port> {
        let spec = self.spec(matrix);
        spec.expect_sparse()?;
        if !spec.is_compressed() {
            return change(self, matrix);
        }
        let expanded = self.step(Convert::Expand, &[matrix])?;
        let changed = change(self, expanded)?;
        self.step(Convert::Compress(spec.kind, Reorder::Nothing), &[changed])
    }

    /// The entries of a second operand, for use inside [`as_entries`](Self::as_entries) of a matrix in `format`. They
    /// are transposed if that matrix's are.
    pub(crate) fn entries_beside(&mut self, format: Kind, other: Port) -> Result<Port> {
        let conversions: &[_] = match (format == Kind::Csc, self.spec(other).kind) {
            (true, Kind::Csc) | (false, Kind::Csr) => &[Convert::Expand],
            (false, Kind::Csc) => &[Convert::To(Kind::Coo)],
            (false, _) => &[],
            // Transposing unchecked triplets would swap the row and the column in a range error.
            (true, Kind::Triplets) => &[Convert::To(Kind::Csc), Convert::Expand],
            (true, _) => &[Convert::To(Kind::Triplets), Convert::Transpose],
        };
        conversions.iter().try_fold(other, |matrix, &conversion| self.step(conversion, &[matrix]))
    }
}

/// What puts the entries in the result's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reorder {
    Nothing,
    /// Entries that are sorted the other way round need only a stable sort by their new lines.
    SortByLine,
    Coalesce,
}

impl Convert {
    /// `operation`, after converting to `format` those of its first operands that need it. A `Coo` and `Triplets` have
    /// the same layout, so neither is converted to the other.
    pub(crate) fn before(operation: impl Operation + Copy, matrices: &[Spec], format: Kind) -> Option<Decomposition> {
        matrices.iter().try_for_each(Spec::expect_sparse).ok()?;
        let differs = |matrix: Spec| {
            matrix.kind != format && (matrix.is_compressed() || matrix.with_kind(format).is_compressed())
        };
        let ports = (0..matrices.len()).filter(|&port| differs(matrices[port]));
        Decomposition::preparing(operation, ports.map(|port| (port, Op::step(1, Self::To(format)))))
    }

    /// `operation` inside [`Graph::as_entries`], if `matrix`, its first operand, is compressed.
    pub(crate) fn around(operation: impl Operation + Clone, matrix: &Spec) -> Option<Decomposition> {
        let decomposition = Decomposition::new(move |steps, operands| {
            let apply =
                |steps: &mut Graph, entries| steps.step(operation.clone(), &[&[entries], &operands[1..]].concat());
            Ok(smallvec![steps.as_entries(operands[0], apply)?])
        });
        matrix.is_compressed().then_some(decomposition)
    }

    /// Whether the operand's indices are the result's lines.
    pub(crate) fn flips(self, from: Kind) -> bool {
        match self {
            Self::To(to) => (from == Kind::Csc) != (to == Kind::Csc),
            Self::Transpose => true,
            Self::TransposeToCsr => from != Kind::Csc,
            Self::Expand | Self::Compress(..) => false,
        }
    }

    fn reorder(self, from: Kind) -> Reorder {
        match (from, self) {
            (_, Self::Compress(_, reorder)) => reorder,
            (_, Self::To(Kind::Triplets)) | (Kind::Triplets, Self::Transpose) => Reorder::Nothing,
            (Kind::Triplets, _) => Reorder::Coalesce,
            _ if self.flips(from) => Reorder::SortByLine,
            _ => Reorder::Nothing,
        }
    }

    /// Keeps the operand's indices and values, and makes at most its lines anew.
    fn lower_in_order(self, node: &mut Lowering<'_>) {
        let (matrix, spec) = (&node.inputs[0], node.output_specs[0]);
        let mut parts = matrix.parts.clone();
        if matrix.spec.is_compressed() != spec.is_compressed() {
            parts[0] = node.result_part(spec.parts()[0].1 * size_of::<u32>());
        }
        if matrix.spec.is_compressed() && !spec.is_compressed() {
            node.write_lines(matrix, parts[0]);
        }
        if self.flips(matrix.spec.kind) {
            parts.swap(0, 1);
        }
        let result = node.alias(parts, matrix.len);
        if spec.is_compressed() && !matrix.spec.is_compressed() {
            node.write_offsets(matrix.parts[0], &result);
        }
    }

    fn lower_reordered(self, node: &mut Lowering<'_>, reorder: Reorder) {
        let (matrix, spec) = (&node.inputs[0], node.output_specs[0]);
        let mut entries = DeviceValue { spec: spec.expanded(), ..node.expand(matrix) };
        if self.flips(matrix.spec.kind) {
            entries.parts.swap(0, 1);
        }
        let len = if reorder == Reorder::Coalesce { node.counted_length() } else { matrix.len };
        let result = node.allocate(len);
        let mut sorted = DeviceValue { spec: spec.expanded(), ..result.clone() };
        if spec.is_compressed() {
            // Twice what the lines need, because the sort keeps whole keys there between its passes.
            sorted.parts[0] = node.scratch(spec.capacity * size_of::<u64>());
        }

        let mut sort = Sort::of_entries(&entries);
        if self.flips(matrix.spec.kind) {
            sort.shape = MatrixShape { rows: sort.shape.cols, cols: sort.shape.rows, is_flipped: true };
        }
        if reorder == Reorder::Coalesce {
            Coalesce(Reduce::Sum).lower_into(node, &sort, &sorted);
        } else {
            sort.bits.start = entries.spec.shape.index_bits().1;
            let spare = sort.scratch(node);
            sort.lower(node, (Keys::of(&sorted), sorted.values()), spare);
        }
        if spec.is_compressed() {
            node.write_offsets(sorted.parts[0], &result);
        }
    }
}

impl Operation for Convert {
    fn sizing(&self, _: &[Spec]) -> Sizing {
        if let Self::Compress(..) = self { Sizing::LikeOperand(0) } else { Sizing::WorstCase }
    }

    fn dimensions(&self, inputs: &[Spec]) -> Option<&'static str> {
        match (self, inputs[0].kind) {
            (Self::Transpose | Self::TransposeToCsr | Self::Compress(Kind::Csc, _), _) | (Self::Expand, Kind::Csc) => {
                Some("rc->cr")
            }
            _ => SAME_SHAPE,
        }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let matrix = inputs[0];
        matrix.expect_sparse()?;
        let (rows, cols) = matrix.shape.matrix();
        Ok(smallvec![match *self {
            Self::To(kind) => matrix.with_kind(kind),
            Self::Transpose => Spec { shape: (cols, rows).into(), ..matrix },
            Self::TransposeToCsr => matrix.with_kind(Kind::Csr).with_shape((cols, rows)),
            Self::Expand => matrix.expanded(),
            Self::Compress(kind, _) => Spec { kind, shape: matrix.with_kind(kind).lines().into(), ..matrix },
        }])
    }

    fn decomposition(&self, inputs: &[Spec]) -> Option<Decomposition> {
        // With no step between them, a reader can see that the matrix is live.
        if (*self, inputs[0].kind) == (Self::To(Kind::Csr), Kind::Csr) {
            return Some(Decomposition::new(|_, operands| Ok(operands.into())));
        }
        if inputs[0].kind == Kind::Prepared && matches!(self, Self::To(_)) {
            return Decomposition::preparing(*self, [(0, Op::step(1, Unprepare))]);
        }
        (self.reorder(inputs[0].kind) == Reorder::Coalesce).then(|| as_numbers(*self, &inputs[0], 1))?
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        match self.reorder(node.inputs[0].spec.kind) {
            Reorder::Nothing => self.lower_in_order(node),
            reorder => self.lower_reordered(node, reorder),
        }
    }

    fn csc_on_cpu(&self, inputs: &[Value], spec: Spec) -> Option<Value> {
        let (matrix, from) = (&inputs[0], inputs[0].spec());
        let csc = spec.as_bound().with_kind(Kind::Csc).with_capacity(matrix.len());
        (spec.kind == Kind::Csr && from.is_compressed() && self.flips(from.kind)).then(|| matrix.viewed_as(csc))
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (from, spec) = (node.inputs[0].spec().kind, node.output_specs[0]);
        let mut columns = expand_on_cpu(&node.inputs[0]).columns().to_vec();
        if self.flips(from) {
            columns.swap(0, 1);
        }
        let columns = match self.reorder(from) {
            Reorder::Nothing => columns,
            Reorder::SortByLine => {
                if from == Kind::Triplets {
                    check_range(&node.inputs[0])?;
                }
                let order = sorted_order(HostKeys::Narrow(columns[0].as_slice(), 0));
                columns.iter().map(|column| pick(column, &order)).collect()
            }
            Reorder::Coalesce => {
                let coalesced = Coalesce(Reduce::Sum).on_cpu(&Value::from_columns(spec.expanded(), columns));
                // The error must name the operand's rows and columns, which may have been swapped since.
                coalesced.map_err(|cause| check_range(&node.inputs[0]).err().unwrap_or(cause))?.into_vec()
            }
        };
        Ok(smallvec![compress_on_cpu(spec, &columns)])
    }
}
