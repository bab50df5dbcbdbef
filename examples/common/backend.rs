//! The values of `--backend`.

use sparsedag::{Backend, Builder, Executor};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Choice {
    Auto,
    Cpu,
    Cuda,
}

impl Choice {
    pub fn builder(self) -> Builder {
        Executor::builder().backend(match self {
            Self::Auto => Backend::Auto,
            Self::Cpu => Backend::Cpu,
            Self::Cuda => Backend::Cuda,
        })
    }
}
