//! Moving a user's guess to the op that makes the value, so that the worst case is never allocated.

use std::sync::Arc;

use crate::data::Spec;
use crate::error::{Cause, Error};
use crate::graph::{CpuNode, Operation, Sizing, Specs, Values};
use crate::launch::Lowering;
use crate::ops::Reserve;
use crate::plan::flat::Wire;
use crate::plan::rewrite::Rewriter;

pub(super) fn maker_takes_the_guess(rewriter: &mut Rewriter<'_>, node: usize) -> Option<Vec<Wire>> {
    let flat = &mut *rewriter.flat;
    let (&Reserve { entries }, &[value]) = flat.node_as(node)? else { return None };
    let mut wire = value;
    loop {
        let maker = &flat.nodes[wire.node];
        let operation = maker.operation.clone().filter(|_| wire.port == 0)?;
        match operation.sizing(&flat.specs(&maker.operands)) {
            Sizing::WorstCase => return None,
            Sizing::LikeOperand(port) => wire = maker.operands[port],
            Sizing::Reservable | Sizing::Reserved(_) => {
                flat.nodes[wire.node].operation = Some(Arc::new(Guessed { operation, entries }));
                return Some(vec![value]);
            }
        }
    }
}

/// An op whose first result has a reservation that starts at this many entries. It is generic only because `PartialEq`
/// cannot be derived for a field of type `Arc<dyn _>`.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Guessed<O: ?Sized> {
    operation: Arc<O>,
    entries: usize,
}

impl Operation for Guessed<dyn Operation> {
    fn sizing(&self, _: &[Spec]) -> Sizing {
        Sizing::Reserved(self.entries)
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        self.operation.infer(inputs)
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        self.operation.lower(node);
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        self.operation.run_on_cpu(node)
    }

    fn has_predictable_time(&self, inputs: &[Spec]) -> bool {
        self.operation.has_predictable_time(inputs)
    }

    fn is_light(&self) -> bool {
        self.operation.is_light()
    }

    fn error_of_part(&self, cause: &Cause) -> Option<Error> {
        self.operation.error_of_part(cause)
    }
}
