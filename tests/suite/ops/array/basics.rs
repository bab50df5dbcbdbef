//! The steps around the primitives: keys and back, concat and iota.

use sparsedag::{Cause, Fault};

use crate::support::{Rig, assert_cause, assert_fault, assert_same, edge_sizes, model, rng, triplets};

on_every_backend!(
    keys_order_by_row_then_column_and_turn_back,
    only_sorted_unique_keys_make_a_matrix,
    concat_tags_its_sources_even_at_lengths_known_only_on_the_device,
);

async fn keys_order_by_row_then_column_and_turn_back(rig: Rig) {
    for shape in [(1, 1), (1, 1024), (1025, 1), (77, 1025), (u32::MAX, u32::MAX)] {
        let input = model::random_triplets::<f32>(&mut rng(1), shape, 3000);
        let mut sketch = rig.sketch();
        let matrix = sketch.unsorted(&triplets(shape, &input));
        let keys = sketch.keys(matrix).unwrap();
        let (sorted, _) = sketch.sort_pairs(keys, keys).unwrap();
        let positions = sketch.coordinates(sorted).unwrap();
        let mut expected = Vec::from_iter(input.iter().map(|entry| (entry.0, entry.1)));
        expected.sort_unstable();
        assert_same(&sketch.eval_pairs(positions).await.unwrap(), &expected, shape);
    }
}

async fn only_sorted_unique_keys_make_a_matrix(rig: Rig) {
    let rebuilt = |entries: &[(u32, u32, f32)]| {
        let mut sketch = rig.sketch();
        let matrix = sketch.unsorted(&triplets((3, 3), entries));
        let (keys, values) = (sketch.keys(matrix).unwrap(), sketch.values(matrix).unwrap());
        let matrix = sketch.coo(keys, values).unwrap();
        sketch.eval_entries(matrix)
    };
    assert_eq!(rebuilt(&[(0, 2, 1.), (2, 0, 2.)]).await.unwrap(), [(0, 2, 1.), (2, 0, 2.)]);
    assert_fault(rebuilt(&[(0, 0, 1.), (1, 0, 1.), (0, 2, 1.)]).await, "coo", Fault::Unsorted, 2);
    assert_fault(rebuilt(&[(1, 1, 1.), (1, 1, 1.)]).await, "coo", Fault::Duplicate, 1);
    assert_fault(rebuilt(&[(0, 0, 1.), (0, 3, 1.)]).await, "keys", Fault::OutOfRange, 1);

    let mut sketch = rig.sketch();
    let [a, b] = [(3, 3), (3, 4)].map(|shape| sketch.unsorted(&triplets::<f32>(shape, &[])));
    let [a, b] = [a, b].map(|matrix| sketch.keys(matrix).unwrap());
    assert_cause(sketch.concat(a, b), "concat", Cause::ShapeMismatch((3, 3).into(), (3, 4).into()));
}

async fn concat_tags_its_sources_even_at_lengths_known_only_on_the_device(rig: Rig) {
    for len in edge_sizes().into_iter().filter(|&len| len < 5000) {
        let (a, b) = (Vec::from_iter(0..len as u16), [7u16, 8, 9]);
        let mut sketch = rig.sketch();
        let (whole, half, second) = (sketch.array(&a), sketch.scalar(len as u32 / 2), sketch.array(&b));
        let first = sketch.truncate(whole, half).unwrap();
        let joined = sketch.concat_tagged(first, second).unwrap();
        let expected =
            Vec::from_iter(a[..len / 2].iter().map(|&value| (value, false)).chain(b.map(|value| (value, true))));
        assert_same(&sketch.eval_pairs(joined).await.unwrap(), &expected, len);
    }
}
