//! How a kernel starts, as in `kernels/core/step.cuh`. This is not a call to the prelude, because the driver never inlines
//! one, and the kernel's own first loads could then not be in flight beside these.

use super::{Memory, Ptx, write_line};
use crate::abi;
use crate::codegen::{Emitter, Register, Type};

/// What a kernel has begun to load from its control block.
#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    ptx: &'a Ptx,
    is_guarded: Register<'a>,
    failure: Register<'a>,
    phases: [Register<'a>; 2],
}

impl Ptx {
    /// As `Step::await_turn`. It must come before any store to global memory, and any load of what a kernel writes.
    pub fn await_turn(&self) {
        if self.target.starts_kernels_early {
            write_line!(self, "griddepcontrol.wait;");
            write_line!(self, "griddepcontrol.launch_dependents;");
        }
    }

    fn step_field(&self, offset: u32, ty: Type) -> Register<'_> {
        let field = self.register(ty);
        write_line!(self, "ld.param.{ty} {field}, [step+{offset}];");
        field
    }

    fn control_field(&self, offset: u32, width: usize) -> Memory<'_> {
        self.global(self.step_field(0, Type::U64) + u64::from(offset), width)
    }

    fn is_earlier<'a>(&'a self, failure: Register<'a>) -> Register<'a> {
        (!failure >> u64::from(abi::FAILURE_ORDER_SHIFT))
            .to(Type::U32)
            .lt(self.step_field(abi::STEP_ORDER_AT, Type::U32))
    }

    pub fn start_step(&self) -> Step<'_> {
        let is_guarded = self.step_field(abi::STEP_GUARDED_AT, Type::U32).to(Type::Bool);
        let has_phase = self.step_field(abi::STEP_PHASE_AT, Type::U32).to(Type::Bool);
        let failure = self.control_field(abi::CONTROL_FAILURE_AT, size_of::<u64>()).load_run(1, Some(is_guarded))[0];
        let phases = self.control_field(abi::CONTROL_HEADER_BYTES, size_of::<u32>()).load_run(2, Some(has_phase));
        Step { ptx: self, is_guarded, failure, phases: [phases[0], phases[1]] }
    }

    /// The tag of this launch's tile states.
    pub fn tile_tag(&self) -> Register<'_> {
        let epoch = self.control_field(abi::CONTROL_EPOCH_AT, size_of::<u32>()).load_run(1, None)[0];
        epoch + self.step_field(abi::STEP_INDEX_AT, Type::U32) + 1
    }

    /// Whether an earlier kernel has failed by now, so that other blocks may have skipped.
    pub fn is_abandoned(&self) -> Register<'_> {
        self.is_earlier(
            self.control_field(abi::CONTROL_FAILURE_AT, size_of::<u64>()).between_blocks().load_run(1, None)[0],
        )
    }
}

impl<'a> Step<'a> {
    /// The same, if this value of the failure word is no reason to skip.
    pub fn ignoring(self, failure: Register<'a>) -> Self {
        Self { failure: self.failure.unless(self.failure.eq(failure), 0), ..self }
    }

    /// Has the block do `work`, unless the kernel follows a failure or is not due in this launch. Contains a barrier.
    pub fn unless_skipped(self, work: impl FnOnce()) {
        let Self { ptx, is_guarded, failure, phases: [done, paused] } = self;
        let skips = ptx.variable(ptx.literal(Type::Bool, 0));
        ptx.when_uniform(is_guarded, || {
            let phase = ptx.step_field(abi::STEP_PHASE_AT, Type::U32);
            let is_due = phase.eq(0) | (phase.gt(done) & phase.le(!paused));
            skips.set(ptx.barrier_or(ptx.is_earlier(failure) | !is_due));
        });
        ptx.when_uniform(!skips.get(), work);
    }
}
