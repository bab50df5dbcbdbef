//! Telling titles, the header and the first edges apart.

use super::cells::{Cells, Separator, could_be_edge, in_use, is_comment};
use super::content::{Content, is_number, starts_as_number};
use super::foreign;
use super::header::Header;
use super::options::{EdgeOptions, Ids};
use super::records::next_record;
use super::vocabulary::Certainty;
use crate::io::error::{Error, Quoted, Result};
use crate::io::text::{Lines, append};

/// A header and the titles above it. More lines of text than this are edges between names.
const MAX_TEXT_LINES: usize = 8;

pub(super) struct Line {
    pub text: Vec<u8>,
    pub number: u64,
}

impl Line {
    fn new(line: &[u8], number: u64) -> Result<Self> {
        let mut text = Vec::new();
        append(&mut text, line).map(|()| Self { text, number })
    }

    /// The line's cells, with the separator guessed from this line alone. A title may have none.
    pub fn cells(&self) -> Cells<'_> {
        Separator::of_text(&self.text).split(&self.text).unwrap_or_default()
    }

    fn width(&self) -> usize {
        in_use(&self.cells()).count()
    }

    fn starts_as_number(&self) -> bool {
        let start = self.text.iter().position(|byte| !is_filler(byte));
        start.is_some_and(|start| starts_as_number(&self.text[start..]))
    }

    pub fn starts_with_two_numbers(&self) -> bool {
        let cells = Separator::of(&self.text).split(&self.text).unwrap_or_default();
        in_use(&cells).take(2).filter(|&column| is_number(cells[column])).count() == 2
    }

    fn has_numeric_ids(&self, options: &EdgeOptions) -> bool {
        let cells = self.cells();
        let holds_number = |number: usize| cells.get(number.wrapping_sub(1)).is_some_and(|cell| is_number(cell));
        let is_at_chosen =
            options.ends.is_some_and(|ends| ends.iter().all(|end| end.number().is_some_and(holds_number)));
        is_at_chosen || self.starts_with_two_numbers()
    }

    /// `,0,1`, which pandas writes for a frame whose columns have no names.
    pub fn counts_columns(&self) -> bool {
        let cells = self.cells();
        let mut counted = cells.iter().skip(1).zip(0u32..);
        cells.len() > 2 && cells[0].is_empty() && counted.all(|(cell, count)| *cell == count.to_string().as_bytes())
    }

    /// A header has neither numbers nor attributes.
    fn has_data(&self) -> bool {
        self.cells().iter().any(|cell| is_number(cell) || Content::of(cell) == Content::Attributes)
    }

    /// Whether the two look like edges of one graph, as `a b` and `c d` do, or `n1 n2` and `n3 n4`.
    fn resembles(&self, next: &Self) -> bool {
        let letters = |cell: &[u8]| Vec::from_iter(cell.iter().copied().filter(|byte| !byte.is_ascii_digit()));
        let is_alike = |a: &[u8], b: &[u8]| !a.is_empty() && (a.len() * b.len() == 1 || letters(a) == letters(b));
        let (ours, theirs) = (self.cells(), next.cells());
        !next.has_data() && ours.iter().take(2).any(|a| theirs.iter().take(2).any(|b| is_alike(a, b)))
    }

    /// The error for a line that could be either a header or an edge.
    pub fn doubt(&self) -> Error {
        let cause = format!("it is open whether {} is a header or an edge", Quoted(&self.text));
        Error::malformed(cause).advising("say which with `EdgeOptions::header`").at_line(self.number)
    }
}

fn is_filler(byte: &u8) -> bool {
    b" \t,;|\"".contains(byte)
}

/// The start of a file.
#[derive(Default)]
pub(super) struct Preamble {
    /// The line above the first edge: a header, or perhaps a title.
    pub above: Option<Line>,
    /// The last comment that names a source and a target, without its mark.
    pub comment: Option<Line>,
    /// A comment such as `% asym weighted` says that the columns are KONECT's.
    pub is_konect: bool,
    /// The first comment below a line of text that could be an edge from a name such as `#rust`.
    pub hashtag: Option<Line>,
    /// The edges that were read to find this out.
    pub edges: Vec<Line>,
    /// Whether the first of those has nothing but text, and so might be a header of unknown names.
    pub may_start_with_header: bool,
}

impl Preamble {
    pub fn read(source: &mut Lines, options: &EdgeOptions) -> Result<Self> {
        let (mut preamble, mut lines, mut has_comment) = (Self::default(), Vec::<Line>::new(), false);
        // An edge ends the search, unless it may yet turn out to be the header.
        let is_enough = |lines: &[Line]| match lines {
            [] => false,
            [first] if options.has_header == Some(true) || first.counts_columns() => false,
            [.., last] => lines.len() > MAX_TEXT_LINES || last.has_numeric_ids(options),
        };
        let mut take = |text: &[u8], number| {
            foreign::check(text)?;
            if is_comment(text) {
                has_comment = true;
                return preamble.note(text, number, !lines.is_empty()).map(|()| false);
            }
            if text.iter().all(is_filler) || matches!(text, [b's', b'e', b'p', b'=', _]) {
                return Ok(false);
            }
            lines.push(Line::new(text, number)?);
            Ok(is_enough(&lines))
        };
        while next_record(source, &mut take)? == Some(false) {}
        if lines.is_empty() {
            // A graph without edges is one only if the file shows that it is an edge list.
            return if has_comment { Ok(preamble) } else { Err(Error::malformed("the file is empty")) };
        }
        let first_edge = match options.has_header {
            Some(has_header) => has_header.into(),
            None => match known_header(&lines, options) {
                Some(header) => header + 1,
                None => preamble.first_edge_under_unknown_text(&mut lines, options)?,
            },
        };
        preamble.edges = lines.split_off(first_edge);
        preamble.above = lines.pop();
        preamble
            .edges
            .retain(|edge| preamble.above.as_ref().is_none_or(|above| above.text != edge.text || above.has_data()));
        Ok(preamble)
    }

    fn note(&mut self, comment: &[u8], number: u64, is_below_text: bool) -> Result<()> {
        let marks = comment.iter().take_while(|byte| b"#% \t".contains(byte)).count();
        let line = Line::new(&comment[marks..], number)?;
        self.is_konect |= ["% sym ", "% asym ", "% bip "].iter().any(|start| comment.starts_with(start.as_bytes()));
        if is_below_text && self.hashtag.is_none() && could_be_edge(comment, Separator::of_text(comment)) {
            self.hashtag = Some(Line::new(comment, number)?);
        }
        if !line.has_data() && Header(line.cells()).certainty().is_some() {
            self.comment = Some(line);
        }
        Ok(())
    }

    /// Where the edges start, if no line names their columns in words that we know.
    fn first_edge_under_unknown_text(&mut self, lines: &mut Vec<Line>, options: &EdgeOptions) -> Result<usize> {
        let (last, texts) = lines.split_last().expect("there is a line");
        if options.ids != Ids::Named && last.has_numeric_ids(options) && !texts.iter().any(Line::starts_as_number) {
            if let [.., title, header] = texts
                && [title, header].iter().all(|line| line.width() == last.width())
            {
                let cause = format!("it is open whether {} is a title or an edge", Quoted(&title.text));
                let advice = "put `#` before a title, or read every id as a name with `Ids::Named`";
                return Err(Error::malformed(cause).advising(advice).at_line(title.number));
            }
            return Ok(texts.len());
        }
        if !options.ids.allows_names() {
            // A line that starts as an edge does is refused by its bad id, which says more.
            let may_be_first = if lines[0].has_data() { 1 } else { 2 };
            return lines.iter().take(may_be_first).position(Line::starts_as_number).ok_or_else(|| {
                let cause = format!("expected two ids, which are whole numbers, found {}", Quoted(&last.text));
                Error::malformed(cause).advising("names are read with `Ids::Renumbered`").at_line(last.number)
            });
        }
        let separator = Separator::of_text(&last.text);
        let is_title = |line: &&Line| separator.split(&line.text).is_ok_and(|cells| in_use(&cells).count() < 2);
        let titles = texts.iter().take_while(is_title).filter(|_| separator != Separator::Blanks).count();
        lines.drain(..titles);
        let is_all_text = !lines[0].has_data();
        let is_header = is_all_text && lines.get(1).is_some_and(Line::has_data);
        self.may_start_with_header = is_all_text && !is_header;
        Ok(is_header.into())
    }
}

/// The line that names the source and the target, or that pandas wrote in place of names.
fn known_header(lines: &[Line], options: &EdgeOptions) -> Option<usize> {
    if let [first, next, ..] = lines
        && first.counts_columns()
        && in_use(&next.cells()).next() == Some(0)
    {
        return Some(0);
    }
    let is_header = |&at: &usize| {
        let (line, next) = (&lines[at], lines.get(at + 1));
        let header = Header(line.cells());
        let is_there = |end: &_| header.find(end, 0).is_ok();
        if options.ends.is_some_and(|ends| ends.iter().all(is_there)) {
            return true;
        }
        let is_above_numbers = next.is_some_and(|next| next.has_numeric_ids(options));
        // A title such as "Flights from Rome to Oslo" is not split as the lines below it are.
        let separator = Separator::of_text(&line.text);
        let fits = is_above_numbers || next.is_none_or(|next| separator.is_in(&next.text));
        match header.certainty().filter(|_| fits) {
            None => false,
            Some(Certainty::Plain) => true,
            Some(_) if line.has_data() => false,
            Some(Certainty::Vertices) if is_above_numbers => true,
            Some(_) => {
                let is_below_edge = lines[..at].iter().any(|above| above.width() == line.width());
                !is_below_edge && !next.is_some_and(|next| line.resembles(next))
            }
        }
    };
    let above_numbers = lines.len().checked_sub(2).filter(|&at| lines[at + 1].has_numeric_ids(options));
    above_numbers.into_iter().chain(0..lines.len()).find(is_header)
}
