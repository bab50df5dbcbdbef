//! The contract that every op fulfils.

use std::any::Any;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Decomposition, Op, Specs, Values};
use crate::data::{Column, DType, Kind, MAX_ENTRIES, Spec, Value};
use crate::error::{Cause, Error};
use crate::launch::{GeneratedKernel, Lowering, Target};
use crate::panics::catch_panic;

/// Where the capacity of an op's first result comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sizing {
    /// The capacity is what `infer` returns.
    WorstCase,
    /// As `WorstCase`, unless the user calls `reserve` on the result.
    Reservable,
    /// `infer` returns the capacity of the operand at this port.
    LikeOperand(usize),
    /// The capacity is learned: it starts at this guess, and never exceeds what `infer` returns. Kernels must claim
    /// their entries from a `Room`. CPU code reports an overflow by [`Cause::TooLarge`] or by returning a longer
    /// result.
    Reserved(usize),
}

/// The forms of a live matrix, from the cheapest. Each is made from the one before; see `ops/sparse/live/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LiveForm {
    /// Its base and its delta, as they are.
    Layers,
    /// The same, with the offsets that its `Csr` would have.
    Indexed,
    /// That `Csr`.
    Merged,
}

/// One kind of computation, described for every backend. It derives `Eq` and `Hash`, since equal built-in operations on
/// the same operands are computed once.
pub(crate) trait Operation: DynEq + Debug + Send + Sync {
    /// Checks the operands' types, and gives the results' types and capacities.
    ///
    /// It runs on bounds when a graph is built, and again on each run's sizes. Smaller operands never give larger
    /// results.
    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause>;

    /// Describes the kernels to launch. Sizes may change those, but not which results share an operand's memory.
    fn lower(&self, node: &mut Lowering<'_>);

    /// Gives the same bits as the kernels, and the same first bad entry.
    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause>;

    /// As `run_on_cpu`, given the operands to keep. An op that changes a few elements of one can then do so in place, if
    /// nothing else holds it.
    fn consume_on_cpu(&self, node: OwningNode<'_>) -> Result<Values, Cause> {
        self.run_on_cpu(&node.shared())
    }

    /// Its one result, a `Csr` like `spec`, as a `Csc` in an operand's memory. The CPU hands that on, and does not run
    /// the op, if every reader [takes it](Self::takes_csc_on_cpu).
    fn csc_on_cpu(&self, _inputs: &[Value], _spec: Spec) -> Option<Value> {
        None
    }

    /// Whether its CPU code gives the same for a `Csc` as for the `Csr` at this port.
    fn takes_csc_on_cpu(&self, _port: usize) -> bool {
        false
    }

    /// Itself, if its kernel is generated.
    fn as_generating(self: Arc<Self>) -> Option<Arc<dyn Generates>> {
        None
    }

    /// Maps a fused op's failure to the error of the original node.
    fn error_of_part(&self, _cause: &Cause) -> Option<Error> {
        None
    }

    /// False for a user's op. A built-in op's CPU code never blocks.
    fn is_built_in(&self) -> bool {
        true
    }

    /// Whether its operands' sizes tell how long its CPU code takes. An op that learns its result's size may make far more
    /// entries than it is given.
    fn has_predictable_time(&self, inputs: &[Spec]) -> bool {
        !matches!(self.sizing(inputs), Sizing::Reserved(_))
    }

    /// Whether its CPU code takes about as long as copying its operands would.
    fn is_light(&self) -> bool {
        false
    }

    /// Itself, if it does its work in the passes of a loop of its own.
    fn as_resumable(&self) -> Option<&dyn Resumable> {
        None
    }

    /// An op that gives some elements of this one's result for an operand of this kind, if that can be much cheaper than
    /// making them all. It takes the operand and the indices, and gives anything for an index out of range. This op's
    /// result must be as long as its one operand.
    fn for_some_elements(&self, _operand: Kind) -> Option<Op> {
        None
    }

    /// Whether an operand can be a [`Prepared`](crate::Prepared) matrix.
    fn takes_prepared(&self) -> bool {
        false
    }

    /// The cheapest form in which it reads a live matrix at this port.
    fn reads_live(&self, _port: usize) -> LiveForm {
        LiveForm::Merged
    }

    /// The op to run instead if an operand is live and not merged, unless this one will do.
    fn for_live(&self) -> Option<Arc<dyn Operation>> {
        None
    }

    /// The form of a live matrix that it makes, if it does.
    fn makes_live(&self) -> Option<LiveForm> {
        None
    }

    /// Whether the op assumes that an input's capacity equals its length. Its plan then skips size rounding.
    fn needs_exact_sizes(&self) -> bool {
        false
    }

    fn sizing(&self, _inputs: &[Spec]) -> Sizing {
        Sizing::WorstCase
    }

    /// How the op's dimensions relate, in the notation of `graph/counted/`. With `None` it refuses a counted shape.
    fn dimensions(&self, _inputs: &[Spec]) -> Option<&'static str> {
        None
    }

    /// Whether its kernels can write this result, an array, over the operand at this port.
    fn may_overwrite(&self, _result: usize, _port: usize) -> bool {
        false
    }

    /// The steps that replace this op, if its kernels cannot take these operands as they are.
    fn decomposition(&self, _inputs: &[Spec]) -> Option<Decomposition> {
        None
    }
}

/// An op whose kernel is generated, and loaded when its plan compiles. Equal ops have the same kernel.
pub(crate) trait Generates: Operation {
    fn kernel(&self) -> &GeneratedKernel;

    /// The kernel's whole module.
    fn ptx(&self, target: Target) -> String;
}

/// `Eq` and `Hash` for trait objects. Values of different types are never equal.
pub(crate) trait DynEq: Any {
    fn dyn_eq(&self, other: &dyn Any) -> bool;
    fn dyn_hash(&self, state: &mut dyn Hasher);
}

impl<T: Any + Eq + Hash> DynEq for T {
    fn dyn_eq(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn dyn_hash(&self, mut state: &mut dyn Hasher) {
        (self.type_id(), self).hash(&mut state);
    }
}

impl PartialEq for dyn Operation {
    fn eq(&self, other: &Self) -> bool {
        self.dyn_eq(other)
    }
}

impl Eq for dyn Operation {}

impl Hash for dyn Operation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.dyn_hash(state);
    }
}

impl dyn Operation {
    pub fn checked_infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        self.infer_within(inputs, None)
    }

    fn infer_within(&self, inputs: &[Spec], reservation: Option<usize>) -> Result<Specs, Cause> {
        let mut specs = catch_panic(|| self.infer(inputs)).map_err(Cause::Panicked)??;
        if let Sizing::Reserved(guess) = self.sizing(inputs) {
            specs[0].capacity = specs[0].capacity.min(reservation.unwrap_or(guess)).min(MAX_ENTRIES);
        }
        specs.iter().try_for_each(Spec::check_size)?;
        Ok(specs)
    }

    /// Infers again for other sizes, and checks that the types are still `declared`. A user's op might change them.
    pub fn infer_again(&self, inputs: &[Spec], declared: &[DType], reservation: Option<usize>) -> Result<Specs, Cause> {
        let specs = self.infer_within(inputs, reservation)?;
        let found = || specs.iter().map(|spec| spec.dtype);
        if found().eq(declared.iter().copied()) {
            return Ok(specs);
        }
        let found = Vec::from_iter(found());
        Err(Cause::Invalid(format!("its results were {declared:?} when it was added, and are now {found:?}")))
    }
}

/// A long op that does a part of its work in each pass of a loop of its own, so that it can pause. It is that body's only
/// task, so its scratch memory lasts from pass to pass. Users never see those passes.
pub(crate) trait Resumable {
    /// Makes one pass, as [`Operation::consume_on_cpu`] would. `scratch` is empty before the first, and after the last.
    fn resume_on_cpu(&self, node: OwningNode<'_>, scratch: &mut CpuScratch) -> Result<Values, Cause>;
}

pub(crate) type CpuScratch = Option<Box<dyn Any + Send>>;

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

    /// Builds the results from `columns`, of which each result takes as many as it has parts.
    pub fn results(&self, columns: impl IntoIterator<Item = Column>) -> Result<Values, Cause> {
        let mut columns = columns.into_iter();
        let result = |spec: &Spec| Value::from_columns(*spec, columns.by_ref().take(spec.parts().len()));
        Ok(self.output_specs.iter().map(result).collect())
    }

    /// Runs an op that would work in place. It gets second handles to the operands, and so makes a copy.
    pub fn consumed_by(&self, op: &impl Operation) -> Result<Values, Cause> {
        let Self { input_specs, output_specs, .. } = *self;
        op.consume_on_cpu(OwningNode { inputs: &mut self.inputs.to_vec(), input_specs, output_specs })
    }
}

/// A [`CpuNode`] whose op may keep its operands.
pub(crate) struct OwningNode<'a> {
    pub inputs: &'a mut [Value],
    pub input_specs: &'a [Spec],
    pub output_specs: &'a [Spec],
}

impl<'a> OwningNode<'a> {
    fn shared(self) -> CpuNode<'a> {
        CpuNode { inputs: self.inputs, input_specs: self.input_specs, output_specs: self.output_specs }
    }

    /// The elements of one operand, and the node, in which only that operand's size is left.
    pub fn take_values(self, port: usize) -> (Column, CpuNode<'a>) {
        (self.inputs[port].take_values(), self.shared())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Prints the same whatever it holds.
    #[derive(PartialEq, Eq, Hash)]
    struct Namesake<T>(T);

    impl<T> Debug for Namesake<T> {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("Namesake")
        }
    }

    impl<T: Eq + Hash + Send + Sync + 'static> Operation for Namesake<T> {
        fn infer(&self, _: &[Spec]) -> Result<Specs, Cause> {
            Ok(Specs::new())
        }

        fn lower(&self, _: &mut Lowering<'_>) {}

        fn run_on_cpu(&self, _: &CpuNode<'_>) -> Result<Values, Cause> {
            Ok(Values::new())
        }
    }

    #[test]
    fn ops_that_print_alike_are_equal_only_in_type_and_settings() {
        let ops: [&dyn Operation; 4] = [&Namesake(1u8), &Namesake(1u8), &Namesake(2u8), &Namesake(1i8)];
        assert_eq!(ops.map(|op| op == ops[0]), [true, true, false, false]);
    }
}
