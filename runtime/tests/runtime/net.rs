use crate::support::*;
use may_swoole_runtime::{
    self as co,
    net::{TcpListener, TcpStream, UnixListener, UnixStream},
};
use std::{
    io::{self, ErrorKind, Read, Write},
    net::Shutdown,
    thread,
    time::Duration,
};

#[test]
fn tcp_is_full_duplex_on_one_worker() {
    let sent = Vec::from_iter((0..8 << 20).map(|n: u32| (n % 251) as u8));
    let mut echoed = Vec::new();
    run(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(("localhost", listener.local_addr().unwrap().port())).unwrap();
        let (server, peer) = listener.accept().unwrap();
        assert_eq!(peer, client.local_addr().unwrap());
        let _ = go(move || io::copy(&mut &server, &mut &server).unwrap());
        co::scope(|scope| {
            let _ = scope.go(|| (&client).read_to_end(&mut echoed).unwrap()).unwrap();
            (&client).write_all(&sent).unwrap();
            client.shutdown(Shutdown::Write).unwrap();
        })
        .unwrap();
    });
    assert!(echoed == sent);
}

#[test]
fn a_second_bind_and_a_closed_port_fail() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    assert_eq!(TcpListener::bind(listener.local_addr().unwrap()).unwrap_err().kind(), ErrorKind::AddrInUse);
    assert_eq!(listener.accept_timeout(ms(1)).unwrap_err().kind(), ErrorKind::TimedOut);
    let unlistened = tokio::net::TcpSocket::new_v4().unwrap();
    unlistened.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let refused = TcpStream::connect_timeout(unlistened.local_addr().unwrap(), LONG);
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::ConnectionRefused);
}

#[test]
fn timeouts_and_cancels_leave_a_stream_usable() {
    run(|| {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        near.set_read_timeout(Some(Duration::from_micros(100)));
        assert_eq!(near.read(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut);
        near.set_write_timeout(Some(ms(1)));
        assert_eq!(near.write_all(&vec![0; 16 << 20]).unwrap_err().kind(), ErrorKind::TimedOut);

        near.set_read_timeout(Some(Duration::MAX));
        let reader = go(move || {
            let canceled = near.read_exact(&mut [0]).unwrap_err().downcast::<co::Error>().unwrap().kind();
            let mut byte = [0];
            near.read_exact(&mut byte).unwrap();
            (canceled, byte)
        });
        co::cancel(reader.id());
        co::sleep(ms(5)).unwrap();
        far.write_all(b"x").unwrap();
        assert_eq!(reader.join(), Ok((co::ErrorKind::Canceled, *b"x")));
    });
}

#[test]
fn a_stream_outlives_the_worker_that_used_it() {
    fn exchange((mut near, mut far): (UnixStream, UnixStream)) -> (UnixStream, UnixStream) {
        let writer = thread::spawn(move || (thread::sleep(ms(5)), far.write_all(b"x").unwrap(), far).2);
        near.read_exact(&mut [0]).unwrap();
        (near, writer.join().unwrap())
    }
    let pair = run(|| exchange(UnixStream::pair().unwrap()));
    let pair = exchange(run(|| exchange(pair)));
    in_may(|| exchange(pair));
}

#[test]
fn unix_sockets_survive_the_reuse_of_descriptors_on_two_workers() {
    let folder = tempfile::tempdir().unwrap();
    let churn = |name| {
        let path = folder.path().join(name);
        let listener = UnixListener::bind(&path).unwrap();
        for round in 0..500_u32 {
            let mut client = UnixStream::connect(&path).unwrap();
            let reader = go(move || io::read_to_string(&mut client).unwrap());
            write!(listener.accept().unwrap().0, "{round}").unwrap();
            assert_eq!(co::timeout(LONG, || reader.join()), Ok(Ok(round.to_string())));
        }
    };
    thread::scope(|threads| drop(["a", "b"].map(|name| threads.spawn(move || run(|| churn(name))))));
}
