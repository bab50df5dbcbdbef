//! Matrices whose shape only the device knows, such as the rows that a counted array selects.
//!
//! Such a *counted* shape is held as a matrix that is padded with empty rows and columns to a shape that the host knows,
//! and a *count* for each true dimension: an array that is as long as that dimension, and whose elements are not read.
//!
//! Ops run on the padded matrix. Each only says how its dimensions relate, in a notation like einsum's, such as
//! `"rc,c->r"` for `spmv`:
//! - A matrix has two letters, and an array one, for its length. Dimensions with the same letter must be equal.
//! - The last word of a side also applies to any further operands or results.
//! - A word with the wrong number of letters for its value is ignored.
//! - A capital letter is a dimension that must not be counted.

mod steps;

use smallvec::smallvec;

pub(crate) use self::steps::{Agree, AxisLength, Count, Cut, Fit};
use super::{Decomposition, Graph, Op, Port, Ports, Role, Specs};
use crate::data::{DType, Kind, Spec};
use crate::error::{Cause, Result};

/// For an op whose matrices all have one shape.
pub(crate) const SAME_SHAPE: Option<&str> = Some("rc->rc");

fn refusal() -> Cause {
    let advice = "only a run knows this matrix's shape, and this op needs it sooner; give it one by `with_shape`";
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
        matrix.counts[axis].map_or_else(|| self.step(AxisLength { axis }, &[matrix.value]), Ok)
    }

    /// Both of those.
    pub(crate) fn counts_of(&mut self, matrix: Uncounted) -> Result<[Port; 2]> {
        Ok([self.count_of(matrix, 0)?, self.count_of(matrix, 1)?])
    }

    /// The reverse of `uncount`. In each counted dimension, the padded size must equal the count's capacity.
    pub(crate) fn recount(&mut self, matrix: Uncounted) -> Result<Port> {
        if matrix.counts == [None; 2] {
            return Ok(matrix.value);
        }
        let [rows, cols] = self.counts_of(matrix)?;
        self.step(Count(matrix.counts.map(|count| count.is_some())), &[matrix.value, rows, cols])
    }
}

impl Op {
    /// The decomposition that runs this op on padded matrices, if an operand has a counted shape.
    pub(crate) fn padded(&self, inputs: &[Spec]) -> Result<Option<Decomposition>, Cause> {
        let dimensions = match self.role() {
            _ if !inputs.iter().any(Spec::has_counted_shape) => None,
            Role::Compute(operation) => Some(operation.dimensions(inputs).ok_or_else(refusal)?),
            Role::Composite(decomposition) => decomposition.dimensions,
            _ => None,
        };
        Ok(dimensions.map(|dimensions| {
            let op = self.clone();
            Decomposition::new(move |steps, operands| pad(&op, dimensions, steps, operands))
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

/// Checks that a dimension is equal in the operands that share it, and pads them all to one size. `places` has each one's
/// port and axis. Returns the dimension's count, or `None` if a matrix of known shape fixes it.
fn align(steps: &mut Graph, operands: &mut [Uncounted], places: &[(usize, usize)]) -> Result<Option<Port>> {
    let (mut counts, mut known) = (Ports::new(), None);
    for &(port, axis) in places {
        let operand = operands[port];
        let is_array = matches!(steps.spec(operand.value).kind, Kind::Array | Kind::Dense);
        let count = if is_array { operand.value } else { steps.count_of(operand, axis)? };
        if !is_array && operand.counts[axis].is_none() {
            known = Some(count);
        }
        counts.push(count);
    }
    if let [only] = counts[..] {
        return Ok(Some(only));
    }
    let agreed = steps.step(Agree(counts.len()), &counts)?;
    for &(port, axis) in places {
        operands[port].value = steps.step(Fit { axis }, &[operands[port].value, known.unwrap_or(agreed), agreed])?;
    }
    Ok(known.is_none().then_some(agreed))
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

    let count_of = |letter: u8| counts.iter().find(|count| count.0 == letter).and_then(|count| count.1);
    let padded = Ports::from_iter(operands.iter().map(|operand| operand.value));
    let results = steps.push(op.clone(), &padded)?.into_iter().enumerate();
    let counted = |(place, value)| match *letters(made, place, &steps.spec(value)) {
        [rows, cols] => steps.recount(Uncounted { value, counts: [rows, cols].map(count_of) }),
        [len] => count_of(len).map_or(Ok(value), |count| steps.step(Cut, &[value, count])),
        _ => Ok(value),
    };
    results.map(counted).collect()
}
