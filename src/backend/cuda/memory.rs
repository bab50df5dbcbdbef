//! Caches of device and pinned allocations, so that a run in a steady state asks the driver for none.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUresult};
use parking_lot::Mutex;

use super::Gpu;
use super::driver::check;
use super::symbols::ask;
use crate::abi;
use crate::backend::Caller;
use crate::data::{DeviceMemory, Lease};
use crate::error::{Error, Memory, Result};

/// Rounds up to one of sixteen sizes per power of two: little is wasted, and blocks are still often reused.
pub(super) fn block_size(bytes: usize) -> usize {
    let step = (1 << bytes.max(1).ilog2()) / 16;
    bytes.max(1).next_multiple_of(step.max(abi::ALIGNMENT as usize))
}

pub(super) struct BlockCache {
    gpu: Arc<Gpu>,
    memory: Memory,
    /// The limit on blocks in use plus idle blocks. Admission keeps those in use within it.
    budget: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// For each block size: when a block was last returned, and the idle blocks.
    idle: BTreeMap<usize, (u64, Vec<u64>)>,
    returns: u64,
    idle_bytes: usize,
    allocated_bytes: usize,
}

impl State {
    /// Gives up idle blocks, from the classes that have gone unused longest, until at most `bytes` are idle.
    fn evict_down_to(&mut self, bytes: usize) -> Vec<u64> {
        let mut evicted = Vec::new();
        while self.idle_bytes > bytes {
            let classes = self.idle.iter_mut().filter(|(_, (_, blocks))| !blocks.is_empty());
            let (class, (_, blocks)) = classes.min_by_key(|(_, (used, _))| *used).expect("some bytes are idle");
            evicted.extend(blocks.pop());
            self.idle_bytes -= class;
            self.allocated_bytes -= class;
        }
        evicted
    }
}

impl BlockCache {
    pub fn new(gpu: Arc<Gpu>, memory: Memory, budget: usize) -> Arc<Self> {
        Arc::new(Self { gpu, memory, budget, state: Mutex::default() })
    }

    pub fn cached_bytes(&self) -> usize {
        self.state.lock().idle_bytes
    }

    /// A block of at least `bytes`. An async worker gets `None` unless one is cached, since allocating may block.
    pub fn take(self: &Arc<Self>, bytes: usize, caller: Caller) -> Result<Option<Block>> {
        let bytes = block_size(bytes);
        let block = |address| Block { cache: self.clone(), address, bytes, lease: None };
        let mut state = self.state.lock();
        if let Some(address) = state.idle.get_mut(&bytes).and_then(|(_, blocks)| blocks.pop()) {
            state.idle_bytes -= bytes;
            return Ok(Some(block(address)));
        }
        if caller == Caller::AsyncWorker {
            return Ok(None);
        }
        state.allocated_bytes += bytes;
        let room = self.budget.saturating_sub(state.allocated_bytes - state.idle_bytes);
        let evicted = state.evict_down_to(room.min(self.budget / 4));
        drop(state);
        drop(self.evicted(evicted));

        // Another process may have taken memory that the budget counted on.
        let address = self.allocate(bytes).or_else(|_| {
            self.gpu.free_discarded();
            self.trim();
            self.allocate(bytes)
        });
        address.inspect_err(|_| self.state.lock().allocated_bytes -= bytes).map(|address| Some(block(address)))
    }

    pub fn trim(&self) {
        let evicted = self.state.lock().evict_down_to(0);
        drop(self.evicted(evicted));
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        let (mut device, mut host) = (0, null_mut());
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: the driver writes only to the locals above.
        let answer = unsafe {
            match self.memory {
                Memory::Device => ask!(cuMemAlloc_v2(&mut device, bytes)),
                Memory::Pinned => ask!(cuMemHostAlloc(&mut host, bytes, flags)),
            }
        };
        if answer == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            let available = if self.memory == Memory::Device { self.gpu.free_bytes()? } else { 0 };
            return Err(Error::OutOfMemory { memory: self.memory, needed: bytes, available });
        }
        check("allocating", answer)?;
        // With unified addressing, pinned memory has one address for the host and the device.
        Ok(device | host.expose_provenance() as u64)
    }

    fn evicted(&self, addresses: Vec<u64>) -> Option<Evicted> {
        (!addresses.is_empty()).then(|| Evicted { gpu: self.gpu.clone(), memory: self.memory, addresses })
    }
}

impl Drop for BlockCache {
    fn drop(&mut self) {
        let evicted = self.state.get_mut().evict_down_to(0);
        self.evicted(evicted).into_iter().for_each(|evicted| self.gpu.discard(evicted));
    }
}

/// Idle blocks that have left their cache. Dropping it frees them, which waits for the device.
struct Evicted {
    gpu: Arc<Gpu>,
    memory: Memory,
    addresses: Vec<u64>,
}

impl Drop for Evicted {
    fn drop(&mut self) {
        let _paused = self.gpu.traffic.pause_loops();
        // These calls fail only after a fault, when the memory is lost with the context anyway.
        let _current = self.gpu.enter();
        let mut rested = Instant::now();
        for &address in &self.addresses {
            // The driver's lock is not fair, so a launch could otherwise wait for the whole series.
            if rested.elapsed() > Duration::from_millis(1) {
                std::thread::sleep(Duration::from_micros(200));
                rested = Instant::now();
            }
            // SAFETY: `allocate` made it, and a block is idle only once the device has finished with it.
            unsafe {
                match self.memory {
                    Memory::Device => ask!(cuMemFree_v2(address)),
                    Memory::Pinned => ask!(cuMemFreeHost(std::ptr::with_exposed_provenance_mut(address as usize))),
                }
            };
        }
    }
}

/// An allocation, which goes back to its cache when dropped. The device must have finished with it by then.
pub(super) struct Block {
    cache: Arc<BlockCache>,
    pub address: u64,
    pub bytes: usize,
    lease: Option<Lease>,
}

impl Block {
    /// Takes this block's share out of `lease`, for as long as the block lasts.
    pub fn charge_to(&mut self, lease: &mut Lease) {
        self.lease = Some(lease.split(self.bytes));
    }

    /// A pinned block, as the host sees it.
    pub fn host_pointer(&self) -> *mut u8 {
        assert_eq!(self.cache.memory, Memory::Pinned, "the host cannot read device memory");
        std::ptr::with_exposed_provenance_mut(self.address as usize)
    }
}

impl DeviceMemory for Block {
    fn address(&self) -> u64 {
        self.address
    }

    fn own_bytes(&self) -> Option<usize> {
        Some(self.bytes)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let state = &mut *self.cache.state.lock();
        state.returns += 1;
        state.idle_bytes += self.bytes;
        let (used, blocks) = state.idle.entry(self.bytes).or_default();
        *used = state.returns;
        blocks.push(self.address);
    }
}

#[cfg(test)]
mod tests {
    use super::block_size;

    #[test]
    fn a_class_holds_its_size_and_wastes_at_most_a_sixteenth() {
        for bytes in (0..45).flat_map(|bits| [(1usize << bits) - 1, 1 << bits, (1 << bits) + 1, 3 << bits]) {
            let class = block_size(bytes);
            assert!(class >= bytes && class <= bytes + (bytes / 16).max(256), "{bytes} went to {class}");
            assert_eq!(block_size(class), class);
        }
    }
}
