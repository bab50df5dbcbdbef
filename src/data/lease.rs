//! Bytes counted against a budget for as long as something holds them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The bytes that all leases on one budget hold.
#[derive(Debug, Default)]
pub(crate) struct Ledger(Arc<AtomicUsize>);

impl Ledger {
    pub fn in_use(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn lease(&self, bytes: usize) -> Lease {
        self.0.fetch_add(bytes, Relaxed);
        Lease { in_use: self.0.clone(), bytes }
    }
}

/// Dropping it gives the bytes back.
#[derive(Debug)]
pub(crate) struct Lease {
    in_use: Arc<AtomicUsize>,
    bytes: usize,
}

impl Lease {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Touches the ledger, which many threads share, only if the size changes.
    pub fn resize(&mut self, bytes: usize) {
        if bytes != self.bytes {
            self.in_use.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
            self.bytes = bytes;
        }
    }

    /// A new lease on the same ledger, if that then stays within `budget`.
    pub fn another(&self, bytes: usize, budget: usize) -> Option<Self> {
        self.in_use.fetch_update(Relaxed, Relaxed, |used| Some(used + bytes).filter(|&sum| sum <= budget)).ok()?;
        Some(Self { in_use: self.in_use.clone(), bytes })
    }

    /// Moves up to `bytes` of this lease into a new one.
    pub fn split(&mut self, bytes: usize) -> Self {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        Self { in_use: self.in_use.clone(), bytes }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.in_use.fetch_sub(self.bytes, Relaxed);
    }
}
