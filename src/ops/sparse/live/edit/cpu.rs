//! The next delta, made on the host.

use super::batch::{ADDITIONS, DELETIONS, LISTS, UPSERTS};
use crate::abi;
use crate::data::{Column, Number, Value};
use crate::ops::sparse::live::host::{HostLayers, Link, Stored};

/// A delta on the host that is being built in order.
pub(super) struct Delta<T> {
    rows: Vec<u32>,
    cols: Vec<u32>,
    values: Vec<T>,
    links: Vec<Link>,
    /// The entries that it adds to the base, less those that it removes.
    net: i64,
}

impl<T: Number> Delta<T> {
    fn with_capacity(changes: usize) -> Self {
        let [rows, cols] = [(); 2].map(|()| Vec::with_capacity(changes));
        Self { rows, cols, values: Vec::with_capacity(changes), links: Vec::with_capacity(changes), net: 0 }
    }

    /// Of `link`, only what it says of the base counts.
    #[inline]
    fn push(&mut self, (row, col): (u32, u32), value: Option<T>, link: Link) {
        let flags = link.flags & abi::LINK_IS_IN_BASE | if value.is_some() { abi::LINK_IS_STORED } else { 0 };
        self.rows.push(row);
        self.cols.push(col);
        self.values.push(value.unwrap_or_else(T::zeroed));
        self.links.push(Link { rank: link.rank, position: (i64::from(link.rank) + self.net) as u32, flags });
        self.net += i64::from(value.is_some()) - i64::from(link.is_in_base());
    }

    pub fn into_columns(self) -> (Vec<Column>, i64) {
        let links = bytemuck::cast_vec::<_, u32>(self.links);
        (vec![self.rows.into(), self.cols.into(), self.values.into(), links.into()], self.net)
    }
}

/// Each change's place, its value unless it is a deletion, and its link.
fn changes_of<T: Number>(matrix: HostLayers<'_>) -> impl Iterator<Item = ((u32, u32), Option<T>, Link)> {
    let places = matrix.rows.iter().copied().zip(matrix.cols.iter().copied());
    let value = move |change, link: Link| link.is_stored().then(|| matrix.value(Stored::Change(change)));
    places.zip(matrix.links).zip(0..).map(move |((place, &link), change)| (place, value(change, link), link))
}

/// The base's value at this place, and the place's link.
fn look_up<T: Number>(matrix: HostLayers<'_>, (row, col): (u32, u32)) -> (Option<T>, Link) {
    let link = matrix.link_to_base(row, col);
    (link.is_in_base().then(|| matrix.value(Stored::Base(link.rank))), link)
}

pub(super) fn apply<T: Number>(matrix: HostLayers<'_>, lists: [Option<&Value>; LISTS]) -> Delta<T> {
    let mut next =
        Delta::with_capacity(matrix.links.len() + lists.iter().flatten().map(|list| list.len()).sum::<usize>());
    let mut old = changes_of::<T>(matrix).peekable();
    let mut entries = lists.map(|list| list.into_iter().flat_map(Value::positions).enumerate().peekable());
    while let Some(place) = entries.iter_mut().filter_map(|entries| Some(entries.peek()?.1)).min() {
        while let Some((earlier, value, link)) = old.next_if(|change| change.0 < place) {
            next.push(earlier, value, link);
        }
        let changed = old.next_if(|change| change.0 == place);
        let (value, link) = changed.map_or_else(|| look_up(matrix, place), |(_, value, link)| (value, link));

        let found = entries.each_mut().map(|entries| entries.next_if(|entry| entry.1 == place));
        let given = |list: usize| Some(lists[list]?.values().as_slice::<T>()[found[list]?.0]);
        let value = given(UPSERTS).or(value.filter(|_| found[DELETIONS].is_none()));
        let sum = value.zip(given(ADDITIONS)).map(|(value, added)| value.plus(added));
        next.push(place, sum.or(value).or(given(ADDITIONS)), link);
    }
    old.for_each(|(place, value, link)| next.push(place, value, link));
    next
}

pub(super) fn rebase<T: Number>(old: HostLayers<'_>, base: HostLayers<'_>) -> Delta<T> {
    let mut next = Delta::with_capacity(0);
    for (place, value, _) in changes_of::<T>(old) {
        let (shown, link) = look_up::<T>(base, place);
        if shown.as_ref().map(bytemuck::bytes_of) != value.as_ref().map(bytemuck::bytes_of) {
            next.push(place, value, link);
        }
    }
    next
}
