use may_swoole::pool::Conn;

fn needs_send(_: impl Send) {}

fn moved(conn: Conn) {
    needs_send(conn);
}

fn shared(conn: &Conn) {
    needs_send(conn);
}

fn main() {}
