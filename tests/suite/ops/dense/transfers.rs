//! Dense arrays going in and out of runs.

use sparsedag::{Array, Bound, Cause, Dense, Graph};

use crate::support::Rig;

on_every_backend!(one_plan_takes_every_shape_within_its_bound);

async fn one_plan_takes_every_shape_within_its_bound(rig: Rig) {
    let mut graph = Graph::new();
    let input = graph.input::<Dense<u16>>("in", Bound::dense(&[4, 3, 2]).unwrap());
    let output = graph.output("out", input).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    let counting = |shape: &[u32]| Dense::new(shape, (0..shape.iter().product::<u32>() as u16).collect()).unwrap();
    for shape in [[4, 3, 2], [2, 1, 2], [0, 3, 2], [3, 0, 2]] {
        let dense = counting(&shape);
        let result = plan.run().bind(input, &dense).await.unwrap().get(output).unwrap().to_host().await.unwrap();
        assert_eq!((&*result.shape(), result.iter_rows().len()), (&shape[..], shape[0] as usize));
        assert_eq!(result.as_slice(), dense.as_host().unwrap().as_slice());
    }
    for shape in [&[5, 1, 1][..], &[1, 1, 3], &[4, 3]] {
        let dense = counting(shape);
        let refusal = plan.run().bind(input, &dense).await.unwrap_err().to_string();
        assert_eq!(refusal, format!("node in: shape {} does not fit in the bound of 4×3×2", dense.shape()));
    }
}

#[test]
fn a_shape_must_match_the_elements_and_stay_within_the_limits() {
    let refusal = |shape: &[u32]| Dense::new(shape, vec![0u8; 6]).unwrap_err().cause().cloned().unwrap();
    assert!(matches!(refusal(&[2, 2]), Cause::LengthMismatch { expected: 4, found: 6, .. }));
    assert_eq!(refusal(&[]), Cause::Rank(0));
    assert_eq!(refusal(&[1; 8]), Cause::Rank(8));
    assert_eq!(refusal(&[1 << 16, 1 << 16]), Cause::TooLarge(1 << 32));
    assert_eq!(refusal(&[0, 1 << 16, 1 << 16]), Cause::TooLarge(1 << 32));
    assert_eq!(refusal(&[u32::MAX; 7]), Cause::TooLarge(u64::MAX));

    let dense = Dense::from(Array::new(vec![1, 2, 3, 4, 5, 6]).unwrap()).reshaped(&[2, 3]).unwrap();
    assert!(dense.as_host().unwrap().iter_rows().eq([[1, 2, 3], [4, 5, 6]]));
    assert!(dense.reshaped(&[7]).is_err());
    assert_eq!(Array::from(dense).len(), 6);
}
