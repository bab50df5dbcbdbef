//! Maps tasks onto streams, with only the events that nothing else implies.

use fixedbitset::FixedBitSet;

/// One task's stream and events in a [`Schedule`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Assignment {
    pub stream: usize,
    /// The task before it on its stream.
    pub previous: Option<usize>,
    /// Tasks on other streams whose events it waits for.
    pub waits: Vec<usize>,
    /// Every task that ends before it starts.
    before: FixedBitSet,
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
struct Stream {
    last: Option<usize>,
    free_at: u64,
}

/// How well a stream suits a task, from best to worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// Following the parent there saves an event.
    EndsWithParent,
    /// It holds nothing that the task would not wait for anyway.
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
        let mut streams: Vec<Stream> = Vec::new();
        for &task in &order {
            let mut before = FixedBitSet::with_capacity(parents.len());
            parents[task].iter().for_each(|&parent| before.union_with(&assignments[parent].before));
            let direct: Vec<_> = parents[task].iter().copied().filter(|&parent| !before.contains(parent)).collect();
            before.extend(direct.iter().copied());

            let fit = |stream: &Stream| match stream.last {
                Some(last) if direct.contains(&last) => Fit::EndsWithParent,
                Some(last) if stream.free_at > 0 && !before.contains(last) => Fit::BusyUntil(stream.free_at),
                _ => Fit::Free,
            };
            if streams.len() < most_streams && streams.iter().all(|stream| fit(stream) > Fit::Free) {
                streams.push(Stream::default());
            }
            let stream = (0..streams.len()).min_by_key(|&stream| fit(&streams[stream])).expect("there is a stream");

            let Stream { last: previous, free_at } = streams[stream];
            let is_implied =
                |parent| previous.is_some_and(|last| last == parent || assignments[last].before.contains(parent));
            let mut waits: Vec<_> = direct.into_iter().filter(|&parent| !is_implied(parent)).collect();
            waits.sort_unstable();
            waits.dedup();
            if let Some(previous) = previous {
                before.union_with(&assignments[previous].before);
                before.insert(previous);
            }
            ends[task] = ready_at(task, &ends).max(free_at) + costs[task];
            streams[stream] = Stream { last: Some(task), free_at: ends[task] };
            assignments[task] = Assignment { stream, previous, waits, before };
        }
        Self { order, assignments, streams: streams.len().max(1) }
    }

    pub fn happens_before(&self, first: usize, second: usize) -> bool {
        self.assignments[second].before.contains(first)
    }
}
