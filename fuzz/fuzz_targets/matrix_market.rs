//! Any bytes give a one-line error, or a matrix within the limits that reads back as it was written.

#![no_main]

use sparsedag::half::{bf16, f16};
use sparsedag::num_complex::Complex32;
use sparsedag::{Number, io};

const MAX_ENTRIES: usize = 1000;

fn check<T: Number>(bytes: &[u8]) {
    let reader = io::Reader::new().max_bytes(1 << 20).max_entries(MAX_ENTRIES);
    let matrix = match reader.read::<T>(bytes) {
        Ok(matrix) => matrix.as_host().unwrap(),
        Err(error) => return assert!(!error.to_string().contains(char::is_control)),
    };
    assert!(matrix.len() <= MAX_ENTRIES);

    let mut text = Vec::new();
    io::write_to(&mut text, &matrix).unwrap();
    let again = reader.read::<T>(&text[..]).unwrap().as_host().unwrap();
    assert_eq!((again.shape(), again.rows(), again.cols()), (matrix.shape(), matrix.rows(), matrix.cols()));
    // As text, NaN equals NaN and the two zeros differ.
    assert_eq!(format!("{:?}", again.values()), format!("{:?}", matrix.values()));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for check in [check::<f16>, check::<bf16>, check::<f64>, check::<i32>, check::<i64>, check::<Complex32>] {
        check(bytes);
    }
});
