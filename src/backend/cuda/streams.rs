//! The streams that runs are launched on. Each costs device memory that the driver never gives back, so instances
//! share a few.
//!
//! An instance parks its stream between runs and usually finds it still there. Once there are enough streams, an
//! instance that has none takes another instance's. Only an idle stream is taken, so an instance that has lost its
//! stream has no work left on the device.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::driver::Stream;
use super::traffic::Traffic;
use crate::backend::Caller;
use crate::error::Result;

/// Beyond this many of one priority, a stream is made only if all the others are in use.
const ENOUGH_STREAMS: usize = 64;

/// Where an instance leaves its stream between runs.
pub(super) type Parking = Arc<Mutex<Option<Stream>>>;

/// The streams of one priority.
pub(super) struct SharedStreams {
    urgent: bool,
    /// The parking place of each instance that has a stream, in the order in which they got their streams.
    holders: Mutex<VecDeque<Weak<Mutex<Option<Stream>>>>>,
}

impl SharedStreams {
    pub fn new(urgent: bool) -> Self {
        Self { urgent, holders: Mutex::default() }
    }

    pub fn len(&self) -> usize {
        self.holders.lock().iter().filter(|holder| holder.strong_count() > 0).count()
    }

    /// A stream for the instance that parks at `parking`. An async worker gets `None` if a stream must be created.
    pub fn take(&self, parking: &Parking, traffic: &Traffic, caller: Caller) -> Result<Option<Stream>> {
        if let Some(own) = parking.lock().take() {
            return Ok(Some(own));
        }
        let stream = match self.take_from_another()? {
            Some(stream) => stream,
            None if caller == Caller::AsyncWorker => return Ok(None),
            None => {
                let _paused = traffic.pause_loops();
                Stream::new(self.urgent)?
            }
        };
        self.holders.lock().push_back(Arc::downgrade(parking));
        Ok(Some(stream))
    }

    fn take_from_another(&self) -> Result<Option<Stream>> {
        let mut holders = self.holders.lock();
        holders.retain(|holder| holder.strong_count() > 0);
        if holders.len() < ENOUGH_STREAMS {
            return Ok(None);
        }
        for at in 0..holders.len() {
            let Some(parking) = holders[at].upgrade() else { continue };
            let Some(mut parked) = parking.try_lock() else { continue };
            if parked.as_ref().map_or(Ok(false), Stream::is_idle)? {
                holders.remove(at);
                return Ok(parked.take());
            }
        }
        Ok(None)
    }
}
