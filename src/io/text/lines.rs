//! From a stream of bytes to lines, in bounded memory.

use std::io::{self, Cursor, Read};
use std::mem;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use memchr::{memchr2, memrchr2};

use crate::io::error::{Error, Result};

pub(in crate::io) const MAX_LINE_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 1 << 16;
/// Enough that handing a block to a thread costs little, and few enough to stay in its cache.
const CHUNKS_A_BLOCK: usize = 4;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// A stream, unzipped if it is gzip, that fails once it has given more than `max_bytes`.
struct Unzipped<'a> {
    source: Box<dyn Read + 'a>,
    gzip: bool,
    bytes: u64,
    max_bytes: u64,
}

impl<'a> Unzipped<'a> {
    fn new(source: &'a mut dyn Read, max_bytes: u64) -> io::Result<Self> {
        let mut magic = Vec::new();
        source.take(GZIP_MAGIC.len() as u64).read_to_end(&mut magic)?;
        let gzip = magic == GZIP_MAGIC;
        let whole = Cursor::new(magic).chain(source);
        let source: Box<dyn Read> = if gzip { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };
        Ok(Self { source, gzip, bytes: 0, max_bytes })
    }
}

impl Read for Unzipped<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof if self.gzip => {
                io::Error::other(Error::malformed(format!("the gzip data is damaged or cut short: {error}")))
            }
            _ => error,
        })?;
        self.bytes += count as u64;
        if self.bytes > self.max_bytes {
            let cause = format!("the text is longer than the limit of {} bytes", self.max_bytes);
            return Err(io::Error::other(Error::too_large(cause)));
        }
        Ok(count)
    }
}

/// The lines of a stream. They end in LF, CRLF or CR.
pub(in crate::io) struct Lines<'a> {
    source: Box<dyn Read + 'a>,
    exhausted: bool,
    /// An error met while reading ahead. It is reported after the lines before it.
    failure: Option<Error>,
    buffer: Vec<u8>,
    /// Where the next line starts in `buffer`.
    start: usize,
    number: u64,
}

impl<'a> Lines<'a> {
    pub fn new(source: &'a mut dyn Read, max_bytes: u64) -> Result<Self> {
        let bytes = Unzipped::new(source, max_bytes).map_err(Error::io)?;
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self { source: Box::new(text), exhausted: false, failure: None, buffer: Vec::new(), start: 0, number: 0 })
    }

    /// The lines of a block from [`next_block`](Self::next_block), which follows line `number`.
    pub fn of_block(buffer: Vec<u8>, number: u64) -> Self {
        Self { source: Box::new(io::empty()), exhausted: true, failure: None, buffer, start: 0, number }
    }

    pub fn into_block(self) -> Vec<u8> {
        self.buffer
    }

    /// Takes the next whole lines without counting them, in exchange for a spare buffer. A line that is too long comes
    /// in part, to be refused by whoever parses the block.
    pub fn next_block(&mut self, mut spare: Vec<u8>) -> Result<Option<Vec<u8>>> {
        self.buffer.drain(..mem::take(&mut self.start));
        loop {
            for _ in 0..CHUNKS_A_BLOCK {
                if !self.exhausted && self.failure.is_none() {
                    self.failure = self.refill().err();
                }
            }
            // A last CR may be half of a CRLF.
            let certain = self.buffer.strip_suffix(b"\r").unwrap_or(&self.buffer);
            let whole = memrchr2(b'\n', b'\r', certain).map_or(0, |ending| ending + 1);
            let end = if self.exhausted || certain.len() - whole > MAX_LINE_BYTES { self.buffer.len() } else { whole };
            if end > 0 {
                spare.clear();
                append(&mut spare, &self.buffer[end..])?;
                self.buffer.truncate(end);
                return Ok(Some(mem::replace(&mut self.buffer, spare)));
            }
            if self.exhausted || self.failure.is_some() {
                return self.failure.take().map_or(Ok(None), Err);
            }
        }
    }

    /// What is left of a block.
    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Passes the next line, which has this many bytes with its ending.
    #[inline]
    pub fn skip_line(&mut self, bytes: usize) {
        self.start += bytes;
        self.number += 1;
    }

    /// The number of the last line read.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Parses the next line that is `wanted`, without its indent, or gives `None` at the end.
    #[inline]
    pub fn parse_first<T>(
        &mut self,
        wanted: impl Fn(&[u8]) -> bool,
        parse: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        while let Some(line) = self.advance()? {
            let line = line.trim_ascii_start();
            if wanted(line) {
                return parse(line).map(Some).map_err(|error| error.at_line(self.number));
            }
        }
        Ok(None)
    }

    pub fn advance(&mut self) -> Result<Option<&[u8]>> {
        loop {
            let rest = &self.buffer[self.start..];
            let len = memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
            if len > MAX_LINE_BYTES {
                let cause = format!("the line is longer than the limit of {MAX_LINE_BYTES} bytes");
                return Err(Error::too_large(cause).at_line(self.number + 1));
            }
            let ending = match rest[len..] {
                [] | [b'\r'] if !self.exhausted => {
                    self.refill()?;
                    continue;
                }
                [] if len == 0 => return Ok(None),
                [] => 0,
                [b'\r', b'\n', ..] => 2,
                _ => 1,
            };
            let line = self.start..self.start + len;
            self.start = line.end + ending;
            self.number += 1;
            return Ok(Some(&self.buffer[line]));
        }
    }

    fn refill(&mut self) -> Result<()> {
        self.buffer.drain(..self.start);
        self.start = 0;
        self.buffer.try_reserve(CHUNK_BYTES).map_err(|_| Error::out_of_memory("a line"))?;
        let len = self.buffer.len();
        self.buffer.resize(len + CHUNK_BYTES, 0);
        let count = fill(&mut self.source, &mut self.buffer[len..]);
        self.buffer.truncate(len + count.as_ref().unwrap_or(&0));
        self.exhausted = count.map_err(Error::io)? < CHUNK_BYTES;
        Ok(())
    }
}

pub(in crate::io) fn append(text: &mut Vec<u8>, more: &[u8]) -> Result<()> {
    text.try_reserve(more.len()).map_err(|_| Error::out_of_memory("a line"))?;
    text.extend_from_slice(more);
    Ok(())
}

/// Reads until `chunk` is full or the stream ends. `read_to_end` would start small, and make four system calls of it.
fn fill(source: &mut dyn Read, chunk: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < chunk.len() {
        match source.read(&mut chunk[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
