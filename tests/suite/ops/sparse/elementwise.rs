//! add, sub, mul and div of matrices.

use sparsedag::half::{bf16, f16};
use sparsedag::num_complex::Complex64;
use sparsedag::{Binary, Coo, Fault, Triplets};

use crate::support::formats::sketched;
use crate::support::model::{self, OPS, Sample};
use crate::support::{Rig, assert_fault, assert_same, coo, edge_sizes, entries, rng, triplets};

on_every_backend!(
    add_and_sub_take_the_union,
    mul_and_div_take_the_intersection,
    zeros_and_non_finite_values_stay_stored,
    tiny_and_huge_values_are_rounded_correctly,
    integers_wrap_and_refuse_a_zero_divisor,
    complex_values_multiply_and_divide,
    sorted_operands_at_every_tile_edge,
    every_type_sorted_and_unsorted,
    lopsided_and_identical_patterns,
    the_largest_shape,
);
on_the_gpu!(large_sorted_operands, large_unsorted_operands, large_total_beyond_31_bits);

const SHAPE: (u32, u32) = (4, 4);

async fn both_ways(rig: &Rig, op: Binary, a: &[(u32, u32, f32)], b: &[(u32, u32, f32)], expected: &[(u32, u32, f32)]) {
    let unsorted = rig.elementwise(&triplets(SHAPE, a), &triplets(SHAPE, b), op).await.unwrap();
    assert_same(&entries(&unsorted).await, expected, op);
    let sorted = |entries| coo(SHAPE, &model::coalesce(entries, sparsedag::Reduce::Sum));
    assert_same(&entries(&rig.elementwise(&sorted(a), &sorted(b), op).await.unwrap()).await, expected, op);
}

async fn add_and_sub_take_the_union(rig: Rig) {
    both_ways(&rig, Binary::Add, &[(0, 0, 1.), (1, 1, 2.)], &[(0, 0, 10.)], &[(0, 0, 11.), (1, 1, 2.)]).await;
    let (a, b) = ([(0, 0, 5.), (1, 1, 2.)], [(0, 1, 3.), (1, 1, 7.)]);
    both_ways(&rig, Binary::Sub, &a, &b, &[(0, 0, 5.), (0, 1, -3.), (1, 1, -5.)]).await;
    both_ways(&rig, Binary::Sub, &[], &b, &[(0, 1, -3.), (1, 1, -7.)]).await;
}

async fn mul_and_div_take_the_intersection(rig: Rig) {
    let (a, b) = ([(0, 0, 2.), (1, 1, 4.), (0, 0, 3.)], [(0, 0, 10.), (0, 0, -4.), (0, 1, 9.)]);
    both_ways(&rig, Binary::Mul, &a, &b, &[(0, 0, 30.)]).await;
    both_ways(&rig, Binary::Mul, &[(1, 1, 2.), (1, 1, 3.)], &[(0, 0, 7.)], &[]).await;
    let (a, b) = ([(0, 0, 6.), (0, 1, 5.), (0, 3, 1.)], [(0, 0, 3.), (0, 2, 4.), (0, 3, 0.)]);
    both_ways(&rig, Binary::Div, &a, &b, &[(0, 0, 2.), (0, 3, f32::INFINITY)]).await;
}

async fn zeros_and_non_finite_values_stay_stored(rig: Rig) {
    let a = [(0, 0, f32::NAN), (0, 1, f32::INFINITY), (0, 2, 2.)];
    both_ways(&rig, Binary::Mul, &a, &[(0, 1, 0.), (0, 2, 4.)], &[(0, 1, f32::NAN), (0, 2, 8.)]).await;

    let (a, b) = ([(0, 0, 0.), (0, 1, 4.), (1, 1, 1.)], [(0, 1, -4.)]);
    both_ways(&rig, Binary::Add, &a, &b, &[(0, 0, 0.), (0, 1, 0.), (1, 1, 1.)]).await;
    let sum = rig.add(&coo(SHAPE, &a), &coo(SHAPE, &b)).await.unwrap();
    assert_eq!(entries(&rig.prune(&sum, 0.0).await.unwrap()).await, [(1, 1, 1.)]);
}

async fn tiny_and_huge_values_are_rounded_correctly(rig: Rig) {
    let cases = [
        (Binary::Mul, 1e-4, 1e-4, 1e-4 * 1e-4),
        (Binary::Div, 1e38, 2e38, 0.5),
        (Binary::Add, 1e-40, 1e-40, 1e-40 + 1e-40),
    ];
    for (op, a, b, expected) in cases {
        assert_ne!(expected, 0.0);
        both_ways(&rig, op, &[(0, 0, a)], &[(0, 0, b)], &[(0, 0, expected)]).await;
    }
    let least = coo(SHAPE, &[(0, 0, f16::from_bits(1))]);
    assert_eq!(entries(&rig.add(&least, &least).await.unwrap()).await, [(0, 0, f16::from_bits(2))]);
    let least = coo(SHAPE, &[(0, 0, bf16::from_bits(1))]);
    assert_eq!(entries(&rig.add(&least, &least).await.unwrap()).await, [(0, 0, bf16::from_bits(2))]);
}

async fn integers_wrap_and_refuse_a_zero_divisor(rig: Rig) {
    let (a, b) = (coo(SHAPE, &[(0, 0, i32::MIN), (1, 1, 7)]), coo(SHAPE, &[(0, 0, -1), (0, 1, 0), (1, 1, -2)]));
    assert_eq!(entries(&rig.div(&a, &b).await.unwrap()).await, [(0, 0, i32::MIN), (1, 1, -3)]);
    assert_eq!(entries(&rig.add(&a, &b).await.unwrap()).await, [(0, 0, i32::MAX), (0, 1, 0), (1, 1, 5)]);

    let diagonal =
        |zeros: &[u32]| Coo::from_entries((50_000, 1), (0..50_000).map(|i| (i, 0, i64::from(!zeros.contains(&i)))));
    let (ones, holed) = (diagonal(&[]).unwrap(), diagonal(&[20_001, 20_002, 45_000]).unwrap());
    assert_fault(rig.div(&ones, &holed).await, "div", Fault::DivisionByZero, 20_001);
    assert_eq!(entries(&rig.div(&holed, &ones).await.unwrap()).await, entries(&holed).await);
}

async fn complex_values_multiply_and_divide(rig: Rig) {
    let z = Complex64::new;
    let a = triplets(SHAPE, &[(0, 0, z(1., 2.)), (1, 1, z(1e300, 1e300)), (0, 0, z(2., 2.))]);
    let b = coo(SHAPE, &[(0, 0, z(0., 2.)), (0, 1, z(1., -1.)), (1, 1, z(1e300, 1e300))]);
    assert_eq!(entries(&rig.div(&a, &b).await.unwrap()).await, [(0, 0, z(2., -1.5)), (1, 1, z(1., 0.))]);
    assert_eq!(entries(&rig.mul(&a, &b).await.unwrap()).await[0], (0, 0, z(-8., 6.)));
    let difference = rig.sub(&a, &b).await.unwrap();
    assert_eq!(entries(&difference).await, [(0, 0, z(3., 2.)), (0, 1, z(-1., 1.)), (1, 1, z(0., 0.))]);
    assert_eq!(entries(&rig.prune(&difference, 1.5).await.unwrap()).await, [(0, 0, z(3., 2.))]);
}

async fn check_sorted<T: Sample>(
    rig: &Rig,
    ops: &[Binary],
    shape: (u32, u32),
    a: &[(u32, u32, T)],
    b: &[(u32, u32, T)],
) {
    for &op in ops {
        let (_, result) =
            sketched(rig, [&coo(shape, a), &coo(shape, b)], |graph, [a, b]| graph.elementwise(a, b, op)).await;
        assert_same(&result, &model::elementwise(op, a, b), (op, T::DTYPE, a.len(), b.len()));
    }
}

async fn sorted_operands_at_every_tile_edge(rig: Rig) {
    let rng = &mut rng(1);
    for (total, op) in edge_sizes().into_iter().zip(OPS.into_iter().cycle()) {
        let shape = (total as u32 / 16 + 1, 16);
        let (a, b) =
            (model::random_sorted::<f32>(rng, shape, total / 3), model::random_sorted(rng, shape, total - total / 3));
        check_sorted(&rig, &[op], shape, &a, &b).await;
    }
}

async fn check_type<T: Sample>(rig: &Rig) {
    let (rng, shape) = (&mut rng(2), (97, 101));
    let (a, b) = (model::random_sorted::<T>(rng, shape, 4000), model::random_sorted(rng, shape, 3000));
    check_sorted(rig, &OPS, shape, &a, &b).await;

    let a = model::random_triplets::<T>(rng, shape, 14_000);
    for op in OPS {
        let result = rig.elementwise(&triplets(shape, &a), &coo(shape, &b), op).await.unwrap();
        assert_same(&entries(&result).await, &model::elementwise(op, &a, &b), (op, T::DTYPE));
    }
}

async fn every_type_sorted_and_unsorted(rig: Rig) {
    check_type::<f16>(&rig).await;
    check_type::<bf16>(&rig).await;
    check_type::<f32>(&rig).await;
    check_type::<f64>(&rig).await;
    check_type::<i32>(&rig).await;
    check_type::<i64>(&rig).await;
}

async fn lopsided_and_identical_patterns(rig: Rig) {
    let shape = (1, 40_000);
    let span = |cols: std::ops::Range<u32>| Vec::from_iter(cols.map(|col| (0, col, f64::from(col) + 0.5)));
    // An odd offset puts a tile edge in the middle of every pair that can straddle one.
    for (a, b) in [
        (0..20_000, 0..20_000),
        (0..20_000, 1..20_001),
        (0..9000, 9000..18_000),
        (5000..5001, 0..20_000),
        (0..0, 0..9000),
    ] {
        check_sorted(&rig, &[Binary::Sub, Binary::Mul], shape, &span(a.clone()), &span(b.clone())).await;
        check_sorted(&rig, &[Binary::Add], shape, &span(b), &span(a)).await;
    }
}

async fn the_largest_shape(rig: Rig) {
    let (shape, last) = ((u32::MAX, u32::MAX), u32::MAX - 1);
    let mut a = model::random_triplets::<f32>(&mut rng(3), shape, 9000);
    a.extend([(last, last, 1.), (0, last, 2.), (last, 0, 3.)]);
    let b = [(last, last, 5.), (0, 0, 6.)];
    let sum = rig.add(&triplets(shape, &a), &triplets(shape, &b)).await.unwrap();
    assert_same(&entries(&sum).await, &model::elementwise(Binary::Add, &a, &b), "sum");
    assert!(rig.stats().device_bytes < 2 << 20);
}

/// Cell c is in A unless c % 3 is 0, and in B unless it is 1, so the results can be written down.
fn thirds(cells: u64, absent: u64, cols: u32) -> impl Iterator<Item = (u32, u32, f32)> {
    let cols = u64::from(cols);
    let cells = (0..cells).filter(move |cell| cell % 3 != absent);
    cells.map(move |cell| ((cell * 7 / cols) as u32, (cell * 7 % cols) as u32, (cell % 1000) as f32))
}

async fn check_thirds(cells: u64, cols: u32, sum: Coo<f32>, product: Coo<f32>) {
    let doubled = |(cell, (row, col, value)): (u64, _)| (row, col, if cell % 3 == 2 { value + value } else { value });
    assert!(sum.to_host().await.unwrap().entries().eq((0..).zip(thirds(cells, 3, cols)).map(doubled)), "{cells}");
    let squares = thirds(cells, 3, cols).skip(2).step_by(3).map(|(row, col, value)| (row, col, value * value));
    assert!(product.to_host().await.unwrap().entries().eq(squares), "{cells}");
}

async fn large_sorted_operands(rig: Rig) {
    let (shape, full_tiles) = ((120_000, 1000), 3840 * 1100 / 4 * 3);
    for cells in [1_500_000, full_tiles - 1, full_tiles, full_tiles + 1, 15_000_000] {
        let [a, b] = [0, 1].map(|absent| Coo::from_entries(shape, thirds(cells, absent, shape.1)).unwrap());
        check_thirds(cells, shape.1, rig.add(&a, &b).await.unwrap(), rig.mul(&a, &b).await.unwrap()).await;
    }
}

async fn large_unsorted_operands(rig: Rig) {
    let (shape, cells) = ((1 << 20, 1 << 20), 15_000_000);
    let [a, b] = [0, 1].map(|absent| {
        let sorted = Vec::from_iter(thirds(cells, absent, shape.1));
        Triplets::from_entries(shape, (0..sorted.len()).map(|i| sorted[i * 7919 % sorted.len()])).unwrap()
    });
    check_thirds(cells, shape.1, rig.add(&a, &b).await.unwrap(), rig.mul(&a, &b).await.unwrap()).await;
}

/// Two operands of 1.1e9 entries, made on the device: the odd numbers, and all numbers up to half as far.
async fn large_total_beyond_31_bits(rig: Rig) {
    use sparsedag::Scan;
    static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = ONE_AT_A_TIME.lock().await;
    // A budget is a share of the memory that is free when the executor is made.
    let rig = Rig { executor: rig.builder.clone().build().unwrap(), ..rig };

    let mut sketch = rig.sketch();
    let mut flags = sparsedag::Node::from(sketch.array(&[false, true].repeat(1_075_000)));
    for _ in 0..10 {
        flags = sketch.concat(flags, flags).unwrap();
    }
    let (total, numbers) = (2_150_000 << 10, sketch.iota(flags).unwrap());
    let odd = sketch.compact(numbers, flags).unwrap();
    let dense = sketch.iota(odd).unwrap();
    let (one, zeros) = (sketch.array(&[f16::ONE]), sketch.array(&vec![0u32; 1_075_000]));
    let mut ones = sketch.gather(one, zeros).unwrap();
    for _ in 0..10 {
        ones = sketch.concat(ones, ones).unwrap();
    }
    let (keys, values) = sketch.merge((odd, ones), (dense, ones), Binary::Add).unwrap();
    let shared = sketch.mark_nonzero(values, 1.5).unwrap();
    let (_, shared) = sketch.scan(shared, Scan::Exclusive).unwrap();

    let (half, len) = (total / 2, total / 4 * 3);
    let probes = [0, 1, half - 1, half, half + 12_345, len - 1];
    let probes_in = sketch.array(&probes);
    let probed = sketch.gather(keys, probes_in).unwrap();
    let (probed, shared) = (sketch.output("probed", probed).unwrap(), sketch.output("shared", shared).unwrap());
    let keys = sketch.output("keys", keys).unwrap();
    let plan = rig.compile(&sketch).await.unwrap();
    let outputs = sketch.bind_all(plan.run()).await.unwrap();

    assert!(total > 1 << 31);
    assert_eq!(outputs.get(keys).unwrap().len(), len as usize);
    assert_eq!(outputs.get(shared).unwrap().to_host().await.unwrap().get(), total / 4);
    let expected = probes.map(|at: u32| if at < half { at } else { half + 2 * (at - half) + 1 });
    assert_eq!(outputs.get(probed).unwrap().to_host().await.unwrap().as_slice(), expected);
    drop((outputs, plan));
    rig.trim().await;
}
