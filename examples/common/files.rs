//! Reading and writing a matrix in the format that its file's name gives.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use sparsedag::{Host, Number, Sparse, Triplets, io};

use super::Outcome;
use super::reading::{Format, Reading};

/// The options for reading files.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Files {
    #[command(flatten)]
    reading: Reading,
    /// Writes the id or name that each renumbered row had, one a line.
    #[arg(long, value_name = "FILE", requires = "renumbering")]
    id_table: Option<PathBuf>,
}

impl Files {
    /// Reads a matrix. Text may be gzipped.
    pub fn read<T: Number>(&self, path: &Path) -> Outcome<Triplets<T>> {
        let (reader, reading) = (io::Reader::new(), &self.reading);
        let matrix = match reading.format_of(path) {
            Format::MatrixMarket => reader.read_file(path)?,
            Format::EdgeList => reading.matrix_of(path, reader.read_edges_file(path, reading.edge_options())?)?,
            #[cfg(feature = "numpy")]
            Format::Npz => reader.read_npz_file(path)?,
        };
        if let (Some(table), Some(vertices)) = (&self.id_table, reading.vertices()) {
            write_lines(table, vertices)?;
        }
        Ok(matrix)
    }

    /// As [`read`](Self::read), for a graph or a system of equations.
    pub fn read_square<T: Number>(&self, path: &Path) -> Outcome<Triplets<T>> {
        let matrix = self.read(path)?;
        match matrix.shape() {
            (rows, cols) if rows == cols => Ok(matrix),
            (rows, cols) => Err(format!("{}: the matrix is {rows}×{cols}, not square", path.display()).into()),
        }
    }

    /// As [`read`](Self::read), for the contents of a file of this name, within a reader's limits.
    pub fn parse<T: Number>(&self, reader: &io::Reader, name: &Path, bytes: &[u8]) -> Result<Triplets<T>, io::Error> {
        match self.reading.format_by(name, || bytes.first_chunk().copied()) {
            Format::MatrixMarket => reader.read(bytes),
            Format::EdgeList => reader.read_edges(bytes, self.reading.edge_options()).map(|edges| edges.matrix),
            #[cfg(feature = "numpy")]
            Format::Npz => reader.read_npz(std::io::Cursor::new(bytes)),
        }
    }
}

/// Writes the format that the name's extension gives. Any other name, such as `/dev/stdout`, gets Matrix Market.
pub fn write<M: Sparse<Element: Number>>(path: &Path, matrix: &Host<M>) -> Result<(), io::Error> {
    match Format::of_extension(path).unwrap_or(Format::MatrixMarket) {
        Format::MatrixMarket => io::write(path, matrix),
        Format::EdgeList => io::write_edges(path, matrix),
        #[cfg(feature = "numpy")]
        Format::Npz => io::write_npz(path, matrix),
    }
}

/// Writes one number a line, with the fewest digits that read back to the same bits.
pub fn write_numbers(path: &Path, numbers: &[f64]) -> Outcome {
    write_lines(path, numbers)
}

fn write_lines(path: &Path, items: &[impl Display]) -> Outcome {
    let text = String::from_iter(items.iter().map(|item| format!("{item}\n")));
    fs::write(path, text).map_err(|error| format!("{}: {error}", path.display()).into())
}
