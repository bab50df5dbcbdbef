//! The `service` example after a device fault. Nothing that a client sends can cause one, so the server runs inside the
//! test's own process, beside a kernel that traps.

#[path = "../../../examples/service/main.rs"]
#[allow(dead_code, reason = "the test has its own `main`")]
mod server;

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use clap::Parser;
use sparsedag::{Error, Executor};
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::service::{A, B, Client, form, merged, response, wait_until};
use crate::executor::child::in_child_process;
use crate::executor::gate::{Gate, numbers};
use crate::support::Rig;

alone_on_the_gpu!(a_device_fault_stops_the_server);

async fn a_device_fault_stops_the_server(rig: Rig) {
    in_child_process(async {
        let gate = Gate::new(&rig, 1).await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = Client { address: listener.local_addr().unwrap().to_string() };
        let arguments = server::Arguments::parse_from(["service", "--timeout-ms", "600000"]);
        let serving = server::serve(Executor::clone(&rig), listener, &arguments);

        let calling = spawn_blocking(move || {
            assert_eq!(merged(client.add()).len(), 3);
            let body = form(&[("a", A), ("b", B)]);
            let mut under_way = client.begin("/add", body.len());

            gate.break_device();
            let trapped = futures::executor::block_on(gate.run(&numbers(1, 0)).submit());
            assert!(matches!(trapped, Err(Error::DeviceFault(_))));
            wait_until("connections are refused", || TcpStream::connect(&client.address).is_err());

            under_way.write_all(body.as_bytes()).unwrap();
            let (status, cause) = response(under_way);
            assert!(status == 503 && cause.contains("the device faulted"), "{status} {cause}");
        });
        let (served, called) = tokio::join!(timeout(Duration::from_secs(60), serving), calling);
        called.unwrap();
        assert!(served.expect("the server stops").unwrap_err().to_string().contains("the device faulted"));
    })
    .await;
}
