//! Converts a sparse matrix from one file format to another.

#[allow(dead_code, reason = "each example uses a part")]
mod common;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use common::Outcome;
use common::files::{self, Files};
use sparsedag::Number;
use sparsedag::io::{self, ErrorKind};
use sparsedag::num_complex::{Complex32, Complex64};

/// Converts a sparse matrix between Matrix Market, .npz and edge lists, by the files' names. Text may end in .gz.
/// Entries keep their order and their repeats.
#[derive(Parser)]
struct Arguments {
    /// The file to read.
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write.
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The type of the values. The default is the first of f64, i64 and c128 that holds them all.
    #[arg(long, value_enum)]
    dtype: Option<ValueType>,
    #[command(flatten)]
    files: Files,
}

#[derive(Clone, Copy, ValueEnum)]
enum ValueType {
    F32,
    F64,
    I32,
    I64,
    C64,
    C128,
}

fn convert<T: Number>(arguments: &Arguments) -> Outcome {
    let matrix = arguments.files.read::<T>(&arguments.input)?.as_host().expect("files are read into host memory");
    files::write(&arguments.output, &matrix)?;
    // The output may be standard output.
    eprintln!("{} x {}, {} entries of {}", matrix.shape().0, matrix.shape().1, matrix.len(), T::DTYPE);
    Ok(())
}

fn convert_as(dtype: ValueType, arguments: &Arguments) -> Outcome {
    match dtype {
        ValueType::F32 => convert::<f32>(arguments),
        ValueType::F64 => convert::<f64>(arguments),
        ValueType::I32 => convert::<i32>(arguments),
        ValueType::I64 => convert::<i64>(arguments),
        ValueType::C64 => convert::<Complex32>(arguments),
        ValueType::C128 => convert::<Complex64>(arguments),
    }
}

fn run(arguments: &Arguments) -> Outcome {
    let needs_another_type = |error: &(dyn Error + 'static)| {
        let error = error.downcast_ref::<io::Error>();
        error.is_some_and(|error| error.kind() == ErrorKind::Unrepresentable && error.path() == Some(&arguments.input))
    };
    match convert_as(arguments.dtype.unwrap_or(ValueType::F64), arguments) {
        // A pipe cannot be read again.
        Err(error) if arguments.dtype.is_none() && needs_another_type(&*error) && arguments.input.is_file() => {
            let mut others = [ValueType::I64, ValueType::C128].into_iter().map(|dtype| convert_as(dtype, arguments));
            others
                .find(|outcome| !outcome.as_ref().is_err_and(|error| needs_another_type(&**error)))
                .unwrap_or(Err(error))
        }
        outcome => outcome,
    }
}

fn main() -> ExitCode {
    common::exit(run(&Arguments::parse()))
}
