//! From a stream of bytes to lines and words, in bounded memory.

use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use memchr::memchr2;

use super::error::Quoted;
use super::{Error, Result};

const MAX_LINE_BYTES: usize = 1 << 20;
const CHUNK_BYTES: u64 = 1 << 16;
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
pub(super) struct Lines<'a> {
    source: Box<dyn Read + 'a>,
    exhausted: bool,
    buffer: Vec<u8>,
    /// Where the next line starts in `buffer`.
    start: usize,
    number: u64,
}

impl<'a> Lines<'a> {
    pub fn new(source: &'a mut dyn Read, max_bytes: u64) -> Result<Self> {
        let bytes = Unzipped::new(source, max_bytes).map_err(Error::io)?;
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self { source: Box::new(text), exhausted: false, buffer: Vec::new(), start: 0, number: 0 })
    }

    /// The number of the last line read.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Parses the next line that is not blank, or gives `None` at the end.
    pub fn parse_any<T>(&mut self, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<Option<T>> {
        self.parse_first(|line| !line.is_empty(), parse)
    }

    /// Parses the next line that is neither blank nor a comment, or gives `None` at the end.
    #[inline]
    pub fn parse_data<T>(&mut self, parse: impl FnOnce(Words) -> Result<T>) -> Result<Option<T>> {
        self.parse_first(|line| !matches!(line, [] | [b'%', ..]), |line| parse(Words(line)))
    }

    #[inline]
    fn parse_first<T>(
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

    fn advance(&mut self) -> Result<Option<&[u8]>> {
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
        // With a byte to spare, `read_to_end` finds the chunk's end without growing the buffer.
        let room = self.buffer.try_reserve(CHUNK_BYTES as usize + 1);
        room.map_err(|_| Error::out_of_memory("the line").at_line(self.number + 1))?;
        let count = self.source.by_ref().take(CHUNK_BYTES).read_to_end(&mut self.buffer).map_err(Error::io)?;
        self.exhausted = (count as u64) < CHUNK_BYTES;
        Ok(())
    }
}

/// The words of a line, up to a `%`.
pub(super) struct Words<'a>(pub &'a [u8]);

impl<'a> Words<'a> {
    /// The next word, which the line needs as its `what`.
    #[inline]
    pub fn expect(&mut self, what: &str) -> Result<&'a [u8]> {
        self.next().ok_or_else(|| Error::malformed(format!("the {what} is missing")))
    }

    pub fn is_empty(&self) -> bool {
        Words(self.0).next().is_none()
    }

    /// Checks that the line ends here, after its `what`.
    #[inline]
    pub fn finish(mut self, what: &str) -> Result<()> {
        self.next().map_or(Ok(()), |word| Err(Error::malformed(format!("unexpected {} after {what}", Quoted(word)))))
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let text = self.0.trim_ascii_start();
        let len = text.iter().position(|&byte| byte <= b'%' && (byte == b'%' || byte.is_ascii_whitespace()));
        let (word, rest) = text.split_at(len.unwrap_or(text.len()));
        self.0 = rest;
        (!word.is_empty()).then_some(word)
    }
}
