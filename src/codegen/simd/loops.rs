//! Each instruction as a loop, which is compiled once for each set of vector instructions that a CPU may have.

use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use half::f16;
use multiversion::multiversion;

use super::tape::{Action, Instruction, Position};
use crate::codegen::instruction::{Opcode, Type};

/// Elements in one step of a loop.
pub(super) const LANES: usize = 32;

/// Room for one vector step of any type, on cache lines of its own.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Block([u64; LANES]);

/// What instructions read, apart from registers.
pub(super) struct Context<'a> {
    pub sources: &'a [&'a [u8]],
    pub elements: Range<usize>,
    pub row_len: usize,
}

/// Evaluates `$body` with `$T` naming the Rust type for `$ty`, which is one of those listed.
macro_rules! typed {
    ($ty:expr, $T:ident: any => $body:expr) => {
        typed!($ty, $T: [U32 u32, I32 i32, U64 u64, I64 i64, F32 f32, F64 f64] => $body)
    };
    ($ty:expr, $T:ident: integer => $body:expr) => {
        typed!($ty, $T: [U32 u32, I32 i32, U64 u64, I64 i64] => $body)
    };
    ($ty:expr, $T:ident: float => $body:expr) => {
        typed!($ty, $T: [F32 f32, F64 f64] => $body)
    };
    ($ty:expr, $T:ident: bits => $body:expr) => {
        typed!(Type::holding($ty.bytes()), $T: [U32 u32, U64 u64] => $body)
    };
    ($ty:expr, $T:ident: [$($variant:ident $rust:ty),*] => $body:expr) => {
        match $ty {
            $(Type::$variant => {
                type $T = $rust;
                $body
            })*
            #[allow(unreachable_patterns, reason = "a list may be complete")]
            other => unreachable!("the instruction does not take {other:?}"),
        }
    };
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl+fma", "x86_64+avx2+fma"))]
pub(super) fn execute(instruction: &Instruction, context: &Context<'_>, operands: [&[Block]; 3], result: &mut [Block]) {
    let from = instruction.operands.first().map_or(instruction.result, |operand| operand.ty);
    let strips = Strips { operands, result };
    match instruction.action {
        Action::Compute(opcode) => compute(opcode, [from, instruction.result], strips),
        Action::Position(position) => positions(position, context, cast_slice_mut(strips.result)),
        Action::Load { source, width } => {
            let elements = &context.sources[source][context.elements.start * width..context.elements.end * width];
            match width {
                1 => widen::<u8>(elements, strips.result),
                2 => widen::<u16>(elements, strips.result),
                _ => cast_slice_mut(strips.result)[..elements.len()].copy_from_slice(elements),
            }
        }
        Action::Gather { source, width } => match width {
            1 => gather::<u8, u32>(cast_slice(context.sources[source]), strips),
            2 => gather::<u16, u32>(cast_slice(context.sources[source]), strips),
            4 => gather::<u32, u32>(cast_slice(context.sources[source]), strips),
            _ => gather::<u64, u64>(cast_slice(context.sources[source]), strips),
        },
    }
}

/// Unlike a search, this is vectorised.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(super) fn are_all_set(flags: &[u32]) -> bool {
    flags.iter().fold(1, |all, flag| all & flag) != 0
}

#[inline(always)]
#[allow(clippy::unnecessary_cast, reason = "one text serves every type")]
fn compute(opcode: Opcode, [from, to]: [Type; 2], strips: Strips<'_>) {
    // A flag is held as a `u32`.
    let from = if from == Type::Bool { Type::U32 } else { from };
    match opcode {
        Opcode::Literal(bits) => typed!(to, T: bits => cast_slice_mut(strips.result).fill(bits as T)),
        Opcode::Add if from.is_float() => typed!(from, T: float => strips.binary(|a: T, b: T| a + b)),
        Opcode::Sub if from.is_float() => typed!(from, T: float => strips.binary(|a: T, b: T| a - b)),
        Opcode::Mul if from.is_float() => typed!(from, T: float => strips.binary(|a: T, b: T| a * b)),
        Opcode::Div if from.is_float() => typed!(from, T: float => strips.binary(|a: T, b: T| a / b)),
        Opcode::Rem if from.is_float() => typed!(from, T: float => strips.binary(|a: T, b: T| a % b)),
        Opcode::Add => typed!(from, T: bits => strips.binary(T::wrapping_add)),
        Opcode::Sub => typed!(from, T: bits => strips.binary(T::wrapping_sub)),
        Opcode::Mul => typed!(from, T: bits => strips.binary(T::wrapping_mul)),
        Opcode::Div => typed!(from, T: integer => strips.binary(|a: T, b| a.checked_div(b).unwrap_or(0))),
        Opcode::Rem => typed!(from, T: integer => strips.binary(|a: T, b| a.checked_rem(b).unwrap_or(0))),
        Opcode::MulHigh => strips.binary(mul_high),
        Opcode::MulAdd => typed!(from, T: float => strips.ternary(T::mul_add)),
        Opcode::Polynomial(coefficients) => {
            typed!(from, T: float => strips.polynomial(coefficients, |bits| f64::from_bits(bits) as T, T::mul_add))
        }
        Opcode::Neg => typed!(from, T: float => strips.unary(|a: T| -a)),
        Opcode::Abs => typed!(from, T: float => strips.unary(T::abs)),
        Opcode::Sqrt => typed!(from, T: float => strips.unary(T::sqrt)),
        Opcode::Round => typed!(from, T: float => strips.unary(T::round_ties_even)),
        Opcode::And => typed!(from, T: bits => strips.binary(|a: T, b: T| a & b)),
        Opcode::Or => typed!(from, T: bits => strips.binary(|a: T, b: T| a | b)),
        Opcode::Xor => typed!(from, T: bits => strips.binary(|a: T, b: T| a ^ b)),
        Opcode::Shl => typed!(from, T: bits => strips.binary(T::unbounded_shl)),
        Opcode::Shr => typed!(from, T: integer => strips.binary(T::unbounded_shr)),
        Opcode::Less => typed!(from, T: any => strips.binary(|a: T, b: T| u32::from(a < b))),
        Opcode::AtMost => typed!(from, T: any => strips.binary(|a: T, b: T| u32::from(a <= b))),
        Opcode::Equal => typed!(from, T: any => strips.binary(|a: T, b: T| u32::from(a == b))),
        Opcode::Select => {
            typed!(from, T: bits => strips.ternary(|a: T, b: T, flag: u32| if flag != 0 { a } else { b }))
        }
        Opcode::Convert => typed!(from, A: any => typed!(to, B: any => strips.unary(|a: A| a as B))),
        Opcode::FromHalf => strips.unary(|bits: u32| f16::from_bits(bits as u16).to_f32_const()),
        Opcode::ToHalf => strips.unary(|a: f32| u32::from(f16::from_f32_const(a).to_bits())),
        Opcode::Table(table) => look_up(table, strips),
    }
}

/// An instruction's registers. An operand has as many blocks as the result, or one that stands for them all.
struct Strips<'a> {
    operands: [&'a [Block]; 3],
    result: &'a mut [Block],
}

impl Strips<'_> {
    #[inline(always)]
    fn ternary<A: Pod, B: Pod, C: Pod, R: Pod>(self, function: impl Fn(A, B, C) -> R) {
        let [a, b, c] = self.operands;
        let steps = self.result.len();
        let results = &mut cast_slice_mut::<_, [R; LANES]>(self.result)[..steps];
        for (step, result) in results.iter_mut().enumerate() {
            // Copies cannot overlap the result, so the compiler is free to vectorise.
            let (a, b, c) = (lanes::<A>(a, step), lanes::<B>(b, step), lanes::<C>(c, step));
            for lane in 0..LANES {
                result[lane] = function(a[lane], b[lane], c[lane]);
            }
        }
    }

    /// The sums stay in registers from one term to the next.
    #[inline(always)]
    fn polynomial<T: Pod>(self, coefficients: &[u64], of_bits: impl Fn(u64) -> T, mul_add: impl Fn(T, T, T) -> T) {
        let (&highest, others) = coefficients.split_last().expect("a polynomial has a term");
        let steps = self.result.len();
        for (step, result) in cast_slice_mut::<_, [T; LANES]>(self.result)[..steps].iter_mut().enumerate() {
            let (x, mut sums) = (lanes::<T>(self.operands[0], step), [of_bits(highest); LANES]);
            for &bits in others.iter().rev() {
                for lane in 0..LANES {
                    sums[lane] = mul_add(sums[lane], x[lane], of_bits(bits));
                }
            }
            *result = sums;
        }
    }

    #[inline(always)]
    fn binary<A: Pod, B: Pod, R: Pod>(self, function: impl Fn(A, B) -> R) {
        let [a, b, _] = self.operands;
        Self { operands: [a, b, a], ..self }.ternary(|a, b, _: A| function(a, b));
    }

    #[inline(always)]
    fn unary<A: Pod, R: Pod>(self, function: impl Fn(A) -> R) {
        Self { operands: [self.operands[0]; 3], ..self }.ternary(|a, _: A, _: A| function(a));
    }
}

#[inline(always)]
fn lanes<T: Pod>(blocks: &[Block], step: usize) -> [T; LANES] {
    cast_slice(blocks)[if blocks.len() > 1 { step } else { 0 }]
}

#[inline(always)]
fn widen<T: Pod + Into<u32>>(elements: &[u8], result: &mut [Block]) {
    for (to, &element) in cast_slice_mut::<_, u32>(result).iter_mut().zip(cast_slice::<_, T>(elements)) {
        *to = element.into();
    }
}

#[inline(always)]
fn gather<T: Pod + Into<R>, R: Pod>(elements: &[T], strips: Strips<'_>) {
    strips.unary(|index: u32| elements.get(index as usize).map_or(R::zeroed(), |&element| element.into()));
}

/// A strip's elements are usually of like size, and so want the same word of a table.
#[inline(always)]
fn look_up(table: &[u64], strips: Strips<'_>) {
    let indices = &cast_slice::<_, u32>(strips.operands[0])[..strips.operands[0].len() * LANES];
    if indices.iter().fold(0, |differing, index| differing | (index ^ indices[0])) == 0 {
        return cast_slice_mut(strips.result).fill(table.get(indices[0] as usize).copied().unwrap_or(0));
    }
    gather::<u64, u64>(table, strips);
}

/// The high word of a product, from those of the halves. Vector instructions have no wider ones.
#[inline(always)]
fn mul_high(a: u64, b: u64) -> u64 {
    const LOW: u64 = u32::MAX as u64;
    let first = (a >> 32) * (b & LOW) + (((a & LOW) * (b & LOW)) >> 32);
    let second = (a & LOW) * (b >> 32) + (first & LOW);
    (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32)
}

/// Goes a row at a time, which takes no division for each element.
#[inline(always)]
fn positions(position: Position, Context { elements, row_len, .. }: &Context<'_>, result: &mut [u32]) {
    let row_len = if position == Position::Index { usize::MAX } else { *row_len };
    let (mut row, mut col, mut unwritten) =
        (elements.start / row_len, elements.start % row_len, &mut result[..elements.len()]);
    while !unwritten.is_empty() {
        let (in_row, rest) = unwritten.split_at_mut(unwritten.len().min(row_len - col));
        for (offset, to) in in_row.iter_mut().enumerate() {
            *to = if position == Position::Row { row } else { col + offset } as u32;
        }
        (row, col, unwritten) = (row + 1, 0, rest);
    }
}
