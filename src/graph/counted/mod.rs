//! Matrices whose shape only the device knows, such as the rows that a counted array selects.
//!
//! Such a matrix is a padded one, whose extra rows and columns are empty, with an array as long as each of its true
//! dimensions. Ops run on the padded matrix, and say only how their dimensions relate, as in `"rc,c->r"` for `spmv`:
//! two letters for a matrix, and one for the length of an array. The last word of a side stands for any further
//! values, a word that does not suit its value is ignored, and a capital is a dimension that the host must know.

mod steps;

use smallvec::smallvec;

pub(crate) use self::steps::{Agree, Count, Cut, Fit, Span};
use super::{Graph, Op, Port, Ports, Recipe, Role, Specs};
use crate::data::{DType, Kind, Spec};
use crate::error::{Cause, Result};

/// For an op whose matrices all have one shape.
pub(crate) const SAME_SHAPE: Option<&str> = Some("rc->rc");

fn refusal() -> Cause {
    let advice =
        "only a run knows this matrix's shape, which this op cannot wait for; `resize` it to a known one first";
    Cause::Invalid(advice.into())
}

impl Spec {
    /// The padded matrix, and the arrays that count its rows and its columns.
    pub(super) fn uncounted(&self) -> Specs {
        let [rows, cols] = [0, 1].map(|axis| Self::array(DType::U32, self.shape[axis] as usize));
        smallvec![self.with_shape(self.shape.matrix()), rows, cols]
    }
}

/// A value, padded if it is a matrix of counted shape, and the arrays that count any such dimensions.
#[derive(Clone, Copy)]
pub(crate) struct Uncounted {
    pub value: Port,
    pub counts: [Option<Port>; 2],
}

impl Graph {
    pub(crate) fn uncount(&mut self, value: Port) -> Result<Uncounted> {
        let spec = self.spec(value);
        let value = if spec.has_counted_shape() { self.step(Role::Uncount, &[value])? } else { value };
        Ok(Uncounted { value, counts: [0, 1].map(|axis| spec.counted[axis].then(|| value.sibling(1 + axis))) })
    }

    /// An array as long as one of a matrix's true dimensions.
    pub(crate) fn count_of(&mut self, matrix: Uncounted, axis: usize) -> Result<Port> {
        matrix.counts[axis].map_or_else(|| self.step(Span { axis }, &[matrix.value]), Ok)
    }

    /// Each dimension that is counted must be as large as its count's capacity.
    pub(crate) fn recount(&mut self, matrix: Uncounted) -> Result<Port> {
        if matrix.counts == [None; 2] {
            return Ok(matrix.value);
        }
        let operands = [matrix.value, self.count_of(matrix, 0)?, self.count_of(matrix, 1)?];
        self.step(Count(matrix.counts.map(|count| count.is_some())), &operands)
    }
}

impl Op {
    /// What takes its place if an operand has a counted shape.
    pub(crate) fn padded(&self, inputs: &[Spec]) -> Result<Option<Recipe>, Cause> {
        let dimensions = match self.role() {
            _ if !inputs.iter().any(Spec::has_counted_shape) => None,
            Role::Compute(operation) => Some(operation.dimensions(inputs).ok_or_else(refusal)?),
            Role::Composite(recipe) => recipe.dimensions,
            _ => None,
        };
        Ok(dimensions.map(|dimensions| {
            let op = self.clone();
            Recipe::new(move |steps, operands| pad(&op, dimensions, steps, operands))
        }))
    }
}

/// The letters that one side of the dimensions has for a value.
fn letters<'a>(side: &'a str, place: usize, spec: &Spec) -> &'a [u8] {
    let word = side.split(',').take(place + 1).last().unwrap_or_default().as_bytes();
    let suits = match spec.kind {
        Kind::Scalar => false,
        Kind::Array | Kind::Dense => word.len() == 1,
        _ => word.len() == 2,
    };
    if suits { word } else { &[] }
}

/// Pads a dimension that these operands share to one size, and returns the array that counts it.
fn align(steps: &mut Graph, operands: &mut [Uncounted], places: &[(usize, usize)]) -> Result<Port> {
    let mut count_at = |&(port, axis): &(usize, usize)| match steps.spec(operands[port].value).kind {
        Kind::Array | Kind::Dense => Ok(operands[port].value),
        _ => steps.count_of(operands[port], axis),
    };
    let counts = places.iter().map(&mut count_at).collect::<Result<Ports>>()?;
    if let [only] = counts[..] {
        return Ok(only);
    }
    let count = steps.step(Agree(counts.len()), &counts)?;
    for &(port, axis) in places {
        operands[port].value = steps.step(Fit { axis }, &[operands[port].value, count])?;
    }
    Ok(count)
}

/// Runs `op` on padded operands, and gives its results their counts.
fn pad(op: &Op, dimensions: &str, steps: &mut Graph, operands: &[Port]) -> Result<Ports> {
    let (given, made) = dimensions.split_once("->").expect("dimensions have two sides");
    let words = Vec::from_iter((0..).zip(operands).map(|(port, &value)| letters(given, port, &steps.spec(value))));
    let mut operands = operands.iter().map(|&value| steps.uncount(value)).collect::<Result<Vec<_>>>()?;
    let mut counts = Vec::new();
    for letter in given.bytes().filter(u8::is_ascii_alphabetic) {
        let places = words.iter().enumerate().flat_map(|(port, word)| (0..word.len()).map(move |axis| (port, axis)));
        let places = Vec::from_iter(places.filter(|&(port, axis)| words[port][axis] == letter));
        let is_counted = places.iter().any(|&(port, axis)| operands[port].counts[axis].is_some());
        if is_counted && letter.is_ascii_uppercase() {
            return Err(refusal().into());
        }
        if is_counted && counts.iter().all(|&(other, _)| other != letter) {
            counts.push((letter, align(steps, &mut operands, &places)?));
        }
    }

    let count_of = |letter: u8| counts.iter().find(|count| count.0 == letter).map(|count| count.1);
    let padded = Ports::from_iter(operands.iter().map(|operand| operand.value));
    let results = steps.push(op.clone(), &padded)?.into_iter().enumerate();
    let counted = |(place, value)| match *letters(made, place, &steps.spec(value)) {
        [rows, cols] => steps.recount(Uncounted { value, counts: [rows, cols].map(count_of) }),
        [len] => count_of(len).map_or(Ok(value), |count| steps.step(Cut, &[value, count])),
        _ => Ok(value),
    };
    results.map(counted).collect()
}
