//! Ranks that can reach each other only by TCP. Each has a network namespace of its own, and one bridge joins those. They all
//! lie within a namespace that the test makes, so nothing touches this host's network.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{self, Command};

use sparsedag::Backend;
use sparsedag_mpi::SolverSettings;

use crate::launch::{launched_by, with_job};
use crate::products::{csr, grid, vector};

const HOSTS: [&str; 3] = ["10.0.0.1", "10.0.0.2", "10.0.0.3"];

/// Makes the network, and then runs its arguments. `ip netns` keeps its names in /run.
const NETWORK: &str = r#"set -e
    mount -t tmpfs names /run
    ip link set lo up
    ip link add switch up type bridge
    ip address add 10.0.0.254/24 dev switch
    for host in $HOSTS; do
        ip netns add $host
        ip link add port${host##*.} up master switch type veth peer name wire netns $host
        ip -n $host address add $host/24 dev wire
        ip -n $host link set wire up
        ip -n $host link set lo up
    done
    exec "$@""#;

/// What mpirun calls in place of ssh.
const AGENT: &str = r#"#!/bin/sh
    host=$1
    shift
    exec ip netns exec $host unshare --uts sh -c "hostname $host; $*""#;

fn over_tcp(program: &Path, folder: &Path) -> Command {
    let agent = folder.join("agent");
    fs::write(&agent, AGENT).unwrap();
    fs::set_permissions(&agent, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = Command::new("unshare");
    command.args("--user --map-root-user --net --mount sh -c".split(' ')).arg(NETWORK).env("HOSTS", HOSTS.join(" "));
    command.args("sh mpirun --allow-run-as-root --mca btl self,tcp --mca plm_rsh_no_tree_spawn 1".split(' '));
    command.args(["--mca", "plm_rsh_agent"]).arg(agent).args(["--host", &HOSTS.join(",")]);
    with_job(command, HOSTS.len(), program, folder)
}

/// What has left this rank's namespace.
fn bytes_on_the_wire() -> u64 {
    let devices = fs::read_to_string("/proc/net/dev").unwrap();
    let counts = devices.lines().find_map(|line| line.trim_start().strip_prefix("wire:")).unwrap();
    counts.split_whitespace().nth(8).unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs network namespaces"]
fn a_rank_that_is_killed_ends_a_job_over_tcp() {
    let name = "network::a_rank_that_is_killed_ends_a_job_over_tcp";
    let job = launched_by(over_tcp, name, Backend::Cpu, async |rig| {
        let world = &rig.world().await;
        let a = csr::<f64>(world, (900, 900), &grid(30, [-1.0, 2.0, -1.0])).await;
        let b = vector(world, a.rows(), |_| 1.0).await;
        assert!(world.conjugate_gradient(&a, &b, SolverSettings::new()).await.unwrap().converged);
        assert!(bytes_on_the_wire() > world.bytes_sent());
        println!("solved over TCP");

        // One rank dies once a solve has ended after those lines, and while the ranks are in the next.
        for round in 0.. {
            let solving = world.conjugate_gradient(&a, &b, SolverSettings::new());
            if (world.rank(), round) == (1, 1) {
                Command::new("sh").args(["-c", &format!("kill -KILL {}", process::id())]).status().unwrap();
            }
            solving.await.unwrap();
        }
    });
    let job = job.unwrap();
    let printed = String::from_utf8_lossy(&job.stdout) + String::from_utf8_lossy(&job.stderr);
    assert_eq!(printed.matches("solved over TCP").count(), HOSTS.len(), "{printed}");
    // A shell's status for a process that this signal has ended. A time-out gives another.
    const KILLED: i32 = 128 + 9;
    assert_eq!(job.status.code(), Some(KILLED), "{printed}");
}
