//! Folding a live matrix's delta into its base, in the background.
//!
//! A compaction is two runs. The first merges a snapshot, and holds nothing up. The second is an update like any other,
//! which costs what the delta holds: it makes that result the base, and keeps only the changes that came in between.
//! Neither changes what the matrix stores, so either can fail without harm, and both go ahead of edits that are waiting.
//! Behind a long line of those, the delta would grow without limit. Neither waits for memory that long loops hold, since the
//! second would hold up every use of the matrix meanwhile.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::data::{Bound, DType, Kind, MAX_ENTRIES, Spec, Value};
use crate::error::{Error, Result};
use crate::executor::engine::Engine;
use crate::executor::plan::{Plan, PlanOptions};
use crate::executor::trace::Trace;
use crate::executor::turn::Cell;
use crate::graph::{Graph, Values};
use crate::ops::LiveParts;

/// Each edit copies the delta. A compaction is due once those copies have cost what it would: about this many bytes for
/// each of the `Csr`'s. So the delta stays small under small batches.
const COPIES_A_COMPACTION: usize = 2;
/// A smaller matrix takes no less time to compact.
const LEAST_COMPACTED_BYTES: usize = 32 << 20;
/// It is also due once the delta, or the room for it, is this many times smaller than the `Csr`, which bounds the memory.
const CSR_OVER_DELTA: usize = 16;
const CSR_OVER_ROOM: usize = 7;
/// A delta with no more room than this is left alone.
const LEAST_ROOM_BYTES: usize = 32 << 10;

pub(super) struct Compactor {
    merge: Plan,
    rebase: Plan,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The delta's length, if that is enough for a compaction.
    due: Option<usize>,
    /// The bytes of all the deltas that edits have written since the last compaction began.
    copied: usize,
    /// After a failure, the next attempt waits until the delta is this long, or its copies have paid for one again.
    retry_from: usize,
    is_running: bool,
}

impl Progress {
    fn record(&mut self, parts: LiveParts<&Value>) {
        let csr = parts.changes.spec().with_kind(Kind::Csr).with_capacity(parts.entries.len()).packed_bytes();
        let delta: usize = [parts.changes, parts.links].iter().map(|part| part.spec().packed_bytes()).sum();
        let room = delta.max([parts.changes, parts.links].into_iter().filter_map(Value::block_bytes).sum());
        self.copied += delta;
        let has_paid = self.copied > COPIES_A_COMPACTION * csr.max(LEAST_COMPACTED_BYTES);
        let is_large = delta > csr / CSR_OVER_DELTA || room > csr / CSR_OVER_ROOM;
        if has_paid {
            self.retry_from = 0;
        }
        self.due = ((has_paid || is_large) && room > LEAST_ROOM_BYTES).then(|| parts.changes.len());
    }

    fn wanted(&self) -> Option<usize> {
        self.due.filter(|&changes| changes >= self.retry_from)
    }
}

impl Compactor {
    /// Each plan's first inputs are the matrix. The second's last is the new base.
    pub fn new(engine: &Arc<Engine>, dtype: DType) -> Result<Arc<Self>> {
        let any = Spec::new(Kind::Csr, dtype, Bound::new((u32::MAX, u32::MAX), MAX_ENTRIES));
        let (mut merge, mut rebase) = (Graph::new(), Graph::new());
        let matrix = merge.live_ports("live matrix", any);
        merge.output_of("merged", matrix.merged)?;
        let matrix = rebase.live_ports("live matrix", any);
        let base = rebase.input_like("merged", any);
        rebase.rebase(matrix, base)?;

        let [merge, rebase] = [merge, rebase].map(|graph| Plan::compile(engine, &graph, PlanOptions::new()));
        Ok(Arc::new(Self { merge: merge?, rebase: rebase?, progress: Mutex::default() }))
    }

    /// The `Csr` of a snapshot.
    pub fn merge(&self, snapshot: Values) -> impl Future<Output = Result<Value>> + Send + use<> {
        let run = self.merge.run().bind_from(0, snapshot).despite_shutdown();
        async { Ok(run.await?.into_first()) }
    }

    /// Starts a compaction if these new values call for one. It does not block.
    pub fn after_update(self: &Arc<Self>, cell: &Arc<Cell>, values: &[Value]) {
        let mut progress = self.progress.lock();
        progress.record(LiveParts::of(values));
        if progress.wanted().is_some() && !std::mem::replace(&mut progress.is_running, true) {
            let (compactor, cell) = (self.clone(), cell.clone());
            self.merge.0.engine().spawn_background(move || compactor.compact_while_due(&cell));
        }
    }

    fn compact_while_due(&self, cell: &Arc<Cell>) {
        let engine = self.merge.0.engine();
        while let Some(changes) = self.next_or_stop() {
            let span = Trace::new(|| {
                tracing::debug_span!(
                    "compaction",
                    device = engine.device.name(),
                    changes,
                    error = tracing::field::Empty
                )
            });
            let outcome = span.in_scope(|| futures::executor::block_on(self.compact(cell)));
            outcome.iter().for_each(|()| _ = engine.counters.compactions.fetch_add(1, Relaxed));
            if let Err(error) = &outcome {
                span.record_error(error);
                engine.counters.compactions_failed.fetch_add(u64::from(*error != Error::ShutDown), Relaxed);
            }
            self.progress.lock().retry_from = if outcome.is_ok() { 0 } else { changes + changes / 8 + 1 };
        }
    }

    fn next_or_stop(&self) -> Option<usize> {
        let mut progress = self.progress.lock();
        progress.is_running = progress.wanted().is_some();
        progress.copied = 0;
        progress.wanted()
    }

    async fn compact(&self, cell: &Arc<Cell>) -> Result<()> {
        let run_of = |plan: &Plan| plan.run().dispensable().claim(cell.claim(&plan.0.program, 0).at_the_front());
        let (merge, rebase) = (run_of(&self.merge), run_of(&self.rebase));
        let base = merge.await?.into_first();
        rebase.bind_at(self.rebase.0.program.work.inputs.len() - 1, base).await.map(drop)
    }
}
