//! `Executor::call`, and its cache of plans.

use std::hash::{Hash, Hasher};

use sparsedag::{Array, Coo, Element, Scalar, Triplets};

use crate::support::Rig;

on_every_backend!(
    a_call_takes_and_gives_tuples,
    plans_are_shared_only_by_equal_closures_and_settings,
    a_graph_that_needs_exact_shapes_gets_them,
    a_cached_plan_refuses_what_a_new_one_does,
);

async fn read<T: Element>(array: Array<T>) -> Vec<T> {
    array.to_host().await.unwrap().into_vec()
}

async fn a_call_takes_and_gives_tuples(rig: Rig) {
    let matrix = Triplets::from_entries((2, 2), [(1, 1, 3.0f32), (0, 1, 4.0), (1, 1, 1.0)]).unwrap();
    let x = Array::new(vec![1.0f32, 2.0]).unwrap();
    let call = rig.call((&matrix, &x, &Scalar::new(0.5f32)), |graph, (matrix, x, factor)| {
        let rows = graph.to_csr(matrix)?;
        let y = graph.spmv(rows, x * factor + 1.0)?;
        Ok((rows, (y, y.sum()), x))
    });
    let (rows, (y, total), same) = call.await.unwrap();
    assert_eq!(rows.to_host().await.unwrap().values(), [4.0, 4.0]);
    assert_eq!(read(y).await, [8.0, 8.0]);
    assert_eq!(total.to_host().await.unwrap().get(), 16.0);
    assert_eq!(read(same).await, [1.0, 2.0]);

    let made = rig.call((), |graph, ()| graph.fill::<Array<u32>>(&[2], 7)).await.unwrap();
    assert_eq!(read(made).await, [7, 7]);
}

/// A setting whose values all have the same hash.
#[derive(Clone, PartialEq, Eq)]
struct Colliding(i32);

impl Hash for Colliding {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

async fn plans_are_shared_only_by_equal_closures_and_settings(rig: Rig) {
    let executor = rig.builder.clone().build().unwrap();
    for len in [2, 3] {
        let x = Array::new(vec![5i32; len]).unwrap();
        assert_eq!(read(executor.call(&x, |_, x| Ok(x + 1)).await.unwrap()).await, vec![6; len]);
        assert_eq!(read(executor.call(&x, |_, x| Ok(x + 2)).await.unwrap()).await, vec![7; len]);
        for factor in [2i32, 3] {
            let scaled = executor.call_with(&x, factor, |_, x, factor| Ok(x * factor));
            assert_eq!(read(scaled.await.unwrap()).await, vec![5 * factor; len]);
        }
        assert_eq!(executor.stats().plans_compiled, 4);
    }
    let x = Array::new(vec![5i32]).unwrap();
    for factor in [2, 3, 2] {
        let scaled = executor.call_with(&x, Colliding(factor), |_, x, factor| Ok(x * factor.0));
        assert_eq!(read(scaled.await.unwrap()).await, [5 * factor]);
    }
}

async fn a_graph_that_needs_exact_shapes_gets_them(rig: Rig) {
    let executor = rig.builder.clone().build().unwrap();
    let matrix = Coo::from_entries((3, 3), [(2, 2, 1.0f32)]).unwrap();
    for _ in 0..2 {
        let sum = executor.call(&matrix, |graph, matrix| {
            let nothing = graph.empty::<f32>((3, 3))?;
            graph.add(matrix, nothing)
        });
        assert_eq!(sum.await.unwrap().to_host().await.unwrap().values(), [1.0]);
    }
    assert_eq!(executor.stats().plans_compiled, 1);
}

async fn a_cached_plan_refuses_what_a_new_one_does(rig: Rig) {
    let executor = rig.builder.clone().build().unwrap();
    let [three, four] = [3, 4].map(|order| Coo::<f32>::empty((order, order)));
    let nine = Coo::empty((9, 9));
    let when_built = executor.add(&three, &nine).await.unwrap_err().to_string();
    assert!(when_built.starts_with("node add#2: shapes 3×3 and 9×9 differ"), "{when_built}");

    executor.add(&three, &three).await.unwrap();
    let when_cached = executor.add(&three, &four).await.unwrap_err().to_string();
    assert!(when_cached.starts_with("node add#2: shapes 3×3 and 4×4 differ"), "{when_cached}");
}
