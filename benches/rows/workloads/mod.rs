//! The whole workloads of the examples, with their plans, at full size and on resident inputs.
//!
//! The largest arrays are not saved: `benches/peers/pytorch_workloads.py` makes them again from the same noise.

mod adagrad;
mod fem;
mod gradient;
mod graph_prep;
#[path = "../../../examples/common/noise.rs"]
mod noise;
mod streaming;

use crate::common::save::{Folder, checksum};
use crate::session::Session;

pub async fn run(session: &mut Session) {
    for (id, hot) in [("workload-gradient", false), ("workload-gradient-hot", true)] {
        if session.wants(id) {
            gradient::run(session, id, hot).await;
        }
    }
    if session.wants(adagrad::ID) {
        adagrad::run(session).await;
    }
    if session.wants(streaming::ID) {
        streaming::run(session).await;
    }
    if session.wants(graph_prep::ID) {
        graph_prep::run(session).await;
    }
    if session.wants(fem::ID) {
        fem::run(session).await;
    }
    session.executor.trim().await;
}

/// Saves a list of edges as three arrays.
fn save_edges(folder: &Folder, name: &str, edges: &[(u32, u32, f32)]) -> std::io::Result<()> {
    let (rows, cols, values): (Vec<_>, Vec<_>, Vec<_>) = edges.iter().copied().collect();
    folder.array(&format!("{name}.rows"), &rows)?;
    folder.array(&format!("{name}.cols"), &cols)?;
    folder.array(&format!("{name}.values"), &values)
}

/// Saves the checksums of a checked result's two index arrays.
fn save_positions(folder: &mut Folder, name: &str, lines: &[u32], cols: &[u32]) {
    folder.fact(&format!("{name}.lines"), checksum(lines));
    folder.fact(&format!("{name}.cols"), checksum(cols));
}
