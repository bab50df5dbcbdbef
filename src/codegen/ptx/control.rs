//! Branches, loops, and working with other threads.
//!
//! A register that is computed inside a branch or a loop must not be used after it. A [`Variable`] carries a value out.

use super::{Ptx, write_line};
use crate::codegen::{Register, Type};

/// A register that can be written again.
#[derive(Clone, Copy)]
pub(crate) struct Variable<'a>(&'a Ptx, Register<'a>);

impl<'a> Variable<'a> {
    pub fn get(self) -> Register<'a> {
        self.0.copy(self.1)
    }

    pub fn set(self, value: Register<'a>) {
        assert_eq!(value.ty(), self.1.ty(), "a variable keeps its type");
        write_line!(self.0, "mov.{} {}, {value};", value.ty().untyped(), self.1);
    }
}

impl Ptx {
    pub(super) fn copy(&self, value: Register<'_>) -> Register<'_> {
        let copy = self.register(value.ty());
        write_line!(self, "mov.{} {copy}, {value};", value.ty().untyped());
        copy
    }

    pub fn variable(&self, first: Register<'_>) -> Variable<'_> {
        Variable(self, self.copy(first))
    }

    pub fn when(&self, condition: Register<'_>, then: impl FnOnce()) {
        self.skip_unless("bra", condition, then);
    }

    /// As [`when`](Self::when), for a condition that is the same in the whole block. `then` may contain barriers.
    pub fn when_uniform(&self, condition: Register<'_>, then: impl FnOnce()) {
        self.skip_unless("bra.uni", condition, then);
    }

    fn skip_unless(&self, branch: &str, condition: Register<'_>, then: impl FnOnce()) {
        let end = self.name();
        write_line!(self, "@!{condition} {branch} end{end};");
        then();
        write_line!(self, "end{end}:");
    }

    pub fn either(&self, condition: Register<'_>, then: impl FnOnce(), otherwise: impl FnOnce()) {
        let end = self.name();
        self.when(condition, || {
            then();
            write_line!(self, "bra end{end};");
        });
        otherwise();
        write_line!(self, "end{end}:");
    }

    /// Runs `pass` until the flag that it returns is set, and at least once.
    pub fn repeat_until<'a>(&self, pass: impl FnOnce() -> Register<'a>) {
        let start = self.name();
        write_line!(self, "loop{start}:");
        // The generator unrolls where that pays. Doing it again would only lengthen the compile.
        write_line!(self, ".pragma \"nounroll\";");
        let is_done = pass();
        write_line!(self, "@!{is_done} bra loop{start};");
    }

    /// Runs `pass` for `first`, `first + step` and so on, below `end`. No sum may overflow.
    pub fn for_each<'a>(&'a self, [first, end, step]: [Register<'a>; 3], pass: impl FnOnce(Register<'a>)) {
        let next = self.variable(first);
        self.when(first.lt(end), || {
            self.repeat_until(|| {
                pass(next.get());
                next.set(next.get() + step);
                end.le(next.get())
            });
        });
    }

    /// Waits for all the threads of the block.
    pub fn barrier(&self) {
        write_line!(self, "bar.sync 0;");
    }

    /// The same, and whether any of them has this flag set.
    pub(super) fn barrier_or(&self, flag: Register<'_>) -> Register<'_> {
        let any = self.register(Type::Bool);
        write_line!(self, "bar.red.or.pred {any}, 0, {flag};");
        any
    }

    /// The 64-bit `value` of the lane whose index differs from this one's in these bits. The whole warp must call it.
    pub fn exchange<'a>(&'a self, value: Register<'a>, lane_bits: Register<'a>) -> Register<'a> {
        let [low, high] = [(); 2].map(|()| self.register(Type::U32));
        let result = self.register(value.ty());
        write_line!(self, "mov.b64 {{{low}, {high}}}, {value};");
        for half in [low, high] {
            write_line!(self, "shfl.sync.bfly.b32 {half}, {half}, {lane_bits}, 31, -1;");
        }
        write_line!(self, "mov.b64 {result}, {{{low}, {high}}};");
        result
    }
}
