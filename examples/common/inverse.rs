//! The values of `--preconditioner`.

use clap::ValueEnum;
use sparsedag::algorithms::Preconditioning;

#[derive(Clone, Copy, ValueEnum)]
pub enum Inverse {
    None,
    /// The diagonal.
    Jacobi,
    /// Incomplete LU factors.
    Ilu0,
    /// Incomplete Cholesky factors.
    Ic0,
    /// Algebraic multigrid.
    Amg,
}

impl Inverse {
    pub fn preconditioning(self) -> Option<Preconditioning> {
        match self {
            Self::None => None,
            Self::Jacobi => Some(Preconditioning::Jacobi),
            Self::Ilu0 => Some(Preconditioning::Ilu0),
            Self::Ic0 => Some(Preconditioning::Ic0),
            Self::Amg => Some(Preconditioning::Multigrid),
        }
    }
}
