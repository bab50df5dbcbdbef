//! What the names of columns mean.

use std::collections::HashMap;

use super::content::is_letter_or_digit;

const SOURCES: &[&str] = &["source", "src", "from", "origin", "sender"];
const TARGETS: &[&str] = &["target", "tgt", "dst", "dest", "destination", "to", "receiver", "recipient"];
/// The words by which the names of a source's and a target's columns differ.
const OPPOSITES: [[&[&str]; 2]; 9] = [
    [SOURCES, TARGETS],
    [&["u"], &["v"]],
    [&["row"], &["col", "column"]],
    [&["i"], &["j"]],
    [&["1"], &["2"]],
    [&["a"], &["b"]],
    [&["first"], &["second"]],
    [&["start"], &["end"]],
    [&["init"], &["term"]],
];
const VERTICES: &[&str] = &["node", "vertex", "id", "idx", "index"];
const MEASURES: &str = "weight weights cost length distance dist km miles duration value val data score rating sign \
    strength similarity probability capacity flow amount frequency";
const UNITS: &str = "m km mi ft meters metres miles s sec min kg int float double";
const TIMES: &str = "timestamp stamp ts unixts unixtime epoch date datetime year timeset at";
const MOMENTS: &str = "t time unix start end created event";
const LABELS: &str = "id osmid idx index key edge link type kind category class label name directed";

/// The words of a name, in lower case: `FromNodeId` and `from_node_id` have the same three, and `Node1` has two.
fn words(name: &[u8]) -> Vec<String> {
    // No known name is this long, and the work on one grows with the square of its words.
    const MAX_NAME_BYTES: usize = 64;
    if name.len() > MAX_NAME_BYTES {
        return Vec::new();
    }
    let same_word = |a: &u8, b: &u8| {
        a.is_ascii_digit() == b.is_ascii_digit() && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    let words = name.split(|&byte| !is_letter_or_digit(byte)).flat_map(|letters| letters.chunk_by(same_word));
    words.map(|word| String::from_utf8_lossy(word).to_lowercase()).collect()
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// What a column that holds no vertices is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Weight,
    /// A quantity such as a cost or a length, which is the weight if it has no rival.
    Measure,
    Time,
    /// Never a weight, even if it is a number.
    Label,
    Unknown,
}

impl Role {
    pub fn of(name: &[u8]) -> Self {
        let words = words(name);
        let mut words = Vec::from_iter(words.iter().map(String::as_str));
        while matches!(words[..], [_, .., unit] if is_among(unit, UNITS)) {
            words.pop();
        }
        // `source_score` is about a vertex, and not the edge.
        let is_of_vertex = words.iter().any(|word| SOURCES.contains(word) || TARGETS.contains(word));
        match words[..] {
            ["weight" | "weights"] | ["edge", "weight"] => Self::Weight,
            ["w" | "wt" | "count"] | ["travel", "time"] => Self::Measure,
            [.., last] if is_among(last, MEASURES) && !is_of_vertex => Self::Measure,
            [.., last] if is_among(last, TIMES) || words.iter().all(|word| is_among(word, MOMENTS)) => Self::Time,
            [.., last] if is_among(last, LABELS) => Self::Label,
            _ => Self::Unknown,
        }
    }
}

/// How surely two names stand for the ends of an edge.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Certainty {
    /// Such as `gene1` and `gene2`. So are `lat1` and `lat2`, so these count only as the first two columns.
    Opposites,
    /// Such as `from_node_id` and `to_node_id`, or `u` and `v`.
    Vertices,
    /// Such as `source` and `target`.
    Plain,
}

/// Each pair of columns whose names differ only in a word for the source and one for the target.
pub(super) fn opposite_columns(names: &[&[u8]]) -> Vec<([usize; 2], Certainty)> {
    let mut sides: HashMap<_, [Vec<usize>; 2]> = HashMap::new();
    for (column, name) in names.iter().enumerate() {
        let words = words(name);
        if words.len() > 1 && Role::of(name) == Role::Time {
            continue;
        }
        for (at, word) in words.iter().enumerate() {
            for (kind, opposites) in OPPOSITES.iter().enumerate() {
                if let Some(side) = opposites.iter().position(|side| side.contains(&word.as_str())) {
                    sides.entry((kind, [&words[..at], &words[at + 1..]].concat())).or_default()[side].push(column);
                }
            }
        }
    }
    let mut pairs = Vec::new();
    for ((kind, rest), [sources, targets]) in sides {
        let certainty = match (OPPOSITES[kind][0][0], rest.last()) {
            ("source", None) => Certainty::Plain,
            ("u" | "row", None) => Certainty::Vertices,
            (_, Some(last)) if VERTICES.contains(&last.as_str()) => Certainty::Vertices,
            _ => Certainty::Opposites,
        };
        // Two candidates for either end are enough to show that the choice is ambiguous.
        for &source in sources.iter().take(2) {
            let targets = targets.iter().take(2).filter(|&&target| target != source);
            pairs.extend(targets.map(|&target| ([source, target], certainty)));
        }
    }
    pairs
}
