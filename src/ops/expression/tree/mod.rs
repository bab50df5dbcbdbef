//! An expression without its types. Subtrees are shared, and known by their address.
//!
//! Every operator comes down to functions that cannot fail, with the conditions for failing as subtrees beside them.

mod arithmetic;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::formula::{Check, Function, Total};
use crate::data::{DType, Element, Kind, Literal, Spec};
use crate::error::{Fault, Rule};
use crate::graph::{Op, Port};

/// How deeply the user's operators may nest, which bounds the stack that expanding an expression takes.
const MOST_NESTING: u32 = 400;
const TOO_DEEP: &str = "it is nested over 400 deep; `eval` a part of it first";
pub(super) const UNPAIRED: &str = "`per_row` and `per_col` must be paired with a `Dense`, which gives them their shape";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Axis {
    Rows,
    Cols,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Size {
    /// An array's elements, or a matrix's entries.
    Len,
    Of(Axis),
}

impl Size {
    /// What it is for a value of this spec, unless it is the value's length, which only a run knows.
    pub(super) fn fixed_by(self, spec: &Spec) -> Option<usize> {
        match (self, spec.kind) {
            (Self::Len, _) | (Self::Of(Axis::Rows), Kind::Dense) => None,
            (Self::Of(Axis::Cols), Kind::Dense) => Some(spec.row_len()),
            (Self::Of(axis), _) => Some(spec.shape[axis as usize] as usize),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Leaf {
    Port(Port),
    Numbered(usize),
    /// Of a closure that an op evaluates itself.
    Argument(usize),
}

/// What a branch computes. Each variant's comment lists its children.
#[derive(Clone)]
pub(super) enum What {
    Leaf(Leaf),
    Literal(Literal),
    /// Reported when the expression is added to a graph.
    Mistake(&'static str),
    /// Its arguments.
    Apply(Function),
    /// Arrays that must be equally large. It stands for that size, and their elements are not needed.
    Extent,
    /// An extent.
    Indices,
    /// The extent of a `Dense`.
    Coordinates(Axis),
    /// A scalar, and an extent.
    Fill,
    /// An extent, or a matrix.
    Size(Size),
    /// An array, the indices, the array's length, and perhaps a `Fits`.
    LookUp,
    /// The extents of a `Dense` and of an array that must have an element for each of its lines.
    Fits(Axis),
    /// Two arguments, and their extent. With an axis, it is the array of each line's total.
    Total(Total, Option<Axis>),
    /// Its operands. It gives the op's first result.
    Op(Op),
    /// A value, and where that fails. With a rule, also what is out of range there, and its limit.
    Checked(Check),
    /// An array that is waiting to be paired with a `Dense`.
    PerLine(Axis),
}

pub(crate) struct Branch {
    pub kind: Kind,
    pub dtype: DType,
    pub(super) what: What,
    pub(super) children: SmallVec<[Tree; 3]>,
    pub(super) has_checks: bool,
    pub(super) depth: u32,
}

/// Recursion would overflow the stack on a deep tree.
impl Drop for Branch {
    fn drop(&mut self) {
        while let Some(child) = self.children.pop() {
            if let Some(mut unshared) = Arc::into_inner(child.branch) {
                self.children.append(&mut unshared.children);
            }
        }
    }
}

#[derive(Clone)]
pub(crate) struct Tree {
    branch: Arc<Branch>,
    /// How deeply the user's operators nest in it.
    nesting: u32,
}

impl Tree {
    pub(super) fn new(what: What, kind: Kind, dtype: DType, children: impl IntoIterator<Item = Self>) -> Self {
        let children = SmallVec::<[Self; 3]>::from_iter(children);
        let depth = children.iter().map(|child| child.depth + 1).max().unwrap_or(0);
        let nesting = children.iter().map(|child| child.nesting).max().unwrap_or(0);
        let mistake = children.iter().find_map(|child| match child.what {
            What::Mistake(mistake) => Some(mistake),
            What::PerLine(_) => Some(UNPAIRED),
            _ => None,
        });
        if let Some(mistake) = mistake {
            return Self::new(What::Mistake(mistake), kind, dtype, []);
        }
        let has_checks = matches!(what, What::Checked(_)) || children.iter().any(|child| child.has_checks);
        Self { branch: Arc::new(Branch { kind, dtype, what, children, has_checks, depth }), nesting }
    }

    /// Counts this as the result of one more of the user's operators.
    pub(super) fn nested(self) -> Self {
        // A handle, a literal, or a cast that changes nothing has added no branch.
        let nesting = self.depth.min(self.nesting + 1);
        if nesting > MOST_NESTING {
            return Self::new(What::Mistake(TOO_DEEP), self.kind, self.dtype, []);
        }
        Self { nesting, ..self }
    }

    pub(super) fn leaf(leaf: Leaf, kind: Kind, dtype: DType) -> Self {
        Self::new(What::Leaf(leaf), kind, dtype, [])
    }

    pub(super) fn literal(literal: Literal) -> Self {
        Self::new(What::Literal(literal), Kind::Scalar, literal.dtype, [])
    }

    pub fn constant<T: Element>(value: T) -> Self {
        Self::literal(Literal::of(value))
    }

    pub fn of_bits(dtype: DType, bits: u64) -> Self {
        Self::literal(Literal::of_bits(dtype, bits))
    }

    /// The array that `op` makes of these operands.
    pub fn array_from(op: Op, dtype: DType, operands: impl IntoIterator<Item = Self>) -> Self {
        Self::new(What::Op(op), Kind::Array, dtype, operands)
    }

    pub fn literal_bits(&self) -> Option<u64> {
        if let What::Literal(literal) = self.what { Some(literal.bits()) } else { None }
    }

    /// Whether it needs the whole of its children, and is not computed element by element.
    pub(super) fn is_whole_op(&self) -> bool {
        matches!(self.what, What::Op(_) | What::Total(_, Some(_)))
    }

    pub fn is_scalar(&self) -> bool {
        self.kind == Kind::Scalar
    }

    /// Each distinct branch of these trees, after its children.
    pub(super) fn branches(roots: &[Self]) -> Vec<Self> {
        let mut seen = FxHashSet::default();
        let mut branches = Vec::new();
        let mut pending = Vec::from_iter(roots.iter().rev().map(|root| (root, false)));
        while let Some((tree, children_are_done)) = pending.pop() {
            if children_are_done {
                branches.push(tree.clone());
            } else if seen.insert(tree) {
                pending.push((tree, true));
                pending.extend(tree.children.iter().rev().map(|child| (child, false)));
            }
        }
        branches
    }

    /// The children that have an element for each of this array's. An array in memory has none.
    pub(super) fn aligned_children(&self) -> impl DoubleEndedIterator<Item = &Self> {
        let children = match self.what {
            What::Op(_) | What::Total(..) => &[],
            What::LookUp => &self.children[1..2],
            _ => &self.children[..],
        };
        children.iter().filter(|child| !child.is_scalar())
    }

    /// Makes a branch of these arguments. A `per_row` or `per_col` argument takes its shape from a `Dense` among them. If
    /// there is none, the result is itself `per_row` or `per_col`.
    fn paired(arguments: &[&Self], make: &dyn Fn(Kind, &[Self]) -> Self) -> Self {
        let axis_of = |tree: &Self| if let What::PerLine(axis) = tree.what { Some(axis) } else { None };
        let whole = arguments.iter().find(|tree| !tree.is_scalar() && axis_of(tree).is_none());
        let waiting = arguments.iter().find_map(|tree| axis_of(tree));
        let settled = arguments.iter().map(|&tree| match (axis_of(tree), whole) {
            (_, Some(dense)) => tree.settled_by(dense),
            (Some(axis), None) if waiting == Some(axis) => tree.waiting_array(),
            _ => tree.clone(),
        });
        let settled = SmallVec::<[_; 3]>::from_iter(settled);
        match (whole, waiting) {
            (None, Some(axis)) => make(Kind::Array, &settled).per_line(axis),
            _ => make(whole.map_or(Kind::Scalar, |tree| tree.kind), &settled),
        }
    }

    fn apply(function: Function, dtype: DType, arguments: &[&Self]) -> Self {
        Self::paired(arguments, &|kind, arguments| {
            let literal = |argument: &Self| Some((argument.dtype, argument.literal_bits()?));
            match arguments.iter().map(literal).collect::<Option<SmallVec<[_; 3]>>>() {
                Some(literals) => {
                    let literals = std::array::from_fn(|index| literals[index.min(literals.len() - 1)]);
                    Self::of_bits(dtype, function.of_literals([arguments[0].dtype, dtype], literals))
                }
                None => Self::new(What::Apply(function), kind, dtype, arguments.iter().cloned()),
            }
        })
    }

    pub fn mapped(&self, function: Function) -> Self {
        Self::apply(function, self.dtype, &[self])
    }

    /// Without any check.
    pub fn with(&self, function: Function, other: &Self) -> Self {
        Self::apply(function, if function.is_comparison() { DType::Bool } else { self.dtype }, &[self, other])
    }

    pub fn select(&self, if_true: &Self, if_false: &Self) -> Self {
        Self::apply(Function::Select, if_true.dtype, &[if_true, if_false, self])
    }

    /// Without any check: an integer wraps.
    pub fn converted(&self, dtype: DType) -> Self {
        if dtype == self.dtype { self.clone() } else { Self::apply(Function::Convert, dtype, &[self]) }
    }

    pub fn failing(&self, condition: &Self, fault: Fault) -> Self {
        self.checked(Check { fault, rule: None }, &[self, condition])
    }

    /// Fails where `condition` holds, and reports `value` and the `u32` scalar `limit`. The condition must be computed
    /// from that value, and from the limit unless it is a literal.
    pub fn out_of_range(&self, condition: &Self, rule: Rule, [value, limit]: [&Self; 2]) -> Self {
        self.checked(Check { fault: Fault::OutOfRange, rule: Some(rule) }, &[self, condition, value, limit])
    }

    fn checked(&self, check: Check, children: &[&Self]) -> Self {
        if children[1].literal_bits() == Some(0) {
            return self.clone();
        }
        Self::paired(children, &|kind, children| Self::new(What::Checked(check), kind, self.dtype, children.to_vec()))
    }

    pub(super) fn extent_of(arrays: &[&Self]) -> Self {
        Self::new(What::Extent, arrays[0].kind, arrays[0].dtype, arrays.iter().map(|&array| array.clone()))
    }

    pub fn indices(&self) -> Self {
        Self::new(What::Indices, self.kind, DType::U32, [Self::extent_of(&[self])])
    }

    /// A scalar at each of this array's places.
    pub fn filled_with(&self, value: Self) -> Self {
        Self::new(What::Fill, self.kind, value.dtype, [value, Self::extent_of(&[self])])
    }

    pub fn size(&self, size: Size) -> Self {
        let sized =
            if matches!(self.kind, Kind::Array | Kind::Dense) { Self::extent_of(&[self]) } else { self.clone() };
        Self::new(What::Size(size), Kind::Scalar, DType::U32, [sized])
    }

    /// The row or the column of each element of a `Dense`.
    pub(super) fn lines(&self, axis: Axis) -> Self {
        Self::new(What::Coordinates(axis), self.kind, DType::U32, [Self::extent_of(&[self])])
    }

    pub fn at(&self, indices: &Self) -> Self {
        let (found, len) = self.made_only_at(indices).unwrap_or_else(|| {
            let len = self.size(Size::Len);
            let found = Self::paired(&[indices], &|kind, indices| {
                Self::new(What::LookUp, kind, self.dtype, [self.clone(), indices[0].clone(), len.clone()])
            });
            (found, len)
        });
        found.out_of_range(&len.with(Function::AtMost, indices), Rule::Index, [indices, &len])
    }

    /// Those elements and the whole length, if its op can leave the other elements unmade.
    fn made_only_at(&self, indices: &Self) -> Option<(Self, Self)> {
        let (What::Op(op), [operand]) = (&self.what, &self.children[..]) else { return None };
        // As an op's operand, the indices would be checked even where a `select` takes its other side.
        let op = op.for_some_elements(operand.kind).filter(|_| indices.kind == Kind::Array && !indices.has_checks)?;
        Some((Self::array_from(op, self.dtype, [operand.clone(), indices.clone()]), operand.size(Size::Len)))
    }

    /// Broadcasts a `per_row` or `per_col` array to the shape of `dense`. Any other tree stays as it is.
    pub(super) fn settled_by(&self, dense: &Self) -> Self {
        if let What::PerLine(axis) = self.what { self.waiting_array().spread_over(dense, axis) } else { self.clone() }
    }

    pub fn per_line(&self, axis: Axis) -> Self {
        Self::new(What::PerLine(axis), Kind::Dense, self.dtype, [self.clone()])
    }

    /// Undoes [`Self::per_line`].
    fn waiting_array(&self) -> Self {
        Self { nesting: self.nesting, ..self.children[0].clone() }
    }

    fn spread_over(&self, dense: &Self, axis: Axis) -> Self {
        let fits =
            Self::new(What::Fits(axis), Kind::Scalar, DType::Bool, [dense, self].map(|of| Self::extent_of(&[of])));
        Self::new(What::LookUp, Kind::Dense, self.dtype, [self.clone(), dense.lines(axis), self.size(Size::Len), fits])
    }
}

impl Deref for Tree {
    type Target = Branch;

    fn deref(&self) -> &Branch {
        &self.branch
    }
}

impl PartialEq for Tree {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.branch, &other.branch)
    }
}

impl Eq for Tree {}

impl Hash for Tree {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.branch).hash(state);
    }
}

impl fmt::Debug for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expr<{:?}<{}>>", self.kind, self.dtype)
    }
}
