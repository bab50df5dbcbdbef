//! Your own kernels as ops. They are scheduled, planned and replayed like the built-in ones.
//!
//! A custom op takes arrays and scalars, and makes arrays. Its kernels are ordinary CUDA: each array is a pointer, and
//! each length a pointer to a `u32`, because lengths are known only on the device.
//! [`keys`](Graph::keys), [`values`](Graph::values), [`coordinates`](Graph::coordinates) and [`coo`](Graph::coo) lead
//! from matrices to arrays and back. The `custom_op` example is a whole one.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

pub use crate::data::Column;
use crate::data::{Array, DType, Element, Kind, Scalar};
use crate::error::Error;
use crate::graph::Feed;
use crate::kernels::{self, ExposeArgs};
use crate::launch::{self, Arguments, Image, Kernel};
use crate::ops::support::prelude::*;

/// An op defined outside this crate.
///
/// # Safety
/// Nothing checks a kernel. For any operands that [`results`](Self::results) accepts, whatever their elements, each
/// kernel that [`launch`](Self::launch) names must:
///
/// - come from a valid module, and take the arguments that it is given;
/// - write only its results and scratch space, within their capacities, and read only those and its operands;
/// - leave every element within a result's length initialised to a valid value, and that length within its capacity.
///
/// That holds in a run that has already failed too, where any operand may be empty and a scalar may hold any bits.
///
/// A kernel that traps takes the whole process's use of the device with it.
#[allow(unsafe_code, reason = "declaring an obligation needs no proof")]
pub unsafe trait CustomOp: Send + Sync + 'static {
    /// What errors and traces call it.
    fn name(&self) -> &str;

    /// How many operands it takes.
    fn arity(&self) -> usize;

    /// Checks the operands' types, and gives each result's type and capacity.
    ///
    /// It is called with the bounds when the graph is built, and again with each run's sizes.
    fn results(&self, operands: &[Capacity]) -> Result<Vec<Capacity>, Cause>;

    /// Takes each result from `node`, and names the kernels that fill them. It launches nothing itself.
    fn launch(&self, node: &mut Launcher<'_>);

    /// The same work on the CPU, with a scalar as a column of one element. Without it, runs there fail.
    fn run_on_cpu(&self, operands: &[Column]) -> Result<Vec<Column>, Cause> {
        let _ = operands;
        Err(Cause::Invalid("it has no CPU implementation".into()))
    }
}

/// An array's type, and the most elements that it can have. A scalar has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capacity {
    /// The element type.
    pub dtype: DType,
    /// The most elements.
    pub elements: usize,
}

impl Capacity {
    /// Room for this many `T`s.
    pub fn of<T: Element>(elements: usize) -> Self {
        Self { dtype: T::DTYPE, elements }
    }

    /// Checks that the elements are `T`s.
    pub fn expect<T: Element>(self) -> Result<(), Cause> {
        Spec::array(self.dtype, self.elements).expect(Kind::Array, T::DTYPE)
    }
}

/// An array on the device.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DeviceArray {
    /// A pointer to its elements, aligned to 16 bytes.
    pub data: Argument,
    /// A pointer to its length, a `u32`. An operand's is zero if a node that it comes from has failed.
    pub len: Argument,
    /// The most elements that it can have in this run, for sizing a grid.
    pub capacity: usize,
}

/// One of a kernel's arguments: a pointer from a [`Launcher`], or a number.
#[derive(Clone, Copy, Debug)]
pub struct Argument(Passed);

#[derive(Clone, Copy, Debug)]
enum Passed {
    Pointer(Pointer),
    Narrow(u32),
    Wide(u64),
}

macro_rules! numbers {
    ($($ty:ty => $width:ident),*) => {$(
        impl From<$ty> for Argument {
            fn from(number: $ty) -> Self {
                Self(Passed::$width(bytemuck::cast(number)))
            }
        }
    )*};
}

numbers!(u32 => Narrow, i32 => Narrow, f32 => Narrow, u64 => Wide, i64 => Wide, f64 => Wide);

/// A kernel, and the shape of its one-dimensional grid.
#[derive(Clone, Copy)]
#[must_use]
pub struct Launch {
    module: Image,
    name: &'static str,
    grid: Grid,
}

impl Launch {
    /// The `extern "C"` kernel `name` in `module`, which is PTX, a cubin or a fatbin. The module is loaded when it is
    /// first run, and stays loaded. At least one block runs.
    pub fn new(module: &'static [u8], name: &'static str, blocks: usize, threads: u32) -> Self {
        Self { module: Image(module), name, grid: Grid::new(blocks, threads) }
    }

    /// Gives each block this much dynamic shared memory.
    pub fn shared_bytes(self, bytes: usize) -> Self {
        Self { grid: self.grid.with_shared(bytes), ..self }
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").field("name", &self.name).field("grid", &self.grid).finish()
    }
}

/// One custom node, as it is planned for one run's sizes.
pub struct Launcher<'a> {
    node: Lowering<'a>,
    operands: Vec<(Pointer, Length)>,
}

fn device_array(data: Pointer, len: Length, capacity: usize) -> DeviceArray {
    let len = len.counted_word();
    DeviceArray { data: Argument(Passed::Pointer(data)), len: Argument(Passed::Pointer(len)), capacity }
}

impl Launcher<'_> {
    /// The operand at this port.
    pub fn operand(&self, port: usize) -> DeviceArray {
        let (data, len) = self.operands[port];
        device_array(data, len, self.node.inputs[port].spec.capacity)
    }

    /// The next result, whose length a kernel must write. It is zero until then.
    pub fn result(&mut self) -> DeviceArray {
        let len = self.node.counted_length();
        self.result_of(len)
    }

    /// The next result, which is as long as the operand at this port.
    pub fn result_as_long_as(&mut self, port: usize) -> DeviceArray {
        self.result_of(self.operands[port].1)
    }

    fn result_of(&mut self, len: Length) -> DeviceArray {
        let result = self.node.allocate(len);
        device_array(result.values(), len, result.spec.capacity)
    }

    /// A pointer to uninitialised memory that this node's kernels share.
    pub fn scratch(&mut self, bytes: usize) -> Argument {
        Argument(Passed::Pointer(self.node.scratch(bytes)))
    }

    /// Adds a kernel, to run after this node's earlier ones.
    pub fn launch(&mut self, launch: Launch, arguments: &[Argument]) {
        let mut passed = Arguments::default();
        for Argument(argument) in arguments {
            match argument {
                Passed::Pointer(pointer) => passed.push(pointer),
                Passed::Narrow(bits) => passed.push(bits),
                Passed::Wide(bits) => passed.push(bits),
            }
        }
        let Launch { module, name, grid } = launch;
        self.node.push(launch::Launch::of_any(Kernel::Users(module, name), grid, passed.padded()));
    }
}

impl fmt::Debug for Launcher<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launcher").finish_non_exhaustive()
    }
}

/// An [`Array`] or a [`Scalar`] of any type, to pass to a custom op. For an expression, [`Graph::eval`] it first.
#[derive(Clone, Copy, Debug)]
pub struct Operand(Feed);

impl Operand {
    /// An array.
    pub fn array<T: Element>(array: impl Source<Data = Array<T>>) -> Self {
        Self(array.feed())
    }

    /// A scalar.
    pub fn scalar<T: Element>(scalar: impl Source<Data = Scalar<T>>) -> Self {
        Self(scalar.feed())
    }
}

/// The results of a custom node.
#[derive(Clone, Debug)]
pub struct Results {
    label: String,
    ports: Vec<(Port, Spec)>,
}

impl Results {
    /// The result at this port, which must hold `T`s.
    pub fn get<T: Element>(&self, port: usize) -> Result<Node<Array<T>>> {
        let found = self.ports.get(port).ok_or(Cause::NoSuchOutputPort(port));
        let checked = found.and_then(|(port, spec)| spec.expect(Kind::Array, T::DTYPE).map(|()| Node::new(*port)));
        checked.map_err(|cause| Error::at(&self.label, cause))
    }
}

impl Graph {
    /// Adds an op of your own. Two such nodes are never taken for equal, but one that no output needs is dropped.
    pub fn custom(&mut self, op: impl CustomOp, operands: &[Operand]) -> Result<Results> {
        let op = Op::custom(op);
        let constants = operands.iter().filter(|operand| matches!(operand.0, Feed::Literal(_))).count();
        let label = op.label(petgraph::graph::NodeIndex::new(self.dag().node_count() + constants));
        match operands.len().cmp(&op.arity) {
            Ordering::Less => Err(Error::at(label, Cause::MissingPort(operands.len()))),
            Ordering::Greater => Err(Error::at(label, Cause::NoSuchInputPort(op.arity))),
            Ordering::Equal => self.all_or_nothing(|graph| {
                let ports = operands.iter().map(|operand| match operand.0 {
                    Feed::Port(port) => Ok(graph.captured(port)),
                    Feed::Literal(literal) => graph.step_by(Op::literal(literal), &[]),
                });
                let ports = ports.collect::<Result<Ports>>()?;
                let results = graph.push(op, &ports)?;
                Ok(Results { label, ports: results.iter().map(|&port| (port, graph.spec(port))).collect() })
            }),
        }
    }
}

impl Op {
    /// See [`Graph::custom`].
    pub fn custom(op: impl CustomOp) -> Self {
        Self::new(op.name().to_owned(), op.arity(), Custom(Box::new(op)))
    }
}

struct Custom(Box<dyn CustomOp>);

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Custom").field(&self.0.name()).finish()
    }
}

/// A user's settings cannot be compared, so an op equals only itself.
impl PartialEq for Custom {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Custom {}

impl Hash for Custom {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl Operation for Custom {
    fn is_built_in(&self) -> bool {
        false
    }

    fn needs_exact_sizes(&self) -> bool {
        true
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let operand = |spec: &Spec| match spec.kind {
            Kind::Array | Kind::Scalar => Ok(Capacity { dtype: spec.dtype, elements: spec.capacity }),
            _ => Err(spec.mismatch("an Array or a Scalar")),
        };
        let result = |result: Capacity| match result.dtype {
            DType::Key => Err(Cause::Invalid("only built-in ops can make keys".into())),
            dtype => Ok(Spec::array(dtype, result.elements)),
        };
        self.0.results(&inputs.iter().map(operand).collect::<Result<Vec<_>, _>>()?)?.into_iter().map(result).collect()
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let mut operands = Vec::new();
        for operand in node.inputs {
            let (len, scalar) = (node.counted_length(), (operand.spec.kind == Kind::Scalar).then(|| operand.scalar()));
            let bytes = scalar.map_or(0, |_| operand.spec.dtype.size());
            let data = if scalar.is_some() { node.scratch(bytes) } else { operand.values() };
            let args = ExposeArgs {
                len: operand.len,
                exposed_len: len.counted_word(),
                scalar: scalar.unwrap_or_default(),
                exposed_scalar: data,
                scalar_bytes: bytes as u32,
            };
            node.launch(kernels::EXPOSE_OPERAND, Grid::new(1, 32), args);
            operands.push((data, len));
        }
        node.lend(|node| {
            let mut launcher = Launcher { node, operands };
            self.0.launch(&mut launcher);
            launcher.node
        });
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let results = self.0.run_on_cpu(&Vec::from_iter(node.inputs.iter().map(|value| value.values().clone())))?;
        let as_declared =
            |(column, spec): (&Column, &Spec)| column.dtype() == spec.dtype && column.len() <= spec.capacity;
        if results.len() != node.output_specs.len() || !results.iter().zip(node.output_specs).all(as_declared) {
            return Err(Cause::Invalid(format!("it returned {results:?}, which is not what it declared")));
        }
        node.results(results)
    }
}
