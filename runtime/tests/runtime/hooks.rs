//! Hooked calls overlap, and give what they give on a plain thread.

use crate::support::*;
use may_swoole_runtime::{self as co, Hooks};
use std::{
    fmt::Debug,
    io::{self, ErrorKind::*, IoSlice, IoSliceMut, Read, Write},
    net::{Shutdown, TcpListener, TcpStream, ToSocketAddrs, UdpSocket},
    os::unix::net::{UnixDatagram, UnixListener, UnixStream},
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    thread,
    time::Instant,
};

pub fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

pub fn tcp_pair() -> (TcpStream, TcpStream) {
    let listener = listener();
    co::with_hooks(Hooks::empty(), || {
        (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
    })
}

/// Runs both sides on plain threads, and then as hooked coroutines of one worker. Returns the first's result, which must
/// be the same. The first starts first, so it has to be suspended for the second to run.
#[track_caller]
fn both_ways<S: Sync, T: Debug + PartialEq + Send>(make: fn() -> S, first: fn(&S) -> T, second: fn(&S)) -> T {
    let state = make();
    let plain = thread::scope(|threads| (threads.spawn(|| second(&state)), first(&state)).1);
    let state = make();
    let result = hooked(|| {
        co::scope(|scope| {
            let first = scope.go(|| first(&state)).unwrap();
            second(&state);
            first.join().unwrap()
        })
    });
    assert_eq!(result.unwrap(), plain);
    plain
}

fn outcome<T>(result: io::Result<T>) -> Result<T, io::ErrorKind> {
    result.map_err(|error| error.kind())
}

#[test]
fn sleeps_overlap_and_are_never_short() {
    let asleep = AtomicUsize::new(0);
    let sleep = |_| {
        let (started, _) = (Instant::now(), asleep.fetch_add(1, SeqCst));
        thread::sleep(ms(200));
        assert!((ms(200)..ms(2000)).contains(&started.elapsed()));
        asleep.load(SeqCst)
    };
    assert_eq!(hooked(|| co::map(0..64, sleep)).unwrap(), [64; 64]);
}

#[test]
fn sixty_four_clients_and_their_server_share_one_worker() {
    let listener = listener();
    let address = listener.local_addr().unwrap();
    let ask = |index: u8| {
        let mut stream =
            if index < 32 { TcpStream::connect(address) } else { TcpStream::connect_timeout(&address, LONG) }?;
        stream.write_all(&[index])?;
        io::read_to_string(stream)
    };
    // It answers nobody until it has heard from all.
    let serve = move || {
        for mut stream in listener.incoming().take(64).collect::<io::Result<Vec<_>>>()? {
            let mut index = [0];
            stream.read_exact(&mut index)?;
            write!(stream, "{}", index[0])?;
        }
        io::Result::Ok(())
    };
    let answers = hooked(|| (go(serve).detach(), co::try_map(0..64, ask)).1);
    assert_eq!(answers.unwrap(), Vec::from_iter((0..64).map(|index| index.to_string())));
}

#[test]
fn one_large_write_is_whole() {
    fn data() -> Vec<u8> {
        (0..=250).collect::<Vec<u8>>().repeat(64 * 1024)
    }
    fn write(mut stream: impl Write) -> (usize, usize) {
        let data = data();
        let parts = [&data[..5], &[], &data[5..9_000_000], &data[9_000_000..]].map(IoSlice::new);
        (stream.write(&data).unwrap(), stream.write_vectored(&parts).unwrap())
    }
    fn read(mut stream: impl Read) {
        let mut buffer = data();
        for _ in 0..2 {
            buffer.fill(0);
            stream.read_exact(&mut buffer).unwrap();
            assert!(buffer == data());
        }
    }
    let whole = (data().len(), data().len());
    assert_eq!(both_ways(tcp_pair, |(a, _)| write(a), |(_, b)| read(b)), whole);
    assert_eq!(both_ways(|| UnixStream::pair().unwrap(), |(a, _)| write(a), |(_, b)| read(b)), whole);
}

#[test]
fn every_form_of_read_waits() {
    fn send((_, other): &(TcpStream, TcpStream)) {
        { other }.write_all(b"abc").unwrap();
    }
    assert_eq!(both_ways(tcp_pair, |(a, _)| outcome(a.peek(&mut [0; 9])), send), Ok(3));
    let read_vectored = |(a, _): &(TcpStream, _)| {
        let (mut head, mut tail) = ([0; 1], [0; 3]);
        (outcome({ a }.read_vectored(&mut [IoSliceMut::new(&mut head), IoSliceMut::new(&mut tail)])), head, tail)
    };
    assert_eq!(both_ways(tcp_pair, read_vectored, send), (Ok(3), *b"a", *b"bc\0"));
    let read_as_file = |(a, _): &(TcpStream, _)| {
        outcome(std::fs::File::from(std::os::fd::OwnedFd::from(a.try_clone().unwrap())).read(&mut [0; 9]))
    };
    assert_eq!(both_ways(tcp_pair, read_as_file, send), Ok(3));
    assert_eq!(
        both_ways(tcp_pair, |(a, _)| outcome({ a }.read(&mut [0; 9])), |(_, b)| b.shutdown(Shutdown::Write).unwrap()),
        Ok(0)
    );
    assert_eq!(
        both_ways(tcp_pair, |(a, _)| outcome({ a }.read(&mut [0; 9])), |(a, _)| a.shutdown(Shutdown::Read).unwrap()),
        Ok(0)
    );
}

#[test]
#[allow(unsafe_code)]
fn a_read_that_asks_for_all_gets_all() {
    fn receive((socket, _): &(TcpStream, TcpStream), flags: i32) -> (isize, [u8; 4]) {
        let mut buffer = [0; 4];
        // SAFETY: the buffer has four bytes.
        (unsafe { libc::recv(std::os::fd::AsRawFd::as_raw_fd(socket), buffer.as_mut_ptr().cast(), 4, flags) }, buffer)
    }
    fn trickle((_, other): &(TcpStream, TcpStream)) {
        b"abcd".iter().for_each(|byte| ({ other }.write_all(&[*byte]).unwrap(), thread::sleep(ms(3))).0);
    }
    assert_eq!(both_ways(tcp_pair, |pair| receive(pair, libc::MSG_WAITALL), trickle), (4, *b"abcd"));
    assert_eq!(both_ways(tcp_pair, |pair| receive(pair, libc::MSG_WAITALL | libc::MSG_PEEK), trickle), (4, *b"abcd"));
}

#[test]
fn datagrams_keep_their_bounds_and_senders() {
    let pair = || [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    let receive = |[a, b]: &[UdpSocket; 2]| {
        [0; 3].map(|_| a.recv_from(&mut [0; 4]).map(|(size, from)| (size, from == b.local_addr().unwrap())).unwrap())
    };
    let send = |[a, b]: &[UdpSocket; 2]| {
        ["ab", "", "too long"].iter().for_each(|text| _ = b.send_to(text.as_bytes(), a.local_addr().unwrap()).unwrap());
    };
    assert_eq!(both_ways(pair, receive, send), [(2, true), (0, true), (4, true)]);

    let shut = |(a, _): &(UnixDatagram, _)| a.shutdown(Shutdown::Both).unwrap();
    assert_eq!(both_ways(|| UnixDatagram::pair().unwrap(), |(a, _)| outcome(a.recv(&mut [0])), shut), Ok(0));

    let flood = |(a, _): &(UnixDatagram, _)| (0..2000).map(|_| a.send(&[0; 1000]).unwrap()).sum::<usize>();
    let drain = |(_, b): &(_, UnixDatagram)| (0..2000).for_each(|_| assert_eq!(b.recv(&mut [0; 2000]).unwrap(), 1000));
    assert_eq!(both_ways(|| UnixDatagram::pair().unwrap(), flood, drain), 2_000_000);
}

#[test]
fn a_sockets_timeouts_and_mode_are_kept() {
    let time_out = |(a, _): &(TcpStream, _)| {
        a.set_read_timeout(Some(ms(200))).and(a.set_write_timeout(Some(ms(20)))).unwrap();
        let started = Instant::now();
        let read = outcome({ a }.read(&mut [0]));
        assert!((ms(190)..ms(2000)).contains(&started.elapsed()));
        let large = vec![0; 64 << 20];
        let is_partial = { a }.write(&large).unwrap() < large.len();
        let write = outcome({ a }.write_all(&large));
        a.set_nonblocking(true).and(a.set_read_timeout(None)).unwrap();
        (read, is_partial, write, outcome({ a }.read(&mut [0])))
    };
    assert_eq!(both_ways(tcp_pair, time_out, |_| {}), (Err(WouldBlock), true, Err(WouldBlock), Err(WouldBlock)));
    let accept =
        |listener: &TcpListener| outcome(listener.set_nonblocking(true).and_then(|()| listener.accept()).map(drop));
    assert_eq!(both_ways(listener, accept, |_| {}), Err(WouldBlock));
}

#[test]
fn errors_are_the_kernels() {
    let closed_port = || {
        let socket =
            rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::STREAM, None).unwrap();
        rustix::net::bind(&socket, &"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap()).unwrap();
        TcpListener::from(socket)
    };
    let connect = |port: &TcpListener| {
        let address = port.local_addr().unwrap();
        [
            TcpStream::connect(address),
            TcpStream::connect_timeout(&address, LONG),
            port.accept().map(|(stream, _)| stream),
        ]
        .map(|result| outcome(result.map(drop)))
    };
    assert_eq!(
        both_ways(closed_port, connect, |_| {}),
        [Err(ConnectionRefused), Err(ConnectionRefused), Err(InvalidInput)]
    );
    let flood = |(a, _): &(UnixStream, _)| outcome({ a }.write_all(&vec![0; 16 << 20]));
    assert_eq!(
        both_ways(|| UnixStream::pair().unwrap(), flood, |(_, b)| b.shutdown(Shutdown::Both).unwrap()),
        Err(BrokenPipe)
    );
}

#[test]
fn a_connect_waits_while_the_listeners_queue_is_full() {
    let make = || {
        let folder = tempfile::tempdir().unwrap();
        let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
        rustix::net::listen(&listener, 0).unwrap();
        (folder, listener)
    };
    let connected = both_ways(
        make,
        |(folder, _)| (0..5).filter(|_| UnixStream::connect(folder.path().join("socket")).is_ok()).count(),
        |(_, listener)| (0..5).for_each(|_| drop(listener.accept().unwrap())),
    );
    assert_eq!(connected, 5);

    let full = || {
        let listener = listener();
        rustix::net::listen(&listener, 0).unwrap();
        (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener)
    };
    let connect = |(_, listener): &(_, TcpListener)| {
        outcome(TcpStream::connect_timeout(&listener.local_addr().unwrap(), ms(50)).map(drop))
    };
    assert_eq!(both_ways(full, connect, |_| {}), Err(TimedOut));
}

#[test]
fn a_name_lookup_suspends_and_gives_the_same_addresses() {
    let lookup = || Vec::from_iter("localhost:80".to_socket_addrs().unwrap());
    let plain = lookup();
    // The thread that looks up may be quick enough to spare one wait, but not a hundred.
    let (has_suspended, found) = hooked(|| {
        let lookups = go(move || Vec::from_iter((0..100).map(|_| lookup())));
        (!lookups.is_finished(), lookups.join().unwrap())
    });
    assert!(has_suspended && found.iter().all(|addresses| *addresses == plain));
}

#[test]
fn only_the_kinds_that_are_on_suspend() {
    let timeout = Some(ms(2));
    let (tcp, unix, udp) = (tcp_pair(), UnixStream::pair().unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    tcp.0.set_read_timeout(timeout).and(unix.0.set_read_timeout(timeout)).and(udp.set_read_timeout(timeout)).unwrap();
    let calls: [(Hooks, &(dyn Fn() + Sync)); 4] = [
        (Hooks::SLEEP, &|| thread::sleep(ms(2))),
        (Hooks::TCP, &|| drop((&tcp.0).read(&mut [0]))),
        (Hooks::UNIX, &|| drop((&unix.0).read(&mut [0]))),
        (Hooks::UDP, &|| drop(udp.recv(&mut [0]))),
    ];
    for (kind, call) in calls {
        for hooks in [kind, Hooks::ALL - kind, Hooks::empty()] {
            let has_ended = run(|| co::with_hooks(hooks, || co::scope(|scope| scope.go(call).unwrap().is_finished())));
            assert_eq!(has_ended, Ok(hooks != kind), "{kind:?} under {hooks:?}");
        }
    }
}

#[test]
fn hooks_belong_to_a_coroutine_and_its_children_or_to_a_worker() {
    run(|| {
        let child = co::with_hooks(Hooks::TCP, || go(|| (co::sleep(ms(1)), co::hook_flags()).1));
        assert_eq!((co::hook_flags(), child.join()), (Hooks::empty(), Ok(Hooks::TCP)));
        co::set_hook_flags(Hooks::SLEEP).unwrap();
        let seen = co::Channel::new(1);
        let report = seen.clone();
        co::Timer::after(ms(1), move || report.push(co::hook_flags())).unwrap();
        assert_eq!([co::hook_flags(), seen.pop().unwrap()], [Hooks::SLEEP; 2]);
    });
    assert_eq!(co::with_hooks(Hooks::ALL, co::hook_flags), Hooks::empty());
    assert_eq!(kind(co::set_hook_flags(Hooks::ALL)), co::ErrorKind::Misuse);
}
