//! The flags that say how to read a file. The example of `sparsedag-mpi` has them too.

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use sparsedag::Triplets;
use sparsedag::io::{EdgeColumn, EdgeOptions, Edges, Ids};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    /// Matrix Market: any name but those below.
    #[value(name = "mtx", alias = "matrix-market")]
    MatrixMarket,
    /// An edge list: .txt, .csv, .tsv, .edges, .edgelist, .el, .wel, or KONECT's out.NAME.
    #[value(name = "edges", alias = "edge-list", alias = "edgelist")]
    EdgeList,
    /// SciPy's .npz.
    #[cfg(feature = "numpy")]
    Npz,
}

impl Format {
    /// What a name's extension says, apart from a last `.gz`.
    pub fn of_extension(path: &Path) -> Option<Self> {
        let name = path.to_string_lossy().to_lowercase();
        match name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?.1 {
            "mtx" => Some(Self::MatrixMarket),
            "txt" | "csv" | "tsv" | "edges" | "edgelist" | "el" | "wel" => Some(Self::EdgeList),
            #[cfg(feature = "numpy")]
            "npz" => Some(Self::Npz),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Reading {
    /// The format of the files to read, in place of the one that their names give.
    #[arg(long = "format", alias = "input-format", value_enum, value_name = "FORMAT")]
    input_format: Option<Format>,
    /// An edge list's ids count from 1.
    #[arg(long, conflicts_with_all = ["renumber", "named"])]
    one_based: bool,
    /// Numbers the ids or names that occur in an edge list from 0, in ascending order.
    #[arg(long, group = "renumbering")]
    renumber: bool,
    /// As --renumber, but takes every id for a name, even a number.
    #[arg(long, group = "renumbering")]
    named: bool,
    /// The columns of an edge list's ids, by their names or by their numbers from 1.
    #[arg(long, value_name = "SOURCE,TARGET", value_parser = two_columns)]
    columns: Option<[EdgeColumn; 2]>,
    /// The column of an edge list's weights, likewise.
    #[arg(long, value_name = "COLUMN", conflicts_with = "ignore_weights")]
    weight_column: Option<String>,
    /// Gives every edge of an edge list the value 1.
    #[arg(long)]
    ignore_weights: bool,
    /// Whether an edge list's first line is a header, if it could also be an edge.
    #[arg(long, value_name = "yes|no", hide_possible_values = true, value_parser = clap::builder::BoolishValueParser::new())]
    header: Option<bool>,
    #[arg(skip)]
    vertices: OnceLock<Vec<String>>,
}

fn column(text: &str) -> EdgeColumn {
    text.parse::<usize>().map_or(text.into(), EdgeColumn::from)
}

fn two_columns(text: &str) -> Result<[EdgeColumn; 2], &'static str> {
    Vec::from_iter(text.split(',').map(column)).try_into().map_err(|_| "expected two columns with a comma between them")
}

impl Reading {
    pub fn format_of(&self, path: &Path) -> Format {
        self.format_by(path, || {
            // What is read from a pipe is gone.
            let (file, mut start) = (path.is_file().then(|| File::open(path)), [0; 2]);
            file?.and_then(|mut file| file.read_exact(&mut start)).ok().map(|()| start)
        })
    }

    /// KONECT calls its files `out.NAME`. So do people their results, hence the look at the `start` for a banner.
    pub fn format_by(&self, name: &Path, start: impl FnOnce() -> Option<[u8; 2]>) -> Format {
        self.input_format.or(Format::of_extension(name)).unwrap_or_else(|| {
            let is_out = name.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"out."));
            if is_out && start() != Some(*b"%%") { Format::EdgeList } else { Format::MatrixMarket }
        })
    }

    pub fn edge_options(&self) -> EdgeOptions {
        let ids = match self {
            Self { one_based: true, .. } => Ids::FromOne,
            Self { renumber: true, .. } => Ids::Renumbered,
            Self { named: true, .. } => Ids::Named,
            _ => Ids::FromZero,
        };
        let options = EdgeOptions::new().ids(ids).ignore_weights(self.ignore_weights);
        let options = self.columns.map_or(options, |[source, target]| options.columns(source, target));
        let options = self.weight_column.as_ref().map_or(options, |weight| options.weight_column(column(weight)));
        self.header.map_or(options, |has_header| options.header(has_header))
    }

    /// Each list is renumbered on its own, so two can be combined only if they have the same vertices.
    pub fn matrix_of<T>(&self, path: &Path, edges: Edges<T>) -> Result<Triplets<T>, String> {
        let table = edges.names.or(edges.ids.map(|ids| ids.iter().map(u64::to_string).collect()));
        if table.is_some_and(|table| self.vertices.set(table).is_err_and(|table| Some(&table[..]) != self.vertices())) {
            let path = path.display();
            return Err(format!(
                "{path}: its vertices are not those of the file before, so renumbered rows would differ"
            ));
        }
        Ok(edges.matrix)
    }

    /// What each row stands for, once a renumbered list has been read.
    pub fn vertices(&self) -> Option<&[String]> {
        self.vertices.get().map(Vec::as_slice)
    }
}

/// An error's message, with flags in place of the library's options.
pub fn with_flags(error: &dyn Error) -> String {
    const FLAGS: [(&str, &str); 6] = [
        ("`Ids::Renumbered`", "--renumber"),
        ("`Ids::Named`", "--named"),
        ("`EdgeOptions::columns`", "--columns"),
        ("`EdgeOptions::weight_column`", "--weight-column"),
        ("`EdgeOptions::ignore_weights`", "--ignore-weights"),
        ("`EdgeOptions::header`", "--header yes or --header no"),
    ];
    let message = FLAGS.iter().fold(error.to_string(), |message, (option, flag)| message.replace(option, flag));
    if message.contains("expected a `%%MatrixMarket` banner") {
        return message
            + "; METIS files and other adjacency lists are not read, but if each line is one edge, give \
            --format edges (to coo_merge, --input-format edges)";
    }
    message
}
