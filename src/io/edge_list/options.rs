//! What the caller says of an edge list.

use std::fmt;

use crate::io::error::Quoted;

/// The advice in errors where it is unclear which column holds the weights, or whether any does.
pub(super) const CHOOSE_WEIGHTS: &str = "choose with `EdgeOptions::weight_column`, or `EdgeOptions::ignore_weights`";

/// Options for what an edge list leaves ambiguous.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct EdgeOptions {
    pub(super) ids: Ids,
    pub(super) ignores_weights: bool,
    pub(super) ends: Option<[EdgeColumn; 2]>,
    pub(super) weight: Option<EdgeColumn>,
    pub(super) has_header: Option<bool>,
}

impl EdgeOptions {
    /// Ids that count from 0, and the columns that the file itself settles.
    pub const fn new() -> Self {
        Self { ids: Ids::FromZero, ignores_weights: false, ends: None, weight: None, has_header: None }
    }

    /// How ids become rows and columns.
    pub const fn ids(self, ids: Ids) -> Self {
        Self { ids, ..self }
    }

    /// Gives every edge the value 1, for a file whose third column is something else, such as a time. It overrides
    /// [`weight_column`](Self::weight_column).
    pub const fn ignore_weights(self, ignores_weights: bool) -> Self {
        Self { ignores_weights, ..self }
    }

    /// The columns of each edge's source and target.
    ///
    /// ```
    /// use sparsedag::io::{EdgeOptions, Reader};
    ///
    /// let text = "trip,boarded,left,fare,riders\n0,5,6,2.5,3\n";
    /// let options = EdgeOptions::new().columns("boarded", "left").weight_column(4);
    /// let edges = Reader::new().read_edges::<f32>(text.as_bytes(), options)?;
    /// assert!(edges.matrix.as_host().unwrap().entries().eq([(5, 6, 2.5)]));
    /// # Ok::<(), sparsedag::io::Error>(())
    /// ```
    pub fn columns(self, source: impl Into<EdgeColumn>, target: impl Into<EdgeColumn>) -> Self {
        Self { ends: Some([source.into(), target.into()]), ..self }
    }

    /// The column of the weights, or their key among networkx's attributes.
    pub fn weight_column(self, weight: impl Into<EdgeColumn>) -> Self {
        Self { weight: Some(weight.into()), ..self }
    }

    /// Whether the first line that is not a comment is a header or an edge, for a file in which it could be either.
    pub const fn header(self, has_header: bool) -> Self {
        Self { has_header: Some(has_header), ..self }
    }
}

/// How the ids of an edge list become rows and columns. It is never guessed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ids {
    /// Each id is the index itself.
    #[default]
    FromZero,
    /// Each id minus one, as KONECT's files need. An id of 0 is an error.
    FromOne,
    /// By their place among the ids that occur, in ascending order. They may have up to 64 bits. If the first edge has
    /// a name for an id, they are all [`Named`](Self::Named).
    Renumbered,
    /// By their place among the names that occur, in the order of their bytes. Numbers are names too, so `7` and `007`
    /// are two vertices.
    Named,
}

impl Ids {
    pub(super) fn allows_names(self) -> bool {
        matches!(self, Self::Renumbered | Self::Named)
    }
}

/// A column of an edge list, made from its name in the header or from its number, counted from 1.
///
/// Names match in any ASCII letter case. Those of over 64 bytes are told apart by their first 64 and their length.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct EdgeColumn(Choice);

/// A name is held in place, so that the options are `Copy` and borrow nothing.
const NAME_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Choice {
    Number(usize),
    Name { start: [u8; NAME_BYTES], len: usize },
}

impl From<usize> for EdgeColumn {
    fn from(number: usize) -> Self {
        Self(Choice::Number(number))
    }
}

impl From<&str> for EdgeColumn {
    fn from(name: &str) -> Self {
        let name = name.as_bytes().trim_ascii();
        let start = std::array::from_fn(|at| name.get(at).copied().unwrap_or(0));
        Self(Choice::Name { start, len: name.len() })
    }
}

impl EdgeColumn {
    pub(super) fn number(&self) -> Option<usize> {
        match self.0 {
            Choice::Number(number) => Some(number),
            Choice::Name { .. } => None,
        }
    }

    pub(super) fn has_name(&self, name: &[u8]) -> bool {
        let Choice::Name { start, len } = &self.0 else { return false };
        name.len() == *len && name.iter().zip(start).all(|(a, b)| a.eq_ignore_ascii_case(b))
    }
}

impl fmt::Debug for EdgeColumn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Choice::Number(number) => write!(f, "{number}"),
            Choice::Name { start, len } => write!(f, "{}", Quoted(&start[..NAME_BYTES.min(*len)])),
        }
    }
}
