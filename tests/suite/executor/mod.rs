//! The executor as a service leans on it.

pub mod child;
mod completion;
mod concurrency;
mod custom_ops;
mod drivers;
pub mod gate;
mod gated;
mod generated;
mod hooked;
mod in_place;
mod interop;
mod isolated;
mod memory;
mod observing;
mod panics;
mod recovery;
mod reservations;
