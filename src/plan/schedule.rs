//! Maps tasks onto streams, with only the events that nothing else implies.

/// No GPU runs more kernels than this at once, and compiling costs time and memory in tasks × streams.
const MOST_STREAMS: usize = 128;

/// One task's stream and events in a [`Schedule`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Assignment {
    pub stream: usize,
    /// The task before it on its stream.
    pub previous: Option<usize>,
    /// Tasks on other streams whose events it waits for.
    pub waits: Vec<usize>,
    /// The task's index in [`Schedule::order`].
    pub position: u32,
}

impl Assignment {
    /// The tasks that it directly follows.
    pub fn follows(&self) -> impl Iterator<Item = usize> {
        self.previous.into_iter().chain(self.waits.iter().copied())
    }
}

#[derive(Debug)]
pub(crate) struct Schedule {
    /// The order to issue tasks in. Each comes after all that it follows.
    pub order: Vec<usize>,
    pub assignments: Vec<Assignment>,
    pub streams: usize,
}

#[derive(Clone, Copy, Default)]
struct StreamEnd {
    last: Option<usize>,
    free_at: u64,
}

/// A vector clock for each task: for each stream, the position below which that stream's tasks all end before the task
/// starts. A stream runs in order, so one number per stream describes all the task's predecessors.
struct Clocks {
    streams: usize,
    positions: Vec<u32>,
}

impl Clocks {
    fn precedes(&self, earlier: &Assignment, task: usize) -> bool {
        earlier.position < self.positions[task * self.streams + earlier.stream]
    }

    /// Puts `task` after all that precedes `other`.
    fn inherit(&mut self, task: usize, other: usize) {
        for stream in 0..self.streams {
            let (own, inherited) = (task * self.streams + stream, other * self.streams + stream);
            self.positions[own] = self.positions[own].max(self.positions[inherited]);
        }
    }

    fn put_after(&mut self, task: usize, earlier: &Assignment) {
        let position = &mut self.positions[task * self.streams + earlier.stream];
        *position = (earlier.position + 1).max(*position);
    }
}

/// For each task and each stream, the position of that stream's first task to start after the task has ended.
pub(super) struct Followers {
    streams: usize,
    positions: Vec<u32>,
}

impl Followers {
    const NONE: u32 = u32::MAX;

    /// The position from which the stream's tasks all start after every one of `tasks` has ended, if there is one.
    pub fn first_after(&self, tasks: &[usize], stream: usize) -> Option<usize> {
        let position = tasks.iter().map(|task| self.positions[task * self.streams + stream]).max()?;
        (position != Self::NONE).then_some(position as usize)
    }
}

/// How well a stream suits a task, from best to worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum StreamFit {
    /// The stream's last task is a parent, so following it saves an event.
    EndsWithParent,
    /// The stream has no work that the task would not wait for anyway.
    Free,
    BusyUntil(u64),
}

impl Schedule {
    /// List scheduling by estimated start time. A task's parents must come before it.
    ///
    /// Until the streams run out, a task follows only its own ancestors, so independent work never queues.
    pub fn new(parents: &[Vec<usize>], costs: &[u64], most_streams: usize) -> Self {
        let ready_at = |task: usize, ends: &[u64]| parents[task].iter().map(|&parent| ends[parent]).max().unwrap_or(0);
        let mut ends = vec![0; parents.len()];
        for task in 0..parents.len() {
            ends[task] = ready_at(task, &ends) + costs[task];
        }
        let mut order: Vec<_> = (0..parents.len()).collect();
        order.sort_by_key(|&task| (ends[task] - costs[task], costs[task] > 0));

        let mut assignments = vec![Assignment::default(); parents.len()];
        let mut streams: Vec<StreamEnd> = Vec::new();
        let most_streams = most_streams.min(MOST_STREAMS);
        let mut clocks = Clocks { streams: most_streams, positions: vec![0; parents.len() * most_streams] };
        for (position, &task) in (0..).zip(&order) {
            parents[task].iter().for_each(|&parent| clocks.inherit(task, parent));
            let mut direct = parents[task].clone();
            direct.retain(|&parent| !clocks.precedes(&assignments[parent], task));
            direct.iter().for_each(|&parent| clocks.put_after(task, &assignments[parent]));

            let fit = |stream: &StreamEnd| match stream.last {
                Some(last) if direct.contains(&last) => StreamFit::EndsWithParent,
                Some(last) if stream.free_at > 0 && !clocks.precedes(&assignments[last], task) => {
                    StreamFit::BusyUntil(stream.free_at)
                }
                _ => StreamFit::Free,
            };
            if streams.len() < most_streams && streams.iter().all(|stream| fit(stream) > StreamFit::Free) {
                streams.push(StreamEnd::default());
            }
            let stream = (0..streams.len()).min_by_key(|&stream| fit(&streams[stream])).expect("there is a stream");

            let StreamEnd { last: previous, free_at } = streams[stream];
            let is_implied = |parent: usize| {
                previous.is_some_and(|last| last == parent || clocks.precedes(&assignments[parent], last))
            };
            let mut waits: Vec<_> = direct.into_iter().filter(|&parent| !is_implied(parent)).collect();
            waits.sort_unstable();
            waits.dedup();
            if let Some(previous) = previous {
                clocks.inherit(task, previous);
                clocks.put_after(task, &assignments[previous]);
            }
            ends[task] = ready_at(task, &ends).max(free_at) + costs[task];
            streams[stream] = StreamEnd { last: Some(task), free_at: ends[task] };
            assignments[task] = Assignment { stream, previous, waits, position };
        }
        Self { order, assignments, streams: streams.len().max(1) }
    }

    /// The tasks that no other follows.
    pub fn last_tasks(&self) -> Vec<usize> {
        let mut is_last = vec![true; self.order.len()];
        self.assignments.iter().flat_map(Assignment::follows).for_each(|earlier| is_last[earlier] = false);
        (0..is_last.len()).filter(|&task| is_last[task]).collect()
    }

    pub(super) fn followers(&self) -> Followers {
        let streams = self.streams;
        let mut positions = vec![Followers::NONE; self.order.len() * streams];
        for &task in self.order.iter().rev() {
            let assignment = &self.assignments[task];
            for earlier in assignment.follows() {
                for stream in 0..streams {
                    let first = if stream == assignment.stream {
                        assignment.position
                    } else {
                        positions[task * streams + stream]
                    };
                    positions[earlier * streams + stream] = first.min(positions[earlier * streams + stream]);
                }
            }
        }
        Followers { streams, positions }
    }
}
