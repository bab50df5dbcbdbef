//! Copies between ordinary host memory and the device, through two halves of a pinned block in turn, so that the CPU
//! fills or empties one while the bus is busy with the other.

use std::sync::Arc;

use rayon::prelude::*;

use super::driver::{Event, Stream, call};
use super::memory::Block;
use crate::backend::Threads;
use crate::error::Result;

/// One thread cannot copy as fast as the bus, so larger copies are shared out in pieces of this size.
const PIECE_BYTES: usize = 512 << 10;

pub(super) struct Staging {
    block: Block,
    /// Each half's latest copy over the bus.
    copied: [Event; 2],
    turns: usize,
    threads: Arc<Threads>,
}

impl Staging {
    pub fn new(block: Block, threads: Arc<Threads>) -> Result<Self> {
        Ok(Self { block, copied: [Event::new(false)?, Event::new(false)?], turns: 0, threads })
    }

    fn half_bytes(&self) -> usize {
        self.block.bytes / 2
    }

    fn half(&self, turn: usize) -> (*mut u8, &Event) {
        (self.block.host_pointer().wrapping_add(turn % 2 * self.half_bytes()), &self.copied[turn % 2])
    }

    fn copy(&self, from: &[u8], to: &mut [u8]) {
        if from.len() <= 2 * PIECE_BYTES {
            return to.copy_from_slice(from);
        }
        let pieces = to.par_chunks_mut(PIECE_BYTES).zip(from.par_chunks(PIECE_BYTES));
        self.threads.compute(|| pieces.for_each(|(to, from)| to.copy_from_slice(from)));
    }

    /// Returns once the last of the copy is queued on `stream`.
    ///
    /// # Safety
    /// `to` must have room for the bytes, and nothing else may use it until the stream has got this far.
    pub unsafe fn upload(&mut self, from: &[u8], mut to: u64, stream: &Stream) -> Result<()> {
        for chunk in from.chunks(self.half_bytes()) {
            self.turns += 1;
            let (half, copied) = self.half(self.turns);
            copied.synchronize()?;
            // SAFETY: the half holds a chunk, and the bus has finished with it. The caller vouches for `to`.
            unsafe {
                self.copy(chunk, std::slice::from_raw_parts_mut(half, chunk.len()));
                call!(cuMemcpyHtoDAsync_v2(to, half.cast(), chunk.len(), stream.0))?;
            }
            stream.record(copied)?;
            to += chunk.len() as u64;
        }
        Ok(())
    }

    /// Returns once `to` is filled.
    ///
    /// # Safety
    /// `from` must hold as many bytes, and any upload through this staging must have been on `stream`.
    pub unsafe fn download(&mut self, from: u64, to: &mut [u8], stream: &Stream) -> Result<()> {
        let (step, bytes) = (self.half_bytes(), to.len());
        let request = |turn: usize| -> Result<()> {
            let (offset, (half, copied)) = (turn * step, self.half(turn));
            if offset < bytes {
                // SAFETY: the half holds a chunk, and its last one has been copied out. The caller vouches for `from`.
                unsafe {
                    call!(cuMemcpyDtoHAsync_v2(half.cast(), from + offset as u64, step.min(bytes - offset), stream.0))
                }?;
                stream.record(copied)?;
            }
            Ok(())
        };
        request(0)?;
        to.chunks_mut(step).enumerate().try_for_each(|(turn, chunk)| {
            request(turn + 1)?;
            let (half, copied) = self.half(turn);
            copied.synchronize()?;
            // SAFETY: the bus has finished writing this much to the half.
            self.copy(unsafe { std::slice::from_raw_parts(half, chunk.len()) }, chunk);
            Ok(())
        })
    }
}
