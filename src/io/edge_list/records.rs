//! Lines, joined where a quoted cell has a line break in it.

use super::cells::Separator;
use crate::io::error::Result;
use crate::io::text::{Lines, MAX_LINE_BYTES, append};

/// Gives `read` the next line and its number, which an error gets too. Gives `None` at the end.
#[inline]
pub(super) fn next_record<T>(lines: &mut Lines, read: impl FnOnce(&[u8], u64) -> Result<T>) -> Result<Option<T>> {
    let number = lines.number() + 1;
    let Some(line) = lines.advance()? else { return Ok(None) };
    let outcome = if has_odd_quotes(line) && Separator::of_text(line).split(line).is_err() {
        let mut record = Vec::new();
        append(&mut record, line).and_then(|()| close_quote(lines, &mut record)).and_then(|()| read(&record, number))
    } else {
        read(line, number)
    };
    outcome.map(Some).map_err(|error| error.at_line_unless_known(number))
}

#[inline]
fn has_odd_quotes(line: &[u8]) -> bool {
    memchr::memchr_iter(b'"', line).count() % 2 == 1
}

/// An unclosed quote is left for the cell splitter to refuse.
#[cold]
fn close_quote(lines: &mut Lines, record: &mut Vec<u8>) -> Result<()> {
    while record.len() <= MAX_LINE_BYTES
        && let Some(line) = lines.advance()?
    {
        append(record, b" ").and(append(record, line))?;
        if has_odd_quotes(line) {
            break;
        }
    }
    Ok(())
}
