//! `gradient_sum`: 8 tables, and 16 workers that send 5e4 rows of 64 bf16 values for each.

#[path = "../../../examples/gradient_sum/model.rs"]
mod model;
#[path = "../../../examples/gradient_sum/plan.rs"]
mod plan;

use rayon::prelude::*;
use sparsedag::{Array, Dense};

use self::model::{ID_BITS, WIDTH};
use self::plan::{GradientSum, Limits};
use super::noise;
use crate::common::save::{Folder, checksum};
use crate::session::{Session, time};

const LIMITS: Limits = Limits { tables: 8, workers: 16, ids: 50_000, id_bits: ID_BITS, width: WIDTH as u32 };

pub async fn run(session: &mut Session, id: &str, hot: bool) {
    let sent = model::gradients(LIMITS.tables * LIMITS.workers, LIMITS.ids as usize, hot);
    let expected: Vec<_> = sent.par_chunks(LIMITS.workers).map(model::mean).collect();
    session.save(id, &|folder: &mut Folder| {
        folder.fact("tables", LIMITS.tables as u64);
        folder.fact("workers", LIMITS.workers as u64);
        folder.fact("width", WIDTH as u64);
        folder.fact("id-bits", ID_BITS.into());
        for (table, mean) in expected.iter().enumerate() {
            folder.fact(&format!("{table}.ids"), checksum(&mean.ids));
            folder.fact(&format!("{table}.means"), checksum::<u16>(bytemuck::cast_slice(&mean.values)));
        }
        folder.array("ids", &Vec::from_iter(sent.iter().flat_map(|rows| rows.ids.iter().copied())))
    });

    let (executor, mut gradients) = (&session.executor, Vec::new());
    for rows in sent {
        let (ids, rows) =
            (Array::new(rows.ids).unwrap(), Dense::new(&[LIMITS.ids, LIMITS.width], rows.values).unwrap());
        gradients.push((executor.upload(&ids).await.unwrap(), executor.upload(&rows).await.unwrap()));
    }
    let sum = GradientSum::compile(executor, LIMITS).await.unwrap();
    let outputs = sum.run(&gradients).to_host().await.unwrap();
    for (&(ids, rows), mean) in sum.means.iter().zip(expected) {
        assert!(outputs.host(ids).unwrap().as_slice() == mean.ids);
        assert!(outputs.host(rows).unwrap().as_slice() == mean.values);
    }
    session.record(id, time(|| sum.run(&gradients)).await);
}
