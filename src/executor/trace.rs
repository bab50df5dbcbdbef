//! Tracing that survives a subscriber's panics, and that a scoped subscriber does not miss.
//!
//! While a process has one subscriber, tracing asks whichever thread first reaches a callsite whether it is wanted, and
//! caches the answer. A thread outside a scoped subscriber would say "never" for everyone, so it must not get that far.

use tracing::level_filters::LevelFilter;
use tracing::subscriber::NoSubscriber;
use tracing::{Span, dispatcher};

use crate::error::Error;
use crate::panics::contain;

fn has_subscriber() -> bool {
    LevelFilter::current() != LevelFilter::OFF && dispatcher::get_default(|current| !current.is::<NoSubscriber>())
}

/// Emits an event. With no subscriber anywhere nothing is cached, and tracing may pass the event on to `log`.
pub(super) fn emit(event: impl FnOnce()) {
    if has_subscriber() || LevelFilter::current() == LevelFilter::OFF {
        contain(event);
    }
}

/// A span that catches its subscriber's panics.
#[derive(Default)]
pub(super) struct Trace(Option<Span>);

impl Trace {
    pub fn new(span: impl FnOnce() -> Span) -> Self {
        Self(has_subscriber().then(|| contain(span)).flatten())
    }

    /// Made with this span's subscriber, which the executor's own threads would not otherwise know.
    pub fn child(&self, span: impl FnOnce(&Span) -> Span) -> Self {
        let Some(parent) = &self.0 else { return Self(None) };
        let child = || parent.with_subscriber(|(_, subscriber)| dispatcher::with_default(subscriber, || span(parent)));
        Self(contain(child).flatten())
    }

    pub fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let entered = self.0.as_ref().and_then(|span| contain(|| span.enter()));
        let result = work();
        contain(|| drop(entered));
        result
    }

    pub fn record_error(&self, error: &Error) {
        contain(|| self.0.iter().for_each(|span| _ = span.record("error", tracing::field::display(error))));
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        contain(|| drop(self.0.take()));
    }
}
