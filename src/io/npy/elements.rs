//! An array's elements, converted a chunk at a time between the file's type and the caller's.

use std::io::{self, Read, Write};

use bytemuck::{Pod, cast_slice_mut};

use super::header::{ByteLimit, Header, fill};
use crate::data::{Class, Column, DType, Encoding, Exact, with_bits};
use crate::io::entries::reserve;
use crate::io::error::{Error, Result};

/// Few enough to stay in the cache from the read to the conversion.
const CHUNK_ELEMENTS: usize = 1 << 12;
/// With no conversion, larger chunks only save calls.
const DIRECT_ELEMENTS: usize = 1 << 16;

/// Reads the elements that follow a header, to the end of the stream, and keeps the first `count` in the file's order.
/// The others must be there, and may hold anything.
pub(in crate::io) fn read_elements(
    source: &mut dyn Read,
    header: &Header,
    count: u64,
    dtype: DType,
    budget: &mut ByteLimit,
) -> Result<Column> {
    let stored = header.dtype()?;
    if dtype == DType::Key {
        return Err(Error::unrepresentable("only a graph makes keys; read them as u64"));
    }
    budget.spend(header.len().saturating_mul(stored.size() as u64))?;
    let column =
        with_bits!(dtype, B => Column::from_bits(dtype, read_bits::<B>(source, header, count, stored, dtype)?));
    let spare = (header.len() - count).saturating_mul(stored.size() as u64);
    if io::copy(&mut source.take(spare), &mut io::sink()).map_err(Error::damaged_or_io)? < spare {
        return Err(Error::damaged_or_io(io::ErrorKind::UnexpectedEof.into()));
    }
    // Reading to the end also makes an archive verify its checksum.
    match source.take(1).read_to_end(&mut Vec::new()).map_err(Error::damaged_or_io)? {
        0 => Ok(column),
        _ => Err(Error::malformed(format!("there is more data than the {} elements of its shape", header.len()))),
    }
}

fn read_bits<B: Pod>(source: &mut dyn Read, header: &Header, len: u64, stored: DType, dtype: DType) -> Result<Vec<B>> {
    let (len, mut elements, mut chunk) = (len as usize, Vec::new(), Vec::new());
    // Not every byte is a `bool`.
    let is_direct = stored == dtype && dtype != DType::Bool && !header.is_big_endian();
    while elements.len() < len {
        let start = elements.len();
        let count = (len - start).min(if is_direct { DIRECT_ELEMENTS } else { CHUNK_ELEMENTS });
        reserve(&mut elements, count, len)?;
        elements.resize(start + count, B::zeroed());
        let out = cast_slice_mut(&mut elements[start..]);
        if is_direct {
            fill(source, out)?;
            continue;
        }
        chunk.resize(count * stored.size(), 0);
        fill(source, &mut chunk)?;
        if header.is_big_endian() {
            chunk.chunks_exact_mut(Encoding::of(stored).bytes).for_each(<[u8]>::reverse);
        }
        convert(&chunk, stored, out, dtype).map_err(|(at, what)| {
            Error::unrepresentable(format!("{dtype} cannot hold {what}, which is element {}", start + at))
        })?;
    }
    Ok(elements)
}

/// Writes elements as a type that holds every one of them.
pub(in crate::io) fn write_elements(out: &mut dyn Write, elements: &Column, stored: DType) -> io::Result<()> {
    let (dtype, mut converted) = (elements.dtype(), Vec::new());
    if dtype == stored || (dtype, stored) == (DType::U32, DType::I32) {
        return out.write_all(elements.bytes());
    }
    elements.bytes().chunks(DIRECT_ELEMENTS * dtype.size()).try_for_each(|chunk| {
        converted.resize(chunk.len() / dtype.size() * stored.size(), 0);
        convert(chunk, dtype, &mut converted, stored).expect("the stored type is the wider");
        out.write_all(&converted)
    })
}

/// Fails with the place and the description of the first element that `to` cannot hold.
fn convert(source: &[u8], from: DType, out: &mut [u8], to: DType) -> std::result::Result<(), (usize, String)> {
    let is_done = match (from, to) {
        (DType::I32, DType::U32) => copy_indices(source, out, |bytes| i32::from_le_bytes(bytes).into()),
        (DType::I64, DType::U32) => copy_indices(source, out, i64::from_le_bytes),
        _ => false,
    };
    if is_done {
        return Ok(());
    }
    let (reading, writing) = (Encoding::of(from), Encoding::of(to));
    for (at, (element, out)) in source.chunks_exact(from.size()).zip(out.chunks_exact_mut(to.size())).enumerate() {
        let mut parts = (0..from.size() / reading.bytes).map(|part| match reading.class {
            Class::Bool => Exact::Integer((element[0] != 0).into()),
            _ => reading.decode(reading.read(element, part)),
        });
        for out in out.chunks_exact_mut(writing.bytes) {
            let part = parts.next().unwrap_or(Exact::Integer(0));
            let bits = encode(writing, part).ok_or_else(|| (at, describe(part)))?;
            out.copy_from_slice(&bits.to_le_bytes()[..writing.bytes]);
        }
        if let Some(imaginary) = parts.find(|part| part.nearest() != 0.0) {
            return Err((at, format!("the imaginary part {}", describe(imaginary))));
        }
    }
    Ok(())
}

/// Narrows indices at the speed of memory, and says whether they all fit.
fn copy_indices<const N: usize>(source: &[u8], out: &mut [u8], value_of: impl Fn([u8; N]) -> i64) -> bool {
    let mut high_bits = 0;
    for (&index, out) in source.as_chunks().0.iter().zip(out.as_chunks_mut().0) {
        high_bits |= value_of(index) >> 32;
        *out = (value_of(index) as u32).to_le_bytes();
    }
    high_bits == 0
}

/// As in text: a float rounds to a float, and all else is exact or refused.
fn encode(encoding: Encoding, value: Exact) -> Option<u64> {
    encoding.encode(value).filter(|&bits| match (value, encoding.decode(bits)) {
        (Exact::Float(_), Exact::Float(_)) => true,
        (Exact::Integer(value), Exact::Integer(held)) => value == held,
        (Exact::Integer(value), Exact::Float(held)) => value == held as i128,
        (Exact::Float(value), Exact::Integer(held)) => value == held as f64,
    })
}

fn describe(value: Exact) -> String {
    match value {
        Exact::Integer(integer) => integer.to_string(),
        Exact::Float(float) => format!("{float:?}"),
    }
}
