//! The distinct keys of a list, as first seen, by a hash table.

use rustc_hash::FxHashMap;

use crate::abi;
use crate::data::{Array, DType, Kind, MAX_ENTRIES};
use crate::error::Rule;
use crate::kernels::{self, Compaction, FirstSeenArgs, KeyTable, NumberKeysArgs};
use crate::ops::expression::IntoExpr;
use crate::ops::support::check_below;
use crate::ops::support::prelude::*;

impl Graph {
    /// Each value once, in the order in which they first appear. Nothing is sorted.
    #[doc(alias("distinct", "dedup"))]
    pub fn unique(&mut self, array: impl IntoExpr<Data = Array<u32>>) -> Result<Node<Array<u32>>> {
        self.apply(Op::unique(), array)
    }
}

declare_ops! {
    unique(), arity 1 => Unique::OfArray;
}

/// On the CPU, keys index the table directly if it then has at most this many slots for each.
const DIRECT_SLOTS_A_KEY: usize = 8;

impl Lowering<'_> {
    /// Fills a table with the keys of `head`, and then these of `rest`, which must be below `limit`.
    pub(crate) fn key_table(
        &mut self,
        head: Option<&DeviceValue>,
        (keys, rest): (Pointer, &DeviceValue),
        limit: u64,
    ) -> KeyTable {
        let (head_capacity, head_len) = head.map_or((0, Length::Known(0)), |head| (head.spec.capacity, head.len));
        let capacity = head_capacity + rest.spec.capacity;
        let most_keys = head_capacity + limit.min(rest.spec.capacity as u64) as usize;
        let spare = (most_keys * abi::TABLE_SPARE_SLOTS_A_KEY as usize).min(abi::TABLE_MOST_SPARE_SLOTS as usize);
        let slots = most_keys + most_keys / 2 + spare + 1;
        let table = KeyTable {
            head: head.map(DeviceValue::values),
            rest: keys,
            head_len,
            rest_len: rest.len,
            slot_of: self.scratch(capacity * size_of::<u32>()),
            slots: self.scratch(slots * size_of::<u64>()),
            limit,
        };
        self.launch(kernels::VACATE_TABLE, self.map_grid(slots), table);
        // A thread takes one key at a time.
        self.launch(kernels::INSERT_KEYS, self.map_grid(capacity * abi::MAP_ITEMS as usize), table);
        table
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unique {
    OfArray,
    /// Of the columns of `Triplets`. Its second result is each entry's number among them.
    OfColumns,
    /// The same, after all of an array of seeds, which is its second operand.
    AfterSeeds,
}

impl Unique {
    /// Which part of the first operand has the keys, and what they must be below.
    fn part_and_limit(self, keys: &Spec) -> (usize, u64) {
        if self == Self::OfArray { (0, u64::MAX) } else { (1, keys.shape[1].into()) }
    }
}

impl Operation for Unique {
    fn sizing(&self, inputs: &[Spec]) -> Sizing {
        Sizing::Reserved(inputs.iter().map(|input| input.capacity).sum())
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs, Cause> {
        let (keys, seeds) = (inputs[0], inputs.get(1).map_or(0, |seeds| seeds.capacity));
        inputs[usize::from(*self != Self::OfArray)..].iter().try_for_each(Spec::expect_indices)?;
        if seeds + keys.capacity > MAX_ENTRIES {
            return Err(Cause::TooLarge((seeds + keys.capacity) as u64));
        }
        let (_, limit) = self.part_and_limit(&keys);
        let distinct = Spec::array(DType::U32, seeds + (keys.capacity as u64).min(limit) as usize);
        Ok(if keys.kind == Kind::Array {
            smallvec![distinct]
        } else {
            smallvec![distinct, Spec::array(DType::U32, keys.capacity)]
        })
    }

    fn lower(&self, node: &mut Lowering<'_>) {
        let (keys, (part, limit)) = (&node.inputs[0], self.part_and_limit(&node.inputs[0].spec));
        let table = node.key_table(node.inputs.get(1), (keys.parts[part], keys), limit);
        let (capacity, len) = (node.inputs.iter().map(|input| input.spec.capacity).sum(), node.counted_length());
        let (distinct, (compaction, grid)) =
            (node.allocate(len).values(), Compaction::counting(node, keys.len, capacity, len));
        let numbers = (*self != Self::OfArray).then(|| node.scratch(capacity * size_of::<u32>()));
        let compaction = Compaction { room: node.room(), ..compaction };
        node.launch(kernels::FIRST_SEEN, grid, FirstSeenArgs { compaction, table, distinct, numbers });
        if let Some(numbers) = numbers {
            let out = node.allocate(keys.len).values();
            node.launch(
                kernels::NUMBER_KEYS,
                node.map_grid(keys.spec.capacity),
                NumberKeysArgs { table, numbers, out },
            );
        }
    }

    fn run_on_cpu(&self, node: &CpuNode<'_>) -> Result<Values, Cause> {
        let (part, limit) = self.part_and_limit(&node.input_specs[0]);
        let keys = node.inputs[0].columns()[part].as_slice::<u32>();
        check_below(Rule::Column, keys, limit as usize)?;
        let mut distinct = node.inputs.get(1).map_or_else(Vec::new, |seeds| seeds.values().as_slice::<u32>().to_vec());
        let greatest = keys.iter().chain(&distinct).fold(0, |greatest, &key| key.max(greatest)) as usize;
        let numbers = if greatest < DIRECT_SLOTS_A_KEY * keys.len() {
            number(keys, &mut distinct, vec![0; greatest + 1], |table, key| &mut table[key as usize])
        } else {
            number(keys, &mut distinct, FxHashMap::default(), |table, key| table.entry(key).or_default())
        };
        node.results([distinct.into(), numbers.into()])
    }
}

/// Each key's first place in `distinct`, to which new keys are added. A key's slot holds that plus one, or else zero.
fn number<T>(keys: &[u32], distinct: &mut Vec<u32>, mut table: T, slot: impl Fn(&mut T, u32) -> &mut u32) -> Vec<u32> {
    distinct.iter().enumerate().rev().for_each(|(place, &seed)| *slot(&mut table, seed) = place as u32 + 1);
    Vec::from_iter(keys.iter().map(|&key| {
        let slot = slot(&mut table, key);
        if *slot == 0 {
            distinct.push(key);
            *slot = distinct.len() as u32;
        }
        *slot - 1
    }))
}
