//! Writes a matrix as `coordinate` and `general`.

use std::io::{self, Write};
use std::iter;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::number::Text;
use super::{Error, Result, destination};
use crate::data::{DType, Element, Entries, Host, Number, Value, with_number};

const CHUNK_BYTES: usize = 1 << 16;

/// Writes a Matrix Market file, gzipped if its name ends in `.gz`. See [`write_to`] for what it holds.
///
/// The file is replaced in one step, so a failure leaves an existing one as it was. It keeps its permissions, and
/// symbolic links are followed. Pipes and devices, such as `/dev/stdout`, are written in place.
pub fn write<M: Entries<Element: Number>>(path: impl AsRef<Path>, matrix: &Host<M>) -> Result<()> {
    write_parts(path, matrix.value().spec().shape.matrix(), matrix.value().len() as u64, [matrix.clone()])
}

/// As [`write()`], for a matrix of `len` entries that comes in parts, of which only one is held at a time.
///
/// It fails if a part has another shape, or if the parts do not hold `len` entries in all.
pub fn write_parts<M: Entries<Element: Number>>(
    path: impl AsRef<Path>,
    shape: (u32, u32),
    len: u64,
    parts: impl IntoIterator<Item = Host<M>>,
) -> Result<()> {
    let (path, parts) = (path.as_ref(), &mut parts.into_iter().map(|part| part.into_inner().into_value()));
    write_file(path, Whole { dtype: M::Element::DTYPE, shape, len, parts }).map_err(|error| error.in_file(path))
}

/// Writes Matrix Market text to a stream, and flushes it. The stream needs no buffering.
///
/// The text reads back to the same entries, in the same order and with the same bits, except that a NaN keeps only
/// its sign. Triplets with an entry outside their shape are refused before anything is written.
pub fn write_to<M: Entries<Element: Number>>(mut out: impl Write, matrix: &Host<M>) -> Result<()> {
    let (part, dtype) = (matrix.value(), M::Element::DTYPE);
    let (shape, len) = (part.spec().shape.matrix(), part.len() as u64);
    print(&mut out, Whole { dtype, shape, len, parts: &mut iter::once(part.clone()) }).map_err(Error::io)
}

/// What a file's header says, and the parts that should bear it out.
struct Whole<'a> {
    dtype: DType,
    shape: (u32, u32),
    len: u64,
    parts: &'a mut dyn Iterator<Item = Value>,
}

fn write_file(path: &Path, matrix: Whole<'_>) -> Result<()> {
    let gzip = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz"));
    let fill = |out: &mut dyn Write| {
        if !gzip {
            return print(out, matrix);
        }
        let mut zipped = GzEncoder::new(out, Compression::default());
        print(&mut zipped, matrix)?;
        zipped.finish()?.flush()
    };
    destination::write(path, fill).map_err(Error::io)
}

fn positions(matrix: &Value) -> impl Iterator<Item = (u32, u32)> {
    let [rows, cols] = [0, 1].map(|column| matrix.columns()[column].as_slice().iter().copied());
    rows.zip(cols)
}

fn malformed(cause: String) -> io::Error {
    io::Error::other(Error::malformed(cause))
}

fn check_part(part: &Value, (rows, cols): (u32, u32), entries_before: u64) -> io::Result<()> {
    let shape = part.spec().shape;
    if shape.matrix() != (rows, cols) {
        return Err(malformed(format!("a part of the {rows} by {cols} matrix has the shape {shape}")));
    }
    let outside = part.first_outside(0..part.len()).map(|index| entries_before + index as u64);
    outside.map_or(Ok(()), |index| Err(malformed(format!("entry {index} is outside the {rows} by {cols} matrix"))))
}

fn print(out: &mut dyn Write, matrix: Whole<'_>) -> io::Result<()> {
    with_number!(matrix.dtype, T => print_as::<T>(out, matrix))
}

fn print_as<T: Text>(out: &mut dyn Write, Whole { shape, len, parts, .. }: Whole<'_>) -> io::Result<()> {
    let (mut text, mut printed) = (Vec::new(), 0);
    writeln!(text, "%%MatrixMarket matrix coordinate {} general\n{} {} {len}", T::FIELD, shape.0, shape.1)?;
    for part in parts {
        check_part(&part, shape, printed)?;
        printed += part.len() as u64;
        for ((row, col), value) in positions(&part).zip(part.values().as_slice::<T>()) {
            for index in [row, col] {
                (i64::from(index) + 1).print(&mut text);
                text.push(b' ');
            }
            value.print(&mut text);
            text.push(b'\n');
            if text.len() >= CHUNK_BYTES {
                out.write_all(&text)?;
                text.clear();
            }
        }
    }
    if printed != len {
        return Err(malformed(format!("the parts hold {printed} entries, not {len}")));
    }
    out.write_all(&text)?;
    out.flush()
}
