//! Collecting entries without aborting when memory runs out, and checking those to be written.

use super::error::{Error, Result};
use crate::data::{Element, Triplets, Value};

/// Makes room for `more` items. The capacity doubles, but stops at what the file claims to hold, so that an honest file
/// leaves none spare and a false claim allocates nothing extra.
pub(super) fn reserve<T>(items: &mut Vec<T>, more: usize, claimed: usize) -> Result<()> {
    let (len, needed) = (items.len(), items.len() + more);
    if needed <= items.capacity() {
        return Ok(());
    }
    let doubled = needed.max(2 * len).max(16);
    let capacity = if needed <= claimed { doubled.min(claimed) } else { doubled };
    items.try_reserve_exact(capacity - len).map_err(|_| Error::out_of_memory(format_args!("more than {len} entries")))
}

/// Collects `len` items.
pub(super) fn collect<T>(len: usize, items: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let mut all = Vec::new();
    reserve(&mut all, len, len)?;
    all.extend(items);
    Ok(all)
}

pub(super) fn check_len(len: u64, max_entries: usize) -> Result<()> {
    if len > max_entries as u64 {
        return Err(Error::too_large(format!("the entry count {len} is past the limit of {max_entries}")));
    }
    Ok(())
}

pub(super) struct Entries<T> {
    pub rows: Vec<u32>,
    pub cols: Vec<u32>,
    pub values: Vec<T>,
    claimed: usize,
}

impl<T: Element> Entries<T> {
    pub fn new(claimed: Option<usize>) -> Self {
        Self { rows: Vec::new(), cols: Vec::new(), values: Vec::new(), claimed: claimed.unwrap_or(0) }
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    fn reserve(&mut self, more: usize) -> Result<()> {
        reserve(&mut self.rows, more, self.claimed)?;
        reserve(&mut self.cols, more, self.claimed)?;
        reserve(&mut self.values, more, self.claimed)
    }

    #[inline(always)]
    pub fn push(&mut self, (row, col, value): (u32, u32, T)) -> Result<()> {
        // The values grow last, so where they have room all three do.
        if self.values.len() == self.values.capacity() {
            self.reserve(1)?;
        }
        self.rows.push(row);
        self.cols.push(col);
        self.values.push(value);
        Ok(())
    }

    pub fn extend(&mut self, more: &Self) -> Result<()> {
        self.reserve(more.len())?;
        self.rows.extend_from_slice(&more.rows);
        self.cols.extend_from_slice(&more.cols);
        self.values.extend_from_slice(&more.values);
        Ok(())
    }

    pub fn truncate(&mut self, len: usize) {
        self.rows.truncate(len);
        self.cols.truncate(len);
        self.values.truncate(len);
    }

    pub fn into_triplets(self, shape: (u32, u32)) -> Result<Triplets<T>> {
        Triplets::new(shape, fitted(self.rows), fitted(self.cols), fitted(self.values)).map_err(Error::too_large)
    }
}

/// Drops the spare capacity if there is memory to do so. `shrink_to_fit` aborts if there is none.
fn fitted<T: Copy>(roomy: Vec<T>) -> Vec<T> {
    let mut exact = Vec::new();
    if roomy.len() == roomy.capacity() || exact.try_reserve_exact(roomy.len()).is_err() {
        return roomy;
    }
    exact.extend_from_slice(&roomy);
    exact
}

/// Fails at a matrix's first entry outside its shape, which only triplets can have.
pub(super) fn check_range(matrix: &Value, entries_before: u64) -> Result<()> {
    let (rows, cols) = matrix.spec().shape.matrix();
    let unchecked = if matrix.spec().is_compressed() { 0 } else { matrix.len() };
    matrix.first_outside(0..unchecked).map_or(Ok(()), |(index, excess)| {
        let index = entries_before + index as u64;
        Err(Error::malformed(format!("entry {index} is outside the {rows} by {cols} matrix: {excess}")))
    })
}
