//! Who may use each variable, and when. It knows nothing of runs or devices, so loom can check it.
//!
//! Each variable has a value and a *line*. A request claims some variables, and joins all their lines in one step, under
//! the one lock. It is *granted* once it is first in all of them and each variable is free for it:
//!
//! | Access | Is free when | Gets | Until it leaves |
//! |---|---|---|---|
//! | `Snapshot` | No writer has the value | A clone | It holds nothing up, and need not leave |
//! | `Read` | No writer has the value | A clone | Writers wait |
//! | `Write` | Nobody has the value | The value itself, which it gives back or replaces | All others wait |
//!
//! All lines have the order of the tickets. So the earliest request that waits is first in all its lines, and waits only
//! for requests that have been granted, which wait for no variable. Hence nothing deadlocks. Nothing is overtaken either,
//! except by a request that goes to the `Front`, whose ticket is below all others.
//!
//! No method runs a caller's code or drops a value or a waiter under the lock. Each returns those it has granted, and
//! the caller starts them.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

// The standard library's here, and loom's in the tests that include this file.
use super::sync::{Mutex, MutexGuard};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Snapshot,
    Read,
    Write,
}

/// Where a request joins the lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// Only for work that changes no result, and so has no place in the order.
    Front,
    Back,
}

pub(crate) type Ticket = i64;

/// A variable's id, and what a request wants of it. A request that writes a variable must claim it only once.
pub(crate) type Wanted = (u64, Access);

/// Waiters that have been granted, each with a value for each of its claims.
pub(crate) type Granted<V, W> = Vec<(W, Vec<V>)>;

struct Line<V> {
    /// `None` while a writer has it.
    value: Option<V>,
    readers: usize,
    /// The tickets of the requests that wait, in ascending order.
    waiting: VecDeque<Ticket>,
}

struct State<V, W> {
    lines: FxHashMap<u64, Line<V>>,
    waiting: FxHashMap<Ticket, (Vec<Wanted>, W)>,
    /// The latest id or ticket.
    issued: u64,
}

/// Variables with values `V`, and the waiters `W` that stand for the requests in line.
pub(crate) struct Lines<V, W>(Mutex<State<V, W>>);

impl<V, W> Default for Lines<V, W> {
    fn default() -> Self {
        Self(Mutex::new(State { lines: FxHashMap::default(), waiting: FxHashMap::default(), issued: 0 }))
    }
}

impl<V: Clone, W> Lines<V, W> {
    fn state(&self) -> MutexGuard<'_, State<V, W>> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// Adds a variable, and returns its id.
    pub fn add(&self, value: V) -> u64 {
        let mut state = self.state();
        let id = state.issue();
        state.lines.insert(id, Line { value: Some(value), readers: 0, waiting: VecDeque::new() });
        id
    }

    /// Removes a variable that no request claims.
    pub fn remove(&self, id: u64) -> Option<V> {
        self.state().lines.remove(&id)?.value
    }

    /// Grants a request now, unless it would have to wait.
    pub fn try_enter(&self, claims: &[Wanted]) -> Option<Vec<V>> {
        self.state().grant(None, claims)
    }

    /// Puts a request in line, and returns its ticket. It may be granted at once.
    pub fn enter(&self, end: End, claims: Vec<Wanted>, waiter: W) -> (Ticket, Granted<V, W>) {
        let mut state = self.state();
        let (ticket, push): (_, fn(&mut _, _)) = match end {
            End::Front => (-(state.issue() as Ticket), VecDeque::push_front),
            End::Back => (state.issue() as Ticket, VecDeque::push_back),
        };
        claims.iter().for_each(|&(id, _)| push(&mut state.line(id).waiting, ticket));
        let ids = Vec::from_iter(claims.iter().map(|&(id, _)| id));
        state.waiting.insert(ticket, (claims, waiter));
        (ticket, state.advance(ids))
    }

    /// Takes a request out of line, unless it has been granted.
    pub fn withdraw(&self, ticket: Ticket) -> Option<(W, Granted<V, W>)> {
        let mut state = self.state();
        let (claims, waiter) = state.waiting.remove(&ticket)?;
        for &(id, _) in &claims {
            let waiting = &mut state.line(id).waiting;
            waiting.remove(waiting.partition_point(|&other| other < ticket));
        }
        Some((waiter, state.advance(claims.iter().map(|&(id, _)| id).collect())))
    }

    /// Ends a granted request's hold on these variables. Each that it wrote comes with its value from now on.
    pub fn leave(&self, held: impl IntoIterator<Item = (u64, Option<V>)>) -> Granted<V, W> {
        let mut state = self.state();
        let mut ids = Vec::new();
        for (id, written) in held {
            let line = state.line(id);
            match written {
                Some(value) => line.value = Some(value),
                None => line.readers -= 1,
            }
            ids.extend((!line.waiting.is_empty()).then_some(id));
        }
        state.advance(ids)
    }
}

impl<V: Clone, W> State<V, W> {
    fn issue(&mut self) -> u64 {
        self.issued += 1;
        self.issued
    }

    fn line(&mut self, id: u64) -> &mut Line<V> {
        self.lines.get_mut(&id).expect("a variable outlives the requests for it")
    }

    /// Gives a request its values if it can have them all. `ticket` is `None` for one that is not in line.
    fn grant(&mut self, ticket: Option<Ticket>, claims: &[Wanted]) -> Option<Vec<V>> {
        let is_free = |(id, access): &Wanted| {
            let Line { value, readers, waiting } = &self.lines[id];
            waiting.front() == ticket.as_ref() && value.is_some() && (*access != Access::Write || *readers == 0)
        };
        claims.iter().all(is_free).then_some(())?;
        let take = |&(id, access): &Wanted| {
            let line = self.line(id);
            line.waiting.pop_front();
            line.readers += usize::from(access == Access::Read);
            if access == Access::Write { line.value.take() } else { line.value.clone() }
        };
        claims.iter().map(take).collect()
    }

    /// Grants all that can be, starting with the requests that are first in these lines.
    fn advance(&mut self, mut ids: Vec<u64>) -> Granted<V, W> {
        let mut granted = Vec::new();
        while let Some(id) = ids.pop() {
            let Some(&ticket) = self.line(id).waiting.front() else { continue };
            let (claims, waiter) = self.waiting.remove(&ticket).expect("each ticket in a line has a request");
            match self.grant(Some(ticket), &claims) {
                Some(values) => {
                    ids.extend(claims.iter().map(|&(id, _)| id));
                    granted.push((waiter, values));
                }
                None => _ = self.waiting.insert(ticket, (claims, waiter)),
            }
        }
        granted
    }
}
