//! A run's hold on its variables, from its turn in their lines until it has ended.
//!
//! A run waits for its variables before it asks for admission, and never the other way round, so the two queues cannot
//! wait for each other.

mod lines;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{self, Arc};

use futures::channel::oneshot;

use self::lines::{Access, End, Granted, Lines, Ticket, Wanted};
use crate::backend::Finished;
use crate::data::{Kind, Spec, Value};
use crate::error::{Cause, Error, Result};
use crate::graph::Values;
use crate::panics::{catch_panic, contain};
use crate::plan::Program;

/// What a variable holds: one value, or the several of a live matrix. An error says why they have been lost.
type Held = Result<Values>;

/// Sees a variable's new values before any other run does. It must not block.
type AfterUpdate = dyn Fn(&Arc<Cell>, &[Value]) + Send + Sync;

struct Waiter {
    claims: Vec<Claim>,
    /// Gets `None` if the request is withdrawn.
    start: Box<dyn FnOnce(Option<Turn>) + Send>,
}

/// An executor's variables.
#[derive(Default)]
pub(super) struct Table(Lines<Held, Waiter>);

/// One variable, whose values last as long as this does.
pub(super) struct Cell {
    table: Arc<Table>,
    id: u64,
    parts: usize,
    /// Only then must a writer wait for earlier readers.
    may_be_overwritten: bool,
    after_update: Box<AfterUpdate>,
}

/// A variable that is bound to a run.
#[derive(Clone)]
pub(super) struct Claim {
    cell: Arc<Cell>,
    access: Access,
    end: End,
    pub inputs: Range<usize>,
}

impl Claim {
    /// For a run that changes no result: it goes ahead of those that are waiting.
    pub fn at_the_front(self) -> Self {
        Self { end: End::Front, ..self }
    }
}

/// Dropping it lets the next in line go ahead, so a run that ends in any way leaves its variables whole.
pub(super) struct Turn {
    held: Vec<(Claim, Held)>,
    /// The inputs that the run may overwrite.
    writable: Vec<usize>,
}

/// A place in line. Dropping it withdraws a request that is still waiting.
pub(super) struct Place {
    table: Arc<Table>,
    ticket: Ticket,
}

impl Table {
    pub fn add(self: &Arc<Self>, values: Values, after_update: Box<AfterUpdate>) -> Arc<Cell> {
        let may_be_overwritten = matches!(values[0].spec().kind, Kind::Array | Kind::Dense);
        let parts = values.len();
        Arc::new(Cell { table: self.clone(), id: self.0.add(Ok(values)), parts, may_be_overwritten, after_update })
    }

    /// Checks that a run of `program` can have these variables.
    pub fn check(self: &Arc<Self>, claims: &[Claim], program: &Program) -> Result<()> {
        let at = |input: usize, cause| Err(Error::at(&program.work.inputs[input].name, cause));
        for (index, claim) in claims.iter().enumerate() {
            let clashes =
                |other: &Claim| other.cell.id == claim.cell.id && [other.access, claim.access].contains(&Access::Write);
            if !Arc::ptr_eq(&claim.cell.table, self) {
                return at(claim.inputs.start, Cause::Invalid("the variable belongs to another executor".into()));
            }
            if claims[..index].iter().any(clashes) {
                let mistake = "a variable that the run updates can be bound to only one input";
                return at(claim.inputs.start, Cause::Invalid(mistake.into()));
            }
        }
        match program.updates.iter().find(|update| !claims.iter().any(|claim| claim.inputs.contains(&update.input))) {
            Some(update) => {
                let mistake = "the graph updates this input, so bind a variable by `bind_variable` or `bind_live`";
                at(update.input, Cause::Invalid(mistake.into()))
            }
            None => Ok(()),
        }
    }

    pub fn try_enter(&self, claims: &[Claim]) -> Option<Turn> {
        self.0.try_enter(&wanted(claims)).map(|values| Turn::new(claims.to_vec(), values))
    }

    /// Joins the lines. `start` is called once, by the thread that ends the wait, and must not block.
    pub fn enter(self: &Arc<Self>, claims: Vec<Claim>, start: impl FnOnce(Option<Turn>) + Send + 'static) -> Place {
        let (ticket, granted) = self.0.enter(claims[0].end, wanted(&claims), Waiter { claims, start: Box::new(start) });
        start_all(granted);
        Place { table: self.clone(), ticket }
    }
}

fn wanted(claims: &[Claim]) -> Vec<Wanted> {
    claims.iter().map(|claim| (claim.cell.id, claim.access)).collect()
}

/// A waiter that fails at once ends its turn, which grants the next. They are started in a loop, since recursion would
/// overflow the stack on a long line.
fn start_all(granted: Granted<Held, Waiter>) {
    type Pending = VecDeque<(Waiter, Vec<Held>)>;
    thread_local! {
        /// Present while this thread is in the loop.
        static PENDING: RefCell<Option<Pending>> = const { RefCell::new(None) };
    }
    if granted.is_empty() {
        return;
    }
    let is_nested = PENDING.with_borrow(Option::is_some);
    PENDING.with_borrow_mut(|pending| pending.get_or_insert_default().extend(granted));
    if is_nested {
        return;
    }
    while let Some((Waiter { claims, start }, values)) =
        PENDING.with_borrow_mut(|pending| pending.as_mut()?.pop_front())
    {
        contain(|| start(Some(Turn::new(claims, values))));
    }
    PENDING.set(None);
}

impl Cell {
    /// For a run of `program` that has it at the inputs from `first` on.
    pub fn claim(self: &Arc<Self>, program: &Program, first: usize) -> Claim {
        let inputs = first..first + self.parts;
        let access = if program.updates.iter().any(|update| inputs.contains(&update.input)) {
            Access::Write
        } else if self.may_be_overwritten && !program.work.has_loops {
            Access::Read
        } else {
            // A loop may never end, so it must not hold up writers. One that comes meanwhile makes a copy.
            Access::Snapshot
        };
        Claim { cell: self.clone(), access, end: End::Back, inputs }
    }

    /// Its values, once the updates that are ahead in line have ended.
    pub async fn snapshot(self: Arc<Self>) -> Result<Values> {
        let (sender, receiver) = oneshot::channel();
        let claim = Claim { cell: self.clone(), access: Access::Snapshot, end: End::Back, inputs: 0..self.parts };
        let _place = self.table.enter(vec![claim], |turn| _ = turn.map(|mut turn| sender.send(turn.held.remove(0).1)));
        receiver.await.expect("only dropping this future withdraws it")
    }
}

impl Turn {
    fn new(claims: Vec<Claim>, values: Vec<Held>) -> Self {
        Self { held: claims.into_iter().zip(values).collect(), writable: Vec::new() }
    }

    /// The variables' values, each with its input. One that the run would overwrite is marked as writable, unless
    /// something else shares it. Nothing can begin to share it before the turn ends.
    pub fn lend(&mut self, program: &Program) -> Result<Vec<(usize, Value)>> {
        let mut lent = Vec::new();
        for (claim, held) in &self.held {
            for (input, value) in claim.inputs.clone().zip(held.as_ref().map_err(Error::clone)?) {
                let is_in_place = program.updates.iter().any(|update| update.input == input && update.is_in_place);
                if is_in_place && value.is_unshared() {
                    self.writable.push(input);
                    lent.push((input, value.viewed_as(Spec { is_writable: true, ..*value.spec() })));
                } else {
                    lent.push((input, value.clone()));
                }
            }
        }
        Ok(lent)
    }

    /// Makes the updates of a run that has ended and let go of its inputs. If it failed there are none to make, but
    /// what it may have half written is lost.
    pub fn settle(&mut self, program: &Program, result: &mut Result<Finished>, may_have_committed: bool) {
        let failure = match result {
            Ok(finished) => catch_panic(|| self.update(program, finished)).err().map(Error::Internal),
            Err(error) => may_have_committed.then(|| error.clone()),
        };
        let Some(error) = failure else { return };
        for (_, held) in self.held.iter_mut().filter(|(claim, _)| self.writable.contains(&claim.inputs.start)) {
            let lost = format!("a variable is lost, since a run failed while it may have been writing there: {error}");
            *held = Err(Error::Internal(lost));
        }
        *result = Err(error);
    }

    fn update(&mut self, program: &Program, finished: &mut Finished) {
        let take = |value: &mut Value| std::mem::replace(value, Value::without_elements(*value.spec()));
        for (claim, held) in self.held.iter_mut().filter(|(claim, _)| claim.access == Access::Write) {
            let values = held.as_mut().expect("a run does not start without its values");
            for update in program.updates.iter().filter(|update| claim.inputs.contains(&update.input)) {
                let value = &mut values[update.input - claim.inputs.start];
                *value = match finished.commits.iter().position(|&(input, _)| input == update.input) {
                    Some(commit) => finished.commits.swap_remove(commit).1(take(value)),
                    None => take(&mut finished.outputs[update.output]),
                };
            }
            (claim.cell.after_update)(&claim.cell, values);
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let (claims, values): (Vec<_>, Vec<_>) = self.held.drain(..).unzip();
        // A reader's clones must be gone before a writer can look for them.
        let held = Vec::from_iter(claims.iter().zip(values).filter_map(|(claim, values)| match claim.access {
            Access::Snapshot => None,
            Access::Read => Some((claim.cell.id, None)),
            Access::Write => Some((claim.cell.id, Some(values))),
        }));
        if !held.is_empty() {
            start_all(claims[0].cell.table.0.leave(held));
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Some((waiter, granted)) = self.table.0.withdraw(self.ticket) {
            start_all(granted);
            (waiter.start)(None);
        }
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        drop(self.table.0.remove(self.id));
    }
}
