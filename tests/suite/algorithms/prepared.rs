//! A prepared matrix gives the bits of the plain one, wherever it was made and whatever reads it.

use rand::Rng;
use sparsedag::algorithms::{PageRank, SolverSettings, conjugate_gradient, pagerank, pagerank_of_transpose};
use sparsedag::{
    Array, Backend, Bound, Csr, Executor, Expr, Fault, Graph, Host, Input, Matrix, Node, Op, Pass, Prepared, Real,
    Result, Semiring,
};

use crate::support::networks::Network;
use crate::support::{Rig, assert_fault, csr, rng};

on_every_backend!(small_matrices_keep_their_bits, solvers_and_ranks_take_a_prepared_matrix, misuse_is_refused);
on_the_gpu!(sliced_matrices_keep_their_bits, large_graphs_are_prepared_for_their_ranks);

/// Rows of every length up to 70, some empty, and a few of two and three levels of the order of sums. It has enough
/// entries, in scattered columns, to be sliced.
fn scattered(order: u32) -> Csr<f64> {
    let rng = &mut rng(3);
    let (mut offsets, mut cols) = (vec![0], Vec::new());
    for row in 0..order {
        let len = [0, 1025, 40_000, 1024].get(row as usize % 30_000).copied().unwrap_or(row % 71).min(order / 3);
        let mut col = rng.random_range(0..3);
        for left in (1..=len).rev() {
            cols.push(col);
            col += 2 + (rng.random::<f64>().powi(3) * f64::from((order - 1 - col) / left - 2)) as u32;
        }
        offsets.push(cols.len() as u32);
    }
    let values = cols.iter().map(|_| rng.random_range(-1.0..1.0)).collect();
    Csr::new((order, order), offsets, cols, values).unwrap()
}

/// Products of every kind that a prepared matrix takes part in, as one array.
fn products<T: Real, M: Matrix<Element = T, Of<T> = M>>(graph: &mut Graph, matrix: Node<M>) -> Result<Node<Array<T>>> {
    let x = graph.eval((matrix.each_col().cast::<f64>() * 0.37).sin().round_to::<T>())?;
    let plain = graph.spmv(matrix, x)?;
    let uniform = graph.with_values(matrix, Expr::new(0.3).round_to::<T>())?;
    let revalued = graph.with_values(matrix, matrix.values() * matrix.cols().cast::<T>())?;
    let widened = graph.by_rows::<f64, _>(matrix)?;
    let carried =
        graph.repeat((revalued, x), 2, |body, (matrix, x)| Ok(Pass::new((matrix, body.spmv(matrix, x)?.tanh()))))?;
    let wide_product = graph.spmv(widened, x.cast::<f64>())?;
    let others =
        [graph.spmv(uniform, x)?, carried.state.1, graph.eval(wide_product.round_to::<T>() - x * plain.dot(x))?];
    others.into_iter().try_fold(plain, |all, other| graph.concat(all, other))
}

async fn products_of<T: Real, M: Matrix<Element = T, Of<T> = M>>(
    executor: &Executor,
    matrix: &M,
    bound: Bound,
) -> Host<Array<T>> {
    let mut graph = Graph::new();
    let input = graph.input::<M>("matrix", bound);
    let all = products(&mut graph, input.into()).and_then(|all| graph.host_output("all", all)).unwrap();
    executor.compile(&graph).await.unwrap().run().bind(input, matrix).await.unwrap().host(all).unwrap()
}

async fn check<T: Real>(rig: &Rig, matrix: &Csr<f64>, others: &[&Executor]) {
    let ((rows, cols), len) = (matrix.shape(), matrix.len());
    let bound = Bound::new((rows + 5, cols + 5), len + len / 3);
    let mut graph = Graph::new();
    let input = graph.input::<Csr<f64>>("matrix", bound);
    let narrow = graph.by_rows::<T, _>(input).unwrap();
    // Its length is counted, so the host cannot know the layout.
    let whole = graph.filter(narrow, narrow.cols().lt(cols)).unwrap();
    let prepared = graph.prepare(whole).unwrap();
    let at_once = products(&mut graph, prepared).and_then(|all| graph.host_output("at once", all)).unwrap();
    let undone = graph.to_csr(prepared).and_then(|undone| graph.host_output("undone", undone)).unwrap();
    let (narrow, prepared) =
        (graph.host_output("narrow", narrow).unwrap(), graph.output("prepared", prepared).unwrap());
    let outputs = rig.compile(&graph).await.unwrap().run().bind(input, matrix).await.unwrap();

    let (narrow, prepared) = (outputs.host(narrow).unwrap(), outputs.get(prepared).unwrap());
    let (expected, downloaded) = (products_of(rig, &*narrow, bound).await, prepared.to_host().await.unwrap());
    assert!(outputs.host(at_once).unwrap() == expected && products_of(rig, &prepared, bound).await == expected);
    assert!(outputs.host(undone).unwrap() == narrow && downloaded.to_csr() == narrow);
    for executor in others {
        assert!(products_of(executor, &*downloaded, bound).await == expected);
    }
}

async fn small_matrices_keep_their_bits(rig: Rig) {
    for matrix in [Csr::empty((0, 0)), Csr::empty((3, 3)), scattered(20), scattered(300)] {
        check::<f32>(&rig, &matrix, &[&rig]).await;
        check::<f64>(&rig, &matrix, &[]).await;
    }
}

async fn sliced_matrices_keep_their_bits(rig: Rig) {
    let (matrix, cpu) = (scattered(130_000), Executor::builder().backend(Backend::Cpu).build().unwrap());
    check::<f32>(&rig, &matrix, &[&rig, &cpu]).await;
    check::<f64>(&rig, &matrix, &[]).await;

    let from_cpu = cpu.call(&matrix, |graph, matrix| graph.prepare(matrix)).await.unwrap();
    assert!(products_of(&rig, &from_cpu, matrix.bound()).await == products_of(&rig, &matrix, matrix.bound()).await);

    let fresh = rig.builder.clone().build().unwrap();
    let resident = fresh.upload(&matrix).await.unwrap();
    fresh.trim().await;
    let plain_bytes = fresh.stats().device_bytes;
    let prepared = fresh.call(&resident, |graph, matrix| graph.prepare(matrix)).await.unwrap();
    fresh.trim().await;
    assert!(prepared.is_sliced() && 10 * (fresh.stats().device_bytes - plain_bytes) <= 13 * plain_bytes);
}

/// Asserts that two ways to use a matrix give the same.
async fn assert_alike(
    rig: &Rig,
    matrix: &Csr<f64>,
    build: impl FnOnce(&mut Graph, Input<Csr<f64>>, Node<Prepared<f64>>) -> Result<[Node<Array<f64>>; 2]>,
) {
    let mut sketch = rig.sketch();
    let plain = sketch.given(matrix, matrix.bound());
    let prepared = sketch.prepare(plain).unwrap();
    let results = build(&mut sketch, plain, prepared).unwrap().map(|result| sketch.deliver(result));
    let outputs = sketch.run().await.unwrap();
    assert!(outputs.host(results[0]).unwrap() == outputs.host(results[1]).unwrap());
}

async fn solvers_and_ranks_take_a_prepared_matrix(rig: Rig) {
    let bands = (0..50u32).flat_map(|row| {
        (row.max(1) - 1..50.min(row + 2)).map(move |col| (row, col, if row == col { 3. + f64::from(row) } else { -1. }))
    });
    let definite = csr((50, 50), &Vec::from_iter(bands));
    for jacobi in [false, true] {
        assert_alike(&rig, &definite, |graph, plain, prepared| {
            let (b, settings) = (plain.each_row().fill(1.), SolverSettings::new().jacobi(jacobi));
            Ok([
                conjugate_gradient(graph, plain, &b, settings.clone())?.state,
                conjugate_gradient(graph, prepared, &b, settings)?.state,
            ])
        })
        .await;
    }
    let incoming = Network::of_every_shape(200).swap_remove(6).matrix(f64::from);
    for weighted in [false, true] {
        assert_alike(&rig, &incoming, |graph, plain, prepared| {
            let (edges, settings) = (graph.transpose(plain)?, PageRank::new().weighted(weighted));
            Ok([
                pagerank(graph, edges, settings.clone())?.state,
                pagerank_of_transpose(graph, prepared, settings)?.state,
            ])
        })
        .await;
    }
    assert_alike(&rig, &incoming, |graph, plain, prepared| {
        let (x, undone) = (plain.each_col().cast::<f64>(), graph.to_coo(prepared)?);
        Ok([graph.spmv_over(plain, &x, Semiring::MinPlus)?, graph.spmv_over(undone, &x, Semiring::MinPlus)?])
    })
    .await;
}

async fn large_graphs_are_prepared_for_their_ranks(rig: Rig) {
    let (edges, cpu) = (scattered(130_000).transposed(), Executor::builder().backend(Backend::Cpu).build().unwrap());
    for weighted in [false, true] {
        let mut graph = Graph::new();
        let input = graph.input("edges", edges.bound());
        let positive = graph.with_values(input, input.values().abs()).unwrap();
        let ranks = pagerank::<f32>(&mut graph, positive, PageRank::new().weighted(weighted).most_passes(4)).unwrap();
        let ranks = graph.host_output("ranks", ranks.state).unwrap();
        let mut found = Vec::new();
        for executor in [&*rig, &cpu] {
            found.push(
                executor.compile(&graph).await.unwrap().run().bind(input, &edges).await.unwrap().host(ranks).unwrap(),
            );
        }
        assert!(graph.pays_to_prepare(input) && found[0] == found[1]);
    }
}

async fn misuse_is_refused(rig: Rig) {
    let (mut sketch, matrix) = (rig.sketch(), csr((2, 2), &[(0, 0, 1f32), (1, 1, 2.)]));
    let (plain, rows) = (sketch.given(&matrix, matrix.bound()), sketch.array(&[0u32]));
    let prepared = sketch.prepare(plain).unwrap();
    let refusal = |result: Result<()>, reason: &str| {
        assert!(result.as_ref().unwrap_err().to_string().contains(reason), "{result:?}")
    };
    refusal(sketch.with_values(prepared, 1u32).map(drop), "f32 or f64");
    let counted = sketch.select_rows(plain, rows).unwrap();
    refusal(sketch.prepare(counted).map(drop), "with_shape");

    let mut dag = sketch.dag().clone();
    let pruned = dag.add_node(Op::prune(0.));
    dag.add_edge(prepared.index(), pruned, sparsedag::Edge::new(0, 0));
    refusal(Graph::from_dag(dag).map(drop), "Prepared<f32>");

    let too_few =
        sketch.with_values(prepared, rows.cast::<f32>()).and_then(|revalued| sketch.to_csr(revalued)).unwrap();
    assert_fault(sketch.eval(too_few).await, "with_values", Fault::Unmatched, 1);
}
