//! Arithmetic on single values, which another op's kernel computes in the middle of its own work.

use super::Function;
use super::element::{from_bits, to_bits};
use crate::codegen::{Emitter, Register, Type};
use crate::data::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum InlineTerm {
    Input(usize),
    Literal(u64),
    /// Of earlier terms.
    Apply(Function, [usize; 3]),
}

/// Its last term is its result. None can fail.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Inline(pub(in crate::ops::expression) Vec<(InlineTerm, DType)>);

impl Inline {
    /// The type of an input, if it reads that.
    pub fn type_of(&self, input: usize) -> Option<DType> {
        self.0.iter().find(|(term, _)| *term == InlineTerm::Input(input)).map(|&(_, dtype)| dtype)
    }

    /// The same, with the result of `first` in place of its first input.
    pub fn after(&self, first: &Self) -> Self {
        let moved = |&(term, dtype): &(InlineTerm, DType)| match term {
            InlineTerm::Input(0) => (InlineTerm::Apply(Function::Copy, [first.0.len() - 1; 3]), dtype),
            InlineTerm::Apply(function, arguments) => {
                (InlineTerm::Apply(function, arguments.map(|argument| first.0.len() + argument)), dtype)
            }
            _ => (term, dtype),
        };
        Self(first.0.iter().copied().chain(self.0.iter().map(moved)).collect())
    }

    /// Takes each input in the low bits of a `U64`, and gives the result in the same way.
    pub fn emit<'a>(&self, emitter: &'a impl Emitter, inputs: &[Register<'a>]) -> Register<'a> {
        let mut registers = Vec::<Register<'a>>::new();
        for &(term, dtype) in &self.0 {
            let ty = Type::holding(dtype.size());
            registers.push(match term {
                InlineTerm::Input(input) => {
                    from_bits(dtype, (inputs[input] & u64::MAX >> (64 - 8 * dtype.size())).to(ty))
                }
                InlineTerm::Literal(bits) => from_bits(dtype, emitter.literal(ty, bits)),
                InlineTerm::Apply(function, arguments) => {
                    function.emit([self.0[arguments[0]].1, dtype], arguments.map(|argument| registers[argument]))
                }
            });
        }
        to_bits(registers[registers.len() - 1]).to(Type::U64)
    }
}
