//! Typed references to a graph's values.

use std::fmt;
use std::marker::PhantomData;

use petgraph::graph::NodeIndex;

use crate::data::Data;

/// One result of one node of one graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Port {
    pub(crate) graph: u64,
    pub(crate) node: NodeIndex,
    pub(crate) index: usize,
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

/// What an op can read: an [`Input`] or a [`Node`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand of an op",
    note = "an operand is an `Input` or a `Node`. For an `Output`, use the node that it was made from",
    note = "for a number use `Graph::constant`, and for data use `Graph::input` and bind it to each run"
)]
#[expect(private_bounds, reason = "that seals it")]
pub trait Source: Copy + HasPort {
    /// The container that it stands for.
    type Data: Data;
}

/// The untyped side of [`Source`].
pub(crate) trait HasPort {
    fn port(self) -> Port;
}

impl<D: Data> Source for Input<D> {
    type Data = D;
}

impl<D: Data> Source for Node<D> {
    type Data = D;
}

impl<D> HasPort for Input<D> {
    fn port(self) -> Port {
        self.0
    }
}

impl<D> HasPort for Node<D> {
    fn port(self) -> Port {
        self.0
    }
}

impl<D> From<Input<D>> for Node<D> {
    /// For a list that holds both, or a variable that starts as an input and goes on as what ops make of it.
    fn from(input: Input<D>) -> Self {
        Self::new(input.0)
    }
}
