//! Making CSR and CSC matrices, and merging them.

use sparsedag::half::{bf16, f16};
use sparsedag::petgraph::graph::DiGraph;
use sparsedag::{Binary, Bound, Cause, Compressed, Coo, Csc, Csr, Edge, Fault, Graph, Op, Triplets};

use crate::support::formats::{Format, sketched, transposed};
use crate::support::model::{self, OPS, Sample};
use crate::support::{Rig, assert_fault, assert_same, rng};

on_every_backend!(
    an_empty_product_overwrites_the_offsets_of_a_full_one,
    unsorted_arrays_are_sorted_on_request,
    every_type_in_both_formats,
    steps_at_every_tile_edge,
    long_lines_and_empty_ones,
    the_last_index,
    a_zero_divisor_is_named_by_its_place_in_storage,
    merges_feed_merges_with_lengths_on_the_device,
    patterns_of_any_type_are_counted,
);
on_the_gpu!(large_operands_of_any_skew);

#[test]
fn bad_arrays_are_refused_by_name() {
    let refusal = |offsets: &[i64], rows: &[i64]| {
        Csc::from_indices((3, 2), offsets, rows, vec![1f32; rows.len()]).unwrap_err().to_string()
    };
    let advice = "only `Triplets` take any order and repeats";
    assert_eq!(refusal(&[0, 2, 2], &[1, 0]), format!("entry 1 is out of order; {advice}"));
    assert_eq!(refusal(&[0, 1, 3], &[2, 1, 1]), format!("entry 2 repeats the one before; {advice}"));
    assert_eq!(refusal(&[0, 1, 2], &[0, 3]), "entry 1 is out of range: the row is 3, but must be below 3");
    assert_eq!(
        refusal(&[0, 1, 2], &[0, -1]),
        "entry 1 is out of range: the row is -1, but must be at least 0 and below 3"
    );
    assert_eq!(
        refusal(&[0, 1, 2], &[(1 << 32) + 1, 0]),
        "entry 0 is out of range: the row is 4294967297, but must be below 3"
    );
    assert_eq!(refusal(&[0, -1, 1], &[0]), "offset 1 is out of range: it is -1, but must be 0 to 1");
    assert_eq!(refusal(&[], &[]), "2 columns need 3 offsets, not 0");
    assert_eq!(refusal(&[1, 1, 2], &[0]), "the first offset must be 0, not 1");
    assert_eq!(refusal(&[0, 9, 1], &[0]), "column 1 ends at offset 1, before its start at 9");
    assert_eq!(refusal(&[0, 1, 2], &[0]), "the last offset must be the number of entries, 1, not 2");
    let unequal = Csr::new((1, 1), vec![0, 1], vec![0], vec![1, 2]).unwrap_err();
    assert!(matches!(unequal.cause(), Some(Cause::LengthMismatch { expected: 1, found: 2, .. })), "{unequal}");
}

#[test]
fn arrays_are_read_as_rows_or_as_columns() {
    let csr = Csr::from_indices((2, 3), &[0i64, 2, 3], &[0i32, 2, 1], vec![5, 6, 7]).unwrap();
    assert!(csr.as_host().unwrap().entries().eq([(0, 0, 5), (0, 2, 6), (1, 1, 7)]));
    let mirror = csr.transposed().as_host().unwrap();
    assert_eq!(mirror.shape(), (3, 2));
    assert!(mirror.entries().eq([(0, 0, 5), (2, 0, 6), (1, 1, 7)]));
    assert_eq!(mirror.values().as_ptr(), csr.as_host().unwrap().values().as_ptr());
    assert_eq!(Csc::<bool>::empty((3, 2)).as_host().unwrap().offsets(), [0, 0, 0]);
}

#[test]
fn a_graph_of_ops_merges_into_the_first_format() {
    let bound = Bound::new((2, 2), 4);
    let (csr, csc, coo) =
        (Op::input::<Csr<f32>>, Op::input::<Csc<f32>>, Op::input::<Coo<f32>> as fn(&str, Bound) -> Op);
    let sum = |a: Op, b: Op| {
        let mut dag = DiGraph::new();
        let [a, b, add, output] = [a, b, Op::add(), Op::output("sum")].map(|op| dag.add_node(op));
        for (source, target, port) in [(a, add, 0), (b, add, 1), (add, output, 0)] {
            dag.add_edge(source, target, Edge::new(0, port));
        }
        Graph::from_dag(dag).map_err(|error| error.to_string())
    };
    sum(csc("a", bound), csc("b", bound)).unwrap().find_output::<Csc<f32>>("sum").unwrap();
    sum(csr("a", bound), csc("b", bound)).unwrap().find_output::<Csr<f32>>("sum").unwrap();
    sum(csr("a", bound), coo("b", bound)).unwrap().find_output::<Csr<f32>>("sum").unwrap();
    sum(coo("a", bound), csr("b", bound)).unwrap().find_output::<Coo<f32>>("sum").unwrap();
    assert_eq!(
        sum(csc("a", bound), csc("b", Bound::new((2, 3), 4))).unwrap_err(),
        "node add#2: shapes 2×2 and 2×3 differ (port 0 is a, Csc<f32> 2×2 ≤ 4; port 1 is b, Csc<f32> 2×3 ≤ 4)"
    );
}

async fn an_empty_product_overwrites_the_offsets_of_a_full_one(rig: Rig) {
    let full = Csr::of((2, 2), &[(0, 0, 1f32), (0, 1, 2.), (1, 0, 3.), (1, 1, 4.)]);
    assert_eq!(rig.mul(&full, &full).await.unwrap().to_host().await.unwrap().offsets(), [0, 2, 4]);
    let (a, b) = (Csr::of((2, 2), &[(0, 0, 1f32)]), Csr::of((2, 2), &[(1, 1, 1.)]));
    let product = rig.mul(&a, &b).await.unwrap().to_host().await.unwrap();
    assert_eq!(product.into_vecs(), (vec![0, 0, 0], vec![], vec![]));
}

async fn unsorted_arrays_are_sorted_on_request(rig: Rig) {
    let entries = Triplets::from_csc((3, 2), &[0, 3, 4], &[1, 0, 1, 2], vec![1f32, 2., 4., 8.]).unwrap();
    let sorted = rig.to_csc(&entries).await.unwrap().to_host().await.unwrap();
    assert_eq!(sorted.into_vecs(), (vec![0, 2, 3], vec![0, 1, 2], vec![2., 5., 8.]));
    let outside = Triplets::from_csr((2, 2), &[0, 1, 2], &[1, 2], vec![1f32, 2.]).unwrap();
    assert_fault(rig.to_csr(&outside).await, "to_csr", Fault::OutOfRange, 1);
}

async fn check<M: Format + Compressed<Element: Sample>>(
    rig: &Rig,
    ops: &[Binary],
    shape: (u32, u32),
    a: &[(u32, u32, M::Element)],
    b: &[(u32, u32, M::Element)],
) {
    let operands = [M::of(shape, a), M::of(shape, b)];
    for &op in ops {
        let (_, merged) = sketched(rig, operands.each_ref(), |graph, [a, b]| graph.elementwise(a, b, op)).await;
        assert_same(&merged, &model::elementwise(op, a, b), (op, &operands));
    }
}

async fn check_type<T: Sample>(rig: &Rig) {
    let (rng, shape) = (&mut rng(1), (150, 61));
    let (a, b) = (model::random_sorted::<T>(rng, shape, 2500), model::random_sorted(rng, shape, 1800));
    check::<Csr<T>>(rig, &OPS, shape, &a, &b).await;
    check::<Csc<T>>(rig, &OPS, shape, &a, &b).await;
}

async fn every_type_in_both_formats(rig: Rig) {
    check_type::<f16>(&rig).await;
    check_type::<bf16>(&rig).await;
    check_type::<f32>(&rig).await;
    check_type::<f64>(&rig).await;
    check_type::<i32>(&rig).await;
    check_type::<i64>(&rig).await;
}

async fn steps_at_every_tile_edge(rig: Rig) {
    let rng = &mut rng(2);
    let totals = [256, 768, 3840, 4096].into_iter().flat_map(|edge| edge - 1..=edge + 1);
    for (steps, op) in (0..4).chain(totals).zip(OPS.into_iter().cycle()) {
        // Rows are a third of the steps, so many are empty.
        let (rows, a_len) = (usize::div_ceil(steps, 3), steps / 4);
        let shape = (rows as u32, 3);
        let a = model::random_sorted::<f32>(rng, shape, a_len);
        check::<Csr<_>>(&rig, &[op], shape, &a, &model::random_sorted(rng, shape, steps - rows - a_len)).await;
    }
    check::<Csc<f32>>(&rig, &[Binary::Add], (0, 4), &[], &[]).await;
}

async fn long_lines_and_empty_ones(rig: Rig) {
    let shape = (9000, 9000);
    let line = |col, rows: std::ops::Range<u32>| Vec::from_iter(rows.map(|row| (row, col, f64::from(row) + 0.5)));
    // An odd offset puts an edge in the middle of every pair that can straddle one.
    for (a, b) in [
        (line(0, 0..5000), line(0, 0..5000)),
        (line(4000, 0..5000), line(4000, 1..5001)),
        (line(8999, 4000..9000), line(0, 0..3000)),
        (line(17, 2500..2501), line(17, 0..5000)),
        (line(0, 0..0), line(0, 0..0)),
    ] {
        check::<Csc<_>>(&rig, &[Binary::Sub, Binary::Mul], shape, &a, &b).await;
        check::<Csr<_>>(&rig, &[Binary::Add], shape, &b, &a).await;
    }
}

async fn the_last_index(rig: Rig) {
    let last = u32::MAX - 1;
    let (a, b) = ([(0, last, 6), (1, 1, 4), (1, last, 8)], [(0, 0, 5), (1, last - 1, 3), (1, last, 2)]);
    check::<Csr<i32>>(&rig, &OPS, (2, u32::MAX), &a, &b).await;
}

async fn a_zero_divisor_is_named_by_its_place_in_storage(rig: Rig) {
    let full = |zeros: &[(u32, u32)]| {
        let cells = (0..100).flat_map(|row| (0..50).map(move |col| (row, col)));
        Vec::from_iter(cells.map(|(row, col)| (row, col, i32::from(!zeros.contains(&(row, col))))))
    };
    let (ones, holed, shape) = (full(&[]), full(&[(60, 41), (93, 7)]), (100, 50));
    assert_fault(rig.div(&Csr::of(shape, &ones), &Csr::of(shape, &holed)).await, "div", Fault::DivisionByZero, 3041);
    assert_fault(rig.div(&Csc::of(shape, &ones), &Csc::of(shape, &holed)).await, "div", Fault::DivisionByZero, 793);
    check::<Csc<_>>(&rig, &[Binary::Div], shape, &holed, &ones).await;
}

async fn merges_feed_merges_with_lengths_on_the_device(rig: Rig) {
    let mut graph = Graph::new();
    let [a, b] = ["a", "b"].map(|name| graph.input::<Csr<i64>>(name, Bound::new((5000, 5000), 50_000)));
    let (sum, product) = (graph.add(a, b).unwrap(), graph.mul(a, b).unwrap());
    let difference = graph.sub(sum, product).unwrap();
    let output = graph.output("difference", difference).unwrap();
    let plan = rig.compile(&graph).await.unwrap();

    let rng = &mut rng(3);
    for (shape, len) in [((700, 9), 4000), ((0, 0), 0), ((1, 1), 1), ((3, 4000), 3000)] {
        let [x, y] = [(); 2].map(|()| model::random_sorted::<i64>(rng, shape, len));
        let outputs = plan.run().bind(a, &Csr::of(shape, &x)).bind(b, &Csr::of(shape, &y)).await.unwrap();
        let [sum, product] = [Binary::Add, Binary::Mul].map(|op| model::elementwise(op, &x, &y));
        let expected = (shape, model::elementwise(Binary::Sub, &sum, &product));
        assert!(outputs.get(output).unwrap().fetch().await == expected, "{shape:?}");
    }
}

/// The union's counts, and the intersection's.
async fn counts<M: Format + Compressed>(rig: &Rig, operands: [M; 2]) -> [Vec<u32>; 2] {
    let mut sketch = rig.sketch();
    let [a, b] = operands.map(|operand| sketch.given(&operand, operand.tight_bound()));
    let counts = (sketch.count_union(a, b).unwrap(), sketch.count_intersection(a, b).unwrap());
    <(Vec<_>, Vec<_>)>::from_iter(sketch.eval_pairs(counts).await.unwrap()).into()
}

async fn patterns_of_any_type_are_counted(rig: Rig) {
    let (a, b) = ([(0, 0, true), (1, 0, false), (1, 2, true)], [(1, 0, true), (1, 1, true)]);
    assert_eq!(counts(&rig, [Csc::of((2, 4), &a), Csc::of((2, 4), &b)]).await, [[2, 1, 1, 0], [1, 0, 0, 0]]);
    assert_eq!(counts(&rig, [Csr::of((2, 4), &a), Csr::of((2, 4), &b)]).await, [[1, 3], [0, 1]]);
    assert_eq!(counts(&rig, [(); 2].map(|()| Csr::<u8>::empty((0, 4)))).await, [[0; 0]; 2]);

    let (rng, shape) = (&mut rng(4), (3000, 4));
    let [a, b] = [(); 2].map(|()| model::random_sorted::<f32>(rng, shape, 4000));
    let expected = [Binary::Add, Binary::Mul].map(|op| {
        let mut counts = vec![0; 3000];
        model::elementwise(op, &a, &b).into_iter().for_each(|entry| counts[entry.0 as usize] += 1);
        counts
    });
    assert_eq!(counts(&rig, [&a, &b].map(|entries| Csc::of((4, 3000), &transposed(entries)))).await, expected);
}

/// Cell c is in A unless c % 3 is 0, and in B unless it is 1, so the results can be written down.
async fn large_operands_of_any_skew(rig: Rig) {
    const CELLS: u32 = 4_500_000;
    let layouts: [fn(u32) -> (u32, u32); 3] = [
        |cell| (cell / 23, cell % 23),
        |cell| (1_000_000, cell),
        |cell| if cell < 3_000_000 { (0, cell) } else { (cell - 2_000_000, 5) },
    ];
    for place in layouts {
        let matrix = |value: &dyn Fn(u32) -> Option<i32>| {
            let entry = |cell| Some((place(cell).0, place(cell).1, value(cell)?));
            Csr::of((2_600_000, CELLS), &Vec::from_iter((0..CELLS).filter_map(entry)))
        };
        let a = matrix(&|cell| (cell % 3 != 0).then_some(cell as i32));
        let b = matrix(&|cell| (cell % 3 != 1).then_some(2));
        let sum = matrix(&|cell| Some([2, cell as i32, cell as i32 + 2][cell as usize % 3]));
        let product = matrix(&|cell| (cell % 3 == 2).then_some(2 * cell as i32));
        for (op, expected) in [(Binary::Add, sum), (Binary::Mul, product)] {
            let merged = rig.elementwise(&a, &b, op).await.unwrap().to_host().await.unwrap();
            assert!(merged.into_vecs() == expected.as_host().unwrap().into_vecs(), "{op:?}");
        }
    }
}
