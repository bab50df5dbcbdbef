//! Cutting a merge into tiles. `kernels/sparse/merge/tile.cuh` is the other half.

use crate::abi;
use crate::kernels::Scouts;
use crate::launch::{Grid, Lowering, Target};

const THREADS: usize = abi::MERGE_THREADS as usize;
const SPARE_PLACES: usize = abi::MERGE_SPARE_PLACES as usize;
/// The shared memory that a block takes besides its tile: the driver's kilobyte, and what the kernels declare.
const BLOCK_OVERHEAD: usize = 1536;

/// What differs between the merge kernels.
pub(super) struct Tuning {
    /// The blocks that a multiprocessor has registers for.
    blocks_per_sm: usize,
    /// Tiles shrink until each multiprocessor has this many.
    least_tiles_per_sm: u32,
}

impl Tuning {
    pub const KEYED: Self = Self { blocks_per_sm: abi::MERGE_BLOCKS_PER_SM as usize, least_tiles_per_sm: 1 };

    pub const COMPRESSED: Self = Self { blocks_per_sm: abi::LINE_MERGE_BLOCKS_PER_SM as usize, least_tiles_per_sm: 2 };

    /// A block's loads hide behind its neighbours' work. A card with less shared memory than the one that the kernels
    /// were tuned on therefore keeps as many blocks on a multiprocessor, and has shorter tiles.
    fn most_items(&self, target: Target, place_bytes: usize) -> u32 {
        let block_bytes = |items| tile_bytes(items, place_bytes) + BLOCK_OVERHEAD;
        let tuned_for = Target::REFERENCE.multiprocessor_shared_bytes / block_bytes(abi::MERGE_MAX_ITEMS);
        let room = (target.multiprocessor_shared_bytes / tuned_for.min(self.blocks_per_sm)).min(target.shared_bytes);
        (1..=abi::MERGE_MAX_ITEMS).step_by(2).take_while(|&items| block_bytes(items) <= room).last().unwrap_or(1)
    }
}

fn tile_bytes(items: u32, place_bytes: usize) -> usize {
    (items as usize * THREADS + SPARE_PLACES) * place_bytes
}

#[derive(Clone, Copy)]
pub(super) struct Tiling {
    /// Steps a thread.
    pub items: u32,
    /// At least a block for each tile, and the scouts.
    pub grid: Grid,
    pub scouts: Scouts,
}

impl Tiling {
    /// Tiles for `steps` along the merge path, each of which takes `place_bytes` of shared memory.
    pub fn new(node: &mut Lowering<'_>, tuning: &Tuning, steps: usize, place_bytes: usize) -> Self {
        let most = tuning.most_items(node.target, place_bytes);
        // One tile needs no search, ticket or look-back.
        let items = match steps.div_ceil(THREADS) {
            one_tile if one_tile <= most as usize => one_tile as u32,
            _ => node.items_for(steps, abi::MERGE_THREADS, tuning.least_tiles_per_sm, most),
        } | 1;
        let tiles = steps.div_ceil(items as usize * THREADS);
        // With a multiprocessor for each block, spare blocks and room are free, and a grid that stays saves a patch.
        let (blocks, room) = match node.target.multiprocessors {
            blocks if (2..=blocks).contains(&tiles) => (tiles.next_power_of_two().min(blocks), most),
            _ => (tiles, items),
        };

        // Within a wave or two, tiles all search at once, and a scout would be too late for them.
        let first_tile = node.target.multiprocessors * tuning.blocks_per_sm;
        let edges = if tiles > 2 * first_tile { tiles + 1 - first_tile } else { 0 };
        let near = edges.min(abi::NEAR_SCOUTS as usize * THREADS / abi::NEAR_SCOUT_LANES as usize);
        let count =
            (near * abi::NEAR_SCOUT_LANES as usize + (edges - near) * abi::FAR_SCOUT_LANES as usize).div_ceil(THREADS);
        let reports = (count > 0).then(|| node.states(edges * abi::SCOUT_REPORT_STATES as usize));
        let grid = Grid::new(blocks + count, abi::MERGE_THREADS).with_shared(tile_bytes(room, place_bytes));
        Self { items, grid, scouts: Scouts { reports, count: count as u32, first_tile: first_tile as u32 } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::launch::Demands;

    /// A card whose multiprocessors have this much shared memory, of which the driver keeps 1 KiB from each block.
    fn card(kibibytes: usize) -> Target {
        Target {
            multiprocessors: 40,
            shared_bytes: (kibibytes - 1) << 10,
            multiprocessor_shared_bytes: kibibytes << 10,
            ..Target::REFERENCE
        }
    }

    /// Each kernel, with the bytes of its keys and of its list of kept places, and of each type's values.
    fn merges() -> impl Iterator<Item = (&'static Tuning, usize)> {
        let kernels = [(&Tuning::KEYED, 4 + 2), (&Tuning::KEYED, 8 + 2), (&Tuning::COMPRESSED, 4 + 2)];
        kernels.into_iter().flat_map(|(tuning, bytes)| [0, 2, 4, 8, 16].map(|values| (tuning, bytes + values)))
    }

    fn tiling(target: Target, tuning: &Tuning, steps: usize, place_bytes: usize) -> Tiling {
        Tiling::new(&mut Lowering::new(target, &[], &[], &mut Demands::default()), tuning, steps, place_bytes)
    }

    #[test]
    fn an_h100_has_the_longest_tiles_for_every_type() {
        for (tuning, place_bytes) in merges() {
            assert_eq!(tiling(Target::REFERENCE, tuning, 1 << 24, place_bytes).items, abi::MERGE_MAX_ITEMS);
            assert_eq!(tiling(Target::REFERENCE, tuning, 3840, place_bytes).grid.blocks, 1);
        }
    }

    #[test]
    fn several_blocks_share_a_small_multiprocessor() {
        // The 100 KiB of sm_86, sm_89 and sm_120, and the 164 of sm_80.
        for target in [card(100), card(164)] {
            for (tuning, place_bytes) in merges() {
                for steps in [0, 1, 1000, 3840, 100_000, 1 << 24] {
                    let Tiling { items, grid, .. } = tiling(target, tuning, steps, place_bytes);
                    let resident = target.multiprocessor_shared_bytes / (grid.shared_bytes as usize + BLOCK_OVERHEAD);
                    let wanted = match place_bytes {
                        ..=14 => 4,
                        15..=18 => 3,
                        _ => 2,
                    };
                    assert!(resident >= wanted, "{resident} blocks of {place_bytes} bytes a place on {target:?}");
                    assert!(items % 2 == 1 && (grid.blocks * grid.threads * items) as usize >= steps);
                    assert!(steps < 1 << 24 || items >= 5, "{items} items of {place_bytes} bytes on {target:?}");
                }
            }
        }
    }
}
