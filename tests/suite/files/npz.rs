//! Sparse matrices in SciPy's archives. `tests/scipy_files.py` checks them against SciPy itself.

use std::fs;
use std::io::{Cursor, Write};

use sparsedag::io::ErrorKind::{Malformed, TooLarge, Unrepresentable};
use sparsedag::io::{self, Error, Reader};
use sparsedag::{Coo, Csc, Csr, Host, Sparse, Triplets};
use zip::write::SimpleFileOptions;

use super::assert_refused;
use super::npy::{npy, with_header};

type Member = (&'static str, Vec<u8>);

fn list(name: &'static str, integers: &[i64]) -> Member {
    (name, npy("<i8", &format!("{},", integers.len()), integers))
}

fn format(name: &str) -> Member {
    ("format", npy("|S3", "", name.as_bytes()))
}

/// A 2 × 3 csr matrix, unsorted and with a repeat, in which `changes` replace or add arrays.
fn archive(changes: &[Member]) -> Vec<u8> {
    let usual = [
        format("csr"),
        list("shape", &[2, 3]),
        list("indptr", &[0, 1, 4]),
        ("indices", npy("<i4", "4,", &[1, 2, 0, 2])),
        list("data", &[5, 6, 7, 8]),
    ];
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in usual.iter().filter(|(name, _)| changes.iter().all(|change| change.0 != *name)).chain(changes)
    {
        zip.start_file(format!("{name}.npy"), SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn read<M: Sparse>(changes: &[Member]) -> Result<M, Error> {
    Reader::new().read_npz(Cursor::new(archive(changes)))
}

fn triplets(changes: &[Member]) -> Host<Triplets<i32>> {
    read::<Triplets<i32>>(changes).unwrap().as_host().unwrap()
}

#[test]
fn every_layout_gives_the_entries_in_their_order() {
    let expected = Triplets::from_entries((2, 3), [(0, 1, 5), (1, 2, 6), (1, 0, 7), (1, 2, 8)]).unwrap();
    let by_columns = "{'descr': '<i4', 'fortran_order': True, 'shape': (2, 4)}";
    for changes in [
        &[][..],
        &[("format", npy("<U3", "", &['c', 's', 'r'].map(u32::from)))],
        &[format("coo"), list("row", &[0, 1, 1, 1]), list("col", &[1, 2, 0, 2])],
        &[format("coo"), ("coords", npy("<i4", "2, 4", &[0, 1, 1, 1, 1, 2, 0, 2]))],
        &[format("coo"), ("coords", with_header(by_columns, &[0, 1, 1, 2, 1, 0, 1, 2]))],
    ] {
        assert_eq!(triplets(changes), expected.as_host().unwrap());
    }
    assert_eq!(triplets(&[format("csc"), list("shape", &[3, 2])]), expected.transposed().as_host().unwrap());

    let column =
        Triplets::from_entries((3, 1), [(1, 0, 5), (2, 0, 6), (0, 0, 7), (2, 0, 8)]).unwrap().as_host().unwrap();
    assert_eq!(triplets(&[list("shape", &[3]), list("indptr", &[0, 4])]), column);
    assert_eq!(triplets(&[format("coo"), list("shape", &[3]), ("coords", npy("<i4", "1, 4", &[1, 2, 0, 2]))]), column);
}

#[test]
fn headers_from_python_2_are_read() {
    let old = [("shape", npy("<i8", "2L,", &[2i64, 3])), ("indices", npy("<i4", "4L,", &[1, 2, 0, 2]))];
    assert_eq!(triplets(&old), triplets(&[]));
}

#[test]
fn what_follows_the_last_offset_is_no_part_of_the_matrix() {
    let mut roomy = [list("indptr", &[0, 1, 2]), list("indices", &[1, 2, -1, 99]), list("data", &[5, 6, 1 << 40, 8])];
    assert!(triplets(&roomy).entries().eq([(0, 1, 5), (1, 2, 6)]));
    let csr = Reader::new().max_entries(2).read_npz::<Csr<i32>>(Cursor::new(archive(&roomy))).unwrap();
    assert!(csr.as_host().unwrap().entries().eq([(0, 1, 5), (1, 2, 6)]));
    roomy[2] = ("data", npy("<i4", "4,", &[5, 6, 7]));
    assert_refused(read::<Csr<i32>>(&roomy), Malformed, "`data`: the data is cut short");
}

#[test]
fn inconsistent_archives_name_the_array_and_the_cause() {
    for (changes, kind, cause) in [
        (&[format("bsr")][..], Malformed, "the format is `bsr`, not csr, csc or coo"),
        (&[format("dia")], Malformed, "the format is `dia`"),
        (&[format("coo")], Malformed, "`row`: the archive has no such array"),
        (&[list("shape", &[2, 3, 4])], Malformed, "3 dimensions"),
        (&[list("shape", &[-2, 3])], Malformed, "the size -2"),
        (&[list("shape", &[2, 1 << 32])], TooLarge, "the size 4294967296 is past the limit"),
        (&[list("shape", &[u32::MAX.into(), 3])], Malformed, "`indptr`: its shape is [3]"),
        (&[list("indptr", &[0, 5, 4])], Malformed, "`indptr`: row 1 ends at offset 4, before its start at 5"),
        (&[list("indptr", &[0, 1, 5])], Malformed, "`indptr`: the last offset must be the number of entries"),
        (&[list("indices", &[1, 2, 0])], Malformed, "`indices`: its shape is [3], and the other arrays call for [4]"),
        (&[list("indices", &[1, 2, 0, 3])], Malformed, "entry 3 is outside the 2 by 3 matrix"),
        (&[list("indices", &[1, 2, 0, 1 << 32])], Malformed, "`indices`: an index is out of range"),
        (&[("data", npy("<i4", "4000000000,", &[1]))], Malformed, "`data`: the data is cut short"),
        (&[list("data", &[5, 6, 7, 1 << 40])], Unrepresentable, "`data`: i32 cannot hold 1099511627776"),
    ] {
        assert_refused(read::<Triplets<i32>>(changes), kind, cause);
    }
    let read = |reader: Reader| reader.read_npz::<Triplets<i32>>(Cursor::new(archive(&[])));
    assert_refused(read(Reader::new().max_entries(3)), TooLarge, "the entry count 4 is past the limit of 3");
    assert_refused(read(Reader::new().max_bytes(300)), TooLarge, "300 bytes");
}

#[test]
fn a_sorted_container_is_checked() {
    assert_refused(read::<Csr<i32>>(&[]), Unrepresentable, "entry 2 is out of order; only `Triplets`");
    assert_refused(read::<Csr<i32>>(&[list("indices", &[1, 0, 1, 3])]), Malformed, "entry 3 is out of range");
    assert_refused(read::<Csc<i32>>(&[]), Unrepresentable, "stored as Csr, not Csc");
    let repeated = [format("coo"), list("row", &[0, 0, 1, 1]), list("col", &[1, 1, 0, 2])];
    assert_refused(read::<Coo<i32>>(&repeated), Unrepresentable, "entry 1 repeats the one before");
}

#[test]
fn a_part_is_the_same_as_that_of_the_matrix_as_text() {
    let entries = (0..500).map(|i| (i * i % 23, i * 7 % 19, f64::from(i)));
    let matrix = Triplets::from_entries((23, 19), entries).unwrap().as_host().unwrap();
    let (file, mut text) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
    io::write_npz(&file, &matrix).unwrap();
    io::write_to(&mut text, &matrix).unwrap();
    for index in 0..3 {
        let reader = Reader::new().part(index, 3);
        let part = reader.read_npz_file::<Triplets<f64>>(&file).unwrap().as_host().unwrap();
        assert!((100..250).contains(&part.len()), "part {index} has {} entries", part.len());
        assert_eq!(part, reader.read::<f64>(&text[..]).unwrap().as_host().unwrap());
    }
    let sorted = Reader::new().part(0, 3).read_npz_file::<Coo<f64>>(&file);
    assert_refused(sorted, Unrepresentable, "a part is read as `Triplets`, not Coo");
}

#[test]
fn damage_never_changes_the_matrix() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let matrix = triplets(&[]);
    for write in [io::write_npz, io::write_npz_compressed] {
        write(&file, &matrix).unwrap();
        let whole = fs::read(&file).unwrap();
        let read = |bytes: &[u8]| Reader::new().read_npz::<Triplets<i32>>(Cursor::new(bytes));
        for at in 0..whole.len() {
            assert_refused(read(&whole[..at]), Malformed, "");
            let mut damaged = whole.clone();
            damaged[at] ^= 1;
            match read(&damaged) {
                Ok(same) => assert_eq!(same.as_host().unwrap(), matrix),
                Err(error) => assert!(matches!(error.kind(), Malformed | TooLarge), "byte {at}: {error:?}"),
            }
        }
    }
}

#[test]
fn each_format_is_restored_as_itself() {
    let file = tempfile::NamedTempFile::new().unwrap();
    macro_rules! check {
        ($($matrix:expr),*) => {$(for write in [io::write_npz, io::write_npz_compressed] {
            let matrix = $matrix.as_host().unwrap();
            write(&file, &matrix).unwrap();
            let mut restored = (*matrix).clone();
            restored.clone_from(&Reader::new().read_npz_file(&file).unwrap());
            assert_eq!(restored.as_host().unwrap(), matrix);
        })*};
    }
    let csr = Csr::new((3, u32::MAX), vec![0, 0, 2, 2], vec![4, u32::MAX - 1], vec![0.1f32, -1e-40]).unwrap();
    check!(csr, csr.transposed(), Coo::from_entries((2, 2), [(0, 1, true)]).unwrap(), Csr::<f64>::empty((0, 4)));

    let saved = fs::read(&file).unwrap();
    let outside = Triplets::from_entries((1, 1), [(1, 0, 1.0)]).unwrap().as_host().unwrap();
    assert_refused(io::write_npz(&file, &outside), Malformed, "entry 0 is outside");
    assert_eq!(fs::read(&file).unwrap(), saved);
}
