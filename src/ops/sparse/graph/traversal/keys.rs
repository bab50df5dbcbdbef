//! A traversal's values as keys: unsigned integers, of which the least is best.

use crate::data::DType;
use crate::ops::expression::{Function, Inline, Tree};
use crate::ops::support::Ranking;

/// Peeling adds this to each count, so that subtractions which overshoot for a moment do not wrap.
const PEELING_BIAS: u64 = 1 << 62;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Goal {
    Least,
    Greatest,
    Peel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Keys {
    pub goal: Goal,
    /// The type of the values.
    pub dtype: DType,
}

impl Keys {
    pub fn of_values(self, values: &Tree) -> Tree {
        // Adding zero turns −0 into 0, which would otherwise have another key.
        let zero = Tree::of_bits(self.dtype, 0);
        let values = if self.dtype.is_float() { &values.with(Function::Add, &zero) } else { values };
        match self.goal {
            Goal::Least => values.rank(),
            Goal::Greatest => values.mirrored().rank(),
            Goal::Peel => values.converted(DType::U64).with(Function::Add, &Tree::constant(PEELING_BIAS)),
        }
    }

    pub fn to_values(self, keys: &Tree) -> Tree {
        match self.goal {
            Goal::Least => keys.of_rank(self.dtype),
            Goal::Greatest => keys.of_rank(self.dtype).mirrored(),
            Goal::Peel => keys.converted(self.dtype),
        }
    }

    /// The bits of the value of a vertex that is not reached.
    pub fn unreached_value(self) -> u64 {
        let ranking = Ranking::of(self.dtype);
        if self.goal == Goal::Greatest { ranking.least() } else { ranking.greatest() }
    }

    /// Its key, as a literal.
    pub fn unreached(self) -> Tree {
        let is_wide = self.goal == Goal::Peel || self.dtype.size() == 8;
        Tree::of_bits(if is_wide { DType::U64 } else { DType::U32 }, self.unreached_bits())
    }

    pub fn unreached_bits(self) -> u64 {
        let ranking = Ranking::of(self.dtype);
        if self.goal == Goal::Peel { u64::MAX } else { ranking.rank(ranking.greatest()) }
    }

    /// An offer of values, changed to take a key and give one. An amount to peel stays as it is.
    pub fn between_keys(self, offer: Inline) -> Inline {
        if self.goal == Goal::Peel {
            return offer;
        }
        let inline = |tree: Tree| tree.to_inline(1).expect("a conversion cannot fail").0;
        let to_value = inline(self.to_values(&Tree::argument(0, self.unreached().dtype)));
        let to_key = inline(self.of_values(&Tree::argument(0, self.dtype)));
        to_key.after(&offer.after(&to_value))
    }

    /// The width of the first rounds' window of keys. For floats it is about an eighth of the least value.
    pub fn first_window(self) -> u64 {
        let infinity = Ranking::of(self.dtype).infinity;
        (infinity & infinity.wrapping_neg()) / 8
    }
}
