//! What it costs that each run of a plan has other sizes than the last.

use rayon::prelude::*;
use sparsedag::{Binary, Bound, Executor};

use crate::common::reference;
use crate::common::workloads::{Operands, mixed_sizes};
use crate::merges::{Merger, bound, sorted, upload};
use crate::session::{Session, Timing, check, time};

const PAIRS: usize = 61;

pub async fn run(session: &mut Session) {
    if session.wants("add-new-sizes-1e5") {
        let mixed: Vec<_> = mixed_sizes(PAIRS, 80_000, 120_000).into_par_iter().map(Operands::uniform).collect();
        let roomy = bound(mixed.iter().max_by_key(|work| work.order).unwrap());
        let mixed = add_in_turn(&session.executor, roomy, &mixed).await;
        // Each pair has memory of its own here too, so that the cache helps both alike.
        let equal = add_in_turn(&session.executor, roomy, &vec![Operands::uniform(100_000); PAIRS]).await;
        session.record_ratio("add-new-sizes-1e5", [("mixed", mixed), ("equal", equal)]);
    }
}

/// The mean time for an add, when one plan serves the resident pairs in turn.
async fn add_in_turn(executor: &Executor, bound: Bound, works: &[Operands]) -> Timing {
    let merger = Merger::new(executor, Binary::Add, bound).await;
    let sums: Vec<_> = works.par_iter().map(reference::add).collect();
    let mut pairs = Vec::new();
    for (work, sum) in works.iter().zip(&sums) {
        let operands = upload(executor, sorted(work)).await;
        check(&merger.merge(&operands).await.unwrap().to_host().await.unwrap(), sum);
        pairs.push(operands);
    }
    let add_all = || async {
        for operands in &pairs {
            merger.merge(operands).await?;
        }
        Ok(())
    };
    time(add_all).await.over(pairs.len() as f64)
}
