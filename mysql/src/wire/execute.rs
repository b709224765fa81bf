//! The packet that runs a prepared statement, and what a connection keeps about one.

use mysql_common::{
    constants::{
        ColumnType::{self, *},
        StmtExecuteParamFlags,
    },
    io::BufMutExt,
    proto::MySerialize,
};

use super::columns::Columns;
use crate::params::{Argument, time_as_text};

pub(super) struct Prepared {
    pub id: u32,
    /// For each parameter, whether the server has settled on a type for it that is not text. MySQL does since 8.0.22.
    pub converts_text: Vec<bool>,
    pub columns: Columns,
}

impl Prepared {
    /// Takes note of a parameter's definition, whose type is the sixth byte from its end.
    pub fn add_parameter(&mut self, definition: &[u8]) {
        let kind = definition.iter().nth_back(5).and_then(|kind| ColumnType::try_from(*kind).ok());
        self.converts_text.push(kind.is_some_and(|kind| {
            kind.is_numeric_type()
                || matches!(kind, MYSQL_TYPE_BIT | MYSQL_TYPE_DATE | MYSQL_TYPE_TIME)
                || matches!(kind, MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP)
        }));
    }

    /// Whether the server turns one of these from text into a number or a date, after which the statement must not run
    /// again. It converts before it notices that a column has changed its type, and so would store 43 for `'0043'`;
    /// and one `'1.5'` makes the parameter a decimal for good.
    pub fn converts_any(&self, arguments: &[Argument]) -> bool {
        arguments.iter().zip(&self.converts_text).any(|(argument, converts)| *converts && argument.is_numeric_text())
    }

    /// MySQL drops the fraction of a second when it writes a time parameter to a text column, and after one such
    /// run it does so for text too. Returns the arguments with text for such times, if there are any.
    pub fn with_fractions_kept(&self, arguments: &[Argument]) -> Option<Vec<Argument>> {
        let is_write = self.columns.parsed.is_empty();
        let pairs = || arguments.iter().zip(&self.converts_text);
        let as_text = |(argument, converts): (_, &bool)| (!converts).then(|| time_as_text(argument))?;
        (is_write && pairs().any(|pair| as_text(pair).is_some()))
            .then(|| pairs().map(|pair| as_text(pair).unwrap_or_else(|| pair.0.clone())).collect())
    }
}

/// Appends what follows the command's byte.
pub(super) fn write(id: u32, arguments: &[Argument], packet: &mut Vec<u8>) {
    const NO_CURSOR_AND_ONE_RUN: [u8; 5] = [0, 1, 0, 0, 0];
    const TYPES_FOLLOW: u8 = 1;
    packet.extend(id.to_le_bytes());
    packet.extend(NO_CURSOR_AND_ONE_RUN);
    if arguments.is_empty() {
        return;
    }
    let null_bits =
        |eight: &[Argument]| eight.iter().rfold(0, |bits, one| bits << 1 | u8::from(*one == Argument::Null));
    packet.extend(arguments.chunks(8).map(null_bits));
    packet.push(TYPES_FOLLOW);
    for argument in arguments {
        let flags = if let Argument::UInt(_) = argument { StmtExecuteParamFlags::UNSIGNED.bits() } else { 0 };
        packet.extend([argument.column_type() as u8, flags]);
    }
    for argument in arguments {
        match argument {
            Argument::Null => {}
            Argument::Int(number) => packet.extend(number.to_le_bytes()),
            Argument::UInt(number) => packet.extend(number.to_le_bytes()),
            Argument::Float(number) => packet.extend(number.to_le_bytes()),
            Argument::Double(number) => packet.extend(number.to_le_bytes()),
            Argument::Decimal(digits) => packet.put_lenenc_str(digits.as_bytes()),
            Argument::Bytes(bytes) => packet.put_lenenc_str(bytes),
            Argument::Temporal(_, value) => value.serialize(packet),
            Argument::List(_) => unreachable!("a statement with a list is sent as text"),
        }
    }
}

/// The most bytes that [`write()`] takes.
pub(crate) fn execute_len(arguments: &[Argument]) -> usize {
    let len = |argument: &Argument| match argument {
        Argument::Bytes(bytes) => bytes.len(),
        Argument::Decimal(digits) => digits.len(),
        Argument::Temporal(..) => 32,
        _ => 4,
    };
    arguments.iter().map(|argument| len(argument) + 12).sum::<usize>() + 12
}
