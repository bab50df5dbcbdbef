//! Every kind of file, in the ways that people save them.

use sparsedag::io::{ErrorKind, Reader};
use sparsedag::num_complex::Complex32;

use super::{entries, file, gzip, read};

#[test]
fn coordinates_keep_their_order_duplicates_and_zeros() {
    let text = file("coordinate real general", "2 3 3\n2 3 0\n1 1 1.5\n1 1 -2\n");
    assert_eq!(read::<f32>(&text).unwrap().shape(), (2, 3));
    assert_eq!(entries::<f32>(text), [(1, 2, 0.0), (0, 0, 1.5), (0, 0, -2.0)]);
}

#[test]
fn symmetry_mirrors_either_triangle() {
    let read = |kind, body| entries::<i32>(file(kind, body));
    assert_eq!(read("coordinate integer symmetric", "2 2 2\n1 1 5\n2 1 7"), [(0, 0, 5), (1, 0, 7), (0, 1, 7)]);
    assert_eq!(read("coordinate real skew-symmetric", "2 2 2\n1 1 0\n1 2 7"), [(0, 0, 0), (0, 1, 7), (1, 0, -7)]);
    assert_eq!(read("coordinate pattern symmetric", "3 3 2\n2 1\n1 3"), [(1, 0, 1), (0, 1, 1), (0, 2, 1), (2, 0, 1)]);
    let z = Complex32::new(1.0, 2.0);
    assert_eq!(entries(file("coordinate complex hermitian", "2 2 1\n2 1 1 2")), [(1, 0, z), (0, 1, z.conj())]);
    assert_eq!(entries(file("coordinate complex symmetric", "2 2 1\n2 1 1 2")), [(1, 0, z), (0, 1, z)]);
}

#[test]
fn arrays_run_down_the_columns() {
    let read = |kind, body| entries::<i64>(file(kind, body));
    assert_eq!(read("array real general", "2 2\n1\n0\n3\n4"), [(0, 0, 1), (1, 0, 0), (0, 1, 3), (1, 1, 4)]);
    assert_eq!(read("array real symmetric", "2 2\n1\n2\n3"), [(0, 0, 1), (1, 0, 2), (0, 1, 2), (1, 1, 3)]);
    let skew = [(1, 0, 1), (0, 1, -1), (2, 0, 2), (0, 2, -2), (2, 1, 3), (1, 2, -3)];
    assert_eq!(read("array integer skew-symmetric", "3 3\n1\n2\n3"), skew);
    assert_eq!(read("array real general", "0 4294967295"), []);
}

#[test]
fn a_vector_is_one_column() {
    let sparse = "%%MatrixMarket vector coordinate real general\n4 1\n3 9\n";
    assert_eq!(read::<f64>(sparse).unwrap().shape(), (4, 1));
    assert_eq!(entries(sparse), [(2, 0, 9.0)]);
    assert_eq!(entries("%%MatrixMarket vector array real general\n2\n8\n9\n"), [(0, 0, 8.0), (1, 0, 9.0)]);
}

#[test]
fn a_sparse_vector_may_leave_out_its_entry_count() {
    let vector = |body| format!("%%MatrixMarket vector coordinate real general\n{body}");
    assert_eq!(read::<f64>(vector("4\n3 9\n")).unwrap().shape(), (4, 1));
    assert_eq!(entries(vector("4 % the length\n3 9\n\n1 -2")), [(2, 0, 9.0), (0, 0, -2.0)]);
    assert_eq!(entries(vector("2\n1 5\n2 6\n2 7\n")), [(0, 0, 5.0), (1, 0, 6.0), (1, 0, 7.0)]);
    assert_eq!(entries::<f64>(vector("4\n")), []);

    let outside = read::<f64>(vector("4\n5 9\n")).unwrap_err();
    assert_eq!(outside.to_string(), "line 3: row `5` is outside the range 1 to 4");
    let many = Reader::new().max_entries(1).read::<f64>(vector("4\n1 9\n2 9\n").as_bytes()).unwrap_err();
    assert_eq!((many.kind(), many.line()), (ErrorKind::TooLarge, Some(4)));
}

#[test]
fn the_largest_shape_costs_nothing() {
    let text = file("coordinate pattern general", "4294967295 4294967295 1\n4294967295 4294967295");
    assert_eq!(entries(text), [(u32::MAX - 1, u32::MAX - 1, 1.0)]);
}

#[test]
fn ways_of_saving_change_nothing() {
    let plain = file("coordinate real general", "% note\n2 2 2\n1 1 150\n2 1 -0.5\n");
    let variants: [Vec<u8>; _] = [
        plain.to_uppercase().into(),
        plain.to_lowercase().into(),
        plain.replace('\n', "\r\n").into(),
        plain.replace('\n', "\r").into(),
        plain.replace(' ', " \t ").replace('\n', " \n\n\t").into(),
        plain.replace("150", "150 % why\n% more").into(),
        plain.replace("2 1 -", "2.0 1e+00 -").into(),
        plain.trim_end().into(),
        plain[1..].into(),
        format!("\u{feff}\n {plain}").into(),
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        plain.replace("note", "caf?").bytes().map(|byte| if byte == b'?' { 0xe9 } else { byte }).collect(),
        gzip(&plain),
        [gzip(&plain[..20]), gzip(&plain[20..])].concat(),
    ];
    for bytes in variants {
        assert_eq!(entries(&bytes), [(0, 0, 150.0), (1, 0, -0.5)], "{}", bytes.escape_ascii());
    }
}

#[test]
fn a_crlf_is_one_line_wherever_the_buffer_ends() {
    for padding in ["", " "] {
        let text = file("coordinate real general", &format!("{padding}{}x", "\r\n".repeat(40_000)));
        assert_eq!(read::<f64>(text).unwrap_err().line(), Some(40_002));
    }
}
