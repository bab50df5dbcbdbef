//! Edge lists whose vertices have names.

use sparsedag::io::ErrorKind::Malformed;
use sparsedag::io::{EdgeOptions, Ids, Reader};

use super::assert_refused;
use super::edge_lists::{entries, read, read_with};

const RENUMBERED: EdgeOptions = EdgeOptions::new().ids(Ids::Renumbered);
const NAMED: EdgeOptions = EdgeOptions::new().ids(Ids::Named);

/// Each edge as `source>target:weight`, by way of the table.
#[track_caller]
fn spelled(text: &str, options: EdgeOptions) -> String {
    let edges = read_with(text, options).unwrap_or_else(|error| panic!("{text}: {error}"));
    let names = edges.names.clone().unwrap();
    assert!(edges.ids.is_none() && names.is_sorted_by(|a, b| a < b) && names.len() == edges.matrix.shape().0 as usize);
    let spell =
        |(row, col, weight): (u32, u32, f64)| format!("{}>{}:{weight}", names[row as usize], names[col as usize]);
    Vec::from_iter(entries(Ok(edges)).into_iter().map(spell)).join(" ")
}

#[test]
fn renumbering_reads_names() {
    let cities = "New York>Rome:1";
    for (text, expected) in [
        ("Source,Target\nNew York,Rome\n", cities),
        ("Flights from here to there\n\nTarget;Source;Type\r\nRome ; New York;Directed\r\n", cities),
        ("city1\tcity2\nNew York\tRome\n", cities),
        ("from to\n\"New York\" Rome\n", cities),
        ("# source,target\nNew York,Rome\n", cities),
        ("New York\tRome\t{}\n", cities),
        (",0,1\n0,New York,Rome\n", cities),
        ("source,target\n\"Rome, \"\"GA\"\"\",Zürich\n", "Rome, \"GA\">Zürich:1"),
        ("ann bob\nbob cy\n", "ann>bob:1 bob>cy:1"),
        ("a b\nb c\n", "a>b:1 b>c:1"),
        ("node1,node2\nnode2,node3\n", "node1>node2:1 node2>node3:1"),
        ("x y\na b\nb x\n", "x>y:1 a>b:1 b>x:1"),
        ("Node1,Node2\nann,bob\n", "ann>bob:1"),
        ("ann bob 0,5\ncy dee 2\n", "ann>bob:0.5 cy>dee:2"),
        ("ann bob {}\ncy dee {'weight': 4, 'a': 1}\n", "ann>bob:1 cy>dee:4"),
        ("user,item,rating\n7,pear,4\n007,7,5\n7,fig,1\n", "7>pear:4 007>7:5 7>fig:1"),
        ("from,to\nRome,5th Avenue #2\n", "Rome>5th Avenue #2:1"),
        ("10.0.0.1 10.0.0.2\n10.0.0.2 10.0.0.3\n", "10.0.0.1>10.0.0.2:1 10.0.0.2>10.0.0.3:1"),
        ("from,to\nto,be\n# note\nfrom,to\n\"#rust\",C#\n", "to>be:1 #rust>C#:1"),
    ] {
        assert_eq!(spelled(text, RENUMBERED), expected, "{text}");
    }
    assert_refused(read("Source,Target\nNew York,Rome\n"), Malformed, "names are read with `Ids::Renumbered`");
}

#[test]
fn what_is_open_is_an_error_that_names_the_option_which_settles_it() {
    let (with, without) = (RENUMBERED.header(true), RENUMBERED.header(false));
    let header = "is a header or an edge; say which with `EdgeOptions::header`";
    for (text, advice, options, expected) in [
        ("Person,Friend\nann,bob\n", header, with, "ann>bob:1"),
        ("ann,bob\ncy,dee\n", header, without, "ann>bob:1 cy>dee:1"),
        ("a b\nc d\n", header, without, "a>b:1 c>d:1"),
        ("gene1 gene2\nras myc\nmyc gene1\n", header, without, "gene1>gene2:1 ras>myc:1 myc>gene1:1"),
        ("2024 roads\n1 2\n", "line 1: only `2024 roads` has names", NAMED, "2024>roads:1 1>2:1"),
        ("from,to\n1,2\n2,x\n", "line 3: the id `x` is not a whole number of 0 or more; if", NAMED, "1>2:1 2>x:1"),
        ("ann bob\nbob cy\n3 4\n", "with `Ids::Named`", NAMED, "ann>bob:1 bob>cy:1 3>4:1"),
    ] {
        assert_refused(read_with(text, RENUMBERED), Malformed, advice);
        assert_eq!(spelled(text, options), expected, "{text}");
    }
    let triples = "head,relation,tail\nann,knows,bob\n";
    assert_eq!(spelled(triples, RENUMBERED.columns("head", "tail")), "ann>bob:1");
    assert_refused(read_with(triples, RENUMBERED.columns(1, 3)), Malformed, header);
}

#[test]
fn a_doubtful_name_is_refused() {
    for (text, cause) in [
        (&b"from,to\nann,#N/A\n"[..], "line 2: the name `#N/A` is not that of a vertex"),
        (b"from,to\nann,\n", "line 2: an edge needs two ids"),
        (b"from,to\nann,Z\xfcrich\n", "is not UTF-8"),
        (b"from,to\n#rust,go\nc,go\n", "line 2: it is open whether `#rust,go` is a comment or an edge"),
        (b"from to\nNew York Rome\n", "line 2: the line has 3 columns and the header has 2"),
    ] {
        assert_refused(read_with(text, RENUMBERED), Malformed, cause);
    }
}

#[test]
fn every_part_has_the_whole_table() {
    for index in 0..2 {
        let part = Reader::new().part(index, 2).read_edges::<f32>(&b"cy bob\nbob ann\n"[..], RENUMBERED);
        assert_eq!(part.unwrap().names.unwrap(), ["ann", "bob", "cy"]);
    }
}
