//! A request's place and deadline, which last from its first byte until its response has been sent.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{ConnectInfo, Request};
use axum::middleware::Next;
use axum::response::Response;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

/// A client can see its response, and call again, a moment before its place comes back.
const WAIT_FOR_A_PLACE: Duration = Duration::from_millis(20);

/// One of `--max-requests`. It comes back when the last clone is dropped.
pub type Place = Arc<OwnedSemaphorePermit>;

#[derive(Clone)]
pub struct Limits {
    pub places: Arc<Semaphore>,
    pub timeout: Duration,
}

enum Stage {
    Idle,
    Unanswered,
    Sending,
}

struct State {
    stage: Stage,
    deadline: Instant,
    place: Option<Place>,
}

impl State {
    fn new(stage: Stage, limits: &Limits) -> Self {
        Self { stage, deadline: Instant::now() + limits.timeout, place: None }
    }
}

/// Where a connection is in its current request. The socket and the handlers share it.
#[derive(Clone)]
pub struct Turn {
    limits: Limits,
    state: Arc<Mutex<State>>,
}

impl Turn {
    pub fn new(limits: Limits) -> Self {
        Self { state: Arc::new(Mutex::new(State::new(Stage::Idle, &limits))), limits }
    }

    /// When the request runs out of time, or else the wait for one does.
    pub fn deadline(&self) -> Instant {
        self.state.lock().deadline
    }

    pub fn is_sending(&self) -> bool {
        matches!(self.state.lock().stage, Stage::Sending)
    }

    /// Starts the clock and takes a free place, unless a request is under way.
    pub fn begin(&self) {
        let mut state = self.state.lock();
        if let Stage::Idle = state.stage {
            *state = State::new(Stage::Unanswered, &self.limits);
            state.place = self.limits.places.clone().try_acquire_owned().ok().map(Arc::new);
        }
    }

    /// The request's place, or `None` if the server is full.
    pub async fn place(&self) -> Option<Place> {
        if self.state.lock().place.is_none() {
            let permit = timeout(WAIT_FOR_A_PLACE, self.limits.places.clone().acquire_owned()).await.ok()?.ok()?;
            self.state.lock().place = Some(Arc::new(permit));
        }
        self.state.lock().place.clone()
    }

    /// Ends the request if it has been answered. Responses are whole, so the first flush after that sends the last byte.
    pub fn flushed(&self) {
        if self.is_sending() {
            *self.state.lock() = State::new(Stage::Idle, &self.limits);
        }
    }
}

/// Middleware that tells the turn when its request has been answered.
pub async fn track(ConnectInfo(turn): ConnectInfo<Turn>, request: Request, next: Next) -> Response {
    // A pipelined request's bytes came in during the turn before.
    turn.begin();
    turn.state.lock().stage = Stage::Unanswered;
    let response = next.run(request).await;
    turn.state.lock().stage = Stage::Sending;
    response
}
