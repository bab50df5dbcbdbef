//! A matrix's shape as an expression that the host can work out before a run starts.

use super::evaluate::Leaves;
use super::tree::What;
use super::{Axis, Function, Size, Tree};
use crate::data::Spec;
use crate::error::Cause;
use crate::graph::Ports;

const NOT_KNOWN: &str = "a shape must be known before a run starts: make it of numbers and other matrices' \
    `row_count` and `col_count`, by `+`, `*`, `minimum`, `maximum`, and `-` or `/` with a number on the right";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Term {
    Number(u32),
    Dimension(usize, Axis),
    Apply(Function, usize, usize),
}

/// It never grows as the operands' shapes shrink.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostShape {
    pub arity: usize,
    /// Each after those that it reads, and which of them are the rows and the columns.
    terms: Result<(Vec<Term>, [usize; 2]), &'static str>,
}

impl HostShape {
    /// Also returns the op's operands.
    pub fn of_handles(shape: &[Tree; 2]) -> (Self, Ports) {
        let (leaves, operands) = Leaves::of_handles(shape);
        (Self::new(shape, &leaves), operands)
    }

    pub fn numbered(shape: &[Tree; 2]) -> Self {
        Self::new(shape, &Leaves::numbered(shape))
    }

    fn new(shape: &[Tree; 2], leaves: &Leaves) -> Self {
        Self { arity: leaves.arity, terms: Self::terms_of(shape, leaves) }
    }

    fn terms_of(shape: &[Tree; 2], leaves: &Leaves) -> Result<(Vec<Term>, [usize; 2]), &'static str> {
        let mut scalars = Tree::branches(shape);
        scalars.retain(|tree| tree.is_scalar());
        let place = |tree: &Tree| scalars.iter().position(|scalar| scalar == tree).expect("a branch of the shape");
        let term = |tree: &Tree| match (&tree.what, &tree.children[..]) {
            (What::Literal(literal), _) => Ok(Term::Number(literal.bits() as u32)),
            (&What::Size(Size::Of(axis)), [matrix]) => match matrix.what {
                What::Leaf(leaf) => Ok(Term::Dimension(leaves.port(leaf)?, axis)),
                _ => Err(NOT_KNOWN),
            },
            (&What::Apply(function), [a, b]) if is_monotone(function, b) => {
                Ok(Term::Apply(function, place(a), place(b)))
            }
            _ => Err(NOT_KNOWN),
        };
        Ok((scalars.iter().map(term).collect::<Result<_, _>>()?, shape.each_ref().map(place)))
    }

    pub fn of(&self, operands: &[Spec]) -> Result<(u32, u32), Cause> {
        let (terms, [rows, cols]) = self.terms.as_ref().map_err(|&mistake| Cause::Invalid(mistake.into()))?;
        let mut values = Vec::<u32>::with_capacity(terms.len());
        for &term in terms {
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
        Ok((values[*rows], values[*cols]))
    }
}

fn is_monotone(function: Function, right: &Tree) -> bool {
    match function {
        Function::Add | Function::Mul | Function::Min | Function::Max => true,
        Function::Sub | Function::Div => right.literal_bits().is_some(),
        _ => false,
    }
}
