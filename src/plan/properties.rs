//! Schedules and layouts of random DAGs, judged by a happens-before relation that is worked out apart from them.

use petgraph::algo::has_path_connecting;
use petgraph::graph::{DiGraph, NodeIndex};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::Schedule;
use super::layout::{Layout, Lifetime};

#[derive(Debug)]
struct Case {
    parents: Vec<Vec<usize>>,
    costs: Vec<u64>,
}

fn cases() -> impl Strategy<Value = Case> {
    vec((vec(any::<Index>(), 0..4), prop_oneof![1 => Just(0u64), 5 => 1..100u64]), 1..24).prop_map(|tasks| {
        let parents = |(task, (picks, _)): (usize, &(Vec<Index>, u64))| {
            picks.iter().filter(|_| task > 0).map(|pick| pick.index(task)).collect()
        };
        Case {
            parents: tasks.iter().enumerate().map(parents).collect(),
            costs: tasks.iter().map(|task| task.1).collect(),
        }
    })
}

struct Relation(DiGraph<(), ()>);

impl Relation {
    fn new(tasks: usize, edges: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut graph = DiGraph::new();
        (0..tasks).for_each(|_| _ = graph.add_node(()));
        graph.extend_with_edges(edges.into_iter().map(|(from, to)| (from as u32, to as u32)));
        Self(graph)
    }

    /// What CUDA promises: a stream runs in the order of issue, and an event orders only if it was recorded first.
    fn enforced_by(schedule: &Schedule, without_wait: Option<(usize, usize)>) -> Self {
        let mut edges = Vec::new();
        for (at, &task) in schedule.order.iter().enumerate() {
            let assignment = &schedule.assignments[task];
            let orders = |&&earlier: &&usize| {
                schedule.assignments[earlier].stream == assignment.stream
                    || (assignment.waits.contains(&earlier) && without_wait != Some((earlier, task)))
            };
            edges.extend(schedule.order[..at].iter().filter(orders).map(|&earlier| (earlier, task)));
        }
        Self::new(schedule.order.len(), edges)
    }

    fn before(&self, first: usize, second: usize) -> bool {
        first != second && has_path_connecting(&self.0, NodeIndex::new(first), NodeIndex::new(second), None)
    }
}

impl Case {
    fn dependencies(&self) -> impl Iterator<Item = (usize, usize)> {
        self.parents.iter().enumerate().flat_map(|(task, parents)| parents.iter().map(move |&parent| (parent, task)))
    }

    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.costs.len()).flat_map(|first| (0..self.costs.len()).map(move |second| (first, second)))
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_dependency_is_enforced_by_no_spare_event(case in cases(), streams in 1..6usize) {
        let schedule = Schedule::new(&case.parents, &case.costs, streams);
        let enforced = Relation::enforced_by(&schedule, None);
        prop_assert!(schedule.assignments.iter().all(|assignment| assignment.stream < streams));
        prop_assert!(case.dependencies().all(|(parent, task)| enforced.before(parent, task)));
        for (task, assignment) in schedule.assignments.iter().enumerate() {
            for &awaited in &assignment.waits {
                prop_assert!(!Relation::enforced_by(&schedule, Some((awaited, task))).before(awaited, task));
            }
        }
    }

    #[test]
    fn graph_edges_order_what_streams_do(case in cases(), streams in 1..6usize) {
        let schedule = Schedule::new(&case.parents, &case.costs, streams);
        let edges = schedule.assignments.iter().enumerate().flat_map(|(task, assignment)| assignment.follows().map(move |from| (from, task)));
        let (graph, enforced) = (Relation::new(case.costs.len(), edges), Relation::enforced_by(&schedule, None));
        prop_assert!(case.pairs().all(|(first, second)| graph.before(first, second) == enforced.before(first, second)));
    }

    #[test]
    fn given_enough_streams_independent_work_is_never_ordered(case in cases()) {
        let enforced = Relation::enforced_by(&Schedule::new(&case.parents, &case.costs, 24), None);
        let needed = Relation::new(case.costs.len(), case.dependencies());
        for (first, second) in case.pairs().filter(|&(first, _)| case.costs[first] > 0) {
            prop_assert_eq!(enforced.before(first, second), needed.before(first, second));
        }
    }

    #[test]
    fn buffers_overlap_only_if_one_is_done_with_before_the_other_is_made(
        case in cases(),
        streams in 1..6usize,
        sizes in vec((0..64usize, 0..64usize, prop::bool::weighted(0.1)), 48),
    ) {
        let schedule = Schedule::new(&case.parents, &case.costs, streams);
        // Each task has scratch space, and a result that its children read.
        let buffers: Vec<_> = (0..2 * case.costs.len()).map(|buffer| {
            let maker = buffer / 2;
            let readers = case.dependencies().filter(|&(parent, _)| parent == maker && buffer % 2 == 1);
            let users = readers.map(|(_, task)| task).chain([maker]).collect();
            Lifetime { maker, users, escapes: sizes[buffer].2, bytes: sizes[buffer].0 }
        }).collect();
        let this_run: Vec<_> = sizes[..buffers.len()].iter().map(|size| size.1).collect();
        let (offsets, arena) = Layout::new(&buffers, &schedule).place(&this_run);

        let enforced = Relation::enforced_by(&schedule, None);
        let done_before = |a: usize, b: usize| buffers[a].users.iter().all(|&user| enforced.before(user, buffers[b].maker));
        for (a, buffer) in buffers.iter().enumerate() {
            prop_assert_eq!(offsets[a].is_none(), buffer.escapes);
            for b in 0..a {
                let (Some(a_start), Some(b_start)) = (offsets[a], offsets[b]) else { continue };
                let (a_end, b_end) = (a_start + this_run[a], b_start + this_run[b]);
                prop_assert!(a_end.max(b_end) <= arena);
                prop_assert!(a_start.max(b_start) >= a_end.min(b_end) || done_before(a, b) || done_before(b, a));
            }
        }
    }
}

#[test]
fn a_chain_takes_turns_in_two_regions() {
    let parents: Vec<_> = (0..10usize).map(|task| Vec::from_iter(task.checked_sub(1))).collect();
    let buffer = |maker: usize| Lifetime { maker, users: vec![maker, (maker + 1).min(9)], escapes: false, bytes: 256 };
    let layout = Layout::new(&Vec::from_iter((0..10).map(buffer)), &Schedule::new(&parents, &[1; 10], 4));
    assert_eq!(layout.place(&[256; 10]).1, 512);
}
