//! Applying an expression to the stored values of any container, sparse or not. Positions are shared, not copied.

use crate::data::{DType, Data, Element, Number};
use crate::ops::dense::Cast;
use crate::ops::expression::{Function, IntoExpr, Tree};
use crate::ops::support::prelude::*;
use crate::ops::support::{Valued, revalued};

/// A function of one real float. Each is computed in `f64` and then rounded, and follows IEEE 754 at 0 and below.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unary {
    /// |x|.
    Abs,
    /// √x.
    Sqrt,
    /// 1 ÷ x.
    Reciprocal,
    /// 1 ÷ √x.
    #[doc(alias = "rsqrt")]
    ReciprocalSqrt,
}

impl Graph {
    /// The same container with values of type `T`, as in `graph.cast::<i32, _>(indices)`.
    ///
    /// | To | Result | Fails the run |
    /// |---|---|---|
    /// | an integer | the value, without its fraction | NaN, or a value out of range |
    /// | a float | the nearest value, rounded once | a finite value that overflows, or an infinity as [`E4M3`](crate::E4M3) |
    /// | a complex type | each part as a float | the same |
    /// | `bool` | whether it differs from zero | nothing |
    ///
    /// Complex values cast only to complex types, and [`Key`](crate::Key)s not at all. Between the types that
    /// expressions hold, it is [`Expr::cast`](crate::Expr::cast) of the stored values.
    pub fn cast<T: Element, S: IntoExpr>(&mut self, source: S) -> Result<Node<<S::Data as Data>::Of<T>>> {
        self.apply(Op::cast(T::DTYPE), source)
    }

    /// Applies `function` to each stored value, which must be an `f16`, `bf16`, `f32` or `f64`.
    pub fn map<D: Valued<Element: Number>>(
        &mut self,
        operand: impl IntoExpr<Data = D>,
        function: Unary,
    ) -> Result<Node<D>> {
        self.apply(Op::map(function), operand)
    }
}

declare_ops! {
    cast(dtype: DType), arity 1 => Decomposition::of(dtype, cast);
    map(function: Unary), arity 1 => Decomposition::of(function, map);
}

fn cast(to: DType, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    if steps.spec(operands[0]).dtype.is_primitive() && to.is_primitive() {
        return map_values(steps, operands[0], |values| values.cast(to));
    }
    steps.push(Op::step(1, Cast { to, wraps: false }), operands)
}

fn map(function: Unary, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let spec = steps.spec(operands[0]);
    if !spec.dtype.is_float() {
        return Err(spec.mismatch("values of f16, bf16, f32 or f64").into());
    }
    revalued(spec)?;
    map_values(steps, operands[0], |x| match function {
        Unary::Abs => x.magnitude(),
        Unary::Sqrt => x.mapped(Function::Sqrt),
        Unary::Reciprocal => Tree::constant(1.0).converted(x.dtype).with(Function::Div, x),
        Unary::ReciprocalSqrt => x.mapped(Function::ReciprocalSqrt),
    })
}

fn map_values(steps: &mut Graph, container: Port, change: impl FnOnce(&Tree) -> Tree) -> Result<Ports> {
    let tree = steps.tree_of(container);
    if steps.spec(container).expect_matrix().is_err() {
        return Ok(smallvec![steps.port_of_tree(change(&tree))?]);
    }
    let values = steps.port_of_tree(change(&tree.entry_values()))?;
    steps.push(Op::with_values(), &[container, values])
}
