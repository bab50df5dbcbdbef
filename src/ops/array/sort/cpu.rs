//! A stable sort on the CPU, by radix passes over words that hold a key above its index.

use std::ops::Range;

use rayon::prelude::*;

use crate::ops::support::{GRAIN, HostKeys, InGrains, sort_unstable, thread_count};

/// This many words and their copies stay in the cache. More are first split by their top digit.
const MOST_CACHED: usize = 1 << 17;
const TOP_DIGIT_BITS: u32 = 7;
const MOST_DIGIT_BITS: u32 = 13;
/// Comparing is quicker for fewer words than this, and for keys that need more passes.
const FEWEST_COUNTED: usize = 128;
const MOST_PASSES: u32 = 4;

/// The indices of the keys, from the least key to the greatest, and rising among equal keys.
pub(crate) fn sorted_order(keys: HostKeys<'_>) -> Vec<u32> {
    let len = keys.len();
    let chunks = || (0..len).into_par_iter().step_by(GRAIN).in_grains(1);
    let differing = |start: usize| {
        let first = keys.get(0);
        keys.to_vec(start..len.min(start + GRAIN)).iter().fold(0, |bits, key| bits | (key ^ first))
    };
    // Bits that all keys share are left out, from the top of each half, so that most positions fit beside an index.
    let varying = chunks().map(differing).reduce(|| 0, |a, b| a | b);
    let [low_bits, high_bits] = [varying as u32, (varying >> 32) as u32].map(|half| u32::BITS - half.leading_zeros());
    let index_bits = len.next_power_of_two().ilog2();
    let bits = index_bits..index_bits + low_bits + high_bits;
    if bits.end > u64::BITS {
        let entry = |i: usize| u128::from(keys.get(i)) << u32::BITS | i as u128;
        let mut entries: Vec<_> = (0..len).into_par_iter().in_grains(GRAIN).map(entry).collect();
        sort_unstable(&mut entries);
        return entries.into_iter().map(|entry| entry as u32).collect();
    }
    let words_in = |range: Range<usize>| {
        let mut words = keys.to_vec(range.clone());
        for (word, index) in words.iter_mut().zip(range) {
            let key = low_end(*word >> 32, high_bits) << low_bits | low_end(*word, low_bits);
            *word = key << index_bits | index as u64;
        }
        words
    };
    let mut order = vec![0; len];
    sort_into(&mut order, &words_in, bits);
    order
}

#[inline(always)]
fn low_end(word: u64, bits: u32) -> u64 {
    word & ((1 << bits) - 1)
}

/// The words at some indices.
type WordsIn<'a> = &'a (dyn Fn(Range<usize>) -> Vec<u64> + Sync);

/// Sorts the words by `bits`, and writes the indices, which lie below those.
fn sort_into(order: &mut [u32], words_in: WordsIn<'_>, bits: Range<u32>) {
    let len = order.len();
    if len <= MOST_CACHED || bits.is_empty() {
        return sort_cached(order, &mut words_in(0..len), bits);
    }
    let top = bits.end.saturating_sub(TOP_DIGIT_BITS).max(bits.start)..bits.end;
    let mut words = vec![0; len];
    let counts = distribute(&mut words, words_in, top.clone());
    let (mut order, mut words) = (order, &mut words[..]);
    let buckets = counts.iter().filter_map(|&count| order.split_off_mut(..count).zip(words.split_off_mut(..count)));
    Vec::from_iter(buckets).into_par_iter().in_grains(1).for_each(|(order, words)| match words.len() {
        0..=MOST_CACHED => sort_cached(order, words, bits.start..top.start),
        // Splitting again would take another copy of the words at each level.
        _ => {
            sort_unstable(words);
            sort_cached(order, words, bits.start..bits.start);
        }
    });
}

/// Groups the words by one digit, with a part of them for each thread. Returns how many have each value of it.
fn distribute(mut to: &mut [u64], words_in: WordsIn<'_>, digit: Range<u32>) -> Vec<usize> {
    let (len, values) = (to.len(), 1 << digit.len());
    let digit_of = move |word: u64| (word >> digit.start) as usize & (values - 1);
    let part_len = len.div_ceil(4 * thread_count()).next_multiple_of(GRAIN);
    let chunks_of = |part: usize| {
        let starts = (part * part_len..len.min((part + 1) * part_len)).step_by(GRAIN);
        starts.map(|start| words_in(start..len.min(start + GRAIN)))
    };
    let count = |part| {
        let mut counts = vec![0; values];
        chunks_of(part).for_each(|words| words.iter().for_each(|&word| counts[digit_of(word)] += 1));
        counts
    };
    let counts: Vec<Vec<usize>> = (0..len.div_ceil(part_len)).into_par_iter().in_grains(1).map(count).collect();

    let mut places = Vec::from_iter(counts.iter().map(|_| Vec::with_capacity(values)));
    for value in 0..values {
        for (places, counts) in places.iter_mut().zip(&counts) {
            places.push(to.split_off_mut(..counts[value]).expect("the words were counted").iter_mut());
        }
    }
    places.into_par_iter().enumerate().in_grains(1).for_each(|(part, mut places)| {
        for words in chunks_of(part) {
            words.iter().for_each(|&word| *places[digit_of(word)].next().expect("it was counted") = word);
        }
    });
    (0..values).map(|value| counts.iter().map(|counts| counts[value]).sum()).collect()
}

/// Sorts on one thread, from the lowest digit up.
fn sort_cached(order: &mut [u32], words: &mut [u64], bits: Range<u32>) {
    let passes = (bits.len() as u32).div_ceil(words.len().max(2).ilog2().min(MOST_DIGIT_BITS));
    let mut spare;
    let mut from = words;
    if from.len() < FEWEST_COUNTED || passes > MOST_PASSES {
        from.sort_unstable();
    } else if !from.is_sorted() {
        spare = vec![0; from.len()];
        let (mut to, digit_bits) = (&mut spare[..], (bits.len() as u32).div_ceil(passes));
        let mut places = vec![0u32; 1 << digit_bits];
        for shift in bits.clone().step_by(digit_bits as usize) {
            let digit_of = |word: u64| low_end(word >> shift, digit_bits) as usize;
            places.fill(0);
            from.iter().for_each(|&word| places[digit_of(word)] += 1);
            places.iter_mut().fold(0, |before, place| before + std::mem::replace(place, before));
            for &word in &*from {
                let place = &mut places[digit_of(word)];
                to[*place as usize] = word;
                *place += 1;
            }
            (from, to) = (to, from);
        }
    }
    order.iter_mut().zip(from).for_each(|(index, word)| *index = low_end(*word, bits.start) as u32);
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::{FEWEST_COUNTED, HostKeys, MOST_CACHED, sorted_order};
    use crate::graph::on_this_thread;

    #[test]
    fn every_path_is_a_stable_sort() {
        let mut rng = SmallRng::seed_from_u64(1);
        for len in [0, 1, FEWEST_COUNTED - 1, FEWEST_COUNTED, 5000, 2 * MOST_CACHED + 1] {
            // The bits that vary, around others that all keys share.
            for varying in [0, 0b101, 0xf_ffff, 0x3ff_0000_03ff, 0xff_ffff_ffff, u64::MAX] {
                // Two thirds are skewed to a few small values, so that one bucket is too large for the cache.
                let key = |i| rng.random::<u64>() & varying & if i % 3 == 0 { u64::MAX } else { 0xff } | 1 << 63;
                let keys = Vec::from_iter((0..len).map(key));
                let mut expected = Vec::from_iter(0..len as u32);
                expected.sort_by_key(|&i| keys[i as usize]);
                assert!(on_this_thread(|| sorted_order(HostKeys::Wide(&keys, 0))) == expected, "{len} {varying:x}");
            }
        }
    }
}
