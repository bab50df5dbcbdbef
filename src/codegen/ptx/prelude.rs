//! Calls to the functions of `kernels/prelude.cu`, by which a generated kernel takes part in a run.

use super::{Memory, Ptx, write_line};
use crate::abi;
use crate::codegen::{Emitter, Register, Type};
use crate::data::DType;
use crate::error::{Fault, Rule};
use crate::kernels::LastKernelArgs;
use crate::launch::KernelArgument;

/// The functions as PTX, with no header. It is empty in a build without kernels.
pub(super) const PRELUDE: &str = include_str!(concat!(env!("OUT_DIR"), "/prelude.ptx"));

/// What a kernel knows about ending a pass of a loop.
#[derive(Clone, Copy)]
pub(crate) struct Ending<'a> {
    /// Whether the pass may end only once every block has done its work.
    pub must_meet: Register<'a>,
    /// What the failure word becomes if this launch is the loop's last. Blocks that start after that must still work.
    pub own_mark: Register<'a>,
    ends_here: Register<'a>,
    staged: Memory<'a>,
}

impl Ptx {
    fn call(&self, function: &str, arguments: &[Register<'_>], result: Option<Register<'_>>) {
        write_line!(self, "{{");
        let mut parameters = Vec::new();
        if function.starts_with("step_") {
            write_line!(self, ".param .align 8 .b8 own_step[{}]; .reg .b64 word;", abi::STEP_BYTES);
            for offset in (0..abi::STEP_BYTES).step_by(8) {
                write_line!(self, "ld.param.b64 word, [step+{offset}]; st.param.b64 [own_step+{offset}], word;");
            }
            parameters.push("own_step".to_owned());
        }
        for (index, argument) in arguments.iter().enumerate() {
            let ty = argument.ty().untyped();
            write_line!(self, ".param .{ty} given{index}; st.param.{ty} [given{index}], {argument};");
            parameters.push(format!("given{index}"));
        }
        let parameters = parameters.join(", ");
        if let Some(result) = result {
            let ty = result.ty().untyped();
            write_line!(self, ".param .{ty} result; call (result), {function}, ({parameters});");
            write_line!(self, "ld.param.{ty} {result}, [result];");
        } else {
            write_line!(self, "call {function}, ({parameters});");
        }
        write_line!(self, "}}");
    }

    /// Fails the run at an entry, by the kernel's check of this number. `value` is the bits of a `dtype`.
    pub fn fail(
        &self,
        check: usize,
        (fault, rule): (Fault, Option<Rule>),
        dtype: DType,
        [entry, value, limit]: [Register<'_>; 3],
    ) {
        let codes = [check as u64, fault as u64, rule.map_or(0, |rule| rule as u64), dtype as u64];
        let [check, fault, rule, dtype] = codes.map(|code| self.literal(Type::U32, code));
        self.call("step_fail", &[entry, fault, check, rule, value.to(Type::U64), dtype, limit.to(Type::U32)], None);
    }

    /// Reads the `LastKernelArgs` at this offset in the arguments. The block that `is_chosen` copies them to shared
    /// memory, where a function can read them without waiting. It need not await its turn first.
    pub fn stage_ending<'a>(&'a self, offset: usize, is_chosen: Register<'a>) -> Ending<'a> {
        let field = |at: u32| self.argument(offset + at as usize, size_of::<u32>());
        let (ends_pass, must_meet) = (field(0).to(Type::Bool), field(abi::MUST_MEET_AT).to(Type::Bool));
        let own_mark = (!((field(abi::UNROLLED_PASS_AT).to(Type::U64) + 1) << u64::from(abi::FAILURE_ENTRY_SHIFT)))
            .unless(!ends_pass, 0);

        let words = LastKernelArgs::BYTES / size_of::<u64>();
        let (staged, thread, ends_here) = (self.shared(words), self.thread(), ends_pass & is_chosen);
        self.when(ends_here & thread.lt(words as u64), || {
            staged.store(thread, self.arguments_from(offset).load(thread))
        });
        Ending { must_meet, own_mark, ends_here, staged }
    }

    /// Has the chosen block end the pass, if this launch is to. Every thread calls it.
    pub fn end_pass(&self, Ending { ends_here, staged, .. }: Ending<'_>, has_checks: bool) {
        let has_checks = self.literal(Type::U32, has_checks.into());
        self.when_uniform(ends_here, || self.call("step_end_pass", &[staged.generic_address(), has_checks], None));
    }

    /// As `Step::finish`. Every thread must call it last.
    pub fn finish_step(&self) {
        self.call("step_finish", &[], None);
    }

    pub(super) fn float_remainder(&self, a: Register<'_>, b: Register<'_>) -> Register<'_> {
        let remainder = self.register(Type::F64);
        self.call("float_remainder", &[a, b], Some(remainder));
        remainder
    }
}
