//! One array in host memory, with its element type erased.

use std::fmt;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut, cast_vec};

use super::words::{Words, for_any_width};
use super::{DType, Element};

/// One array in host memory, whose element type is known at run time. Clones share the memory.
#[derive(Clone)]
pub struct Column {
    dtype: DType,
    words: Arc<Words>,
}

impl<T: Element> From<Vec<T>> for Column {
    fn from(elements: Vec<T>) -> Self {
        Self { dtype: T::DTYPE, words: Arc::new(T::into_words(elements)) }
    }
}

impl Column {
    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.bytes().len() / self.dtype.size()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.bytes().is_empty()
    }

    /// The elements.
    ///
    /// # Panics
    /// If they are not `T`s.
    #[track_caller]
    pub fn as_slice<T: Element>(&self) -> &[T] {
        assert_eq!(self.dtype, T::DTYPE, "the column holds another type");
        T::view(self.bytes())
    }

    /// Copies only if the memory is shared.
    pub(crate) fn into_vec<T: Element>(self) -> Vec<T> {
        T::from_words(Arc::unwrap_or_clone(self.words))
    }

    pub(crate) fn is_unshared(&self) -> bool {
        Arc::strong_count(&self.words) == 1
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.words.bytes()
    }

    /// The elements as any plain type of their size, for code that moves or compares them.
    pub(crate) fn bits<B: Pod>(&self) -> &[B] {
        cast_slice(self.bytes())
    }

    pub(crate) fn from_bits<B: Pod>(dtype: DType, bits: Vec<B>) -> Self {
        let words = Arc::new(match align_of::<B>() {
            1 => Words::U8(cast_vec(bits)),
            2 => Words::U16(cast_vec(bits)),
            4 => Words::U32(cast_vec(bits)),
            _ => Words::U64(cast_vec(bits)),
        });
        Self { dtype, words }
    }

    /// A column to be overwritten, in the memory of `spare` if nobody else holds that and it is large enough.
    pub(crate) fn blank(dtype: DType, len: usize, spare: Option<Self>) -> Self {
        let word_count = len * dtype.size() / dtype.alignment();
        if let Some(mut spare) = spare.filter(|spare| spare.dtype == dtype)
            && let Some(words) = Arc::get_mut(&mut spare.words)
            && for_any_width!(&*words, words => words.capacity()) >= word_count
        {
            for_any_width!(words, words => words.resize(word_count, 0));
            return spare;
        }
        with_bits!(dtype, B => Self::from_bits(dtype, bytemuck::zeroed_vec::<B>(len)))
    }

    pub(crate) fn followed_by(&self, other: &Self) -> Self {
        with_bits!(self.dtype, B => Self::from_bits(self.dtype, [self.bits::<B>(), other.bits()].concat()))
    }

    /// The first `len` elements, with zeros for any that it lacks.
    pub(crate) fn resized(&self, len: usize) -> Self {
        if len == self.len() {
            return self.clone();
        }
        if len < self.len() {
            return with_bits!(self.dtype, B => Self::from_bits(self.dtype, self.bits::<B>()[..len].to_vec()));
        }
        let (mut resized, kept) = (Self::blank(self.dtype, len, None), self.bytes());
        resized.bytes_mut()[..kept.len()].copy_from_slice(kept);
        resized
    }

    /// Keeps the first `len` elements, and frees the rest.
    pub(crate) fn truncate(&mut self, len: usize) {
        let word_count = len * self.dtype.size() / self.dtype.alignment();
        for_any_width!(Arc::make_mut(&mut self.words), words => {
            words.truncate(word_count);
            words.shrink_to_fit();
        });
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        for_any_width!(Arc::make_mut(&mut self.words), words => cast_slice_mut(words))
    }
}

impl fmt::Debug for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}]", self.dtype, self.len())
    }
}

/// Evaluates `$body` with `$B` naming a plain type of the size and alignment of `$dtype`.
macro_rules! with_bits {
    ($dtype:expr, $B:ident => $body:expr) => {
        $crate::data::with_type!($B = match (($dtype.size(), $dtype.alignment())) {
            (1, _) => u8,
            (2, _) => u16,
            (4, _) => u32,
            (8, 4) => [u32; 2],
            (8, _) => u64,
            (16, _) => [u64; 2],
        } in $body)
    };
}
pub(crate) use with_bits;
