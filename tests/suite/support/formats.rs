//! Every sparse format, made and read without the library's conversions.

use sparsedag::{Bound, Coo, Csc, Csr, Element, Graph, Host, Input, Node, Result, Sparse, Triplets};

use super::Rig;
use super::model::Entries;

pub trait Format: Sparse {
    /// The matrix of entries that are sorted by row and never repeat a position.
    fn of(shape: (u32, u32), entries: &[(u32, u32, Self::Element)]) -> Self;
    fn tight_bound(&self) -> Bound;
    /// The shape, and the entries sorted by row. It fails unless the arrays are what the format promises.
    fn read(host: Host<Self>) -> ((u32, u32), Entries<Self::Element>);
    fn fetch(&self) -> impl Future<Output = ((u32, u32), Entries<Self::Element>)>;
}

/// The shape and entries of what `build` makes of these matrices. It is sketched, so roomier plans must agree.
pub async fn sketched<M: Format, R: Format, const N: usize>(
    rig: &Rig,
    operands: [&M; N],
    build: impl FnOnce(&mut Graph, [Input<M>; N]) -> Result<Node<R>>,
) -> ((u32, u32), Entries<R::Element>) {
    let mut sketch = rig.sketch();
    let inputs = operands.map(|matrix| sketch.given(matrix, matrix.tight_bound()));
    let result = build(&mut sketch, inputs).unwrap();
    R::read(sketch.eval(result).await.unwrap())
}

pub fn by_row<T>(mut entries: Entries<T>) -> Entries<T> {
    entries.sort_by_key(|entry| (entry.0, entry.1));
    entries
}

pub fn transposed<T: Copy>(entries: &[(u32, u32, T)]) -> Entries<T> {
    by_row(entries.iter().map(|&(row, col, value)| (col, row, value)).collect())
}

fn compress<T: Copy>(lines: u32, entries: &[(u32, u32, T)]) -> (Vec<u32>, Vec<u32>, Vec<T>) {
    let mut offsets = vec![0; lines as usize + 1];
    entries.iter().for_each(|entry| offsets[entry.0 as usize + 1] += 1);
    (1..offsets.len()).for_each(|line| offsets[line] += offsets[line - 1]);
    let (indices, values) = entries.iter().map(|entry| (entry.1, entry.2)).unzip();
    (offsets, indices, values)
}

macro_rules! formats {
    ($($name:ident: |$shape:ident, $entries:ident| $arrays:expr;)*) => {$(
        impl<T: Element> Format for $name<T> {
            fn of($shape: (u32, u32), $entries: &[(u32, u32, T)]) -> Self {
                let (first, second, values) = $arrays;
                Self::new($shape, first, second, values).unwrap()
            }

            fn tight_bound(&self) -> Bound {
                self.bound()
            }

            fn read(host: Host<Self>) -> ((u32, u32), Entries<T>) {
                let (shape, (first, second, values)) = (host.shape(), host.into_vecs());
                let checked = Self::new(shape, first, second, values).unwrap();
                (shape, by_row(checked.as_host().unwrap().entries().collect()))
            }

            async fn fetch(&self) -> ((u32, u32), Entries<T>) {
                Self::read(self.to_host().await.unwrap())
            }
        }
    )*};
}

formats! {
    Triplets: |shape, entries| entries.iter().copied().rev().collect();
    Coo: |shape, entries| entries.iter().copied().collect();
    Csr: |shape, entries| compress(shape.0, entries);
    Csc: |shape, entries| compress(shape.1, &transposed(entries));
}
