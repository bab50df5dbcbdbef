//! A graph's node, and the contract that every op fulfils.

use std::any::{Any, TypeId};
use std::fmt::Debug;
use std::sync::Arc;

use petgraph::graph::NodeIndex;
use smallvec::{SmallVec, smallvec};

use crate::data::{Bound, Column, DType, Data, Element, Scalar, Spec, Value, Wrapper};
use crate::error::{Cause, Error, catch_panic};
use crate::launch::Lowering;

pub(crate) type Specs = SmallVec<[Spec; 2]>;
pub(crate) type Values = SmallVec<[Value; 2]>;

/// An op's type and settings. Two types can print alike, so the text alone would not do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct OpKey(TypeId, String);

/// One kind of computation, described for every backend.
pub(crate) trait Operation: Any + Debug + Send + Sync {
    fn name(&self) -> &str;

    /// How many operands it takes.
    fn arity(&self) -> usize;

    /// Checks the operands' types, and gives the results' types and capacities.
    ///
    /// It runs on bounds when a graph is built, and again on each run's sizes. Smaller operands never give larger
    /// results.
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause>;

    /// Describes the kernels to launch. Sizes may change those, but not which results share an operand's memory.
    fn lower(&self, node: &mut Lowering<'_>);

    /// Gives the same bits as the kernels, and the same first bad entry.
    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause>;

    /// Nodes with equal keys and equal operands are computed once. `None` is equal to nothing.
    fn key(&self) -> Option<OpKey> {
        Some(OpKey(TypeId::of::<Self>(), format!("{self:?}")))
    }

    /// For an op that does the work of several nodes, the error of the one that this failure belongs to.
    fn error_of_part(&self, _cause: &Cause) -> Option<Error> {
        None
    }

    /// Whether its CPU code is this crate's, so that its time follows its sizes and it never blocks.
    fn is_built_in(&self) -> bool {
        true
    }

    /// Whether it takes an input's capacity for its length. Otherwise runs of nearby sizes are lowered alike.
    fn needs_exact_sizes(&self) -> bool {
        false
    }

    /// An op to put in front of this one, if its kernels cannot take these operands as they are.
    fn prerequisite(&self, _inputs: &[Spec]) -> Option<Prerequisite> {
        None
    }
}

impl dyn Operation {
    pub fn checked_infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let specs = catch_panic(|| self.infer(inputs)).map_err(Cause::Panicked)??;
        specs.iter().try_for_each(Spec::check_size)?;
        Ok(specs)
    }

    /// Infers again for other sizes. The rest of the graph was built on `declared`, and a user's op may stray from it.
    pub fn infer_again(&self, inputs: &[Spec], declared: &[DType]) -> Result<Specs, Cause> {
        let specs = self.checked_infer(inputs)?;
        let found = || specs.iter().map(|spec| spec.dtype);
        if found().eq(declared.iter().copied()) {
            return Ok(specs);
        }
        let found = Vec::from_iter(found());
        Err(Cause::Invalid(format!("its results were {declared:?} when it was added, and are now {found:?}")))
    }
}

/// An op that reads a node's operands from `first_port` on, and whose results replace them.
pub(crate) struct Prerequisite {
    pub operation: Arc<dyn Operation>,
    pub first_port: usize,
}

/// A node in one run on the CPU.
pub(crate) struct CpuNode<'a> {
    pub inputs: &'a [Value],
    /// What `infer` was given for this run, which includes what is proved about order.
    pub input_specs: &'a [Spec],
    pub output_specs: &'a [Spec],
}

impl CpuNode<'_> {
    /// The elements of an array operand, or the values of a matrix.
    pub fn column(&self, port: usize) -> &Column {
        self.inputs[port].values()
    }

    /// Deals `columns` out to the results, each taking as many as it has parts.
    pub fn results(&self, columns: impl IntoIterator<Item = Column>) -> Result<Values, Cause> {
        let mut columns = columns.into_iter();
        let result = |spec: &Spec| Value::from_columns(*spec, columns.by_ref().take(spec.parts().len()));
        Ok(self.output_specs.iter().map(result).collect())
    }
}

/// A node of a [`Dag`](crate::Dag), for building one with petgraph and handing it to
/// [`Graph::from_dag`](crate::Graph::from_dag).
///
/// Each constructor matches the [`Graph`](crate::Graph) method of its name. That method's operands are the input ports,
/// in order, and its results are the output ports.
#[derive(Clone, Debug)]
pub struct Op(Role);

#[derive(Clone, Debug)]
pub(crate) enum Role {
    Input(String, Spec),
    /// An input that every run binds to this scalar.
    Constant(Value),
    Output(String),
    Compute(Arc<dyn Operation>),
}

impl Op {
    /// See [`Graph::input`](crate::Graph::input).
    pub fn input<D: Data>(name: &str, bound: Bound) -> Self {
        Self::input_like(name, Spec::new(D::KIND, D::Element::DTYPE, bound))
    }

    /// See [`Graph::constant`](crate::Graph::constant).
    pub fn constant<T: Element>(value: T) -> Self {
        Self(Role::Constant(Scalar::new(value).into_value()))
    }

    /// See [`Graph::output`](crate::Graph::output).
    pub fn output(name: &str) -> Self {
        Self(Role::Output(name.into()))
    }

    /// The name of an input or output, or else what the op does, such as `sort_pairs`.
    pub fn name(&self) -> &str {
        match &self.0 {
            Role::Input(name, _) | Role::Output(name) => name,
            Role::Constant(_) => "constant",
            Role::Compute(operation) => operation.name(),
        }
    }

    pub(crate) fn input_like(name: &str, spec: Spec) -> Self {
        Self(Role::Input(name.into(), spec))
    }

    pub(crate) fn new(operation: impl Operation) -> Self {
        Self(Role::Compute(Arc::new(operation)))
    }

    pub(crate) fn role(&self) -> &Role {
        &self.0
    }

    pub(crate) fn constant_value(&self) -> Option<&Value> {
        if let Role::Constant(value) = &self.0 { Some(value) } else { None }
    }

    /// What errors and traces call this op at this node.
    pub(crate) fn label(&self, node: NodeIndex) -> String {
        match &self.0 {
            Role::Input(name, _) | Role::Output(name) => name.clone(),
            _ => format!("{}#{}", self.name(), node.index()),
        }
    }

    pub(crate) fn arity(&self) -> usize {
        match &self.0 {
            Role::Input(..) | Role::Constant(_) => 0,
            Role::Output(_) => 1,
            Role::Compute(operation) => operation.arity(),
        }
    }

    pub(crate) fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        match &self.0 {
            Role::Input(_, spec) => spec.check_as_input().map(|()| smallvec![*spec]),
            Role::Constant(value) => value.spec().check_as_input().map(|()| smallvec![*value.spec()]),
            Role::Output(_) => Ok(inputs.into()),
            Role::Compute(operation) => operation.checked_infer(inputs),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Prints the same whatever `N` is.
    #[derive(Debug)]
    struct Namesake<const N: usize>;

    impl<const N: usize> Operation for Namesake<N> {
        fn name(&self) -> &str {
            "namesake"
        }

        fn arity(&self) -> usize {
            0
        }

        fn infer(&self, _: &[Spec]) -> Result<Specs, Cause> {
            Ok(Specs::new())
        }

        fn lower(&self, _: &mut Lowering<'_>) {}

        fn run_on_cpu(&self, _: &CpuNode<'_>) -> Result<Values, Cause> {
            Ok(Values::new())
        }
    }

    #[test]
    fn ops_that_print_alike_are_not_taken_for_equal() {
        assert_eq!(Namesake::<1>.key(), Namesake::<1>.key());
        assert_ne!(Namesake::<1>.key(), Namesake::<2>.key());
    }
}
