//! Uploads and WebSocket echoes. Each server has one worker, which leaves a core for the client.

use std::future::ready;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::extract::ws::{WebSocket, WebSocketUpgrade};
use axum::extract::{Multipart, multipart::MultipartError};
use axum::serve::ListenerExt;
use axum::{Router, routing};
use may_swoole::http::Server;
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{Message, client::client_with_config};

use crate::callers::{Timed, connected_threads, tokio_runtime};
use crate::workload::{Client, Contender, OURS, Program, Workload};

const CLIENTS: Workload = Workload { callers: 8, ..Workload::BASE };
const UPLOADS: Workload = Workload { unit: "upload", contenders: &servers(upload), ..CLIENTS };
const ECHOES: Workload = Workload { unit: "echo", contenders: &servers(echo), ..CLIENTS };

/// Each client checks every reply, and counts it as 1.
pub const ALL: &[Workload] = &[
    Workload {
        name: "upload-small",
        about: "8 clients upload files of 1 KiB in multipart forms",
        calls: 80_000,
        bytes: 1 << 10,
        ..UPLOADS
    },
    Workload { name: "upload-large", about: "As upload-small, with 1 MiB", calls: 2_400, bytes: 1 << 20, ..UPLOADS },
    Workload {
        name: "websocket-small",
        about: "8 clients have WebSocket messages of 32 bytes echoed",
        calls: 160_000,
        bytes: 32,
        ..ECHOES
    },
    Workload {
        name: "websocket-large",
        about: "As websocket-small, with 64 KiB",
        calls: 24_000,
        bytes: 64 << 10,
        ..ECHOES
    },
];

const fn servers(client: Client) -> [Contender; 3] {
    [
        Contender { name: OURS, program: Program::RustServer(ours, client) },
        Contender { name: "axum", program: Program::RustServer(axum, client) },
        Contender { name: "Swoole", program: Program::PhpServer(client) },
    ]
}

fn ours(job: Workload, address: SocketAddr) -> Result<()> {
    let server = Server::new(address)
        .workers(job.workers as usize)
        .on_request(|request, response| {
            let length = request.file("file")?.map_or(0, |file| file.bytes.len());
            Ok(response.end(length.to_string())?)
        })
        .on_message(|server, id, message| Ok(server.push(id, message)?));
    Ok(server.start()?)
}

fn axum(job: Workload, address: SocketAddr) -> Result<()> {
    async fn upload(mut form: Multipart) -> Result<String, MultipartError> {
        let Some(file) = form.next_field().await? else { return Ok(String::new()) };
        Ok(file.bytes().await?.len().to_string())
    }
    async fn echo(mut socket: WebSocket) {
        while let Some(Ok(message)) = socket.recv().await
            && socket.send(message).await.is_ok()
        {}
    }
    let upgrade =
        move |request: WebSocketUpgrade| ready(request.read_buffer_size(read_size(job.bytes)).on_upgrade(echo));
    let routes = Router::new().route("/", routing::get(upgrade).post(upload));
    tokio_runtime(job)?.block_on(async {
        let listener = tokio::net::TcpListener::bind(address).await?.tap_io(|stream| _ = stream.set_nodelay(true));
        Ok(axum::serve(listener, routes).await?)
    })
}

/// tungstenite zeroes its whole buffer before each read, so it is fastest with one that just fits.
fn read_size(message_bytes: usize) -> usize {
    message_bytes + 1024
}

pub fn connect(address: SocketAddr) -> Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    stream.set_write_timeout(Some(Duration::from_secs(30)))?;
    Ok(stream)
}

/// Bytes of every value, as in a real file, so that a parser meets false starts of the boundary.
fn payload(bytes: usize) -> Vec<u8> {
    (0..bytes as u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}

fn upload(job: Workload, address: SocketAddr) -> Result<Timed> {
    const BOUNDARY: &str = "----FormBoundary7MA4YWxkTrZu0gW";
    let bytes = job.bytes;
    let before = format!(
        "--{BOUNDARY}\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.bin\"\r\n\
         Content-Type: application/octet-stream\r\n\r\n"
    );
    let after = format!("\r\n--{BOUNDARY}--\r\n");
    let head = format!(
        "POST / HTTP/1.1\r\nHost: {address}\r\nContent-Type: multipart/form-data; boundary={BOUNDARY}\r\n\
         Content-Length: {}\r\n\r\n",
        before.len() + bytes + after.len()
    );
    let request = [head.as_bytes(), before.as_bytes(), &payload(bytes), after.as_bytes()].concat();
    let expected = bytes.to_string();
    let open = || Ok(BufReader::new(connect(address)?));
    connected_threads(job, open, |stream| {
        stream.get_mut().write_all(&request)?;
        let body = read_reply(stream)?;
        ensure!(body == expected, "the server answered {body:?} to {bytes} bytes");
        Ok(1)
    })
}

pub fn read_reply(stream: &mut BufReader<TcpStream>) -> Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(stream.read_line(&mut head)? > 0, "the server hung up");
    }
    ensure!(head.starts_with("HTTP/1.1 200"), "the server answered {head:?}");
    head.make_ascii_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).context("no length")?;
    Ok(std::io::read_to_string(stream.take(length.parse()?))?)
}

fn echo(job: Workload, address: SocketAddr) -> Result<Timed> {
    let message = Message::binary(payload(job.bytes));
    let config = WebSocketConfig::default().read_buffer_size(read_size(job.bytes));
    let open = || Ok(client_with_config(format!("ws://{address}/"), connect(address)?, Some(config))?.0);
    connected_threads(job, open, |socket| {
        socket.send(message.clone())?;
        ensure!(socket.read()? == message, "the echo differs");
        Ok(1)
    })
}
