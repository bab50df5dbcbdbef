//! The Python dictionary that networkx writes after an edge, such as `{'weight': 4, 'colour': 'red'}`.

use super::content::is_number;
use super::options::{CHOOSE_WEIGHTS, EdgeColumn};
use super::vocabulary::Role;
use crate::io::error::{Error, Quoted, Result};

pub(super) struct Attributes {
    chosen: Option<EdgeColumn>,
    has_weight: bool,
    /// The error for the first other number that might be the weight. It is reported unless some edge has a `weight`.
    doubt: Option<Error>,
}

impl Attributes {
    pub fn new(chosen: Option<EdgeColumn>) -> Self {
        Self { chosen, has_weight: false, doubt: None }
    }

    /// As in networkx, an edge may lack a `weight`.
    pub fn weight_in<'a>(&mut self, cell: &'a [u8], line: u64) -> Result<Option<&'a [u8]>> {
        let malformed = || Error::malformed(format!("{} is not a dictionary of attributes", Quoted(cell)));
        let inside = cell.strip_prefix(b"{").and_then(|rest| rest.strip_suffix(b"}"));
        let mut rest = inside.or(cell.is_empty().then_some(cell)).ok_or_else(malformed)?.trim_ascii();
        while !rest.is_empty() {
            let (key, after) = up_to(b':', rest).ok_or_else(malformed)?;
            let (value, after) = up_to(b',', after).ok_or_else(malformed)?;
            let (key, value) = (unquoted(key), unquoted(without_numpy_type(value)));
            if self.chosen.map_or(key.eq_ignore_ascii_case(b"weight"), |chosen| chosen.has_name(key)) {
                self.has_weight = true;
                return Ok(Some(value));
            }
            let may_matter = !self.has_weight && self.doubt.is_none() && is_number(value);
            if may_matter && !matches!(Role::of(key), Role::Time | Role::Label) {
                let cause = format!("it is open whether the attribute {} is the weight", Quoted(key));
                self.doubt = Some(Error::malformed(cause).advising(CHOOSE_WEIGHTS).at_line(line));
            }
            rest = after;
        }
        self.chosen.map_or(Ok(None), |key| Err(Error::malformed(format!("the edge has no attribute {key:?}"))))
    }

    pub fn finish(self) -> Result<()> {
        self.doubt.filter(|_| !self.has_weight).map_or(Ok(()), Err)
    }
}

/// Splits `text` at the first `mark` outside strings and brackets, or at its end. Gives `None` if one is left open.
fn up_to(mark: u8, text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (mut depth, mut quote) = (0u32, None);
    let mut bytes = text.iter().enumerate();
    while let Some((at, &byte)) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => _ = bytes.next(),
            (Some(open), _) => quote = quote.filter(|_| byte != open),
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'(' | b'[' | b'{') => depth += 1,
            (None, b')' | b']' | b'}') => depth = depth.checked_sub(1)?,
            (None, _) if byte == mark && depth == 0 => return Some((text[..at].trim_ascii(), &text[at + 1..])),
            _ => {}
        }
    }
    (depth == 0 && quote.is_none()).then_some((text.trim_ascii(), &[]))
}

/// Python 2 puts `u` before a string.
fn unquoted(text: &[u8]) -> &[u8] {
    match text {
        [b'\'' | b'"', inside @ .., _] | [b'u', b'\'' | b'"', inside @ .., _] => inside,
        _ => text,
    }
}

/// NumPy 2 prints a number as `np.float64(0.5)`.
fn without_numpy_type(value: &[u8]) -> &[u8] {
    let call = value.strip_prefix(b"np.").and_then(|call| call.strip_suffix(b")"));
    call.and_then(|call| Some(&call[memchr::memchr(b'(', call)? + 1..])).unwrap_or(value)
}
