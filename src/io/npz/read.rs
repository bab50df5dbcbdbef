//! Reads a sparse matrix, and checks all that SciPy does not.

use std::io::{Read, Seek};
use std::iter::repeat_n;
use std::path::Path;

use super::archive::{Archive, Source};
use crate::data::{
    Bound, Column, DType, Element, Kind, Sparse, Spec, Value, check_lines, check_offsets, check_sorted, expand_offsets,
    with_bits,
};
use crate::error::{Cause, Fault};
use crate::io::entries::{check_len, check_range, collect};
use crate::io::error::{Error, ErrorKind, Quoted, Result};
use crate::io::npy::{ByteLimit, read_elements};
use crate::io::reader::{Part, Reader, from_file};

impl Reader {
    /// Reads what `scipy.sparse.save_npz` writes of a csr, csc or coo matrix. One dimension is read as one column.
    ///
    /// Any such file can be read as [`Triplets`](crate::Triplets), in its own order. A [`Coo`](crate::Coo),
    /// [`Csr`](crate::Csr) or [`Csc`](crate::Csc) must be stored as that, sorted and without repeats, as
    /// [`write_npz`](crate::io::write_npz) leaves it. Values convert as in [`read_npy`](Self::read_npy).
    ///
    /// ```
    /// use sparsedag::{Csr, io};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("a.npz");
    /// let saved = Csr::new((2, 3), vec![0, 1, 2], vec![2, 0], vec![0.5f32, 4.0])?.as_host().unwrap();
    /// io::write_npz(&path, &saved)?;
    /// let restored: Csr<f32> = io::Reader::new().read_npz_file(&path)?;
    /// assert_eq!(restored.as_host().unwrap(), saved);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn read_npz<M: Sparse>(&self, mut source: impl Read + Seek) -> Result<M> {
        let whole = self.part.count == 1;
        if !whole && M::KIND != Kind::Triplets {
            return Err(Error::unrepresentable(format!("a part is read as `Triplets`, not {:?}", M::KIND)));
        }
        let matrix = read_value(self, &mut source, M::KIND, M::Element::DTYPE)?;
        Ok(M::wrap(if whole { matrix } else { part_of(&matrix, self.part)? }))
    }

    /// Reads a file as [`read_npz`](Self::read_npz) does, and names it in any error.
    pub fn read_npz_file<M: Sparse>(&self, path: impl AsRef<Path>) -> Result<M> {
        from_file(path.as_ref(), |file| self.read_npz(file))
    }
}

fn read_value(reader: &Reader, source: &mut dyn Source, kind: Kind, dtype: DType) -> Result<Value> {
    let mut archive = Archive::open(source, ByteLimit::of(reader))?;
    let (stored, (shape, rank)) = (read_format(&mut archive)?, read_shape(&mut archive)?);
    // SciPy's vector is one row, and ours is one column.
    let stored = if (stored, rank) == (Kind::Csr, 1) { Kind::Csc } else { stored };
    if kind != stored && kind != Kind::Triplets {
        let cause = format!("the matrix is stored as {stored:?}, not {kind:?}");
        return Err(Error::unrepresentable(cause).advising("read it as that, or as `Triplets`"));
    }
    let lines = if stored == Kind::Csc { shape.1 } else { shape.0 };
    let offsets = (stored != Kind::Coo).then(|| archive.indices("indptr", &[u64::from(lines) + 1])).transpose()?;
    // As in SciPy, the arrays may have room to spare after the last offset.
    let in_use = offsets.as_ref().map_or(u64::MAX, |(offsets, _)| offsets.as_slice::<u32>()[lines as usize].into());
    let (values, room) = archive.with("data", |header, source, budget| {
        if header.shape.len() != 1 {
            return Err(Error::malformed(format!("it has {} dimensions, not 1", header.shape.len())));
        }
        let len = header.len().min(in_use);
        check_len(len, reader.max_entries)?;
        Ok((read_elements(source, &header, len, dtype, budget)?, header.len()))
    })?;
    let spec = Spec::new(stored, dtype, Bound::new(shape, values.len()));
    let len = values.len() as u64;

    let [rows, cols] = if let Some((offsets, _)) = offsets {
        check_offsets(&spec, offsets.as_slice()).map_err(|cause| Error::malformed(cause).within("indptr"))?;
        let (indices, _) = archive.first_indices("indices", &[room], len)?;
        if kind == stored {
            check_lines(spec.line_rules().1, spec.lines().1, offsets.as_slice(), indices.as_slice()).map_err(misfit)?;
            return Ok(Value::compressed(spec, [offsets, indices, values]));
        }
        let lines = collect(len as usize, expand_offsets(offsets.as_slice()))?.into();
        if stored == Kind::Csc { [indices, lines] } else { [lines, indices] }
    } else {
        read_coordinates(&mut archive, rank, len)?
    };
    if kind == Kind::Coo {
        check_sorted(shape, rows.as_slice(), cols.as_slice()).map_err(misfit)?;
    }
    let matrix = Value::from_columns(spec.with_kind(kind), [rows, cols, values]);
    check_range(&matrix, 0).map(|()| matrix)
}

fn part_of(triplets: &Value, part: Part) -> Result<Value> {
    let [rows, cols] = [0, 1].map(|axis| triplets.columns()[axis].as_slice::<u32>());
    let held = (0..triplets.len()).filter(|&i| part.holds(rows[i], cols[i]));
    let (spec, len) = (triplets.spec(), held.clone().count());
    let columns = triplets.columns().iter().map(|column| {
        with_bits!(column.dtype(), B => {
            let bits = column.bits::<B>();
            collect(len, held.clone().map(|i| bits[i])).map(|kept| Column::from_bits(column.dtype(), kept))
        })
    });
    let spec = Spec::new(Kind::Triplets, spec.dtype, Bound::new(spec.shape.matrix(), len));
    Ok(Value::from_columns(spec, columns.collect::<Result<Vec<_>>>()?))
}

fn misfit(cause: Cause) -> Error {
    match cause {
        Cause::Entry { fault: Fault::OutOfRange, .. } => Error::malformed(cause),
        _ => Error::unrepresentable(cause).advising("only `Triplets` take any order and repeats"),
    }
}

fn read_format(archive: &mut Archive) -> Result<Kind> {
    match &archive.with("format", |header, source, _| header.read_word(source))?[..] {
        b"coo" => Ok(Kind::Coo),
        b"csr" => Ok(Kind::Csr),
        b"csc" => Ok(Kind::Csc),
        other => Err(Error::malformed(format!("the format is {}, not csr, csc or coo", Quoted(other)))
            .advising("save the matrix's `tocsr()`")),
    }
}

/// The rows and columns, and how many of those two the file gives.
fn read_shape(archive: &mut Archive) -> Result<((u32, u32), u64)> {
    let sizes = archive.with("shape", |header, source, budget| match header.len() {
        rank @ (1 | 2) => {
            read_elements(source, &header, rank, DType::I64, budget).map_err(|error| match error.kind() {
                ErrorKind::Unrepresentable => Error::malformed(error),
                _ => error,
            })
        }
        rank => Err(Error::malformed(format!("the array has {rank} dimensions, and a matrix has 1 or 2"))),
    })?;
    let size = |axis: usize| match sizes.as_slice::<i64>().get(axis).copied().unwrap_or(1) {
        size @ ..0 => Err(Error::malformed(format!("the shape has the size {size}"))),
        size => {
            size.try_into().map_err(|_| Error::too_large(format!("the size {size} is past the limit of {}", u32::MAX)))
        }
    };
    Ok(((size(0)?, size(1)?), sizes.len() as u64))
}

fn read_coordinates(archive: &mut Archive, rank: u64, len: u64) -> Result<[Column; 2]> {
    if !archive.has("coords") {
        return Ok([archive.indices("row", &[len])?.0, archive.indices("col", &[len])?.0]);
    }
    let (both, column_major) = archive.indices("coords", &[rank, len])?;
    let len = len as usize;
    if rank == 1 {
        return Ok([both, collect(len, repeat_n(0u32, len))?.into()]);
    }
    let (second, step) = if column_major { (1, 2) } else { (len, 1) };
    let axis = |first| collect(len, both.as_slice::<u32>().iter().copied().skip(first).step_by(step).take(len));
    Ok([axis(0)?.into(), axis(second)?.into()])
}
