//! Reading and writing a matrix in parts.

use std::fs;

use sparsedag::{Coo, io};

use super::{entries, file};

fn part(text: &str, index: usize, count: usize) -> Result<Vec<(u32, u32, i32)>, io::Error> {
    let matrix = io::Reader::new().part(index, count).read(text.as_bytes())?;
    Ok(matrix.as_host().unwrap().entries().collect())
}

#[test]
fn parts_are_even_and_keep_the_order_of_duplicates() {
    let patterns: [fn(u32) -> (u32, u32); 3] = [|i| (i, i), |i| (i * 4, 0), |i| (i / 32 + 32, i % 32)];
    for pattern in patterns {
        let line = |i: u32| format!("{} {} {i}\n", pattern(i % 1000).0 + 1, pattern(i % 1000).1 + 1);
        let text = file("coordinate integer symmetric", "4000 4000 2000\n") + &String::from_iter((0..2000).map(line));
        let (mut whole, parts) = (entries::<i32>(&text), [0, 1, 2, 3].map(|index| part(&text, index, 4).unwrap()));
        assert!(parts.iter().all(|part| part.len() * 4 < whole.len() * 11 / 10));

        let mut joined = parts.concat();
        joined.sort_by_key(|&(row, col, _)| (row, col));
        whole.sort_by_key(|&(row, col, _)| (row, col));
        assert_eq!(joined, whole);
    }
}

#[test]
fn the_limit_on_entries_applies_to_each_part() {
    let read = |position: fn(u32) -> u32, index| {
        let lines = String::from_iter((1..=100).map(|i| format!("{} 1 1\n", position(i))));
        let text = file("coordinate integer general", "100 1 100\n") + &lines;
        io::Reader::new().max_entries(60).part(index, 2).read::<i32>(text.as_bytes())
    };
    assert_eq!([0, 1].map(|index| read(|i| i, index).unwrap().len()).iter().sum::<usize>(), 100);
    let refusal = [0, 1].into_iter().find_map(|index| read(|_| 1, index).err()).unwrap();
    assert!(refusal.to_string().ends_with(": the entries are past the limit of 60"), "{refusal}");
}

#[test]
fn one_part_sees_an_entry_listed_in_both_triangles() {
    let text = file("coordinate integer symmetric", "9 9 2\n7 2 1\n2 7 1\n");
    assert_eq!((0..5).filter(|&index| part(&text, index, 5).is_err()).count(), 1);
}

#[test]
fn written_parts_must_match_the_header() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("c.mtx");
    let parts = [(0, 2, 5), (1, 0, 6)].map(|entry| Coo::from_entries((2, 3), [entry]).unwrap().as_host().unwrap());
    io::write_parts(&path, (2, 3), 2, parts.clone()).unwrap();
    for (shape, len, cause) in [((2, 3), 3, "hold 2 entries, not 3"), ((3, 3), 2, "has the shape 2×3")] {
        let error = io::write_parts(&path, shape, len, parts.clone()).unwrap_err();
        assert!(error.kind() == io::ErrorKind::Malformed && error.to_string().ends_with(cause), "{error}");
    }
    assert_eq!(fs::read_to_string(path).unwrap(), file("coordinate integer general", "2 3 2\n1 3 5\n2 1 6\n"));
}
