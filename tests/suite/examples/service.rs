//! The `service` example, over a real socket on the loopback interface.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use super::example;

struct Server {
    process: Child,
    printed: BufReader<ChildStdout>,
    address: String,
}

impl Server {
    fn start(options: &str) -> Self {
        let mut command = example("service");
        let mut process =
            command.args(["--listen", "127.0.0.1:0"]).args(options.split(' ')).stdout(Stdio::piped()).spawn().unwrap();
        let mut printed = BufReader::new(process.stdout.take().unwrap());
        let address =
            (&mut printed).lines().find_map(|line| Some(line.unwrap().strip_prefix("listening on ")?.to_owned()));
        Self { process, printed, address: address.expect("the server starts") }
    }

    /// Sends a request's head, and returns once the server has asked for its body.
    fn begin(&self, path: &str, body_len: usize) -> TcpStream {
        let mut socket = self.send(&(head(path, body_len) + "expect: 100-continue\r\n\r\n"));
        let mut interim = [0; 25];
        socket.read_exact(&mut interim).unwrap();
        assert_eq!(&interim, b"HTTP/1.1 100 Continue\r\n\r\n");
        socket
    }

    fn send(&self, text: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        socket.write_all(text.as_bytes()).unwrap();
        socket
    }

    fn post(&self, path: &str, body: &str) -> (u16, String) {
        response(self.send(&(head(path, body.len()) + "\r\n" + body)))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn head(path: &str, body_len: usize) -> String {
    let kind = "content-type: multipart/form-data; boundary=edge";
    format!("POST {path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n{kind}\r\ncontent-length: {body_len}\r\n")
}

fn form(fields: &[(&str, &str)]) -> String {
    let banner = "%%MatrixMarket matrix coordinate real general";
    let part = |(name, file): &(&str, &str)| {
        format!("--edge\r\ncontent-disposition: form-data; name=\"{name}\"\r\n\r\n{banner}\n{file}\r\n")
    };
    fields.iter().map(part).collect::<String>() + "--edge--\r\n"
}

fn response(mut socket: TcpStream) -> (u16, String) {
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    (text[9..12].parse().unwrap(), text.split_once("\r\n\r\n").unwrap().1.to_owned())
}

const A: &str = "2 2 2\n2 2 2\n1 1 5\n";
const B: &str = "2 2 2\n1 2 3\n2 2 7\n";

fn merged((status, body): (u16, String)) -> Vec<(u32, u32, f64)> {
    assert_eq!(status, 200, "{body}");
    sparsedag::io::Reader::new().read(body.as_bytes()).unwrap().as_host().unwrap().entries().collect()
}

fn check_answers(backend: &str) {
    let server = Server::start(&format!("--backend {backend} --max-bytes 2000 --max-entries 100"));
    let both = form(&[("b", B), ("a", A)]);
    assert_eq!(merged(server.post("/sub", &both)), [(0, 0, 5.), (0, 1, -3.), (1, 1, -5.)]);

    for (path, body, status, cause) in [
        ("/pow", both.clone(), 404, "not add, sub, mul or div"),
        ("/add", form(&[("a", A)]), 400, "the fields a and b"),
        ("/add", form(&[("a", A), ("a", A), ("b", B)]), 400, "once each"),
        ("/add", form(&[("a", A), ("b", "2 2 1\n3 1 1\n")]), 400, "b: line 3"),
        ("/add", form(&[("a", A), ("b", "2 3 0\n")]), 422, "shapes 2×2 and 2×3 differ"),
        ("/add", form(&[("a", "2 2 101\n"), ("b", B)]), 413, "a: "),
        ("/add", form(&[("a", &" ".repeat(2000)), ("b", B)]), 413, ""),
    ] {
        let answer = server.post(path, &body);
        assert!(answer.0 == status && answer.1.contains(cause), "{cause}: {answer:?}");
    }
    assert_eq!(merged(server.post("/mul", &both)), [(1, 1, 14.)]);
    let (status, metrics) =
        response(server.send("GET /metrics HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n"));
    assert!(status == 200 && metrics.contains("\nsparsedag_runs_succeeded_total 2\n"), "{metrics}");
}

#[test]
fn merges_and_explains_refusals_on_the_cpu() {
    check_answers("cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn merges_and_explains_refusals_on_cuda() {
    check_answers("cuda");
}

#[test]
fn a_slow_request_times_out_and_gives_up_its_place() {
    let server = Server::start("--backend cpu --max-requests 1 --timeout-ms 1500");
    assert_eq!(response(server.begin("/add", 100)).0, 408);
    assert_eq!(merged(server.post("/add", &form(&[("a", A), ("b", B)]))).len(), 3);
}

#[test]
fn a_full_server_says_so_and_sigterm_lets_requests_finish() {
    let (mut server, body) = (Server::start("--backend cpu --max-requests 1"), form(&[("a", A), ("b", B)]));
    let mut under_way = server.begin("/add", body.len());
    assert_eq!(server.post("/add", &body), (503, "the executor is busy\n".into()));

    assert!(
        Command::new("sh").arg("-c").arg(format!("kill -TERM {}", server.process.id())).status().unwrap().success()
    );
    std::thread::sleep(Duration::from_millis(100));
    under_way.write_all(body.as_bytes()).unwrap();
    assert_eq!(merged(response(under_way)), [(0, 0, 5.), (0, 1, 3.), (1, 1, 9.)]);
    assert!(server.process.wait().unwrap().success());
    assert_eq!((&mut server.printed).lines().last().unwrap().unwrap(), "stopped");
}
