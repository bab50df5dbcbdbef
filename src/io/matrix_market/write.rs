//! Writes a matrix as `coordinate` and `general`.

use std::io::{self, Write};
use std::iter;
use std::path::Path;

use crate::data::{DType, Element, Host, Number, Sparse, Value, with_number};
use crate::io::entries::check_range;
use crate::io::error::{Error, Result};
use crate::io::text::{Text, print_entries, write_text};

/// Writes a Matrix Market file, gzipped if its name ends in `.gz`. See [`write_to`] for what it holds.
///
/// The file is replaced in one step, so a failure leaves an existing one as it was. It keeps its permissions, and
/// symbolic links are followed. Pipes and devices, such as `/dev/stdout`, are written in place.
pub fn write<M: Sparse<Element: Number>>(path: impl AsRef<Path>, matrix: &Host<M>) -> Result<()> {
    write_parts(path, matrix.value().spec().shape.matrix(), matrix.value().len() as u64, [matrix.clone()])
}

/// As [`write()`], for a matrix of `len` entries that comes in parts, of which only one is held at a time.
///
/// It fails if a part has another shape, or if the parts do not hold `len` entries in all.
pub fn write_parts<M: Sparse<Element: Number>>(
    path: impl AsRef<Path>,
    shape: (u32, u32),
    len: u64,
    parts: impl IntoIterator<Item = Host<M>>,
) -> Result<()> {
    let path = path.as_ref();
    let parts = &mut parts.into_iter().map(|part| part.into_inner().into_value());
    write_text(path, |out| print(out, M::Element::DTYPE, shape, len, parts))
}

/// Writes Matrix Market text to a stream, and flushes it. The stream needs no buffering.
///
/// The text reads back to the same entries, in the same order and with the same bits, except that a NaN keeps only
/// its sign. Triplets with an entry outside their shape are refused before anything is written.
pub fn write_to<M: Sparse<Element: Number>>(mut out: impl Write, matrix: &Host<M>) -> Result<()> {
    let (part, dtype) = (matrix.value(), M::Element::DTYPE);
    let (shape, len) = (part.spec().shape.matrix(), part.len() as u64);
    print(&mut out, dtype, shape, len, &mut iter::once(part.clone())).map_err(Error::io)
}

fn malformed(cause: String) -> io::Error {
    io::Error::other(Error::malformed(cause))
}

fn check_part(part: &Value, (rows, cols): (u32, u32), entries_before: u64) -> io::Result<()> {
    let shape = part.spec().shape;
    if shape.matrix() != (rows, cols) {
        return Err(malformed(format!("a part of the {rows} by {cols} matrix has the shape {shape}")));
    }
    check_range(part, entries_before).map_err(io::Error::other)
}

/// Writes a header of this type, shape and length, and then the parts, which must bear it out.
fn print(
    out: &mut dyn Write,
    dtype: DType,
    shape: (u32, u32),
    len: u64,
    parts: &mut dyn Iterator<Item = Value>,
) -> io::Result<()> {
    let field = with_number!(dtype, T => T::FIELD);
    let (mut text, mut printed) = (Vec::new(), 0);
    writeln!(text, "%%MatrixMarket matrix coordinate {field} general\n{} {} {len}", shape.0, shape.1)?;
    for part in parts {
        check_part(&part, shape, printed)?;
        printed += part.len() as u64;
        with_number!(dtype, T => print_entries::<T>(out, &mut text, &part, 1, b' '))?;
    }
    if printed != len {
        return Err(malformed(format!("the parts hold {printed} entries, not {len}")));
    }
    out.write_all(&text)?;
    out.flush()
}
