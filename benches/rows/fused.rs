//! Functions and reductions of dense arrays, each of which is one generated kernel unless its lines are long.

use rayon::prelude::*;
use sparsedag::expression::Elementwise;
use sparsedag::{Array, Bound, Dense, Element, Expr, Input};

use crate::common::workloads::vectors;
use crate::resident::Resident;
use crate::session::{Session, check_close, time};

const LEN: usize = 20_700_000;
const ROWS: usize = 900_000;
const COLS: usize = 96;

type Vector = Input<Array<f32>>;
type Matrix = Input<Dense<f32>>;

pub async fn run(session: &mut Session) {
    type Function = (&'static str, fn(Vector) -> Expr<Array<f32>>, fn(f64) -> f64);
    let functions: [Function; 4] = [
        ("exp-2e7", |x| x.exp(), f64::exp),
        ("tanh-2e7", |x| x.tanh(), f64::tanh),
        ("sin-2e7", |x| x.sin(), f64::sin),
        ("pow-2e7", |x| x.pow(x), |x| x.powf(x)),
    ];
    if functions.iter().any(|function| session.wants(function.0)) || session.wants("argmax-2e7") {
        let [x, _] = vectors(LEN);
        let array = Array::new(x.clone()).unwrap();
        for (id, function, model) in functions {
            case(session, id, (&array, array.bound()), function, || x.par_iter().map(|&x| model(x.into())).collect())
                .await;
        }
        let first_greatest = (0..LEN).fold(0, |best, i| if x[i] > x[best] { i } else { best });
        case(session, "argmax-2e7", (&array, array.bound()), |x| x.argmax(), || vec![first_greatest as f64]).await;
    }
    if ["sum-by-row-96", "sum-by-col-96", "unit-rows-96", "softmax-rows-96"].iter().any(|id| session.wants(id)) {
        short_rows(session).await;
    }
    if session.wants("row-norms-30x1e6") {
        let values = Vec::from_iter(vectors(30_000_000)[0].iter().copied().map(f64::from));
        let m = Dense::new(&[30, 1_000_000], values.clone()).unwrap();
        let norms = || values.par_chunks(1_000_000).map(norm).collect();
        case(session, "row-norms-30x1e6", (&m, m.bound()), |m| m.by_row().norm(), norms).await;
    }
}

fn norm(row: &[f64]) -> f64 {
    row.iter().map(|x| x * x).sum::<f64>().sqrt()
}

async fn short_rows(session: &mut Session) {
    let [values, _] = vectors(ROWS * COLS);
    let wide: Vec<_> = values.par_iter().map(|&value| f64::from(value)).collect();
    let (m, rows) = (Dense::new(&[ROWS as u32, COLS as u32], values).unwrap(), || wide.par_chunks(COLS));
    case(
        session,
        "sum-by-row-96",
        (&m, m.bound()),
        |m| m.by_row().sum(),
        || rows().map(|row| row.iter().sum()).collect(),
    )
    .await;
    let column_sums = || (0..COLS).into_par_iter().map(|col| wide[col..].iter().step_by(COLS).sum()).collect();
    case(session, "sum-by-col-96", (&m, m.bound()), |m| m.by_col().sum(), column_sums).await;

    let over = |row: Vec<f64>, divisor: fn(&[f64]) -> f64| {
        let divisor = divisor(&row);
        row.into_iter().map(move |x| x / divisor)
    };
    let unit_rows = || rows().flat_map_iter(|row| over(row.into(), norm)).collect();
    case(session, "unit-rows-96", (&m, m.bound()), |m| m / m.by_row().norm().per_row(), unit_rows).await;
    let softmax = |m: Matrix| {
        let powers = (m - m.by_row().max().per_row()).exp();
        &powers / powers.by_row().sum().per_row()
    };
    let model =
        || rows().flat_map_iter(|row| over(row.iter().map(|x| x.exp()).collect(), |row| row.iter().sum())).collect();
    case(session, "softmax-rows-96", (&m, m.bound()), softmax, model).await;
}

/// The elements of a result, as `f64`s.
trait Elements: Elementwise {
    fn elements(outputs: &sparsedag::Outputs, output: sparsedag::Output<Self>) -> Vec<f64>;
}

impl<T: Element + Into<f64>> Elements for sparsedag::Scalar<T> {
    fn elements(outputs: &sparsedag::Outputs, output: sparsedag::Output<Self>) -> Vec<f64> {
        vec![outputs.scalar(output).unwrap().into()]
    }
}

impl<T: Element + Into<f64>> Elements for Array<T> {
    fn elements(outputs: &sparsedag::Outputs, output: sparsedag::Output<Self>) -> Vec<f64> {
        outputs.host(output).unwrap().as_slice().iter().map(|&element| element.into()).collect()
    }
}

impl<T: Element + Into<f64>> Elements for Dense<T> {
    fn elements(outputs: &sparsedag::Outputs, output: sparsedag::Output<Self>) -> Vec<f64> {
        outputs.host(output).unwrap().as_slice().iter().map(|&element| element.into()).collect()
    }
}

async fn case<D: sparsedag::Data, R: Elements>(
    session: &mut Session,
    id: &str,
    (data, bound): (&D, Bound),
    function: impl Fn(Input<D>) -> Expr<R>,
    expected: impl Fn() -> Vec<f64>,
) {
    if !session.wants(id) {
        return;
    }
    let mut graph = Resident::new(&session.executor);
    let input = graph.given(data, bound).await;
    let result = graph.eval(function(input)).unwrap();
    let result = graph.output("result", result).unwrap();
    let run = graph.runs().await;

    let (found, expected) = (R::elements(&run().to_host().await.unwrap(), result), expected());
    assert_eq!(found.len(), expected.len());
    found.into_par_iter().zip(expected).for_each(|(found, expected)| check_close(found, expected, 3e-7));
    session.record(id, time(run).await);
}
