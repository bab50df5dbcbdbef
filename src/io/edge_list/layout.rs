//! Which columns hold the ids and the weight, as the options, the header and the first edge show.

use super::cells::{Cells, Separator, filled, in_use};
use super::content::{Content, starts_as_number};
use super::header::Header;
use super::options::EdgeOptions;
use super::preamble::{Line, Preamble};
use crate::io::error::{Error, Quoted, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weight {
    /// Every edge has the value 1.
    None,
    /// Either every edge has a number in this column, or none has.
    Column { at: usize, is_filled: bool },
    /// This column has networkx's attributes.
    Attributes(usize),
}

pub(super) struct Layout<'a> {
    /// `None` if each line starts with two numbers, and so shows its own separator.
    separator: Option<Separator>,
    pub header: Header<'a>,
    /// The header, unless it is a comment.
    pub header_line: Option<&'a Line>,
    pub ends: [usize; 2],
    pub weight: Weight,
    /// Without a header, the column after the ids.
    pub third: Option<usize>,
    /// Whether the first column holds a data frame's row numbers.
    pub has_index: bool,
    pub width: usize,
}

impl<'a> Layout<'a> {
    pub fn new(preamble: &'a Preamble, first: &Line, options: &EdgeOptions) -> Result<Self> {
        let separator = separator_of(preamble.above.as_ref(), first);
        let of_first = separator.unwrap_or_else(|| Separator::of(&first.text));
        let cells = of_first.split(&first.text)?;
        let has_index = preamble.above.as_ref().is_some_and(Line::counts_columns);
        let above = preamble.above.as_ref().filter(|_| !has_index);
        let header_line = above.filter(|line| !is_title(line, of_first, &cells));
        let comment = preamble.comment.as_ref().filter(|comment| comment.cells().len() == cells.len());
        let header = match (header_line, comment) {
            (Some(line), _) if line.starts_with_two_numbers() && options.has_header.is_some() => Header::default(),
            (Some(line), _) => Header(names_in(line, of_first)),
            (None, Some(comment)) => Header(comment.cells()),
            (None, None) => Header::default(),
        };
        let has_header = !header.0.is_empty();
        if let (Some(line), None) = (header_line, options.has_header)
            && header.named().take(2).any(|column| starts_as_number(header.name(column)))
        {
            return Err(Error::malformed(format!(
                "the line above, {}, is neither a header nor an edge",
                Quoted(&line.text)
            )));
        }
        if matches!(header.0[..], [[], name, _, _, ..] if name == cells[0]) {
            let cause = "the rows have the names of the columns, as in an adjacency matrix";
            return Err(Error::malformed(cause).advising("save one edge a line"));
        }
        let width = if has_header { header.0.len() } else { cells.len() };
        let mut layout =
            Self { separator, header, header_line, ends: [0; 2], weight: Weight::None, third: None, has_index, width };
        layout.check_width(of_first, &cells)?;
        let named_at = header_line.or(comment).filter(|_| has_header).unwrap_or(first).number;
        layout.choose_columns(&cells, options).map_err(|error| error.at_line(named_at))?;
        Ok(layout)
    }

    fn choose_columns(&mut self, first: &Cells, options: &EdgeOptions) -> Result<()> {
        let (header, has_header) = (&self.header, self.has_header());
        let attributes = first.iter().rposition(|cell| Content::of(cell) == Content::Attributes);
        let chosen = match options.weight.map(|choice| (choice, header.find(&choice, self.width))) {
            Some((choice, Err(_))) if attributes.is_some() && choice.number().is_none() => None,
            Some((_, column)) => Some(column?),
            None => None,
        };
        let mut unnamed = (usize::from(self.has_index)..)
            .filter(|&column| Some(column) != chosen && first.get(column).is_none_or(|cell| !cell.is_empty()));
        let first_two = [(); 2].map(|()| unnamed.next().expect("the range has no end"));
        self.ends = match &options.ends {
            Some([source, target]) => [header.find(source, self.width)?, header.find(target, self.width)?],
            None if has_header => header.ends(chosen)?,
            None => first_two,
        };
        if self.ends[0] == self.ends[1] || chosen.is_some_and(|column| self.ends.contains(&column)) {
            return Err(Error::malformed("the source, the target and the weight must be different columns"));
        }
        // Columns that are aligned by several tabs have the same gap throughout.
        let is_leading = first_two.iter().all(|column| self.ends.contains(column));
        self.third = (!has_header && is_leading).then(|| 2 * first_two[1] - first_two[0]);
        if options.ignores_weights {
            return Ok(());
        }
        let named = if options.weight.is_some() { chosen } else { header.weight(self.ends)? };
        let content = |at: usize| Content::of(first.get(at).copied().unwrap_or_default());
        let third = self.third.filter(|&at| content(at) == Content::Empty || content(at).may_be_weight());
        self.weight = match (named, attributes, third) {
            (Some(at), ..) if Some(at) == attributes => Weight::Attributes(at),
            (Some(at), ..) => Weight::Column { at, is_filled: chosen.is_some() || content(at) != Content::Empty },
            (None, Some(at), _) => Weight::Attributes(at),
            (None, None, Some(at)) => Weight::Column { at, is_filled: at < filled(first) },
            (None, None, None) => Weight::None,
        };
        Ok(())
    }

    pub fn has_header(&self) -> bool {
        !self.header.0.is_empty()
    }

    pub fn separator_for(&self, line: &[u8]) -> Separator {
        self.separator.unwrap_or_else(|| Separator::of(line))
    }

    /// An extra cell may be half of a number with a comma, or a row's name, and then the columns are not what they seem.
    pub fn check_width(&self, separator: Separator, cells: &[&[u8]]) -> Result<()> {
        let (found, width) = (filled(cells), self.width);
        let model = match (self.has_header(), separator, self.weight) {
            (true, ..) if found > width => "the header",
            (false, Separator::Mark(b','), Weight::Column { at, is_filled: true })
                if found > width || (cells.len() < width && cells.len() > at) =>
            {
                "the first edge"
            }
            _ => return Ok(()),
        };
        Err(Error::malformed(format!(
            "the line has {found} columns and {model} has {width}; keep to one edge a line, name every column, put `#` \
            before a title, and use a point for decimals"
        )))
    }
}

/// Names and labels may hold spaces and other marks, so lines that have them must all use one separator.
fn separator_of(above: Option<&Line>, first: &Line) -> Option<Separator> {
    let of_header = above.filter(|line| in_use(&line.cells()).count() >= 2).map(|line| Separator::of_text(&line.text));
    match of_header.filter(|separator| separator.is_in(&first.text)) {
        Some(Separator::Blanks | Separator::TAB) | None if first.starts_with_two_numbers() => None,
        Some(separator) => Some(separator),
        None => Some(Separator::of_text(&first.text)),
    }
}

/// A header's names, split as the edges are. Between tabs, they may have spaces.
fn names_in(line: &Line, of_edges: Separator) -> Cells<'_> {
    let own = line.cells();
    let is_tabbed = of_edges == Separator::Blanks && Separator::of_text(&line.text) == Separator::TAB;
    if is_tabbed || Header(own.clone()).certainty().is_some() {
        return own;
    }
    of_edges.split(&line.text).unwrap_or_default()
}

/// A title has one cell or, where spaces separate the cells, more words than there are columns.
fn is_title(line: &Line, of_edges: Separator, first_edge: &Cells) -> bool {
    let header = Header(names_in(line, of_edges));
    let has_spare_words = Separator::of_text(&line.text) == Separator::Blanks && header.0.len() > first_edge.len();
    let names_ends = || {
        header.certainty().is_some()
            && header.ends(None).is_ok_and(|ends| ends.iter().all(|&end| end < first_edge.len()))
    };
    in_use(&header.0).count() < 2 || (has_spare_words && !names_ends())
}
