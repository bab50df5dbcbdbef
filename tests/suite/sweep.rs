//! The benchmarks' sweep has every public op, and each of its cases has a line in both peers.

const API: &str = include_str!("../../api/sparsedag.txt");
const TABLE: &str = include_str!("../../benches/rows/sweep/table.rs");
/// An edit has no result to compare and changes its operand, so it has rows of its own.
const LIVE_ROWS: &str = include_str!("../../benches/rows/graphs/live.rs");
const PEERS: [&str; 2] =
    [include_str!("../../benches/peers/sweep_scipy.py"), include_str!("../../benches/peers/sweep_pytorch.py")];

/// The methods of `Graph` that add no work of the library's own.
const NOT_OPS: &[&str] = &[
    "custom",
    "dag",
    "find_input",
    "find_output",
    "from_dag",
    "host_output",
    "input",
    "live_input",
    "named",
    "new",
    "output",
    "pays_to_prepare",
    "to_dot",
    "update",
];

fn cases() -> impl Iterator<Item = &'static str> {
    TABLE.lines().map(str::trim).filter(|line| line.contains(" => ") && !line.starts_with("//"))
}

fn name_in(text: &str) -> &str {
    text.split(['(', '<']).next().unwrap()
}

#[test]
fn every_public_op_is_in_the_sweep() {
    let methods = Vec::from_iter(API.lines().filter_map(|line| Some(name_in(line.split_once(" fn Graph::")?.1))));
    assert!(methods.contains(&"add"), "the listing's format has changed");
    let is_swept =
        |op| cases().any(|case| case.contains(&format!(" g.{op}(")) || case.contains(&format!(" g.{op}::<")));
    let is_timed = |op| is_swept(op) || op == "edit" && LIVE_ROWS.contains("graph.edit(");
    let missing = methods.into_iter().filter(|&method| !NOT_OPS.contains(&method) && !is_timed(method));
    assert_eq!(Vec::from_iter(missing), [""; 0], "add them to benches/rows/sweep/table.rs");
}

#[test]
fn every_case_of_the_sweep_has_both_peers() {
    let lacks_a_peer = |name: &&str| !PEERS.iter().all(|peer| peer.contains(&format!("\n    \"{name}\": ")));
    assert_eq!(Vec::from_iter(cases().map(name_in).filter(lacks_a_peer)), [""; 0]);
}
