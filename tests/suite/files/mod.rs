//! The formats other than Matrix Market.

mod edge_columns;
mod edge_lists;
mod edge_names;
#[cfg(feature = "numpy")]
mod npy;
#[cfg(feature = "numpy")]
mod npz;

use std::fmt::Debug;

use sparsedag::io::{Error, ErrorKind};

#[track_caller]
fn assert_refused(outcome: Result<impl Debug, Error>, kind: ErrorKind, cause: &str) {
    let error = outcome.expect_err(cause);
    assert!(error.kind() == kind && error.to_string().contains(cause), "{:?}: {error}\nnot: {cause}", error.kind());
}
