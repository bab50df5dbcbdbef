//! Reads an edge list's lines.

use std::io::Read;
use std::path::Path;

use super::attributes::Attributes;
use super::cells::{Cells, could_be_edge, filled};
use super::layout::{Layout, Weight};
use super::options::{EdgeOptions, Ids};
use super::preamble::{Line, Preamble};
use super::records::next_record;
use super::survey::Survey;
use super::vertices::{Table, Vertices};
use super::vocabulary::Certainty;
use super::weights::Weights;
use crate::data::{DType, Number, Triplets, Value, Wrapper, with_number};
use crate::io::entries::Entries;
use crate::io::error::{Error, Quoted, Result};
use crate::io::reader::{Reader, from_file};
use crate::io::text::{Lines, Text};

/// An edge list that has been read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Edges<T> {
    /// Entry (i, j) is an edge from i to j, in the file's order. It is square, and just holds the largest id.
    pub matrix: Triplets<T>,
    /// With [`Ids::Renumbered`], the id that each row has in the file, if those are numbers.
    pub ids: Option<Vec<u64>>,
    /// The name that each row has in the file, if the ids are names, as they always are with [`Ids::Named`].
    pub names: Option<Vec<String>>,
}

impl Reader {
    /// Reads an edge list, plain or gzipped, to its end. The stream needs no buffering.
    ///
    /// A line has two ids and perhaps a weight, which is otherwise 1. Spaces, tabs, commas, semicolons or bars separate
    /// the cells, and `#` and `%` start comments. A column is used only if its name in a header or the file's form
    /// settles what it is. Where that is ambiguous, the error says so, and names the option that settles it.
    ///
    /// ```
    /// use sparsedag::io::{EdgeOptions, Ids, Reader};
    ///
    /// let text = "from,to,weight\n700,30,0.5\n30,9000000000,2\n";
    /// let edges = Reader::new().read_edges::<f32>(text.as_bytes(), EdgeOptions::new().ids(Ids::Renumbered))?;
    /// assert!(edges.matrix.as_host().unwrap().entries().eq([(1, 0, 0.5), (0, 2, 2.0)]));
    /// assert_eq!(edges.ids.unwrap(), [30, 700, 9_000_000_000]);
    /// # Ok::<(), sparsedag::io::Error>(())
    /// ```
    pub fn read_edges<T: Number>(&self, mut source: impl Read, options: EdgeOptions) -> Result<Edges<T>> {
        let (matrix, (ids, names)) = read_value(self, &mut source, &options, T::DTYPE)?;
        Ok(Edges { matrix: Triplets::wrap(matrix), ids, names })
    }

    /// Reads a file as [`read_edges`](Self::read_edges) does, and names it in any error.
    pub fn read_edges_file<T: Number>(&self, path: impl AsRef<Path>, options: EdgeOptions) -> Result<Edges<T>> {
        from_file(path.as_ref(), |file| self.read_edges(file, options))
    }
}

fn read_value(reader: &Reader, source: &mut dyn Read, options: &EdgeOptions, dtype: DType) -> Result<(Value, Table)> {
    let mut lines = Lines::new(source, reader.max_bytes)?;
    let preamble = Preamble::read(&mut lines, options)?;
    with_number!(dtype, T => read_lines::<T>(reader, &preamble, &mut lines, options))
}

fn read_lines<T: Text>(
    reader: &Reader,
    preamble: &Preamble,
    lines: &mut Lines,
    options: &EdgeOptions,
) -> Result<(Value, Table)> {
    let (mut weights, mut entries) = (Weights::default(), Entries::new(None));
    let vertices = match preamble.edges.first() {
        None => Vertices::new(options.ids, [&[]; 2])?,
        Some(first) => {
            let mut parser =
                Parser::new(preamble, first, options).map_err(|error| error.at_line_unless_known(first.number))?;
            let mut read_line = |line: &[u8], number| {
                let Some((row, col, weight)) = parser.edge_in(line, number)? else { return Ok(()) };
                let value = weight.map_or(Ok(T::ONE), |cell| weights.parse(cell, number))?;
                match reader.part.holds(row, col) {
                    false => Ok(()),
                    true if entries.len() < reader.max_entries => entries.push((row, col, value)),
                    true => Err(Error::too_large(format!("the entries are past the limit of {}", reader.max_entries))),
                }
            };
            for line in preamble.hashtag.iter().chain(&preamble.edges) {
                read_line(&line.text, line.number).map_err(|error| error.at_line_unless_known(line.number))?;
            }
            while next_record(lines, &mut read_line)?.is_some() {}
            parser.finish(preamble, options, &weights)?
        }
    };
    weights.finish()?;
    let (order, table) = vertices.finish(&mut entries)?;
    Ok((entries.into_triplets((order, order))?.into_value(), table))
}

/// A row, a column, and the text of any weight.
type Edge<'a> = (u32, u32, Option<&'a [u8]>);

/// Turns the lines from the first edge on into edges.
struct Parser<'a> {
    layout: Layout<'a>,
    vertices: Vertices,
    attributes: Attributes,
    survey: Survey,
    /// Files that have been joined have their header more than once.
    repeated_header: Option<&'a [u8]>,
}

fn cell_at<'a>(cells: &Cells<'a>, column: usize) -> &'a [u8] {
    cells.get(column).copied().unwrap_or_default()
}

impl<'a> Parser<'a> {
    fn new(preamble: &'a Preamble, first: &Line, options: &EdgeOptions) -> Result<Self> {
        let layout = Layout::new(preamble, first, options)?;
        let cells = layout.separator_for(&first.text).split(&first.text)?;
        let vertices = Vertices::new(options.ids, layout.ends.map(|column| cell_at(&cells, column)))?;
        let survey = Survey::new(&layout, options, preamble.is_konect, vertices.has_names());
        let attributes = Attributes::new(options.weight.filter(|choice| choice.number().is_none()));
        let repeated_header = layout.header_line.filter(|_| layout.has_header()).map(|line| &line.text[..]);
        Ok(Self { layout, vertices, attributes, survey, repeated_header })
    }

    #[inline]
    fn edge_in<'l>(&mut self, line: &'l [u8], number: u64) -> Result<Option<Edge<'l>>> {
        let separator = self.layout.separator_for(line);
        let cells = separator.split(line)?;
        if filled(&cells) == 0 || Some(line) == self.repeated_header {
            if self.vertices.has_names() && could_be_edge(line, separator) {
                let cause = format!("it is open whether {} is a comment or an edge", Quoted(line));
                return Err(Error::malformed(cause).advising("put a name in quotes, or a space after a comment's mark"));
            }
            return Ok(None);
        }
        self.layout.check_width(separator, &cells)?;
        let row = self.vertices.index_of(cell_at(&cells, self.layout.ends[0]))?;
        let col = self.vertices.index_of(cell_at(&cells, self.layout.ends[1]))?;
        self.survey.observe(&cells);
        Ok(Some((row, col, self.weight_in(&cells, number)?)))
    }

    fn weight_in<'l>(&mut self, cells: &Cells<'l>, number: u64) -> Result<Option<&'l [u8]>> {
        let (cell, is_filled) = match self.layout.weight {
            Weight::None => return Ok(None),
            Weight::Attributes(at) => return self.attributes.weight_in(cell_at(cells, at), number),
            Weight::Column { at, is_filled } => (cell_at(cells, at), is_filled),
        };
        let cause = match (cell, is_filled) {
            ([], false) => return Ok(None),
            ([], true) => "the weight is missing".into(),
            (_, false) => format!("this edge has the weight {}, and the first had none", Quoted(cell)),
            (_, true) => return Ok(Some(cell)),
        };
        Err(Error::malformed(cause).advising(match self.layout.has_header() {
            true => "give every edge a weight, or use `EdgeOptions::ignore_weights`",
            // The cell may be a neighbour, whose edge would be lost if it were ignored.
            false => "give every edge a weight or, if this is an adjacency list, save one edge a line",
        }))
    }

    fn finish(self, preamble: &Preamble, options: &EdgeOptions, weights: &Weights) -> Result<Vertices> {
        self.survey.finish(&self.layout)?;
        if options.ids != Ids::Named && self.vertices.is_first_edge_alone_in_names() {
            let first = &preamble.edges[0];
            let error = Error::malformed(format!("only {} has names for ids", Quoted(&first.text)));
            return Err(error
                .advising("put `#` before it or, if it is an edge, use `Ids::Named`")
                .at_line(first.number));
        }
        if options.has_header.is_none() {
            self.doubtful_line(preamble, options, weights).map_or(Ok(()), |line| Err(line.doubt()))?;
        }
        self.attributes.finish()?;
        Ok(self.vertices)
    }

    /// The line that may be either a header or an edge.
    fn doubtful_line<'p>(&self, preamble: &'p Preamble, options: &EdgeOptions, weights: &Weights) -> Option<&'p Line> {
        let (Self { layout, vertices, .. }, first) = (self, &preamble.edges[0]);
        // pandas heads columns that have no names by their numbers, and writes every float with a point.
        if preamble.above.is_none() && first.text == b"0,1,2" && weights.has_lone_integer() {
            return Some(first);
        }
        if !vertices.has_names() {
            return None;
        }
        // Among names, a header looks like an edge. But an edge's names tend to recur, and a header's do not.
        if layout.header_line.is_some() {
            let is_sure = options.ends.is_some() || layout.header.certainty() == Some(Certainty::Plain);
            let recurs = layout.ends.iter().any(|&end| vertices.has_name(layout.header.name(end)));
            return preamble.above.as_ref().filter(|_| recurs && !is_sure);
        }
        let may_be_header = preamble.may_start_with_header && !layout.has_header() && !vertices.first_edge_recurs();
        may_be_header.then_some(first)
    }
}
