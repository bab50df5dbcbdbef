//! Rust's operators on handles, expressions and literals.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Shl, Shr, Sub};

use half::{bf16, f16};

use super::expr::IntoTree;
use super::{Elementwise, Expr, Function, IntoExpr, Pairs};
use crate::data::{Bitwise, Data, IntOrFloat, Integer};
use crate::graph::{Input, Node};

macro_rules! operators {
    ($($operand:ty),*) => {$(
        operators!(@binary $operand, [Element: IntOrFloat], Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem);
        operators!(@binary $operand, [Element: Bitwise], BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
        operators!(@binary $operand, [Element: Integer], Shl shl Shl, Shr shr Shr);
        operators!(@integers $operand, u8, u16, u32, u64, i8, i16, i32, i64);
        operators!(@numbers $operand, f16, bf16, f32, f64);

        impl<D: Elementwise<Element: IntOrFloat>> Neg for $operand {
            type Output = Expr<D>;

            fn neg(self) -> Expr<D> {
                Expr::of(self.into_tree().negated())
            }
        }

        impl<D: Elementwise<Element: Bitwise>> Not for $operand {
            type Output = Expr<D>;

            fn not(self) -> Expr<D> {
                Expr::of(self.into_tree().inverted())
            }
        }
    )*};
    (@binary $operand:ty, $element:tt, $($name:ident $method:ident $function:ident),*) => {
        $(operators!(@one $operand, $element, $name $method $function);)*
    };
    (@one $operand:ty, [$($element:tt)*], $name:ident $method:ident $function:ident) => {
        impl<D: Pairs<R::Data> + Data<$($element)*>, R: IntoExpr> $name<R> for $operand {
            type Output = Expr<D::Wider>;

            fn $method(self, right: R) -> Self::Output {
                Expr::of(self.into_tree().operator(Function::$function, &right.into_tree()))
            }
        }
    };
    (@integers $operand:ty, $($literal:ty),*) => {
        operators!(@numbers $operand, $($literal),*);
        $(operators!(@left $operand, $literal, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr);)*
    };
    (@numbers $operand:ty, $($literal:ty),*) => {
        $(operators!(@left $operand, $literal, Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem);)*
    };
    (@left $operand:ty, $literal:ty, $($name:ident $method:ident $function:ident),*) => {$(
        #[doc(hidden)]
        impl<D: Elementwise<Element = $literal>> $name<$operand> for $literal {
            type Output = Expr<D>;

            fn $method(self, right: $operand) -> Expr<D> {
                Expr::of(self.into_tree().operator(Function::$function, &right.into_tree()))
            }
        }
    )*};
}

operators!(Input<D>, Node<D>, Expr<D>, &Expr<D>);
