use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// What a [`Relay`](super::Relay) does with a command that arrives before the previous one is answered.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Pipelining {
    /// Passes it on.
    #[default]
    Allowed,
    /// Discards it silently, so only the first command of each write is forwarded.
    FirstCommandOnly,
    /// Closes the connection.
    CloseOnSecondCommand,
}

const HEADER: usize = 4;
/// `COM_QUIT`, `COM_STMT_SEND_LONG_DATA` and `COM_STMT_CLOSE`, behind which any client may send more.
const NEVER_ANSWERED: [u8; 3] = [0x01, 0x18, 0x19];

/// Splits a client's bytes into MySQL packets, to find its commands.
#[derive(Default)]
pub(super) struct CommandFilter {
    partial: Vec<u8>,
    discarding: bool,
}

impl CommandFilter {
    /// The bytes to forward, or `None` to close the connection.
    pub(super) fn pass(&mut self, bytes: &[u8], mode: Pipelining, unanswered: &AtomicBool) -> Option<Vec<u8>> {
        self.partial.extend_from_slice(bytes);
        let mut passed = Vec::new();
        let mut rest = &self.partial[..];
        while let &[a, b, c, sequence, ..] = rest
            && let Some((packet, after)) = rest.split_at_checked(HEADER + u32::from_le_bytes([a, b, c, 0]) as usize)
        {
            if let (0, Some(command)) = (sequence, packet.get(HEADER)) {
                self.discarding = unanswered.fetch_or(!NEVER_ANSWERED.contains(command), SeqCst);
            }
            match (self.discarding, mode) {
                (true, Pipelining::CloseOnSecondCommand) => return None,
                (true, _) => {}
                (false, _) => passed.extend_from_slice(packet),
            }
            rest = after;
        }
        self.partial.drain(..self.partial.len() - rest.len());
        Some(passed)
    }
}
