//! Completing a kernel that is written in CUDA, but for a few holes. `kernels/core/generated.cuh` marks those.

use super::{Ptx, header, write_line};
use crate::codegen::{Register, Type};
use crate::launch::Target;

const HOLE: &str = "// hole ";

/// The module in which each hole of `template` has the code that `fill` emits for its name and its operands. That code
/// is inline, so the driver optimises it together with the rest.
pub(crate) fn fill_holes(
    template: &str,
    target: Target,
    fill: impl for<'a> Fn(&'a Ptx, &str, &[Register<'a>]) -> Register<'a>,
) -> String {
    let complete = |line: &str| {
        let Some(hole) = line.trim_start().strip_prefix(HOLE) else { return format!("{line}\n") };
        let ptx = Ptx::new(target);
        match Vec::from_iter(hole.split_whitespace())[..] {
            ["await_turn"] => ptx.await_turn(),
            [name, result, ref operands @ ..] => {
                // The template's 64-bit registers are named `%rd`, which the block's own names do not hide.
                let operands = Vec::from_iter(operands.iter().map(|operand| ptx.borrowed(operand)));
                let value = fill(&ptx, name, &operands).to(Type::U64);
                write_line!(ptx, "mov.b64 {result}, {value};");
            }
            _ => unreachable!("a hole has a name and a result"),
        }
        format!("{{ // {hole}\n{}}}\n", ptx.into_code())
    };
    header(target) + &String::from_iter(template.lines().map(complete))
}

impl Ptx {
    fn borrowed(&self, operand: &str) -> Register<'_> {
        let copy = self.register(Type::U64);
        write_line!(self, "mov.b64 {copy}, {operand};");
        copy
    }
}
