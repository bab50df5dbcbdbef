//! Running one of two bodies.

use sparsedag::{Fault, Pass, Result};

use crate::support::{Rig, assert_fault};

on_every_backend!(
    only_the_body_that_is_taken_runs,
    a_branch_returns_a_vec,
    results_can_repeat_or_be_operands,
    a_loop_can_take_either_body_on_each_pass
);

async fn choose(rig: &Rig, is_long: bool, divisor: i32) -> Result<(Vec<i32>, i32)> {
    let mut sketch = rig.sketch();
    let (array, is_long, divisor) = (sketch.array(&[4, 6]), sketch.scalar(is_long), sketch.scalar(divisor));
    let (chosen, mark) =
        sketch.branch(is_long, |body| Ok((body.concat(array, array)?, 1)), |_| Ok((array / divisor, divisor)))?;
    let (chosen, mark, outputs) = (sketch.deliver(chosen), sketch.deliver(mark), sketch.run().await?);
    Ok((outputs.host(chosen)?.into_vec(), outputs.scalar(mark)?))
}

async fn only_the_body_that_is_taken_runs(rig: Rig) {
    assert_eq!(choose(&rig, true, 0).await.unwrap(), (vec![4, 6, 4, 6], 1));
    assert_eq!(choose(&rig, false, 2).await.unwrap(), (vec![2, 3], 2));
    let failed = choose(&rig, false, 0).await;
    assert_eq!(failed.as_ref().unwrap_err().pass(), None);
    assert_fault(failed, "branch#3/eval", Fault::DivisionByZero, 0);
}

async fn a_branch_returns_a_vec(rig: Rig) {
    for (doubles, expected) in [(true, [6, 9, 1]), (false, [4, 5, 6])] {
        let mut sketch = rig.sketch();
        let (x, doubles) = (sketch.scalar(3), sketch.scalar(doubles));
        let chosen = sketch.branch(doubles, |_| Ok((vec![2 * x, 3 * x], 1)), |_| Ok((vec![x + 1, x + 2], x + 3)));
        let (pair, last) = chosen.unwrap();
        let results = [pair[0], pair[1], last].map(|node| sketch.deliver(node));
        let outputs = sketch.run().await.unwrap();
        assert_eq!(results.map(|result| outputs.scalar(result).unwrap()), expected);

        let uneven = sketch.branch(doubles, |_| Ok((vec![x], vec![x, x])), |_| Ok((vec![x, x], vec![x]))).unwrap_err();
        assert!(uneven.to_string().ends_with("a `Vec` of 2 values in place of 1"), "{uneven}");
    }
}

async fn results_can_repeat_or_be_operands(rig: Rig) {
    for (takes_first, expected) in
        [(true, [vec![2, 4], vec![2, 4], vec![3, 5]]), (false, [vec![1, 2], vec![1, 2, 1, 2], vec![1]])]
    {
        let mut sketch = rig.sketch();
        let (x, takes_first) = (sketch.array(&[1, 2]), sketch.scalar(takes_first));
        let chosen = sketch.branch(
            takes_first,
            |body| body.eval(2 * x).and_then(|twice| Ok(vec![twice, twice, body.eval(twice + 1)?])),
            |body| body.concat(x, x).and_then(|both| Ok(vec![x.into(), both, body.truncate(both, 1)?])),
        );
        let results = Vec::from_iter(chosen.unwrap().into_iter().map(|node| sketch.deliver(node)));
        let outputs = sketch.run().await.unwrap();
        assert_eq!(
            Vec::from_iter(results.into_iter().map(|result| outputs.host(result).unwrap().into_vec())),
            expected
        );
    }
}

async fn a_loop_can_take_either_body_on_each_pass(rig: Rig) {
    let mut sketch = rig.sketch();
    let start = sketch.scalar(27u64);
    let collatz = sketch.repeat(start, 1000, |body, x| {
        let next = body.branch((x % 2).eq(0), |_| Ok(x / 2), |_| Ok(3 * x + 1))?;
        Ok(Pass::new(next).until(next.eq(1)))
    });
    assert_eq!(sketch.eval(collatz.unwrap().passes).await.unwrap().get(), 111);
}
