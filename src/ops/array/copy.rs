//! Copying a value into new memory.

use crate::data::Kind;
use crate::kernels::{self, CopiedPart, CopyArgs, Move, Room};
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

    /// Adds the next result as a copy of `base`, to be changed. It may be `base` itself, but none of the arrays in `avoiding`.
    pub(crate) fn allocate_copy(&mut self, base: &DeviceValue, avoiding: &[Pointer]) -> DeviceValue {
        let result = self.allocate_avoiding(base.len, avoiding);
        if result.values() != base.values() {
            self.copy(base, &result, Room::default());
        }
        result
    }

    /// What a kernel needs for a [`copy`](Self::copy), unless the value is a scalar.
    pub(crate) fn copying(&self, from: &DeviceValue, to: &DeviceValue, room: Room) -> (Grid, CopyArgs) {
        let (spec, parts) = (from.spec, from.spec.parts());
        let offsets = spec.has_offsets().then(|| parts[0].1.min(to.spec.parts()[0].1));
        let copied = |part: usize| {
            let source = *from.parts.get(part).filter(|&&source| source != to.parts[part])?;
            let elements = Move::new(source, to.parts[part], parts[part].0.size());
            Some(match offsets.filter(|_| part == 0) {
                Some(offsets) => CopiedPart { elements, len: Length::Known(offsets), row_len: 1 },
                None => CopiedPart { elements, len: from.len, row_len: spec.row_len() },
            })
        };
        let args =
            CopyArgs { parts: std::array::from_fn(|part| copied(part).unwrap_or_default()), len: from.len, room };
        (self.map_grid(spec.elements().min(to.spec.elements()).max(offsets.unwrap_or(0))), args)
    }
}

impl CopyArgs {
    /// Has this launch copy an array too, if it has a part to spare. Lengths must play no part in that, or a loop's gate
    /// would come after different numbers of launches in different runs.
    pub(crate) fn take_in(&mut self, other: &Self) -> bool {
        let is_unused = |part: &CopiedPart| part.elements.to.is_none();
        let can_share = self.room.need.is_none() && other.room.need.is_none() && other.parts[1..].iter().all(is_unused);
        let spare = self.parts.iter_mut().find(|part| can_share && is_unused(part));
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
