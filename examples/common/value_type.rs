//! The values of the merges' `--dtype`.

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ValueType {
    F16,
    Bf16,
    F32,
    F64,
    I32,
    I64,
    C64,
    C128,
}

/// Awaits an async function that is generic over the type of the values.
macro_rules! with_value_type {
    ($dtype:expr, $function:ident $arguments:tt) => {
        match $dtype {
            ValueType::F16 => $function::<sparsedag::half::f16> $arguments.await,
            ValueType::Bf16 => $function::<sparsedag::half::bf16> $arguments.await,
            ValueType::F32 => $function::<f32> $arguments.await,
            ValueType::F64 => $function::<f64> $arguments.await,
            ValueType::I32 => $function::<i32> $arguments.await,
            ValueType::I64 => $function::<i64> $arguments.await,
            ValueType::C64 => $function::<sparsedag::num_complex::Complex32> $arguments.await,
            ValueType::C128 => $function::<sparsedag::num_complex::Complex64> $arguments.await,
        }
    };
}

pub(crate) use with_value_type;
