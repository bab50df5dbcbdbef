//! Edge lists: two vertices a line, and perhaps a weight.
//!
//! One rule holds throughout: a column is used only if its name or the file's form settles what it is. `preamble` finds
//! the header, `layout` picks the columns, and `survey` checks what only the whole file can show.

mod attributes;
mod cells;
mod content;
mod foreign;
mod header;
mod layout;
mod options;
mod preamble;
mod read;
mod records;
mod survey;
mod vertices;
mod vocabulary;
mod weights;
mod write;

pub use options::{EdgeColumn, EdgeOptions, Ids};
pub use read::Edges;
pub use write::write_edges;
