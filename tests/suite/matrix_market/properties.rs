//! Seeded properties of the reader and the writer together.

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use sparsedag::half::{bf16, f16};
use sparsedag::num_complex::{Complex32, Complex64};
use sparsedag::{Host, Number, Triplets, io};

use super::{file, read};

fn assert_reads_back<T: Number + Pod>(matrix: &Host<Triplets<T>>) {
    let mut text = Vec::new();
    io::write_to(&mut text, matrix).unwrap();
    let again = read::<T>(text).unwrap();
    assert_eq!((again.shape(), again.rows(), again.cols()), (matrix.shape(), matrix.rows(), matrix.cols()));
    assert_eq!(cast_slice::<T, u8>(again.values()), cast_slice::<T, u8>(matrix.values()));
}

fn diagonal<T: Number>(values: impl IntoIterator<Item = T>) -> Host<Triplets<T>> {
    let entries = values.into_iter().zip(0..).map(|(value, index)| (index, u32::MAX - 1 - index, value));
    Triplets::from_entries((u32::MAX, u32::MAX), entries).unwrap().as_host().unwrap()
}

#[allow(clippy::eq_op, reason = "only NaN differs from itself")]
fn assert_bits_read_back<T: Number + Pod>(bits: &[u16]) {
    let values: Vec<T> = pod_collect_to_vec(bits);
    assert_reads_back(&diagonal(values.into_iter().filter(|value| value == value)));
}

#[test]
fn every_half_and_every_special_value_reads_back() {
    let every: Vec<_> = (0..=u16::MAX).collect();
    assert_bits_read_back::<f16>(&every);
    assert_bits_read_back::<bf16>(&every);
    assert_reads_back(&diagonal([f64::NAN, -f64::NAN, f64::NEG_INFINITY, -0.0, f64::MAX, 5e-324]));
    assert_reads_back(&diagonal([f16::NAN, -f16::NAN]));
    assert_reads_back(&diagonal([i64::MIN, i64::MAX]));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_bits_read_back(bits in vec(any::<u16>(), 0..80)) {
        assert_bits_read_back::<f32>(&bits);
        assert_bits_read_back::<f64>(&bits);
        assert_bits_read_back::<i32>(&bits);
        assert_bits_read_back::<i64>(&bits);
        assert_bits_read_back::<Complex32>(&bits);
        assert_bits_read_back::<Complex64>(&bits);
    }

    #[test]
    fn an_edited_file_is_a_valid_matrix_or_a_one_line_error(
        text in select(vec![
            file("coordinate real symmetric", "%\n30 30 2\n11 1 1.25e3\n23 12 -inf\n"),
            file("array complex skew-symmetric", "3 3\n10 0\n2.5D+1 0\n-3 0\n"),
        ]),
        edits in vec((any::<Index>(), select(b"0123456789 \n\r%.,-+eD\0\xff".to_vec())), 1..3),
    ) {
        let mut bytes = text.into_bytes();
        let body = bytes.iter().position(|&byte| byte == b'\n').unwrap();
        for (place, byte) in edits {
            *place.get_mut(&mut bytes[body..]) = byte;
        }
        match read::<f16>(bytes) {
            Ok(matrix) => assert_reads_back(&matrix),
            Err(error) => prop_assert!(error.line().is_some() && !error.to_string().contains(char::is_control)),
        }
    }
}
