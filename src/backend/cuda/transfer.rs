//! Copies between ordinary host memory and the device, through a pinned block.
//!
//! One thread cannot copy as fast as the bus, so a large copy is dealt out to copiers that never wait for each other. A
//! copier has two pieces of the block, and fills or empties one while the bus is busy with the other.

use std::sync::Arc;

use rayon::prelude::*;

use super::Gpu;
use super::driver::{Event, Stream, call};
use super::memory::Block;
use crate::backend::Threads;
use crate::error::Result;

/// Large enough for the bus to reach its speed, and small enough to stay in a core's cache.
const PIECE_BYTES: usize = 1 << 20;

struct Copier {
    address: u64,
    piece_bytes: usize,
    /// Each piece's latest copy over the bus.
    copied: [Event; 2],
    uploads: usize,
}

impl Copier {
    fn piece(&self, turn: usize) -> (*mut u8, &Event) {
        let address = self.address as usize + turn % 2 * self.piece_bytes;
        (std::ptr::with_exposed_provenance_mut(address), &self.copied[turn % 2])
    }

    /// # Safety
    /// As [`Staging::upload`].
    unsafe fn upload(&mut self, from: &[u8], to: u64, stream: &Stream) -> Result<()> {
        for (chunk, to) in from.chunks(self.piece_bytes).zip((to..).step_by(self.piece_bytes)) {
            self.uploads += 1;
            let (piece, copied) = self.piece(self.uploads);
            copied.synchronize()?;
            // SAFETY: the piece holds a chunk, and the bus has finished with it. The caller vouches for `to`.
            unsafe {
                piece.copy_from_nonoverlapping(chunk.as_ptr(), chunk.len());
                call!(cuMemcpyHtoDAsync_v2(to, piece.cast(), chunk.len(), stream.0))?;
            }
            stream.record(copied)?;
        }
        Ok(())
    }

    /// # Safety
    /// As [`Staging::download`].
    unsafe fn download(&mut self, from: u64, to: &mut [u8], stream: &Stream) -> Result<()> {
        let bytes = to.len();
        let request = |turn: usize| {
            let (offset, (piece, copied)) = (turn * self.piece_bytes, self.piece(turn));
            if offset >= bytes {
                return Ok(());
            }
            let len = self.piece_bytes.min(bytes - offset);
            // SAFETY: the piece holds a chunk, and its last one has been copied out. The caller vouches for `from`.
            unsafe { call!(cuMemcpyDtoHAsync_v2(piece.cast(), from + offset as u64, len, stream.0)) }?;
            stream.record(copied)
        };
        request(0)?;
        for (turn, chunk) in to.chunks_mut(self.piece_bytes).enumerate() {
            request(turn + 1)?;
            let (piece, copied) = self.piece(turn);
            copied.synchronize()?;
            // SAFETY: the bus has finished writing this much to the piece.
            unsafe { chunk.as_mut_ptr().copy_from_nonoverlapping(piece, chunk.len()) };
        }
        Ok(())
    }
}

pub(super) struct Staging {
    copiers: Vec<Copier>,
    gpu: Arc<Gpu>,
    threads: Arc<Threads>,
    _block: Block,
}

impl Staging {
    pub fn new(block: Block, gpu: Arc<Gpu>, threads: Arc<Threads>) -> Result<Self> {
        let piece_bytes = PIECE_BYTES.min(block.bytes / 2);
        let copier = |index: usize| {
            let (address, copied) =
                (block.address + (2 * index * piece_bytes) as u64, [Event::new(false)?, Event::new(false)?]);
            Ok(Copier { address, piece_bytes, copied, uploads: 0 })
        };
        let copiers = (0..block.bytes / (2 * piece_bytes)).map(copier).collect::<Result<_>>()?;
        Ok(Self { copiers, gpu, threads, _block: block })
    }

    /// The bytes that each copier takes of a copy, unless one copier should take it all.
    fn share_of(&self, bytes: usize) -> Option<usize> {
        let share = bytes.div_ceil(self.copiers.len()).next_multiple_of(PIECE_BYTES);
        (share < bytes).then_some(share)
    }

    /// Returns once the last of the copy is queued on `stream`.
    ///
    /// # Safety
    /// `to` must have room for the bytes, and nothing else may use it until the stream has got this far.
    pub unsafe fn upload(&mut self, from: &[u8], to: u64, stream: &Stream) -> Result<()> {
        let copy = |copier: &mut Copier, from, offset: usize| {
            let _current = self.gpu.enter()?;
            // SAFETY: each copier is given a part of what the caller vouches for.
            unsafe { copier.upload(from, to + offset as u64, stream) }
        };
        let Some(share) = self.share_of(from.len()) else { return copy(&mut self.copiers[0], from, 0) };
        let shares = self.copiers.par_iter_mut().zip(from.par_chunks(share)).enumerate();
        self.threads.compute(|| shares.try_for_each(|(index, (copier, from))| copy(copier, from, index * share)))
    }

    /// Returns once `to` is filled.
    ///
    /// # Safety
    /// `from` must hold as many bytes, and any upload through this staging must have been on `stream`.
    pub unsafe fn download(&mut self, from: u64, to: &mut [u8], stream: &Stream) -> Result<()> {
        let copy = |copier: &mut Copier, to, offset: usize| {
            let _current = self.gpu.enter()?;
            // SAFETY: each copier is given a part of what the caller vouches for.
            unsafe { copier.download(from + offset as u64, to, stream) }
        };
        let Some(share) = self.share_of(to.len()) else { return copy(&mut self.copiers[0], to, 0) };
        let shares = self.copiers.par_iter_mut().zip(to.par_chunks_mut(share)).enumerate();
        self.threads.compute(|| shares.try_for_each(|(index, (copier, to))| copy(copier, to, index * share)))
    }
}
