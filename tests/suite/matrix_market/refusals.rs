//! Bad files, and files past a limit.

use std::io::{Read, repeat};

use sparsedag::io::ErrorKind::{Malformed, TooLarge, Unrepresentable};
use sparsedag::io::Reader;

use super::{file, gzip, read};

#[test]
fn malformed_files_name_the_line_and_the_cause() {
    let real = |body| file("coordinate real general", body);
    let cases = [
        (String::new(), "the file is empty"),
        ("2 2 0\n".into(), "line 1: expected a `%%MatrixMarket` banner, found `2 2 0`"),
        (file("sparse real general", ""), "line 1: the banner's format is `sparse`, not one of coordinate, array"),
        (file("coordinate real", ""), "line 1: the banner's symmetry is missing"),
        (file("array pattern general", ""), "line 1: an `array` lists values, so its field cannot be `pattern`"),
        (file("array real symmetric", "2 3"), "line 2: a matrix with symmetry must be square, not 2 by 3"),
        (real("%\n"), "line 2: the file ends before its size line"),
        (real("2 2"), "line 2: the entry count is missing"),
        (real("2 -2 0"), "line 2: the column count `-2` is not a whole number of 0 or more"),
        (real("2 2 2\n1 1 1\n"), "line 3: the file ends after 1 of the 2 entries that its size line gives"),
        (real("2 2 1\n1 1 1\n\n2 2 2"), "line 5: there are more entries than the 1 that the size line gives"),
        (real("2 2 1\n0 1 1"), "line 3: row `0` is outside the range 1 to 2"),
        (real("2 2 1\n1 4294967297 1"), "line 3: column `4294967297` is outside the range 1 to 2"),
        (real("2 2 1\n1 1.5"), "line 3: column `1.5` is not an integer"),
        (real("2 2 1\n1 1"), "line 3: the value is missing"),
        (real("2 2 1\n1 1 1 2"), "line 3: unexpected `2` after a `real` value"),
        (real("2 2 1\n1 1 \x1b[0m"), "line 3: `\\u{1b}[0m` is not a number"),
        (real("2 2 1\n1 1 1,5"), "line 3: `1,5` is not a number; use a point for decimals, and spaces between numbers"),
        (
            file("coordinate real skew-symmetric", "2 2 1\n1 1 1"),
            "line 3: the diagonal of a skew-symmetric matrix must be zero",
        ),
        (
            file("coordinate real symmetric", "2 2 3\n1 2 5\n1 1 1\n2 1 5"),
            "both (2, 1) and (1, 2) are listed; list one triangle, or say `general` in the banner",
        ),
    ];
    for (text, message) in cases {
        let error = read::<f64>(text).unwrap_err();
        assert_eq!((error.kind(), error.to_string().as_str()), (Malformed, message));
    }
}

#[test]
fn a_mirror_image_must_fit_too() {
    let error = read::<i32>(file("array integer skew-symmetric", "2 2\n-2147483648")).unwrap_err();
    assert_eq!((error.kind(), error.line()), (Unrepresentable, Some(3)));
}

#[test]
fn damaged_gzip_is_malformed() {
    let mut zipped = gzip(file("array real general", "1 1\n1\n"));
    for len in 0..zipped.len() {
        assert_eq!(read::<f64>(&zipped[..len]).unwrap_err().kind(), Malformed, "cut at {len}");
    }
    let checksum = zipped.len() - 8;
    zipped[checksum] ^= 1;
    assert_eq!(read::<f64>(zipped).unwrap_err().kind(), Malformed);
}

#[test]
fn a_size_line_is_only_a_claim() {
    let kind = |kind, body| read::<f64>(file(kind, body)).unwrap_err().kind();
    assert_eq!(kind("coordinate real general", "9 9 4294967295\n1 1 1"), Malformed);
    assert_eq!(kind("coordinate real general", "9 9 4294967296"), TooLarge);
    assert_eq!(kind("coordinate real general", "4294967296 1 0"), TooLarge);
    assert_eq!(kind("array real symmetric", "4294967295 4294967295"), TooLarge);
}

#[test]
fn limits_are_exact() {
    let text = file("coordinate pattern symmetric", "2 2 2\n1 1\n2 1\n");
    for bytes in [text.clone().into_bytes(), gzip(&text)] {
        let len = |reader: Reader| reader.read::<f32>(&bytes[..]).map(|m| m.len()).map_err(|e| (e.kind(), e.line()));
        assert_eq!(len(Reader::new().max_entries(3).max_bytes(text.len() as u64)), Ok(3));
        assert_eq!(len(Reader::new().max_bytes(text.len() as u64 - 1)), Err((TooLarge, None)));
        assert_eq!(len(Reader::new().max_entries(2)), Err((TooLarge, Some(4))));
        assert_eq!(len(Reader::new().max_entries(1)), Err((TooLarge, Some(2))));
    }
    let padded =
        |len: usize, pad: &str| read::<f32>(file("array real general", &format!("1 1\n{}1", pad.repeat(len - 1))));
    for (limit, pad) in [(1 << 20, " "), (4096, "0")] {
        assert_eq!(padded(limit, pad).unwrap().values(), [1.0]);
        assert_eq!(padded(limit + 1, pad).unwrap_err().kind(), TooLarge);
    }
}

#[test]
fn a_refusal_reads_little_past_the_limit() {
    for (reader, byte, limit) in [(Reader::new(), b'%', 1 << 20), (Reader::new().max_bytes(1000), b'\n', 1000)] {
        let mut endless = repeat(byte).take(u64::MAX);
        assert_eq!(reader.read::<f32>(&mut endless).unwrap_err().kind(), TooLarge);
        assert!(u64::MAX - endless.limit() <= limit + (1 << 17));
    }
}
