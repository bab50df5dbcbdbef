//! How an op describes its work on a GPU as plain data: buffers, kernels and arguments.

use smallvec::SmallVec;

use super::{Buffer, Grid, KernelArgument, KernelOf, Launch, Length, Pointer, Reports, ScalarArgument, Target};
use crate::abi;
use crate::data::{Kind, LineLengths, Spec};
use crate::error::Cause;

/// Where a value is on the device.
#[derive(Clone, Debug)]
pub(crate) struct DeviceValue {
    pub spec: Spec,
    pub parts: SmallVec<[Pointer; 3]>,
    pub len: Length,
    /// The true rows and columns of a matrix of counted shape.
    pub counts: Option<Box<[Length; 2]>>,
    /// As [`Spec::line_lengths`]. It is kept apart, so that a result has it only if it shares an input's pattern.
    pub line_lengths: LineLengths,
    /// For a prepared matrix, 1 if it is in slices and otherwise 0, if the host knows that or will be told.
    pub is_sliced: Option<Length>,
    /// Whether its memory is sure to hold a known length. It may not if it is a view, or if a check of its length will fail.
    pub is_backed: bool,
    /// As [`Spec::is_writable`].
    pub is_writable: bool,
    /// For a live matrix that has not been merged, the sizes of its further parts.
    pub delta: Option<DeltaSizes>,
}

/// See `ops/sparse/live/`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeltaSizes {
    pub changes: u32,
    /// The entries that they add less those that they remove, modulo 2^32.
    pub net: u32,
    pub base_rows: u32,
}

impl DeviceValue {
    pub fn new(spec: Spec, parts: impl IntoIterator<Item = Pointer>, len: Length) -> Self {
        Self {
            spec,
            parts: parts.into_iter().collect(),
            len,
            counts: None,
            line_lengths: LineLengths::Any,
            is_sliced: None,
            is_backed: false,
            is_writable: false,
            delta: None,
        }
    }

    /// The same value, with each of its addresses changed.
    pub fn moved(&self, change: impl Fn(Pointer) -> Pointer) -> Self {
        let moved = |len: Length| len.word().map_or(len, |word| Length::Counted(change(word)));
        let parts = self.parts.iter().copied().map(&change).collect();
        Self { parts, len: moved(self.len), counts: None, is_sliced: self.is_sliced.map(moved), ..*self }
    }

    /// The value's final spec after a run. `len_of` reads that run's lengths.
    pub fn outcome(&self, len_of: impl Fn(Length) -> usize) -> Spec {
        let is_sliced = self.is_sliced.map(|flag| flag.known().unwrap_or_else(|| len_of(flag)) != 0);
        let spec = Spec { line_lengths: self.line_lengths, is_sliced, ..self.spec.with_capacity(len_of(self.len)) };
        self.counts.as_deref().map_or(spec, |counts| spec.with_shape(counts.map(|count| len_of(count) as u32).into()))
    }

    /// An array's elements, or a matrix's values.
    pub fn values(&self) -> Pointer {
        self.parts[self.parts.len() - 1]
    }

    /// Whether a formula computes this matrix's rows itself. It loads them before the previous kernel has ended, so they
    /// must have been written before the routine began.
    pub fn suits_a_thread_a_row(&self) -> bool {
        self.line_lengths == LineLengths::Short
            && (self.parts[0].depth > 0 || matches!(self.parts[0].buffer, Buffer::Input { .. }))
    }

    /// This scalar, as an argument.
    pub fn scalar(&self) -> ScalarArgument {
        ScalarArgument::Operand(self.values())
    }

    /// Its spec, with its length as the capacity if the host knows that.
    pub fn tightest(&self) -> Spec {
        if let Length::Known(len) = self.len { self.spec.with_capacity(len) } else { self.spec }
    }

    /// The [`Buffer::Made`] buffers of this routine that hold the value.
    pub fn made_buffers(&self) -> impl Iterator<Item = usize> {
        let own = self.parts.iter().filter(|part| part.depth == 0);
        own.filter_map(|part| if let Buffer::Made(buffer) = part.buffer { Some(buffer) } else { None })
    }
}

/// The memory that the nodes lowered so far have asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Demands {
    /// The bytes of each [`Buffer::Made`].
    pub buffers: Vec<usize>,
    pub length_words: usize,
    pub counter_words: usize,
    pub state_bytes: usize,
    pub reports: Reports,
}

impl Demands {
    /// The memory that the next node to be lowered gets for this result, if it allocates it.
    pub fn next_result(&self, result: usize) -> Pointer {
        Buffer::Made(self.buffers.len() + 1 + result).into()
    }
}

/// Existing memory that an array result is written to, if it fits. It spares a body a copy of that result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Destination {
    pub elements: Pointer,
    pub capacity: usize,
}

/// A node's results, and its launches.
pub(crate) type LoweredNode = (SmallVec<[DeviceValue; 2]>, Vec<Launch>);

/// One node, as it is lowered for one run's sizes.
pub(crate) struct Lowering<'a> {
    pub target: Target,
    pub inputs: &'a [DeviceValue],
    pub output_specs: &'a [Spec],
    /// Where to report what the first result needs, if its capacity is a reservation.
    pub need: Option<Pointer>,
    /// An optional destination for each result. The slice may be empty.
    pub destinations: &'a [Option<Destination>],
    pub demands: &'a mut Demands,
    /// The index of the node's scratch buffer. The results' buffers have the next indices.
    scratch: usize,
    outputs: SmallVec<[DeviceValue; 2]>,
    launches: Vec<Launch>,
}

impl<'a> Lowering<'a> {
    pub fn new(target: Target, inputs: &'a [DeviceValue], output_specs: &'a [Spec], demands: &'a mut Demands) -> Self {
        let scratch = demands.buffers.len();
        demands.buffers.resize(scratch + 1 + output_specs.len(), 0);
        let (need, destinations, outputs, launches) = Default::default();
        Self { target, inputs, output_specs, need, destinations, demands, scratch, outputs, launches }
    }

    /// Lends this node by value, so that a public wrapper needs one lifetime and not two.
    pub fn lend(&mut self, borrower: impl FnOnce(Lowering<'_>) -> Lowering<'_>) {
        let (outputs, launches) = (std::mem::take(&mut self.outputs), std::mem::take(&mut self.launches));
        let node = borrower(Lowering { demands: self.demands, outputs, launches, ..*self });
        (self.outputs, self.launches) = (node.outputs, node.launches);
    }

    /// Lowers another op as a part of this node, with these operands, and its one result at `place`.
    pub fn lower_part(
        &mut self,
        inputs: &[DeviceValue],
        result: Spec,
        place: Pointer,
        lower: impl FnOnce(&mut Lowering<'_>),
    ) {
        let (output_specs, destinations) =
            (&[result], &[Some(Destination { elements: place, capacity: result.capacity })]);
        let (outputs, launches) = (SmallVec::new(), std::mem::take(&mut self.launches));
        let mut part =
            Lowering { inputs, output_specs, destinations, demands: self.demands, outputs, launches, ..*self };
        lower(&mut part);
        self.launches = part.launches;
    }

    pub fn finish(self) -> Result<LoweredNode, Cause> {
        let (taken, declared) = (self.outputs.len(), self.output_specs.len());
        if taken < declared {
            return Err(Cause::Invalid(format!(
                "its `launch` took {taken} of the {declared} results that it declared"
            )));
        }
        Ok((self.outputs, self.launches))
    }

    fn next_spec(&self) -> Spec {
        let next = self.output_specs.get(self.outputs.len());
        *next.unwrap_or_else(|| {
            panic!("its `launch` took more than the {} results that it declared", self.outputs.len())
        })
    }

    /// Gives the next result new memory, with its parts one after another.
    pub fn allocate(&mut self, len: Length) -> DeviceValue {
        self.allocate_avoiding(len, &[])
    }

    /// As [`allocate`](Self::allocate), but never in place of any of these arrays.
    pub fn allocate_avoiding(&mut self, len: Length, arrays: &[Pointer]) -> DeviceValue {
        let (buffer, spec) = (self.scratch + 1 + self.outputs.len(), self.next_spec());
        let is_array = matches!(spec.kind, Kind::Array | Kind::Dense);
        let suits = |to: &Destination| is_array && spec.capacity <= to.capacity && !arrays.contains(&to.elements);
        if let Some(destination) = self.destinations.get(self.outputs.len()).copied().flatten().filter(suits) {
            return self.add_result([destination.elements], len, true);
        }
        let (starts, bytes) = spec.packed();
        self.demands.buffers[buffer] = bytes;
        self.add_result(starts.into_iter().map(|offset| Pointer::from(Buffer::Made(buffer)).plus(offset)), len, true)
    }

    /// New memory for one part of the next result, whose other parts an operand already has.
    pub fn result_part(&mut self, bytes: usize) -> Pointer {
        let buffer = self.scratch + 1 + self.outputs.len();
        self.demands.buffers[buffer] = bytes.next_multiple_of(abi::ALIGNMENT as usize);
        Buffer::Made(buffer).into()
    }

    /// Adds the next result, which shares the positions and length of `like` and has new memory for its values.
    pub fn allocate_values(&mut self, like: &DeviceValue) -> DeviceValue {
        let spec = self.next_spec();
        let values = self.result_part(spec.elements() * spec.dtype.size());
        let positions = like.parts[..like.parts.len() - 1].iter().copied();
        self.alias(positions.chain([values]), like.len)
    }

    /// Adds the next result, made of existing memory.
    pub fn alias(&mut self, parts: impl IntoIterator<Item = Pointer>, len: Length) -> DeviceValue {
        self.add_result(parts, len, false)
    }

    fn add_result(
        &mut self,
        parts: impl IntoIterator<Item = Pointer>,
        len: Length,
        has_own_memory: bool,
    ) -> DeviceValue {
        let mut result = DeviceValue::new(self.next_spec(), parts, len);
        result.is_backed = has_own_memory && len.known().is_some_and(|len| len <= result.spec.capacity);
        let shares_pattern = |input: &&DeviceValue| {
            let both_have_offsets = input.spec.has_offsets() && result.spec.has_offsets();
            both_have_offsets && input.parts[..2] == result.parts[..2] && input.spec.lines() == result.spec.lines()
        };
        if let Some(input) = self.inputs.iter().find(shares_pattern) {
            (result.line_lengths, result.is_sliced) = (input.line_lengths, input.is_sliced);
        }
        self.outputs.push(result.clone());
        result
    }

    /// Adds the next result, as it is described.
    pub fn describe(&mut self, result: DeviceValue) {
        self.outputs.push(result);
    }

    /// Makes the next result a padded matrix, whose true rows and columns these lengths count.
    pub fn with_counted_shape(&mut self, padded: &DeviceValue, counts: [Length; 2]) {
        self.outputs.push(DeviceValue { spec: self.next_spec(), counts: Some(counts.into()), ..padded.clone() });
    }

    /// Makes the next result one that has only a size, and that no kernel reads.
    pub fn without_elements(&mut self, len: Length) {
        self.alias([Buffer::Control.into()], len);
    }

    /// A length for a kernel to write.
    pub fn counted_length(&mut self) -> Length {
        self.demands.length_words += 1;
        Length::Counted(Pointer::from(Buffer::Lengths).plus((self.demands.length_words - 1) * size_of::<u32>()))
    }

    /// Uninitialised memory that lasts for this node's launches.
    pub fn scratch(&mut self, bytes: usize) -> Pointer {
        let offset = self.demands.buffers[self.scratch];
        self.demands.buffers[self.scratch] += bytes.next_multiple_of(abi::ALIGNMENT as usize);
        Pointer::from(Buffer::Made(self.scratch)).plus(offset)
    }

    /// Scratch memory for a whole value, with its parts one after another.
    pub fn scratch_value(&mut self, spec: Spec, len: Length) -> DeviceValue {
        let (starts, bytes) = spec.packed();
        let memory = self.scratch(bytes);
        DeviceValue::new(spec, starts.into_iter().map(|start| memory.plus(start)), len)
    }

    /// `u32`s, aligned for `u64`s, that are zero when the run starts. One block clears them all, so ask for few.
    pub fn counters(&mut self, words: usize) -> Pointer {
        let offset = self.demands.counter_words * size_of::<u32>();
        self.demands.counter_words += words.next_multiple_of(2);
        Pointer::from(Buffer::Counters).plus(offset)
    }

    /// Look-back states, aligned for pairs. This node's launches can share them.
    pub fn states(&mut self, count: usize) -> Pointer {
        let offset = self.demands.state_bytes;
        self.demands.state_bytes += count.next_multiple_of(2) * abi::TILE_STATE_BYTES as usize;
        Pointer::from(Buffer::States).plus(offset)
    }

    /// Launches a kernel after this node's earlier ones, unless one of those finds a bad entry.
    pub fn launch<A: KernelArgument>(&mut self, kernel: KernelOf<A>, grid: Grid, argument: A) -> &mut Launch {
        self.push(Launch::new(kernel, grid, argument))
    }

    /// As [`launch`](Self::launch), for a launch that is already built, such as a user's.
    pub fn push(&mut self, launch: Launch) -> &mut Launch {
        self.launches.push(launch);
        self.launches.last_mut().expect("one was just pushed")
    }
}
