//! A line for each op. Each name also has a line in `sweep_scipy.py` and in `sweep_pytorch.py`.
//!
//! An op that only gives a view, or that gives nothing a peer could compare, is timed with an op that uses its result.

use sparsedag::Reduce::{Max, Sum};
use sparsedag::Semiring::{MaxTimes, MinPlus, PlusTimes};
use sparsedag::Triangle::Lower;
use sparsedag::{
    Array, Binary, Diagonal, GatherOptions, Keep, Pass, Replacement, Result, Scan, SortOrder, Transposed, Traversal,
    Unary, ZeroPivots,
};

use super::case::{Case, Results};
use super::operands::WIDTH;

pub const CASES: &[Case] = cases! { |g, n|
    // Merges
    add(a, b) => g.add(a, b);
    add_unsorted(loose, ordered) => g.elementwise(loose, ordered, Binary::Add);
    add_scaled(a, b) => g.add_scaled(a, b, 2.0, 3.0);
    sub(a, b) => g.sub(a, b);
    mul(a, b) => g.mul(a, b);
    div(a, b) => g.div(a, b);
    min(minus_a, minus_b) => g.min(minus_a, minus_b);
    max(a, b) => g.max(a, b);
    upsert(a, b) => g.upsert(a, b);
    sum_of_matrices(a, b, thin) => g.sum(&[a, b, thin]);
    masked_inside(a, b) => g.masked(a, b, Keep::Inside);
    masked_outside(a, b) => g.masked(a, b, Keep::Outside);
    count_union(a, b) => g.count_union(a, b);
    count_intersection(a, b) => g.count_intersection(a, b);
    empty(a) => g.empty::<f32>(a).and_then(|empty| g.add(a, empty));

    // Formats
    concat_entries(loose, ordered) => g.concat_entries(&[loose, ordered]);
    coalesce(loose) => g.coalesce(loose, Sum);
    sorted(ordered) => g.sorted(ordered);
    analyse(loose) => g.analyse(loose);
    assemble(pattern, sources, x) => g.assemble((pattern, sources), x, Sum);
    to_triplets(csc) => g.to_triplets(csc);
    to_coo(a) => g.to_coo(a);
    to_csr(coo) => g.to_csr(coo);
    to_csr_unsorted(loose) => g.to_csr(loose);
    to_csc(a) => g.to_csc(a);
    transpose(coo) => g.transpose(coo);
    transpose_to_csr(a) => g.transpose_to_csr(a);
    to_dense(narrow) => g.to_dense(narrow);
    to_sparse(holes) => g.to_sparse(holes);
    triplets(loose, y) => g.triplets(loose.cols(), loose.rows(), y, (n.order, n.order));
    with_values(a) => g.values(a).and_then(|values| g.with_values(a, values + 1.0));
    with_shape(coo) => g.with_shape(coo, (2 * n.order, 2 * n.order));
    resize(a) => g.resize(a, (n.order / 2, n.order / 2));
    diagonal(a) => g.diagonal(a);
    diagonal_matrix(x) => g.diagonal_matrix(x);
    coordinates(loose) => g.keys(loose).and_then(|keys| g.coordinates(keys));
    coo(ordered) => g.keys(ordered).and_then(|keys| g.coo(keys, ordered.values()));

    // Values and rows
    scale(a) => g.scale(a, 3.0);
    map(a) => g.map(a, Unary::Sqrt);
    scale_rows(a, v) => g.scale_rows(a, v);
    scale_cols(a, v) => g.scale_cols(a, v);
    row_sums(a) => g.row_sums(a);
    col_sums(a) => g.transpose(a).and_then(|transpose| g.row_sums(transpose));
    row_minima(lower) => g.row_minima(lower);
    row_maxima(lower) => g.row_maxima(lower);
    row_lengths(a) => g.row_lengths(a);
    row_lengths_at(a, ids) => g.row_lengths_at(a, ids);

    // Selections
    prune(a) => g.prune(a, 0.5);
    band(a) => g.band(a, ..=0);
    filter(loose, flags) => g.filter(loose, flags);
    top_k_by_row(a) => g.top_k_by_row(a, 3);
    values_at(b, loose) => g.values_at(b, loose.rows(), loose.cols(), 0.0);
    partition(loose, splitters) => g.partition(loose, splitters);
    select_rows(a, few) => g.select_rows(a, few);
    select_cols(csc, few) => g.select_cols(csc, few);
    subgraph(a, few) => g.subgraph(a, few);
    sample_neighbours(lower, few) => g.sample_neighbours(lower, few, 10, Replacement::With, 1);
    renumber(loose, few) => g.renumber(loose, few);

    // Products
    spmv(a, v) => g.spmv(a, v);
    spmv_of_transpose(a, v) => g.transpose(a).and_then(|transpose| g.spmv(transpose, v));
    spmv_of_csc(csc, v) => g.spmv(csc, v);
    spmv_by_rows(coo, v) => g.by_rows::<f32, _>(coo).and_then(|rows| g.spmv(rows, v));
    spmv_prepare(a, v) => g.prepare(a).and_then(|prepared| g.spmv(prepared, v));
    spmv_over(lower, v) => g.spmv_over(lower, v, MinPlus);
    spmv_masked(a, v, row_flags) => g.spmv_masked(a, v, PlusTimes, row_flags);
    spmspv(a, few, few_x) => g.spmspv(a, few, few_x, PlusTimes);
    spmm(a, features) => g.spmm(a, features, PlusTimes);
    spmm_max(lower, features) => g.spmm(lower, features, MaxTimes);
    spmm_mean(lower, features) => g.spmm_mean(lower, features);
    sddmm(a, features) => g.sddmm(a, features, features, PlusTimes);
    matmul(thin) => g.matmul(thin, thin, PlusTimes);
    matmul_inside(thin, a) => g.matmul_masked(thin, thin, PlusTimes, a, Keep::Inside);
    matmul_inside_ten(a, ten) => g.matmul_masked(a, a, PlusTimes, ten, Keep::Inside);
    matmul_outside(thin, a) => g.matmul_masked(thin, thin, PlusTimes, a, Keep::Outside);
    gemm(table, weights) => g.gemm(table, weights, Transposed::Neither);
    gemm_gram(table) => g.gemm(table, table, Transposed::Left);
    gemv(table, one_row) => g.gemv(table, one_row);
    gevm(v, features) => g.gevm(v, features);

    // Solves and graphs
    solve_dense(weights, one_row) => g.solve_dense(weights, one_row);
    analyse_triangle(lower) => g.analyse_triangle(lower, Lower);
    incomplete_lu(lower, analysis) => g.incomplete_lu(lower, analysis, ZeroPivots::Fail);
    levels(lower) => g.levels(lower, Lower);
    group_by_level(depths) => g.group_by_level(depths).map(|groups| groups.rows);
    solve_triangular(lower, schedule, v) => g.solve_triangular(lower, schedule, v, Lower, Diagonal::Stored);
    union_find(thin) => g.union_find(thin);
    traverse(a) => g.traverse(a, a.each_row().eq(0).select(0.0, f32::INFINITY), Traversal::least(|at, edge| at + edge));

    // Arrays
    concat(x, y) => g.concat(x, y);
    concat_tagged(x, y) => g.concat_tagged(x, y);
    iota(x) => g.iota(x);
    truncate(x) => g.truncate(x, n.len / 2).and_then(|start| g.eval(start * 2.0));
    reshape(x) => g.reshape(x, &[WIDTH]).and_then(|rows| g.eval(rows * 2.0));
    flatten(table) => g.flatten(table).and_then(|flat| g.eval(flat * 2.0));
    first_rows(table) => g.first_rows(table, n.len / WIDTH / 2).and_then(|rows| g.eval(rows * 2.0));
    broadcast_rows(v) => g.broadcast_rows(v, 12);
    with_row(table, one_row) => g.with_row(table, 7, one_row);
    cast(x) => g.cast::<f64, _>(x);
    sort(x) => g.sort(x, SortOrder::Ascending);
    sort_pairs(shuffle, x) => g.sort_pairs(shuffle, x);
    sort_pairs_on_bits(ids, x) => g.sort_pairs_on_bits(ids, x, n.order.ilog2() + 1);
    top_k(x) => g.top_k(x, 100);
    search_sorted(left, shuffle) => g.search_sorted(left, shuffle);
    unique(ids) => g.unique(ids);
    histogram(ids) => g.histogram(ids, n.order);
    scatter_sum(v, ids, x) => g.scatter(v, ids, x, Sum);
    scatter_max(v, ids, x) => g.scatter(v, ids, x, Max);
    scan(depths) => g.scan(depths, Scan::Inclusive).map(|(sums, _)| sums);
    scan_flags(flags) => g.scan(flags, Scan::Inclusive).map(|(sums, _)| sums);
    compact(x, flags) => g.compact(x, flags);
    compact_at(x, flags, flag_places) => g.compact_at(x, flags, flag_places);
    reserve(x, flags) => g.compact(x, flags).and_then(|kept| g.reserve(kept, n.len as usize / 3 * 2));
    mark_unique(runs) => g.mark_unique(runs);
    mark_nonzero(x) => g.mark_nonzero(x, 0.5);
    mark_intersections(runs, tags) => g.mark_intersections(runs, tags);
    merge(left, right, half_x) => g.merge((left, half_x), (right, half_x), Binary::Add);
    merge_runs(runs, x, tags) => g.merge_runs(runs, x, tags, Binary::Add);
    merge_runs_at(runs, x, tags, run_places) => g.merge_runs_at(runs, x, tags, run_places, Binary::Add);
    reduce_runs(runs, x) => g.reduce_runs(runs, x, Sum);
    reduce_runs_at(runs, x, run_places) => g.reduce_runs_at(runs, x, run_places, Sum);
    reduce_by_key(row_keys, table) => g.reduce_by_key(&[(row_keys, table)], Sum);
    reduce_by_key_on_bits(row_keys, table) => g.reduce_by_key_on_bits(&[(row_keys, table)], Sum, n.order.ilog2() + 1);
    reduce_max(x) => g.reduce_max(x);
    gather(x, shuffle) => g.gather(x, shuffle);
    gather_along(table, picks) => g.gather_along(table, picks, 1, GatherOptions::new());
    gather_2d(features, ids) => g.gather_2d(features, ids, ids & 15, GatherOptions::new());
    scatter_rows(features, row_keys) => g.gather_nd(features, row_keys, 1, GatherOptions::new()).and_then(|rows| g.scatter_rows(features, row_keys, rows, Sum));
    gather_nd(features, row_keys) => g.gather_nd(features, row_keys, 1, GatherOptions::new());

    // Generators
    fill() => { let value = g.constant(2.0); g.fill::<Array<f32>>(&[n.len], value) };
    eye() => g.eye::<f32>((n.len.isqrt(), n.len.isqrt()), 1.0);
    sparse_eye() => g.sparse_eye::<f32>((n.len, n.len), 1.0);
    arange() => g.arange::<i32>(0, n.len, 1, n.len as usize);
    linspace() => g.linspace::<f32>(0.0, 1.0, n.len as usize);
    rand() => g.rand::<Array<f32>>(&[n.len], 1);
    randn() => g.randn::<Array<f32>>(&[n.len], 1);
    randint() => g.randint::<Array<i32>>(&[n.len], 1, 0, 1000);
    multinomial(v) => g.multinomial(v, 1, n.order, Replacement::With);
    multinomial_distinct(x) => g.multinomial(x, 1, 1000, Replacement::Without);

    // Expressions
    axpy(x, y) => g.eval(2.0 * x + y);
    select(x, y) => g.eval(x.gt(y).select(x, 0.0));
    at(v, ids) => g.eval(v.at(ids));
    sqrt(x) => g.eval(x.sqrt());
    exp(x) => g.eval(x.exp());
    log(x) => g.eval(x.log());
    sin(x) => g.eval(x.sin());
    tanh(x) => g.eval(x.tanh());
    pow(x, y) => g.eval(x.pow(y));
    total(x) => g.eval(x.sum());
    dot(x, y) => g.eval(x.dot(y));
    norm(x) => g.eval(x.norm());
    argmax(x) => g.eval(x.argmax());
    count(flags) => g.eval(flags.count());
    sum_by_row(table) => g.eval(table.by_row().sum());
    sum_by_col(table) => g.eval(table.by_col().sum());
    argmax_by_row(table) => g.eval(table.by_row().argmax());
    unit_rows(table) => g.eval(table / table.by_row().norm().per_row());

    // Control flow
    repeat(x, y) => g.repeat(x, 5, |_, x| Ok(Pass::new(0.5 * x + y))).map(|done| done.state);
    repeat_unless(x, y) => g.repeat_unless(x.sum().lt(0.0), x, 5, |_, x| Ok(Pass::new(x * y))).map(|done| done.state);
    branch(x, y) => g.branch(x.sum().gt(0.0), |_| Ok(x + y), |_| Ok(x - y));
};
