//! What only the whole file shows: whether the columns that were left out might matter.

use super::cells::filled;
use super::content::{Content, is_unix_time};
use super::layout::{Layout, Weight};
use super::options::{CHOOSE_WEIGHTS, EdgeOptions};
use super::vocabulary::Role;
use crate::io::error::{Error, Result};

/// The cells of one column.
#[derive(Clone, Copy, Default)]
struct Tally {
    numbers: u64,
    unix_times: u64,
    texts: u64,
    dates: u64,
}

impl Tally {
    /// A column of labels may have the odd `5th Avenue`, and one of numbers the odd remark.
    fn is_numeric(self) -> bool {
        self.numbers > 0 && self.numbers >= self.texts + self.dates
    }
}

pub(super) struct Survey {
    /// `None` for a column that is used, or known not to matter.
    tallies: Vec<Option<Tally>>,
    is_needed: bool,
    /// Whether the first two columns were taken for the ids by position alone.
    ends_are_assumed: bool,
    weight_is_open: bool,
    has_names: bool,
    /// The weights' column, while it has no name and nothing but Unix times.
    times: Option<usize>,
    lines: u64,
    narrowest: usize,
    widest: usize,
    /// Whether a cell after the ids cannot be a vertex.
    has_other_data: bool,
}

impl Survey {
    pub fn new(layout: &Layout, options: &EdgeOptions, is_konect: bool, has_names: bool) -> Self {
        let has_header = layout.has_header();
        let is_unsaid = !options.ignores_weights && options.weight.is_none();
        let (weight, has_weights) = match layout.weight {
            Weight::None => (None, false),
            Weight::Column { at, is_filled } => (Some(at), is_filled),
            Weight::Attributes(at) => (Some(at), true),
        };
        let ends_are_assumed = !has_header && !is_konect && options.ends.is_none();
        let weight_is_open = is_unsaid && !is_konect && !(has_header && has_weights);
        let first_named = layout.header.named().next().unwrap_or(layout.has_index.into());
        let is_settled = |column: usize| {
            column < first_named
                || layout.ends.contains(&column)
                || Some(column) == weight
                || matches!(Role::of(layout.header.name(column)), Role::Time | Role::Label)
        };
        let columns = 0..layout.width.max(weight.map_or(0, |at| at + 1));
        Self {
            tallies: columns.map(|column| (!is_settled(column)).then(Tally::default)).collect(),
            is_needed: ends_are_assumed || weight_is_open,
            ends_are_assumed,
            weight_is_open,
            has_names,
            times: weight.filter(|_| weight_is_open && has_weights),
            lines: 0,
            narrowest: usize::MAX,
            widest: 0,
            has_other_data: false,
        }
    }

    #[inline]
    pub fn observe(&mut self, cells: &[&[u8]]) {
        if !self.is_needed {
            return;
        }
        let width = filled(cells);
        self.lines += 1;
        self.narrowest = self.narrowest.min(width);
        self.widest = self.widest.max(width);
        self.times = self.times.filter(|&at| cells.get(at).is_some_and(|cell| is_unix_time(cell)));
        if width > self.tallies.len() {
            self.tallies.resize(width, Some(Tally::default()));
        }
        if self.tallies.iter().any(Option::is_some) {
            self.count(cells);
        }
    }

    fn count(&mut self, cells: &[&[u8]]) {
        for (column, (tally, cell)) in self.tallies.iter_mut().zip(cells).enumerate() {
            if tally.is_none() && (column < 2 || self.has_other_data) {
                continue;
            }
            if let Some(tally) = tally
                && tally.unix_times == tally.numbers
                && is_unix_time(cell)
            {
                tally.unix_times += 1;
                tally.numbers += 1;
                continue;
            }
            let content = Content::of(cell);
            self.has_other_data |= match content {
                Content::Empty | Content::Whole => false,
                Content::Date | Content::Attributes => true,
                Content::Missing | Content::Quantity | Content::Text => !self.has_names,
            };
            let Some(tally) = tally else { continue };
            match content {
                Content::Whole | Content::Quantity => tally.numbers += 1,
                Content::Text => tally.texts += 1,
                Content::Date => tally.dates += 1,
                Content::Empty | Content::Missing | Content::Attributes => {}
            }
        }
    }

    pub fn finish(&self, layout: &Layout) -> Result<()> {
        let tallies = || self.tallies.iter().enumerate().filter_map(|(column, tally)| Some((column, (*tally)?)));
        // KONECT, SNAP and Network Repository put a time after the weight.
        let fourth = layout.third.filter(|_| self.narrowest == self.widest).map(|third| third + 1);
        let is_time = |column, tally: Tally| Some(column) == fourth && tally.unix_times == tally.numbers;
        let numeric = tallies().filter(|&(column, tally)| tally.is_numeric() && !is_time(column, tally));
        let mut numeric = Vec::from_iter(numeric.map(|(column, _)| column));
        if self.ends_are_assumed {
            let has_spare_names = self.has_names && tallies().any(|(_, tally)| tally.texts > 0);
            let has_spare_numbers = numeric.iter().any(|&column| Some(column) != layout.third);
            self.check_one_edge_a_line(has_spare_numbers, has_spare_names)?;
        }
        if self.weight_is_open && !numeric.is_empty() {
            if let Weight::Column { at, is_filled: true } = layout.weight {
                numeric.insert(0, at);
            }
            let question = if numeric.len() == 1 { "whether" } else { "which of" };
            let cause = format!("it is open {question} {} is the weight", layout.header.list(numeric));
            let error = Error::malformed(cause).advising(CHOOSE_WEIGHTS);
            return Err(match self.ends_are_assumed {
                true => error.advising("unless the first two columns are the ids, give `EdgeOptions::columns` too"),
                false => error,
            });
        }
        self.times.map_or(Ok(()), |at| {
            let cause = format!("it is open whether column {} holds weights or Unix times", at + 1);
            Err(Error::malformed(cause).advising(CHOOSE_WEIGHTS))
        })
    }

    /// The spare columns may hold more vertices. No option is advised then, since any would drop their edges.
    fn check_one_edge_a_line(&self, has_spare_numbers: bool, has_spare_names: bool) -> Result<()> {
        let (lines, narrowest, widest) = (self.lines, self.narrowest, self.widest);
        // A third row would hold the weights.
        let is_sideways = (lines == 2 && widest > 3 && !self.has_other_data) || (lines == 3 && widest > 4);
        let cause = match () {
            () if !has_spare_numbers && !has_spare_names => return Ok(()),
            () if narrowest < widest && (self.weight_is_open || !self.has_other_data) => {
                format!("the lines have from {narrowest} to {widest} columns, as in an adjacency list")
            }
            () if is_sideways => {
                format!("there are {lines} lines of {widest} columns, as if one held the sources and one the targets")
            }
            () if has_spare_names || (self.weight_is_open && !self.has_other_data) => {
                format!("each line has {widest} columns that could be vertices, as in an adjacency list or a matrix")
            }
            () => return Ok(()),
        };
        Err(Error::malformed(cause).advising("save one edge a line, under a header that names the columns"))
    }
}
