//! The typed expression, and what can become one.

use std::fmt;
use std::marker::PhantomData;

use super::tree::{Leaf, Tree};
use crate::data::{Data, Element, Wrapper};
use crate::graph::{Feed, Input, Node, Source};

/// Arithmetic on a graph's values that has yet to be added to it. [`Graph::eval`](crate::Graph::eval) does that, and
/// the whole of it is then one generated kernel, or one more for each total of a whole array that goes back into an array.
///
/// Rust's operators make one of [`Input`](crate::Input)s, [`Node`](crate::Node)s, literals and other expressions, and
/// the handles have the methods below too. It does not borrow the graph. To use one twice, clone it or pass `&expr`:
/// it is computed once.
///
/// ```
/// use sparsedag::{Array, Bound, Graph};
///
/// let mut graph = Graph::new();
/// let x = graph.input::<Array<f32>>("x", Bound::array(1000));
/// let powers = (x - x.max()).exp();
/// let softmax = graph.eval(&powers / powers.sum())?;
/// let clipped = graph.eval(x.gt(1.0).select(1.0, 0.5 * x))?;
/// # Ok::<(), sparsedag::Error>(())
/// ```
///
/// Arrays that meet must be equally long, or the run fails with [`Unmatched`](crate::Fault::Unmatched). Each operator
/// rounds as it would alone, and integers wrap. An integer divided by zero fails the run.
#[must_use = "an expression does nothing until `Graph::eval` or an op takes it"]
pub struct Expr<D>(pub(crate) Tree, PhantomData<fn() -> D>);

impl<D: Data> Expr<D> {
    /// A handle or a literal, as an expression.
    pub fn new(value: impl IntoExpr<Data = D>) -> Self {
        Self(value.into_tree(), PhantomData)
    }

    /// For an [`Op`](crate::Op) that takes an expression, the operand at this input port.
    pub fn port(port: usize) -> Self {
        Self::of(Tree::leaf(Leaf::Numbered(port), D::KIND, D::Element::DTYPE))
    }

    /// The result of one operator.
    pub(crate) fn of(tree: Tree) -> Self {
        Self(tree.nested(), PhantomData)
    }
}

impl<D> Clone for Expr<D> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<D> fmt::Debug for Expr<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An [`Expr`], a reference to one, or any [`Source`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of an expression",
    note = "use an `Input`, a `Node`, an `Expr` or a literal. For an `Output`, use the node that it was made from"
)]
#[expect(private_bounds, reason = "that seals it")]
pub trait IntoExpr: IntoTree {
    /// The container that it stands for.
    type Data: Data;
}

/// The untyped side of [`IntoExpr`].
pub(crate) trait IntoTree {
    fn into_tree(self) -> Tree;
}

impl<S: Source> IntoExpr for S {
    type Data = S::Data;
}

impl<D: Data> IntoExpr for Expr<D> {
    type Data = D;
}

impl<D: Data> IntoExpr for &Expr<D> {
    type Data = D;
}

impl<S: Source> IntoTree for S {
    fn into_tree(self) -> Tree {
        match self.feed() {
            Feed::Port(port) => Tree::leaf(Leaf::Port(port), S::Data::KIND, <S::Data as Data>::Element::DTYPE),
            Feed::Literal(literal) => Tree::literal(literal),
        }
    }
}

impl<D> IntoTree for Expr<D> {
    fn into_tree(self) -> Tree {
        self.0
    }
}

impl<D> IntoTree for &Expr<D> {
    fn into_tree(self) -> Tree {
        self.0.clone()
    }
}

/// The types that have an expression's methods.
pub(crate) trait HasTree {
    fn tree(&self) -> Tree;
}

impl<D: Data> HasTree for Input<D> {
    fn tree(&self) -> Tree {
        (*self).into_tree()
    }
}

impl<D: Data> HasTree for Node<D> {
    fn tree(&self) -> Tree {
        (*self).into_tree()
    }
}

impl<D> HasTree for Expr<D> {
    fn tree(&self) -> Tree {
        self.0.clone()
    }
}
