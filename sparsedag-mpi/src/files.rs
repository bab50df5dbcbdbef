//! Files of which each rank keeps only a part.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use sparsedag::{Number, Real, Triplets, io};

use crate::error::{Error, ErrorKind, Result};
use crate::matrix::ShardedCoo;
use crate::rank::Rank;
use crate::vector::ShardedVector;
use crate::world::{Collective, World};

type Parts<'a, P> = &'a mut dyn Iterator<Item = P>;

impl World {
    /// This rank's part of a Matrix Market file, ready to [`coalesce`](Self::coalesce). Every rank parses the whole
    /// file, and keeps an even share of its entries.
    pub fn read<T: Number>(&self, path: impl AsRef<Path>) -> Collective<Triplets<T>> {
        let path = path.as_ref().to_owned();
        self.read_part(format!("read({})", T::DTYPE), move |reader| reader.read_file(path))
    }

    /// The same for an edge list. Every rank gets the whole list's shape, and any table of its ids.
    pub fn read_edges<T: Number>(&self, path: impl AsRef<Path>, options: io::EdgeOptions) -> Collective<io::Edges<T>> {
        let (path, call) = (path.as_ref().to_owned(), format!("read_edges({}, {options:?})", T::DTYPE));
        self.read_part(call, move |reader| reader.read_edges_file(path, options))
    }

    /// The same for SciPy's `.npz`, which every rank holds whole until it has picked its share.
    #[cfg(feature = "numpy")]
    pub fn read_npz<T: Number>(&self, path: impl AsRef<Path>) -> Collective<Triplets<T>> {
        let path = path.as_ref().to_owned();
        self.read_part(format!("read_npz({})", T::DTYPE), move |reader| reader.read_npz_file(path))
    }

    fn read_part<P: Send + 'static>(
        &self,
        call: String,
        read: impl FnOnce(io::Reader) -> Result<P, io::Error> + Send + 'static,
    ) -> Collective<P> {
        let reader = io::Reader::new().part(self.rank(), self.size());
        self.collective(call, move |rank| rank.link.agree(read(reader).map_err(Error::of_file)))
    }

    /// Writes the file that [`io::write`] would. Rank 0 does so at its own `path`, taking one shard at a time.
    pub fn write<T: Number>(&self, path: impl AsRef<Path>, matrix: &ShardedCoo<T>) -> Collective<()> {
        let (path, matrix) = (path.as_ref().to_owned(), matrix.clone());
        self.collective(format!("write({})", matrix.label()), move |rank| rank.write(&path, &matrix))
    }

    /// Writes one element a line, with the fewest digits that read back to the same bits. Rank 0 does so at its own `path`,
    /// taking one part at a time.
    pub fn write_vector<T: Real + Display>(&self, path: impl AsRef<Path>, vector: &ShardedVector<T>) -> Collective<()> {
        let (path, vector) = (path.as_ref().to_owned(), vector.clone());
        self.collective(format!("write_vector({})", vector.label()), move |rank| rank.write_vector(&path, &vector))
    }
}

impl Rank<'_> {
    fn write<T: Number>(&self, path: &Path, matrix: &ShardedCoo<T>) -> Result<()> {
        let shard = self.locally(matrix.shard().to_host())?;
        let pass = |outgoing| {
            let (rows, cols, values) = self.send(&shard, outgoing)?;
            self.locally(async { Triplets::new(shard.shape(), rows, cols, values)?.to_host().await })
        };
        let write = |shards: Parts<'_, _>| io::write_parts(path, matrix.shape(), matrix.len(), shards);
        self.write_in_turn(shard.len(), pass, |shards| write(shards).map_err(Error::of_file))
    }

    fn write_vector<T: Real + Display>(&self, path: &Path, vector: &ShardedVector<T>) -> Result<()> {
        let part = self.locally(vector.part().to_host())?;
        let pass = |outgoing| self.link.exchange(&self.link.routes(outgoing), part.as_slice());
        let write = |parts: Parts<'_, Vec<T>>| {
            let mut file = BufWriter::new(File::create(path)?);
            parts.flatten().try_for_each(|element| writeln!(file, "{element}"))?;
            file.flush()
        };
        let failure = |error| Error::new(ErrorKind::Io, error).within(path.display());
        self.write_in_turn(part.len(), pass, |parts| write(parts).map_err(failure))
    }

    /// Has rank 0 `write` each rank's part in turn. `pass` sends each rank a range of this one's `len` items.
    fn write_in_turn<P>(
        &self,
        len: usize,
        pass: impl Fn(Vec<Range<usize>>) -> Result<P>,
        write: impl FnOnce(Parts<'_, P>) -> Result<()>,
    ) -> Result<()> {
        let (me, ranks) = (self.link.rank(), self.link.size());
        let to_writer = |sender| (0..ranks).map(move |to| 0..if sender == me && to == 0 { len } else { 0 }).collect();
        let mut passed = Ok(());
        let parts = (0..ranks).map(|sender| pass(to_writer(sender)));
        let mut parts = parts.map_while(|part| part.map_err(|error| passed = Err(error)).ok()).fuse();
        let written = if me == 0 { write(&mut parts) } else { Ok(()) };
        // The other ranks take their turns here, and a writer that failed early keeps in step with them.
        parts.for_each(drop);
        passed?;
        self.link.agree(written)
    }
}
