//! A queue of vertices by key, in which no key is less than the last one taken (Ahuja, Mehlhorn, Orlin and Tarjan, 1990).

pub(super) struct RadixHeap {
    last: u64,
    /// Bucket b has the keys that first differ from `last` in bit b, counting from 1, and so bucket 0 those equal to it.
    buckets: [Vec<(u64, u32)>; 65],
    /// A bit for each bucket that has any.
    filled: u128,
}

impl RadixHeap {
    pub fn new() -> Self {
        Self { last: 0, buckets: std::array::from_fn(|_| Vec::new()), filled: 0 }
    }

    pub fn push(&mut self, key: u64, vertex: u32) {
        debug_assert!(key >= self.last);
        let bucket = u64::BITS - (key ^ self.last).leading_zeros();
        self.buckets[bucket as usize].push((key, vertex));
        self.filled |= 1 << bucket;
    }

    /// Returns the least key, and leaves all its vertices in `vertices`.
    pub fn pop_least(&mut self, vertices: &mut Vec<u32>) -> Option<u64> {
        const MOST_KEPT: usize = 1 << 12;
        let lowest = self.filled.trailing_zeros() as usize;
        let mut bucket = std::mem::take(self.buckets.get_mut(lowest)?);
        self.filled &= self.filled - 1;
        self.last = bucket.iter().map(|&(key, _)| key).min()?;
        vertices.clear();
        // The others all go to lower buckets.
        for (key, vertex) in bucket.drain(..) {
            if key == self.last { vertices.push(vertex) } else { self.push(key, vertex) }
        }
        // Every bucket could otherwise end up with room for all the vertices.
        bucket.shrink_to(MOST_KEPT);
        self.buckets[lowest] = bucket;
        Some(self.last)
    }
}
