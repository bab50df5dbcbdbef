//! `gradient_sum`'s step: 1e4 rows, with repeats, of a table of 4e6 × 64.

#[path = "../../../examples/gradient_sum/step.rs"]
mod step;

use sparsedag::Expr;

use self::step::Table;
use super::noise::noise;
use crate::common::save::Folder;
use crate::resident::Resident;
use crate::session::{Session, time};

pub const ID: &str = "adagrad-1e4";
const SHAPE: [u32; 2] = [4_000_000, 64];
const ROWS: u32 = 10_000;

pub async fn run(session: &mut Session) {
    let row = |index| ((f64::from(noise(0, index)) / 2f64.powi(32)).powi(3) * f64::from(SHAPE[0])) as u32;
    let rows = Vec::from_iter((0..ROWS as usize).map(row));
    let gradients = Vec::from_iter((0..(ROWS * SHAPE[1]) as usize).map(|index| (noise(1, index) % 255) as f32 - 127.0));
    session.save(ID, &|folder: &mut Folder| {
        folder.fact("order", SHAPE[0].into());
        folder.array("rows", &rows)?;
        folder.array("gradients", &gradients)
    });

    let (table, mut graph) = (Table::zeros(&session.executor, SHAPE).await.unwrap(), Resident::new(&session.executor));
    let inputs = (graph.array(&rows).await, graph.dense(&gradients, SHAPE[1]).await);
    let with_table = table.adagrad(&mut graph, Expr::new(inputs.0), Expr::new(inputs.1)).unwrap();
    let run = graph.runs().await;
    for _ in 0..2 {
        with_table(run()).await.unwrap();
    }
    assert!(table.matches_model(&rows, &gradients, 2).await.unwrap());
    session.record(ID, time(|| with_table(run())).await);
}
