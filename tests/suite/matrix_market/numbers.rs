//! Spelling, rounding and range.

use sparsedag::Number;
use sparsedag::half::{bf16, f16};
use sparsedag::io::ErrorKind::{self, Malformed, Unrepresentable};
use sparsedag::num_complex::Complex64;

use super::{file, read};

fn value<T: Number>(field: &str, text: &str) -> Result<T, ErrorKind> {
    let matrix = read(file(&format!("array {field} general"), &format!("1 1\n{text}")));
    matrix.map(|matrix| matrix.values()[0]).map_err(|error| error.kind())
}

#[test]
fn spellings() {
    for text in ["150", "+150.", ".15e3", "1.5E+02", "1.5D+02", "1500d-1", "1.5+002"] {
        assert_eq!(value("real", text), Ok(150.0), "{text}");
        assert_eq!(value("real", text), Ok(150), "{text}");
    }
    assert_eq!(value("real", "-Infinity"), Ok(f16::NEG_INFINITY));
    assert_eq!(value("real", "INF"), Ok(f64::INFINITY));
    for text in ["nan", "NaN", "-nan(ind)"] {
        assert!(value::<f32>("real", text).unwrap().is_nan(), "{text}");
    }
    for text in ["1,5", "1.5.2", "1e", "-", ".", "0x10", "1-100", "1_000", "1.5f", "１"] {
        assert_eq!(value::<f64>("real", text), Err(Malformed), "{text}");
        assert_eq!(value::<i64>("real", text), Err(Malformed), "{text}");
    }
}

#[test]
fn integers_stay_exact() {
    assert_eq!(value("integer", "-9223372036854775808"), Ok(i64::MIN));
    assert_eq!(value("integer", "18446744073709551615"), Ok(u64::MAX));
    assert_eq!(value::<u32>("integer", "-1"), Err(Unrepresentable));
    assert_eq!(value("real", "9.007199254740993e15"), Ok((1_i64 << 53) + 1));
    assert_eq!(value("real", "0e99999999999"), Ok(0));
    assert_eq!(value("integer", "2048"), Ok(f16::from_f32(2048.0)));
    assert_eq!(value::<f16>("integer", "2049"), Err(Unrepresentable));
    assert_eq!(value::<f64>("integer", "9007199254740993"), Err(Unrepresentable));
    assert_eq!(value::<f64>("integer", "1e50"), Err(Unrepresentable));
    assert_eq!(value::<f64>("integer", "1.5"), Err(Malformed));
}

#[test]
fn a_type_takes_only_what_it_can_hold() {
    for text in ["1.5", "1099511627776", "1.00000000000000000001", "1e-400", "1e99999999999", "inf", "nan"] {
        assert_eq!(value::<i32>("real", text), Err(Unrepresentable), "{text}");
    }
    assert_eq!(value::<f64>("real", "1e309"), Err(Unrepresentable));
    assert_eq!(value::<f32>("real", "-1e39"), Err(Unrepresentable));
    assert_eq!(value::<f16>("real", "65520"), Err(Unrepresentable));
    assert_eq!(value("real", "65519.99999999999999999"), Ok(f16::MAX));
    assert_eq!(value("real", "1e-400"), Ok(0.0));
    assert_eq!(value("complex", "2 -0.0"), Ok(2));
    assert_eq!(value::<f32>("complex", "2 1e-400"), Err(Unrepresentable));
    assert_eq!(value("real", "2"), Ok(Complex64::new(2.0, 0.0)));
}

/// Reads the midpoint of two neighbours, and numbers closer to it than an f64 can tell.
fn check_ties<T: Number + Into<f64>>(low_bits: impl Iterator<Item = u32>, from_bits: impl Fn(u32) -> T) {
    for bits in low_bits {
        let (low, high) = (from_bits(bits), from_bits(bits + 1));
        let tie = format!("{:.160}", (low.into() + high.into()) / 2.0);
        let (head, tail) = tie.split_at(tie.rfind(|digit| digit > '0').unwrap());
        let below = format!("{head}{}{}", tail.as_bytes()[0] - b'1', tail[1..].replace('0', "9"));
        assert_eq!(value("real", &below), Ok(low), "{below}");
        assert_eq!(value("real", &tie), Ok(from_bits(bits + bits % 2)), "{tie}");
        assert_eq!(value("real", &format!("{tie}1")), Ok(high), "{tie}1");
    }
}

#[test]
fn narrow_floats_round_once() {
    for sign in [0, 0x8000] {
        check_ties((0..0x7bff).step_by(61), |bits| f16::from_bits(sign | bits as u16));
        check_ties((0..0x7f7f).step_by(61), |bits| bf16::from_bits(sign | bits as u16));
    }
    check_ties((0..0x7f7f_ffff).step_by(9_999_991), f32::from_bits);
    // The nearest f32 is the one just past a tie, and the text lies between the two.
    assert_eq!(value("real", "1.00048838"), Ok(f16::from_bits(0x3c01)));
}
