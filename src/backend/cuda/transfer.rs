//! Copies between ordinary host memory and the device, through pinned blocks.
//!
//! One thread cannot copy as fast as the bus, so copiers take the chunks of a transfer in turn and never wait for each
//! other. A copier has a block of two pieces, and fills or empties one while the bus is busy with the other.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Gpu;
use super::driver::{Event, Stream, call};
use super::memory::Block;
use crate::backend::Threads;
use crate::error::Result;

/// A piece is large enough for the bus to reach its speed, and small enough to stay in a core's cache. All but tiny
/// transfers take blocks of this one size, so the cache has them whatever the mix.
const BLOCK_BYTES: usize = 2 << 20;
pub(super) const LEAST_STAGING_BYTES: usize = 4 << 10;
const MOST_COPIERS: usize = 8;
/// Below this, a chunk's calls to the driver take longer than its copy.
const LEAST_CHUNK_BYTES: usize = 256 << 10;
/// Below this size per copier, waking its thread and contending for the driver's lock cost more than they save.
const LEAST_COPIER_BYTES: usize = 600 << 10;

/// The pinned blocks for a transfer.
#[derive(Clone, Copy, Default)]
pub(super) struct StagingSize {
    pub blocks: usize,
    pub block_bytes: usize,
}

impl StagingSize {
    pub fn of(bytes: usize, pinned_budget: usize) -> Self {
        let wanted = if bytes < LEAST_CHUNK_BYTES {
            (2 * bytes).next_power_of_two().max(LEAST_STAGING_BYTES)
        } else {
            BLOCK_BYTES
        };
        let block_bytes = wanted.min(1 << pinned_budget.ilog2());
        let blocks = (bytes / LEAST_COPIER_BYTES).clamp(1, MOST_COPIERS).min(pinned_budget / block_bytes);
        Self { blocks, block_bytes }
    }

    pub fn bytes(self) -> usize {
        self.blocks * self.block_bytes
    }
}

/// Bytes on the host, and their address on the device.
pub(super) type Upload<'a> = (&'a [u8], u64);
pub(super) type Download<'a> = (&'a mut [u8], u64);

struct Copier {
    block: Block,
    /// Each piece's latest copy over the bus.
    copied: [Event; 2],
}

impl Copier {
    fn piece(&self, turn: usize) -> (*mut u8, &Event) {
        (self.block.host_pointer().wrapping_add(turn % 2 * (self.block.bytes / 2)), &self.copied[turn % 2])
    }

    /// # Safety
    /// As [`Staging::upload`], and each chunk must fit in a piece.
    unsafe fn upload<'a>(&mut self, chunks: impl Iterator<Item = Upload<'a>>, stream: &Stream) -> Result<()> {
        for (turn, (chunk, to)) in chunks.enumerate() {
            let (piece, copied) = self.piece(turn);
            // Record each copy's event one chunk late. The last copy needs none, so a small transfer records none at
            // all.
            if turn > 0 {
                stream.record(self.piece(turn - 1).1)?;
            }
            if turn > 1 {
                copied.synchronize()?;
            }
            // SAFETY: the bus has finished with the piece. The caller vouches for the rest.
            unsafe {
                piece.copy_from_nonoverlapping(chunk.as_ptr(), chunk.len());
                call!(cuMemcpyHtoDAsync_v2(to, piece.cast(), chunk.len(), stream.0))?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// As [`Staging::download`], and each chunk must fit in a piece.
    unsafe fn download<'a>(&mut self, chunks: impl Iterator<Item = Download<'a>>, stream: &Stream) -> Result<()> {
        let mut requested = chunks.enumerate().map(|(turn, (chunk, from))| {
            let (piece, copied) = self.piece(turn);
            // SAFETY: the piece's last chunk has been copied out. The caller vouches for the rest.
            unsafe { call!(cuMemcpyDtoHAsync_v2(piece.cast(), from, chunk.len(), stream.0)) }?;
            stream.record(copied).map(|()| (chunk, piece, copied))
        });
        let mut next = requested.next().transpose()?;
        while let Some((chunk, piece, copied)) = next {
            copied.synchronize()?;
            next = requested.next().transpose()?;
            // SAFETY: the bus has finished writing this much to the piece.
            unsafe { chunk.as_mut_ptr().copy_from_nonoverlapping(piece, chunk.len()) };
        }
        Ok(())
    }
}

/// The copiers of one run, which serve its upload and then its download.
pub(super) struct Staging {
    copiers: Vec<Copier>,
    gpu: Arc<Gpu>,
    threads: Arc<Threads>,
}

impl Staging {
    pub fn new(blocks: impl Iterator<Item = Block>, gpu: Arc<Gpu>, threads: Arc<Threads>) -> Result<Self> {
        let copier = |block| Ok(Copier { block, copied: [Event::new(false)?, Event::new(false)?] });
        Ok(Self { copiers: blocks.map(copier).collect::<Result<_>>()?, gpu, threads })
    }

    pub fn size(&self) -> StagingSize {
        StagingSize { blocks: self.copiers.len(), block_bytes: self.copiers[0].block.bytes }
    }

    /// The size of the equal chunks that an array of `bytes` goes in, within a transfer of `total`.
    fn chunk_bytes(&self, bytes: usize, total: usize) -> usize {
        let most = (total / self.copiers.len()).max(LEAST_CHUNK_BYTES).min(self.copiers[0].block.bytes / 2);
        bytes.div_ceil(bytes.div_ceil(most).max(1)).max(1).next_multiple_of(64)
    }

    /// Shares the chunks among the copiers. The calling thread is one of them, and starts while the others wake.
    fn share<Chunk: Send>(
        &mut self,
        chunks: Vec<Chunk>,
        copy: impl Fn(&mut Copier, &mut dyn Iterator<Item = Chunk>) -> Result<()> + Sync,
    ) -> Result<()> {
        let busy = self.copiers.len().min(chunks.len());
        let (chunks, outcome) = (Mutex::new(chunks.into_iter()), Mutex::new(Ok(())));
        self.threads.for_each(&mut self.copiers[..busy], |copier| {
            let copied =
                self.gpu.enter().and_then(|_current| copy(copier, &mut std::iter::from_fn(|| chunks.lock().next())));
            if copied.is_err() {
                *outcome.lock() = copied;
            }
        });
        outcome.into_inner()
    }

    /// Returns once the last of the copies is queued on `stream`.
    ///
    /// # Safety
    /// Each address must have room for its bytes, and nothing else may use it until the stream has got this far.
    pub unsafe fn upload(&mut self, arrays: &[Upload<'_>], stream: &Stream) -> Result<()> {
        let total = arrays.iter().map(|(bytes, _)| bytes.len()).sum();
        let chunks = arrays.iter().flat_map(|&(bytes, address)| {
            let step = self.chunk_bytes(bytes.len(), total);
            bytes.chunks(step).zip((address..).step_by(step))
        });
        // SAFETY: each chunk fits in a piece, and is a part of what the caller vouches for.
        self.share(chunks.collect(), |copier, chunks| unsafe { copier.upload(chunks, stream) })
    }

    /// Returns once the arrays are filled.
    ///
    /// # Safety
    /// Each address must hold as many bytes, and any upload through this staging must have been on `stream`.
    pub unsafe fn download(&mut self, arrays: Vec<Download<'_>>, stream: &Stream) -> Result<()> {
        let total = arrays.iter().map(|(bytes, _)| bytes.len()).sum();
        let chunks = arrays.into_iter().flat_map(|(bytes, address)| {
            let step = self.chunk_bytes(bytes.len(), total);
            bytes.chunks_mut(step).zip((address..).step_by(step))
        });
        // SAFETY: as above.
        self.share(chunks.collect(), |copier, chunks| unsafe { copier.download(chunks, stream) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn staging_fits_its_budget_and_takes_few_sizes_of_block() {
        for bytes in (0..36).flat_map(|bits| [(1usize << bits) - 1, 1 << bits, 3 << bits]) {
            for budget in [4096, 5000, 1 << 20, 3 << 20, 256 << 20] {
                let StagingSize { blocks, block_bytes } = StagingSize::of(bytes, budget);
                assert!(blocks > 0 && blocks * block_bytes <= budget.min(16 << 20), "{bytes} within {budget}");
                assert!(bytes < LEAST_CHUNK_BYTES || budget < BLOCK_BYTES || block_bytes == BLOCK_BYTES);
            }
        }
    }
}
