//! The sweep's random operands. Each has about as many elements or entries as the size, unless its comment says otherwise.

use std::io;

use bytemuck::Pod;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rayon::prelude::*;
use sparsedag::{Analysis, Array, Backend, Coo, Csc, Csr, Dense, Element, Executor, Lower, Triangle, Triplets};

use crate::common::save::Folder;

/// The mean length of a sparse row.
const ROW_LEN: u32 = 12;
/// The length of a row of `table`.
pub const WIDTH: u32 = 24;
const FEATURES: u32 = 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sizes {
    pub len: u32,
    /// The side of the square matrices.
    pub order: u32,
}

/// Declares the operands. The peers load the `saved` ones, and make what they need of the others for themselves.
macro_rules! operands {
    (saved { $($(#[$saved_doc:meta])* $saved:ident: $saved_type:ty,)* }
     derived { $($(#[$doc:meta])* $derived:ident: $derived_type:ty,)* }) => {
        pub struct Operands {
            pub sizes: Sizes,
            $($(#[$saved_doc])* pub $saved: $saved_type,)*
            $($(#[$doc])* pub $derived: $derived_type,)*
        }

        impl Operands {
            pub async fn upload(&self, executor: &Executor) -> Self {
                Self {
                    sizes: self.sizes,
                    $($saved: executor.upload(&self.$saved).await.unwrap(),)*
                    $($derived: executor.upload(&self.$derived).await.unwrap(),)*
                }
            }

            pub fn save(&self, folder: &mut Folder) -> io::Result<()> {
                folder.fact("len", self.sizes.len.into());
                folder.fact("order", self.sizes.order.into());
                $(self.$saved.save(folder, stringify!($saved))?;)*
                Ok(())
            }
        }
    };
}

operands! {
    saved {
        a: Csr<f32>,
        /// It has half of `a`'s positions.
        b: Csr<f32>,
        /// Three entries a row.
        thin: Csr<f32>,
        /// Ten of the positions of `a`².
        ten: Csr<f32>,
        /// The lower triangle of `a`, with a dominant diagonal.
        lower: Csr<f32>,
        /// `a`'s positions in random order, a quarter of them repeats.
        loose: Triplets<f32>,
        /// Distinct values in (0, 1], so that a peer's sort need not be stable.
        x: Array<f32>,
        y: Array<f32>,
        /// An element for each row.
        v: Array<f32>,
        /// Rows, with repeats.
        ids: Array<u32>,
        /// A permutation.
        shuffle: Array<u32>,
        /// An eighth of the rows, without repeats.
        few: Array<u32>,
        /// Ascending keys, half as many as the size. A third of them are also in the other array.
        left: Array<u32>,
        right: Array<u32>,
        /// [`FEATURES`] elements for each row.
        features: Dense<f32>,
        /// The level of each row of `lower`.
        depths: Array<u32>,
    }
    derived {
        /// `a` in other formats.
        coo: Coo<f32>,
        csc: Csc<f32>,
        ordered: Triplets<f32>,
        minus_a: Csr<f32>,
        minus_b: Csr<f32>,
        /// The analysis of `loose`.
        pattern: Coo<u32>,
        sources: Array<u32>,
        /// The rows of `lower` by level, in both forms.
        schedule: Array<u32>,
        analysis: Analysis<Lower>,
        /// The positions at which the second, third and fourth quarters of the rows start.
        splitters: Array<u64>,
        /// Whether `y` is over ½, and the exclusive scan of that.
        flags: Array<bool>,
        flag_places: Array<u32>,
        /// Whether `v` is under ⅛.
        row_flags: Array<bool>,
        /// The start of `x`, as long as `left`, and as long as `few`.
        half_x: Array<f32>,
        few_x: Array<f32>,
        /// `left` and `right` merged, whether each key is from `right`, and the exclusive scan of the runs' starts.
        runs: Array<u32>,
        tags: Array<bool>,
        run_places: Array<u32>,
        /// `x` in rows of [`WIDTH`]; the same with zeros where `flags` is false; and that as a matrix.
        table: Dense<f32>,
        holes: Dense<f32>,
        narrow: Csr<f32>,
        /// The start of `x` as a square of [`WIDTH`], with that added to its diagonal; and the start of `y` as a row of it.
        weights: Dense<f32>,
        one_row: Array<f32>,
        /// `shuffle` modulo [`WIDTH`], in the shape of `table`.
        picks: Dense<u32>,
        /// The start of `ids`, with a key for each row of `table`.
        row_keys: Array<u32>,
    }
}

impl Operands {
    /// Makes them on the host.
    pub async fn new(len: u32) -> Self {
        let (order, count) = (len / ROW_LEN, len as usize);
        let rng = &mut SmallRng::seed_from_u64(len.into());
        let [shuffle, x, y] = [(); 3].map(|()| shuffled(rng, len));
        let [x, y] = [x, y].map(|ranks| Vec::from_iter(ranks.iter().map(|rank| (rank + 1) as f32 / len as f32)));
        let ids = Vec::from_iter((0..len).map(|_| rng.random_range(0..order)));
        let v = y[..order as usize].to_vec();
        let few = shuffled(rng, order)[..order as usize / 8].to_vec();
        let [left, right] = [(); 2].map(|()| Vec::from_iter((0..len / 2).map(|i| 3 * i + rng.random_range(0..3))));
        let features = Vec::from_iter((0..order * FEATURES).map(|_| rng.random::<f32>()));

        let mut positions = |count| Vec::from_iter((0..count).map(|_| [(); 2].map(|()| rng.random_range(0..order))));
        let in_a = positions(count);
        let in_b = [&in_a[..count / 2], &positions(count / 2)].concat();
        let (rows, cols) = in_a[..count / 4 * 3].iter().chain(&in_a[..count / 4]).map(|&[row, col]| (row, col)).unzip();
        let loose = Triplets::new((order, order), rows, cols, x.clone()).unwrap();
        let in_lower = in_a.iter().copied().filter(|[row, col]| col < row).chain((0..order).map(|row| [row; 2]));
        let lower =
            matrix(order, in_lower.collect(), |i, [row, col]| if row == col { 2.0 * ROW_LEN as f32 } else { x[i] });
        let thin = matrix(order, positions(3 * order as usize), |i, _| y[i]);
        let a = matrix(order, in_a, |i, _| x[i]);
        let b = matrix(order, in_b, |i, _| 1.5 + y[i]);
        let host = a.as_host().unwrap();
        let first_col = |row: u32| host.indices()[host.offsets()[row as usize] as usize];
        let ten = matrix(order, few[..10].iter().map(|&row| [row, first_col(first_col(row))]).collect(), |_, _| 1.0);

        let flags = Vec::from_iter(y.iter().map(|&y| y > 0.5));
        let holes = Vec::from_iter(x.iter().zip(&flags).map(|(&x, &flag)| if flag { x } else { 0.0 }));
        let holes = in_rows(holes, WIDTH);
        let mut tagged =
            Vec::from_iter(left.iter().map(|&key| (key, false)).chain(right.iter().map(|&key| (key, true))));
        tagged.sort();
        let (runs, tags): (Vec<_>, _) = tagged.into_iter().unzip();

        let cpu = Executor::builder().backend(Backend::Cpu).build().unwrap();
        let formats = cpu.call(&a, |g, a| Ok((g.to_coo(a)?, g.to_csc(a)?, g.to_triplets(a)?)));
        let (coo, csc, ordered) = formats.await.unwrap();
        let negated = cpu.call((&a, &b), |g, (a, b)| Ok((g.scale(a, -1.0)?, g.scale(b, -1.0)?)));
        let (minus_a, minus_b) = negated.await.unwrap();
        let (pattern, sources) = cpu.call(&loose, |g, loose| g.analyse(loose)).await.unwrap();
        let depths = cpu.call(&lower, |g, lower| g.levels(lower, Triangle::Lower)).await.unwrap();
        let analysis = cpu.call(&lower, |g, lower| g.analyse_triangle(lower, Lower)).await.unwrap();
        let weight = |i: u32| x[i as usize] + if i / WIDTH == i % WIDTH { WIDTH as f32 } else { 0.0 };
        let narrow = cpu.call(&holes, |g, holes| g.to_sparse(holes)).await.unwrap();
        Self {
            sizes: Sizes { len, order },
            narrow: cpu.to_csr(&narrow).await.unwrap(),
            splitters: array((1..4).map(|quarter| u64::from(order / 4 * quarter) << 32)),
            flag_places: places(flags.iter().copied()),
            row_flags: array(v.iter().map(|&v| v < 0.125)),
            half_x: array(x[..left.len()].to_vec()),
            few_x: array(x[..few.len()].to_vec()),
            run_places: places((0..count).map(|i| i == 0 || runs[i] != runs[i - 1])),
            table: in_rows(x.clone(), WIDTH),
            weights: in_rows((0..WIDTH * WIDTH).map(weight).collect(), WIDTH),
            one_row: array(y[..WIDTH as usize].to_vec()),
            schedule: analysis.rows().clone(),
            picks: in_rows(shuffle.iter().map(|index| index % WIDTH).collect(), WIDTH),
            row_keys: array(ids[..count / WIDTH as usize].to_vec()),
            features: in_rows(features, FEATURES),
            x: array(x),
            y: array(y),
            v: array(v),
            ids: array(ids),
            shuffle: array(shuffle),
            few: array(few),
            left: array(left),
            right: array(right),
            flags: array(flags),
            runs: array(runs),
            tags: Array::new(tags).unwrap(),
            a,
            b,
            thin,
            ten,
            lower,
            loose,
            depths,
            coo,
            csc,
            ordered,
            minus_a,
            minus_b,
            pattern,
            sources,
            analysis,
            holes,
        }
    }
}

fn shuffled(rng: &mut SmallRng, len: u32) -> Vec<u32> {
    let mut items = Vec::from_iter(0..len);
    items.shuffle(rng);
    items
}

fn array<T: Element>(elements: impl IntoIterator<Item = T>) -> Array<T> {
    Array::new(elements.into_iter().collect()).unwrap()
}

fn in_rows<T: Element>(elements: Vec<T>, width: u32) -> Dense<T> {
    Dense::new(&[elements.len() as u32 / width, width], elements).unwrap()
}

/// How many flags are set before each one.
fn places(flags: impl Iterator<Item = bool>) -> Array<u32> {
    array(flags.scan(0, |count, flag| Some(std::mem::replace(count, *count + u32::from(flag)))))
}

/// `value` gets each distinct position and its index.
fn matrix(order: u32, mut positions: Vec<[u32; 2]>, value: impl Fn(usize, [u32; 2]) -> f32) -> Csr<f32> {
    positions.par_sort_unstable();
    positions.dedup();
    let mut offsets = vec![0; order as usize + 1];
    positions.iter().for_each(|&[row, _]| offsets[row as usize + 1] += 1);
    (1..offsets.len()).for_each(|row| offsets[row] += offsets[row - 1]);
    let (cols, values) = positions.iter().enumerate().map(|(i, &position)| (position[1], value(i, position))).unzip();
    Csr::new((order, order), offsets, cols, values).unwrap()
}

trait Saved {
    fn save(&self, folder: &Folder, name: &str) -> io::Result<()>;
}

impl<T: Element + Pod> Saved for Array<T> {
    fn save(&self, folder: &Folder, name: &str) -> io::Result<()> {
        folder.array(name, self.as_host().unwrap().as_slice())
    }
}

impl Saved for Dense<f32> {
    fn save(&self, folder: &Folder, name: &str) -> io::Result<()> {
        folder.array(name, self.as_host().unwrap().as_slice())
    }
}

impl Saved for Csr<f32> {
    fn save(&self, folder: &Folder, name: &str) -> io::Result<()> {
        let host = self.as_host().unwrap();
        folder.array(&format!("{name}.offsets"), host.offsets())?;
        folder.array(&format!("{name}.cols"), host.indices())?;
        folder.array(&format!("{name}.values"), host.values())
    }
}

/// The values are `x`, which is saved already.
impl Saved for Triplets<f32> {
    fn save(&self, folder: &Folder, name: &str) -> io::Result<()> {
        let host = self.as_host().unwrap();
        folder.array(&format!("{name}.rows"), host.rows())?;
        folder.array(&format!("{name}.cols"), host.cols())
    }
}
