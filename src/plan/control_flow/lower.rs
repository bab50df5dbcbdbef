//! Lowering a loop or a branch.

use std::sync::Arc;

use super::ControlFlow;
use super::assumed::{Assumed, Assumptions};
use super::body::{Body, Terms, Transfer, allocate, hand_on, launch_copy, launch_gates};
use crate::data::{DType, Spec};
use crate::error::{Error, Result};
use crate::graph::either_of;
use crate::kernels::{Handoff, Progress, Room};
use crate::launch::{Demands, Destination, DeviceValue, LoweredNode, Lowering, Pointer, ScalarArgument, Target};
use crate::plan::Routine;
use crate::plan::lowered::LoweredBody;

/// What a task with bodies is lowered with.
pub(in crate::plan) struct Site<'a> {
    pub label: &'a str,
    pub operands: &'a [DeviceValue],
    pub target: Target,
    pub assumptions: &'a mut Assumptions,
    /// The bodies of the enclosing routine's earlier tasks, to which this task adds its own.
    pub bodies: &'a mut Vec<LoweredBody>,
}

impl ControlFlow {
    pub(in crate::plan) fn lower(&self, site: Site<'_>, demands: &mut Demands) -> Result<LoweredNode> {
        match self {
            Self::Repeat { preheader, body, in_place, .. } => {
                lower_loop(preheader.as_ref(), body, in_place, site, demands)
            }
            Self::Branch(bodies) => lower_branch(bodies, site, demands),
        }
    }
}

fn lower_loop(
    preheader: Option<&Arc<Routine>>,
    routine: &Arc<Routine>,
    in_place: &[bool],
    Site { label, operands, target, assumptions, bodies }: Site<'_>,
    demands: &mut Demands,
) -> Result<LoweredNode> {
    let (carried, [inputs @ .., most, done]) = (in_place.len(), operands) else {
        unreachable!("the ports were counted")
    };
    let wanted = Vec::from_iter((0..carried).map(|index| demands.reports.wanted_after(index)));
    let mut assumed = assumptions.recall(routine, &inputs[..carried], &wanted);
    let paused_body = demands.reports.take_words(1);
    let before = demands.clone();
    loop {
        let specs =
            Vec::from_iter(assumed.iter().map(|value| value.spec).chain([DType::U32, DType::Bool].map(Spec::scalar)));
        specs.iter().try_for_each(Spec::check_size).map_err(|cause| Error::at(label, cause))?;
        let mut node = Lowering::new(target, operands, &specs, demands);
        let places = Vec::from_iter(assumed.iter().map(|value| {
            let need = node.demands.reports.reserve(label, &value.spec);
            (allocate(&mut node, value.known), value.known.is_none().then_some(need))
        }));
        let [passes, converged] = [(); 2].map(|()| Some(allocate(&mut node, Some(1)).values()));
        let terms = Terms {
            condition: done.scalar(),
            opens_if: false,
            most: most.scalar(),
            progress: Progress { passes, converged },
        };

        let mut given = Vec::from_iter(places.iter().map(|(place, _)| place).chain(&inputs[carried..]).cloned());
        let mut opened = Vec::new();
        if let Some(preheader) = preheader {
            let once = Body::lower(preheader, &given, &[], (target, assumptions), &mut node.demands.reports)
                .map_err(|error| error.in_pass(0))?;
            let (once, results) = once.place(&mut node, &[], None, paused_body);
            opened.push((LoweredBody { fails_in_a_pass: true, ..once }, terms));
            given.extend(results);
        }
        let destinations = Vec::from_iter(places.iter().zip(in_place).map(|((place, _), in_place)| {
            in_place
                .then(|| Destination { elements: Pointer::passed_in(place.values()), capacity: place.spec.capacity })
        }));
        let body = Body::lower(routine, &given, &destinations, (target, assumptions), &mut node.demands.reports)
            .map_err(|error| error.in_pass(0))?;

        let results = body.results();
        let misfit = |(value, next): (&Assumed, &DeviceValue)| value.spec.expect_successor(&next.spec).err();
        assumed.iter().zip(&results).find_map(misfit).map_or(Ok(()), |cause| Err(Error::at(label, cause)))?;
        let revised = Vec::from_iter((0..carried).map(|index| assumed[index].after(&results[index], wanted[index])));
        if revised != assumed {
            drop(node);
            (assumed, *demands) = (revised, before.clone());
            continue;
        }

        assumptions.remember(routine, assumed);
        opened.push((body.place(&mut node, &places, Some(terms), paused_body).0, terms));
        let starts = inputs.iter().zip(&places).map(|(from, (to, _))| Transfer { from, to, room: Room::default() });
        let (handoff, last_copy) = hand_on(&mut node, &Vec::from_iter(starts));
        launch_copy(&mut node, last_copy);
        launch_gates(&mut node, opened, handoff, paused_body, bodies);
        return node.finish().map_err(|cause| Error::at(label, cause));
    }
}

fn lower_branch(
    routines: &[Arc<Routine>; 2],
    Site { label, operands, target, assumptions, bodies }: Site<'_>,
    demands: &mut Demands,
) -> Result<LoweredNode> {
    let [inputs @ .., condition] = operands else { unreachable!("the ports were counted") };
    let (first, second) = inputs.split_at(routines[0].work.inputs.len());
    // A result's place will be as large as either body needs.
    let place = |result| Some(Destination { elements: demands.next_result(result).passed_in(), capacity: usize::MAX });
    let destinations = &Vec::from_iter((0..routines[0].work.outputs.len()).map(place));
    let if_true = Body::lower(&routines[0], first, destinations, (target, assumptions), &mut demands.reports)?;
    let if_false = Body::lower(&routines[1], second, destinations, (target, assumptions), &mut demands.reports)?;
    let pairs = Vec::from_iter(if_true.results().into_iter().zip(if_false.results()));
    let (if_true_specs, if_false_specs): (Vec<_>, Vec<_>) = pairs.iter().map(|(a, b)| (a.spec, b.spec)).unzip();
    let specs = either_of(&if_true_specs, &if_false_specs).map_err(|cause| Error::at(label, cause))?;

    let paused_body = demands.reports.take_words(1);
    let mut node = Lowering::new(target, operands, &specs, demands);
    let known = |(a, b): &(DeviceValue, DeviceValue)| a.len.known().filter(|_| a.len == b.len);
    let places = Vec::from_iter(pairs.iter().map(|pair| (allocate(&mut node, known(pair)), None)));
    let opened = [(if_true, true), (if_false, false)].map(|(body, opens_if)| {
        let terms = Terms {
            condition: condition.scalar(),
            opens_if,
            most: ScalarArgument::Bits(1),
            progress: Progress::default(),
        };
        (body.place(&mut node, &places, None, paused_body).0, terms)
    });
    launch_gates(&mut node, opened.into(), Handoff::default(), paused_body, bodies);
    node.finish().map_err(|cause| Error::at(label, cause))
}
