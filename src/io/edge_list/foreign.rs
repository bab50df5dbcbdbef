//! Other formats whose lines would pass for edges.

use super::content::is_number;
use crate::io::error::{Error, Result};

/// Refuses a line, from the start of a file, that shows it to be no edge list.
pub(super) fn check(line: &[u8]) -> Result<()> {
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let words = [(); 4].map(|()| words.next().unwrap_or_default());
    let banner = line.split(|&byte| byte == b'%').find(|text| !text.trim_ascii().is_empty());
    let banner = banner.and_then(|text| text.get(..12)).filter(|_| words[0].starts_with(b"%"));
    if banner.is_some_and(|name| name.eq_ignore_ascii_case(b"MatrixMarket")) {
        return Err(Error::malformed("this is a Matrix Market file, whose size line would pass for an edge"));
    }
    let is_feature = |word: &[u8]| {
        let colon = memchr::memchr(b':', word);
        colon.is_some_and(|at| (is_number(&word[..at]) || &word[..at] == b"qid") && is_number(&word[at + 1..]))
    };
    let format = match words {
        [first, ..] if first.eq_ignore_ascii_case(b"*vertices") || first.eq_ignore_ascii_case(b"*network") => "Pajek",
        [b"p", b"sp" | b"edge" | b"edges" | b"col" | b"max" | b"min" | b"tw", count, _] if is_number(count) => "DIMACS",
        [label, feature, ..] if is_number(label) && is_feature(feature) => "LIBSVM",
        [_, b"->" | b"--", ..] => "DOT",
        [b"graph", b"[", ..] => "GML",
        [b"<?xml", ..] => "XML",
        _ => return Ok(()),
    };
    Err(Error::malformed(format!("this looks like {format}, which is not read; save the graph with one edge a line")))
}
