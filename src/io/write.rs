//! Writes a matrix as `coordinate` and `general`.

use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::number::Text;
use super::{Error, Result, destination};
use crate::data::{Entries, Host, Number, Value, with_number};

const CHUNK_BYTES: usize = 1 << 16;

/// Writes a Matrix Market file, gzipped if its name ends in `.gz`. See [`write_to`] for what it holds.
///
/// The file is replaced in one step, so a failure leaves an existing one as it was. It keeps its permissions, and
/// symbolic links are followed. Pipes and devices, such as `/dev/stdout`, are written in place.
pub fn write<M: Entries<Element: Number>>(path: impl AsRef<Path>, matrix: &Host<M>) -> Result<()> {
    let path = path.as_ref();
    write_file(path, matrix.value()).map_err(|error| error.in_file(path))
}

/// Writes Matrix Market text to a stream, and flushes it. The stream needs no buffering.
///
/// The text reads back to the same entries, in the same order and with the same bits, except that a NaN keeps only
/// its sign. Triplets with an entry outside their shape are refused before anything is written.
pub fn write_to<M: Entries<Element: Number>>(mut out: impl Write, matrix: &Host<M>) -> Result<()> {
    check_range(matrix.value())?;
    print(&mut out, matrix.value()).map_err(Error::io)
}

fn write_file(path: &Path, matrix: &Value) -> Result<()> {
    check_range(matrix)?;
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

fn check_range(matrix: &Value) -> Result<()> {
    let (rows, cols) = matrix.spec().shape.matrix();
    match positions(matrix).position(|(row, col)| row >= rows || col >= cols) {
        Some(index) => Err(Error::malformed(format!("entry {index} is outside the {rows} by {cols} matrix"))),
        None => Ok(()),
    }
}

fn print(out: &mut dyn Write, matrix: &Value) -> io::Result<()> {
    with_number!(matrix.spec().dtype, T => print_as::<T>(out, matrix))
}

fn print_as<T: Text>(out: &mut dyn Write, matrix: &Value) -> io::Result<()> {
    let (rows, cols) = matrix.spec().shape.matrix();
    let mut text = Vec::new();
    writeln!(text, "%%MatrixMarket matrix coordinate {} general\n{rows} {cols} {}", T::FIELD, matrix.len())?;
    for ((row, col), value) in positions(matrix).zip(matrix.values().as_slice::<T>()) {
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
    out.write_all(&text)?;
    out.flush()
}
