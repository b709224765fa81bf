//! Frames as bytes: what RFC 6455 allows and forbids, and what they may take of the budget.

use may_swoole::http::ServerHandle;
use tungstenite::Message;

use crate::support::*;
use crate::uploads::{LARGE, fill_budget, small_budget};
use crate::websocket::{UPGRADE, close_code, connect, echoer};

const FIN: u8 = 0x80;
const MORE: u8 = 0;
const TEXT: u8 = 1;
const BINARY: u8 = 2;
const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;

fn frame(first: u8, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let (payload, mask) = (payload.as_ref(), [1, 2, 3, 0xf4]);
    let length = match payload.len() {
        length @ ..126 => vec![0x80 | length as u8],
        length @ ..65_536 => [&[0xfe], &(length as u16).to_be_bytes()[..]].concat(),
        length => [&[0xff], &(length as u64).to_be_bytes()[..]].concat(),
    };
    let masked = payload.iter().zip(mask.iter().cycle()).map(|(byte, key)| byte ^ key);
    [first].into_iter().chain(length).chain(mask).chain(masked).collect()
}

fn send(server: &ServerHandle, bytes: &[u8]) -> tungstenite::WebSocket<std::net::TcpStream> {
    let mut socket = connect(server, "/");
    std::io::Write::write_all(socket.get_mut(), bytes).unwrap();
    socket
}

#[test]
fn messages_may_be_cut_into_frames_and_packets_anywhere() {
    let server = echoer(&Events::default()).spawn().unwrap();
    let mut socket = connect(&server, "/");
    let mut random = fastrand::Rng::with_seed(5);
    for length in [0, 1, 62, 63, 64, 2047, 2048, 2049, 8192, 32_767, 32_768, 100_000].repeat(3) {
        let text = "é".repeat(length);
        let mut cuts: Vec<_> =
            (0..random.usize(..4)).map(|_| random.usize(..=text.len())).chain([0, text.len()]).collect();
        cuts.sort_unstable();
        let pieces = cuts.len() - 1;
        let mut stream = Vec::new();
        for (index, &[start, end]) in cuts.array_windows().enumerate() {
            let first = if index == 0 { TEXT } else { MORE } | if index + 1 == pieces { FIN } else { 0 };
            stream.extend(
                [frame(FIN | PONG, ""), frame(FIN | PING, "p"), frame(first, &text.as_bytes()[start..end])].concat(),
            );
        }
        for packet in stream.chunks(random.usize(1..=stream.len() / 10 + 1)) {
            std::io::Write::write_all(socket.get_mut(), packet).unwrap();
        }
        (0..pieces).for_each(|_| assert_eq!(socket.read().unwrap(), Message::Pong("p".into())));
        assert!(socket.read().unwrap() == Message::text(text));
    }
}

#[test]
fn a_frame_that_comes_with_the_handshake_is_read_as_it_was_sent() {
    let server = echoer(&Events::default()).spawn().unwrap();
    // Masked, this is a line with characters that a request's target would get escaped.
    let sent = frame(FIN | BINARY, [b'<' ^ 1, b'>' ^ 2, b'\n' ^ 3]);
    let mut client = Client::to(&server);
    client
        .send([format!("GET / HTTP/1.1\r\nHost: test\r\n{UPGRADE}\r\n").into(), sent, frame(FIN | CLOSE, "")].concat());
    assert_eq!(client.head().status, 101);
    assert_eq!(client.rest(), "\u{fffd}\u{3}=<\t\u{fffd}\0");
}

#[test]
fn a_frame_that_breaks_the_rules_closes_with_the_code_that_fits() {
    let server = echoer(&Events::default()).max_body_size(200).spawn().unwrap();
    for (frames, code) in [
        (vec![vec![FIN | TEXT, 1, b'x']], 1002),
        (vec![frame(FIN | 0x40 | TEXT, "x")], 1002),
        (vec![frame(FIN | 3, "")], 1002),
        (vec![frame(FIN | 11, "")], 1002),
        (vec![frame(FIN | MORE, "x")], 1002),
        (vec![frame(TEXT, "x"), frame(FIN | TEXT, "x")], 1002),
        (vec![frame(PING, "")], 1002),
        (vec![frame(FIN | PING, [0; 126])], 1002),
        (vec![frame(FIN | CLOSE, [3])], 1002),
        (vec![frame(FIN | CLOSE, 1005_u16.to_be_bytes())], 1002),
        (vec![frame(FIN | CLOSE, [3, 0xe8, 0xff])], 1007),
        (vec![frame(FIN | CLOSE, 4001_u16.to_be_bytes())], 4001),
        (vec![frame(TEXT, [0xc3]), frame(FIN | MORE, "")], 1007),
        (vec![frame(BINARY, [0; 150]), frame(MORE, [0; 51])], 1009),
        (vec![[&[FIN | BINARY, 0xff][..], &[0xff; 12]].concat()], 1009),
    ] {
        assert_eq!(close_code(&mut send(&server, &frames.concat())), code, "{frames:?}");
    }
}

#[test]
fn every_registered_close_code_is_sent_back() {
    let server = echoer(&Events::default()).spawn().unwrap();
    for code in (1000_u16..=1003).chain(1007..=1014).chain([3000, 4999]) {
        let mut reply = [0; 4];
        std::io::Read::read_exact(send(&server, &frame(FIN | CLOSE, code.to_be_bytes())).get_mut(), &mut reply)
            .unwrap();
        assert_eq!(reply[2..], code.to_be_bytes());
    }
}

#[test]
fn a_message_that_is_never_finished_closes_its_connection() {
    let server = echoer(&Events::default()).request_timeout(ms(1000)).spawn().unwrap();
    let mut quiet = connect(&server, "/");
    let unfinished = [send(&server, &frame(TEXT, "x")), send(&server, &frame(FIN | BINARY, [0; 9000])[..5000])];
    assert_eq!(unfinished.map(|mut socket| close_code(&mut socket)), [1008; 2]);
    quiet.send("still here".into()).unwrap();
    assert_eq!(quiet.read().unwrap(), "still here".into());
}

#[test]
fn large_messages_share_the_budget_of_uploads() {
    let gate = Gate::new();
    let server =
        small_budget(&gate).on_message(|server, id, message| Ok(server.push(id, message.bytes().len().to_string())?));
    let server = server.spawn().unwrap();
    let _held = fill_budget(&server);
    let whole = frame(FIN | BINARY, vec![0; LARGE]);
    let mut waiting = send(&server, &whole[..10_000]);
    assert_eq!(close_code(&mut send(&server, &frame(BINARY, vec![0; 100_000]))), 1013);
    assert_eq!(send(&server, &frame(FIN | TEXT, "small")).read().unwrap(), "5".into());
    gate.open();
    // More than the budget passes through, so each message gives its room back.
    std::io::Write::write_all(waiting.get_mut(), &[&whole[10_000..], &whole.repeat(7)].concat()).unwrap();
    (0..8).for_each(|_| assert_eq!(waiting.read().unwrap(), LARGE.to_string().into()));
}
