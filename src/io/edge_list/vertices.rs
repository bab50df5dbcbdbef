//! From a file's ids to rows and columns.

use std::collections::HashMap;
use std::iter::repeat_n;

use super::content::{is_failed_formula, is_letter_or_digit, is_number, starts_as_attributes};
use super::options::Ids;
use crate::io::entries::{Entries, collect};
use crate::io::error::{Error, ErrorKind, Quoted, Result};
use crate::io::text::parse_integer;

/// The id or the name that each row has in the file. At most one of the two is present.
pub(super) type Table = (Option<Vec<u64>>, Option<Vec<String>>);

pub(super) struct Vertices {
    ids: Ids,
    count: u32,
    /// When renumbering, the place of each id or name in the order of their first lines.
    id_places: HashMap<u64, u32>,
    name_places: HashMap<String, u32>,
    /// The names read so far, repeats included.
    mentions: u64,
    first_edge_vertices: u32,
    first_edge_recurs: bool,
    has_later_name: bool,
}

fn is_name(cell: &[u8]) -> bool {
    cell.iter().any(|&byte| is_letter_or_digit(byte))
        && !is_number(cell)
        && !is_failed_formula(cell)
        && !starts_as_attributes(cell)
}

impl Vertices {
    /// The first edge shows whether the ids are names.
    pub fn new(ids: Ids, first_edge: [&[u8]; 2]) -> Result<Self> {
        let name = first_edge.into_iter().find(|cell| is_name(cell));
        if let Some(name) = name.filter(|_| !ids.allows_names()) {
            return Err(not_whole(name).advising("names are read with `Ids::Renumbered`"));
        }
        Ok(Self {
            ids: if name.is_some() { Ids::Named } else { ids },
            count: 0,
            id_places: HashMap::new(),
            name_places: HashMap::new(),
            mentions: 0,
            first_edge_vertices: 0,
            first_edge_recurs: false,
            has_later_name: false,
        })
    }

    pub fn has_names(&self) -> bool {
        self.ids == Ids::Named
    }

    pub fn has_name(&self, name: &[u8]) -> bool {
        str::from_utf8(name).is_ok_and(|name| self.name_places.contains_key(name))
    }

    /// Whether a later edge has one of the first edge's names.
    pub fn first_edge_recurs(&self) -> bool {
        self.first_edge_recurs
    }

    /// Whether there are later edges, and all of them are between numbers.
    pub fn is_first_edge_alone_in_names(&self) -> bool {
        self.mentions > 2 && !self.has_later_name
    }

    pub fn index_of(&mut self, cell: &[u8]) -> Result<u32> {
        let index = match self.ids {
            _ if cell.is_empty() => return Err(Error::malformed("an edge needs two ids, and one is missing")),
            Ids::FromZero => parse_id(cell)?,
            Ids::FromOne => {
                parse_id(cell)?.checked_sub(1).ok_or_else(|| Error::malformed("an id is 0, but they count from 1"))?
            }
            Ids::Renumbered => {
                self.id_places.try_reserve(1).map_err(|_| Error::out_of_memory("the table of ids"))?;
                (*self.id_places.entry(parse_id(cell)?).or_insert(self.count)).into()
            }
            Ids::Named => self.place_of_name(cell)?.into(),
        };
        if index >= u32::MAX.into() {
            let cause = format!("the id {} takes the vertices past the limit of {}", Quoted(cell), u32::MAX);
            let error = Error::too_large(cause);
            let advice = "have the ids renumbered, with `Ids::Renumbered`";
            return Err(if self.ids.allows_names() { error } else { error.advising(advice) });
        }
        self.count = self.count.max(index as u32 + 1);
        Ok(index as u32)
    }

    fn place_of_name(&mut self, cell: &[u8]) -> Result<u32> {
        let refusal = |why| Error::malformed(format!("the name {} {why}", Quoted(cell)));
        if is_failed_formula(cell) || starts_as_attributes(cell) {
            return Err(refusal("is not that of a vertex"));
        }
        let name = str::from_utf8(cell).map_err(|_| refusal("is not UTF-8; save the file in that encoding"))?;
        let unescaped = name.contains("\"\"").then(|| name.replace("\"\"", "\""));
        let name = unescaped.as_deref().unwrap_or(name);
        let place = self.name_places.get(name).copied().unwrap_or(self.count);
        if place == self.count {
            let mut owned = String::new();
            let reserved = owned.try_reserve_exact(name.len()).and(self.name_places.try_reserve(1));
            reserved.map_err(|_| Error::out_of_memory("the table of names"))?;
            owned.push_str(name);
            self.name_places.insert(owned, place);
        }
        self.mentions += 1;
        if self.mentions <= 2 {
            self.first_edge_vertices = place + 1;
        } else {
            self.first_edge_recurs |= place < self.first_edge_vertices;
            self.has_later_name = self.has_later_name || is_name(cell);
        }
        Ok(place)
    }

    /// The number of vertices and, if they are renumbered, what each was. The entries then get their final indices.
    pub fn finish<T>(self, entries: &mut Entries<T>) -> Result<(u32, Table)> {
        let ends = [&mut entries.rows[..], &mut entries.cols[..]];
        let table = match self.ids {
            Ids::FromZero | Ids::FromOne => (None, None),
            Ids::Renumbered => (Some(sort_places(self.id_places, ends)?), None),
            Ids::Named => (None, Some(sort_places(self.name_places, ends)?)),
        };
        Ok((self.count, table))
    }
}

/// Gives the keys in ascending order, and turns the places at the edges' `ends` into places among those.
fn sort_places<K: Ord>(places: HashMap<K, u32>, ends: [&mut [u32]; 2]) -> Result<Vec<K>> {
    let count = places.len();
    let mut sorted = collect(count, places.into_iter())?;
    sorted.sort_unstable();
    let mut ranks = collect(count, repeat_n(0, count))?;
    for (&(_, place), rank) in sorted.iter().zip(0..) {
        ranks[place as usize] = rank;
    }
    for index in ends.into_iter().flatten() {
        *index = ranks[*index as usize];
    }
    collect(count, sorted.into_iter().map(|(key, _)| key))
}

fn not_whole(cell: &[u8]) -> Error {
    Error::malformed(format!("the id {} is not a whole number of 0 or more", Quoted(cell)))
}

/// `3.0` and `3e+00` are ids too, since a table of floats is saved so.
fn parse_id(cell: &[u8]) -> Result<u64> {
    let refusal = |why| Err(Error::malformed(format!("the id {} {why}", Quoted(cell))));
    let has_point = cell.contains(&b'.');
    match parse_integer(cell) {
        Ok(Some(id)) if id > u64::MAX.into() => {
            Err(Error::too_large(format!("the id {} is past the limit of 64 bits", Quoted(cell))))
        }
        Ok(Some(1..1000)) if cell.ends_with(b".000") => refusal("may count thousands; write it as plain digits"),
        // A spreadsheet shows a number of 12 digits or more as `1.23457E+11`, and saves what it shows.
        Ok(Some(id @ 100_000_000_000..)) if has_point && cell.len() <= id.ilog10() as usize => {
            refusal("has lost digits; save ids in full")
        }
        Ok(Some(id @ 0..)) => Ok(id as u64),
        Err(error) if error.kind() == ErrorKind::TooLarge => Err(error),
        _ if is_name(cell) => Err(not_whole(cell).advising("if it is a name, read every id as one with `Ids::Named`")),
        _ => Err(not_whole(cell)),
    }
}
