//! Edge lists, as collections and spreadsheets write them.

use std::fs;

use sparsedag::io::ErrorKind::{Malformed, TooLarge, Unrepresentable};
use sparsedag::io::{self, EdgeOptions, Edges, Error, Ids, Reader};
use sparsedag::num_complex::Complex32;
use sparsedag::{Coo, Triplets};

use super::assert_refused;
use crate::matrix_market::gzip;

pub fn read_with(bytes: impl AsRef<[u8]>, options: EdgeOptions) -> Result<Edges<f64>, Error> {
    Reader::new().read_edges(bytes.as_ref(), options)
}

pub fn read(bytes: impl AsRef<[u8]>) -> Result<Edges<f64>, Error> {
    read_with(bytes, EdgeOptions::new())
}

#[track_caller]
pub fn entries(edges: Result<Edges<f64>, Error>) -> Vec<(u32, u32, f64)> {
    edges.unwrap().matrix.as_host().unwrap().entries().collect()
}

#[track_caller]
pub fn assert_reads(text: &str, options: EdgeOptions, expected: &[(u32, u32, f64)]) {
    let edges = read_with(text, options).unwrap_or_else(|error| panic!("{text}: {error}"));
    assert_eq!(entries(Ok(edges)), expected, "{text}");
}

#[test]
fn the_shape_comes_from_the_largest_id() {
    let snap = "# Directed graph\n# Nodes: 3 Edges: 3\n# FromNodeId\tToNodeId\n0\t7\n2\t0\n0\t7\n";
    assert_eq!(entries(read(snap)), [(0, 7, 1.0), (2, 0, 1.0), (0, 7, 1.0)]);
    assert_eq!(read(snap).unwrap().matrix.shape(), (8, 8));
    assert_eq!(read(snap).unwrap().ids, None);
    assert_eq!(read("4294967294 0").unwrap().matrix.shape(), (u32::MAX, u32::MAX));
    for empty in ["# no edges\n", "source,target\n"] {
        assert_eq!(read(empty).unwrap().matrix.shape(), (0, 0));
    }
}

#[test]
fn ways_of_saving_change_nothing() {
    let texts = [
        "1 2 0.5\n3 1 -4\n",
        "% asym weighted\n% 2 3 3\n1 2 .5 1262304000\n3 1 -4  1262304001 \n",
        "  1   2   0.5 # why\n\n\t#more\n3\t1\t-4\t% because",
        "1\t2 0.5\r3 1\t-4\r",
        "1\t\t2\t\t0.5\n3\t\t1\t\t-4\n",
        "1,2,0.5\n3, 1, -4\n",
        "\u{feff}Source,Target,Weight\r\n1,2,0.5\r\n,,\r\n3,1,-4\r\n",
        "sep=;\nvon;nach;Distance\n1;2;0,5\n3;1;-4\n",
        "Roads in 2024,,\n\n\"First node\",\"Second, node\",km\n\"1\",\"2\",\"0,5\"\n\"3\",\"1\",\"-4\"\n",
        "First node\tSecond node\tIts length\tName\n1\t2\t0,5\tHigh Street\n3\t1\t-4\t\n",
        "Source,Target,Type,Id,Label,Weight\n1,2,Directed,0,\"a, \"\"b\"\"\",0.5\n3,1,Directed,1,,-4\n",
        "Source,Target,Label,Weight\n1,2,Route #9,0.5\n3,1,#2,-4\n",
        "label,weight,to,from\nx,0.5,2,1\ny,-4,1,3\n",
        ",a,b,w\n0,1,2,0.5\n1,3,1,-4\n",
        "from,to,\"long\nnote\",weight\n1,2,\"a\r\n\n# \"\"b\"\"\n5,6\",0.5\n3,1,6\" pipe,-4\n",
        "1|2|0.5\n3|1|-4\n",
        ",1,2,0.5,,\n,3,1,-4,,\n",
        "1.000000000000000000e+00 2.000000000000000000e+00 5.0e-01\n3.0 1.0 -4.0\n",
    ];
    let utf16 = Vec::from_iter(texts[6].encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in texts.map(Vec::from).into_iter().chain([utf16, gzip(texts[0])]) {
        let found = read(&bytes).map_err(|error| format!("{}: {error}", bytes.escape_ascii())).unwrap();
        assert_eq!(entries(Ok(found)), [(1, 2, 0.5), (3, 1, -4.0)], "{}", bytes.escape_ascii());
    }
    assert_eq!(entries(read("1;2;1,250\n1;3;0,5\n")), [(1, 2, 1.25), (1, 3, 0.5)]);
}

#[test]
fn options_say_what_the_file_cannot() {
    let [from_one, renumbered] = [Ids::FromOne, Ids::Renumbered].map(|ids| EdgeOptions::new().ids(ids));
    assert_eq!(entries(read_with("1 3\n", from_one)), [(0, 2, 1.0)]);
    assert_refused(read_with("1 3\n0 1\n", from_one), Malformed, "line 2: an id is 0, but they count from 1");

    let wide = read_with("18446744073709551615 50\n7 50\n", renumbered);
    assert_eq!(wide.as_ref().unwrap().ids.as_deref(), Some(&[7, 50, u64::MAX][..]));
    assert_eq!(entries(wide), [(2, 1, 1.0), (0, 1, 1.0)]);
    assert_refused(read_with("18446744073709551616 0", renumbered), TooLarge, "past the limit of 64 bits");

    let unweighted = EdgeOptions::new().ignore_weights(true);
    assert_eq!(entries(read_with("0 1 2024-05-01\n1 0\n", unweighted)), [(0, 1, 1.0), (1, 0, 1.0)]);
}

#[test]
fn bad_and_ambiguous_files_name_the_line_and_the_cause() {
    for (text, cause) in [
        ("", "the file is empty"),
        ("1 2\n3\n", "line 2: an edge needs two ids"),
        ("1,2\n,3\n", "line 2: an edge needs two ids"),
        ("1 2\n3 -4\n", "line 2: the id `-4` is not a whole number"),
        ("1x 2\n", "line 1: the id `1x` is not a whole number"),
        ("x,2\n1,2\n", "line 2: the line above, `x,2`, is neither a header nor an edge"),
        ("ann,bob\nbob,cy\n", "line 2: expected two ids, which are whole numbers, found `bob,cy`"),
        ("from,to\nann,bob\n3,4\n", "line 2: the id `ann` is not a whole number"),
        (&"ann bob\n".repeat(99), "line 9: expected two ids"),
        ("1,2\nTotal,2\n", "line 2: the id `Total`"),
        ("1,2\n#N/A,2\n", "line 2: the id `#N/A`"),
        ("1.000;2\n", "line 1: the id `1.000` may count thousands"),
        ("1,1.23457E+11\n", "line 1: the id `1.23457E+11` has lost digits"),
        ("1 2 5\n3 4\n", "line 2: the weight is missing"),
        ("1\t2\t5\t9\n3\t4\t\t9\n", "line 2: the weight is missing"),
        ("1 2\n3 4 5\n", "line 2: this edge has the weight `5`, and the first had none"),
        ("1,2,#N/A\n", "line 1: the weight `#N/A` is not a plain number"),
        ("1,2,−5\n", "the weight `−5` is not a plain number"),
        ("from,to,cost\n1,2,USD 5\n", "the weight `USD 5` is not a plain number"),
        ("1,2,5%\n", "the weight `5%` is not a plain number"),
        ("1;2;5 %\n", "the weight `5 %` is not a plain number"),
        ("1\t2\t1 250\n", "the weight `1 250` is not a plain number"),
        ("1;2;7\n1;3;1,250\n", "line 2: the comma in the weight `1,250` may mark decimals or thousands"),
        ("1;2;1.250\n1;3;0,5\n", "line 2: with `0,5`, the weights have both points and decimal commas"),
        ("a,b,c\n1,2,0,5\n", "line 2: the line has 4 columns and the header has 3"),
        ("1,2,0,5\n1,3,7\n", "line 2: the line has 3 columns and the first edge has 4"),
        ("\"from\" \"to\"\n\"1\" 5 6\n", "line 2: the line has 3 columns and the header has 2"),
        ("1,2,\"3\n", "line 1: a quote is not closed"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 1\n", "line 1: this is a Matrix Market file"),
    ] {
        assert_refused(read(text), Malformed, cause);
    }
    let zipped = gzip("1 2\n3 4\n");
    assert_refused(read(&zipped[..zipped.len() - 1]), Malformed, "cut short");
    assert_refused(Reader::new().read_edges::<i32>(&b"1 2 0.5"[..], EdgeOptions::new()), Unrepresentable, "`0.5`");
}

#[test]
fn limits_and_parts_apply() {
    let read = |reader: Reader| reader.read_edges::<f64>(&b"0 1\n1 2\n2 3\n"[..], EdgeOptions::new());
    assert_eq!(entries(read(Reader::new().max_entries(3).max_bytes(12))).len(), 3);
    assert_refused(read(Reader::new().max_entries(2)), TooLarge, "line 3: the entries are past the limit of 2");
    assert_refused(read(Reader::new().max_bytes(11)), TooLarge, "11 bytes");
    assert_refused(self::read("0 4294967295"), TooLarge, "have the ids renumbered");
    assert_refused(self::read("0 ".repeat(20_000)), TooLarge, "more columns than the limit of 16384");

    let parts = [0, 1].map(|index| read(Reader::new().part(index, 2)));
    assert!(parts.iter().all(|part| part.as_ref().unwrap().matrix.shape() == (4, 4)));
    let mut joined = parts.map(entries).concat();
    joined.sort_by_key(|entry| entry.0);
    assert_eq!(joined, entries(read(Reader::new())));
}

#[test]
fn what_is_written_reads_back() {
    let folder = tempfile::tempdir().unwrap();
    let matrix = Coo::from_entries((3, 3), [(0, 2, 0.1), (1, 0, -1e-300)]).unwrap().as_host().unwrap();
    for (name, start) in [
        ("a.csv", &b"source,target,weight\n0,2,0.1\n"[..]),
        ("a.TSV", b"source\ttarget\tweight\n0\t2\t0.1\n"),
        ("a.edges", b"# source target weight\n0 2 0.1\n"),
        ("a.csv.gz", &[0x1f, 0x8b]),
    ] {
        let path = folder.path().join(name);
        io::write_edges(&path, &matrix).unwrap();
        assert!(fs::read(&path).unwrap().starts_with(start), "{name}");
        assert!(matrix.entries().eq(entries(Reader::new().read_edges_file(path, EdgeOptions::new()))));
    }
    let complex = Triplets::<Complex32>::empty((1, 1)).as_host().unwrap();
    assert_refused(io::write_edges(folder.path().join("c.csv"), &complex), Unrepresentable, "complex");
}
