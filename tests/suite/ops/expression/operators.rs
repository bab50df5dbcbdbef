//! Operators, casts, look-ups and lines, and how many kernels they take.

use sparsedag::{Array, Bound, Cause, Coo, Csr, Dag, Dense, Expr, Fault, Graph, Input, Node, Op, Scalar};

use crate::support::numeric::{Naive, any_values};
use crate::support::{Rig, assert_fault, assert_same, edge_sizes, rng};

on_every_backend!(
    arithmetic_reads_like_the_maths,
    unequal_lengths_are_both_named,
    nothing_is_read_past_the_shorter_array,
    every_size_is_computed_whole,
    the_side_that_is_not_taken_never_fails,
    casts_round_once_or_fail,
    only_rounding_overflows_to_infinity,
    integers_have_bit_operations,
    elements_are_looked_up_by_index,
    a_dense_array_pairs_with_its_lines,
    lengths_are_scalars_and_fill_arrays,
    a_chain_of_operators_is_one_kernel,
    a_long_expression_spills_into_more_kernels,
    a_conjugate_gradient_step_is_three_kernels,
    a_petgraph_graph_says_the_same,
    a_requirement_and_its_own_checks_fail_the_run,
    a_check_under_the_deepest_flags_is_made,
    an_empty_result_needs_no_scalar_operand,
    look_ups_nest_to_the_limit,
    a_check_can_be_shared_by_many_selects,
    a_dot_product_pairs_with_lines,
);

async fn arithmetic_reads_like_the_maths(rig: Rig) {
    let mut sketch = rig.sketch();
    let (x, y) = (sketch.array(&[1f32, 2., 3.]), sketch.array(&[4f32, 5., 6.]));
    let (sum, dot, chosen) =
        (sketch.deliver(2.0 * x + y), sketch.deliver(x.dot(y)), sketch.deliver(x.gt(1.0).select(x, y)));
    let logic = sketch.deliver(!(x.le(1.0) | y.ge(6.0)) ^ (x.eq(3.0) & y.ne(x)));
    let scaled = sketch.scale(x, 0.5).unwrap();
    let scaled = sketch.output("scaled", scaled).unwrap();
    let outputs = sketch.run().await.unwrap();
    assert_eq!(outputs.host(sum).unwrap().as_slice(), [6., 9., 12.]);
    assert_eq!(outputs.scalar(dot), Ok(32.));
    assert_eq!(outputs.host(chosen).unwrap().as_slice(), [4., 2., 3.]);
    assert_eq!(outputs.host(logic).unwrap().as_slice(), [false, true, true]);
    assert_eq!(outputs.host(scaled).unwrap().as_slice(), [0.5, 1., 1.5]);
}

async fn unequal_lengths_are_both_named(rig: Rig) {
    for optimise in [false, true] {
        let mut sketch = rig.sketch();
        sketch.options = sketch.options.clone().optimise(optimise);
        let (x, y) = (sketch.array(&[1f32, 2., 3.]), sketch.array(&[4f32, 5.]));
        assert_eq!(
            sketch.compute(2.0 * x + y).await.unwrap_err().to_string(),
            "node eval#2: entry 2 has no partner, as an array's length does not match another operand's size \
             (port 0 is input 0, Array<f32> of length 3; port 1 is input 1, Array<f32> of length 2)"
        );
    }
}

/// The sum has the first array's length and the second's capacity, and later kernels start loading before they hear of it.
async fn nothing_is_read_past_the_shorter_array(rig: Rig) {
    let mut sketch = rig.sketch();
    let (long, short) = (sketch.array(&vec![1f32; 1 << 21]), sketch.array(&vec![1f32; 1 << 17]));
    let sum = Graph::eval(&mut sketch, long + short).unwrap();
    assert_fault(sketch.compute((sum - sum.max()).sum()).await, "eval", Fault::Unmatched, 1 << 17);
}

async fn every_size_is_computed_whole(rig: Rig) {
    for len in edge_sizes() {
        let (numbers, mut sketch) = (Vec::from_iter((0..len).map(|i| i as i64 * 3)), rig.sketch());
        let x = sketch.array(&numbers);
        let (each, sum) = (sketch.deliver(x - x.indices().cast::<i64>()), sketch.deliver(x.sum()));
        let outputs = sketch.run().await.unwrap();
        assert_same(outputs.host(each).unwrap().as_slice(), &Vec::from_iter((0..len as i64).map(|i| 2 * i)), len);
        assert_eq!(outputs.scalar(sum), Ok(numbers.iter().sum()));
    }
}

async fn the_side_that_is_not_taken_never_fails(rig: Rig) {
    let mut sketch = rig.sketch();
    let (x, empty) = (sketch.array(&[6i32, 0, -3, 0]), sketch.array::<i32>(&[]));
    let fallback = empty.len().gt(0).select(empty.max(), -1);
    assert_eq!(sketch.compute(x.ne(0).select(12 / x, fallback)).await.unwrap().as_slice(), [2, -1, -4, -1]);

    let mut sketch = rig.sketch();
    let x = sketch.array(&[6i32, 0, -3, 0]);
    assert_fault(sketch.compute(x.indices().gt(1).select(12 % x, x)).await, "eval", Fault::DivisionByZero, 3);
}

async fn check_casts_from<T: Naive>(rig: &Rig) {
    async fn check<U: Naive, T: Naive>(rig: &Rig) {
        let values = [0., 1., 2.75, 100., 127., -0.5].map(T::of);
        let mut sketch = rig.sketch();
        sketch.tries_more_room = false;
        let x = sketch.array(&values);
        let (cast, flags) = (sketch.deliver(x.cast::<U>()), sketch.deliver(x.cast::<bool>().cast::<U>()));
        let (outputs, types) = (sketch.run().await.unwrap(), (T::DTYPE, U::DTYPE));
        assert_same(outputs.host(cast).unwrap().as_slice(), &values.map(|value| U::of(value.real())), types);
        assert_same(
            outputs.host(flags).unwrap().as_slice(),
            &values.map(|value| U::of((value.real() != 0.).into())),
            types,
        );
    }
    check::<f32, T>(rig).await;
    check::<sparsedag::half::bf16, T>(rig).await;
    check::<i8, T>(rig).await;
    check::<u64, T>(rig).await;
}

async fn casts_round_once_or_fail(rig: Rig) {
    async fn refuses<T: Naive, U: Naive>(rig: &Rig, fits: T, misfit: T) {
        let mut sketch = rig.sketch();
        let x = sketch.array(&[fits, misfit]);
        assert_fault(sketch.compute(x.cast::<U>()).await, "eval", Fault::OutOfRange, 1);
    }
    for_each_numeric!(check_casts_from(&rig));
    refuses::<i64, i32>(&rig, i32::MIN.into(), (1 << 32) + 5).await;
    refuses::<i32, u64>(&rig, 0, -1).await;
    refuses::<u64, i64>(&rig, i64::MAX as u64, 1 << 63).await;
    refuses::<f32, u8>(&rig, 255.9, 256.).await;
    refuses::<f64, i64>(&rig, i64::MIN as f64, i64::MAX as f64).await;
    refuses::<f64, u32>(&rig, -0.9, f64::NAN).await;
    refuses::<f64, f32>(&rig, f64::INFINITY, 1e39).await;
    refuses::<f32, sparsedag::half::bf16>(&rig, f32::NAN, f32::MIN).await;
    refuses::<i32, sparsedag::half::f16>(&rig, -65519, -65520).await;

    let mut sketch = rig.sketch();
    let just_over_a_tie = sketch.array(&[(1u64 << 60) + (1 << 36) + 1]);
    assert_eq!(sketch.compute(just_over_a_tie.cast::<f32>()).await.unwrap().as_slice(), [2f32.powi(60).next_up()]);
}

async fn only_rounding_overflows_to_infinity(rig: Rig) {
    let (values, mut sketch) = ([0.1, -1e39, f32::MAX.into(), f64::INFINITY, f64::NAN, -0.0], rig.sketch());
    let rounded = sketch.array(&values).round_to::<f32>();
    let (rounded, finite) = (sketch.deliver(&rounded), sketch.deliver(rounded.is_finite()));
    let outputs = sketch.run().await.unwrap();
    assert_same(outputs.host(rounded).unwrap().as_slice(), &values.map(|value| value as f32), "rounded");
    assert_eq!(outputs.host(finite).unwrap().as_slice(), [true, false, true, false, false, true]);
}

async fn integers_have_bit_operations(rig: Rig) {
    macro_rules! check {
        ($($ty:ty),*) => {$(
            let values = any_values::<$ty>(&mut rng(1), 1500);
            let counts = (-2i64..70).chain([i64::MAX, 1 << 32]).cycle().take(values.len());
            let counts = Vec::from_iter(counts.map(|count| count as $ty));
            let mut sketch = rig.sketch();
            let (x, n) = (sketch.array(&values), sketch.array(&counts));
            // The last shift would bring back any bits that the first had left above the type's width.
            let results = [x & n, x | n, x ^ n, !x, x << n, x >> n, (1 << n) | (5 & x), (x << n) >> 1];
            let results = results.map(|result| sketch.deliver(result));
            let outputs = sketch.run().await.unwrap();
            let model = |(&x, &n): (&$ty, &$ty)| {
                let count = u32::try_from(i128::from(n)).unwrap_or(u32::MAX);
                let (left, bit) = (x.unbounded_shl(count), <$ty>::unbounded_shl(1, count));
                [x & n, x | n, x ^ n, !x, left, x.unbounded_shr(count), bit | (5 & x), left >> 1]
            };
            for (index, result) in results.into_iter().enumerate() {
                let expected = Vec::from_iter(values.iter().zip(&counts).map(|pair| model(pair)[index]));
                assert_same(outputs.host(result).unwrap().as_slice(), &expected, (stringify!($ty), index));
            }
        )*};
    }
    check!(u8, u16, u32, u64, i8, i16, i32, i64);
}

async fn elements_are_looked_up_by_index(rig: Rig) {
    let mut sketch = rig.sketch();
    let (table, indices) = (sketch.array(&[10u8, 20, 30]), sketch.array(&[0u32, 0, 2, 1]));
    assert_eq!(sketch.compute((table + 1).at(indices) - table.at(0u32)).await.unwrap().as_slice(), [1, 1, 21, 11]);

    let mut sketch = rig.sketch();
    let (table, indices) = (sketch.array(&[10u8, 20, 30]), sketch.array(&[0u32, 3, 9]));
    assert_fault(sketch.compute(table.at(indices)).await, "eval", Fault::OutOfRange, 1);
}

async fn a_dense_array_pairs_with_its_lines(rig: Rig) {
    let mut sketch = rig.sketch();
    let m = sketch.dense(&[2, 3], &[1f64, 2., 5., 4., 4., 8.]);
    let shares = sketch.deliver(m / m.by_row().sum().per_row());
    let centred = sketch.deliver(m - m.by_col().min().per_col());
    let places = sketch.deliver(10 * m.rows() + m.cols() + 100 * m.col_count());
    let outputs = sketch.run().await.unwrap();
    assert!(outputs.host(shares).unwrap().iter_rows().eq([[0.125, 0.25, 0.625], [0.25, 0.25, 0.5]]));
    assert!(outputs.host(centred).unwrap().iter_rows().eq([[0., 0., 0.], [3., 2., 3.]]));
    assert!(outputs.host(places).unwrap().iter_rows().eq([[300, 301, 302], [310, 311, 312]]));

    let mut sketch = rig.sketch();
    let (m, short) = (sketch.dense(&[2, 3], &[0; 6]), sketch.array(&[1, 2]));
    let unpaired = Graph::eval(&mut sketch, short.per_row() + 1).unwrap_err();
    assert!(unpaired.to_string().contains("must be paired with a `Dense`"), "{unpaired}");
    assert_fault(sketch.compute(m + short.per_col()).await, "eval", Fault::Unmatched, 2);
}

async fn lengths_are_scalars_and_fill_arrays(rig: Rig) {
    let mut sketch = rig.sketch();
    let x = sketch.array(&[5, -1, 7]);
    let kept = sketch.compact(x, x.gt(0)).unwrap();
    let filled = sketch.fill::<Array<f64>>(2 * kept.len(), kept.fill(0.75).sum()).unwrap();
    assert_eq!(sketch.eval_array(filled).await, Ok(vec![1.5; 4]));
}

async fn a_chain_of_operators_is_one_kernel(rig: Rig) {
    type Chain = fn(Expr<Array<f32>>) -> Expr<Array<f32>>;
    let chains: [(Chain, _); 3] = [
        (|x| (0..95).fold(x.clone(), |sum, _| sum * &x + &x), 1),
        (|x| x.gt(0.0).select(x.log().sin(), x.exp().cos()).tanh().pow(&x).cast::<f64>().cast(), 1),
        (|x| (&x - x.max()).exp() / (&x - x.max()).exp().sum(), 3),
    ];
    for (number, (chain, kernels)) in chains.into_iter().enumerate() {
        let mut graph = Graph::new();
        let x = graph.input::<Array<f32>>("x", Bound::array(1000));
        graph.output("y", chain(Expr::new(x))).unwrap();
        assert_eq!(rig.compile(&graph).await.unwrap().summary().kernels, kernels, "{number}");
    }
}

async fn a_long_expression_spills_into_more_kernels(rig: Rig) {
    let mut sketch = rig.sketch();
    let arrays = Vec::from_iter((0..130).map(|i| sketch.array(&[i, 2 * i])));
    let sum = arrays.iter().zip(1..).fold(Expr::new(arrays[0]), |sum, (&array, weight)| sum + array * weight);
    let expected = (0..130).map(|i| i * (i + 1)).sum::<i32>();
    assert_eq!(sketch.compute(sum).await.unwrap().as_slice(), [expected, 2 * expected]);

    let mut graph = Graph::new();
    let x = graph.input::<Scalar<f32>>("x", Bound::SCALAR);
    let refused = graph.eval((0..100_000).fold(Expr::new(x), |sum, _| sum + x)).unwrap_err();
    assert!(matches!(refused.cause(), Some(Cause::Invalid(why)) if why.contains("400 deep")), "{refused}");
}

async fn a_conjugate_gradient_step_is_three_kernels(rig: Rig) {
    let mut graph = Graph::new();
    let a = graph.input::<Csr<f64>>("a", Bound::new((32, 32), 32));
    let [x, r, p] = ["x", "r", "p"].map(|name| graph.input::<Array<f64>>(name, Bound::array(32)));
    let (squares, ap) = (graph.input::<Scalar<f64>>("squares", Bound::SCALAR), graph.spmv(a, p).unwrap());
    let alpha = squares / p.dot(ap);
    let (next_x, next_r) = (graph.eval(x + &alpha * p).unwrap(), graph.eval(r - &alpha * ap).unwrap());
    let next_p = graph.eval(next_r + next_r.dot(next_r) / squares * p).unwrap();
    let norm = graph.eval(next_r.dot(next_r).sqrt()).unwrap();
    [("x", next_x), ("r", next_r), ("p", next_p)]
        .into_iter()
        .for_each(|(name, next)| _ = graph.output(name, next).unwrap());
    graph.host_output("norm", norm).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    assert_eq!(plan.summary().kernels, 3, "{}", plan.to_dot());
}

async fn a_petgraph_graph_says_the_same(rig: Rig) {
    let dag = &mut Dag::new();
    let [x] = Op::input::<Dense<f32>>("x", Bound::dense(&[2, 2]).unwrap()).connect(dag, &[]);
    let [shift] = Op::constant(1f32).connect(dag, &[]);
    let [sums] =
        Op::eval((Expr::<Dense<f32>>::port(0) + Expr::<Scalar<f32>>::port(1)).by_row().sum()).connect(dag, &[x, shift]);
    let [] = Op::host_output("sums").connect(dag, &[sums]);
    let graph = Graph::from_dag(dag.clone()).unwrap();
    let run = rig.compile(&graph).await.unwrap().run();
    let outputs = run.bind(graph.find_input("x").unwrap(), &Dense::new(&[2, 2], vec![1f32, 2., 3., 4.]).unwrap()).await;
    assert_eq!(outputs.unwrap().host(graph.find_output::<Array<f32>>("sums").unwrap()).unwrap().as_slice(), [5., 9.]);

    dag[x.node] = Op::input::<Coo<f32>>("x", Bound::new((2, 2), 1));
    assert_eq!(
        Graph::from_dag(dag.clone()).unwrap_err().to_string(),
        "node eval#2: expected Dense<f32>, found Coo<f32> (port 0 is x, Coo<f32> 2×2 ≤ 1; port 1 is constant#1, Scalar<f32>)"
    );
}

async fn a_requirement_and_its_own_checks_fail_the_run(rig: Rig) {
    type Build = fn(Input<Array<u32>>) -> Expr<Array<u32>>;
    let outcome = async |build: Build| {
        let mut sketch = rig.sketch();
        let x = sketch.array(&[1u32, 0, 7]);
        sketch.compute(build(x)).await.map(|host| host.into_vec())
    };
    assert_eq!(outcome(|x| x.require(x.lt(8)).require(x.len().eq(3))).await.unwrap(), [1, 0, 7]);
    assert_eq!(outcome(|x| x.eq(0).select(9, x.require((7 / x).gt(0)))).await.unwrap(), [1, 9, 7]);
    assert_fault(outcome(|x| x.require(x.lt(7))).await, "eval", Fault::Unmet, 2);
    assert_fault(outcome(|x| x.require(x.len().eq(4))).await, "eval", Fault::Unmet, 0);
    assert_fault(outcome(|x| x.require(x.at(x).lt(8))).await, "eval", Fault::OutOfRange, 2);
    assert_fault(outcome(|x| x.require((7 / x).lt(8))).await, "eval", Fault::DivisionByZero, 1);
    assert_fault(outcome(|x| x.require(x.require(x.gt(0)).lt(8))).await, "eval", Fault::Unmet, 1);
}

/// A check's condition is deeper than the expression that it comes from.
async fn a_check_under_the_deepest_flags_is_made(rig: Rig) {
    let mut sketch = rig.sketch();
    let x = sketch.array(&[1u32, 0]);
    let flags = (0..398).fold(x.ne(0), |flags, _| !flags);
    let refusal = Graph::eval(&mut sketch, (!&flags).select(0, 7 / x)).unwrap_err();
    assert!(refusal.to_string().contains("nested over 400 deep"), "{refusal}");
    assert_fault(sketch.compute(flags.select(0, 7 / x)).await, "eval", Fault::DivisionByZero, 1);
}

async fn look_ups_nest_to_the_limit(rig: Rig) {
    for depth in [130, 400] {
        let mut sketch = rig.sketch();
        let next = sketch.array(&[1u32, 2, 3, 4, 5, 6, 0]);
        let chased = sketch.deliver((0..depth).fold(Expr::new(next), |indices, _| next.at(indices)));
        let shifted = sketch.deliver((0..depth).fold(Expr::new(next), |table, _| table.at(next)));
        let outputs = sketch.run().await.unwrap();
        let expected = Vec::from_iter((0..7).map(|i| (i + 1 + depth) % 7));
        assert_eq!(outputs.host(chased).unwrap().as_slice(), expected);
        assert_eq!(outputs.host(shifted).unwrap().as_slice(), expected);
    }
}

/// The check's condition joins the flags of all of them, so it is deep though the expression is shallow.
async fn a_check_can_be_shared_by_many_selects(rig: Rig) {
    let mut sketch = rig.sketch();
    let x = sketch.array(&[0u32, 3, 450]);
    let quotient = 900 / x;
    let sum_of = |terms: Vec<Expr<Array<u32>>>| terms.into_iter().reduce(|sum, term| sum + term).unwrap();
    let terms = Vec::from_iter((1..=450).map(|divisor| x.eq(divisor).select(&quotient, 0)));
    let sum = sum_of(terms.chunks(30).map(|chunk| sum_of(chunk.to_vec())).collect());
    assert_eq!(sketch.compute(sum).await.unwrap().as_slice(), [0, 300, 2]);
}

async fn an_empty_result_needs_no_scalar_operand(rig: Rig) {
    type Build = fn(Node<Array<u32>>, Input<Scalar<u32>>) -> Expr<Array<u32>>;
    let outcome = async |build: Build, values: &[u32], optimise| {
        let mut sketch = rig.sketch();
        sketch.options = sketch.options.clone().optimise(optimise);
        // Only the device knows how many are kept.
        let (all, zero) = (sketch.array(values), sketch.scalar(0u32));
        let flags = sketch.node(all.gt(0));
        let kept = sketch.compact(all, flags).unwrap();
        sketch.compute(build(kept, zero)).await.map(|host| host.into_vec())
    };
    let bad_scalars: [(Build, Fault); 8] = [
        (|x, zero| x / zero, Fault::DivisionByZero),
        (|x, _| x % 0, Fault::DivisionByZero),
        (|x, zero| x + 1 / zero, Fault::DivisionByZero),
        (|x, zero| x.fill(1 / zero), Fault::DivisionByZero),
        (|x, zero| zero.eq(0).select(1 / zero, x), Fault::DivisionByZero),
        (|x, zero| x.at(x.indices() % zero), Fault::DivisionByZero),
        (|x, _| x - x.at(5u32), Fault::OutOfRange),
        (|x, zero| x * zero.require(zero.gt(0)), Fault::Unmet),
    ];
    for optimise in [false, true] {
        for (build, fault) in bad_scalars {
            assert_eq!(outcome(build, &[0], optimise).await.unwrap(), [0u32; 0]);
            assert_fault(outcome(build, &[1], optimise).await, "eval", fault, 0);
        }
        assert_fault(outcome(|x, _| x.require(x.len().gt(0)), &[], optimise).await, "eval", Fault::Unmet, 0);
        assert_fault(outcome(|x, _| x.require(x.max().gt(0)), &[], optimise).await, "eval", Fault::Empty, 0);
    }

    let mut sketch = rig.sketch();
    let x = sketch.array::<u32>(&[]);
    let arrays = [x % x.len(), x - x.max()].map(|array| sketch.deliver(array));
    let [no_rows, no_cols] = [[0, 3], [3, 0]].map(|shape| sketch.dense::<u32>(&shape, &[]));
    let sums = [(x / x.len()).sum(), (no_rows / no_rows.row_count()).sum(), (no_cols / no_cols.col_count()).sum()];
    let sums = sums.map(|sum| sketch.deliver(sum));
    let outputs = sketch.run().await.unwrap();
    assert_eq!(arrays.map(|array| outputs.host(array).unwrap().as_slice().len()), [0; 2]);
    assert_eq!(sums.map(|sum| outputs.scalar(sum).unwrap()), [0; 3]);

    // A scalar that the result needs in another way still fails.
    let mut sketch = rig.sketch();
    let (empty, full) = (sketch.array::<u32>(&[]), sketch.array(&[1u32]));
    let greatest = empty.max();
    assert_fault(sketch.compute(full + (empty - &greatest).sum() + &greatest).await, "eval", Fault::Empty, 0);
}

async fn a_dot_product_pairs_with_lines(rig: Rig) {
    let mut sketch = rig.sketch();
    let (m, by_col, by_row) =
        (sketch.dense(&[2, 3], &[1f32, 2., 3., 4., 5., 6.]), sketch.array(&[1f32, 0., 2.]), sketch.array(&[1f32, 10.]));
    let (product, total) = (sketch.deliver(m.by_row().dot(by_col.per_col())), sketch.deliver(by_row.per_row().dot(m)));
    let outputs = sketch.run().await.unwrap();
    assert_eq!((outputs.host(product).unwrap().into_vec(), outputs.scalar(total)), (vec![7., 16.], Ok(156.)));
}

/// Half of a thread's usual stack is enough, even in a build that is not optimised.
#[test]
fn the_deepest_expression_fits_on_the_stack() {
    type Step = fn(Expr<Array<u32>>) -> Expr<Array<u32>>;
    // Each with the number of operators that it nests.
    let steps: [(Step, usize); 9] = [
        (|x| x + 1, 1),
        (|x| &x / &x, 1),
        (|x| x.at(&x), 1),
        (|x| x.at(x.indices()), 2),
        (|x| x.fill(x.sum()), 2),
        (|x| x.fill(x.len()), 2),
        (|x| x.fill(x.argmin()), 2),
        (|x| x.cast::<f32>().cast::<u32>(), 2),
        (|x| x.require(x.len().eq(9)), 3),
    ];
    let deepen = move || {
        for (step, operators) in steps {
            let mut graph = Graph::new();
            let x = Expr::new(graph.input("x", Bound::array(9)));
            let deepest = (0..400 / operators).fold(x, |x, _| step(x));
            graph.eval(&deepest).unwrap();
            assert!(graph.eval(step(deepest)).unwrap_err().to_string().contains("nested over 400 deep"));
        }
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(deepen).unwrap().join().unwrap();
}

#[test]
fn operators_that_wait_for_a_dense_count_towards_the_limit() {
    let mut graph = Graph::new();
    let x = graph.input::<Array<u32>>("x", Bound::array(2));
    let m = graph.input::<Dense<u32>>("m", Bound::dense(&[2, 2]).unwrap());
    let deepest = (0..398).fold(x.per_row(), |by_row, _| by_row + 1);
    graph.eval(m + &deepest).unwrap();
    assert!(graph.eval(m + (deepest + 1)).unwrap_err().to_string().contains("nested over 400 deep"));
}
