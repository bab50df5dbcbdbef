//! The `service` example, over a real socket on the loopback interface.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::ops::Deref;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use super::example;

struct Server {
    process: Child,
    printed: BufReader<ChildStdout>,
    client: Client,
}

pub struct Client {
    pub address: String,
}

impl Server {
    fn start(options: &str) -> Self {
        let mut command = example("service");
        let mut process =
            command.args(["--listen", "127.0.0.1:0"]).args(options.split(' ')).stdout(Stdio::piped()).spawn().unwrap();
        let mut printed = BufReader::new(process.stdout.take().unwrap());
        let address =
            (&mut printed).lines().find_map(|line| Some(line.unwrap().strip_prefix("listening on ")?.to_owned()));
        Self { process, printed, client: Client { address: address.expect("the server starts") } }
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Client {
    /// Sends a request's head, and returns once the server has asked for its body.
    pub fn begin(&self, path: &str, body_len: usize) -> TcpStream {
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

    pub fn add(&self) -> (u16, String) {
        self.post("/add", &form(&[("a", A), ("b", B)]))
    }

    fn metrics(&self) -> String {
        let (status, text) = response(self.send(&format!("{METRICS}connection: close\r\n\r\n")));
        assert_eq!(status, 200);
        text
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

pub fn form(fields: &[(&str, &str)]) -> String {
    let banner = "%%MatrixMarket matrix coordinate real general";
    let part = |(name, file): &(&str, &str)| {
        format!("--edge\r\ncontent-disposition: form-data; name=\"{name}\"\r\n\r\n{banner}\n{file}\r\n")
    };
    fields.iter().map(part).collect::<String>() + "--edge--\r\n"
}

pub fn response(mut socket: TcpStream) -> (u16, String) {
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    (text[9..12].parse().unwrap(), text.split_once("\r\n\r\n").unwrap().1.to_owned())
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(30), "it never came true that {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Asks for the metrics on a connection that stays open.
fn scrape(mut socket: &TcpStream) {
    socket.write_all(format!("{METRICS}\r\n").as_bytes()).unwrap();
    let mut lines = BufReader::new(socket).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("sparsedag_faulted ")));
}

/// A request's head, short of its last line.
const METRICS: &str = "GET /metrics HTTP/1.1\r\nhost: localhost\r\n";
pub const A: &str = "2 2 2\n2 2 2\n1 1 5\n";
pub const B: &str = "2 2 2\n1 2 3\n2 2 7\n";

pub fn merged((status, body): (u16, String)) -> Vec<(u32, u32, f64)> {
    assert_eq!(status, 200, "{body}");
    sparsedag::io::Reader::new().read(body.as_bytes()).unwrap().as_host().unwrap().entries().collect()
}

on_both_backends!(merges_and_explains_refusals);

fn merges_and_explains_refusals(backend: &str) {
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
    let metrics = server.metrics();
    assert!(metrics.contains("\nsparsedag_runs_succeeded_total 2\n"), "{metrics}");
    assert!(metrics.contains("# TYPE sparsedag_reruns_total counter\nsparsedag_reruns_total 0\n"), "{metrics}");
    let instance_bytes = metrics.lines().find_map(|line| line.strip_prefix("sparsedag_instance_bytes "));
    assert_eq!(instance_bytes.expect(&metrics).parse::<usize>().unwrap() > 0, backend == "cuda", "{metrics}");
}

#[test]
fn an_upload_is_read_as_its_name_says() {
    let server = Server::start("--backend cpu --max-entries 2");
    let upload = |field: &str, name: &str, text: &str| {
        format!("--edge\r\ncontent-disposition: form-data; name=\"{field}\"; filename=\"{name}\"\r\n\r\n{text}\r\n")
    };
    let add = |name, text| server.post("/add", &(upload("a", name, text) + &form(&[("b", B)])));
    assert_eq!(merged(add("A.CSV", "source,target,weight\n1,1,0.5\n")), [(0, 1, 3.), (1, 1, 7.5)]);
    assert_eq!(add("a.txt", "0 0\n0 1\n1 1\n").0, 413);
    for name in ["a.mtx", "a.npz"] {
        let (status, cause) = add(name, "1 1\n");
        assert!(status == 400 && cause.starts_with("a: "), "{name}: {status} {cause}");
    }
}

#[test]
fn a_slow_request_times_out_and_gives_up_its_place() {
    let server = Server::start("--backend cpu --max-requests 1 --timeout-ms 1500");
    assert_eq!(response(server.begin("/add", 100)).0, 408);
    assert_eq!(merged(server.post("/add", &form(&[("a", A), ("b", B)]))).len(), 3);
}

#[test]
fn half_a_head_takes_a_place_and_an_idle_connection_does_not() {
    let server = Server::start("--backend cpu --max-requests 1 --timeout-ms 600000");
    let mut kept_alive = server.send("");
    scrape(&kept_alive);
    wait_until("an idle connection leaves its place", || server.add().0 == 200);

    kept_alive.write_all(METRICS.as_bytes()).unwrap();
    wait_until("half a head has the place", || server.add().0 == 503);
    assert!(server.metrics().contains("sparsedag_faulted 0"), "a full server can still be watched");
    drop(kept_alive);
    wait_until("the place is free", || server.add().0 == 200);
}

#[test]
fn connections_that_stall_before_a_request_are_closed() {
    let server = Server::start("--backend cpu --max-requests 2 --timeout-ms 1500");
    let kept_alive = server.send("");
    scrape(&kept_alive);
    let halves = Vec::from_iter((0..5).map(|_| server.send(METRICS)));
    for mut socket in halves.into_iter().chain([server.send(""), kept_alive]) {
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    }
    wait_until("the places are free", || server.add().0 == 200);
}

#[test]
fn a_trickle_of_bytes_buys_no_time() {
    let server = Server::start("--backend cpu --timeout-ms 300");
    let mut socket = server.send(&format!("{METRICS}padding: "));
    wait_until("the connection is closed", || socket.write_all(b"x").is_err());
}

#[test]
fn a_response_that_is_not_read_keeps_its_place() {
    let server = Server::start("--backend cpu --max-requests 1 --timeout-ms 600000");
    // Each entry prints as 40 bytes, and the sum is far more than two sockets' buffers hold.
    let (order, len) = (u32::MAX, 200_000);
    let entries = String::from_iter((0..len).map(|index| format!("{} {order} 1e15\n", order - index)));
    let body = form(&[("a", &format!("{order} {order} {len}\n{entries}")), ("b", &format!("{order} {order} 0\n"))]);
    let mut unread = server.send(&(head("/add", body.len()) + "\r\n" + &body));
    let mut status = [0; 12];
    unread.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");

    assert_eq!(server.add().0, 503);
    assert!(std::io::copy(&mut unread, &mut std::io::sink()).unwrap() > 40 * u64::from(len));
    assert_eq!(server.add().0, 200);
}

#[test]
fn a_client_that_reads_nothing_is_cut_off() {
    let server = Server::start("--backend cpu --max-requests 1 --timeout-ms 1500");
    let (mut deaf, requests) = (server.send(""), format!("{METRICS}\r\n").repeat(1000));
    deaf.set_write_timeout(Some(Duration::from_secs(30))).unwrap();
    let error = (0..10_000).find_map(|_| deaf.write_all(requests.as_bytes()).err()).unwrap();
    assert!(matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe), "{error}");
    wait_until("the place is free", || server.add().0 == 200);
}

#[test]
fn a_full_server_says_so_and_sigterm_lets_requests_finish() {
    let (mut server, body) = (Server::start("--backend cpu --max-requests 1"), form(&[("a", A), ("b", B)]));
    let mut under_way = server.begin("/add", body.len());
    assert_eq!(server.post("/add", &body), (503, "the executor is busy\n".into()));

    assert!(
        Command::new("sh").arg("-c").arg(format!("kill -TERM {}", server.process.id())).status().unwrap().success()
    );
    thread::sleep(Duration::from_millis(100));
    under_way.write_all(body.as_bytes()).unwrap();
    assert_eq!(merged(response(under_way)), [(0, 0, 5.), (0, 1, 3.), (1, 1, 9.)]);
    assert!(server.process.wait().unwrap().success());
    assert_eq!((&mut server.printed).lines().last().unwrap().unwrap(), "stopped");
}
