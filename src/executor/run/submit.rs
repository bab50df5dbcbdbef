//! Submitting a run: taking its variables, lowering it, and handing it to the engine.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use futures::channel::oneshot;
use smallvec::SmallVec;

use super::Run;
use crate::backend::{CompletionSlot, Delivery, Interrupts, Job};
use crate::error::{Cause, Error, Result};
use crate::executor::active_run::Submission;
use crate::executor::admission::Request;
use crate::executor::engine::Deferral;
use crate::executor::running::{FutureState, Running, Tracked};
use crate::executor::sizing::{Fitted, RunSizing};
use crate::executor::trace::Trace;
use crate::executor::turn::Turn;
use crate::plan::Lowered;

impl Run {
    /// Submits the run, which may queue. If lowering would take long, another thread lowers and submits it.
    pub(super) fn send_or_defer(&mut self, watched: bool) -> Result<Running> {
        if !self.has_variables().inspect_err(|_| self.count_refusal())? {
            return self.wait_for_variables();
        }
        if !self.plan.sizer.is_slow_for(self.inputs.iter().flatten(), &**self.plan.engine()) {
            return self.send(true, watched);
        }
        let (sender, receiver) = oneshot::channel();
        let (mut run, deferral) = self.defer()?;
        self.plan.engine().spawn_deferred(deferral, move |engine| {
            if sender.is_canceled() {
                engine.counters.cancelled.fetch_add(1, Relaxed);
            } else {
                _ = sender.send(run.send(true, false).unwrap_or_else(Running::failed));
            }
        });
        Ok(Running(FutureState::Deferred(receiver)))
    }

    pub(super) fn send_unless_busy(&mut self) -> Result<Running> {
        let is_ready = self.has_variables().and_then(|is_ready| is_ready.then_some(()).ok_or(Error::Busy));
        is_ready.inspect_err(|_| self.count_refusal()).and_then(|()| self.send(false, false))
    }

    /// Has the run accepted, and moves it out for another thread to submit.
    fn defer(&mut self) -> Result<(Self, Deferral)> {
        let mut run = std::mem::replace(self, Self::new(self.plan.clone()));
        let deferral = self.plan.engine().defer(&mut run.arrival).inspect_err(|_| self.count_refusal())?;
        Ok((run, deferral))
    }

    /// Whether the run has the values of all its variables. It takes them if they are free.
    fn has_variables(&mut self) -> Result<bool> {
        let (program, table) = (&self.plan.program, &self.plan.engine().variables);
        if self.turn.is_some() || (self.claims.is_empty() && program.updates.is_empty()) {
            return Ok(true);
        }
        self.mistake.clone().map_or_else(|| table.check(&self.claims, program), Err)?;
        table.try_enter(&self.claims).map_or(Ok(false), |turn| self.begin(turn).map(|()| true))
    }

    fn begin(&mut self, mut turn: Turn) -> Result<()> {
        turn.lend(&self.plan.program)?.into_iter().for_each(|(input, value)| self.inputs[input] = Some(value));
        self.turn = Some(turn);
        Ok(())
    }

    fn wait_for_variables(&mut self) -> Result<Running> {
        let (sender, receiver) = oneshot::channel();
        let (mut run, deferral) = self.defer()?;
        let engine = self.plan.engine().clone();
        engine.counters.variable_waits.fetch_add(1, Relaxed);
        let span = Trace::new(|| tracing::debug_span!("await_variables", plan = self.plan.id()));
        let since = Instant::now();
        let place = self.plan.engine().variables.enter(run.claims.clone(), move |turn| {
            engine.counters.variable_nanos.fetch_add(since.elapsed().as_nanos() as u64, Relaxed);
            drop(span);
            match turn.filter(|_| !sender.is_canceled()) {
                Some(turn) => {
                    let begun = run.begin(turn).inspect_err(|_| run.count_refusal());
                    _ = sender.send(begun.and_then(|()| run.send_or_defer(false)).unwrap_or_else(Running::failed));
                }
                None => _ = engine.counters.cancelled.fetch_add(1, Relaxed),
            }
            drop((run, deferral));
        });
        Ok(Running(FutureState::InLine(receiver, place)))
    }

    fn count_refusal(&self) {
        self.plan.engine().counters.refused.fetch_add(u64::from(!self.plan.is_transfer()), Relaxed);
    }

    /// Lets go of the variables' values. A handle that outlived the turn would make the next update copy its variable.
    fn forget_variables(&mut self) {
        self.claims.iter().for_each(|claim| self.inputs[claim.inputs.clone()].fill(None));
    }

    fn send(&mut self, may_wait: bool, watched: bool) -> Result<Running> {
        let sent = self.submission(watched).and_then(|(submission, _replaced)| {
            let engine = self.plan.engine().clone();
            let slot = submission.slot.clone();
            let loops = submission.job.interrupts.clone().zip(submission.paused_at.clone());
            let ticket = engine.submit(submission, may_wait).map_err(|refused| {
                let (submission, error) = *refused;
                self.delivery = submission.job.delivery;
                error
            })?;
            let program = self.plan.program.clone();
            let plan = self.plan.id();
            let since = engine.device.card().map(|_| Instant::now());
            Ok(Running(FutureState::Tracked(Tracked {
                engine,
                program,
                plan,
                slot,
                ticket,
                loops,
                since,
                is_over: false,
            })))
        });
        match &sent {
            Ok(_) => self.inputs.fill(None),
            Err(_) => {
                self.count_refusal();
                self.forget_variables();
                self.turn = None;
            }
        }
        sent
    }

    fn submission(&mut self, watched: bool) -> Result<(Submission, Option<Arc<Lowered>>)> {
        let (plan, device) = (&self.plan, &self.plan.engine().device);
        self.mistake.clone().map_or(Ok(()), Err)?;
        let mut inputs = SmallVec::new();
        for (value, input) in self.inputs.iter().zip(&plan.program.work.inputs) {
            inputs.push(value.clone().ok_or_else(|| Error::at(&input.name, Cause::Unbound))?);
        }
        let Fitted { lowered, generation, replaced } = plan.lower(&inputs)?;

        let trace = Trace::new(|| {
            tracing::debug_span!(
                "run",
                plan = plan.id(),
                device = device.name(),
                entries = ?Vec::from_iter(inputs.iter().map(crate::data::Value::len)),
                error = tracing::field::Empty,
            )
        });
        let delivery = std::mem::replace(&mut self.delivery, Delivery::Device);
        let (program, timed) = (plan.program.clone(), self.timed);
        let has_loops = program.work.has_loops;
        let interrupts =
            has_loops.then(|| Interrupts { is_dropped: Arc::default(), signals: plan.engine().signals.clone() });
        let job = Job {
            program,
            lowered,
            inputs,
            delivery,
            urgent: false,
            timed,
            has_waited: self.arrival.is_some(),
            interrupts,
            reserved_needs: Vec::new(),
        };
        let request = Request {
            plan: plan.id(),
            instances: plan.instances,
            priority: self.priority,
            arrival: self.arrival,
            has_loops,
            has_headroom: !job.lowered.reports.wanted.is_empty(),
            is_dispensable: self.is_dispensable,
            footprint: job.lowered.footprint,
            needs: device.needs(&job),
            overhead: device.instance_bytes(&job),
            generation,
        };
        let handler = plan.registration.clone();
        let slot = Arc::new(CompletionSlot::new(watched));
        let submission = Submission {
            job,
            request,
            handler,
            slot,
            trace,
            waiting: None,
            sizing: plan.sizer.has_reservations().then(|| RunSizing::new(plan.sizer.clone())),
            ticket: None,
            survives_shutdown: self.survives_shutdown,
            has_paused: false,
            paused_at: has_loops.then(Arc::default),
            turn: self.turn.take(),
        };
        self.forget_variables();
        Ok((submission, replaced))
    }
}
