//! Places a lowered body in its task's scratch space, and adds the kernels that enter and leave it.

use std::sync::Arc;

use super::Assumptions;
use crate::abi;
use crate::data::{Kind, Spec};
use crate::error::Result;
use crate::kernels::{
    self, Bookmark, Carried, CopyAndEndArgs, CopyArgs, EndPassArgs, GateArgs, GuardArgs, Handoff, LastKernelArgs,
    Permit, Progress, Room, Switch,
};
use crate::launch::{
    Buffer, Destination, DeviceValue, Grid, Launch, Length, Lowering, Patch, Pointer, Reports, ScalarArgument, Target,
};
use crate::plan::lowered::{Ending, Lowered, LoweredBody, PartialLowering, Storage};
use crate::plan::{Routine, Task};

/// A result of a body, and the memory that it must be copied to.
pub(super) struct Transfer<'a> {
    pub from: &'a DeviceValue,
    pub to: &'a DeviceValue,
    pub room: Room,
}

fn is_one_word(value: &DeviceValue) -> bool {
    value.spec.kind == Kind::Scalar && value.spec.dtype.size() <= size_of::<u64>()
}

/// The last copy of some transfers, which is left for the caller to launch.
pub(super) type LastCopy = Option<(Grid, CopyArgs)>;

pub(super) fn launch_copy(node: &mut Lowering<'_>, copy: LastCopy) {
    copy.into_iter().for_each(|(grid, args)| _ = node.launch(kernels::COPY_PARTS, grid, args));
}

/// Launches the copies of these values' elements. Returns the scalar and length copies, for a gate or `end_pass`.
pub(super) fn hand_on(node: &mut Lowering<'_>, transfers: &[Transfer<'_>]) -> (Handoff, LastCopy) {
    let (mut handoff, mut last_copy) = (Handoff::default(), LastCopy::None);
    let is_overwritten = |own: usize, from: &DeviceValue| {
        let is_place = |(part, source): (usize, &Pointer)| {
            let is_its_own = transfers[own].to.parts[part] == *source;
            !is_its_own && transfers.iter().any(|other| other.to.parts.contains(source))
        };
        !is_one_word(from) && from.parts.iter().enumerate().any(is_place)
    };
    // A source that another copy overwrites, as in a swap, is saved to scratch space first.
    let sources = Vec::from_iter(transfers.iter().enumerate().map(|(index, &Transfer { from, .. })| {
        if !is_overwritten(index, from) {
            return from.clone();
        }
        let saved = node.scratch_value(from.spec, from.len);
        node.copy(from, &saved, Room::default());
        saved
    }));
    for (from, &Transfer { to, room, .. }) in sources.iter().zip(transfers) {
        let item = if is_one_word(from) {
            Carried { from: from.scalar(), to: Some(to.values()), room, width: from.spec.dtype.size() as u32 }
        } else {
            if from.parts != to.parts && from.spec.kind == Kind::Scalar {
                node.copy(from, to, room);
            } else if from.parts != to.parts {
                let (grid, copy) = node.copying(from, to, room);
                if let Some((last_grid, last)) = &mut last_copy
                    && last.take_in(&copy)
                {
                    last_grid.blocks = last_grid.blocks.max(grid.blocks);
                } else {
                    launch_copy(node, last_copy.replace((grid, copy)));
                }
            }
            let Some(word) = to.len.word() else { continue };
            Carried { from: from.len.into(), to: Some(word), room, width: size_of::<u32>() as u32 }
        };
        handoff.items[handoff.count as usize] = item;
        handoff.count += 1;
    }
    (handoff, last_copy)
}

/// What decides whether a body runs, and whether it runs again.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub condition: ScalarArgument,
    pub opens_if: bool,
    pub most: ScalarArgument,
    pub progress: Progress,
}

pub(super) fn passed_in(argument: ScalarArgument) -> ScalarArgument {
    match argument {
        ScalarArgument::Operand(pointer) => ScalarArgument::Operand(pointer.passed_in()),
        bits => bits,
    }
}

/// A body whose tasks are lowered.
pub(super) struct Body {
    routine: Arc<Routine>,
    partial: PartialLowering,
    target: Target,
}

impl Body {
    /// `inputs` and `destinations` are as the enclosing routine sees them.
    pub fn lower(
        routine: &Arc<Routine>,
        inputs: &[DeviceValue],
        destinations: &[Option<Destination>],
        (target, assumptions): (Target, &mut Assumptions),
        reports: &mut Reports,
    ) -> Result<Self> {
        let inputs = inputs.iter().map(|input| input.moved(Pointer::passed_in));
        let mut partial = routine.work.lower(inputs, (target, assumptions), reports.clone(), destinations)?;
        *reports = std::mem::take(&mut partial.demands.reports);
        Ok(Self { routine: routine.clone(), partial, target })
    }

    pub fn results(&self) -> Vec<DeviceValue> {
        self.routine.work.outputs.iter().map(|output| self.partial.values[output.value].clone()).collect()
    }

    /// Adds the kernels that copy the body's first results to `places`, and moves the body into the node's scratch
    /// space. `again` is the repeat condition of a loop's body. A body that pauses writes its id to `paused_body`.
    /// Returns the body and all its results, as the enclosing routine addresses them.
    pub fn place(
        mut self,
        node: &mut Lowering<'_>,
        places: &[(DeviceValue, Option<Pointer>)],
        again: Option<Terms>,
        paused_body: Pointer,
    ) -> (LoweredBody, Vec<DeviceValue>) {
        let reports = &mut node.demands.reports;
        let number = reports.add_conditional();
        let report = reports.take_words(abi::BODY_REPORT_WORDS as usize);
        let bookmark = bookmark(reports, paused_body, number);

        let results = self.results();
        let buffers = self.partial.demands.buffers.len();
        let inner = Vec::from_iter(places.iter().map(|(place, _)| place.moved(Pointer::passed_in)));
        let transfers = Vec::from_iter(results.iter().zip(&inner).zip(places).map(|((from, to), &(_, need))| {
            Transfer { from, to, room: Room { need, capacity: to.spec.capacity as u32 } }
        }));
        let mut tail = Lowering::new(self.target, &[], &[] as &[Spec], &mut self.partial.demands);
        let (handoff, mut last_copy) = hand_on(&mut tail, &transfers);
        // Unrolling needs every kernel to skip after the loop's end, which a user's kernel or a gate cannot do.
        let skips = |task: &Task| task.operation().is_some_and(|operation| operation.is_built_in());
        let counts_passes = again.is_some() && !self.routine.work.is_resumable();
        let can_overshoot = counts_passes && self.routine.work.tasks.iter().all(skips);
        launch_copy(&mut tail, last_copy.take_if(|_| !can_overshoot));
        let last_copy = last_copy.map(|copy| (copy, tail.counters(1)));
        let (_, copies) = tail.finish().expect("it has no results");
        let tail_bytes = self.partial.demands.buffers.split_off(buffers)[0];

        let progress = again.map_or_else(Progress::default, |terms| terms.progress);
        let end = EndPassArgs {
            unrolled_pass: Some(Buffer::UnrolledPass.into()),
            again: switch(number),
            until: again.and(results.last()).map(DeviceValue::scalar).unwrap_or_default(),
            most: again.map(|terms| passed_in(terms.most)).unwrap_or_default(),
            progress: Progress {
                passes: progress.passes.map(Pointer::passed_in),
                converged: progress.converged.map(Pointer::passed_in),
            },
            report,
            bookmark,
            permit: Permit { polls_left: Buffer::Permit.into(), blockers: Some(Buffer::Blockers.into()) },
            states: Buffer::States.into(),
            state_count: self.partial.demands.state_bytes / abi::TILE_STATE_BYTES as usize,
            handoff,
        };
        let last_launch = self.partial.launches.last_mut().and_then(|launches| launches.last_mut());
        let ending = launch_end(end, last_launch.filter(|_| copies.is_empty()), last_copy);
        self.partial.launches.extend([copies, Vec::from_iter(ending)]);
        let mut lowered =
            self.partial.finish(&self.routine, if can_overshoot { Ending::Overshot } else { Ending::Gated });

        let (footprint, counters) = (lowered.footprint, lowered.counters_offset());
        let (start, tail_scratch) = (node.scratch(footprint.bytes()), node.scratch(tail_bytes));
        let outputs = Vec::from_iter(lowered.results.iter().map(|result| node.scratch(result.bytes)));
        let storage = lowered.storage.clone();
        let relocated = |pointer: Pointer| {
            let base = match pointer.buffer {
                _ if pointer.depth > 0 => return Pointer { depth: pointer.depth - 1, ..pointer },
                Buffer::Control => start,
                Buffer::Lengths => start.plus(abi::CONTROL_HEADER_BYTES as usize),
                Buffer::Counters => start.plus(counters),
                Buffer::States => start.plus(footprint.states_offset()),
                Buffer::Made(buffer) => match storage.get(buffer) {
                    Some(&Storage::Arena { offset }) => start.plus(footprint.arena_offset() + offset),
                    Some(&Storage::Result(index)) => outputs[index],
                    None => tail_scratch,
                },
                _ => return pointer,
            };
            base.plus(pointer.offset)
        };
        relocate(&mut lowered, &relocated);
        let body = LoweredBody {
            routine: self.routine,
            lowered,
            number,
            report,
            start,
            fails_in_a_pass: counts_passes,
            can_overshoot,
        };
        (body, results.iter().map(|result| result.moved(relocated)).collect())
    }
}

/// Has a body's last copy, or else its last kernel, end the pass as well. Only if neither can is that a kernel of its own.
/// A kernel that can has been made to follow all the body's other work.
fn launch_end(
    end: EndPassArgs,
    last: Option<&mut Launch>,
    copy: Option<((Grid, CopyArgs), Pointer)>,
) -> Option<Launch> {
    if let Some(((grid, copy), arrivals)) = copy {
        return Some(Launch::new(kernels::COPY_AND_END_PASS, grid, CopyAndEndArgs { copy, arrivals, end }));
    }
    let args = LastKernelArgs { ends_pass: true, must_meet: false, end };
    let Some(&mut Launch { ending_offset: Some(offset), ref mut arguments, .. }) = last else {
        return Some(Launch::new(kernels::END_PASS, Grid::new(1, abi::BODY_THREADS), args));
    };
    let is_changed = |&(_, Patch::Address(pointer) | Patch::Scalar(pointer)): &(usize, Patch)| {
        (pointer.buffer, pointer.depth) == (Buffer::Lengths, 0)
            || end.handoff.items.iter().any(|item| item.to == Some(pointer))
    };
    let must_meet = arguments.patches.iter().any(is_changed);
    arguments.write_after_step(offset, &LastKernelArgs { must_meet, ..args });
    None
}

fn relocate(lowered: &mut Lowered, relocated: &dyn Fn(Pointer) -> Pointer) {
    for (_, patch) in lowered.launches.iter_mut().flatten().flat_map(|launch| &mut launch.arguments.patches) {
        let (Patch::Address(pointer) | Patch::Scalar(pointer)) = patch;
        *pointer = relocated(*pointer);
    }
    lowered.bodies.iter_mut().for_each(|body| relocate(&mut body.lowered, relocated));
}

fn switch(conditional: usize) -> Switch {
    Switch { handle: Some(Buffer::Conditional(conditional).into()), word: Some(Buffer::Verdict.into()) }
}

fn bookmark(reports: &mut Reports, paused_body: Pointer, number: usize) -> Bookmark {
    Bookmark { paused_body: Some(paused_body), body: number as u64 + 1, next_poll: Some(reports.next_poll()) }
}

/// Puts a custom op's launches behind a guard, which keeps them from running twice in a run that pauses.
pub(in crate::plan) fn guard(launches: &mut Vec<Launch>, reports: &mut Reports) {
    // A conditional node must not be empty.
    if launches.is_empty() {
        launches.push(kernels::idle());
    }
    let number = reports.add_conditional();
    let guard = Launch::new(kernels::GUARD, Grid::new(1, 1), GuardArgs { opens: switch(number) });
    launches.insert(0, Launch { guards: Some(number), ..guard });
}

/// Launches a gate ahead of each of these bodies, and one after the last. The bodies are appended to `bodies`.
pub(super) fn launch_gates(
    node: &mut Lowering<'_>,
    opened: Vec<(LoweredBody, Terms)>,
    handoff: Handoff,
    paused_body: Pointer,
    bodies: &mut Vec<LoweredBody>,
) {
    let mut args = GateArgs { handoff, ..GateArgs::default() };
    for (body, Terms { condition, opens_if, most, progress }) in opened {
        let footprint = body.lowered.footprint;
        let packs = footprint.arena_offset() / abi::PACK_BYTES as usize;
        let grid = node.resident_grid(packs.div_ceil(8 * abi::BODY_THREADS as usize), 1, abi::BODY_THREADS);
        let (next, opens) = (Some(body.start), switch(body.number));
        let bookmark = bookmark(&mut node.demands.reports, paused_body, body.number);
        let gate = GateArgs { next, packs, opens, condition, most, opens_if, progress, bookmark, ..args };
        node.launch(kernels::GATE, grid, gate).opens = Some(bodies.len());
        args = GateArgs { ended: Some(body.report), ended_control: Some(body.start), bookmark, ..args };
        bodies.push(body);
    }
    node.launch(kernels::GATE, Grid::new(1, abi::BODY_THREADS), GateArgs { handoff: Handoff::default(), ..args });
}

/// Gives the node's next result new memory, and a counted length unless the length is `known`.
pub(super) fn allocate(node: &mut Lowering<'_>, known: Option<usize>) -> DeviceValue {
    let len = known.map_or_else(|| node.counted_length(), Length::Known);
    node.allocate(len)
}
