//! One entry's line.

use super::header::{Field, Format, Header};
use super::words::Words;
use crate::io::error::{Error, Quoted, Result};
use crate::io::text::{Text, parse_integer};

/// An entry as its line gives it. An array's lines give no position, so there it is zero.
#[inline]
pub(super) fn parse<T: Text>(header: &Header, mut words: Words) -> Result<(u32, u32, T)> {
    let (row, col) = match header.banner.format {
        Format::Array => (0, 0),
        Format::Coordinate => (
            index(&mut words, "row", header.shape.0)?,
            if header.banner.has_columns() { index(&mut words, "column", header.shape.1)? } else { 0 },
        ),
    };
    Ok((row, col, value(words, header.banner.field)?))
}

/// A one-pass fast path for [`parse`], for lines as programs write them: plain indices and a value, one space or tab
/// apart. Returns the entry on the first line of `text`, and that line's length.
#[inline]
pub(super) fn parse_plain<T: Text>(header: &Header, text: &[u8]) -> Option<((u32, u32, T), usize)> {
    if header.banner.format != Format::Coordinate || !header.banner.has_columns() {
        return None;
    }
    let (row, rest) = plain_index(text, header.shape.0)?;
    let (col, rest) = plain_index(after_blank(rest)?, header.shape.1)?;
    let (value, rest) = match header.banner.field {
        Field::Pattern => (T::ONE, rest),
        Field::Real => {
            let rest = after_blank(rest)?;
            let (value, len) = T::parse_start(rest)?;
            (value, &rest[len..])
        }
        Field::Integer | Field::Complex => return None,
    };
    let (&[b'\n', ref rest @ ..] | &[b'\r', b'\n', ref rest @ ..]) = rest else { return None };
    Some(((row, col, value), text.len() - rest.len()))
}

#[inline]
fn after_blank(text: &[u8]) -> Option<&[u8]> {
    text.split_first().filter(|(blank, _)| matches!(blank, b' ' | b'\t')).map(|(_, rest)| rest)
}

/// An index of up to ten digits. The first eight are read as one word, since a loop would mispredict where they end.
#[inline(always)]
fn plain_index(text: &[u8], size: u32) -> Option<(u32, &[u8])> {
    const EACH_BYTE: u64 = u64::from_le_bytes([1; 8]);
    let digits = u64::from_le_bytes(*text.first_chunk()?) ^ (EACH_BYTE * u64::from(b'0'));
    let above_nine = (digits | digits.wrapping_add(EACH_BYTE * 6)) & (EACH_BYTE * 0xf0);
    let mut len = above_nine.trailing_zeros() as usize / 8;
    // Shifting drops what follows and leaves leading zeros. Then neighbours join into pairs, fours and all eight.
    let ones = digits.checked_shl(64 - 8 * len as u32)?;
    let pairs = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let mut index = (fours & 0xffff) * 10_000 + (fours >> 32);
    while let (8..10, Some(digit @ b'0'..=b'9')) = (len, text.get(len)) {
        (index, len) = (index * 10 + u64::from(digit - b'0'), len + 1);
    }
    (1..=size.into()).contains(&index).then(|| (index as u32 - 1, &text[len..]))
}

/// Reads an index that counts from 1, and counts it from 0.
#[inline]
fn index(words: &mut Words, what: &str, size: u32) -> Result<u32> {
    let word = words.expect(what)?;
    match parse_integer(word)? {
        Some(index) if (1..=size.into()).contains(&index) => Ok(index as u32 - 1),
        Some(_) => Err(Error::malformed(format!("{what} {} is outside the range 1 to {size}", Quoted(word)))),
        None => Err(Error::malformed(format!("{what} {} is not an integer", Quoted(word)))),
    }
}

/// Reads the rest of an entry's line.
#[inline]
fn value<T: Text>(mut words: Words, field: Field) -> Result<T> {
    let (value, what) = match field {
        Field::Pattern => (T::ONE, "a `pattern` entry, which has no value"),
        Field::Real => (T::parse(words.expect("value")?)?, "a `real` value"),
        Field::Integer => (exact_integer(words.expect("value")?)?, "an `integer` value"),
        Field::Complex => {
            (T::parse_complex(words.expect("value")?, words.expect("imaginary part")?)?, "a `complex` value")
        }
    };
    words.finish(what).map(|()| value)
}

fn exact_integer<T: Text>(word: &[u8]) -> Result<T> {
    let integer = parse_integer(word)?
        .ok_or_else(|| Error::malformed(format!("the banner says `integer`, but {} is not one", Quoted(word))))?;
    T::exactly(integer)
        .ok_or_else(|| Error::unrepresentable(format!("{} cannot hold the integer {} exactly", T::DTYPE, Quoted(word))))
}
