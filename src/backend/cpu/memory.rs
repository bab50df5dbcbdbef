//! How much memory the CPU backend can have. Rust aborts when an allocation fails, so runs are refused beforehand.

use sysinfo::System;

use crate::error::{Error, Memory, Result};

/// `check_room` costs two system calls, so smaller runs skip it.
const LEAST_PROBED_BYTES: usize = 64 << 20;

/// What the machine has available, within any limit of the container. It is `None` where the system does not say.
pub(crate) fn free_bytes() -> Option<usize> {
    let mut system = System::new();
    system.refresh_memory();
    // A container's page cache is given up on demand, so only its anonymous memory counts as used.
    let in_container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    let free = system.available_memory().min(in_container);
    (free > 0).then(|| free.try_into().unwrap_or(usize::MAX))
}

/// Asks the allocator, which also knows of limits that the budget does not, such as `ulimit -v`.
pub(super) fn check_room(needed: usize) -> Result<()> {
    // Without `black_box` the optimiser may drop the allocation, and assume that it succeeded.
    if needed >= LEAST_PROBED_BYTES && std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(needed).is_err() {
        return Err(Error::OutOfMemory { memory: Memory::Device, needed, available: 0 });
    }
    Ok(())
}
