//! The limits of a card, by which ops size their grids and tiles.

/// What ops may know of the device that they will run on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub multiprocessors: usize,
    /// The most shared memory that one block can have.
    pub shared_bytes: usize,
    /// The shared memory that the blocks on one multiprocessor have between them.
    pub multiprocessor_shared_bytes: usize,
    /// Whether our kernels use programmatic dependent launch, as those compiled for Hopper and later do.
    pub starts_kernels_early: bool,
}

impl Target {
    /// An H100. The CPU backend plans for it too, so that both report and reserve the same.
    pub const REFERENCE: Self = Self {
        multiprocessors: 132,
        shared_bytes: 227 << 10,
        multiprocessor_shared_bytes: 228 << 10,
        starts_kernels_early: true,
    };
}
