//! Where in the source each element of a gather's result is.
//!
//! Every gather copies one slice, often of one element, for each tuple of indices. An element's offset is the origin,
//! plus each index of its tuple times a stride, plus each of its own coordinates in the result times a stride.

use smallvec::SmallVec;

use super::{Indexing, View};
use crate::abi;
use crate::data::{DType, Shape, Spec};
use crate::error::Cause;

const _: () = assert!(abi::GATHER_MAX_RANK as usize == Shape::MAX_RANK);

/// A size, and a stride through the source, for each dimension.
type Dimensions = SmallVec<[(u32, i64); Shape::MAX_RANK]>;

pub(super) struct Addressing {
    pub result_shape: Shape,
    pub origin: u32,
    /// The source's dimensions that indices choose along.
    pub indexed: Dimensions,
    /// Whether the first of those is the source's own first, whose size a run may count.
    pub indexes_rows: bool,
    /// The result's dimensions, innermost first, in as few as give the same offsets.
    pub walked: Dimensions,
    pub slice_len: u32,
    pub tuples_per_row: u32,
    /// From one tuple's index to the next tuple's.
    pub tuple_stride: u32,
    /// How many of the source's rows a view reaches into.
    pub rows_viewed: usize,
}

impl Addressing {
    pub fn new(indexing: Indexing, view: Option<&View>, source: &Spec, indices: &Spec) -> Result<Self, Cause> {
        let rows_viewed = view.map_or(Ok(0), |view| view.rows_reached(source))?;
        let from = view.map_or_else(|| row_major(&source.dimensions()), |view| view.dimensions[..].into());
        let (shape, rank) = (indices.dimensions(), from.len());
        let refusal = |why: String| {
            let sizes: Vec<_> = from.iter().map(|(size, _)| size.to_string()).collect();
            Err(Cause::Invalid(format!("a source of {} cannot take indices of {shape}: {why}", sizes.join("×"))))
        };
        let (indexed, tuples, slice) = match indexing {
            Indexing::Along(dimension) if dimension >= rank => {
                return refusal(format!("it has no dimension {dimension}"));
            }
            Indexing::Along(_) if shape.len() != rank => return refusal("their ranks differ".into()),
            Indexing::Along(dimension) => {
                // Rows are compared in the run, which may count them.
                let mut others = (usize::from(view.is_none())..rank).filter(|&other| other != dimension);
                if let Some(other) = others.find(|&other| shape[other] > from[other].0) {
                    return refusal(format!("they are larger in dimension {other}"));
                }
                (dimension..dimension + 1, &shape[..], &[][..])
            }
            Indexing::Tuples(depth) if depth == 0 || depth > rank => {
                return refusal(format!("the depth must be 1 to {rank}, not {depth}"));
            }
            Indexing::Tuples(1) if shape.len() == 1 => (0..1, &shape[..], &from[1..]),
            Indexing::Tuples(depth) => match shape.split_last() {
                Some((&last, tuples @ [_, ..])) if last as usize == depth => (0..depth, tuples, &from[depth..]),
                _ => return refusal(format!("they are not a list of tuples of {depth}")),
            },
            Indexing::RowsAndCols if rank != 2 => return refusal("it is not a matrix".into()),
            Indexing::RowsAndCols => (0..2, &shape[..], &[][..]),
        };

        let stride_along = |axis: usize| match indexing {
            Indexing::Along(dimension) if axis != dimension => from[axis].1,
            _ => 0,
        };
        let outer = tuples.iter().enumerate().map(|(axis, &size)| (size, stride_along(axis)));
        let result: Dimensions = outer.chain(slice.iter().copied()).collect();
        let sizes: SmallVec<[u32; Shape::MAX_RANK]> = result.iter().map(|&(size, _)| size).collect();
        Ok(Self {
            // This comes first, as it checks that the products below fit.
            result_shape: Spec::dense(DType::U8, &sizes)?.dimensions(),
            origin: view.map_or(0, |view| view.origin),
            indexes_rows: view.is_none() && indexed.start == 0,
            tuple_stride: if matches!(indexing, Indexing::Tuples(_)) { indexed.len() as u32 } else { 1 },
            indexed: from[indexed].into(),
            walked: fewest(&result),
            slice_len: sizes[tuples.len()..].iter().product(),
            tuples_per_row: tuples[1..].iter().product(),
            rows_viewed,
        })
    }

    /// The coordinates' share, at this position in the result.
    pub fn offset_walked(&self, mut position: u32) -> i64 {
        let mut offset = 0;
        for &(size, stride) in &self.walked {
            offset += i64::from(position % size) * stride;
            position /= size;
        }
        offset
    }

    /// Treats neighbours that always move together as one wider element, and returns that width.
    pub fn widen(&mut self, mut width: usize) -> usize {
        while width < abi::PACK_BYTES as usize
            && let [(size, 1), outer @ ..] = &mut self.walked[..]
            && [*size, self.slice_len, self.origin].iter().all(|count| count.is_multiple_of(2))
            && outer.iter().chain(&self.indexed).all(|(_, stride)| stride % 2 == 0)
        {
            (*size, self.slice_len, self.origin, width) = (*size / 2, self.slice_len / 2, self.origin / 2, 2 * width);
            outer.iter_mut().chain(&mut self.indexed).for_each(|(_, stride)| *stride /= 2);
        }
        width
    }
}

impl View {
    /// Fails if this can never lie within the source.
    fn rows_reached(&self, source: &Spec) -> Result<usize, Cause> {
        let sizes: Vec<_> = self.dimensions.iter().map(|&(size, _)| size).collect();
        let is_empty = Spec::dense(source.dtype, &sizes)?.elements() == 0;
        if let Some((_, stride)) = self.dimensions.iter().find(|(_, stride)| stride.unsigned_abs() > u32::MAX.into()) {
            return Err(Cause::Invalid(format!("a stride of {stride} is longer than any array")));
        }
        if is_empty {
            return Ok(0);
        }
        let spans = self.dimensions.iter().map(|&(size, stride)| i128::from(size - 1) * i128::from(stride));
        let first = i128::from(self.origin) + spans.clone().filter(|&span| span < 0).sum::<i128>();
        let last = i128::from(self.origin) + spans.filter(|&span| span > 0).sum::<i128>();
        let elements = source.elements();
        if first < 0 || last >= elements as i128 {
            return Err(Cause::Invalid(format!("the view spans elements {first} to {last} of a source of {elements}")));
        }
        Ok(last as usize / source.row_len() + 1)
    }
}

fn row_major(sizes: &[u32]) -> Dimensions {
    let stride = |axis: usize| sizes[axis + 1..].iter().map(|&size| i64::from(size)).product();
    sizes.iter().enumerate().map(|(axis, &size)| (size, stride(axis))).collect()
}

/// Turns dimensions innermost first, joins those that continue each other, and drops those that add nothing.
fn fewest(dimensions: &[(u32, i64)]) -> Dimensions {
    let mut joined = Dimensions::new();
    for &(size, stride) in dimensions.iter().rev().filter(|(size, _)| *size > 1) {
        match joined.last_mut() {
            Some(inner) if inner.1.checked_mul(inner.0.into()) == Some(stride) => inner.0 *= size,
            _ => joined.push((size, stride)),
        }
    }
    if let [.., (_, 0)] = joined[..] {
        joined.pop();
    }
    joined
}
