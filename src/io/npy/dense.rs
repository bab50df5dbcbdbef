//! A dense array as a file.

use std::io::{self, Read};
use std::path::Path;

use bytemuck::Pod;

use super::elements::{read_elements, write_elements};
use super::header::{ByteLimit, Header, numpy_type, write_header};
use crate::data::{Column, DType, Dense, Element, Host, Spec, Value, Wrapper, with_bits};
use crate::io::destination;
use crate::io::entries::{check_len, collect};
use crate::io::error::{Error, Result};
use crate::io::reader::{Reader, from_file};

impl Reader {
    /// Reads what `numpy.save` writes, in either order and either byte order, to its end. A scalar has the shape `[1]`.
    ///
    /// Floats round to the nearest of another float type. Any other conversion is exact or an error. The limit on
    /// entries counts elements.
    pub fn read_npy<T: Element>(&self, mut source: impl Read) -> Result<Dense<T>> {
        read_value(self, &mut source, T::DTYPE).map(Dense::wrap)
    }

    /// Reads a file as [`read_npy`](Self::read_npy) does, and names it in any error.
    pub fn read_npy_file<T: Element>(&self, path: impl AsRef<Path>) -> Result<Dense<T>> {
        from_file(path.as_ref(), |file| self.read_npy(file))
    }
}

fn read_value(reader: &Reader, source: &mut dyn Read, dtype: DType) -> Result<Value> {
    if reader.part.count > 1 {
        return Err(Error::io(io::Error::new(io::ErrorKind::Unsupported, "only a sparse matrix can be read in parts")));
    }
    let mut budget = ByteLimit::of(reader);
    let header = Header::read(source, &mut budget)?;
    check_len(header.len(), reader.max_entries)?;
    let sizes: Option<Vec<u32>> = header.shape.iter().map(|&size| size.try_into().ok()).collect();
    let sizes = sizes.ok_or_else(|| Error::too_large(format!("a dimension is past the limit of {}", u32::MAX)))?;
    let spec = Spec::dense(dtype, if sizes.is_empty() { &[1] } else { &sizes }).map_err(Error::too_large)?;
    let mut elements = read_elements(source, &header, header.len(), dtype, &mut budget)?;
    if header.column_major && sizes.len() > 1 {
        elements = with_bits!(dtype, B => Column::from_bits(dtype, row_major::<B>(elements.bits(), &sizes)?));
    }
    Ok(Value::from_columns(spec, [elements]))
}

fn row_major<B: Pod>(column_major: &[B], sizes: &[u32]) -> Result<Vec<B>> {
    let len = column_major.len();
    // The same indices, with their weights reversed.
    collect(
        len,
        (0..len).map(|place| {
            let mirrored = |(rest, to): (usize, usize), &size: &u32| {
                (rest / size as usize, to * size as usize + rest % size as usize)
            };
            column_major[sizes.iter().rev().fold((place, 0), mirrored).1]
        }),
    )
}

/// Writes what `numpy.load` reads. It replaces a file as [`write`](crate::io::write) does.
///
/// NumPy has no `bf16` or 8-bit floats, so those are stored as the `f32` that equals them.
pub fn write_npy<T: Element>(path: impl AsRef<Path>, array: &Host<Dense<T>>) -> Result<()> {
    let (stored, name) = numpy_type(T::DTYPE);
    destination::write(path.as_ref(), |out| {
        write_header(out, name, &Vec::from_iter(array.shape().iter().map(|&size| size.into())))?;
        write_elements(out, array.value().values(), stored)?;
        out.flush()
    })
}
