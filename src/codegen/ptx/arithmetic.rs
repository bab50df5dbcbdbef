//! Each instruction as PTX.

use std::fmt::Write;

use super::{Ptx, write_line};
use crate::codegen::instruction::{Opcode, Operand, Type};
use crate::codegen::{Emitter, Register};

impl Emitter for Ptx {
    fn skippable(&self, flag: Operand, emit: &mut dyn FnMut()) {
        self.when(!Register::new(self, flag.ty, flag.number), emit);
    }

    fn emit(&self, opcode: Opcode, to: Type, operands: &[Operand]) -> usize {
        let from = operands.first().map_or(to, |operand| operand.ty);
        let (result, bits) = (self.register(to), to.untyped());
        // Naming the rounding also keeps the driver from fusing a product with a sum.
        let rounded = if to.is_float() { ".rn" } else { "" };
        match (opcode, operands) {
            (Opcode::Literal(literal), []) => write_line!(self, "mov.{bits} {result}, {literal:#x};"),
            (Opcode::Add, [a, b]) => write_line!(self, "add{rounded}.{to} {result}, {a}, {b};"),
            (Opcode::Sub, [a, b]) => write_line!(self, "sub{rounded}.{to} {result}, {a}, {b};"),
            (Opcode::Mul, [a, b]) if to.is_float() => write_line!(self, "mul.rn.{to} {result}, {a}, {b};"),
            (Opcode::Mul, [a, b]) => write_line!(self, "mul.lo.{to} {result}, {a}, {b};"),
            (Opcode::MulHigh, [a, b]) => write_line!(self, "mul.hi.{to} {result}, {a}, {b};"),
            (Opcode::MulAdd, [a, b, c]) => write_line!(self, "fma.rn.{to} {result}, {a}, {b}, {c};"),
            (Opcode::Polynomial(coefficients), [a]) => {
                let x = Register::new(self, to, a.number);
                let coefficients = coefficients.iter().rev().map(|&bits| x.constant(f64::from_bits(bits)));
                let sum = coefficients.reduce(|sum, coefficient| sum.mul_add(x, coefficient));
                return sum.expect("a polynomial has a term").operand.number;
            }
            (Opcode::Div, [a, b]) => write_line!(self, "div{rounded}.{to} {result}, {a}, {b};"),
            (Opcode::Rem, [a, b]) if to.is_float() => {
                let [a, b] = [a, b].map(|operand| Register::new(self, to, operand.number).to(Type::F64));
                return self.float_remainder(a, b).to(to).operand.number;
            }
            (Opcode::Rem, [a, b]) => write_line!(self, "rem.{to} {result}, {a}, {b};"),
            (Opcode::Neg, [a]) => write_line!(self, "neg.{to} {result}, {a};"),
            (Opcode::Abs, [a]) => write_line!(self, "abs.{to} {result}, {a};"),
            (Opcode::Sqrt, [a]) => write_line!(self, "sqrt.rn.{to} {result}, {a};"),
            (Opcode::Round, [a]) => write_line!(self, "cvt.rni.{to}.{to} {result}, {a};"),
            (Opcode::And, [a, b]) => write_line!(self, "and.{bits} {result}, {a}, {b};"),
            (Opcode::Or, [a, b]) => write_line!(self, "or.{bits} {result}, {a}, {b};"),
            (Opcode::Xor, [a, b]) => write_line!(self, "xor.{bits} {result}, {a}, {b};"),
            (Opcode::Shl, [a, b]) => write_line!(self, "shl.{bits} {result}, {a}, {b};"),
            (Opcode::Shr, [a, b]) => write_line!(self, "shr.{to} {result}, {a}, {b};"),
            (Opcode::Less, [a, b]) => write_line!(self, "setp.lt.{from} {result}, {a}, {b};"),
            (Opcode::AtMost, [a, b]) => write_line!(self, "setp.le.{from} {result}, {a}, {b};"),
            (Opcode::Equal, [a, b]) => write_line!(self, "setp.eq.{from} {result}, {a}, {b};"),
            (Opcode::Select, [a, b, flag]) => write_line!(self, "selp.{bits} {result}, {a}, {b}, {flag};"),
            (Opcode::Convert, [a]) if from == Type::Bool => write_line!(self, "selp.{to} {result}, 1, 0, {a};"),
            (Opcode::Convert, [a]) => {
                let rounding = match (from, to) {
                    (Type::F32, Type::F64) => "",
                    _ if from.is_float() && !to.is_float() => ".rzi",
                    _ => rounded,
                };
                write_line!(self, "cvt{rounding}.{to}.{from} {result}, {a};");
            }
            (Opcode::FromHalf, [a]) => {
                write_line!(self, "{{ .reg .b16 half; cvt.u16.u32 half, {a}; cvt.f32.f16 {result}, half; }}");
            }
            (Opcode::ToHalf, [a]) => {
                write_line!(self, "{{ .reg .b16 half; cvt.rn.f16.f32 half, {a}; cvt.u32.u16 {result}, half; }}");
            }
            (Opcode::Table(table), [index]) => {
                let address = self.register(Type::U64);
                write_line!(self, "mov.u64 {address}, table{};", self.table_name(table));
                return self.global(address, 8).load(Register::new(self, from, index.number)).operand.number;
            }
            _ => unreachable!("{opcode:?} does not take {} operands", operands.len()),
        }
        result.operand.number
    }
}

impl Ptx {
    /// Declares a table, unless the kernel has it already.
    fn table_name(&self, table: &'static [u64]) -> usize {
        let text = &mut *self.text.borrow_mut();
        text.tables.iter().position(|&other| other == table).unwrap_or_else(|| {
            let (name, entries) = (text.tables.len(), Vec::from_iter(table.iter().map(|entry| format!("{entry:#x}"))));
            _ = writeln!(text.declarations, "    .global .u64 table{name}[] = {{{}}};", entries.join(", "));
            text.tables.push(table);
            name
        })
    }
}
