//! Typed references to a graph's values.

use std::fmt;
use std::marker::PhantomData;

use petgraph::graph::NodeIndex;

use crate::data::{Data, Element, Literal, Scalar};

/// One result of one node of one graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Port {
    pub(crate) graph: u64,
    pub(crate) node: NodeIndex,
    pub(crate) index: usize,
}

impl Port {
    /// Another result of the same node.
    pub(crate) fn sibling(self, index: usize) -> Self {
        Self { index, ..self }
    }
}

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        pub struct $name<D>(pub(crate) Port, PhantomData<fn() -> D>);

        impl<D> $name<D> {
            pub(crate) fn new(port: Port) -> Self {
                Self(port, PhantomData)
            }

            /// Its node in [`Graph::dag`](crate::Graph::dag).
            pub fn index(self) -> NodeIndex {
                self.0.node
            }
        }

        impl<D> Clone for $name<D> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<D> Copy for $name<D> {}

        impl<D> fmt::Debug for $name<D> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.0.node.index()).field(&self.0.index).finish()
            }
        }
    )*};
}

handles! {
    /// An input of a graph: an operand for ops, and what [`Run::bind`](crate::Run::bind) takes.
    Input;
    /// A value that an op makes, for other ops or [`Graph::output`](crate::Graph::output) to take.
    Node;
    /// An output of a graph: what [`Outputs::get`](crate::Outputs::get) takes.
    Output;
}

/// What an op can read: an [`Input`], a [`Node`], or a plain value such as `0.85`, which stands for a [`Scalar`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand of this op",
    note = "an operand is an `Input`, a `Node` or a literal. For an `Output`, use the node that it was made from",
    note = "for data, use `Graph::input` and bind it to each run"
)]
#[expect(private_bounds, reason = "that seals it")]
pub trait Source: Copy + Feeds {
    /// The container that it stands for.
    type Data: Data;
}

/// A [`Source`] without its type.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Feed {
    Port(Port),
    Literal(Literal),
}

pub(crate) trait Feeds {
    fn feed(self) -> Feed;
}

impl<D: Data> Source for Input<D> {
    type Data = D;
}

impl<D: Data> Source for Node<D> {
    type Data = D;
}

#[diagnostic::do_not_recommend]
impl<T: Element> Source for T {
    type Data = Scalar<T>;
}

impl<D> Feeds for Input<D> {
    fn feed(self) -> Feed {
        Feed::Port(self.0)
    }
}

impl<D> Feeds for Node<D> {
    fn feed(self) -> Feed {
        Feed::Port(self.0)
    }
}

impl<T: Element> Feeds for T {
    fn feed(self) -> Feed {
        Feed::Literal(Literal::of(self))
    }
}

impl<D> From<Input<D>> for Node<D> {
    /// For a list that holds both, or a variable that starts as an input and goes on as what ops make of it.
    fn from(input: Input<D>) -> Self {
        Self::new(input.0)
    }
}
