//! A formula as arithmetic that the kernel which makes one of its operands can do on each element, before storing it.

use super::term::Emitted;
use super::{Formula, Inline, InlineTerm, Phase, Term, Work};
use crate::data::DType;
use crate::ops::expression::Axis;

/// Beyond this [weight](Formula::weight), the arithmetic would crowd the other kernel's registers.
const MOST_WEIGHT: usize = 300;

/// How the values of an operand are paired with the elements of a `Dense`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Spread {
    Scalar,
    Each,
    /// A line beyond the operand's length gets zero.
    PerLine(Axis),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Epilogue {
    /// The port of the operand that the other kernel makes.
    pub port: usize,
    /// The port, the pairing and the type of each other operand that it reads.
    pub operands: Vec<(usize, Spread, DType)>,
    /// Its inputs are the element, and then the other operands' values.
    pub inline: Inline,
}

impl Formula {
    /// `None` unless it only maps each element of the `Dense` at `port` to one of the same type.
    pub fn as_epilogue(&self, port: usize) -> Option<Epilogue> {
        let &[result] = &self.results[..] else { return None };
        let is_plain = self.lines.is_none() && !self.ends_passes && !self.has_checks();
        (is_plain && self.terms[result].phase == Phase::Each && self.weight() <= MOST_WEIGHT).then_some(())?;

        let (mut operands, mut terms, mut places) = (Vec::new(), Vec::new(), vec![None; self.terms.len()]);
        for number in Emitted::new(self).missing(&[result]) {
            let Term { work, dtype, phase } = self.terms[number];
            let mut input = |port, spread| {
                operands.push((port, spread, dtype));
                InlineTerm::Input(operands.len())
            };
            let term = match work {
                Work::Literal(bits) => InlineTerm::Literal(bits),
                Work::Operand(read) if read == port => InlineTerm::Input(0),
                Work::Operand(read) => input(read, if phase == Phase::Each { Spread::Each } else { Spread::Scalar }),
                Work::LookUp(read, [index, _]) => match self.terms[index].work {
                    Work::Coordinate(axis) => input(read, Spread::PerLine(axis)),
                    _ => return None,
                },
                Work::Apply(function, [a, b, c]) => InlineTerm::Apply(function, [places[a]?, places[b]?, places[c]?]),
                // A look-up does without these, and arithmetic on one finds that it has no place.
                _ => continue,
            };
            places[number] = Some(terms.len());
            terms.push((term, dtype));
        }
        let inline = Inline(terms);
        let keeps_type = places[result].is_some() && inline.type_of(0) == Some(self.terms[result].dtype);
        keeps_type.then_some(Epilogue { port, operands, inline })
    }
}
