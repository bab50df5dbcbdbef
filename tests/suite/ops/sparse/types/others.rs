//! Matrices of `bool`, narrow integers and 8-bit floats are converted, added and masked too.

use sparsedag::{Coo, Csr, E4M3, Element, Keep, Triplets};

use crate::support::formats::{Format, sketched};
use crate::support::{Rig, triplets};

on_every_backend!(repeats_and_sums_meet_in_every_type);

/// `a` and `b` make `sum`.
async fn check<T: Element>(rig: &Rig, a: T, b: T, sum: T) {
    let (shape, repeated) = ((2, 3), [(1, 2, a), (0, 1, b), (1, 2, b)]);
    let (list, expected) = (triplets(shape, &repeated), (shape, vec![(0, 1, b), (1, 2, sum)]));
    assert_eq!(sketched(rig, [&list], |graph, [m]| graph.to_csr(m)).await, expected);
    assert_eq!(rig.to_csc(&list).await.unwrap().fetch().await, expected);

    let (left, right) = ([(1, 2, a)], [(0, 1, b), (1, 2, b)]);
    let compressed = [&Csr::of(shape, &left), &Csr::of(shape, &right)];
    assert_eq!(sketched(rig, compressed, |graph, [a, b]| graph.add(a, b)).await, expected);
    assert_eq!(rig.add(&Coo::of(shape, &left), &Triplets::of(shape, &right)).await.unwrap().fetch().await, expected);
    assert_eq!(sketched(rig, compressed, |graph, [a, b]| graph.upsert(a, b)).await.1, right);
    assert_eq!(sketched(rig, compressed, |graph, [a, b]| graph.masked(b, a, Keep::Outside)).await.1, right[..1]);
    assert_eq!(
        sketched(rig, [&list, &triplets(shape, &left)], |graph, [a, b]| graph.masked(a, b, Keep::Inside)).await.1,
        [(1, 2, sum)]
    );

    let mut sketch = rig.sketch();
    let matrix = sketch.unsorted(&list);
    let dense = sketch.to_dense(matrix).unwrap();
    assert_eq!(sketch.eval(dense).await.unwrap().as_slice()[5], sum);
}

async fn repeats_and_sums_meet_in_every_type(rig: Rig) {
    check(&rig, true, true, true).await;
    check(&rig, true, false, true).await;
    check(&rig, false, false, false).await;
    check(&rig, 200u8, 100, 44).await;
    check(&rig, -100i8, -100, 56).await;
    check(&rig, 60_000u16, 5, 60_005).await;
    check(&rig, u32::MAX - 9, 4, u32::MAX - 5).await;
    check(&rig, u64::MAX, 2, 1).await;
    let [one_and_a_half, two, sum] = [0x3c, 0x40, 0x46].map(E4M3::from_bits);
    check(&rig, one_and_a_half, two, sum).await;
}
