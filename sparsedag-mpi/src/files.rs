//! Matrix Market files that no rank holds whole.

use std::path::Path;

use sparsedag::{Number, Triplets, io};

use crate::error::{Error, Result};
use crate::matrix::ShardedCoo;
use crate::rank::Rank;
use crate::world::{Collective, World};

impl World {
    /// This rank's part of a Matrix Market file, ready to [`coalesce`](Self::coalesce). Every rank parses the whole
    /// file, and keeps an even share of its entries.
    pub fn read<T: Number>(&self, path: impl AsRef<Path>) -> Collective<Triplets<T>> {
        let (path, reader) = (path.as_ref().to_owned(), io::Reader::new().part(self.rank(), self.size()));
        let read = move |rank: &Rank<'_>| rank.link.agree(reader.read_file(path).map_err(Error::of_file));
        self.collective(format!("read({})", T::DTYPE), read)
    }

    /// Writes the file that [`io::write`] would. Rank 0 does so at its own `path`, taking one shard at a time.
    pub fn write<T: Number>(&self, path: impl AsRef<Path>, matrix: &ShardedCoo<T>) -> Collective<()> {
        let (path, matrix) = (path.as_ref().to_owned(), matrix.clone());
        self.collective(format!("write({})", matrix.label()), move |rank| rank.write(&path, &matrix))
    }
}

impl Rank<'_> {
    fn write<T: Number>(&self, path: &Path, matrix: &ShardedCoo<T>) -> Result<()> {
        let (me, shard) = (self.link.rank(), self.locally(matrix.shard().to_host())?);
        let pass_to_writer = |sender| {
            let mut outgoing = vec![0..0; self.link.size()];
            if sender == me {
                outgoing[0] = 0..shard.len();
            }
            let (rows, cols, values) = self.send(&shard, outgoing)?;
            self.locally(async { Triplets::new(shard.shape(), rows, cols, values)?.to_host().await })
        };

        let mut passed = Ok(());
        let shards = (0..self.link.size()).map(pass_to_writer);
        let mut shards = shards.map_while(|shard| shard.map_err(|error| passed = Err(error)).ok()).fuse();
        let written = if me == 0 { io::write_parts(path, matrix.shape(), matrix.len(), &mut shards) } else { Ok(()) };
        // The other ranks take their turns here, and a writer that failed early keeps in step with them.
        shards.for_each(drop);
        passed?;
        self.link.agree(written.map_err(Error::of_file))
    }
}
