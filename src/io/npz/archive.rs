//! The arrays in an archive, by name.

use std::io::{Read, Seek};

use zip::ZipArchive;
use zip::result::ZipError;

use crate::data::{Column, DType};
use crate::io::error::{Error, ErrorKind, Result};
use crate::io::npy::{ByteLimit, Header, read_elements};

pub(super) trait Source: Read + Seek {}

impl<S: Read + Seek> Source for S {}

pub(super) struct Archive<'a> {
    zip: ZipArchive<&'a mut dyn Source>,
    budget: ByteLimit,
}

fn refusal(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => Error::damaged_or_io(error),
        ZipError::FileNotFound => Error::malformed("the archive has no such array, as `scipy.sparse.save_npz` writes"),
        other => Error::malformed(format!("it is not a whole ZIP archive: {other}").replace(char::is_control, " ")),
    }
}

impl<'a> Archive<'a> {
    pub fn open(source: &'a mut dyn Source, budget: ByteLimit) -> Result<Self> {
        Ok(Self { zip: ZipArchive::new(source).map_err(refusal)?, budget })
    }

    pub fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(&format!("{name}.npy")).is_some()
    }

    /// Gives `read` an array's header and what follows it.
    pub fn with<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(Header, &mut dyn Read, &mut ByteLimit) -> Result<T>,
    ) -> Result<T> {
        let outcome = self.zip.by_name(&format!("{name}.npy")).map_err(refusal).and_then(|mut file| {
            let header = Header::read(&mut file, &mut self.budget)?;
            read(header, &mut file, &mut self.budget)
        });
        outcome.map_err(|error| error.within(name))
    }

    /// An array of integers that must have this shape, and whether it is stored by columns.
    pub fn indices(&mut self, name: &str, shape: &[u64]) -> Result<(Column, bool)> {
        self.first_indices(name, shape, u64::MAX)
    }

    /// The same, with at most the first `count` of them.
    pub fn first_indices(&mut self, name: &str, shape: &[u64], count: u64) -> Result<(Column, bool)> {
        self.with(name, |header, source, budget| {
            if header.shape != shape {
                let found = &header.shape;
                return Err(Error::malformed(format!(
                    "its shape is {found:?}, and the other arrays call for {shape:?}"
                )));
            }
            // No other element type would help.
            let indices = read_elements(source, &header, count.min(header.len()), DType::U32, budget);
            let indices = indices.map_err(|error| match error.kind() {
                ErrorKind::Unrepresentable => Error::malformed(format!("an index is out of range: {error}")),
                _ => error,
            })?;
            Ok((indices, header.column_major))
        })
    }
}
