//! Choosing columns by their names.

use std::fmt;

use super::cells::Cells;
use super::options::{CHOOSE_WEIGHTS, EdgeColumn};
use super::vocabulary::{Certainty, Role, opposite_columns};
use crate::io::error::{Error, Quoted, Result};

/// The names of the columns. A file without a header has none.
#[derive(Default)]
pub(super) struct Header<'a>(pub Cells<'a>);

impl Header<'_> {
    pub fn name(&self, column: usize) -> &[u8] {
        self.0.get(column).copied().unwrap_or_default()
    }

    /// A column without a name holds the row numbers of a data frame. pandas gives it one if it is saved again.
    pub fn named(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|&column| !self.0[column].is_empty() && !self.0[column].starts_with(b"Unnamed: "))
    }

    /// The columns whose names say that they hold the source and the target.
    fn pairs(&self) -> Vec<([usize; 2], Certainty)> {
        let first_two = Vec::from_iter(self.named().take(2));
        let mut pairs = opposite_columns(&self.0);
        let has_plain = pairs.iter().any(|pair| pair.1 == Certainty::Plain);
        pairs.retain(|(ends, certainty)| match certainty {
            Certainty::Plain => true,
            Certainty::Vertices => !has_plain,
            Certainty::Opposites => !has_plain && ends.iter().all(|end| first_two.contains(end)),
        });
        pairs
    }

    /// How surely these are a header's names, if they speak of a source and a target at all.
    pub fn certainty(&self) -> Option<Certainty> {
        self.pairs().into_iter().map(|pair| pair.1).reduce(|a, b| if a > b { a } else { b })
    }

    /// The source and the target: by their names, or as the only two columns that are neither weights nor times.
    pub fn ends(&self, chosen_weight: Option<usize>) -> Result<[usize; 2]> {
        let may_be_end = |&column: &usize| {
            Some(column) != chosen_weight && matches!(Role::of(self.0[column]), Role::Label | Role::Unknown)
        };
        match (&self.pairs()[..], &Vec::from_iter(self.named().filter(may_be_end))[..]) {
            (&[(ends, _)], _) => Ok(ends),
            ([], &[source, target]) => Ok([source, target]),
            _ => Err(Error::malformed(format!("it is open which of {} are the source and the target", self.all()))
                .advising(
                    "choose with `EdgeOptions::columns`, call them `source` and `target`, or put `#` before a title",
                )),
        }
    }

    /// The column called `weight`, or else the only one that measures an edge.
    pub fn weight(&self, ends: [usize; 2]) -> Result<Option<usize>> {
        let with_role = |role| self.named().filter(move |at| !ends.contains(at) && Role::of(self.0[*at]) == role);
        let mut found = Vec::from_iter(with_role(Role::Weight));
        if found.is_empty() {
            found.extend(with_role(Role::Measure));
        }
        if found.len() > 1 {
            let cause = format!("it is open which of {} is the weight", self.list(found));
            return Err(Error::malformed(cause).advising(CHOOSE_WEIGHTS));
        }
        Ok(found.pop())
    }

    /// Where the caller's choice is, among `width` columns.
    pub fn find(&self, choice: &EdgeColumn, width: usize) -> Result<usize> {
        let matches = Vec::from_iter(self.named().filter(|&column| choice.has_name(self.0[column])));
        let cause = match (choice.number(), &matches[..]) {
            (Some(number), _) if (1..=width).contains(&number) => return Ok(number - 1),
            (Some(number), _) => format!("there is no column {number}: they count from 1 to {width}"),
            (None, &[column]) => return Ok(column),
            (None, []) if self.0.is_empty() => format!("no header names a column {choice:?}; give its number"),
            (None, []) => format!("there is no column {choice:?} among {}", self.all()),
            (None, _) => format!("more than one column is called {choice:?}; give its number"),
        };
        Err(Error::malformed(cause))
    }

    fn all(&self) -> impl fmt::Display {
        self.list(self.named().collect())
    }

    /// Columns by their names, or by their numbers if they have none.
    pub fn list(&self, columns: Vec<usize>) -> String {
        const MAX_SHOWN: usize = 24;
        let shown = columns.iter().take(MAX_SHOWN).map(|&column| match self.name(column) {
            [] => format!("column {}", column + 1),
            name => Quoted(name).to_string(),
        });
        Vec::from_iter(shown.chain((columns.len() > MAX_SHOWN).then(|| "…".into()))).join(", ")
    }
}
