//! The examples choose a file's format by its name, or by a flag.

use std::fs;

use super::{example, outcome};

#[test]
fn the_convert_example_goes_through_every_format() {
    let folder = tempfile::tempdir().unwrap();
    let run = |name, arguments: &str| outcome(example(name).current_dir(&folder).args(arguments.split(' ')));
    let text = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    fs::write(folder.path().join("a.edges"), "% weighted\n1 1 2\n2 1 0.1\n2 2 4\n").unwrap();
    run("convert", "a.edges --one-based -o a.csv").unwrap();
    let mut last = "a.csv";
    let npz = cfg!(feature = "numpy").then_some("a.npz");
    for next in npz.into_iter().chain(["a.TSV.gz", "a.mtx.gz", "a.txt", "a.mtx"]) {
        run("convert", &format!("{last} -o {next}")).unwrap();
        assert!(run("triangular_solve", &format!("{next} --backend cpu")).unwrap().contains("residual"));
        run("coo_merge", &format!("add a.csv {next} --backend cpu -o sum.csv")).unwrap();
        assert_eq!(text("sum.csv"), "source,target,weight\n0,0,4.0\n1,0,0.2\n1,1,8.0\n");
        last = next;
    }
    assert_eq!(text("a.mtx"), "%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 2.0\n2 1 0.1\n2 2 4.0\n");

    for (field, value) in [("integer", "9007199254740993"), ("complex", "1.0 2.0")] {
        let exact = format!("%%MatrixMarket matrix coordinate {field} general\n1 1 1\n1 1 {value}\n");
        fs::write(folder.path().join("b.mtx"), &exact).unwrap();
        run("convert", "b.mtx -o c.mtx").unwrap();
        assert_eq!(text("c.mtx"), exact);
    }
    assert_eq!(
        run("convert", "b.mtx -o a.csv").unwrap_err(),
        "error: a.csv: an edge list cannot hold complex values\n"
    );
    assert!(text("a.csv").ends_with("1,1,4.0\n"));
}

#[test]
fn an_edge_list_is_known_by_its_name_or_by_a_flag() {
    let folder = tempfile::tempdir().unwrap();
    let run = |name, arguments: &str| outcome(example(name).current_dir(&folder).args(arguments.split(' ')));
    let expected = "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 0.5\n";
    for arguments in ["a.edgelist", "a.el", "a.WEL", "out.moreno_zebra", "a.dat --format edges"] {
        fs::write(folder.path().join(arguments.split(' ').next().unwrap()), "% asym\n0 1 0.5\n").unwrap();
        assert_eq!(run("convert", &format!("{arguments} -o /dev/stdout")).unwrap(), expected, "{arguments}");
    }
    assert!(run("convert", "a.dat -o a.mtx").unwrap_err().contains("give --format edges"));
    run("coo_merge", "a.dat a.dat --input-format edges --format csr --backend cpu").unwrap();

    // A result that is called as KONECT's files are is still Matrix Market.
    run("convert", "a.el -o out.dat").unwrap();
    assert_eq!(run("convert", "out.dat -o /dev/stdout").unwrap(), expected);
}

#[test]
fn errors_name_the_flags_that_read_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let run = |name, arguments: &str| outcome(example(name).current_dir(&folder).args(arguments.split(' ')));
    let text = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    fs::write(folder.path().join("a.csv"), "nr,here,there,fare\n0,Rome,New York,9\n").unwrap();
    let mut arguments = String::from("a.csv -o b.csv");
    for (flag, value) in [("--columns", " here,3"), ("--renumber", " --id-table ids"), ("--weight-column", " fare")] {
        let complaint = run("convert", &arguments).unwrap_err();
        assert!(complaint.contains(flag), "{complaint}");
        arguments += &format!(" {flag}{value}");
    }
    run("convert", &arguments).unwrap();
    assert_eq!([text("b.csv"), text("ids")], ["source,target,weight\n1,0,9.0\n", "New York\nRome\n"]);

    fs::write(folder.path().join("c.csv"), "5,7\n").unwrap();
    run("coo_merge", "c.csv c.csv --renumber --backend cpu").unwrap();
    let complaint = run("coo_merge", "b.csv c.csv --renumber --backend cpu").unwrap_err();
    assert!(complaint.contains("c.csv: its vertices are not those of the file before"), "{complaint}");
}
