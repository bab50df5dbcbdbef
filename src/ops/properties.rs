//! What must hold of every op.

use std::collections::HashSet;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::{
    Binary, Diagonal, Duplicate, Expr, GatherOptions, Interleave, Keep, Reduce, Replacement, Scan, Semiring, SortOrder,
    Transposed, Traversal, Unary, ZeroPivots,
};
use crate::data::{Array, Bound, Csr, DType, Dense, Kind, Spec, Triangle};
use crate::graph::{Op, Role};

/// Every op, in each setting that its capacity rule tells apart.
#[rustfmt::skip]
fn ops() -> Vec<Op> {
    let (plain, strided) = (GatherOptions::new, || GatherOptions::new().strided(1, &[(2, 1), (2, 0)]));
    vec![
        Op::concat(), Op::concat_tagged(), Op::iota(), Op::truncate(), Op::compact(), Op::compact_at(), Op::step(1, Duplicate { is_tight: true }),
        Op::mark_unique(), Op::mark_intersections(), Op::mark_nonzero(0.0), Op::scan(Scan::Exclusive),
        Op::reduce_runs(Reduce::Sum), Op::reduce_runs_at(Reduce::Min),
        Op::merge_runs(Binary::Add), Op::merge_runs(Binary::Mul), Op::merge_runs_at(Binary::Add),
        Op::sort_pairs(), Op::sort_pairs_on_bits(5), Op::reduce_max(), Op::histogram(7),

        Op::reduce_by_key(1, Reduce::Sum), Op::reduce_by_key(2, Reduce::Max), Op::reduce_by_key_on_bits(1, Reduce::Sum, 5),
        Op::cast(DType::F32), Op::scale(), Op::map(Unary::Abs),
        Op::gather(), Op::gather_along(1, plain()), Op::gather_along(0, strided()), Op::gather_nd(1, plain()),
        Op::gather_nd(2, strided()), Op::gather_2d(plain()), Op::gather_2d(strided()), Op::scatter_rows(Reduce::Sum),

        Op::fill::<Dense<f32>>(&[2, 3]), Op::eye::<f32>((2, 3)),
        Op::rand::<Array<f32>>(&[4]), Op::randn::<Array<f32>>(&[4]), Op::randint::<Array<u32>>(&[4]),
        Op::multinomial(2, Replacement::With), Op::multinomial(2, Replacement::Without),
        Op::arange::<f32>(9), Op::linspace::<f32>(9),

        Op::coalesce(Reduce::Sum), Op::sorted(), Op::analyse(), Op::assemble(Reduce::Sum), Op::transpose(),
        Op::to_triplets(), Op::to_coo(), Op::to_csr(), Op::to_csc(), Op::to_dense(), Op::to_sparse(),
        Op::keys(), Op::values(), Op::coordinates(), Op::coo(),
        Op::add(), Op::mul(), Op::add_scaled(), Op::merge(Binary::Add), Op::merge(Binary::Mul), Op::step(3, Interleave),
        Op::count_union(), Op::count_intersection(), Op::sum(3), Op::concat_entries(3),
        Op::band(..=0), Op::prune(0.0), Op::partition(), Op::row_sums(), Op::scale_rows(), Op::scale_cols(), Op::spmv(),
        Op::sort(SortOrder::Ascending), Op::top_k(3), Op::scatter(Reduce::Sum), Op::fill::<Array<f32>>(Expr::port(1)),
        Op::top_k(Expr::port(1)), Op::search_sorted(), Op::reshape(&[2]), Op::flatten(),
        Op::eval((Expr::<Array<f32>>::port(0) * Expr::<Array<f32>>::port(1)).abs()), Op::eval(Expr::<Dense<f32>>::port(0).by_col().sum()),
        Op::empty::<f32>(Expr::<Csr<f32>>::port(0).shape()), Op::triplets(), Op::with_values(), Op::filter(), Op::resize(),
        Op::with_shape(), Op::sparse_eye(), Op::diagonal(), Op::diagonal_matrix(), Op::row_lengths(),
        Op::values_at(), Op::upsert(), Op::masked(Keep::Inside), Op::masked(Keep::Outside), Op::row_minima(), Op::top_k_by_row(),
        Op::select_rows(), Op::select_col_range(), Op::subgraph(), Op::sample_neighbours(3, Replacement::With), Op::renumber(),
        Op::unique(), Op::reserve(5), Op::transpose_to_csr(), Op::matmul(Semiring::PlusTimes), Op::spmm_mean(), Op::sddmm(Semiring::MinPlus),
        Op::matmul_masked(Semiring::OrAnd, Keep::Inside), Op::matmul_masked(Semiring::OrAnd, Keep::Outside),
        Op::spmv_over(Semiring::MaxMin), Op::spmv_masked(Semiring::MaxMin), Op::spmspv(Semiring::PlusTimes),
        Op::union_find(), Op::traverse::<f32, Csr<f32>>(Traversal::least(|value, edge| value + edge)), Op::row_lengths_at(),
        Op::prepare(), Op::by_rows(DType::F64),
        Op::levels(Triangle::Lower), Op::group_by_level(), Op::solve_triangular(Triangle::Upper, Diagonal::Unit),
        Op::analyse_triangle(Triangle::Lower), Op::incomplete_lu(ZeroPivots::Fail), Op::solve_dense(), Op::gemv(), Op::gevm(),
        Op::gemm(Transposed::Neither), Op::gemm(Transposed::Both), Op::first_rows(), Op::broadcast_rows(3), Op::with_row(),
    ]
}

#[rustfmt::skip]
const TYPES: [(Kind, DType); 15] = [
    (Kind::Scalar, DType::U32), (Kind::Scalar, DType::U64), (Kind::Scalar, DType::F32),
    (Kind::Array, DType::Bool), (Kind::Array, DType::U32), (Kind::Array, DType::U64), (Kind::Array, DType::F32),
    (Kind::Array, DType::Key), (Kind::Dense, DType::U32), (Kind::Dense, DType::F32), (Kind::Triplets, DType::F32),
    (Kind::Coo, DType::U32), (Kind::Coo, DType::F32), (Kind::Csr, DType::F32), (Kind::Csc, DType::F32),
];

fn spec((kind, dtype): (Kind, DType), shape: (u32, u32), len: u32) -> Spec {
    match kind {
        Kind::Scalar => Spec::scalar(dtype),
        Kind::Array if dtype != DType::Key => Spec::array(dtype, len as usize),
        Kind::Dense => Spec::dense(dtype, &[len, shape.1]).unwrap(),
        _ => Spec::new(kind, dtype, Bound::new(shape, len as usize)),
    }
}

/// Each list of operand types that an op accepts.
fn signatures(op: &Op) -> Vec<Vec<(Kind, DType)>> {
    let (specs, arity) = (TYPES.map(|of| spec(of, (2, 2), 2)), op.arity as u32);
    let digits = |number: usize| (0..arity).map(move |port| number / TYPES.len().pow(port) % TYPES.len());
    let is_accepted = |&number: &usize| op.infer(&Vec::from_iter(digits(number).map(|digit| specs[digit]))).is_ok();
    let accepted = (0..TYPES.len().pow(arity)).filter(is_accepted);
    accepted.map(|number| digits(number).map(|digit| TYPES[digit]).collect()).collect()
}

/// A size at a plan's bounds, and one that a run may have.
fn sizes(rng: &mut SmallRng) -> [u32; 2] {
    let most = *[1, 2, 2, 3, 10, 1000, 60_000].choose(rng).unwrap();
    [most, *[0, 1, most / 2, most - 1, most, most].choose(rng).unwrap()]
}

/// A plan is laid out for its bounds and then run on less.
#[test]
fn smaller_operands_never_give_larger_results() {
    let rng = &mut SmallRng::seed_from_u64(1);
    for op in ops() {
        let (signatures, mut compared) = (signatures(&op), 0);
        for _ in 0..500 {
            let signature = signatures.choose(rng).unwrap_or_else(|| panic!("{op:?} accepts none of the types"));
            // Operands share their dimensions, as most ops demand, but not their lengths.
            let rows = sizes(rng);
            let cols = if rng.random() { rows } else { sizes(rng) };
            let lens = Vec::from_iter(signature.iter().map(|_| sizes(rng)));
            let [bounds, run] = [0, 1].map(|which| {
                let operand = |(&of, len): (_, &[u32; 2])| spec(of, (rows[which], cols[which]), len[which]);
                Vec::from_iter(signature.iter().zip(&lens).map(operand))
            });
            let (Ok(most), Ok(results)) = (op.infer(&bounds), op.infer(&run)) else { continue };
            let is_within =
                |(result, most): (&Spec, &Spec)| result.check_within(most).is_ok() && result.order >= most.order;
            assert!(
                results.len() == most.len() && results.iter().zip(&most).all(is_within),
                "{op:?} gives {most:?} for {bounds:?}, and {results:?} for {run:?}"
            );
            compared += 1;
        }
        assert!(compared >= 20, "{op:?} accepted only {compared} cases");
    }
}

#[test]
fn operations_are_equal_only_if_their_settings_are() {
    let operations = || {
        let ops = ops().into_iter().chain([-0.0, 0.5, f64::NAN].map(Op::prune));
        ops.filter_map(|op| if let Role::Compute(operation) = op.role() { Some(operation.clone()) } else { None })
    };
    let twice = HashSet::<_>::from_iter(operations().chain(operations()));
    assert_eq!(twice.len(), operations().count());
}
