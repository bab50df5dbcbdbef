//! What the ops mean, written naively and apart from the library.

use std::collections::BTreeMap;

use rand::Rng;
use rand::rngs::SmallRng;
use sparsedag::half::{bf16, f16};
use sparsedag::{Binary, Number, Reduce};

pub const OPS: [Binary; 4] = [Binary::Add, Binary::Sub, Binary::Mul, Binary::Div];
pub const REDUCERS: [Reduce; 5] = [Reduce::Sum, Reduce::Min, Reduce::Max, Reduce::First, Reduce::Last];

pub type Entries<T> = Vec<(u32, u32, T)>;

/// The sign bits that `==` does not see: those of zeros.
pub trait Signs {
    fn signs(&self) -> u8 {
        0
    }
}

macro_rules! signless {
    ($($ty:ty),*) => {$(impl Signs for $ty {})*};
}
signless!(bool, u8, u16, u32, u64, i8, i16, i32, i64);

impl<T: Signs> Signs for sparsedag::num_complex::Complex<T> {
    fn signs(&self) -> u8 {
        self.re.signs() | self.im.signs() << 1
    }
}

impl<K, T: Signs> Signs for (K, T) {
    fn signs(&self) -> u8 {
        self.1.signs()
    }
}

impl<T: Signs> Signs for (u32, u32, T) {
    fn signs(&self) -> u8 {
        self.2.signs()
    }
}

pub trait Sample: Number + Signs + PartialOrd {
    /// Never an integer zero, so that it can divide.
    fn random(rng: &mut SmallRng) -> Self;
    fn apply(op: Binary, a: Self, b: Self) -> Self;
    fn negative(self) -> Self;
    fn total(values: &[Self]) -> Self;
    fn size(self) -> f64;
}

fn tree_sum<W: Copy>(mut values: Vec<W>, add: impl Fn(W, W) -> W) -> W {
    while values.len() > 1 {
        values = values.chunks(32).map(|group| group.iter().copied().reduce(&add).unwrap()).collect();
    }
    values[0]
}

macro_rules! floats {
    ($($ty:ty: $wide:ty, $round:expr;)*) => {$(
        impl Signs for $ty {
            fn signs(&self) -> u8 {
                self.is_sign_negative().into()
            }
        }

        impl Sample for $ty {
            fn random(rng: &mut SmallRng) -> Self {
                $round(match rng.random_range(0..16) {
                    0 => [0.0, -0.0, 1.0, -1.0][rng.random_range(0..4)],
                    _ => rng.random_range(-1.0..1.0) * 2f64.powi(rng.random_range(-6..6)),
                })
            }

            fn apply(op: Binary, a: Self, b: Self) -> Self {
                let (a, b) = (f64::from(a), f64::from(b));
                $round(match op {
                    Binary::Add => a + b,
                    Binary::Sub => a - b,
                    Binary::Mul => a * b,
                    Binary::Div => a / b,
                    Binary::Min => if b < a || (b == a && b.is_sign_negative()) { b } else { a },
                    Binary::Max => if b > a || (b == a && b.is_sign_positive()) { b } else { a },
                    other => panic!("no model of {other:?}"),
                })
            }

            fn negative(self) -> Self {
                -self
            }

            fn total(values: &[Self]) -> Self {
                $round(tree_sum(values.iter().map(|&value| <$wide>::from(value)).collect(), |a, b| a + b).into())
            }

            fn size(self) -> f64 {
                f64::from(self).abs()
            }
        }
    )*};
}

floats! {
    f16: f32, |value: f64| f16::from_f32(value as f32);
    bf16: f32, |value: f64| bf16::from_f32(value as f32);
    f32: f64, |value: f64| value as f32;
    f64: f64, std::convert::identity::<f64>;
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl Sample for $ty {
            fn random(rng: &mut SmallRng) -> Self {
                match rng.random_range(0..16) {
                    0 => [Self::MIN + 1, Self::MAX, !0][rng.random_range(0..3)],
                    _ => (rng.random::<Self>() >> rng.random_range(0..Self::BITS - 8)) | 1,
                }
            }

            fn apply(op: Binary, a: Self, b: Self) -> Self {
                let (a, b) = (i128::from(a), i128::from(b));
                (match op {
                    Binary::Add => a + b,
                    Binary::Sub => a - b,
                    Binary::Mul => a.wrapping_mul(b),
                    Binary::Div => a / b,
                    Binary::Min => if b < a { b } else { a },
                    Binary::Max => if b > a { b } else { a },
                    other => panic!("no model of {other:?}"),
                }) as Self
            }

            fn negative(self) -> Self {
                -i128::from(self) as Self
            }

            fn total(values: &[Self]) -> Self {
                values.iter().map(|&value| i128::from(value)).sum::<i128>() as Self
            }

            fn size(self) -> f64 {
                (self as f64).abs()
            }
        }
    )*};
}
integers!(u32, i32, u64, i64);

pub fn reduce<K: Ord, T: Sample>(pairs: impl IntoIterator<Item = (K, T)>, reduce: Reduce) -> BTreeMap<K, T> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    pairs.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    let pick = |values: &[T], op| values.iter().copied().reduce(|best, next| T::apply(op, best, next)).unwrap();
    let reduced = |values: Vec<T>| match reduce {
        Reduce::Sum => T::total(&values),
        Reduce::Min => pick(&values, Binary::Min),
        Reduce::Max => pick(&values, Binary::Max),
        Reduce::First => values[0],
        Reduce::Last => values[values.len() - 1],
        other => panic!("no model of {other:?}"),
    };
    groups.into_iter().map(|(key, values)| (key, reduced(values))).collect()
}

pub fn merge<K: Ord + Copy, T: Sample>(op: Binary, a: &[(K, T)], b: &[(K, T)]) -> Vec<(K, T)> {
    let (mut a, b) = (reduce(a.iter().copied(), Reduce::Sum), reduce(b.iter().copied(), Reduce::Sum));
    if matches!(op, Binary::Mul | Binary::Div) {
        return a.into_iter().filter_map(|(key, a)| Some((key, T::apply(op, a, *b.get(&key)?)))).collect();
    }
    for (key, b) in b {
        a.entry(key).and_modify(|a| *a = T::apply(op, *a, b)).or_insert(if op == Binary::Sub {
            b.negative()
        } else {
            b
        });
    }
    a.into_iter().collect()
}

fn keyed<T: Copy>(entries: &[(u32, u32, T)]) -> Vec<((u32, u32), T)> {
    entries.iter().map(|&(row, col, value)| ((row, col), value)).collect()
}

fn unkeyed<T>(pairs: impl IntoIterator<Item = ((u32, u32), T)>) -> Entries<T> {
    pairs.into_iter().map(|((row, col), value)| (row, col, value)).collect()
}

pub fn coalesce<T: Sample>(entries: &[(u32, u32, T)], how: Reduce) -> Entries<T> {
    unkeyed(reduce(keyed(entries), how))
}

pub fn elementwise<T: Sample>(op: Binary, a: &[(u32, u32, T)], b: &[(u32, u32, T)]) -> Entries<T> {
    unkeyed(merge(op, &keyed(a), &keyed(b)))
}

pub fn scale<T: Sample>(mut entries: Entries<T>, factor: T) -> Entries<T> {
    entries.iter_mut().for_each(|entry| entry.2 = T::apply(Binary::Mul, factor, entry.2));
    entries
}

pub fn prune<T: Sample>(mut entries: Entries<T>, threshold: f64) -> Entries<T> {
    entries.retain(|entry| entry.2.size() > threshold || entry.2.size().is_nan());
    entries
}

/// Entries anywhere in the shape, in no order and with repeats.
pub fn random_triplets<T: Sample>(rng: &mut SmallRng, (rows, cols): (u32, u32), len: usize) -> Entries<T> {
    (0..len).map(|_| (rng.random_range(0..rows), rng.random_range(0..cols), T::random(rng))).collect()
}

/// Sorted entries at distinct positions, in a shape with room for them.
pub fn random_sorted<T: Sample>(rng: &mut SmallRng, (rows, cols): (u32, u32), len: usize) -> Entries<T> {
    let mut cells = rand::seq::index::sample(rng, rows as usize * cols as usize, len).into_vec();
    cells.sort_unstable();
    cells
        .into_iter()
        .map(|cell| ((cell / cols as usize) as u32, (cell % cols as usize) as u32, T::random(rng)))
        .collect()
}
