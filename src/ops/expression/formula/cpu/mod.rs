//! A formula on the CPU, as a few passes of vectorised code, with its totals in the kernel's order.

mod direct;
mod elements;
mod joins;
mod lines;
mod pass;
mod products;
mod source;

use smallvec::{SmallVec, smallvec};

pub(super) use self::pass::Pass;
use self::source::Source;
use super::{Formula, Phase, Product, Work};
use crate::data::{Column, Spec, Value};
use crate::error::Cause;
use crate::graph::{CpuNode, Values};

/// What a formula's passes read and have made.
#[derive(Default)]
struct Columns(SmallVec<[(Source, Column); 4]>);

impl Columns {
    fn set(&mut self, source: Source, column: Column) {
        self.0.push((source, column));
    }

    fn get(&self, wanted: Source) -> Option<&Column> {
        self.0.iter().rev().find(|(source, _)| *source == wanted).map(|(_, column)| column)
    }

    /// By [`Source::number`].
    fn bytes(&self) -> SmallVec<[&[u8]; 16]> {
        let len = self.0.iter().map(|(source, _)| source.number() + 1).max().unwrap_or(0);
        let mut bytes = smallvec![&[][..]; len];
        self.0.iter().for_each(|(source, column)| bytes[source.number()] = column.bytes());
        bytes
    }
}

fn passes(formula: &Formula) -> &[Pass] {
    formula.code.passes.get_or_init(|| Pass::all_of(formula))
}

/// Whether all that it does with its elements is to take [dot products](products) of lines with an array.
pub(super) fn has_only_products(formula: &Formula) -> bool {
    passes(formula).iter().all(|pass| pass.phase != Phase::Each || !pass.has_tape())
}

pub(super) fn run(formula: &Formula, node: &CpuNode<'_>) -> Result<Values, Cause> {
    let mut columns = operands(formula, node)?;
    let extent = node.inputs.first().filter(|_| formula.has_extent);
    let shape = extent.map_or([0, 1], |extent| [extent.len(), extent.spec().row_len()]);
    let lines = formula.lines.map_or(0, |axis| shape[axis as usize]);
    let mut failures = Vec::new();
    for pass in passes(formula) {
        let sources = columns.bytes();
        let made = match (pass.phase, formula.lines) {
            (Phase::Each, Some(axis)) if !pass.totals.is_empty() => lines::run(pass, &sources, shape, axis),
            (Phase::Each, _) => elements::run(pass, &sources, shape, &mut failures),
            (Phase::Line, _) => elements::run(pass, &sources, [lines, 1], &mut failures),
            _ => elements::run(pass, &sources, [1, 1], &mut failures),
        };
        drop(sources);
        made.into_iter().for_each(|(source, column)| columns.set(source, column));
    }
    if let Some(failure) = failures.into_iter().min_by_key(|failure| (failure.check, failure.entry)) {
        return Err(failure.cause);
    }
    let result = |(&term, spec): (&usize, &Spec)| {
        let column = columns.get(Source::Term(term)).expect("a pass has stored it").clone();
        Value::from_columns(spec.with_capacity(shape[0]), [column])
    };
    Ok(formula.results.iter().zip(node.output_specs).map(result).collect())
}

fn operands(formula: &Formula, node: &CpuNode<'_>) -> Result<Columns, Cause> {
    let mut columns = Columns::default();
    for (number, term) in formula.terms.iter().enumerate() {
        match term.work {
            Work::Operand(port) => columns.set(Source::Term(number), node.column(port).clone()),
            Work::LookUp(port, _) => columns.set(Source::Table(port), node.column(port).clone()),
            Work::Size(port, size) => {
                let of = &node.inputs[port];
                columns.set(Source::Term(number), vec![size.fixed_by(of.spec()).unwrap_or(of.len()) as u32].into());
            }
            Work::Product(product) => {
                let spec = node.input_specs[0].with_dtype(term.dtype);
                columns.set(Source::Term(number), product_of(formula, product, spec, node)?);
            }
            _ => {}
        }
    }
    Ok(columns)
}

fn product_of(formula: &Formula, product: Product, spec: Spec, node: &CpuNode<'_>) -> Result<Column, Cause> {
    let operands = product.ports().map(|port| (node.inputs[port].clone(), node.input_specs[port]));
    let (inputs, input_specs): (SmallVec<[_; 3]>, SmallVec<[_; 3]>) = operands.unzip();
    let part = CpuNode { inputs: &inputs, input_specs: &input_specs, output_specs: &[spec] };
    Ok(formula.product_ops[product.op].run_on_cpu(&part)?[0].values().clone())
}
