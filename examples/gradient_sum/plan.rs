//! The plan: for each table, the mean over the workers of the rows that they sent for each id.

use sparsedag::half::bf16;
use sparsedag::{Array, Bound, Dense, Executor, Graph, Input, Output, Plan, Reduce, Result, Run};

/// Ids, and a row for each.
pub type Gradient = (Array<u32>, Dense<bf16>);
type GradientInput = (Input<Array<u32>>, Input<Dense<bf16>>);
type GradientOutput = (Output<Array<u32>>, Output<Dense<bf16>>);

/// What a plan is compiled for.
#[derive(Clone, Copy)]
pub struct Limits {
    pub tables: usize,
    pub workers: usize,
    /// The most ids that a worker sends for one table.
    pub ids: u32,
    pub id_bits: u32,
    pub width: u32,
}

pub struct GradientSum {
    pub plan: Plan,
    /// Each table's distinct ids in order, and their mean rows.
    pub means: Vec<GradientOutput>,
    sent: Vec<GradientInput>,
}

impl GradientSum {
    pub async fn compile(executor: &Executor, limits: Limits) -> Result<Self> {
        let (mut graph, mut sent, mut means) = (Graph::new(), Vec::new(), Vec::new());
        let (id_bound, row_bound) = (Bound::array(limits.ids as usize), Bound::dense(&[limits.ids, limits.width])?);
        let factor = graph.constant(bf16::from_f32(1.0 / limits.workers as f32));
        // The tables share nothing but the factor, so each gets a stream of its own.
        for table in 0..limits.tables {
            let workers = Vec::from_iter((0..limits.workers).map(|worker| {
                let ids = graph.input(&format!("ids {table}.{worker}"), id_bound);
                (ids, graph.input(&format!("rows {table}.{worker}"), row_bound))
            }));
            let (ids, sums) = graph.reduce_by_key_on_bits(&workers, Reduce::Sum, limits.id_bits)?;
            let rows = graph.scale(sums, factor)?;
            means.push((graph.output(&format!("ids {table}"), ids)?, graph.output(&format!("means {table}"), rows)?));
            sent.extend(workers);
        }
        Ok(Self { plan: executor.compile(&graph).await?, means, sent })
    }

    /// Takes what each worker sent for the first table, then for the second, and so on.
    pub fn run(&self, gradients: &[Gradient]) -> Run {
        let sent = self.sent.iter().zip(gradients);
        sent.fold(self.plan.run(), |run, (inputs, (ids, rows))| run.bind(inputs.0, ids).bind(inputs.1, rows))
    }
}
