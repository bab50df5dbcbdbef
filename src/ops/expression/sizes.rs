//! A matrix's shape as two expressions, which the host works out before a run starts if it can.

use super::evaluate::Leaves;
use super::tree::What;
use super::{Axis, Function, Size, Tree};
use crate::data::Spec;
use crate::error::Cause;
use crate::graph::{Op, Ports};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Term {
    Number(u32),
    Dimension(usize, Axis),
    Apply(Function, usize, usize),
}

/// The number of rows or of columns, in terms of an op's operands.
pub(crate) struct Side {
    /// Computes it in a run.
    pub eval: Op,
    pub on_host: Option<HostSize>,
}

impl Side {
    /// Also returns the op's operands.
    pub fn of_handles(shape: &[Tree; 2]) -> ([Self; 2], Ports) {
        let (leaves, operands) = Leaves::of_handles(shape);
        (Self::both(shape, &leaves), operands)
    }

    pub fn numbered(shape: &[Tree; 2]) -> [Self; 2] {
        Self::both(shape, &Leaves::numbered(shape))
    }

    fn both(shape: &[Tree; 2], leaves: &Leaves) -> [Self; 2] {
        shape.each_ref().map(|side| Self { eval: leaves.eval(side), on_host: HostSize::new(side, leaves) })
    }
}

/// A size made of numbers and matrices' dimensions, which never grows as those shrink. Each term follows those it reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostSize(Vec<Term>);

impl HostSize {
    fn new(size: &Tree, leaves: &Leaves) -> Option<Self> {
        let mut scalars = Tree::branches(std::slice::from_ref(size));
        scalars.retain(|tree| tree.is_scalar());
        let place = |tree: &Tree| scalars.iter().position(|scalar| scalar == tree);
        let term = |tree: &Tree| match (&tree.what, &tree.children[..]) {
            (What::Literal(literal), _) => Some(Term::Number(literal.bits() as u32)),
            (&What::Size(Size::Of(axis)), [matrix]) => match matrix.what {
                What::Leaf(leaf) => Some(Term::Dimension(leaves.port(leaf).ok()?, axis)),
                _ => None,
            },
            (&What::Apply(function), [a, b]) if is_monotone(function, b) => {
                Some(Term::Apply(function, place(a)?, place(b)?))
            }
            _ => None,
        };
        scalars.iter().map(term).collect::<Option<_>>().map(Self)
    }

    /// The port and the axis, if it is just one matrix's dimension.
    pub fn as_dimension(&self) -> Option<(usize, Axis)> {
        if let [Term::Dimension(port, axis)] = self.0[..] { Some((port, axis)) } else { None }
    }

    /// Whether none of the dimensions that it reads is counted.
    pub fn is_known(&self, operands: &[Spec]) -> bool {
        !self.0.iter().any(|&term| matches!(term, Term::Dimension(port, axis) if operands[port].counted[axis as usize]))
    }

    pub fn of(&self, operands: &[Spec]) -> Result<u32, Cause> {
        let mut values = Vec::<u32>::with_capacity(self.0.len());
        for &term in &self.0 {
            let value = match term {
                Term::Number(number) => Some(number),
                Term::Dimension(port, axis) => {
                    operands[port].expect_sparse().map(|()| Some(operands[port].shape[axis as usize]))?
                }
                Term::Apply(Function::Add, a, b) => values[a].checked_add(values[b]),
                Term::Apply(Function::Sub, a, b) => values[a].checked_sub(values[b]),
                Term::Apply(Function::Mul, a, b) => values[a].checked_mul(values[b]),
                Term::Apply(Function::Div, a, b) => values[a].checked_div(values[b]),
                Term::Apply(Function::Min, a, b) => Some(values[a].min(values[b])),
                Term::Apply(_, a, b) => Some(values[a].max(values[b])),
            };
            values.push(value.ok_or_else(|| Cause::Invalid("its shape is below 0 or above 4294967295".into()))?);
        }
        Ok(values[values.len() - 1])
    }
}

fn is_monotone(function: Function, right: &Tree) -> bool {
    match function {
        Function::Add | Function::Mul | Function::Min | Function::Max => true,
        Function::Sub | Function::Div => right.literal_bits().is_some(),
        _ => false,
    }
}
