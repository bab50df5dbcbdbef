//! A column of an edge list is used only if its name, the file's form or an option settles what it is.

use sparsedag::Triplets;
use sparsedag::io::ErrorKind::Malformed;
use sparsedag::io::{self, EdgeOptions, Ids, Reader};

use super::assert_refused;
use super::edge_lists::{assert_reads, entries, read, read_with};

#[test]
fn names_settle_the_ids() {
    for text in [
        "Edge,Node1,Node2\n0,5,6\n",
        "link_id,from_node_id,to_node_id\n0,5,6\n",
        "link_id,name,to_node_id,from_node_id,directed\n0,High Street,6,5,1\n",
        "trip_id,start_station_id,end_station_id,start_time,end_time\n0,5,6,1700000000,1700000900\n",
        "key,v,u\n0,6,5\n",
        "protein1 protein2\n5 6\n",
        "von;nach\n5;6\n",
        "time,user,item\n17,5,6\n",
        ":END_ID|:START_ID|:TYPE\n6|5|KNOWS\n",
        ",0,1\n0,5,6\n",
        "Unnamed: 0,cited,citing\n0,5,6\n",
        "\"\",\"V1\",\"V2\"\n\"1\",5,6\n",
        "# id source target\n0 5 6\n",
        "Roads from east to west\nsrc dst\n5 6\n",
        "2024 survey\nsrc dst\n5 6\n",
        "My own road network\n5 6\n",
    ] {
        assert_reads(text, EdgeOptions::new(), &[(5, 6, 1.0)]);
    }
    assert_reads("from,to\n5,6\nfrom,to\n6,7\n", EdgeOptions::new(), &[(5, 6, 1.0), (6, 7, 1.0)]);
}

#[test]
fn names_or_the_form_settle_the_weight() {
    for (text, weight) in [
        ("src dst time\n0 1 1700000000\n", 1.0),
        ("# SRC DST UNIXTS\n0 1 1700000000\n", 1.0),
        ("Source;Target;Type\n0;1;Undirected\n", 1.0),
        ("Source,Target,Type,Id,Label,timeset\n0,1,Directed,7,8,\n", 1.0),
        ("source,target,road\n0,1,High Street\n", 1.0),
        ("source,target,opened\n0,1,2024-05-01\n", 1.0),
        ("0 1 friend\n", 1.0),
        ("0,1,2024-05-01\n", 1.0),
        ("cost,from,to\n0.5,0,1\n", 0.5),
        ("u,v,key,length\n0,1,0,12.5\n", 12.5),
        ("u,v,key,osmid,lanes,length,geometry\n0,1,0,\"[4, 5]\",2,12.5,\"LINESTRING (1 2, 3 4)\"\n", 12.5),
        ("source,target,cost,weight\n0,1,9,2\n", 2.0),
        ("source,target,Distance (km)\n0,1,2\n", 2.0),
        ("userId,movieId,rating,timestamp\n0,1,4.5,964982703\n", 4.5),
        ("row,col,data\n0,1,3\n", 3.0),
        ("# FromNodeId\tToNodeId\tSign\n0\t1\t-1\n", -1.0),
        (",0,1,2\n7,0,1,0.5\n", 0.5),
        ("0,1,4,1289241911.72836\n", 4.0),
        ("0 1 0.5 friend\n", 0.5),
        ("% asym positive\n0 1 3 1999\n", 3.0),
    ] {
        assert_reads(text, EdgeOptions::new(), &[(0, 1, weight)]);
    }
    let roads = "source,target,road\n0,1,5th Avenue\n1,2,Broadway\n2,0,Bowery\n";
    assert_reads(roads, EdgeOptions::new(), &[(0, 1, 1.0), (1, 2, 1.0), (2, 0, 1.0)]);
    assert_reads("0 1 1700000000\n1 2 5\n", EdgeOptions::new(), &[(0, 1, 1.7e9), (1, 2, 5.0)]);
}

#[test]
fn networkx_attributes_hold_the_weight() {
    let options = EdgeOptions::new();
    for text in [
        "0 1 {}\n1 2 {'weight': 4}\n",
        "0,1,{'colour': 'red'}\n1,2,{'note': \"it's, {'weight': 9\", 'at': (1, 2), 'weight': np.float64(4.0)}\n",
        "0\t1\t{'lanes': 2}\n1\t2\t{'more': {'weight': 9}, u'weight': 4}\n",
    ] {
        assert_reads(text, options, &[(0, 1, 1.0), (1, 2, 4.0)]);
    }
    let costs = "0 1 {'cost': 3}\n";
    assert_refused(read(costs), Malformed, "line 1: it is open whether the attribute `cost` is the weight; choose");
    assert_reads(costs, options.weight_column("cost"), &[(0, 1, 3.0)]);
    assert_reads(costs, options.ignore_weights(true), &[(0, 1, 1.0)]);
    assert_refused(read_with(costs, options.weight_column("km")), Malformed, "the edge has no attribute `km`");
    assert_refused(read("0 1 {}\n1 2 {'weight': 4\n"), Malformed, "line 2: `{\\'weight\\': 4` is not a dictionary");
}

#[test]
fn what_is_open_is_an_error_that_names_the_option_which_settles_it() {
    let new = EdgeOptions::new();
    let (ends, weight) = ("choose with `EdgeOptions::columns`", "choose with `EdgeOptions::weight_column`");
    for (text, cause, advice, options, value) in [
        (
            "nr,hier,dort\n0,5,6\n",
            "line 1: it is open which of `nr`, `hier`, `dort`",
            ends,
            new.columns("HIER", 3).ignore_weights(true),
            1.0,
        ),
        ("von;nach;Länge\n5;6;0,5\n", "`von`, `nach`, `Länge` are the source", ends, new.weight_column("Länge"), 0.5),
        ("id,parent,depth\n5,6,1\n", "`id`, `parent`, `depth`", ends, new.columns(1, 2).ignore_weights(true), 1.0),
        (
            "from,to,src,dst\n1,2,5,6\n",
            "`from`, `to`, `src`, `dst`",
            ends,
            new.columns("src", "dst").weight_column(2),
            2.0,
        ),
        (",a,b,c\n0,5,6,0.5\n", "whether `c` is the weight", weight, new.weight_column("c"), 0.5),
        ("from,to,lanes\n5,6,2\n", "whether `lanes` is the weight", weight, new.ignore_weights(true), 1.0),
        ("from,to,length,capacity\n5,6,2,900\n", "which of `length`, `capacity`", weight, new.weight_column(4), 900.0),
        ("5 6 1700000000\n", "whether column 3 holds weights or Unix times", weight, new.weight_column(3), 1.7e9),
        ("0 5 6 0.5\n", "which of column 3, column 4", weight, new.columns(2, 3).weight_column(4), 0.5),
        ("5 6 road 0.5\n", "whether column 4 is the weight", weight, new.weight_column(4), 0.5),
    ] {
        assert_refused(read(text), Malformed, cause);
        assert_refused(read(text), Malformed, advice);
        assert_reads(text, options, &[(5, 6, value)]);
    }
    assert_refused(read("from,to,toll\n5,6,NA\n6,7,$2\n"), Malformed, "whether `toll` is the weight");
    assert_reads("x,5,6\n", new.columns(2, 3), &[(5, 6, 1.0)]);
    assert_reads("0,1,2\n5,6,0.5\n", new.header(true), &[(5, 6, 0.5)]);
}

#[test]
fn a_chosen_column_must_be_there() {
    let new = EdgeOptions::new();
    for (text, options, cause) in [
        ("from,to\n5,6\n", new.columns("from", "dst"), "there is no column `dst` among `from`, `to`"),
        ("5 6\n", new.columns("from", "to"), "no header names a column `from`"),
        ("5 6\n", new.columns(0, 1), "there is no column 0: they count from 1 to 2"),
        ("5 6\n", new.weight_column(3), "there is no column 3"),
        ("5 6\n", new.columns(1, 1), "must be different columns"),
        ("from,to,x,x\n5,6,1,2\n", new.weight_column("x"), "more than one column is called `x`"),
    ] {
        assert_refused(read_with(text, options), Malformed, cause);
    }
}

#[test]
fn other_forms_are_refused_and_no_advice_loses_edges() {
    let new = EdgeOptions::new();
    for (text, cause) in [
        ("0,0,1,2,2,3\n1,2,2,3,0,1\n", "2 lines of 6 columns, as if one held the sources and one the targets"),
        ("0 0 1 2 2\n1 2 2 3 0\n1 1 .5 1 1\n", "3 lines of 5 columns"),
        ("0 1 2 3\n1 2 3\n2 0 1\n", "from 3 to 4 columns, as in an adjacency list"),
        ("0 1 2\n1 2\n", "adjacency list"),
        ("0 1\n1 2 0\n", "adjacency list"),
        ("0 1 .5 2 .25\n1 2 .5\n", "adjacency list"),
        ("0 1 2 3\n1 0 2 3\n2 0 1 3\n3 0 1 2\n", "each line has 4 columns that could be vertices"),
        (";A;B;C\nA;0;1;0\nB;1;0;1\nC;0;1;0\n", "as in an adjacency matrix"),
        ("a b c\nb c\n", "adjacency list"),
        ("ann bob cy\nbob cy ann\n", "each line has 3 columns that could be vertices"),
        ("4 4\n2 3 4\n1 3\n1 2\n1\n", "adjacency list"),
        ("*Vertices 2\n1 \"a\"\n2 \"b\"\n*Edges\n1 2\n", "line 1: this looks like Pajek"),
        ("c roads\np sp 2 1\na 1 2 5\n", "line 2: this looks like DIMACS"),
        ("1 3:0.5 7:1\n0 2:1 4:1\n", "line 1: this looks like LIBSVM"),
        ("digraph {\n1 -> 2\n}\n", "line 2: this looks like DOT"),
    ] {
        let error = read_with(text, new.ids(Ids::Renumbered)).expect_err(text).to_string();
        assert!(error.contains(cause) && !error.contains("::"), "{text}: {error}");
        assert!(read(text).is_err_and(|error| !error.to_string().contains("EdgeOptions")), "{text}");
    }
    for text in ["0,0,1,2,2,3\n1,2,2,3,0,1\n", "0 1 2 3\n1 2 3\n2 0 1\n"] {
        assert_refused(read_with(text, new.ignore_weights(true)), Malformed, "save one edge a line");
    }
}

#[test]
fn written_weights_are_never_in_doubt() {
    let folder = tempfile::tempdir().unwrap();
    for weights in [&[][..], &[1.7e9, 1.8e9], &[f64::NAN, f64::NEG_INFINITY], &[f64::INFINITY], &[-f64::NAN, 2.0]] {
        let written = Triplets::from_entries((2, 2), weights.iter().map(|&weight| (0, 1, weight))).unwrap();
        for name in ["a.csv", "a.tsv", "a.txt"] {
            let path = folder.path().join(name);
            io::write_edges(&path, &written.as_host().unwrap()).unwrap();
            let found = entries(Reader::new().read_edges_file(path, EdgeOptions::new()));
            let expected = weights.iter().map(|weight| (0, 1, weight.to_bits()));
            assert!(found.iter().map(|&(row, col, weight)| (row, col, weight.to_bits())).eq(expected), "{name}");
        }
    }
}

#[test]
fn column_numbers_above_floats_may_be_a_header() {
    let (text, options) = ("0,1,2\n5,6,0.5\n7,8,3.0\n8,5,0.25\n", EdgeOptions::new());
    let edges = [(0, 1, 2.0), (5, 6, 0.5), (7, 8, 3.0), (8, 5, 0.25)];
    assert_refused(read(text), Malformed, "line 1: it is open whether `0,1,2` is a header or an edge");
    assert_reads(text, options.header(true), &edges[1..]);
    assert_reads(text, options.header(false), &edges);
    assert_reads(&text.replace("3.0", "3"), options, &edges);
}
