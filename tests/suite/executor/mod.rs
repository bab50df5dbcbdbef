//! The executor as a service leans on it.

mod completion;
mod concurrency;
mod custom_ops;
mod gate;
mod gated;
mod interop;
mod isolated;
mod observing;
