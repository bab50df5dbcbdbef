//! A matrix that is laid out for products with vectors.
//!
//! It has a `Csr`'s three arrays, and the offsets are followed by a *layout*, whose tables are declared in
//! `kernels/sparse/prepared/slices.cuh`. If that is *plain*, the other two arrays are a `Csr`'s too. If it is *sliced*:
//!
//! - Rows are cut into the *groups* of 32 entries that the order of sums already has, and the groups are sorted by length.
//! - Up to 32 groups of one length are a *slice*, which stores every group's first entry, then every second, and so on. A
//!   warp reads that in order, and each lane sums one group.
//! - Columns are stored as codes, by which the commonest, the *hubs*, have their elements of x in shared memory.
//!
//! Only a GPU slices a matrix, and only if a sample shows that it pays. Either backend reads both forms.

use super::{
    Bound, Column, Contents, Coo, Csc, Csr, Element, Host, Kind, Matrix, Real, Spec, Triplets, Value, Wrapper,
    container,
};
use crate::abi;

const GROUP: usize = abi::FOLD_WIDTH as usize;
const HEADER: usize = abi::LAYOUT_HEADER_WORDS as usize;
const MOST_HUBS: usize = abi::MOST_HUBS as usize;

container! {
    /// A matrix that [`prepare`](crate::Graph::prepare) has laid out for many products with vectors.
    Prepared
}

impl<T: Real> Prepared<T> {
    super::matrix::sizes!();

    /// Whether it is known to have a layout that speeds up a GPU's products. If not, it may have that of a `Csr`.
    pub fn is_sliced(&self) -> bool {
        self.0.spec().is_sliced == Some(true)
    }
}

impl<T: Element> Host<Prepared<T>> {
    /// The matrix that it was made from.
    pub fn to_csr(&self) -> Host<Csr<T>> {
        Host(Csr::wrap(self.value().unprepared()))
    }
}

/// The places of a layout's tables, in words from its start, for a matrix of this many entries.
pub(crate) struct Tables {
    pub most_long_rows: usize,
    pub partial_ends: usize,
    firsts: usize,
    end: usize,
}

impl Tables {
    pub fn new(entries: usize) -> Self {
        let (most_long_rows, partial_ends) = (entries / (GROUP + 1), HEADER + MOST_HUBS);
        let most_groups = entries / abi::FEWEST_SLICED_A_ROW as usize + entries / GROUP;
        let firsts = partial_ends + 2 * most_long_rows;
        Self { most_long_rows, partial_ends, firsts, end: firsts + 2 * most_groups }
    }
}

impl Spec {
    /// Whether a prepared matrix of this capacity has the tables for slices.
    pub(crate) fn can_be_sliced(&self) -> bool {
        self.capacity >= abi::FEWEST_SLICED_ENTRIES as usize
    }

    pub(super) fn layout_words(&self) -> usize {
        if self.can_be_sliced() { Tables::new(self.capacity).end } else { HEADER }
    }
}

impl Value {
    /// A `Csr` on the host, with a plain layout.
    pub(crate) fn prepared(&self) -> Self {
        let spec = self.spec().with_kind(Kind::Prepared);
        let [offsets, cols, values] = [0, 1, 2].map(|part| self.columns()[part].clone());
        let mut words = vec![0; spec.parts()[0].1];
        let (own_offsets, layout) = words.split_at_mut(offsets.len());
        own_offsets.copy_from_slice(offsets.as_slice());
        layout[abi::LAYOUT_PLAIN_ROWS_WORD as usize] = spec.shape[0];
        layout[abi::LAYOUT_PLAIN_ENTRIES_WORD as usize] = self.len() as u32;
        Self::new(Spec { is_sliced: Some(false), ..spec }, Contents::Host([words.into(), cols, values].into()))
    }

    /// The offsets and the layout of a prepared matrix on the host.
    fn offsets_and_layout(&self) -> (&[u32], &[u32]) {
        self.columns()[0].as_slice().split_at(self.spec().shape[0] as usize + 1)
    }

    /// Whether this value on the host is a prepared matrix in slices.
    pub(crate) fn is_sliced(&self) -> bool {
        self.spec().kind == Kind::Prepared && self.offsets_and_layout().1[0] != 0
    }

    /// If it is, each stored entry's place in a `Csr`.
    pub(crate) fn sliced_order(&self) -> Option<Vec<u32>> {
        let (_, layout) = self.is_sliced().then(|| self.offsets_and_layout())?;
        let mut firsts = &layout[Tables::new(self.len()).firsts..];
        let mut order = Vec::with_capacity(self.len());
        for (len, &count) in (1..=GROUP as u32).rev().zip(&layout[abi::LAYOUT_GROUPS_WORD as usize..]) {
            for slice in firsts.split_off(..count as usize).expect("every group is listed").chunks(32) {
                order.extend((0..len).flat_map(|place| slice.iter().map(move |first| first + place)));
            }
        }
        Some(order)
    }

    /// A value on the host, as a `Csr` if it is a prepared matrix.
    pub(crate) fn unprepared(&self) -> Self {
        if self.spec().kind != Kind::Prepared {
            return self.clone();
        }
        let (offsets, layout) = self.offsets_and_layout();
        let [mut cols, mut values] = [1, 2].map(|part| self.columns()[part].clone());
        if let Some(order) = self.sliced_order() {
            let decode =
                |&code: &u32| code.checked_sub(abi::MOST_HUBS).unwrap_or_else(|| layout[HEADER + code as usize]);
            cols = Vec::from_iter(cols.as_slice().iter().map(decode)).into();
            [cols, values] = [cols, values].map(|column| placed(&column, &order));
        }
        Self::from_columns(self.spec().with_kind(Kind::Csr), [offsets.to_vec().into(), cols, values])
    }
}

/// The elements, with each moved to its place.
fn placed(elements: &Column, places: &[u32]) -> Column {
    let (mut moved, width) = (elements.clone(), elements.dtype().size());
    let bytes = moved.bytes_mut();
    for (element, &place) in elements.bytes().chunks(width).zip(places) {
        bytes[place as usize * width..][..width].copy_from_slice(element);
    }
    moved
}

macro_rules! matrices {
    ($($name:ident: $by_rows:ident),*) => {$(
        impl<T: Element> Matrix for $name<T> {
            type ByRows<U: Element> = $by_rows<U>;
        }
    )*};
}

matrices!(Triplets: Csr, Coo: Csr, Csr: Csr, Csc: Csr, Prepared: Prepared);
