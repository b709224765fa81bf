use std::os::unix::net::UnixStream;
use std::sync::{Mutex, mpsc};

use may_swoole::co;
use may_swoole::http::{Server, TcpPort};
use may_swoole::server::{ConnectionId, TcpClient};

use crate::support::*;

#[test]
fn all_ports_share_ids_and_statistics_and_reach_each_others_clients() {
    let folder = tempfile::tempdir().unwrap();
    let (web, devices) = (folder.path().join("web.sock"), format!("unix:{}/devices.sock", folder.path().display()));
    let server = || {
        let device_port = TcpPort::new(&devices)
            .framing(by_line())
            .on_receive(|server, id, _| Ok(server.broadcast(format!("from {id}"))?));
        Server::new(ANY)
            .workers(2)
            .on_request(|request, response| {
                request.server().broadcast("from http")?;
                request.server().send(ConnectionId(3), "from http\r\n")?;
                Ok(response.end("first")?)
            })
            .listen(Server::new(ANY).on_message(|_, _, _| Ok(())))
            .listen(device_port)
            .listen(
                Server::new(format!("unix:{}", web.display())).on_request(|_, response| Ok(response.end("fourth")?)),
            )
    };
    // This leaves the files of its sockets behind.
    server().spawn().unwrap().stop().unwrap();
    let running = server().spawn().unwrap();
    assert!(server().spawn().err().unwrap().to_string().contains("devices.sock: Address already in use"));
    // Finding that out took a connection.
    eventually(|| running.stats().close_count == 1);

    let mut browser = tungstenite::client("ws://test/", connect(running.local_addrs()[1])).unwrap().0;
    eventually(|| running.connections() == [ConnectionId(2)]);
    let device = TcpClient::connect(&devices, by_line()).unwrap();
    device.send("hello\r\n").unwrap();
    assert_eq!(browser.read().unwrap().to_text().unwrap(), "from 3");
    assert_eq!(get(running.local_addr(), "/"), "first");
    assert_eq!(browser.read().unwrap().to_text().unwrap(), "from http");
    assert_eq!(line(&device).unwrap(), "from http");
    assert_eq!(get_on(UnixStream::connect(&web).unwrap(), "/").unwrap(), "fourth");
    assert_eq!((running.stats().accept_count, running.stats().request_count), (5, 4));
}

#[test]
fn a_stop_keeps_open_only_the_connections_whose_tasks_may_still_answer() {
    let gate = Gate::new();
    // From a child coroutine, through a second task.
    let devices = TcpPort::new(ANY).framing(by_line()).on_receive(with!(gate => move |server, id, packet| {
        let (server, gate) = (server.clone(), gate.clone());
        let first = with!(server => move || {
            gate.pass();
            server.task("second", with!(server => move || Ok(server.send(id, packet)?)))?;
            Ok(())
        });
        co::go(move || server.task("first", first))?.join()??;
        Ok(())
    }));
    let chat = Server::new(ANY).on_message(with!(gate => move |server, id, _| {
        let work = with!(gate => move || {
            gate.pass();
            Ok("done")
        });
        server.task_then("report", work, with!(server => move |text| Ok(server.push(id, text?)?)))?;
        Ok(())
    }));
    let server = chat.workers(1).task_workers(2).max_wait_time(AGES).listen(devices).spawn().unwrap();
    let [device, idle_device] = [(); 2].map(|()| TcpClient::connect(server.local_addrs()[1], by_line()).unwrap());
    let [mut browser, mut idle_browser] =
        [(); 2].map(|()| tungstenite::client("ws://test/", connect(server.local_addr())).unwrap().0);
    device.send("work\r\n").unwrap();
    browser.send("work".into()).unwrap();
    eventually(|| server.stats().tasking_num == 2 && server.clients().len() == 2);
    server.shutdown();
    assert_eq!(line(&idle_device), None);
    assert!(idle_browser.read().unwrap().is_close());
    gate.open();
    assert_eq!((line(&device).as_deref(), line(&device)), (Some("work"), None));
    assert_eq!(browser.read().unwrap().to_text().unwrap(), "done");
    assert!(browser.read().unwrap().is_close());
    drop((device, idle_device, browser, idle_browser));
    server.wait().unwrap();
}

#[test]
fn a_further_port_takes_no_setting_of_the_whole_server() {
    let error = Server::new(ANY).listen(Server::new(ANY).workers(2)).spawn().err().unwrap();
    assert!(error.to_string().starts_with("a server that is given to `listen` is only a port"));
}

#[test]
fn new_connections_go_past_a_blocked_worker() {
    let (release, blocked) = mpsc::channel::<()>();
    let blocked = Mutex::new(blocked);
    let server = Server::new(ANY).workers(2).on_request(move |request, response| {
        if request.path() == "/block" {
            blocked.lock().unwrap().recv()?;
        }
        Ok(response.end("done")?)
    });
    let server = server.spawn().unwrap();
    let address = server.local_addr();
    let blocking = std::thread::spawn(move || get(address, "/block"));
    eventually(|| server.stats().concurrency == 1);
    let stuck = server.stats().worker_connection_num.iter().position(|count| *count == 1).unwrap();
    // Connections are dealt evenly until the runtime has seen the worker stand still.
    let mut idle = Vec::new();
    eventually(|| {
        idle.push(connect(address));
        std::thread::sleep(ms(10));
        let counts = server.stats().worker_connection_num;
        counts[1 - stuck] > counts[stuck] + 5
    });
    assert_eq!(get(address, "/"), "done");
    release.send(()).unwrap();
    assert_eq!(blocking.join().unwrap(), "done");
}

#[cfg(feature = "http-tls")]
#[test]
fn each_port_has_its_own_tls() {
    use std::io::{Read, Write};

    use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned, crypto};

    let (folder, identity) =
        (tempfile::tempdir().unwrap(), rcgen::generate_simple_self_signed(["localhost".into()]).unwrap());
    let [certificate, key] = ["certificate", "key"].map(|name| folder.path().join(name));
    std::fs::write(&certificate, identity.cert.pem()).unwrap();
    std::fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
    let hello = || Server::new(ANY).on_request(|_, response| Ok(response.end("hello")?));
    let server =
        hello().listen(hello().tls(&certificate, &key)).listen(echo(by_line()).tls(certificate, key)).spawn().unwrap();

    let secure = |port: usize| {
        let mut roots = RootCertStore::empty();
        roots.add(identity.cert.der().clone()).unwrap();
        let config = ClientConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into());
        let config =
            config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
        let session = ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
        StreamOwned::new(session, connect(server.local_addrs()[port]))
    };
    assert_eq!(get(server.local_addr(), "/"), "hello");
    assert_eq!(get_on(secure(1), "/").unwrap(), "hello");
    let (mut device, mut reply) = (secure(2), [0; 4]);
    device.write_all(b"hi\r\n").and_then(|()| device.read_exact(&mut reply)).unwrap();
    assert_eq!(&reply, b"hi\r\n");
}
