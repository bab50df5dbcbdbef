//! Goodness of fit, for seeded draws.

use std::fmt::Debug;

/// Asserts by Pearson's test that the draws fall in each class with its chance. The limit is five standard deviations
/// out, in Wilson and Hilferty's approximation.
#[track_caller]
pub fn assert_fits(classes: impl IntoIterator<Item = usize>, chances: &[f64], context: impl Debug) {
    let mut counts = vec![0.0; chances.len()];
    classes.into_iter().for_each(|class| counts[class] += 1.0);
    let (draws, total) = (counts.iter().sum::<f64>(), chances.iter().sum::<f64>());
    let (mut statistic, mut freedom) = (0.0, -1.0);
    for (class, (count, chance)) in counts.iter().zip(chances).enumerate() {
        let expected = draws * chance / total;
        if *chance == 0.0 {
            assert_eq!(*count, 0.0, "{context:?}: class {class} is impossible");
        } else {
            (statistic, freedom) = (statistic + (count - expected).powi(2) / expected, freedom + 1.0);
        }
    }
    let spread: f64 = 2.0 / (9.0 * freedom);
    let limit = freedom * (1.0 - spread + 5.0 * spread.sqrt()).powi(3);
    assert!(statistic < limit, "{context:?}: χ² is {statistic}, above {limit}, for {counts:?}");
}
