//! Seeded tests of the framing and the decoder, on bytes that are split, cut short or damaged.

use std::task::{Context, Poll, Waker};

use bytes::BytesMut;
use mysql_common::{
    Value,
    constants::{CapabilityFlags, ColumnType, MAX_PAYLOAD_LEN},
    io::BufMutExt,
    proto::codec::packet_to_chunks,
};

use super::{
    Event,
    decoder::{Awaited, Decoder},
    framing::Framing,
};
use crate::Result;

fn at_once<T>(future: impl Future<Output = T>) -> T {
    match std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!("memory is always ready"),
    }
}

fn column(column_type: ColumnType) -> Vec<u8> {
    let mut packet = Vec::new();
    ["def", "test", "t", "t", "c", "c"].iter().for_each(|name| packet.put_lenenc_str(name.as_bytes()));
    packet.extend([0x0c, 45, 0, 10, 0, 0, 0, column_type as u8, 0, 0, 0, 0, 0]);
    packet
}

/// The replies to a prepare, an execute and a text query, with or without EOF packets.
fn conversation(has_eof: bool) -> Vec<u8> {
    let (number, moment) = (column(ColumnType::MYSQL_TYPE_LONG), column(ColumnType::MYSQL_TYPE_DATETIME));
    let eof = if has_eof { vec![0xFE, 0, 0, 2, 0] } else { vec![] };
    let end = if has_eof { eof.clone() } else { vec![0xFE, 0, 0, 2, 0x40, 0, 0, 0, 3, 2, 1, b'1'] };
    let prepared = vec![0, 1, 0, 0, 0, 2, 0, 1, 0, 0, 0, 0];
    let binary_row = vec![0, 0, 7, 0, 0, 0, 4, 0xE8, 0x07, 2, 29];
    let replies: [&[&Vec<u8>]; 3] = [
        &[&prepared, &number, &eof, &number, &moment, &eof],
        &[&vec![2], &number, &moment, &eof, &binary_row, &end],
        &[&vec![1], &number, &eof, &vec![1, b'8'], &vec![0xFB], &end],
    ];
    let mut bytes = BytesMut::new();
    for reply in replies {
        let packets = reply.iter().filter(|packet| !packet.is_empty());
        packets.fold(1, |sequence, packet| packet_to_chunks(sequence, &mut &packet[..], &mut bytes));
    }
    bytes.to_vec()
}

fn decode(pieces: &[&[u8]], has_eof: bool) -> Result<Vec<Vec<Value>>> {
    let mut capabilities = CapabilityFlags::CLIENT_PROTOCOL_41 | CapabilityFlags::CLIENT_SESSION_TRACK;
    capabilities.set(CapabilityFlags::CLIENT_DEPRECATE_EOF, !has_eof);
    let (mut framing, mut decoder, mut rows) = (Framing::default(), Decoder::new(capabilities, false), Vec::new());
    decoder.awaited.extend([Awaited::Prepare(1), Awaited::Execute(1), Awaited::Text]);
    for mut piece in pieces.iter().copied().filter(|piece| !piece.is_empty()) {
        at_once(framing.fill(&mut piece))?;
        while framing.advance()? {
            match decoder.accept(framing.packet())? {
                Some(Event::Row) => rows.push(decoder.row(framing.packet())?.unwrap()),
                Some(Event::Done { .. } | Event::Failed(_)) => framing.end_reply(),
                _ => {}
            }
        }
    }
    Ok(rows)
}

#[test]
fn replies_decode_alike_wherever_they_are_split() {
    let date = Value::Date(2024, 2, 29, 0, 0, 0, 0);
    let expected = [vec![Value::Int(7), date], vec![Value::from("8")], vec![Value::NULL]];
    for has_eof in [false, true] {
        let bytes = conversation(has_eof);
        for split in 0..bytes.len() {
            assert_eq!(decode(&[&bytes[..split], &bytes[split..]], has_eof).unwrap(), expected);
        }
    }
}

#[test]
fn damaged_replies_give_errors_and_never_panic() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut errors = 0;
    for _ in 0..30_000 {
        let has_eof = random.bool();
        let mut bytes = conversation(has_eof);
        for _ in 0..random.usize(1..4) {
            let place = random.usize(..bytes.len());
            bytes[place] = if random.bool() { random.u8(..) } else { random.u8(0xF0..) };
        }
        errors += usize::from(decode(&[&bytes], has_eof).is_err());
    }
    assert!(errors > 10_000, "only {errors} damaged replies were noticed");
}

#[test]
fn packets_around_the_chunk_size_come_back_whole() {
    for length in [1, MAX_PAYLOAD_LEN - 1, MAX_PAYLOAD_LEN, MAX_PAYLOAD_LEN + 1] {
        let (mut framing, mut bytes, packet) = (Framing::default(), Vec::new(), vec![7; length]);
        framing.queue(|out| out.extend_from_slice(&packet));
        at_once(framing.flush(&mut bytes)).unwrap();
        at_once(framing.read(&mut &bytes[..])).unwrap();
        assert!(framing.packet() == packet && !framing.has_input(), "length {length}");
    }
}
