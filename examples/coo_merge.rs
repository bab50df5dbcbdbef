//! Adds, subtracts, multiplies or divides two sparse matrices, elementwise, as one awaited CUDA graph.

mod common;
#[path = "common/value_type.rs"]
mod value_type;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use common::files::{self, Files};
use common::{Device, Outcome};
use sparsedag::{Binary, Graph, Number, Triplets, io};
use value_type::{ValueType, with_value_type};

/// Merges two matrices elementwise: Matrix Market files, .npz files or edge lists, or built-in ones if none are named.
#[derive(Parser)]
#[command(override_usage = "coo_merge [add|sub|mul|div] [A.mtx B.mtx] [OPTIONS]")]
// Here `--format` is the one to merge in.
#[command(mut_arg("input_format", |flag| flag.long("input-format").alias(None)))]
struct Arguments {
    /// The operation (add by default), then the two files.
    #[arg(value_name = "OP A B")]
    words: Vec<PathBuf>,
    /// Writes the result here, in the format that its extension gives.
    #[arg(short, long, value_name = "C.mtx")]
    output: Option<PathBuf>,
    /// Uses the transpose of B.
    #[arg(long)]
    transpose_b: bool,
    /// The format to merge in.
    #[arg(long, value_enum, default_value_t = Format::Coo)]
    format: Format,
    /// The type to compute in.
    #[arg(long, value_enum, default_value_t = ValueType::F64)]
    dtype: ValueType,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    device: Device,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Coo,
    Csr,
    Csc,
}

impl Arguments {
    fn op_and_files(&self) -> Outcome<(Binary, &[PathBuf])> {
        let ops = [("add", Binary::Add), ("sub", Binary::Sub), ("mul", Binary::Mul), ("div", Binary::Div)];
        let named = self.words.first().and_then(|word| ops.into_iter().find(|(name, _)| word.as_os_str() == *name));
        match (named, &self.words[usize::from(named.is_some())..]) {
            (_, files @ ([] | [_, _])) => Ok((named.map_or(Binary::Add, |(_, op)| op), files)),
            (None, [word, _, _]) => Err(format!("{word:?} is not add, sub, mul or div").into()),
            _ => Err("expected add, sub, mul or div, and then either two files or none".into()),
        }
    }
}

/// A band of a 10,000 × 10,000 matrix, with each row's entries listed backwards so that they need sorting.
fn built_in<T: Number>(offsets: [u32; 5]) -> Outcome<Triplets<T>> {
    const ORDER: u32 = 10_000;
    let mut text = format!("%%MatrixMarket matrix coordinate integer general\n{ORDER} {ORDER} {}\n", 5 * ORDER);
    for (row, offset) in (0..ORDER).flat_map(|row| offsets.map(|offset| (row, offset))) {
        text += &format!("{} {} {}\n", row + 1, (row + offset) % ORDER + 1, 1 + (row + offset) % 9);
    }
    Ok(io::Reader::new().read(text.as_bytes())?)
}

async fn merge<T: Number>(arguments: &Arguments) -> Outcome {
    let (op, files) = arguments.op_and_files()?;
    let (a, b): (Triplets<T>, Triplets<T>) = match files {
        [a, b] => (arguments.files.read(a)?, arguments.files.read(b)?),
        _ => (built_in([4, 3, 2, 1, 0])?, built_in([8, 6, 4, 2, 0])?),
    };
    let b = if arguments.transpose_b { b.transposed() } else { b };

    let mut graph = Graph::new();
    let (a_input, b_input) = (graph.input("A", a.bound()), graph.input("B", b.bound()));
    let merged = match arguments.format {
        Format::Coo => graph.elementwise(a_input, b_input, op)?,
        Format::Csr => {
            let (a, b) = (graph.to_csr(a_input)?, graph.to_csr(b_input)?);
            let merged = graph.elementwise(a, b, op)?;
            graph.to_coo(merged)?
        }
        Format::Csc => {
            let (a, b) = (graph.to_csc(a_input)?, graph.to_csc(b_input)?);
            let merged = graph.elementwise(a, b, op)?;
            graph.to_coo(merged)?
        }
    };
    let output = graph.output("C", merged)?;

    let executor = arguments.device.executor()?;
    let plan = executor.compile(&graph).await?;
    println!("plan: {}", common::describe(&executor, &plan));

    let (a, b) = (executor.upload(&a).await?, executor.upload(&b).await?);
    let run = || plan.run().bind(a_input, &a).bind(b_input, &b);
    // The first run allocates and instantiates. The second is what a service would see.
    run().await?;
    let started = Instant::now();
    let c = run().await?.get(output)?;
    let elapsed = started.elapsed();

    println!("result: {} x {}, {} entries", c.shape().0, c.shape().1, c.len());
    println!("time: {:.1} µs", elapsed.as_secs_f64() * 1e6);
    if let Some(path) = &arguments.output {
        files::write(path, &c.to_host().await?)?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    common::exit(with_value_type!(arguments.dtype, merge(&arguments)))
}
