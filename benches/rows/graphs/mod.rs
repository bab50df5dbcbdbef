//! Selections, products and whole algorithms, mostly on graphs with skewed degrees.

mod live;
mod loops;
mod model;
mod prepared;
mod products;
mod searches;
mod selections;
mod solves;

use std::sync::LazyLock;

use crate::common::workloads::{Grid, System};
use crate::session::Session;

pub static RMAT20: LazyLock<System> = LazyLock::new(|| System::rmat(20));
static GRID128: LazyLock<Grid> = LazyLock::new(|| Grid::new(128));

pub async fn run(session: &mut Session) {
    selections::run(session).await;
    products::run(session).await;
    loops::run(session).await;
    solves::run(session).await;
    searches::run(session).await;
    prepared::run(session).await;
    live::run(session).await;
}

/// Saved once for the peers of all its rows, which find it beside the row's own workload.
fn rmat20(session: &Session) -> &'static System {
    session.save("rmat20", &*RMAT20);
    &RMAT20
}

/// As [`rmat20`].
fn grid128(session: &Session) -> &'static Grid {
    session.save("grid", &*GRID128);
    &GRID128
}
