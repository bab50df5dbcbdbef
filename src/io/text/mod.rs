//! What the text formats share.

mod decimal;
mod lines;
mod number;
mod print;

pub(super) use lines::{Lines, MAX_LINE_BYTES, append};
pub(super) use number::{Text, parse_integer};
pub(super) use print::{has_extension, print_entries, write_text};
