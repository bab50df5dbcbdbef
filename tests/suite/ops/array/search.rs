//! `search_sorted`.

use sparsedag::{Fault, Result, SortKey};

use crate::support::numeric::{Naive, any_values};
use crate::support::{Rig, assert_fault, assert_same, rng};

on_every_backend!(a_place_counts_the_lesser_elements, unsorted_elements_fail_the_run);

async fn search<K: SortKey>(rig: &Rig, sorted: &[K], keys: &[K]) -> Result<Vec<u32>> {
    let mut sketch = rig.sketch();
    let (sorted, keys) = (sketch.array(sorted), sketch.array(keys));
    let places = sketch.search_sorted(sorted, keys)?;
    sketch.eval_array(places).await
}

async fn check_type<K: SortKey + Naive>(rig: &Rig) {
    for (sorted_len, len) in [(0, 3), (1, 0), (1, 9), (700, 1500)] {
        let (mut sorted, mut keys) = (any_values::<K>(&mut rng(1), sorted_len), any_values::<K>(&mut rng(2), len));
        keys.extend(sorted.iter().take(len));
        sorted.sort_by(K::order);
        let lesser = |key| sorted.iter().filter(|&element| K::order(element, key).is_lt()).count() as u32;
        assert_same(&search(rig, &sorted, &keys).await.unwrap(), &Vec::from_iter(keys.iter().map(lesser)), K::DTYPE);
    }
}

async fn a_place_counts_the_lesser_elements(rig: Rig) {
    assert_eq!(
        search(&rig, &[5, 1 << 40, 1 << 40, 1u64 << 63], &[1 << 40, 0, u64::MAX, 6]).await,
        Ok(vec![1, 0, 4, 1])
    );
    for_each_numeric!(check_type(&rig): u32, i32, u64, i64);
}

async fn unsorted_elements_fail_the_run(rig: Rig) {
    assert_fault(search(&rig, &[1i64, 4, -2, 9], &[4]).await, "search_sorted", Fault::Unsorted, 2);
}
