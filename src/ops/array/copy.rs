//! Copying a value into new memory.

use crate::data::Kind;
use crate::kernels::{self, CopyArgs, Move, Room};
use crate::ops::support::prelude::*;

impl Lowering<'_> {
    /// Copies the entries of `from` to the parts of `to`, if there is room. A part that is already there is left alone.
    pub(crate) fn copy(&mut self, from: &DeviceValue, to: &DeviceValue, room: Room) {
        if from.spec.kind == Kind::Scalar {
            return self.fill_all(Move::to(to.values(), from.spec.dtype.size()), 1, from.scalar());
        }
        let (grid, args) = self.copying(from, to, room);
        self.launch(kernels::COPY_PARTS, grid, args);
    }

    /// What a kernel needs for that, unless the value is a scalar.
    pub(crate) fn copying(&self, from: &DeviceValue, to: &DeviceValue, room: Room) -> (Grid, CopyArgs) {
        let (spec, parts) = (from.spec, from.spec.parts());
        let moved = |part: usize| {
            let source = *from.parts.get(part).filter(|&&source| source != to.parts[part])?;
            Some(Move::new(source, to.parts[part], parts[part].0.size()))
        };
        let offsets = if spec.is_compressed() { parts[0].1 } else { 0 };
        let parts = std::array::from_fn(|part| moved(part).unwrap_or_default());
        let args = CopyArgs { parts, len: from.len, row_len: spec.row_len(), offsets, room };
        (self.map_grid(spec.elements().min(to.spec.elements()).max(offsets)), args)
    }
}

impl CopyArgs {
    /// Has this launch make another copy too, if that is of an array of the same length and there is a part to spare.
    pub(crate) fn take_in(&mut self, other: &Self) -> bool {
        let is_plain = |copy: &Self| copy.offsets == 0 && copy.room.need.is_none();
        let is_alike = is_plain(self) && is_plain(other) && (self.len, self.row_len) == (other.len, other.row_len);
        let is_one_part = other.parts[1..].iter().all(|part| part.to.is_none());
        let spare = self.parts.iter_mut().find(|part| part.to.is_none()).filter(|_| is_alike && is_one_part);
        spare.map(|spare| *spare = other.parts[0]).is_some()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Duplicate {
    /// Whether the copy of an input has room for just its entries.
    pub is_tight: bool,
}

impl Operation for Duplicate {
    fn needs_exact_sizes(&self) -> bool {
        self.is_tight
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        Ok(smallvec![inputs[0]])
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (operand, copy) = (&node.inputs[0], node.allocate(node.inputs[0].len));
        node.copy(operand, &copy, Room::default());
    }

    /// The CPU backend's values have no room to spare, and are all on the host.
    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        Ok(smallvec![node.inputs[0].clone()])
    }
}
