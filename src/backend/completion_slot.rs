//! The slot through which a run's result reaches its future. It knows nothing of CUDA, so loom can check it.
//!
//! Three parties share a slot: the thread that launches the run, the future, and the reactor.
//!
//! | Stage | Who owns the run | What ends the stage |
//! |---|---|---|
//! | `Held` | a queue, or one thread | that thread calls `launch` or `complete` |
//! | `Launched` | the slot | the future or the reactor wins `take_if`, and the run is `Held` by the winner |
//! | `Done` | nobody; the slot has its result | the future takes the result, or is dropped |
//!
//! The future never owns a run across a poll, so dropping or forgetting it frees nothing that a device may be using.

use std::task::Waker;

// The standard library's here, and loom's in the tests that include this file.
use super::sync::{Mutex, MutexGuard};

enum Stage<R, T> {
    Held,
    Launched(R),
    Done(Option<T>),
}

struct State<R, T> {
    stage: Stage<R, T>,
    waker: Option<Waker>,
    /// Whether the future is busy-polling the run, so that the reactor need not.
    watched: bool,
    abandoned: bool,
}

/// Holds an active run `R` while the device works on it, and then the run's result `T`.
pub(crate) struct CompletionSlot<R, T>(Mutex<State<R, T>>);

impl<R, T> CompletionSlot<R, T> {
    pub fn new(watched: bool) -> Self {
        Self(Mutex::new(State { stage: Stage::Held, waker: None, watched, abandoned: false }))
    }

    fn state(&self) -> MutexGuard<'_, State<R, T>> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// Stores a run that has just been launched. Returns whether the future is watching it.
    pub fn launch(&self, run: R) -> bool {
        let mut state = self.state();
        state.stage = Stage::Launched(run);
        state.watched
    }

    /// Takes the run if `is_over(run, watched)`. Of all the threads that try, exactly one gets it.
    pub fn take_if(&self, is_over: impl FnOnce(&R, bool) -> bool) -> Option<R> {
        let mut state = self.state();
        if !matches!(&state.stage, Stage::Launched(run) if is_over(run, state.watched)) {
            return None;
        }
        match std::mem::replace(&mut state.stage, Stage::Held) {
            Stage::Launched(run) => Some(run),
            _ => unreachable!("the stage was checked under this lock"),
        }
    }

    /// Delivers the result, or drops it if the future is gone.
    pub fn complete(&self, result: T) {
        let mut state = self.state();
        if state.abandoned {
            drop(state);
            return;
        }
        state.stage = Stage::Done(Some(result));
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    /// Takes the result if there is one. Otherwise the future keeps watching, if it wants to and the run is on the
    /// device, or else sleeps until `waker` is woken.
    pub fn poll(&self, waker: &Waker, wants_to_watch: bool) -> Polled<T> {
        let mut state = self.state();
        let is_launched = match &mut state.stage {
            Stage::Done(result) => return Polled::Ready(result.take().expect("a run was polled after it finished")),
            stage => matches!(stage, Stage::Launched(_)),
        };
        let was_watched = std::mem::replace(&mut state.watched, wants_to_watch && is_launched);
        if state.watched {
            return Polled::Watching;
        }
        state.waker = Some(waker.clone());
        Polled::Sleeping { needs_reactor: was_watched && is_launched }
    }

    /// Records that the future was dropped. Returns whether it was watching a run, which the reactor must now poll.
    pub fn abandon(&self) -> bool {
        let mut state = self.state();
        state.abandoned = true;
        let needs_reactor = std::mem::take(&mut state.watched) && matches!(state.stage, Stage::Launched(_));
        let unwanted =
            (state.waker.take(), if let Stage::Done(result) = &mut state.stage { result.take() } else { None });
        drop(state);
        drop(unwanted);
        needs_reactor
    }

    pub fn is_abandoned(&self) -> bool {
        self.state().abandoned
    }
}

pub(crate) enum Polled<T> {
    Ready(T),
    Watching,
    /// With `needs_reactor`, the future has just stopped watching a launched run, so the reactor must poll that run.
    Sleeping {
        needs_reactor: bool,
    },
}
