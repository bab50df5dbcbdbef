//! What a cell holds, as far as its text shows.

use crate::io::text::{Text, parse_integer};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Empty,
    /// What R, pandas or a spreadsheet writes in place of a number.
    Missing,
    /// A number that could be an id.
    Whole,
    /// Any other number, perhaps with a unit or grouping.
    Quantity,
    /// A date, or a time of day.
    Date,
    /// The dictionary that networkx writes after an edge.
    Attributes,
    Text,
}

impl Content {
    pub fn of(cell: &[u8]) -> Self {
        const MISSING: [&str; 7] = ["na", "n/a", "nan", "null", "none", "-", "?"];
        const SIGNS: [&str; 10] = ["$", "-$", "€", "£", "¥", "−", "(", "~", "<", ">"];
        let amount = SIGNS.iter().find_map(|sign| cell.strip_prefix(sign.as_bytes())).unwrap_or(cell);
        match () {
            () if cell.is_empty() => Self::Empty,
            () if starts_as_number(cell) && matches!(parse_integer(cell), Ok(Some(0..))) => Self::Whole,
            () if is_date(cell) => Self::Date,
            () if starts_as_attributes(cell) => Self::Attributes,
            () if is_failed_formula(cell) => Self::Missing,
            () if MISSING.iter().any(|mark| cell.eq_ignore_ascii_case(mark.as_bytes())) => Self::Missing,
            () if starts_as_number(amount.trim_ascii_start()) || f64::parse(cell).is_ok() => Self::Quantity,
            () => Self::Text,
        }
    }

    pub fn may_be_weight(self) -> bool {
        matches!(self, Self::Missing | Self::Whole | Self::Quantity)
    }
}

/// Every byte beyond ASCII counts as part of a letter.
pub(super) fn is_letter_or_digit(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

pub(super) fn starts_as_number(cell: &[u8]) -> bool {
    matches!(cell, [b'0'..=b'9', ..] | [b'+' | b'-' | b'.', b'0'..=b'9', ..] | [b'+' | b'-', b'.', ..])
}

/// A number in digits and nothing else, with either decimal mark. `inf` and `10.0.0.1` could be names.
pub(super) fn is_number(cell: &[u8]) -> bool {
    let is_digits = |text: &[u8]| !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    match memchr::memchr(b',', cell) {
        Some(comma) => is_digits(&cell[comma + 1..]) && is_number(&cell[..comma]),
        None => starts_as_number(cell) && parse_integer(cell).is_ok(),
    }
}

pub(super) fn starts_as_attributes(text: &[u8]) -> bool {
    matches!(text, [b'{', b'}' | b'\'' | b'"', ..])
}

pub(super) fn is_failed_formula(text: &[u8]) -> bool {
    const FAILURES: [&str; 7] = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"];
    FAILURES.iter().any(|failure| text.starts_with(failure.as_bytes()))
}

/// Such as `2024-05-01T10:00`, `5/1/24`, `01.05.2024` and `10:30`, but not `1.250.000`.
fn is_date(cell: &[u8]) -> bool {
    let mut fields = cell.split(|byte| !byte.is_ascii_digit()).map(<[u8]>::len);
    let [first, second, third] = [(); 3].map(|()| fields.next().unwrap_or(0));
    match (first, second, third) {
        (1 | 2, 2, _) if cell[first] == b':' => true,
        (1..=4, 1 | 2, 1..=4) => b"-/.".contains(&cell[first]) && cell[first] == cell[first + 1 + second],
        _ => false,
    }
}

/// Whether it counts seconds from 1970 to a time between 1979 and 2100, or thousandths of them, down to nanoseconds.
pub(super) fn is_unix_time(cell: &[u8]) -> bool {
    let is_recent = |time: f64| [1.0, 1e3, 1e6, 1e9].iter().any(|unit| (3e8..4.1e9).contains(&(time / unit)));
    fast_float2::parse(cell).is_ok_and(is_recent)
}
