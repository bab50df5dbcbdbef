use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::InstanceLimit::{ShortRuns, Strict};
use super::queue::MOST_OVERTAKINGS;
use super::urgency::MOST_URGENT_IN_A_ROW;
use super::{Admission, Grant, Limits, Priority, Request};
use crate::backend::cpu::Cpu;
use crate::backend::{Needs, Threads};
use crate::error::{Error, Memory};
use crate::plan::Footprint;

const ROOMY: Limits = Limits { in_flight: 1000, budget: Needs { device: 1000, pinned: 1000 }, overhead: 1000 };

fn admission(limits: Limits) -> Admission<usize> {
    Admission::new(Arc::new(Cpu { name: String::new(), threads: Arc::new(Threads::new(2, 1)) }), limits)
}

fn request(plan: u64, priority: Priority) -> Request {
    Request {
        plan,
        instances: ShortRuns(1000),
        priority,
        arrival: None,
        has_loops: false,
        has_headroom: false,
        is_dispensable: false,
        footprint: Footprint::default(),
        needs: Needs::default(),
        overhead: 0,
        generation: 0,
    }
}

fn with_workspace(plan: u64, arena: usize) -> Request {
    Request { footprint: Footprint { arena, ..Footprint::default() }, ..request(plan, Priority::Normal) }
}

impl Admission<usize> {
    fn wait(&mut self, request: Request, name: usize) -> super::Ticket {
        let ticket = self.ticket_for(&request);
        self.enqueue(ticket, request, name);
        ticket
    }

    fn admit(&mut self, request: Request) -> Grant {
        self.try_admit(&request).unwrap().expect("there is room")
    }

    fn end(&mut self, Grant { receipt, sized, leases, .. }: Grant) {
        drop(leases);
        self.release(receipt, Some(sized));
    }

    /// Runs a request to its end, and says how many idle instances it displaced.
    fn run(&mut self, request: Request) -> usize {
        let grant = self.admit(request);
        let evicted = grant.evicted.len();
        self.end(grant);
        evicted
    }

    /// Runs all that wait, one at a time, and gives their order.
    fn run_queue(&mut self) -> Vec<usize> {
        let run_next = || self.next().map(|(name, grant)| (self.end(grant.unwrap()), name).1);
        std::iter::from_fn(run_next).collect()
    }
}

#[test]
fn high_runs_go_first_and_a_normal_one_gets_every_ninth_turn() {
    let mut admission = admission(ROOMY);
    for name in 0..23 {
        admission.wait(request(name as u64 % 4, if name < 3 { Priority::Normal } else { Priority::High }), name);
    }
    let expected = (3..11).chain([0]).chain(11..19).chain([1]).chain(19..23).chain([2]);
    assert_eq!(admission.run_queue(), Vec::from_iter(expected));
}

#[test]
fn high_runs_that_never_queue_cannot_starve_a_normal_one() {
    // The normal run waits for a place in flight, and then for its own plan's only instance.
    for (limits, instances) in [(Limits { in_flight: 1, ..ROOMY }, ShortRuns(1000)), (ROOMY, ShortRuns(1))] {
        let (mut admission, high) = (admission(limits), Request { instances, ..request(1, Priority::High) });
        let mut running = admission.admit(high);
        admission.wait(Request { priority: Priority::Normal, ..high }, 7);
        for _ in 0..MOST_OVERTAKINGS {
            admission.end(running);
            running = admission.admit(high);
        }
        admission.end(running);
        assert!(admission.try_admit(&high).unwrap().is_none());
        assert_eq!(admission.run_queue(), [7]);
    }
}

#[test]
fn an_unbroken_flood_loses_its_urgency_until_a_normal_run_ends() {
    let (mut admission, high) = (admission(ROOMY), request(1, Priority::High));
    let normal = [(); 2].map(|()| admission.admit(request(2, Priority::Normal)));
    for _ in 0..2 * MOST_URGENT_IN_A_ROW {
        let alone = admission.admit(high);
        assert!(alone.urgent, "there was a gap before it");
        admission.end(alone);
    }
    for normal in normal {
        assert!(!normal.urgent);
        let flood = Vec::from_iter((0..100).map(|_| admission.admit(high).urgent));
        assert_eq!(flood.iter().position(|urgent| !urgent), Some(MOST_URGENT_IN_A_ROW));
        admission.end(normal);
    }
    assert!((0..100).all(|_| admission.admit(high).urgent));
}

#[test]
fn a_plan_with_no_free_instance_holds_up_no_other() {
    let (mut admission, single) = (admission(ROOMY), Request { instances: Strict(1), ..request(1, Priority::High) });
    let running = admission.admit(single);
    admission.wait(single, 0);
    admission.wait(request(2, Priority::Normal), 1);
    assert_eq!(admission.run_queue(), [1]);
    admission.end(running);
    assert_eq!(admission.run_queue(), [0]);
}

#[test]
fn a_small_run_does_not_pass_one_that_waits_for_memory() {
    let mut admission = admission(ROOMY);
    let running = admission.admit(with_workspace(1, 600));
    let ticket = admission.wait(with_workspace(2, 600), 0);
    assert!(admission.try_admit(&with_workspace(3, 1)).unwrap().is_none());
    assert_eq!([(); 2].map(|()| admission.withdraw(ticket).map(|waiting| waiting.run)), [Some(0), None]);
    assert_eq!(admission.run(with_workspace(3, 1)), 0);
    admission.end(running);
}

#[test]
fn a_run_fails_if_only_held_results_are_in_its_way() {
    let mut admission = admission(ROOMY);
    let results = Request { needs: Needs { device: 700, pinned: 0 }, ..request(1, Priority::Normal) };
    let Grant { receipt, sized, leases: _held, .. } = admission.admit(results);
    admission.wait(results, 0);
    assert!(admission.next().is_none());
    admission.release(receipt, Some(sized));
    let refusal = admission.next().unwrap().1.err();
    assert_eq!(refusal, Some(Error::OutOfMemory { memory: Memory::Device, needed: 700, available: 300 }));
}

#[test]
fn the_instances_idle_longest_make_room() {
    let by_overhead = |plan| Request { overhead: 300, ..request(plan, Priority::Normal) };
    for request in [by_overhead, |plan| with_workspace(plan, 300)] {
        let mut admission = admission(ROOMY);
        let evictions = [1, 2, 3, 1, 4, 1, 3, 2, 1, 3, 4].map(|plan| admission.run(request(plan)));
        assert_eq!((evictions, admission.instances()), ([0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 1], 3));
    }
}

#[test]
fn a_plan_in_use_keeps_its_size_of_workspace_when_other_plans_displace_an_instance() {
    let mut admission = admission(ROOMY);
    let request = |plan, arena| Request { overhead: 400, ..with_workspace(plan, arena) };
    let [large, small] = [300, 1].map(|arena| admission.admit(request(1, arena)));
    admission.end(large);
    assert_eq!(admission.run(request(2, 1)), 1);
    admission.end(small);
    let again = admission.admit(request(1, 1));
    assert_eq!(again.sized.footprint.arena, 300);
    admission.end(again);

    // Once its last instance has gone, it starts afresh.
    assert_eq!([3, 4].map(|plan| admission.run(request(plan, 1))), [1, 1]);
    assert_eq!(admission.admit(request(1, 1)).sized.footprint.arena, 1);
}

#[test]
fn a_quiet_spell_keeps_the_small_instances() {
    let mut admission = admission(ROOMY);
    [(1, 99), (2, 100), (3, 500)].into_iter().for_each(|(plan, bytes)| _ = admission.run(with_workspace(plan, bytes)));
    assert_eq!(admission.evict_from_size(100).len(), 2);
    assert_eq!((admission.instances(), admission.idle_bytes(), admission.ledgers.device.in_use()), (1, 99, 99));
}

fn looping(request: Request) -> Request {
    Request { has_loops: true, ..request }
}

#[test]
fn paused_runs_take_turns_and_leave_the_other_places_free() {
    let (mut admission, long) = (admission(Limits { in_flight: 3, ..ROOMY }), looping(request(1, Priority::Normal)));
    for (name, grant) in [(); 3].map(|()| admission.admit(long)).into_iter().enumerate() {
        admission.pause(grant, long, 0, name);
    }
    // The device runs two long loops at once.
    let mut resumed = std::collections::VecDeque::from_iter(std::iter::from_fn(|| admission.next()));
    for expected in [0, 1, 2, 0, 1, 2] {
        assert_eq!((admission.in_flight(), admission.paused()), (2, 1));
        admission.run(request(2, Priority::Normal));
        let (name, grant) = resumed.pop_front().unwrap();
        assert_eq!(name, expected);
        admission.pause(grant.unwrap(), long, 0, name);
        resumed.extend(std::iter::from_fn(|| admission.next()));
    }
}

#[test]
fn a_young_run_gets_its_turns_ahead_of_old_ones() {
    let (mut admission, long) = (admission(ROOMY), looping(request(1, Priority::Normal)));
    let take_turn = |admission: &mut Admission<usize>| {
        let (name, grant) = admission.next().unwrap();
        admission.pause(grant.unwrap(), long, 0, name);
        name
    };
    (0..100).for_each(|name| _ = admission.wait(long, name));
    (0..10_000).for_each(|_| _ = take_turn(&mut admission));
    admission.wait(long, 100);
    let turns = Vec::from_iter((0..400).map(|_| take_turn(&mut admission)));
    assert!(turns.iter().filter(|&&name| name == 100).count() >= 10, "{turns:?}");
    assert!((0..100).all(|old| turns.contains(&old)));
}

#[test]
fn a_run_that_does_not_fit_beside_a_paused_one_is_set_aside_until_that_ends() {
    let (mut admission, long) = (admission(ROOMY), looping(with_workspace(1, 600)));
    let grant = admission.admit(long);
    admission.wait(with_workspace(2, 600), 1);
    admission.wait(with_workspace(2, 1), 2);
    admission.pause(grant, long, 0, 0);
    let [small, resumed] = [(); 2].map(|()| admission.next().unwrap());
    assert_eq!((small.0, resumed.0, admission.waiting()), (2, 0, 1));
    admission.end(small.1.unwrap());
    admission.wait(with_workspace(3, 1), 3);
    admission.end(resumed.1.unwrap());
    assert_eq!(admission.run_queue(), [1, 3]);
}

#[test]
fn a_queue_of_long_runs_does_not_take_all_the_memory() {
    let (mut admission, long) = (admission(Limits { in_flight: 2, ..ROOMY }), looping(with_workspace(1, 100)));
    (0..10).for_each(|name| _ = admission.wait(long, name));
    let take_turns = |admission: &mut Admission<usize>| {
        for _ in 0..100 {
            let (name, grant) = admission.next().unwrap();
            admission.pause(grant.unwrap(), long, 0, name);
        }
        admission.paused()
    };
    assert_eq!(take_turns(&mut admission), 6);
    admission.wait(looping(with_workspace(1, 10)), 10);
    admission.wait(Request { priority: Priority::High, ..long }, 11);
    assert_eq!(take_turns(&mut admission), 8);
}

#[test]
fn a_run_that_cannot_fit_beside_long_runs_is_set_aside_at_once() {
    let (mut admission, long) = (admission(ROOMY), looping(with_workspace(1, 600)));
    let grant = admission.admit(long);
    admission.pause(grant, long, 0, 0);
    let _resumed = admission.next().unwrap();
    admission.wait(with_workspace(2, 600), 1);
    admission.wait(with_workspace(3, 1), 2);
    assert_eq!(admission.run_queue(), [2]);
}

#[test]
fn later_long_runs_do_not_starve_one_that_waits_for_memory() {
    let (mut admission, long) = (admission(ROOMY), looping(with_workspace(1, 200)));
    let grant = admission.admit(long);
    admission.pause(grant, long, 0, 0);
    let (_, resumed) = admission.next().unwrap();
    admission.wait(with_workspace(2, 900), 1);
    admission.wait(long, 2);
    admission.wait(looping(with_workspace(3, 10)), 3);
    assert_eq!(admission.run_queue(), [3]);
    admission.end(resumed.unwrap());
    assert_eq!(admission.run_queue(), [1, 2]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn limits_hold_and_every_run_ends(
        steps in prop::collection::vec((1..5u64, any::<bool>(), 0..500usize, 0..500usize, 0..3usize, any::<bool>()), 0..60)
    ) {
        let mut admission = admission(Limits { in_flight: 3, ..ROOMY });
        let (mut running, mut ended, mut requests) = (Vec::new(), Vec::new(), Vec::new());
        let count = steps.len();
        // The steps after the last run only end those in flight.
        for (name, step) in steps.into_iter().map(Some).chain(vec![None; count]).enumerate() {
            if let Some((plan, is_high, arena, bytes, ..)) = step {
                let priority = if is_high { Priority::High } else { Priority::Normal };
                let needs = Needs { device: bytes, pinned: bytes };
                requests.push(looping(Request { priority, needs, instances: Strict(2), ..with_workspace(plan, arena) }));
                admission.wait(requests[name], name);
            }
            while let Some((name, grant)) = admission.next() {
                running.push((name, grant.unwrap()));
            }
            prop_assert!(running.len() <= 3 && (1..5).all(|plan| admission.instances.busy_with(plan) <= 2));
            prop_assert!(admission.ledgers.device.in_use() <= 1000 && admission.ledgers.pinned.in_use() <= 1000);
            prop_assert!(!running.is_empty() || admission.waiting() == 0);
            let (leaving, pauses) = step.map_or((0, false), |step| (step.4, step.5));
            if leaving < running.len() {
                let (name, mut grant) = running.remove(leaving);
                if pauses {
                    let staging = grant.leases.pinned.split(grant.leases.pinned.bytes() / 2).bytes();
                    admission.pause(grant, requests[name], staging, name);
                } else {
                    admission.end(grant);
                    ended.push(name);
                }
            }
        }
        ended.sort_unstable();
        prop_assert_eq!(ended, Vec::from_iter(0..count));
        prop_assert_eq!(admission.ledgers.device.in_use(), admission.idle_bytes());
    }
}
