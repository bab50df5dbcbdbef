//! scan, and its total as a length.

use rand::Rng;
use sparsedag::{Scan, Summable};

use crate::support::model::Signs;
use crate::support::{Rig, assert_same, edge_sizes, rng};

on_every_backend!(sums_wrap_at_every_tile_edge, a_total_can_be_a_length);
on_the_gpu!(large_sums);

async fn check<T: Summable<Sum: Signs + Default>>(rig: &Rig, terms: &[T], scan: Scan, add: fn(T::Sum, T) -> T::Sum) {
    let mut sketch = rig.sketch();
    let input = sketch.array(terms);
    let (sums, total) = sketch.scan(input, scan).unwrap();
    let (sums, total) = (sketch.output("sums", sums).unwrap(), sketch.output("total", total).unwrap());
    let outputs = sketch.run().await.unwrap();

    let mut running = vec![T::Sum::default()];
    terms.iter().for_each(|&term| running.push(add(running[running.len() - 1], term)));
    let expected = if scan == Scan::Inclusive { &running[1..] } else { &running[..terms.len()] };
    assert_same(outputs.host(sums).unwrap().as_slice(), expected, (T::DTYPE, scan));
    assert_eq!(outputs.host(total).unwrap().get(), running[terms.len()]);
}

async fn check_types(rig: &Rig, len: usize, scan: Scan) {
    let rng = &mut rng(len as u64);
    let words = Vec::from_iter((0..len).map(|_| rng.random::<i64>()));
    check(rig, &words, scan, i64::wrapping_add).await;
    check(rig, &Vec::from_iter(words.iter().map(|&word| word as u32)), scan, u32::wrapping_add).await;
    check(rig, &Vec::from_iter(words.iter().map(|&word| word < 0)), scan, |sum, flag| sum + u32::from(flag)).await;
}

async fn sums_wrap_at_every_tile_edge(rig: Rig) {
    for (len, scan) in
        edge_sizes().into_iter().chain([70_001]).zip([Scan::Exclusive, Scan::Inclusive].into_iter().cycle())
    {
        check_types(&rig, len, scan).await;
    }
    check(&rig, &[3, -5, 1], Scan::Inclusive, i32::wrapping_add).await;
    check(&rig, &[u64::MAX, 2], Scan::Exclusive, u64::wrapping_add).await;
}

async fn a_total_can_be_a_length(rig: Rig) {
    for (flags, expected) in [(&[true, false, true][..], &[10, 20][..]), (&[false], &[]), (&[true; 9], &[10, 20, 30])] {
        let mut sketch = rig.sketch();
        let (flags, values) = (sketch.array(flags), sketch.array(&[10, 20, 30]));
        let (_, total) = sketch.scan(flags, Scan::Exclusive).unwrap();
        let shortened = sketch.truncate(values, total).unwrap();
        assert_eq!(sketch.eval_array(shortened).await.unwrap(), expected);
    }
}

async fn large_sums(rig: Rig) {
    check_types(&rig, 10_000_000, Scan::Exclusive).await;
}
