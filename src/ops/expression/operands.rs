//! Passing handles, literals and expressions to an op, and taking its results, alone or in tuples.

use std::ops::Range;
use std::slice::Iter;

use super::tree::{Leaf, What};
use super::{IntoExpr, Tree};
use crate::data::{Data, Value};
use crate::error::Result;
use crate::graph::{Graph, Input, Node, Op, Output, Port, Ports};

impl Graph {
    /// Declares a result that each run delivers. A graph needs at least one.
    pub fn output<S: IntoExpr>(&mut self, name: &str, source: S) -> Result<Output<S::Data>> {
        self.apply(Op::output(name), source).map(Output::new)
    }

    /// The same for a result that always goes to the host, while the others stay where the run leaves them. A small one
    /// arrives within the run's own submission, unless it is an array or a matrix that a loop carried.
    /// [`Outputs::host`](crate::Outputs::host) reads it, and [`Outputs::scalar`](crate::Outputs::scalar) a single value.
    pub fn host_output<S: IntoExpr>(&mut self, name: &str, source: S) -> Result<Output<S::Data>> {
        self.apply(Op::host_output(name), source).map(Output::new)
    }

    /// Declares that each run gives `input` a new value. Runs must bind a [`Variable`](crate::Variable) there, which takes
    /// that value if the run succeeds and otherwise stays as it was. The graph's other ops read the old value. A value that
    /// passes the input's bound fails the run with [`BeyondCapacity`](crate::Fault::BeyondCapacity).
    ///
    /// If `value` is a [`scatter`](Self::scatter) or a [`scatter_rows`](Self::scatter_rows) into `input`, and nothing else
    /// reads it, the variable is written in place. [Variables](crate::manual::variables) has the details.
    #[doc(alias("assign", "store"))]
    pub fn update<D: Data>(&mut self, input: Input<D>, value: impl IntoExpr<Data = D>) -> Result<()> {
        self.apply(Op::update(), (input, value))
    }

    /// Adds an op, after a node for each operand that is more than a handle.
    pub(crate) fn apply<R: FromParts<Port>>(&mut self, op: Op, operands: impl IntoTrees) -> Result<R> {
        let results = self.apply_to(op, operands.into_trees())?;
        Ok(R::take(&mut results.into_iter()))
    }

    fn apply_to(&mut self, op: Op, operands: Vec<Tree>) -> Result<Ports> {
        self.check()?;
        self.all_or_nothing(|graph| {
            let ports = operands.into_iter().map(|tree| match tree.what {
                // The op checks a handle itself, so that the error for another graph's names the op.
                What::Leaf(Leaf::Port(port)) => Ok(graph.captured(port)),
                _ => graph.port_of_tree(tree),
            });
            let ports = ports.collect::<Result<Ports>>()?;
            graph.push(op, &ports)
        })
    }
}

/// What a loop carries, or a branch or a [`call`](crate::Executor::call) gives: an [`IntoExpr`], such as a handle of any
/// container, or a tuple of up to eight `State`s. A loop or a branch also takes a `Vec` of them, and 24 values in all.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be carried by a loop, or returned by a branch or a call",
    note = "use a handle, an `Expr` or a literal, or a tuple or a `Vec` of those"
)]
#[expect(private_bounds, reason = "that seals it")]
pub trait State: IntoTrees {
    /// The same, with a [`Node`] in each place.
    type Nodes: State<Nodes = Self::Nodes> + Clone + Nested;
    /// The same, with a container in each place.
    type Containers;
}

impl<E: IntoExpr> State for E {
    type Nodes = Node<E::Data>;
    type Containers = E::Data;
}

impl<S: State> State for Vec<S> {
    type Nodes = Vec<S::Nodes>;
    type Containers = Vec<S::Containers>;
}

/// Nodes in tuples and `Vec`s.
pub(crate) trait Nested {
    /// Undoes [`IntoTrees::flatten`], with a port for each tree.
    fn unflatten(lengths: &mut Iter<'_, usize>, ports: &mut Iter<'_, Port>) -> Self;
}

impl<D> Nested for Node<D> {
    fn unflatten(_: &mut Iter<'_, usize>, ports: &mut Iter<'_, Port>) -> Self {
        Self::take(&mut ports.copied())
    }
}

impl<N: Nested> Nested for Vec<N> {
    fn unflatten(lengths: &mut Iter<'_, usize>, ports: &mut Iter<'_, Port>) -> Self {
        let len = *lengths.next().expect("there is a length for each `Vec`");
        (0..len).map(|_| N::unflatten(lengths, ports)).collect()
    }
}

/// Any number of operands.
pub(crate) trait IntoTrees: Sized {
    fn add_to(self, trees: &mut Vec<Tree>);

    fn into_trees(self) -> Vec<Tree> {
        let mut trees = Vec::new();
        self.add_to(&mut trees);
        trees
    }

    fn add_lengths(&self, _lengths: &mut Vec<usize>) {}

    /// The length of each `Vec` in it, and its trees.
    fn flatten(self) -> (Vec<usize>, Vec<Tree>) {
        let mut lengths = Vec::new();
        self.add_lengths(&mut lengths);
        (lengths, self.into_trees())
    }
}

impl<E: IntoTrees> IntoTrees for Vec<E> {
    fn add_to(self, trees: &mut Vec<Tree>) {
        self.into_iter().for_each(|operand| operand.add_to(trees));
    }

    fn add_lengths(&self, lengths: &mut Vec<usize>) {
        lengths.push(self.len());
        self.iter().for_each(|operand| operand.add_lengths(lengths));
    }
}

impl IntoTrees for Tree {
    fn add_to(self, trees: &mut Vec<Tree>) {
        trees.push(self);
    }
}

impl<E: IntoExpr> IntoTrees for E {
    fn add_to(self, trees: &mut Vec<Tree>) {
        trees.push(self.into_tree());
    }
}

impl<E: IntoTrees> IntoTrees for Range<E> {
    fn add_to(self, trees: &mut Vec<Tree>) {
        (self.start, self.end).add_to(trees);
    }
}

impl<E: IntoTrees + Clone> IntoTrees for &[E] {
    fn add_to(self, trees: &mut Vec<Tree>) {
        self.iter().for_each(|operand| operand.clone().add_to(trees));
    }
}

/// Typed results, made from a list of ports or of values.
pub(crate) trait FromParts<P> {
    fn take(parts: &mut dyn Iterator<Item = P>) -> Self;
}

impl FromParts<Self> for Port {
    fn take(ports: &mut dyn Iterator<Item = Self>) -> Self {
        ports.next().expect("there is a port for each result")
    }
}

impl<D> FromParts<Port> for Node<D> {
    fn take(ports: &mut dyn Iterator<Item = Port>) -> Self {
        Self::new(Port::take(ports))
    }
}

impl<D: Data> FromParts<Value> for D {
    fn take(values: &mut dyn Iterator<Item = Value>) -> Self {
        Self::wrap(values.next().expect("there is a value for each result"))
    }
}

impl<P> FromParts<P> for () {
    fn take(_: &mut dyn Iterator<Item = P>) {}
}

/// Invokes a macro for each length of tuple, with the type and the index of each field.
macro_rules! for_each_tuple {
    ($implement:ident) => {
        $implement!(A 0);
        $implement!(A 0, B 1);
        $implement!(A 0, B 1, C 2);
        $implement!(A 0, B 1, C 2, D 3);
        $implement!(A 0, B 1, C 2, D 3, E 4);
        $implement!(A 0, B 1, C 2, D 3, E 4, F 5);
        $implement!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
        $implement!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
    };
}

pub(crate) use for_each_tuple;

macro_rules! tuple {
    ($($name:ident $field:tt),*) => {
        impl<$($name: State),*> State for ($($name,)*) {
            type Nodes = ($($name::Nodes,)*);
            type Containers = ($($name::Containers,)*);
        }

        impl<$($name: IntoTrees),*> IntoTrees for ($($name,)*) {
            fn add_to(self, trees: &mut Vec<Tree>) {
                $(self.$field.add_to(trees);)*
            }

            fn add_lengths(&self, lengths: &mut Vec<usize>) {
                $(self.$field.add_lengths(lengths);)*
            }
        }

        impl<$($name: Nested),*> Nested for ($($name,)*) {
            fn unflatten(lengths: &mut Iter<'_, usize>, ports: &mut Iter<'_, Port>) -> Self {
                ($($name::unflatten(lengths, ports),)*)
            }
        }

        impl<P, $($name: FromParts<P>),*> FromParts<P> for ($($name,)*) {
            fn take(parts: &mut dyn Iterator<Item = P>) -> Self {
                ($($name::take(parts),)*)
            }
        }
    };
}

for_each_tuple!(tuple);
