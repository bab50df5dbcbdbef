//! Merges in which a small operand searches a large one.

use sparsedag::{Binary, Coo, Csc, Csr, Fault, Keep, Sparse};

use crate::support::formats::Format;
use crate::support::model::{self, Entries, Sample};
use crate::support::{Rig, assert_fault, assert_same, coo, rng};

on_every_backend!(either_operand_may_be_the_small_one, a_small_mask_leads_any_merge, a_zero_divisor_keeps_its_place);

const SHAPE: (u32, u32) = (300, 400);

/// A large operand, and a small one that has its first and last positions, and shares about half of the rest.
fn operands<T: Sample>(small_len: usize) -> [Entries<T>; 2] {
    let rng = &mut rng(small_len as u64);
    let (large, mut small) = (model::random_sorted(rng, SHAPE, 60_000), model::random_sorted(rng, SHAPE, small_len));
    if small_len > 2 {
        small.extend([large[0], large[large.len() - 1]]);
    }
    [large, model::coalesce(&small, sparsedag::Reduce::Last)]
}

async fn check<M: Format + Sparse<Sorted = M, Element: Sample>>(rig: &Rig, op: Binary, small_len: usize) {
    let [large, small] = operands::<M::Element>(small_len);
    for (a, b) in [(&large, &small), (&small, &large)] {
        let (_, merged) = rig.elementwise(&M::of(SHAPE, a), &M::of(SHAPE, b), op).await.unwrap().fetch().await;
        assert_same(&merged, &model::elementwise(op, a, b), (op, a.len(), b.len()));
    }
}

async fn either_operand_may_be_the_small_one(rig: Rig) {
    for small_len in [0, 1, 62, 63, 400] {
        check::<Coo<f32>>(&rig, Binary::Mul, small_len).await;
        check::<Csr<i64>>(&rig, Binary::Div, small_len).await;
    }
    check::<Csc<sparsedag::half::f16>>(&rig, Binary::Mul, 300).await;
}

async fn a_small_mask_leads_any_merge(rig: Rig) {
    let ([a, mask], [b, _]) = (operands::<f64>(300), operands::<f64>(0));
    let is_in_mask = |entry: &(u32, u32, f64)| mask.iter().any(|kept| (kept.0, kept.1) == (entry.0, entry.1));
    for op in [None, Some(Binary::Sub), Some(Binary::Mul), Some(Binary::Div)] {
        let mut sketch = rig.sketch();
        let [left, right, pattern] = [&a, &b, &mask].map(|entries| sketch.sorted(&coo(SHAPE, entries)));
        let merged = op.map_or(left.into(), |op| sketch.elementwise(left, right, op).unwrap());
        let masked = sketch.masked(merged, pattern, Keep::Inside).unwrap();
        let pruned = sketch.prune(masked, 0.1).unwrap();
        let mut expected = model::prune(op.map_or(a.clone(), |op| model::elementwise(op, &a, &b)), 0.1);
        expected.retain(is_in_mask);
        assert_same(&sketch.eval_entries(pruned).await.unwrap(), &expected, op);
    }

    let mut sketch = rig.sketch();
    let [small, large] = [&mask, &a].map(|entries| sketch.sorted(&coo(SHAPE, entries)));
    let outside = sketch.masked(small, large, Keep::Outside).unwrap();
    let is_absent = |entry: &(u32, u32, f64)| a.binary_search_by_key(&(entry.0, entry.1), |at| (at.0, at.1)).is_err();
    let expected = Vec::from_iter(mask.iter().copied().filter(is_absent));
    assert_same(&sketch.eval_entries(outside).await.unwrap(), &expected, "a complement");
}

async fn a_zero_divisor_keeps_its_place(rig: Rig) {
    let [mut large, _] = operands::<i32>(0);
    let small = [large[5], large[40_000], large[50_000]];
    (large[7].2, large[40_000].2, large[50_000].2) = (0, 0, 0);
    let quotient = rig.elementwise(&coo(SHAPE, &small), &coo(SHAPE, &large), Binary::Div).await;
    assert_fault(quotient, "div", Fault::DivisionByZero, 40_000);
}
