//! Building results of unknown length on several CPU threads.

use bytemuck::Pod;
use rayon::prelude::*;
use smallvec::{SmallVec, smallvec};

use super::grains::{GRAIN, InGrains, thread_count};
use super::launching::sign_bit;
use crate::data::{Column, DType, Kind, Spec, with_bits};
use crate::error::Cause;

/// Consecutive entries of a result: one column for each of its arrays.
pub(crate) type Piece = SmallVec<[Column; 3]>;

/// A piece of keyed entries, with its keys put back in the form of `like`.
pub(crate) fn keyed_piece(like: &Spec, keys: Vec<u64>, values: Column) -> Piece {
    let sign = sign_bit(like.dtype);
    let halves = |dtype, shift: u32, sign: u64| {
        Column::from_bits(dtype, keys.iter().map(|key| ((key ^ sign) >> shift) as u32).collect())
    };
    match (like.kind, like.dtype.size()) {
        (Kind::Array, 4) => smallvec![halves(like.dtype, 0, sign), values],
        (Kind::Array, _) => {
            smallvec![Column::from_bits(like.dtype, keys.iter().map(|key| key ^ sign).collect()), values]
        }
        _ => smallvec![halves(DType::U32, 32, 0), halves(DType::U32, 0, 0), values],
    }
}

/// The elements of `column` at `indices`.
pub(crate) fn pick(column: &Column, indices: &[u32]) -> Column {
    fn pick_bits<B: Pod + Send + Sync>(from: &[B], indices: &[u32]) -> Vec<B> {
        indices.par_iter().in_grains(GRAIN).map(|&index| from[index as usize]).collect()
    }
    with_bits!(column.dtype(), B => Column::from_bits(column.dtype(), pick_bits::<B>(column.bits(), indices)))
}

/// A column that `fill` writes in chunks of `chunk_len` elements. It gets the first one's index, and the chunk's bytes.
pub(crate) fn column_in_chunks(
    dtype: DType,
    len: usize,
    chunk_len: usize,
    fill: &(dyn Fn(usize, &mut [u8]) + Sync),
) -> Column {
    let (mut column, chunk_len) = (Column::blank(dtype, len, None), chunk_len.max(1));
    let chunks = column.bytes_mut().par_chunks_mut(chunk_len * dtype.size()).enumerate();
    chunks.in_grains(1).for_each(|(chunk, bytes)| fill(chunk * chunk_len, bytes));
    column
}

/// The indices of the flags that are set, counted from `first`. It does not branch on them, since they may be random.
pub(crate) fn flagged(first: usize, flags: &[u8]) -> Vec<u32> {
    let (mut indices, mut len) = (vec![0; flags.len()], 0);
    for (&flag, index) in flags.iter().zip(first..) {
        indices[len] = index as u32;
        len += usize::from(flag != 0);
    }
    indices.truncate(len);
    indices
}

/// Joins `piece(range)` for consecutive ranges that cover `0..len`, and fails as the first piece does that fails.
///
/// Pieces are made a few at a time, so that each is still in the cache when it is copied to its place.
pub(crate) fn join_pieces(
    len: usize,
    capacity: usize,
    piece: &(dyn Fn(std::ops::Range<usize>) -> Result<Piece, Cause> + Sync),
) -> Result<Piece, Cause> {
    if len <= GRAIN {
        return piece(0..len);
    }
    let mut columns: Piece = piece(0..0)?.iter().map(|column| Column::blank(column.dtype(), capacity, None)).collect();
    let mut unwritten: Vec<_> = columns.iter_mut().map(Column::bytes_mut).collect();
    let mut written = 0;
    let starts: Vec<_> = (0..len).step_by(GRAIN).collect();
    for wave in starts.chunks(8 * thread_count()) {
        let pieces: Vec<_> = wave.par_iter().in_grains(1).map(|&start| piece(start..len.min(start + GRAIN))).collect();
        let mut copies = Vec::new();
        for piece in pieces {
            let piece = piece?;
            written += piece[0].len();
            for (column, rest) in piece.into_iter().zip(&mut unwritten) {
                copies.push((rest.split_off_mut(..column.bytes().len()).expect("results fit their capacity"), column));
            }
        }
        copies.into_par_iter().in_grains(1).for_each(|(to, column)| to.copy_from_slice(column.bytes()));
    }
    columns.iter_mut().for_each(|column| column.truncate(written));
    Ok(columns)
}
