//! Framed TCP against a live Swoole. Where there is none, the `frame_` traces pin the same bytes.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use may_swoole::server::TcpClient;

use crate::support::*;

fn php(arguments: &[&str]) -> Command {
    let mut command = Command::new("php");
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server/swoole_peer.php")).args(arguments);
    command
}

#[test]
#[ignore = "needs php with Swoole"]
fn a_swoole_client_talks_to_our_server() {
    for (kind, framing) in [("length", by_length()), ("line", by_line())] {
        let server = server_on(echo(framing)).spawn().unwrap();
        let output = php(&["client", kind, &server.local_addr().port().to_string()]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), "1 true\n100 true\n70000 true\n1000000 true\n");
    }
}

#[test]
#[ignore = "needs php with Swoole"]
fn our_client_talks_to_a_swoole_server() {
    for (kind, framing) in [("length", by_length()), ("line", by_line())] {
        let swoole = php(&["server", kind]).stdout(Stdio::piped()).spawn().unwrap();
        let mut swoole = scopeguard::guard(swoole, |mut swoole| _ = (swoole.kill(), swoole.wait()));
        let port = BufReader::new(swoole.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let client = TcpClient::connect(format!("127.0.0.1:{port}"), framing.clone()).unwrap();
        for size in [1, 100, 70_000, 1_000_000] {
            client.send(framing.pack(vec![b'x'; size]).unwrap()).unwrap();
            assert_eq!(framing.body(&client.recv().unwrap().unwrap()), vec![b'x'; size]);
        }
    }
}
