//! Expressions as the operands of ops.

use sparsedag::{
    Array, Binary, Bound, Csr, Dense, Diagonal, Graph, Reduce, Replacement, Scalar, Scan, Triangle, Unary,
};

use crate::support::Rig;

on_every_backend!(an_expression_gives_what_its_node_does);

async fn an_expression_gives_what_its_node_does(rig: Rig) {
    let keys = Array::new(vec![0u32, 1, 1]).unwrap();
    let values = Array::new(vec![3.0f32, 0.0, -2.0]).unwrap();
    let rows = Dense::new(&[3, 1], vec![1.0f32, 2.0, 4.0]).unwrap();
    let matrix = Csr::new((3, 3), vec![0, 1, 3, 4], vec![0, 0, 1, 2], vec![2.0f32, 1.0, 4.0, 8.0]).unwrap();

    macro_rules! nodes {
        ($graph:ident, $tuple:ident: $($field:tt)*) => { ($($graph.eval(&$tuple.$field)?),*) };
    }
    /// Runs each op on expressions, and again on their nodes.
    macro_rules! check {
        (|$graph:ident, $a:ident, $names:tt| $($op:expr;)*) => {$(
            let both = rig.call((&matrix, &keys, &values, &rows), |$graph, ($a, keys, values, rows)| {
                let arrays = (keys + 1, keys.indices(), values * 2.0, values.ne(0.0), rows + 1.0);
                let scalars = (values.sum(), keys.sum().cast::<u64>(), keys.sum());
                let $names = (&arrays, &scalars);
                _ = ($a, $names);
                let direct = $op;
                let $names = (nodes!($graph, arrays: 0 1 2 3 4), nodes!($graph, scalars: 0 1 2));
                _ = $names;
                Ok((direct, $op))
            });
            let (direct, by_nodes) = both.await.unwrap();
            let direct = direct.to_host().await.unwrap();
            assert!(!direct.as_slice().is_empty(), stringify!($op));
            assert_eq!(direct.as_slice(), by_nodes.to_host().await.unwrap().as_slice(), stringify!($op));
        )*};
    }
    check! { |graph, a, ((keys, places, x, flags, rows), (factor, seed, len))|
        graph.concat(x, x)?;
        graph.truncate(x, len)?;
        graph.compact(x, flags)?;
        graph.mark_unique(keys)?;
        graph.mark_nonzero(x, 0.0)?;
        graph.scan(flags, Scan::Inclusive)?.0;
        graph.sort_pairs(keys, x)?.1;
        graph.reduce_runs(keys, x, Reduce::Sum)?.1;
        graph.merge((keys, x), (places, x), Binary::Add)?.1;
        graph.histogram(keys, 3)?;
        graph.reserve(x, 2)?;
        graph.cast::<f64, _>(x)?;
        graph.scale(rows, factor)?;
        graph.map(x, Unary::Abs)?;
        graph.gather(x, keys)?;
        graph.reduce_by_key(&[(keys, rows)], Reduce::Sum)?.1;
        graph.fill::<Array<f32>>(&[2], factor)?;
        graph.rand::<Array<f32>>(&[2], seed)?;
        graph.arange::<u32>(0, len, 1, 4)?;
        graph.multinomial(rows, seed, 1, Replacement::With)?;
        graph.spmv(a, x)?;
        graph.solve_triangular(a, places, x, Triangle::Lower, Diagonal::Stored)?;
        graph.group_by_level(keys)?.rows;
        graph.scale_rows(a, x)?.values();
        graph.add_scaled(a, a, factor, factor)?.values();
        graph.to_sparse(rows)?.values();
    }
}

#[test]
fn only_an_expression_adds_a_node_and_a_refused_op_leaves_none() {
    let mut graph = Graph::new();
    let x = graph.input::<Array<f32>>("x", Bound::array(4));
    let factor = graph.input::<Scalar<f32>>("factor", Bound::SCALAR);
    graph.scale(x, factor).unwrap();
    graph.output("negated", -x).unwrap();
    graph.mark_nonzero(x * factor, f64::NAN).unwrap_err();
    let names = Vec::from_iter(graph.dag().node_weights().map(|op| op.name()));
    assert_eq!(names, ["x", "factor", "scale", "eval", "negated"]);
}
