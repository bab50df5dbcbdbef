//! The commonest ops as methods of the executor, each of which is one `call`.

mod call;

pub(super) use self::call::PlanCache;
pub use self::call::{Call, Operands};
use super::Executor;
use crate::data::{
    Array, Bound, Compressed, Coo, Csc, Csr, Data, Dense, Element, Kind, Number, Primitive, Scalar, Sparse, Spec,
    Triplets, Value, Wrapper,
};
use crate::error::{Cause, Error, Result};
#[cfg(doc)]
use crate::graph::Graph;
use crate::graph::{Node, Op};
use crate::ops::{Binary, CheckLines, Duplicate, Reduce, Semiring};

macro_rules! elementwise {
    ($($name:ident $(of $class:ident)?),*) => {$(
        #[doc = concat!("[`Graph::", stringify!($name), "`] in one call. See [`call`](Self::call).")]
        pub fn $name<M: Sparse$(<Element: $class>)?, A: Sparse<Sorted = M>, B: Sparse<Element = M::Element>>(
            &self,
            a: &A,
            b: &B,
        ) -> Call<M> {
            self.call((a, b), |graph, (a, b)| graph.$name(a, b))
        }
    )*};
}

macro_rules! conversions {
    ($($name:ident -> $result:ty),*) => {$(
        #[doc = concat!("[`Graph::", stringify!($name), "`] in one call. See [`call`](Self::call).")]
        pub fn $name<M: Sparse>(&self, matrix: &M) -> Call<$result> {
            self.call(matrix, |graph, matrix| graph.$name(matrix))
        }
    )*};
}

impl Executor {
    elementwise!(add, sub of Number, mul of Number, div of Number);
    conversions!(to_triplets -> Triplets<M::Element>, to_coo -> Coo<M::Element>, transpose -> M);
    conversions!(to_csr -> Csr<M::Element>, to_csc -> Csc<M::Element>);

    /// [`Graph::elementwise`] in one call. See [`call`](Self::call).
    pub fn elementwise<M: Sparse<Element: Number>, A: Sparse<Sorted = M>, B: Sparse<Element = M::Element>>(
        &self,
        a: &A,
        b: &B,
        op: Binary,
    ) -> Call<M> {
        self.call_with((a, b), op, |graph, (a, b), op| graph.elementwise(a, b, op))
    }

    /// [`Graph::coalesce`] in one call. See [`call`](Self::call).
    pub fn coalesce<M: Sparse<Element: Number>>(&self, matrix: &M, reduce: Reduce) -> Call<M::Sorted> {
        self.call_with(matrix, reduce, |graph, matrix, reduce| graph.coalesce(matrix, reduce))
    }

    /// [`Graph::prune`] in one call. See [`call`](Self::call).
    pub fn prune<M: Sparse<Element: Number>>(&self, matrix: &M, threshold: f64) -> Call<M::Sorted> {
        self.call_with(matrix, threshold.to_bits(), |graph, matrix, bits| graph.prune(matrix, f64::from_bits(bits)))
    }

    /// [`Graph::sorted`] in one call. See [`call`](Self::call).
    pub fn sorted<T: Element>(&self, matrix: &Triplets<T>) -> Call<Coo<T>> {
        self.call(matrix, |graph, matrix| graph.sorted(matrix))
    }

    /// The matrix of these arrays, which may be on the device and are not copied. It makes the checks of [`Csr::new`]
    /// there.
    #[doc(alias("sparse_csr_tensor", "from_arrays"))]
    pub fn csr<T: Element>(
        &self,
        shape: (u32, u32),
        offsets: &Array<u32>,
        cols: &Array<u32>,
        values: &Array<T>,
    ) -> impl Future<Output = Result<Csr<T>>> + Send + use<T> {
        let start = || {
            let spec = Spec::new(Kind::Csr, T::DTYPE, Bound::new(shape, values.len()));
            Cause::check_length("offsets", offsets.len(), shape.0 as usize + 1)?;
            Cause::check_length("values", values.len(), cols.len())?;
            spec.check_size()?;
            let matrix = Value::from_parts(spec, &[offsets.value(), cols.value(), values.value()])?;
            let check = self.call((offsets, cols, &Scalar::new(shape.1)), |graph, operands| {
                graph.apply::<Node<Array<u32>>>(Op::new("from_arrays", 3, CheckLines), operands)
            });
            Ok::<_, Error>((matrix, check))
        };
        let started = start();
        async {
            let (matrix, check) = started?;
            check.await.map(|_| Csr::wrap(matrix))
        }
    }

    /// [`Graph::matmul`] in one call. See [`call`](Self::call).
    pub fn matmul<T: Primitive, A: Sparse<Element = T>, B: Sparse<Element = T>>(
        &self,
        a: &A,
        b: &B,
        semiring: Semiring,
    ) -> Call<Csr<T>> {
        self.call_with((a, b), semiring, |graph, (a, b), semiring| graph.matmul(a, b, semiring))
    }

    /// [`Graph::spmm`] in one call. See [`call`](Self::call).
    pub fn spmm<T: Primitive, M: Sparse<Element = T>>(
        &self,
        matrix: &M,
        x: &Dense<T>,
        semiring: Semiring,
    ) -> Call<Dense<T>> {
        self.call_with((matrix, x), semiring, |graph, (matrix, x), semiring| graph.spmm(matrix, x, semiring))
    }

    /// [`Graph::spmv`] in one call. See [`call`](Self::call).
    pub fn spmv<T: Primitive, M: Sparse<Element = T>>(&self, matrix: &M, x: &Array<T>) -> Call<Array<T>> {
        self.call((matrix, x), |graph, (matrix, x)| graph.spmv(matrix, x))
    }

    /// [`Graph::select_rows`] in one call. See [`call`](Self::call).
    pub fn select_rows<T: Element>(&self, matrix: &Csr<T>, rows: &Array<u32>) -> Call<Csr<T>> {
        self.call((matrix, rows), |graph, (matrix, rows)| graph.select_rows(matrix, rows))
    }

    /// [`Graph::subgraph`] in one call. See [`call`](Self::call).
    pub fn subgraph<M: Compressed>(&self, matrix: &M, vertices: &Array<u32>) -> Call<M> {
        self.call((matrix, vertices), |graph, (matrix, vertices)| graph.subgraph(matrix, vertices))
    }

    /// The same data, in only the device memory that its entries need. A result has room for all that its run could have
    /// made, which is worth giving back if it is mostly empty and will be kept. See [`call`](Self::call).
    pub fn shrink<D: Data>(&self, data: &D) -> Call<D> {
        self.call(data, |graph, data| graph.apply::<Node<D>>(Op::new("shrink", 1, Duplicate { is_tight: true }), data))
    }
}
