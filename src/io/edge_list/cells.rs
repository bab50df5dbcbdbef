//! Splitting a line into cells.

use smallvec::SmallVec;

use super::content::{is_failed_formula, is_letter_or_digit, is_number, starts_as_attributes};
use crate::io::error::{Error, Result};

/// A line's cells, without their quotes and surrounding blanks.
pub(super) type Cells<'a> = SmallVec<[&'a [u8]; 8]>;

/// More than a spreadsheet has.
const MAX_CELLS: usize = 1 << 14;
/// Keeps the search for a comment linear in a cell that is full of `#` or `%`.
const MAX_COMMENTED_BYTES: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Separator {
    /// Spaces or tabs.
    Blanks,
    /// A comma, a semicolon, a bar, or a tab between cells that may hold spaces.
    Mark(u8),
}

fn is_blank(byte: u8) -> bool {
    byte.is_ascii_whitespace()
}

/// A spreadsheet error such as `#N/A` is not a comment: skipping its line would lose an edge.
pub(super) fn is_comment(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    matches!(line, [b'#' | b'%', ..]) && !is_failed_formula(line)
}

/// Whether a comment could as well be an edge from a name such as `#rust`.
pub(super) fn could_be_edge(comment: &[u8], separator: Separator) -> bool {
    match comment.trim_ascii_start() {
        [b'#' | b'%', rest @ ..] if rest.first().is_some_and(|&byte| is_letter_or_digit(byte)) => {
            separator.split(rest).is_ok_and(|cells| cells.len() >= 2)
        }
        _ => false,
    }
}

/// The number of cells, ignoring empty ones at the end.
pub(super) fn filled(cells: &[&[u8]]) -> usize {
    cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

/// The columns that are not empty.
pub(super) fn in_use(cells: &[&[u8]]) -> impl Iterator<Item = usize> {
    (0..cells.len()).filter(|&column| !cells[column].is_empty())
}

impl Separator {
    pub const TAB: Self = Self::Mark(b'\t');

    /// The separator that follows the line's first word. Later commas may be decimal ones, or part of a label.
    pub fn of(line: &[u8]) -> Self {
        let line = line.trim_ascii_start();
        let rest = quoted(line).map_or(line, |(_, rest)| rest);
        let word = rest.iter().take_while(|&&byte| !is_blank(byte) && !matches!(byte, b',' | b';' | b'|')).count();
        match rest[word..].trim_ascii_start().first() {
            Some(&mark @ (b',' | b';' | b'|')) => Self::Mark(mark),
            _ => Self::Blanks,
        }
    }

    /// The separator for a line of names, which may hold spaces: the unquoted mark least likely to be part of a name.
    pub fn of_text(line: &[u8]) -> Self {
        let is_tail = |at: usize| starts_as_attributes(&line[at..]) || line[at..].starts_with(b" # ");
        let line = line[..(0..line.len()).find(|&at| is_tail(at)).unwrap_or(line.len())].trim_ascii();
        // In `ann bob 0,5` the comma is a decimal one.
        let line = match line.iter().rposition(|&byte| byte == b' ') {
            Some(gap) if is_number(&line[gap + 1..]) && line[..gap].trim_ascii().contains(&b' ') => &line[..gap],
            _ => line,
        };
        let has = |mark| line.split(|&byte| byte == b'"').step_by(2).any(|unquoted| unquoted.contains(mark));
        b"\t;,|".iter().find(|&mark| has(mark)).map_or(Self::Blanks, |&mark| Self::Mark(mark))
    }

    /// Whether this could be the separator of `line`.
    pub fn is_in(self, line: &[u8]) -> bool {
        match self {
            Self::Blanks => matches!(Self::of_text(line), Self::Blanks | Self::TAB),
            Self::Mark(mark) => line.contains(&mark),
        }
    }

    /// The cells up to any comment.
    pub fn split(self, line: &[u8]) -> Result<Cells<'_>> {
        let (mut cells, mut rest, mut after_tab) = (Cells::new(), line, false);
        if is_comment(line) {
            return Ok(cells);
        }
        loop {
            rest = self.after_padding(rest);
            // Spreadsheets start cells with these marks too, as in `#N/A`.
            if let [b'#' | b'%', b' ', ..] = rest {
                return Ok(cells);
            }
            // Between tabs a space may be within a weight or a label. It cannot be within an id.
            let has_spaces = after_tab && (cells.len() >= 2 || !rest.first().is_some_and(u8::is_ascii_digit));
            let (cell, after) = self.first_cell(rest, has_spaces)?;
            cells.push(cell.trim_ascii());
            if cells.len() > MAX_CELLS {
                let cause = format!("the line has more columns than the limit of {MAX_CELLS}");
                return Err(Error::too_large(cause).advising("save one edge a line"));
            }
            let unpadded = self.after_padding(after);
            (rest, after_tab) = match (self, unpadded) {
                (_, [] | [b'#' | b'%', ..]) => return Ok(cells),
                (Self::Mark(mark), [first, rest @ ..]) if *first == mark => (rest, false),
                (Self::Blanks, [b'\t', rest @ ..]) => (rest, true),
                (Self::Blanks, _) if unpadded.len() < after.len() => (unpadded, false),
                _ => return Err(Error::malformed("there is text after a closing quote")),
            };
        }
    }

    /// A run of spaces is one gap. But each tab makes a cell, since skipping an empty one would shift the columns.
    fn after_padding(self, text: &[u8]) -> &[u8] {
        let tabs_part = matches!(self, Self::Blanks | Self::TAB);
        &text[text.iter().take_while(|&&byte| is_blank(byte) && (byte != b'\t' || !tabs_part)).count()..]
    }

    fn first_cell(self, text: &[u8], has_spaces: bool) -> Result<(&[u8], &[u8])> {
        if text.starts_with(b"\"") {
            return quoted(text).ok_or_else(|| Error::malformed("a quote is not closed"));
        }
        if starts_as_attributes(text) {
            return Ok(text.split_at(memchr::memrchr(b'}', text).map_or(text.len(), |close| close + 1)));
        }
        let parts = |byte| match self {
            Self::Mark(mark) => byte == mark,
            Self::Blanks => byte == b'\t' || (is_blank(byte) && !has_spaces),
        };
        let ends_at = |at: usize| match text[at] {
            // Only a number ends at a comment: `5th Avenue #2` is a name.
            b'#' | b'%' if at > MAX_COMMENTED_BYTES || !is_number(text[..at].trim_ascii_end()) => false,
            b'#' => true,
            // In `5%` and `5 %` it is a unit, and dropping it would change the number.
            b'%' => is_blank(text[at - 1]) && text.get(at + 1).is_some_and(|&next| !parts(next)),
            byte => parts(byte),
        };
        let digits = text.iter().position(|byte| !matches!(byte, b'0'..=b'9' | b'.')).unwrap_or(text.len());
        Ok(text.split_at((digits..text.len()).find(|&at| ends_at(at)).unwrap_or(text.len())))
    }
}

/// What is within the quotes that `text` starts with, and what follows them. A doubled quote stands for one.
fn quoted(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (inside, mut end) = (text.strip_prefix(b"\"")?, 0);
    loop {
        end += memchr::memchr(b'"', &inside[end..])?;
        if inside.get(end + 1) != Some(&b'"') {
            return Some((&inside[..end], &inside[end + 1..]));
        }
        end += 2;
    }
}
