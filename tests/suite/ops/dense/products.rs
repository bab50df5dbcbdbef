//! Products of dense matrices and vectors, against plain loops in the documented orders.

use rand::Rng;
use sparsedag::Transposed::{Both, Left, Neither, Right};
use sparsedag::{Dense, Expr, Fault, Input, Node, Pass, Real, Result, Transposed};

use crate::support::model::Signs;
use crate::support::{Rig, Sketch, assert_fault, assert_same, is_brief, rng};

on_every_backend!(
    every_transposition_matches_plain_loops,
    long_sums_go_in_chunks,
    many_rows_meet_few_columns,
    rows_can_be_counted,
    arithmetic_after_a_product_joins_its_kernel,
    a_product_that_others_read_is_stored,
    a_loop_can_carry_a_product,
    misfits_are_refused,
    vectors_multiply_from_either_side,
    a_stored_matrix_gives_the_bits_of_a_computed_one,
    a_product_from_each_side_stores_no_matrix,
);
on_the_gpu!(large_products);

trait Factor: Real + Signs + From<f32> + std::ops::Add<Output = Self> {
    fn fused(self, factor: Self, sum: Self) -> Self;
}

impl Factor for f32 {
    fn fused(self, factor: Self, sum: Self) -> Self {
        self.mul_add(factor, sum)
    }
}

impl Factor for f64 {
    fn fused(self, factor: Self, sum: Self) -> Self {
        self.mul_add(factor, sum)
    }
}

fn noise<T: From<f32>>(len: u32, seed: u64) -> Vec<T> {
    let rng = &mut rng(seed);
    (0..len).map(|_| rng.random_range(-1f32..1.).into()).collect()
}

/// An `m` × `k` and a `k` × `n` matrix, each stored as `transposed` says.
struct Factors<T> {
    sizes: [u32; 3],
    transposed: Transposed,
    a: Vec<T>,
    b: Vec<T>,
}

impl<T: Factor> Factors<T> {
    fn new(sizes @ [m, k, n]: [u32; 3], transposed: Transposed) -> Self {
        Self { sizes, transposed, a: noise(m * k, 1), b: noise(k * n, 2) }
    }

    fn flips(&self) -> [bool; 2] {
        [matches!(self.transposed, Left | Both), matches!(self.transposed, Right | Both)]
    }

    fn inputs(&self, sketch: &mut Sketch) -> [Input<Dense<T>>; 2] {
        let ([m, k, n], [flips_a, flips_b]) = (self.sizes, self.flips());
        let a = sketch.dense(&if flips_a { [k, m] } else { [m, k] }, &self.a);
        [a, sketch.dense(&if flips_b { [n, k] } else { [k, n] }, &self.b)]
    }

    fn product(&self, sketch: &mut Sketch) -> Node<Dense<T>> {
        let [a, b] = self.inputs(sketch);
        sketch.gemm(a, b, self.transposed).unwrap()
    }

    fn element(&self, row: usize, col: usize) -> T {
        let ([m, k, n], [flips_a, flips_b]) = (self.sizes.map(|size| size as usize), self.flips());
        let add_term = |sum, i: usize| {
            let a = self.a[if flips_a { i * m + row } else { row * k + i }];
            a.fused(self.b[if flips_b { col * k + i } else { i * n + col }], sum)
        };
        let chunks = (0..k).step_by(1024).map(|first| (first..k.min(first + 1024)).fold(0f32.into(), add_term));
        chunks.fold(0f32.into(), |total: T, sum| total + sum)
    }

    fn expected(&self) -> Vec<T> {
        let [m, _, n] = self.sizes.map(|size| size as usize);
        (0..m * n).map(|i| self.element(i / n, i % n)).collect()
    }

    async fn check(self, rig: &Rig) {
        let mut sketch = rig.sketch();
        let product = self.product(&mut sketch);
        let found = sketch.eval(product).await.unwrap();
        assert_eq!(*found.shape(), [self.sizes[0], self.sizes[2]]);
        assert_same(found.as_slice(), &self.expected(), (self.sizes, self.transposed));
    }
}

async fn every_transposition_matches_plain_loops(rig: Rig) {
    let mut sketch = rig.sketch();
    let (a, b) = (sketch.dense(&[2, 2], &[1., 2., 3., 4.]), sketch.dense(&[2, 3], &[1., 0., 2., 0., 1., 3f32]));
    let product = sketch.gemm(a, b, Left).unwrap();
    assert_eq!(sketch.eval(product).await.unwrap().as_slice(), [1., 3., 11., 2., 4., 16.]);

    // Either side of a slice of terms, of half a tile, and of a whole one in each type.
    let wide = [[63, 33, 130], [129, 5, 64], [33, 16, 33]];
    let narrow = [[32, 81, 33], [0, 3, 2], [2, 0, 3], [3, 2, 0], [1, 1, 1], [33, 17, 1], [1, 16, 65], [70, 64, 17]];
    let count = if is_brief() { 1 } else { usize::MAX };
    for sizes in wide.into_iter().take(count).chain(narrow.into_iter().take(count)) {
        for transposed in [Neither, Left, Right, Both] {
            Factors::<f32>::new(sizes, transposed).check(&rig).await;
            Factors::<f64>::new(sizes, transposed).check(&rig).await;
        }
    }
}

async fn long_sums_go_in_chunks(rig: Rig) {
    for (terms, transposed) in [(1024, Neither), (1025, Left), (2048, Right), (3100, Both)] {
        Factors::<f32>::new([5, terms, 7], transposed).check(&rig).await;
    }
    Factors::<f64>::new([66, 1030, 3], Left).check(&rig).await;
    if !is_brief() {
        Factors::<f32>::new([33, 1030, 34], Left).check(&rig).await;
        Factors::<f32>::new([65, 1030, 64], Right).check(&rig).await;
        Factors::<f64>::new([2, 133_000, 1], Left).check(&rig).await;
    }
}

/// Rows enough for tall tiles, on a card of up to 156 multiprocessors.
async fn many_rows_meet_few_columns(rig: Rig) {
    Factors::<f32>::new([20_011, 19, 7], Neither).check(&rig).await;
    if !is_brief() {
        Factors::<f32>::new([20_225, 7, 32], Both).check(&rig).await;
        Factors::<f64>::new([20_011, 25, 17], Left).check(&rig).await;
    }
}

/// Tiles enough that each block goes through all its chunks, and then tall tiles that share them out.
async fn large_products(rig: Rig) {
    let factors = Factors::<f64>::new([1100, 2100, 1030], Right);
    let mut sketch = rig.sketch();
    let product = factors.product(&mut sketch);
    let found = sketch.compute(product + 1.).await.unwrap().into_vec();
    for i in (0..found.len()).step_by(997) {
        assert_eq!(found[i], factors.element(i / 1030, i % 1030) + 1., "{i}");
    }
    Factors::<f32>::new([17_000, 1030, 2], Right).check(&rig).await;
}

async fn rows_can_be_counted(rig: Rig) {
    for (rows, count) in [(1500, 0), (1500, 7), (1500, 1300), (20_011, 17_001)] {
        let x = noise::<f32>(rows * 3, 1);
        let mut sketch = rig.sketch();
        let (whole, wanted) = (sketch.dense(&[rows, 3], &x), sketch.scalar(count));
        let rows = sketch.first_rows(whole, wanted).unwrap();
        let gram = sketch.gemm(rows, rows, Left).unwrap();
        let product = sketch.gemm(rows, gram, Neither).unwrap();

        let rows = x[..3 * count as usize].to_vec();
        let gram = Factors { sizes: [3, count, 3], transposed: Left, a: rows.clone(), b: rows.clone() }.expected();
        let expected = Factors { sizes: [count, 3, 3], transposed: Neither, a: rows, b: gram }.expected();
        assert_same(sketch.eval(product).await.unwrap().as_slice(), &expected, count);
    }
}

async fn arithmetic_after_a_product_joins_its_kernel(rig: Rig) {
    for sizes @ [m, _, n] in [[70, 20, 131], [3, 1100, 5], [20_011, 9, 7]] {
        let factors = Factors::<f32>::new(sizes, Neither);
        let (bias, skip) = (noise::<f32>(n, 3), noise::<f64>(m * n, 4));
        let is_kept = Vec::from_iter((0..m).map(|row| row % 3 > 0));
        let mut sketch = rig.sketch();
        let product = factors.product(&mut sketch);
        let (biases, skips, kept) = (sketch.array(&bias), sketch.dense(&[m, n], &skip), sketch.array(&is_kept));
        let layer = (product + biases.per_col()).maximum(0.) * sketch.scalar(1.5) + skips.round_to::<f32>();
        let layer = sketch.deliver(kept.per_row().select(layer, -1.));

        let plan = rig.compile(&sketch).await.unwrap();
        assert!(matches!(&plan.ptx()[..], [_]), "{plan:?}");
        // The small one has room for its chunks' sums.
        assert!(m == 3 || plan.summary().workspace_bytes < (4 * m * n) as usize, "the product is stored");
        let expected = factors.expected().into_iter().enumerate().map(|(i, sum)| match is_kept[i / n as usize] {
            true => (sum + bias[i % n as usize]).max(0.) * 1.5 + skip[i] as f32,
            false => -1.,
        });
        assert_same(sketch.run().await.unwrap().host(layer).unwrap().as_slice(), &Vec::from_iter(expected), sizes);
    }
}

async fn a_product_that_others_read_is_stored(rig: Rig) {
    type Use = fn(Node<Dense<f64>>) -> [Expr<Dense<f64>>; 2];
    type Model = fn(f64, usize, f64) -> [f64; 2];
    let cases: [(Use, Model); 4] = [
        (|p| [Expr::new(p), p.abs()], |p, _, _| [p, p.abs()]),
        (|p| [p + 1., p * 2.], |p, _, _| [p + 1., p * 2.]),
        (|p| [p - p.max(), p.fill(0.)], |p, _, most| [p - most, 0.]),
        (|p| [p + p.indices().cast::<f64>(), p.fill(1.)], |p, i, _| [p + i as f64, 1.]),
    ];
    let factors = Factors::<f64>::new([9, 4, 6], Right);
    let product = factors.expected();
    let most = product.iter().copied().fold(f64::MIN, f64::max);
    for (number, (uses, model)) in cases.into_iter().enumerate() {
        let mut sketch = rig.sketch();
        let results = uses(factors.product(&mut sketch)).map(|result| sketch.deliver(result));
        let outputs = sketch.run().await.unwrap();
        for (which, result) in results.into_iter().enumerate() {
            let expected = Vec::from_iter(product.iter().enumerate().map(|(i, &p)| model(p, i, most)[which]));
            assert_same(outputs.host(result).unwrap().as_slice(), &expected, (number, which));
        }
    }
}

async fn a_loop_can_carry_a_product(rig: Rig) {
    let mut sketch = rig.sketch();
    let step = sketch.dense(&[2, 2], &[1., 1., 1., 0f64]);
    let powers = sketch.repeat(step, 5, |body, power| {
        let doubled = body.gemm(power, step, Neither)? * 2.;
        Ok(Pass::new(body.gemm(doubled, step, Left)? / 2.))
    });
    assert_eq!(sketch.eval(powers.unwrap().state).await.unwrap().as_slice(), [144., 89., 89., 55.]);
}

async fn misfits_are_refused(rig: Rig) {
    let multiply = async |a: &[u32], b: &[u32], transposed, bias: usize| -> Result<_> {
        let mut sketch = rig.sketch();
        let [a, b] = [a, b].map(|shape| sketch.dense(shape, &vec![1f32; shape.iter().product::<u32>() as usize]));
        let (product, bias) = (sketch.gemm(a, b, transposed)?, sketch.array(&vec![0.; bias]));
        sketch.compute(product + bias.per_col()).await
    };
    assert_fault(multiply(&[2, 3], &[4, 2], Neither, 2).await, "gemm", Fault::Unmatched, 3);
    assert_fault(multiply(&[2, 3], &[4, 2], Right, 9).await, "gemm", Fault::Unmatched, 2);
    assert_fault(multiply(&[2, 3], &[3, 4], Neither, 3).await, "eval", Fault::Unmatched, 3);
    let error = multiply(&[2, 3, 1], &[3, 4], Neither, 4).await.unwrap_err();
    assert!(error.to_string().ends_with("a dense matrix has two dimensions, not 2×3×1"), "{error}");

    let mut sketch = rig.sketch();
    sketch.tries_more_room = false;
    let (a, count) = (sketch.dense(&[3, 2], &[1f32; 6]), sketch.scalar(2));
    let counted = sketch.first_rows(a, count).unwrap();
    let product = sketch.gemm(a, counted, Right).unwrap();
    assert_fault(sketch.eval(product).await, "gemm", Fault::Unmatched, 2);
}

async fn vectors_multiply_from_either_side(rig: Rig) {
    // Whole numbers, whose sums are exact in any order.
    let whole = |len, seed| Vec::from_iter(noise::<f32>(len, seed).into_iter().map(|x| (x * 8.).round()));
    for [rows, cols] in [[0, 3], [3, 0], [1, 1], [5, 2100], [70, 9]] {
        let (a, x, y) = (whole(rows * cols, 1), whole(cols, 2), whole(rows, 3));
        let mut sketch = rig.sketch();
        let (matrix, right, left) = (sketch.dense(&[rows, cols], &a), sketch.array(&x), sketch.array(&y));
        let (by_x, by_y) = (sketch.gemv(matrix, right).unwrap(), sketch.gevm(left, matrix).unwrap());
        let (by_x, by_y) = (sketch.deliver(by_x), sketch.deliver(right - by_y));
        let outputs = sketch.run().await.unwrap();

        let at = |row, col| a[row * x.len() + col];
        let expected = (0..y.len()).map(|row| (0..x.len()).map(|col| at(row, col) * x[col]).sum::<f32>());
        assert_eq!(outputs.host(by_x).unwrap().into_vec(), Vec::from_iter(expected));
        let expected = (0..x.len()).map(|col| x[col] - (0..y.len()).map(|row| at(row, col) * y[row]).sum::<f32>());
        assert_eq!(outputs.host(by_y).unwrap().into_vec(), Vec::from_iter(expected));
    }
    let mut sketch = rig.sketch();
    let (a, x) = (sketch.dense(&[2, 3], &[1; 6]), sketch.array(&[1; 2]));
    let product = sketch.gemv(a, x).unwrap();
    assert_fault(sketch.eval(product).await, "gemv", Fault::Unmatched, 2);
}

async fn a_stored_matrix_gives_the_bits_of_a_computed_one(rig: Rig) {
    let shapes = [[9, 1], [40, 3], [700, 24], [33, 70], [65, 300], [3, 1024], [35, 2100]];
    for [rows, cols] in shapes.into_iter().step_by(if is_brief() { 3 } else { 1 }) {
        let mut sketch = rig.sketch();
        let matrix = sketch.dense(&[rows, cols], &noise::<f64>(rows * cols, 1));
        let (right, left) = (sketch.array(&noise::<f64>(cols, 2)), sketch.array(&noise::<f64>(rows, 3)));
        let stored = [sketch.gemv(matrix, right), sketch.gevm(left, matrix)];
        let computed = [sketch.gemv(-matrix, -right), sketch.gevm(-left, -matrix)];
        let products = [stored, computed].map(|pair| pair.map(|product| sketch.deliver(product.unwrap())));
        let outputs = sketch.run().await.unwrap();
        let [stored, computed] = products.map(|pair| pair.map(|product| outputs.host(product).unwrap().into_vec()));
        assert_eq!(stored, computed, "{rows} × {cols}");
    }
    for is_from_the_right in [false, true] {
        let mut sketch = rig.sketch();
        let (a, short) = (sketch.dense(&[40, 2000], &[1f32; 80_000]), sketch.array(&[1.; 2]));
        let (name, product) =
            if is_from_the_right { ("gemv", sketch.gemv(a, short)) } else { ("gevm", sketch.gevm(short, a)) };
        assert_fault(sketch.eval(product.unwrap()).await, name, Fault::Unmatched, 2);
    }
}

async fn a_product_from_each_side_stores_no_matrix(rig: Rig) {
    let mut sketch = rig.sketch();
    let (a, x) = (sketch.dense(&[20, 3000], &[0.5f32; 60_000]), sketch.array(&[1.; 3000]));
    let by_x = sketch.gemv(a, x).unwrap();
    let back = sketch.gevm(by_x, a).unwrap();
    let back = sketch.deliver(back);
    let scratch = rig.compile(&sketch).await.unwrap().summary().workspace_bytes;
    assert!(scratch < 60_000, "{scratch} bytes");
    assert_eq!(sketch.run().await.unwrap().host(back).unwrap().as_slice(), [15_000.; 3000]);
}
