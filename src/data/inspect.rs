//! Comparing and printing containers on the host.

use std::fmt;

use super::compressed::expand_offsets;
use super::{Data, Element, Host, Kind, Value};

/// Printing stops after this many entries, rows or elements of a row.
const MOST_SHOWN: usize = 20;

/// Equal in shape and in what they store, in the same order. As with the elements themselves, NaN equals nothing.
impl<D: Data> PartialEq for Host<D> {
    fn eq(&self, other: &Self) -> bool {
        let [a, b] = [self, other].map(|host| host.value().unprepared());
        let mut positions = a.columns().iter().zip(b.columns()).rev().skip(1);
        a.spec().as_bound() == b.spec().as_bound()
            && positions.all(|(a, b)| a.bytes() == b.bytes())
            && a.values().as_slice::<D::Element>() == b.values().as_slice()
    }
}

/// Shows the first 20 entries, rows and columns. A precision, as in `{:.3}`, applies to each element.
impl<D: Data> fmt::Display for Host<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = &self.value().unprepared();
        let (elements, row_len) = (value.values().as_slice::<D::Element>(), value.spec().row_len());
        match value.spec().kind {
            Kind::Scalar => fmt::Debug::fmt(&elements[0], f),
            Kind::Array => write_list(f, elements),
            Kind::Dense => write_lines(f, value, |f, row| write_list(f, &elements[row * row_len..][..row_len])),
            _ => {
                let positions = Vec::from_iter(value.positions().take(MOST_SHOWN));
                write_lines(f, value, |f, entry| {
                    write!(f, "{:?}  ", positions[entry])?;
                    fmt::Debug::fmt(&elements[entry], f)
                })
            }
        }
    }
}

fn write_list<T: Element>(f: &mut fmt::Formatter<'_>, elements: &[T]) -> fmt::Result {
    let mut list = f.debug_list();
    list.entries(elements.iter().take(MOST_SHOWN));
    if elements.len() > MOST_SHOWN { list.finish_non_exhaustive() } else { list.finish() }
}

fn write_lines(
    f: &mut fmt::Formatter<'_>,
    value: &Value,
    write_line: impl Fn(&mut fmt::Formatter<'_>, usize) -> fmt::Result,
) -> fmt::Result {
    f.write_str(&value.spec().describe())?;
    for line in 0..value.len().min(MOST_SHOWN) {
        f.write_str("\n  ")?;
        write_line(f, line)?;
    }
    if value.len() > MOST_SHOWN { f.write_str("\n  ..") } else { Ok(()) }
}

impl Value {
    /// The row and column of each entry of a matrix on the host, in the order that they are stored in.
    pub(crate) fn positions(&self) -> Box<dyn Iterator<Item = (u32, u32)> + '_> {
        let [first, second] = [0, 1].map(|part| self.columns()[part].as_slice::<u32>());
        match self.spec().kind {
            Kind::Csr => Box::new(expand_offsets(first).zip(second.iter().copied())),
            Kind::Csc => Box::new(second.iter().copied().zip(expand_offsets(first))),
            _ => Box::new(first.iter().copied().zip(second.iter().copied())),
        }
    }
}
