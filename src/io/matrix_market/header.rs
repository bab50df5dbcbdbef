//! The banner and the size line.

use super::words::{Words, parse_data};
use crate::io::entries::check_len;
use crate::io::error::{Error, Quoted, Result};
use crate::io::text::{Lines, parse_integer};

#[derive(Clone, Copy, PartialEq)]
enum Object {
    Matrix,
    Vector,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Coordinate,
    Array,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Real,
    Integer,
    Complex,
    Pattern,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

const OBJECTS: &[(&str, Object)] = &[("matrix", Object::Matrix), ("vector", Object::Vector)];
const FORMATS: &[(&str, Format)] = &[("coordinate", Format::Coordinate), ("array", Format::Array)];
const FIELDS: &[(&str, Field)] = &[
    ("real", Field::Real),
    ("double", Field::Real),
    ("integer", Field::Integer),
    ("unsigned-integer", Field::Integer),
    ("complex", Field::Complex),
    ("pattern", Field::Pattern),
];
const SYMMETRIES: &[(&str, Symmetry)] = &[
    ("general", Symmetry::General),
    ("symmetric", Symmetry::Symmetric),
    ("skew-symmetric", Symmetry::Skew),
    ("hermitian", Symmetry::Hermitian),
];

#[derive(Clone, Copy)]
pub(super) struct Banner {
    object: Object,
    pub format: Format,
    pub field: Field,
    pub symmetry: Symmetry,
}

impl Banner {
    fn parse(line: &[u8]) -> Result<Self> {
        let percents = line.iter().take_while(|&&byte| byte == b'%').count();
        let mut words = Words(&line[percents..]);
        if percents == 0 || !words.next().is_some_and(|word| word.eq_ignore_ascii_case(b"MatrixMarket")) {
            return Err(Error::malformed(format!("expected a `%%MatrixMarket` banner, found {}", Quoted(line))));
        }
        let banner = Self {
            object: keyword(&mut words, "banner's object", OBJECTS)?,
            format: keyword(&mut words, "banner's format", FORMATS)?,
            field: keyword(&mut words, "banner's field", FIELDS)?,
            symmetry: keyword(&mut words, "banner's symmetry", SYMMETRIES)?,
        };
        words.finish("the banner")?;
        if banner.format == Format::Array && banner.field == Field::Pattern {
            return Err(Error::malformed("an `array` lists values, so its field cannot be `pattern`"));
        }
        Ok(banner)
    }

    /// Whether lines name a column. A vector has only one.
    pub fn has_columns(&self) -> bool {
        self.object == Object::Matrix
    }
}

fn keyword<T: Copy>(words: &mut Words, what: &str, choices: &[(&str, T)]) -> Result<T> {
    let word = words.expect(what)?;
    let choice = choices.iter().find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()));
    choice.map(|&(_, meaning)| meaning).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        Error::malformed(format!("the {what} is {}, not one of {}", Quoted(word), names.join(", ")))
    })
}

pub(super) struct Header {
    pub banner: Banner,
    pub shape: (u32, u32),
    /// How many entries the size line claims will follow. Some solvers leave that out for a sparse vector.
    pub listed: Option<usize>,
}

impl Header {
    pub fn read(lines: &mut Lines, max_entries: usize) -> Result<Self> {
        let banner = lines.parse_first(|line| !line.is_empty(), Banner::parse)?;
        let banner = banner.ok_or_else(|| Error::malformed("the file is empty"))?;
        let header = parse_data(lines, |words| Self::parse_sizes(banner, words, max_entries))?;
        header.ok_or_else(|| Error::malformed("the file ends before its size line").at_line(lines.number()))
    }

    fn parse_sizes(banner: Banner, mut words: Words, max_entries: usize) -> Result<Self> {
        let rows = count(&mut words, "row count", u32::MAX.into())?;
        let cols = if banner.has_columns() { count(&mut words, "column count", u32::MAX.into())? } else { 1 };
        if banner.symmetry != Symmetry::General && rows != cols {
            return Err(Error::malformed(format!("a matrix with symmetry must be square, not {rows} by {cols}")));
        }
        let shape = (rows as u32, cols as u32);
        let listed = match (banner.format, banner.symmetry) {
            (Format::Coordinate, _) if !banner.has_columns() && words.is_empty() => {
                return Ok(Self { banner, shape, listed: None });
            }
            (Format::Coordinate, _) => count(&mut words, "entry count", max_entries as u64)?,
            (Format::Array, Symmetry::General) => rows * cols,
            (Format::Array, Symmetry::Skew) => (rows * rows - rows) / 2,
            (Format::Array, _) => (rows * rows + rows) / 2,
        };
        words.finish("the sizes")?;
        check_len(listed, max_entries)?;
        Ok(Self { banner, shape, listed: Some(listed as usize) })
    }

    /// The position of an array's first value in a column: on or under the diagonal, if there is symmetry.
    pub fn top_of(&self, col: u32) -> (u32, u32) {
        match self.banner.symmetry {
            Symmetry::General => (0, col),
            Symmetry::Skew => (col.saturating_add(1), col),
            Symmetry::Symmetric | Symmetry::Hermitian => (col, col),
        }
    }

    /// An array's values run down each column in turn.
    pub fn position_after(&self, (row, col): (u32, u32)) -> (u32, u32) {
        if row + 1 < self.shape.0 { (row + 1, col) } else { self.top_of(col + 1) }
    }
}

fn count(words: &mut Words, what: &str, limit: u64) -> Result<u64> {
    let word = words.expect(what)?;
    match parse_integer(word)? {
        Some(count) if count > limit.into() => {
            Err(Error::too_large(format!("the {what} {} is past the limit of {limit}", Quoted(word))))
        }
        Some(count @ 0..) => Ok(count as u64),
        _ => Err(Error::malformed(format!("the {what} {} is not a whole number of 0 or more", Quoted(word)))),
    }
}
