//! Matrices that pass to and from other crates, whose arithmetic is an outside oracle for ours.

use sparsedag::{Csc, Csr, Error, Fault, Triplets};

use crate::support::{Rig, model, rng};

const SHAPE: (u32, u32) = (90, 140);

/// With repeats. The values are small integers, so no order of sums rounds and no sum is zero.
fn operands() -> [Triplets<f64>; 2] {
    [1, 2].map(|seed| {
        let entries = model::random_triplets::<f64>(&mut rng(seed), SHAPE, 5000).into_iter();
        Triplets::from_entries(SHAPE, entries.map(|(row, col, _)| (row, col, f64::from(1 + (row + col) % 7)))).unwrap()
    })
}

#[cfg(feature = "sprs")]
mod sprs {
    use ::sprs::{CsMat, TriMat};

    use super::*;

    on_every_backend!(arithmetic_agrees);

    async fn arithmetic_agrees(rig: Rig) {
        let lists = operands().map(|matrix| TriMat::try_from(&matrix.as_host().unwrap()).unwrap());
        let [a, b]: [CsMat<f64>; 2] = lists.each_ref().map(|list| list.to_csr());
        let sorted = rig.to_csr(&Triplets::try_from(lists[0].view()).unwrap()).await.unwrap();
        assert_eq!(CsMat::from(&sorted.to_host().await.unwrap()), a);

        let sum = rig.add(&sorted, &Csr::try_from(b.view()).unwrap()).await.unwrap();
        assert_eq!(CsMat::from(&sum.to_host().await.unwrap()), &a + &b);

        let (a, b) = (a.to_csc(), b.to_csc());
        let product = rig.mul(&Csc::try_from(a.view()).unwrap(), &Csc::try_from(b.view()).unwrap()).await.unwrap();
        assert_eq!(
            CsMat::from(&product.to_host().await.unwrap()),
            ::sprs::binop::csmat_binop(a.view(), b.view(), |a, b| a * b)
        );
    }

    #[test]
    fn a_slice_of_rows_starts_at_offset_zero() {
        let matrix = CsMat::new((3, 2), vec![0, 1, 3, 4], vec![1, 0, 1, 0], vec![1, 2, 3, 4]);
        let lower = Csr::try_from(matrix.slice_outer(1..3)).unwrap().as_host().unwrap();
        assert!(lower.entries().eq([(0, 0, 2), (0, 1, 3), (1, 0, 4)]));
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        let other_order = Csc::try_from(CsMat::<f32>::eye(2).view()).unwrap_err();
        assert_eq!(other_order.to_string(), "the matrix is stored as CSR; call `to_csc` first");
        let huge = Triplets::try_from(TriMat::<f32>::new((1 << 32, 1)).view()).unwrap_err();
        assert!(huge.to_string().starts_with("shape 4294967296×1 has more than"), "{huge}");
        let stray = crate::support::triplets((2, 2), &[(0, 0, 1), (0, 2, 1)]).as_host().unwrap();
        assert_eq!(TriMat::try_from(&stray).unwrap_err(), Error::Data(Fault::OutOfRange.at(1)));
    }
}

#[cfg(feature = "nalgebra-sparse")]
mod nalgebra {
    use nalgebra_sparse::{CooMatrix, CscMatrix, CsrMatrix};

    use super::*;

    on_every_backend!(arithmetic_agrees);

    async fn arithmetic_agrees(rig: Rig) {
        let lists = operands().map(|matrix| CooMatrix::try_from(&matrix.as_host().unwrap()).unwrap());
        let [a, b] = lists.each_ref().map(CsrMatrix::from);
        let sorted = rig.to_csr(&Triplets::try_from(&lists[0]).unwrap()).await.unwrap();
        let difference = rig.sub(&sorted, &Csr::try_from(&b).unwrap()).await.unwrap();
        assert_eq!(CsrMatrix::from(&difference.to_host().await.unwrap()), &a - &b);

        let by_columns = CscMatrix::from(&a);
        let transposed = rig.transpose(&Csc::try_from(&by_columns).unwrap()).await.unwrap();
        assert_eq!(CscMatrix::from(&transposed.to_host().await.unwrap()), by_columns.transpose());
    }

    #[test]
    fn an_entry_out_of_range_is_refused() {
        let stray = crate::support::triplets((2, 2), &[(2, 0, 1)]).as_host().unwrap();
        assert_eq!(CooMatrix::try_from(&stray).unwrap_err(), Error::Data(Fault::OutOfRange.at(0)));
    }
}

#[cfg(feature = "faer")]
mod faer {
    use ::faer::sparse::{SparseColMat, SparseRowMat, SymbolicSparseRowMat, Triplet};

    use super::*;

    on_every_backend!(arithmetic_agrees);

    fn listed<'a>(entries: impl Iterator<Item = Triplet<usize, usize, &'a f64>>) -> Vec<(usize, usize, f64)> {
        entries.map(|entry| (entry.row, entry.col, *entry.val)).collect()
    }

    async fn arithmetic_agrees(rig: Rig) {
        let [a, b] = operands().map(|matrix| {
            let host = matrix.as_host().unwrap();
            let list = Vec::from_iter(host.entries().map(|(row, col, val)| Triplet::new(row, col, val)));
            SparseColMat::<u32, f64>::try_new_from_triplets(SHAPE.0 as usize, SHAPE.1 as usize, &list).unwrap()
        });
        let sum = rig.add(&Csc::try_from(a.as_ref()).unwrap(), &Csc::try_from(b.as_ref()).unwrap()).await.unwrap();
        let expected = ::faer::sparse::ops::add(a.as_ref(), b.as_ref()).unwrap();
        assert_eq!(
            listed(SparseColMat::from(&sum.to_host().await.unwrap()).triplet_iter()),
            listed(expected.triplet_iter())
        );

        let by_rows = rig.to_csr(&sum).await.unwrap().to_host().await.unwrap();
        assert_eq!(
            listed(SparseRowMat::from(&by_rows).triplet_iter()),
            listed(expected.to_row_major().unwrap().triplet_iter())
        );
    }

    #[test]
    fn spare_room_is_skipped_and_unsorted_rows_become_triplets() {
        let padded = |cols: Vec<u32>| {
            let pattern = SymbolicSparseRowMat::new_unsorted_checked(2, 3, vec![0, 2, 4], Some(vec![1, 2]), cols);
            SparseRowMat::new(pattern, vec![1, 99, 2, 3])
        };
        let sorted = Csr::try_from(padded(vec![2, 0, 0, 1]).as_ref()).unwrap();
        assert!(sorted.as_host().unwrap().entries().eq([(0, 2, 1), (1, 0, 2), (1, 1, 3)]));

        let unsorted = padded(vec![2, 0, 1, 0]);
        assert_eq!(Csr::try_from(unsorted.as_ref()).unwrap_err(), Error::Data(Fault::Unsorted.at(2)));
        let listed = Triplets::try_from(unsorted.as_ref()).unwrap().as_host().unwrap();
        assert!(listed.entries().eq([(0, 2, 1), (1, 1, 2), (1, 0, 3)]));
    }
}
