//! Giving a value the room that it is expected to need, in place of its worst case.

use crate::data::Kind;
use crate::ops::expression::IntoExpr;
use crate::ops::support::prelude::*;

impl Graph {
    /// The same value, with room for about this many entries at first. The plan then follows what its runs need, and a
    /// run that needs more is submitted again, so the guess changes only memory and time.
    ///
    /// A selection, a product or a filter such as [`compact`](Self::compact) then writes straight to that room. Any other
    /// value is copied there, and only the ops after it are sized for less.
    pub fn reserve<S: IntoExpr>(&mut self, value: S, entries: usize) -> Result<Node<S::Data>> {
        self.apply(Op::reserve(entries), value)
    }
}

declare_ops! {
    reserve(entries: usize), arity 1 => Reserve { entries };
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reserve {
    pub entries: usize,
}

impl Operation for Reserve {
    fn sizing(&self, _: &[Spec]) -> Sizing {
        Sizing::Reserved(self.entries)
    }

    fn dimensions(&self, _: &[Spec]) -> Option<&'static str> {
        SAME_SHAPE
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        if inputs[0].kind == Kind::Scalar {
            return Err(inputs[0].mismatch("an array or a matrix"));
        }
        Ok(smallvec![inputs[0]])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (value, copy) = (&node.inputs[0], node.allocate(node.inputs[0].len));
        node.copy(value, &copy, node.room());
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        Ok(smallvec![node.inputs[0].clone()])
    }

    fn has_predictable_time(&self, _: &[Spec]) -> bool {
        true
    }
}
