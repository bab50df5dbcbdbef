//! One rank's side of the collectives: its link to the others, and its device.

use std::cell::{Cell, RefCell};

use futures::executor::block_on;
use sparsedag::Executor;

use crate::error::{Error, ErrorKind, Result};
use crate::link::Link;

/// What a rank announces in place of a call when it has finished. No call is described as this.
const LEAVING: &str = "";

pub(crate) struct Rank<'a> {
    pub link: &'a Link,
    pub executor: Executor,
    /// Set once any rank has left. All ranks learn it at once, and none communicates after that.
    broken: RefCell<Option<Error>>,
    numbered: Cell<u64>,
}

impl<'a> Rank<'a> {
    pub fn new(link: &'a Link, executor: Executor) -> Self {
        Self { link, executor, broken: RefCell::default(), numbered: Cell::new(0) }
    }

    /// Checks that every rank is making the call described.
    pub fn begin(&self, call: &str) -> Result<()> {
        if let Some(error) = &*self.broken.borrow() {
            return Err(error.clone());
        }
        let calls = self.link.share(call.as_bytes());
        if let Some(rank) = calls.iter().position(|call| call == LEAVING.as_bytes()) {
            let error = Error::new(ErrorKind::RankLeft, "it has shut down").on(rank);
            return Err(self.broken.borrow_mut().insert(error).clone());
        }
        let Some(rank) = calls.iter().position(|call| *call != calls[0]) else { return Ok(()) };
        let [theirs, first] = [rank, 0].map(|rank| String::from_utf8_lossy(&calls[rank]));
        Err(Error::new(ErrorKind::Mismatch, format_args!("it called {theirs}, but rank 0 called {first}")).on(rank))
    }

    /// Tells any rank that is in a collective that this one will not join it.
    pub fn leave(self) {
        let _ = self.begin(LEAVING);
    }

    /// A number for a new sharded value. All ranks count alike, so they can tell whether they mean the same one.
    pub fn next_number(&self) -> u64 {
        self.numbered.replace(self.numbered.get() + 1)
    }

    /// Does this rank's part of a step, and fails if any rank's part does.
    pub fn locally<T>(&self, work: impl Future<Output = sparsedag::Result<T>>) -> Result<T> {
        self.link.agree(block_on(work).map_err(Error::of_run))
    }
}
