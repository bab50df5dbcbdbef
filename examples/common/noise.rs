//! Made-up data that depends only on an index, so that any thread, or a benchmark's peer, can make the same.

/// 32 well-mixed bits. Each `stream` is a sequence of its own.
pub fn noise(stream: usize, index: usize) -> u32 {
    let mix = |bits: u32| (bits ^ bits >> 16).wrapping_mul(0x045d_9f3b);
    let bits = mix(mix(mix(stream as u32 + 1).wrapping_add(index as u32)));
    bits ^ bits >> 16
}
