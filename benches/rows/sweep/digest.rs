//! A result in three numbers, which a peer that rounds differently can still match. `sweep_digest.py` is its twin.

use futures::future::BoxFuture;
use rayon::prelude::*;
use sparsedag::{Array, Coo, Csc, Csr, Dense, Element, Result, Scalar, Triplets};

/// The number of values, their Euclidean norm, and their sum with a weight of ±½ at most that depends on each one's place.
pub type Digest = [f64; 3];

pub trait Digested: Send + Sync {
    fn digests(&self) -> BoxFuture<'_, Result<Vec<Digest>>>;
}

/// An element of the types that the sweep's results have.
pub trait Value: Element + Into<f64> {}

impl<T: Element + Into<f64>> Value for T {}

fn weight(row: u32, col: u32) -> f64 {
    let hash = row.wrapping_mul(1_000_003).wrapping_add(col + 1).wrapping_mul(0x2c1b_3c6d);
    f64::from((hash ^ hash >> 15).wrapping_mul(0x297a_2d39)) / 2f64.powi(32) - 0.5
}

/// `position` gives the row and column of the value at an index. Infinities, which mark what is absent, count as zero.
fn digest<T: Value>(values: &[T], position: &(dyn Fn(usize) -> (u32, u32) + Sync)) -> Vec<Digest> {
    const CHUNK: usize = 1 << 16;
    let add = |a: [f64; 2], b: [f64; 2]| [a[0] + b[0], a[1] + b[1]];
    let sum_chunk = |(chunk, values): (usize, &[T])| {
        let terms = values.iter().zip(chunk * CHUNK..).map(|(&value, index)| {
            let value: f64 = value.into();
            let (row, col) = position(index);
            if value.is_infinite() { [0.0; 2] } else { [value * value, value * weight(row, col)] }
        });
        terms.fold([0.0; 2], add)
    };
    // Chunks are added in order, so that equal results have equal digests.
    let sums: Vec<_> = values.par_chunks(CHUNK).enumerate().map(sum_chunk).collect();
    let [squares, weighted] = sums.into_iter().fold([0.0; 2], add);
    vec![[values.len() as f64, squares.sqrt(), weighted]]
}

fn lines_of(offsets: &[u32]) -> Vec<u32> {
    let mut lines = Vec::new();
    offsets[1..].iter().zip(0..).for_each(|(&end, line)| lines.resize(end as usize, line));
    lines
}

macro_rules! digested {
    ($($container:ident: |$host:ident| $digest:expr;)*) => {$(
        impl<T: Value> Digested for $container<T> {
            fn digests(&self) -> BoxFuture<'_, Result<Vec<Digest>>> {
                Box::pin(async { self.to_host().await.map(|$host| $digest) })
            }
        }
    )*};
}

digested! {
    Scalar: |host| digest(&[host.get()], &|_| (0, 0));
    Array: |host| digest(host.as_slice(), &|i| (0, i as u32));
    Dense: |host| digest(host.as_slice(), &|i| (0, i as u32));
    Coo: |host| {
        let (rows, cols) = (host.rows(), host.cols());
        digest(host.values(), &|i| (rows[i], cols[i]))
    };
    Triplets: |host| {
        let (rows, cols) = (host.rows(), host.cols());
        digest(host.values(), &|i| (rows[i], cols[i]))
    };
    Csr: |host| {
        let (rows, cols) = (lines_of(host.offsets()), host.indices());
        digest(host.values(), &|i| (rows[i], cols[i]))
    };
    Csc: |host| {
        let (rows, cols) = (host.indices(), lines_of(host.offsets()));
        digest(host.values(), &|i| (rows[i], cols[i]))
    };
}

impl<A: Digested, B: Digested> Digested for (A, B) {
    fn digests(&self) -> BoxFuture<'_, Result<Vec<Digest>>> {
        Box::pin(async { Ok([self.0.digests().await?, self.1.digests().await?].concat()) })
    }
}
