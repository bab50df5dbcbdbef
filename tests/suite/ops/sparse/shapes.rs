//! Shapes that come from the run, and the ops that follow them. One plan serves each test's runs, of changing sizes.

use sparsedag::{
    Array, Binary, Bound, Coo, Csc, Csr, Dag, Diagonal, Expr, Fault, Graph, Op, Pass, Replacement, Result, Scalar,
    Triangle, Triplets,
};

use crate::support::formats::{Format, by_row, sketched};
use crate::support::model::{self, Entries};
use crate::support::{Rig, assert_fault, coo, csr, rng};

on_every_backend!(
    a_shape_comes_from_scalars_and_lengths,
    a_shape_comes_from_the_ports_of_an_op,
    an_entry_outside_a_new_shape_fails_the_run,
    a_diagonal_matrix_takes_the_known_shape_that_it_meets,
    a_subgraph_is_scheduled_and_solved,
    a_selection_is_searched_and_partitioned,
    samples_go_dense_and_back,
);

fn array<T: sparsedag::Element>(elements: impl IntoIterator<Item = T>) -> Array<T> {
    Array::new(elements.into_iter().collect()).unwrap()
}

async fn a_shape_comes_from_scalars_and_lengths(rig: Rig) {
    let mut graph = Graph::new();
    let ids = graph.input::<Array<u32>>("ids", Bound::array(9000));
    let n = graph.input::<Scalar<u32>>("n", Bound::SCALAR);
    let one_hot = graph.triplets(ids.indices(), ids, ids, (ids.len(), n)).unwrap();
    let by_row = graph.to_csr(one_hot).unwrap();
    let cropped = graph.resize(by_row, (ids.len() / 2, by_row.col_count())).unwrap();
    let eye = graph.sparse_eye((ids.len() + 1, 2000), 1f32).unwrap();
    let (by_row, cropped) = (graph.output("by row", by_row).unwrap(), graph.output("cropped", cropped).unwrap());
    let eye = graph.output("eye", eye).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    let run = |values: &[u32], width| plan.run().bind(ids, &array(values.to_vec())).bind(n, &Scalar::new(width));

    for (len, width) in [(3, 7), (9000, 5000), (0, 0), (1025, u32::MAX), (40, 1)] {
        let values = Vec::from_iter((0..len).map(|i| i * 7919 % width));
        let entries = Vec::from_iter((0..).zip(&values).map(|(row, &id)| (row, id, id)));
        let outputs = run(&values, width).to_host().await.unwrap();
        assert_eq!(Csr::read(outputs.host(by_row).unwrap()), ((len, width), entries.clone()));
        assert_eq!(Csr::read(outputs.host(cropped).unwrap()), ((len / 2, width), entries[..len as usize / 2].into()));
        let ones = (0..2000.min(len + 1)).map(|i| (i, i, 1.)).collect();
        assert_eq!(Coo::read(outputs.host(eye).unwrap()), ((len + 1, 2000), ones));
    }
    let error = run(&[2, 5, 9], 5).await.unwrap_err().to_string();
    assert!(error.ends_with("entry 1 is out of range: the column is 5, but must be below 5"), "{error}");
}

async fn a_shape_comes_from_the_ports_of_an_op(rig: Rig) {
    let mut dag = Dag::new();
    let [n] = Op::input::<Scalar<u32>>("n", Bound::SCALAR).connect(&mut dag, &[]);
    let [empty] = Op::empty::<f32>((Expr::new(4), Expr::port(0))).connect(&mut dag, &[n]);
    let [] = Op::output("empty").connect(&mut dag, &[empty]);
    let graph = Graph::from_dag(dag).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    for cols in [5, 70_000, 0] {
        let outputs = plan.run().bind(graph.find_input("n").unwrap(), &Scalar::new(cols)).await.unwrap();
        assert_eq!(outputs.get(graph.find_output::<Coo<f32>>("empty").unwrap()).unwrap().shape(), (4, cols));
    }
}

async fn an_entry_outside_a_new_shape_fails_the_run(rig: Rig) {
    async fn check<M: Format<Element = i32>>(rig: &Rig) {
        let entries = vec![(0, 1, 5), (1, 6, 6), (2, 7, 7)];
        let matrix = M::of((9, 9), &entries);
        assert_eq!(
            sketched(rig, [&matrix], |graph, [m]| graph.with_shape(m, (3, 20))).await,
            ((3, 20), entries.clone())
        );
        let reshaped =
            |cols| rig.call((&matrix, &Scalar::new(cols)), |graph, (m, cols)| graph.with_shape(m, (20, cols)));
        assert_eq!(reshaped(8).await.unwrap().fetch().await, ((20, 8), entries));
        let error = reshaped(7).await.err().unwrap().to_string();
        assert!(error.starts_with("node with_shape") && error.ends_with("column is 7, but must be below 7"), "{error}");
    }
    check::<Triplets<i32>>(&rig).await;
    check::<Coo<i32>>(&rig).await;
    check::<Csr<i32>>(&rig).await;
    check::<Csc<i32>>(&rig).await;
}

async fn a_diagonal_matrix_takes_the_known_shape_that_it_meets(rig: Rig) {
    let mut graph = Graph::new();
    let a = graph.input::<Csr<f32>>("a", Bound::new((3000, 3000), 9000));
    let values = graph.input::<Array<f32>>("values", Bound::array(4000));
    let diagonal = graph.diagonal_matrix(values).unwrap();
    // A loop can carry only a known shape.
    let sum = graph.repeat(a, 1, |body, a| body.add(a, diagonal).map(Pass::new)).unwrap().state;
    let (diagonal, sum) = (graph.output("diagonal", diagonal).unwrap(), graph.output("sum", sum).unwrap());
    let plan = rig.compile(&graph).await.unwrap();
    let run = |matrix: &Csr<f32>, len: u32| plan.run().bind(a, matrix).bind(values, &array((0..len).map(|i| i as f32)));

    for order in [17, 3000, 0, 1025] {
        let (shape, entries) = ((order, order), model::random_sorted(&mut rng(1), (order, order), 2 * order as usize));
        let outputs = run(&csr(shape, &entries), order).to_host().await.unwrap();
        let expected = Vec::from_iter((0..order).map(|i| (i, i, i as f32)));
        assert_eq!(
            Csr::read(outputs.host(sum).unwrap()),
            (shape, model::elementwise(Binary::Add, &entries, &expected))
        );
        assert_eq!(Coo::read(outputs.host(diagonal).unwrap()), (shape, expected));
    }
    assert_fault(run(&Csr::empty((3000, 3000)), 2).await, "repeat", Fault::Unmatched, 2);
}

/// Vertex i has a loop of weight 2 unless it is 99, and an edge to i − 1.
fn chain() -> Csr<f64> {
    let edges = (1..3000).map(|i| (i, i - 1, 1.));
    csr((3000, 3000), &by_row((0..3000).filter(|&i| i != 99).map(|i| (i, i, 2.)).chain(edges).collect()))
}

async fn a_subgraph_is_scheduled_and_solved(rig: Rig) {
    let (mut graph, chain) = (Graph::new(), chain());
    let matrix = graph.input::<Csr<f64>>("matrix", chain.bound());
    let is_chosen = graph.input::<Array<bool>>("is chosen", Bound::array(3000));
    let shift = graph.input::<Scalar<u32>>("shift", Bound::SCALAR);
    let vertices = graph.compact(is_chosen.indices(), is_chosen).unwrap();
    let part = graph.subgraph(matrix, vertices).unwrap();
    let levels = graph.levels(part, Triangle::Lower).unwrap();
    let order = graph.group_by_level(levels).unwrap().rows;
    let b = vertices.cast::<f64>();
    let x = graph.solve_triangular(part, order + shift, b, Triangle::Lower, Diagonal::Stored).unwrap();
    let (levels, x) = (graph.output("levels", levels).unwrap(), graph.output("x", x).unwrap());
    let plan = rig.compile(&graph).await.unwrap();
    let run = |chosen: &[u32], by: u32| {
        let flags = array((0..3000).map(|vertex| chosen.contains(&vertex)));
        plan.run().bind(matrix, &chain).bind(is_chosen, &flags).bind(shift, &Scalar::new(by)).to_host()
    };

    for len in [7, 2900, 0, 300] {
        let chosen = Vec::from_iter((100..100 + len).filter(|vertex| vertex % 11 != 0));
        let mut expected = Vec::<(u32, f64)>::new();
        for &vertex in &chosen {
            let before = expected.last().filter(|_| chosen.contains(&(vertex - 1)));
            let (level, known) = before.map_or((0, 0.), |&(level, x)| (level + 1, x));
            expected.push((level, (f64::from(vertex) - known) / 2.));
        }
        let outputs = run(&chosen, 0).await.unwrap();
        let found = (outputs.host(levels).unwrap().into_vec(), outputs.host(x).unwrap().into_vec());
        assert_eq!(found, expected.into_iter().unzip());
    }
    assert_fault(run(&[5, 99], 0).await, "solve_triangular", Fault::MissingPivot, 1);
    assert_fault(run(&[5, 6], 1).await, "solve_triangular", Fault::OutOfRange, 1);
}

async fn a_selection_is_searched_and_partitioned(rig: Rig) {
    let chain = chain();
    let look_up = async |end: u32, row: u32| {
        let found = rig.call((&chain, &Scalar::new(end), &array([0, row])), |graph, (matrix, end, rows)| {
            let selected = graph.select_rows(matrix, Expr::new(1)..Expr::new(end))?;
            let entries = graph.to_coo(selected)?;
            let (_, cuts) = graph.partition(entries, rows.cast::<u64>() * (1 << 32))?;
            Ok((graph.values_at(selected, rows, rows + 1, -1.0)?, graph.diagonal(selected)?, cuts))
        });
        let (values, diagonal, cuts) = found.await?;
        assert_eq!(diagonal.to_host().await?.into_vec(), vec![1.; end as usize - 1]);
        Result::Ok((values.to_host().await?.into_vec(), cuts.to_host().await?.into_vec()))
    };
    assert_eq!(look_up(5, 3).await.unwrap(), (vec![2., 2.], vec![0, 6]));
    assert_eq!(look_up(2000, 98).await.unwrap(), (vec![2., -1.], vec![0, 196]));
    assert_fault(look_up(5, 4).await, "values_at", Fault::OutOfRange, 1);
}

async fn samples_go_dense_and_back(rig: Rig) {
    let entries: Entries<f32> = (0..50).flat_map(|row| [(row, row % 7, 1.), (row, 7 + row % 3, 2.)]).collect();
    let mut graph = Graph::new();
    let matrix = graph.input::<Coo<f32>>("matrix", Bound::new((50, 10), 100));
    let batch = graph.input::<Array<u32>>("batch", Bound::array(5000));
    let (rows, distinct) = (graph.to_csr(matrix).unwrap(), graph.unique(batch).unwrap());
    let drawn = graph.sample_neighbours(rows, distinct, 2, Replacement::Without, 1).unwrap();
    let sparse = graph.to_dense(drawn).and_then(|dense| graph.to_sparse(dense)).unwrap();
    let sparse = graph.output("sparse", sparse).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    for (len, kinds) in [(9, 4), (5000, 50), (0, 0), (17, 17)] {
        let run = plan.run().bind(matrix, &coo((50, 10), &entries)).bind(batch, &array((0..len).map(|i| i % kinds)));
        let found = Coo::read(run.to_host().await.unwrap().host(sparse).unwrap());
        assert_eq!(found, ((kinds, 10), entries[..2 * kinds as usize].into()));
    }
}
