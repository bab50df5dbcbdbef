//! Weights, whose decimal mark may be a comma.

use smallvec::SmallVec;

use crate::io::error::{Error, ErrorKind, Quoted, Result};
use crate::io::text::Text;

/// What the weights so far show of the file's decimal mark.
#[derive(Default)]
pub(super) struct Weights {
    count: u64,
    with_point: u64,
    has_decimal_comma: bool,
    /// The error for the first weight such as `1,250`. It is reported unless another shows that commas are decimal.
    doubt: Option<Error>,
}

fn may_count_thousands(cell: &[u8]) -> bool {
    let digits = cell.strip_prefix(b"-").or(cell.strip_prefix(b"+")).unwrap_or(cell);
    matches!(digits, [b'1'..=b'9', high @ .., b',', a, b, c]
        if high.len() <= 2 && high.iter().chain([a, b, c]).all(u8::is_ascii_digit))
}

impl Weights {
    pub fn parse<T: Text>(&mut self, cell: &[u8], line: u64) -> Result<T> {
        let has_comma = cell.contains(&b',');
        let parsed = if has_comma {
            T::parse(&SmallVec::<[u8; 32]>::from_iter(cell.iter().map(|&byte| if byte == b',' { b'.' } else { byte })))
        } else {
            T::parse(cell)
        };
        let weight = parsed.map_err(|error| match error.kind() {
            ErrorKind::Malformed => Error::malformed(format!("the weight {} is not a plain number", Quoted(cell)))
                .advising("save it without units or grouping, or use `EdgeOptions::ignore_weights`"),
            _ => error,
        })?;
        if has_comma && may_count_thousands(cell) {
            self.doubt.get_or_insert_with(|| {
                let cause = format!("the comma in the weight {} may mark decimals or thousands", Quoted(cell));
                Error::malformed(cause).advising("use a point for decimals, and no grouping").at_line(line)
            });
        } else {
            self.has_decimal_comma |= has_comma;
        }
        self.count += 1;
        self.with_point += u64::from(cell.contains(&b'.'));
        if self.with_point > 0 && self.has_decimal_comma {
            let cause = format!("with {}, the weights have both points and decimal commas", Quoted(cell));
            return Err(Error::malformed(cause).advising("use one mark for decimals, and no grouping"));
        }
        Ok(weight)
    }

    /// Whether there are several, and just one has no point.
    pub fn has_lone_integer(&self) -> bool {
        self.with_point >= 3 && self.count == self.with_point + 1
    }

    pub fn finish(self) -> Result<()> {
        self.doubt.filter(|_| !self.has_decimal_comma).map_or(Ok(()), Err)
    }
}
