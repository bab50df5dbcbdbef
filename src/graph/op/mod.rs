//! A graph's node, and the roles that it can have.

mod operation;

use std::borrow::Cow;
use std::sync::Arc;

use petgraph::graph::NodeIndex;
use smallvec::{SmallVec, smallvec};

pub(crate) use self::operation::{CpuNode, CpuScratch, Generates, LiveForm, Operation, OwningNode, Resumable, Sizing};
use super::{Graph, Port};
use crate::data::{Bound, Data, Element, Kind, Literal, Spec, Value};
use crate::error::{Cause, Result};

pub(crate) type Specs = SmallVec<[Spec; 2]>;
pub(crate) type Ports = SmallVec<[Port; 2]>;
pub(crate) type Values = SmallVec<[Value; 2]>;

type AddSteps = dyn Fn(&mut Graph, &[Port]) -> Result<Ports> + Send + Sync;

/// An op that is one node in the user's graph, and is replaced by several simpler steps when compiled.
#[derive(Clone)]
pub(crate) struct Decomposition {
    pub(super) add_steps: Arc<AddSteps>,
    /// As [`Operation::dimensions`]. With `None`, each step is given a matrix of counted shape as it is.
    pub(super) dimensions: Option<&'static str>,
}

/// A loop or a branch. Its operands are its bodies' inputs, in order, and then its conditions.
#[derive(Debug)]
pub(crate) enum ControlOp {
    /// The body outputs the next values of its first inputs, and then whether to stop. The conditions are the limit on
    /// passes, and a flag that skips the loop.
    Repeat(Box<Graph>),
    /// The bodies for a true and for a false condition.
    Branch(Box<[Graph; 2]>),
}

/// A node of a [`Dag`](crate::Dag), for building one with petgraph and handing it to
/// [`Graph::from_dag`](crate::Graph::from_dag).
///
/// Each constructor matches the [`Graph`](crate::Graph) method of its name. That method's operands are the input ports,
/// in order, and its results are the output ports.
#[derive(Clone, Debug)]
pub struct Op {
    name: Cow<'static, str>,
    /// How many operands it takes.
    pub(crate) arity: usize,
    role: Role,
    /// The user's name for a node that is neither an input nor an output.
    given_name: Option<Arc<str>>,
    /// Whether it is a step that [prepares](Decomposition::preparing) an operand, which its label then names.
    pub(crate) prepares_operand: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Role {
    Input(Spec),
    /// An input that every run binds to this scalar.
    Constant(Value),
    /// A value that an enclosing graph supplies.
    Parameter(Spec),
    Output {
        on_host: bool,
    },
    /// Gives the variable of its first operand, an input, the value of its second.
    Update,
    Compute(Arc<dyn Operation>),
    Composite(Decomposition),
    Control(Arc<ControlOp>),
    /// Takes a matrix of counted shape apart, into the operands of the `Count` that made it.
    Uncount,
}

impl<O: Operation> From<O> for Role {
    fn from(operation: O) -> Self {
        Self::Compute(Arc::new(operation))
    }
}

impl From<Decomposition> for Role {
    fn from(decomposition: Decomposition) -> Self {
        Self::Composite(decomposition)
    }
}

/// Declares ops. Each line gives an [`Op`] constructor, whose name is also the op's, then the number of operands, and
/// then the [`Operation`] or [`Decomposition`] that does the work.
macro_rules! declare_ops {
    ($(
        $(#[$doc:meta])*
        $name:ident $(<$generic:ident: $bound:ident>)? ($($setting:ident: $ty:ty),*), arity $arity:expr => $work:expr;
    )*) => {
        impl Op {$(
            #[doc = concat!("See [`Graph::", stringify!($name), "`].")]
            $(#[$doc])*
            pub fn $name $(<$generic: $bound>)? ($($setting: $ty),*) -> Self {
                Self::new(stringify!($name), $arity, $work)
            }
        )*}
    };
}

pub(crate) use declare_ops;

impl Op {
    /// See [`Graph::input`](crate::Graph::input).
    pub fn input<D: Data>(name: &str, bound: Bound) -> Self {
        Self::input_like(name, Spec::new(D::KIND, D::Element::DTYPE, bound))
    }

    /// See [`Graph::constant`](crate::Graph::constant).
    pub fn constant<T: Element>(value: T) -> Self {
        Self::literal(Literal::of(value))
    }

    /// See [`Graph::output`](crate::Graph::output).
    pub fn output(name: &str) -> Self {
        Self::new(name.to_owned(), 1, Role::Output { on_host: false })
    }

    /// See [`Graph::host_output`](crate::Graph::host_output).
    pub fn host_output(name: &str) -> Self {
        Self::new(name.to_owned(), 1, Role::Output { on_host: true })
    }

    /// See [`Graph::update`](crate::Graph::update).
    pub fn update() -> Self {
        Self::new("update", 2, Role::Update)
    }

    /// See [`Graph::named`](crate::Graph::named).
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { given_name: Some(name.into()), ..self }
    }

    /// The name of an input or output, or else what the op does, such as `sort_pairs`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The body of a [`repeat`](Self::repeat), the two of a [`branch`](Self::branch), or none.
    pub fn bodies(&self) -> &[Graph] {
        if let Role::Control(control) = &self.role { control.bodies() } else { &[] }
    }

    pub(crate) fn new(name: impl Into<Cow<'static, str>>, arity: usize, role: impl Into<Role>) -> Self {
        Self { name: name.into(), arity, role: role.into(), given_name: None, prepares_operand: false }
    }

    /// A step of a decomposition needs no name of its own, since errors and traces name the user's node.
    pub(crate) fn step(arity: usize, role: impl Into<Role>) -> Self {
        Self::new("step", arity, role)
    }

    pub(crate) fn input_like(name: &str, spec: Spec) -> Self {
        Self::new(name.to_owned(), 0, Role::Input(spec))
    }

    pub(crate) fn literal(literal: Literal) -> Self {
        Self::new("constant", 0, Role::Constant(literal.to_scalar()))
    }

    pub(crate) fn parameter(spec: Spec) -> Self {
        Self::new("parameter", 0, Role::Parameter(spec))
    }

    pub(crate) fn role(&self) -> &Role {
        &self.role
    }

    pub(crate) fn for_some_elements(&self, operand: Kind) -> Option<Self> {
        if let Role::Compute(operation) = &self.role { operation.for_some_elements(operand) } else { None }
    }

    pub(crate) fn is_resumable(&self) -> bool {
        matches!(&self.role, Role::Compute(operation) if operation.as_resumable().is_some())
    }

    pub(crate) fn is_named(&self) -> bool {
        self.given_name.is_some()
    }

    /// What errors and traces call this op at this node.
    pub(crate) fn label(&self, node: NodeIndex) -> String {
        match (&self.role, &self.given_name) {
            (Role::Input(_) | Role::Output { .. }, _) => self.name.to_string(),
            (_, Some(name)) => name.to_string(),
            (_, None) => format!("{}#{}", self.name(), node.index()),
        }
    }

    pub(crate) fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        if let Some(decomposition) = self.expansion(inputs)? {
            return decomposition.infer(inputs);
        }
        match &self.role {
            Role::Input(spec) => spec.check_as_input().map(|()| smallvec![*spec]),
            Role::Constant(value) => value.spec().check_as_input().map(|()| smallvec![*value.spec()]),
            Role::Parameter(spec) => Ok(smallvec![*spec]),
            Role::Output { .. } => Ok(inputs.into()),
            Role::Update => inputs[1].expect(inputs[0].kind, inputs[0].dtype).map(|()| Specs::new()),
            Role::Compute(operation) => match inputs.iter().find(|input| input.kind == Kind::Prepared) {
                Some(prepared) if !operation.takes_prepared() => Err(prepared.mismatch("its `to_csr`")),
                _ => operation.checked_infer(inputs),
            },
            Role::Composite(_) => unreachable!("it has an expansion"),
            Role::Control(control) => control.infer(inputs),
            Role::Uncount => Ok(inputs[0].uncounted()),
        }
    }

    /// The steps that replace this op for these operands, if any do.
    pub(crate) fn expansion(&self, inputs: &[Spec]) -> Result<Option<Decomposition>, Cause> {
        Ok(self.padded(inputs)?.or_else(|| match &self.role {
            Role::Compute(operation) => operation.decomposition(inputs),
            Role::Composite(decomposition) => Some(decomposition.clone()),
            _ => None,
        }))
    }
}
