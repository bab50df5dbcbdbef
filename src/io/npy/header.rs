//! What an array's file says of its type and shape.

use std::io::{self, Read, Write};

use npyz::{Endianness, NpyHeader, Order, TypeChar, TypeStr, WriteOptions, WriterBuilder};

use crate::data::DType;
use crate::io::error::{Error, Result};
use crate::io::reader::Reader;

const MAGIC: &[u8] = b"\x93NUMPY";
/// As in NumPy's own reader.
const MAX_HEADER_BYTES: u64 = 10_000;

const TYPES: &[(DType, &str)] = &[
    (DType::Bool, "|b1"),
    (DType::U8, "|u1"),
    (DType::U16, "<u2"),
    (DType::U32, "<u4"),
    (DType::U64, "<u8"),
    (DType::I8, "|i1"),
    (DType::I16, "<i2"),
    (DType::I32, "<i4"),
    (DType::I64, "<i8"),
    (DType::F16, "<f2"),
    (DType::F32, "<f4"),
    (DType::F64, "<f8"),
    (DType::C64, "<c8"),
    (DType::C128, "<c16"),
];

/// The type to store elements as, and NumPy's name for it. A float that NumPy lacks is an exact f32.
pub(in crate::io) fn numpy_type(dtype: DType) -> (DType, &'static str) {
    let known = TYPES.iter().copied().find(|&(known, _)| known == dtype);
    known.unwrap_or_else(|| numpy_type(if dtype == DType::Key { DType::U64 } else { DType::F32 }))
}

pub(in crate::io) fn write_header(out: &mut dyn Write, numpy_name: &str, shape: &[u64]) -> io::Result<()> {
    let dtype = npyz::DType::Plain(numpy_name.parse().expect("the name is one of NumPy's"));
    WriteOptions::new_header_only().dtype(dtype).shape(shape).writer(out).write_header_only().map(drop)
}

/// The bytes that a reader may still consume. Declared sizes are checked against it before any data is read.
pub(in crate::io) struct ByteLimit {
    max_bytes: u64,
    spent: u64,
}

impl ByteLimit {
    pub fn of(reader: &Reader) -> Self {
        Self { max_bytes: reader.max_bytes, spent: 0 }
    }

    pub fn spend(&mut self, bytes: u64) -> Result<()> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent > self.max_bytes {
            return Err(Error::too_large(format!("the data is longer than the limit of {} bytes", self.max_bytes)));
        }
        Ok(())
    }
}

/// Fills `buffer`, and tells a damaged or cut file from a failing device.
pub(super) fn fill(source: &mut dyn Read, buffer: &mut [u8]) -> Result<()> {
    source.read_exact(buffer).map_err(Error::damaged_or_io)
}

pub(in crate::io) struct Header {
    name: TypeStr,
    pub shape: Vec<u64>,
    pub column_major: bool,
}

impl Header {
    pub fn read(source: &mut dyn Read, budget: &mut ByteLimit) -> Result<Self> {
        let mut bytes = vec![0; MAGIC.len() + 2];
        fill(source, &mut bytes)?;
        if !bytes.starts_with(MAGIC) {
            return Err(Error::malformed("it does not start as an .npy file does"));
        }
        // npyz would allocate whatever length this claims.
        let (mut length, length_bytes) = ([0; 8], if bytes[MAGIC.len()] == 1 { 2 } else { 4 });
        fill(source, &mut length[..length_bytes])?;
        bytes.extend(&length[..length_bytes]);
        let (start, length) = (bytes.len(), u64::from_le_bytes(length));
        if length > MAX_HEADER_BYTES {
            return Err(Error::too_large(format!("the header is longer than the limit of {MAX_HEADER_BYTES} bytes")));
        }
        budget.spend(start as u64 + length)?;
        bytes.resize(start + length as usize, 0);
        fill(source, &mut bytes[start..])?;
        blank_long_suffixes(&mut bytes[start..]);
        check_plain(&bytes[start..])?;

        let header = NpyHeader::from_reader(&bytes[..]).map_err(|error| {
            let cause = error.to_string().replace(char::is_control, " ");
            Error::malformed(format!("the header is damaged: {cause:.80}"))
        })?;
        let npyz::DType::Plain(name) = header.dtype() else { return Err(records()) };
        Ok(Self { name, shape: header.shape().into(), column_major: header.order() == Order::Fortran })
    }

    pub fn len(&self) -> u64 {
        self.shape.iter().product()
    }

    pub fn dtype(&self) -> Result<DType> {
        let name = self.name.to_string();
        let known = TYPES.iter().find(|(_, known)| known[1..] == name[1..]).map(|&(dtype, _)| dtype);
        known.ok_or_else(|| {
            Error::malformed(format!(
                "the type `{name}` is no bool, integer, or float or complex of up to 64 bits a part"
            ))
        })
    }

    pub fn is_big_endian(&self) -> bool {
        self.name.endianness() == Endianness::Big
    }

    /// The letters of an array that is one short string, of bytes or of code points.
    pub fn read_word(&self, source: &mut dyn Read) -> Result<Vec<u8>> {
        let is_string = matches!(self.name.type_char(), TypeChar::ByteStr | TypeChar::UnicodeStr) && self.len() == 1;
        let len = self.name.num_bytes().filter(|&len| is_string && len <= 64);
        let mut word = vec![0; len.ok_or_else(|| Error::malformed("it is not a short string"))?];
        fill(source, &mut word)?;
        word.retain(|&byte| byte != 0);
        Ok(word)
    }
}

fn records() -> Error {
    Error::malformed("the header does not describe an array of plain numbers; save each field of a record on its own")
}

/// Python 2 wrote a size as `2L`.
fn blank_long_suffixes(header: &mut [u8]) {
    for at in 1..header.len() {
        if header[at] == b'L' && header[at - 1].is_ascii_digit() {
            header[at] = b' ';
        }
    }
}

/// Rejects headers that npyz cannot take: nesting that would exhaust its stack, or sizes whose product overflows.
fn check_plain(header: &[u8]) -> Result<()> {
    let brackets = Vec::from_iter(header.iter().copied().filter(|byte| b"{[()]}".contains(byte)));
    if brackets != b"{()}" {
        return Err(records());
    }
    let shape = header.split(|byte| b"()".contains(byte)).nth(1).unwrap_or_default();
    let mut sizes = shape.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|size| !size.is_empty());
    sizes.try_fold(1u64, |product, size| {
        if !size.iter().all(u8::is_ascii_digit) {
            return Err(Error::malformed("the header's shape is not a list of whole numbers"));
        }
        let product = String::from_utf8_lossy(size).parse().ok().and_then(|size: u64| product.checked_mul(size.max(1)));
        product.ok_or_else(|| Error::too_large("the shape is past the limit of 64 bits"))
    })?;
    Ok(())
}
