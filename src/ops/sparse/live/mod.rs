//! Live matrices: a large `Csr`, the *base*, and a small *delta* of the places that have changed since.
//!
//! The delta's *changes* are sorted by place, and each is a final value or a deletion. So applying one twice does no harm,
//! which lets edits go on during a compaction. Each change also has a *link*: how many entries come before it in the base
//! and in the merged matrix, and whether each of those has an entry at its place. A search of the links therefore finds
//! the entry at any *position* of the merged matrix, and readers go through the same positions as they would in a `Csr`.
//! That is why they give the same bits.
//!
//! A graph sees the matrix as a `Csr` that three ops make of its inputs, one for each [`LiveForm`]. A reader is wired to
//! the first of them that it can read, and those that nothing reads are dropped.

mod edit;
mod forms;
mod host;

use std::fmt;
use std::ops::Deref;

pub use self::edit::Batch;
use self::forms::{Index, MergeLayers, Overlay};
pub(super) use self::host::{HostLayers, Stored, merged_rows};
use crate::abi;
use crate::data::{Bound, Column, Csr, DType, Kind, MAX_ENTRIES, Number, Value};
use crate::graph::{Feed, Feeds};
use crate::ops::support::prelude::*;

/// The most changes that a delta can have.
const MOST_CHANGES: usize = 1 << 30;

/// The values that make up a live matrix, in the order of a graph's inputs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LiveParts<V> {
    /// A `Csr`. The matrix may have outgrown its shape.
    pub base: V,
    /// A `Coo` in the matrix's own shape. A deletion's value is zero.
    pub changes: V,
    /// A row of `u32`s for each change.
    pub links: V,
    /// A row of no elements for each of the matrix's entries, which tells the host their number.
    pub entries: V,
}

impl<'a, V> LiveParts<&'a V> {
    pub fn of(parts: &'a [V]) -> Self {
        Self { base: &parts[0], changes: &parts[1], links: &parts[2], entries: &parts[3] }
    }
}

impl<V> LiveParts<V> {
    fn into_array(self) -> [V; 4] {
        [self.base, self.changes, self.links, self.entries]
    }

    fn map<W>(self, change: impl FnMut(V) -> W) -> LiveParts<W> {
        let [base, changes, links, entries] = self.into_array().map(change);
        LiveParts { base, changes, links, entries }
    }
}

impl LiveParts<Spec> {
    /// For the matrix that this `Csr` describes.
    fn like(matrix: Spec, changes: usize) -> Self {
        let rows_of = |len: u32| Spec::dense(DType::U32, &[0, len]).expect("it is empty");
        Self {
            base: matrix.with_capacity(MAX_ENTRIES),
            changes: matrix.with_kind(Kind::Coo).with_capacity(changes),
            links: rows_of(abi::LINK_WORDS).with_capacity(changes),
            entries: rows_of(0).with_capacity(matrix.capacity),
        }
    }
}

impl LiveParts<Value> {
    /// This base, with an empty delta on the host.
    pub fn unchanged(base: &Value) -> [Value; 4] {
        let empty = |spec: Spec| {
            Value::from_columns(spec, spec.parts().into_iter().map(|(dtype, _)| Column::blank(dtype, 0, None)))
        };
        Self { base: base.clone(), ..LiveParts::like(*base.spec(), 0).map(empty) }.into_array()
    }
}

/// A live matrix in a graph.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LivePorts {
    pub inputs: LiveParts<Port>,
    pub merged: Port,
}

/// An input that runs bind to a [`LiveMatrix`](crate::LiveMatrix). Ops take it as they would a [`Csr`], and it
/// dereferences to such a node.
pub struct LiveInput<T> {
    pub(crate) ports: LivePorts,
    node: Node<Csr<T>>,
}

impl Graph {
    /// Declares a live matrix, which each run binds by [`bind_live`](crate::Run::bind_live). It fails as
    /// [`input`](Self::input) does.
    ///
    /// Selections, sampling, lookups, `row_lengths`, `spmv`, `traverse` and the matrix's sizes read it as it is. For any
    /// other op, the run first merges it into a `Csr`. Either way the result has the bits that such a `Csr` would give.
    pub fn live_input<T: Number>(&mut self, name: &str, bound: Bound) -> LiveInput<T> {
        let ports = self.live_ports(name, Spec::new(Kind::Csr, T::DTYPE, bound));
        LiveInput { ports, node: Node::new(ports.merged) }
    }

    /// The inputs are consecutive. Their names start with the matrix's.
    pub(crate) fn live_ports(&mut self, name: &str, bound: Spec) -> LivePorts {
        let mut names = ["", " (delta)", " (links)", " (entries)"].into_iter().map(|part| format!("{name}{part}"));
        let specs = LiveParts::like(bound, MOST_CHANGES);
        let inputs = specs.map(|spec| self.input_like(&names.next().expect("each part has a name"), spec));
        let forms = |graph: &mut Self| {
            let layers = graph.step_by(Op::new("overlay", 4, Overlay).named(name), &inputs.into_array())?;
            let indexed = graph.step_by(Op::new("index", 1, Index).named(name), &[layers])?;
            graph.step_by(Op::new("merge", 1, MergeLayers).named(name), &[indexed])
        };
        // They can fail only after a mistake in the inputs, which the next call reports.
        LivePorts { inputs, merged: forms(self).unwrap_or(inputs.base) }
    }
}

impl<T: Number> Source for LiveInput<T> {
    type Data = Csr<T>;
}

impl<T> Feeds for LiveInput<T> {
    fn feed(self) -> Feed {
        self.node.feed()
    }
}

impl<T> Deref for LiveInput<T> {
    type Target = Node<Csr<T>>;

    fn deref(&self) -> &Self::Target {
        &self.node
    }
}

impl<T> From<LiveInput<T>> for Node<Csr<T>> {
    fn from(input: LiveInput<T>) -> Self {
        input.node
    }
}

impl<T> Clone for LiveInput<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for LiveInput<T> {}

impl<T> fmt::Debug for LiveInput<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LiveInput").field(&self.node.index().index()).finish()
    }
}
