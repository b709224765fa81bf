//! Makes sense of reply packets, one at a time and in the order of the commands. It does no I/O.

use std::{collections::VecDeque, sync::Arc};

use lru::LruCache;
use mysql_common::{
    constants::{CapabilityFlags, MAX_PAYLOAD_LEN, StatusFlags},
    io::ParseBuf,
    packets::{
        Column, CommonOkPacket, ErrPacket, OkPacket, OkPacketDeserializer, OkPacketKind, OldEofPacket,
        ResultSetTerminator, StmtPacket,
    },
    proto::{Binary, Text},
    row::{Row, RowDeserializer},
    value::ServerSide,
};

use super::{
    columns::{Columns, RawColumns},
    execute::Prepared,
    malformed,
    status::{Status, Traces, Wear},
};
use crate::{Error, ErrorKind, Result};

/// The kind of reply that a command gets. A number is the key of a prepared statement.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Awaited {
    /// To a command that the pool sent ahead. Nobody reads the reply, and an error ends the connection.
    Own,
    Text,
    /// To a text of several statements.
    Statements,
    Prepare(u64),
    Execute(u64),
}

/// What a finished statement reports.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Outcome {
    /// As PDO's `rowCount`: the rows of the first result set, if there is one.
    pub affected_rows: u64,
    pub last_insert_id: u64,
    pub warnings: u16,
}

impl Outcome {
    /// Counts another run of the same statement in.
    pub fn add(&mut self, other: Self) {
        self.affected_rows += other.affected_rows;
        self.warnings = self.warnings.saturating_add(other.warnings);
    }
}

pub(crate) enum Event {
    /// A row, which can be decoded until the next event is asked for.
    Row,
    /// The end of a result set that another result follows.
    SetEnd,
    /// The end of a reply, which may also be the end of a result set.
    Done { outcome: Outcome, ends_set: bool },
    /// The end of a reply in which the server rejected the statement. The connection lives.
    Failed(Error),
}

#[derive(Clone, Copy)]
enum Phase {
    Start,
    /// Packets to skip, then column definitions, then packets to skip again.
    Definitions {
        before: u32,
        columns: u32,
        after: u32,
    },
    Rows,
}

pub(super) struct Decoder {
    pub awaited: VecDeque<Awaited>,
    pub status: Status,
    pub prepared: LruCache<u64, Prepared>,
    pub reports_no_backslash_escapes: bool,
    /// Of the result set that is being read.
    row_count: u64,
    /// Of the earlier results of the reply that is being read, as far as they count.
    outcome_so_far: Option<Outcome>,
    capabilities: CapabilityFlags,
    is_mariadb: bool,
    /// MariaDB leaves out the column definitions of a prepared statement while they are unchanged.
    pub caches_columns: bool,
    phase: Phase,
    incoming: RawColumns,
    text_columns: Columns,
    columns: Arc<[Column]>,
}

impl Decoder {
    pub fn new(capabilities: CapabilityFlags, is_mariadb: bool) -> Self {
        Self {
            awaited: VecDeque::new(),
            status: Status::default(),
            prepared: LruCache::unbounded(),
            reports_no_backslash_escapes: false,
            row_count: 0,
            outcome_so_far: None,
            capabilities,
            is_mariadb,
            caches_columns: false,
            phase: Phase::Start,
            incoming: RawColumns::default(),
            text_columns: Columns::default(),
            columns: Arc::default(),
        }
    }

    /// An error means that the connection is beyond use.
    pub fn accept(&mut self, packet: &[u8]) -> Result<Option<Event>> {
        let awaited = *self.awaited.front().ok_or_else(|| malformed("a packet that nothing asked for"))?;
        let event = match (self.phase, packet.first(), awaited) {
            (_, None, _) => return Err(malformed("an empty packet")),
            (_, Some(0xFF), _) => Some(self.fail(packet, awaited)?),
            (Phase::Start, _, Awaited::Prepare(key)) => self.start_prepared(packet, key)?,
            (Phase::Start, Some(0x00), _) => self.end_result::<CommonOkPacket>(packet, awaited, false)?,
            (Phase::Definitions { before, columns, after }, ..) => {
                let left = match (before, columns) {
                    (1.., _) => {
                        if before > self.end_markers()
                            && let Awaited::Prepare(key) = awaited
                            && let Some(prepared) = self.prepared.peek_mut(&key)
                        {
                            prepared.add_parameter(packet);
                        }
                        (before - 1, columns, after)
                    }
                    (0, 1..) => {
                        self.incoming.push(packet);
                        (0, columns - 1, after)
                    }
                    (0, 0) => (0, 0, after - 1),
                };
                self.expect_definitions(left, awaited)?
            }
            // `COM_SET_OPTION` is answered by such an ending alone.
            (Phase::Rows, Some(0xFE), _) | (Phase::Start, Some(0xFE), Awaited::Own)
                if packet.len() < MAX_PAYLOAD_LEN =>
            {
                match self.end_markers() {
                    0 => self.end_result::<ResultSetTerminator>(packet, awaited, true)?,
                    _ => self.end_result::<OldEofPacket>(packet, awaited, true)?,
                }
            }
            (Phase::Start, ..) => self.start_set(packet, awaited)?,
            (Phase::Rows, ..) => {
                self.row_count += 1;
                Some(Event::Row)
            }
        };
        if let Some(Event::Done { .. } | Event::Failed(_)) = event {
            self.awaited.pop_front();
            (self.row_count, self.outcome_so_far) = (0, None);
            self.phase = Phase::Start;
        }
        Ok(event.filter(|_| awaited != Awaited::Own))
    }

    pub fn row(&self, packet: &[u8]) -> Result<Row> {
        let (mut packet, columns) = (ParseBuf(packet), self.columns.clone());
        match self.awaited.front() {
            Some(Awaited::Execute(_)) => packet.parse::<RowDeserializer<ServerSide, Binary>>(columns).map(Into::into),
            _ => packet.parse::<RowDeserializer<(), Text>>(columns).map(Into::into),
        }
        .map_err(malformed)
    }

    /// How many EOF packets follow a list of definitions.
    fn end_markers(&self) -> u32 {
        u32::from(!self.capabilities.contains(CapabilityFlags::CLIENT_DEPRECATE_EOF))
    }

    fn start_set(&mut self, packet: &[u8], awaited: Awaited) -> Result<Option<Event>> {
        let mut packet = ParseBuf(packet);
        // A request for a local file, which we never offer, also ends here.
        let count = packet.checked_eat_lenenc_int().and_then(|count| u16::try_from(count).ok()).filter(|n| *n > 0);
        let count = count.ok_or_else(|| malformed("no column count"))?;
        if self.caches_columns && packet.checked_eat_u8() == Some(0) {
            self.columns = self.columns_of(awaited)?.parsed.clone();
            self.phase = Phase::Rows;
            return if self.columns.len() == usize::from(count) {
                Ok(None)
            } else {
                Err(malformed("columns are missing"))
            };
        }
        self.expect_definitions((0, count.into(), self.end_markers()), awaited)
    }

    fn start_prepared(&mut self, packet: &[u8], key: u64) -> Result<Option<Event>> {
        let head: StmtPacket = ParseBuf(packet).parse(()).map_err(malformed)?;
        let (parameters, columns) = (u32::from(head.num_params()), u32::from(head.num_columns()));
        let prepared = Prepared { id: head.statement_id(), converts_text: Vec::new(), columns: Columns::default() };
        self.prepared.put(key, prepared);
        if head.warning_count() > 0 {
            self.status.traces |= Traces::WARNINGS;
        }
        let markers = |count: u32| count.min(self.end_markers());
        self.expect_definitions((parameters + markers(parameters), columns, markers(columns)), Awaited::Prepare(key))
    }

    fn expect_definitions(&mut self, left: (u32, u32, u32), awaited: Awaited) -> Result<Option<Event>> {
        let (before, columns, after) = left;
        if left != (0, 0, 0) {
            self.phase = Phase::Definitions { before, columns, after };
            return Ok(None);
        }
        let mut incoming = std::mem::take(&mut self.incoming);
        let known = self.columns_of(awaited)?;
        known.update(&mut incoming)?;
        (self.columns, self.incoming, self.phase) = (known.parsed.clone(), incoming, Phase::Rows);
        let is_prepare = matches!(awaited, Awaited::Prepare(_));
        Ok(is_prepare.then_some(Event::Done { outcome: Outcome::default(), ends_set: false }))
    }

    fn columns_of(&mut self, awaited: Awaited) -> Result<&mut Columns> {
        match awaited {
            Awaited::Own | Awaited::Text | Awaited::Statements => Ok(&mut self.text_columns),
            Awaited::Prepare(key) | Awaited::Execute(key) => {
                let prepared = self.prepared.peek_mut(&key).ok_or_else(|| malformed("rows of an unknown statement"))?;
                Ok(&mut prepared.columns)
            }
        }
    }

    fn end_result<K: OkPacketKind>(
        &mut self,
        packet: &[u8],
        awaited: Awaited,
        ends_set: bool,
    ) -> Result<Option<Event>> {
        let ok: OkPacketDeserializer<'_, K> = ParseBuf(packet).parse(self.capabilities).map_err(malformed)?;
        let ok: OkPacket<'_> = ok.into_inner();
        self.status.observe(&ok, awaited == Awaited::Own);
        self.phase = Phase::Start;
        self.reports_no_backslash_escapes = ok.status_flags().contains(StatusFlags::SERVER_STATUS_NO_BACKSLASH_ESCAPES);
        let affected_rows = if ends_set { std::mem::take(&mut self.row_count) } else { ok.affected_rows() };
        let last_insert_id = ok.last_insert_id().unwrap_or(0);
        let mut outcome = Outcome { affected_rows, last_insert_id, warnings: ok.warnings() };
        match self.outcome_so_far {
            Some(earlier) if awaited == Awaited::Statements => outcome.add(earlier),
            Some(first_set) => outcome.affected_rows = first_set.affected_rows,
            None => {}
        }
        if ends_set || awaited == Awaited::Statements {
            self.outcome_so_far = Some(outcome);
        }
        if ok.status_flags().contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS) {
            return Ok(ends_set.then_some(Event::SetEnd));
        }
        Ok(Some(Event::Done { outcome, ends_set }))
    }

    /// Whether the error comes just before the server hangs up, or from a proxy that has lost its server.
    fn is_fatal(&self, error: &Error) -> bool {
        // A `SIGNAL` can give any number, but it has a state of its own.
        let is_from_server = matches!(error.sql_state(), None | Some("08S01" | "70100" | "HY000"));
        match error.code() {
            Some(1053 | 1152 | 1153 | 1158..=1161 | 1927 | 2006 | 2013) => is_from_server,
            // A killed session and an idle timeout. MariaDB uses these numbers for ordinary errors.
            Some(3169 | 4031) => is_from_server && !self.is_mariadb,
            _ => false,
        }
    }

    fn fail(&mut self, packet: &[u8], awaited: Awaited) -> Result<Event> {
        let error = server_error(packet, ErrorKind::Server);
        self.status.raise(Wear::Doubtful);
        self.incoming = RawColumns::default();
        match error.code() {
            _ if awaited == Awaited::Own => Err(error.explain(ErrorKind::ConnectionLost, "gave up the connection")),
            Some(_) if !self.is_fatal(&error) => Ok(Event::Failed(error)),
            _ => Err(server_error(packet, ErrorKind::ConnectionLost)),
        }
    }
}

pub(super) fn server_error(packet: &[u8], kind: ErrorKind) -> Error {
    // An error that comes before the handshake has no SQLSTATE.
    let has_state = packet.get(3) == Some(&b'#');
    let format = if has_state { CapabilityFlags::CLIENT_PROTOCOL_41 } else { CapabilityFlags::empty() };
    match ParseBuf(packet).parse(format) {
        Ok(ErrPacket::Error(error)) => {
            let sql_state = error.sql_state_ref().map(|state| state.as_str().into_owned());
            Error::server(kind, error.error_code(), sql_state, &error.message_str())
        }
        _ => malformed("an unreadable error"),
    }
}
