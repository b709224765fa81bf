//! Shared reads: those that wait at the same moment go out on one connection in one write.
//!
//! Each is still its own statement. A read that meets anything unusual on this path (no free connection, an error, a
//! warning, a stall ahead of it) is declined, and its caller runs it alone. That is safe because it has no effects,
//! and it leaves timeouts, retries and diagnosis to the one ordinary path.

mod batch;
mod lane;

use std::{
    panic::Location,
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use lane::Lanes;
use tokio::sync::oneshot;

use crate::{
    Result,
    manager::MysqlManager,
    session::{Abilities, Session},
    statement::{Request, Statement},
    wire::Reply,
};

/// A read is fast if it is answered within this time beyond the network's own. It is measured by whether a timer
/// fires first, not by the clock, so that the delays of a busy event loop are not held against the read.
const FAST: Duration = Duration::from_millis(2);
const SMALL_REPLY: usize = 32 << 10;
/// A shared read that grows beyond this is stopped, and its caller runs it alone.
const LARGEST_REPLY: usize = 1 << 20;
const SMALL_REQUEST: usize = 4 << 10;

struct Read {
    request: Arc<Request>,
    asked: Instant,
    line: &'static Location<'static>,
    /// Dropping it declines the read.
    answer: Option<oneshot::Sender<Result<Reply>>>,
}

fn fast_limit(manager: &MysqlManager) -> Duration {
    manager.round_trip() * 3 / 2 + FAST
}

/// Whether nobody could tell from this reply, or from what it left behind, that its connection was shared.
fn leaves_no_trace(reply: &Reply, session: &Session) -> bool {
    reply.outcome.warnings == 0 && session.abilities.contains(Abilities::TRACKS) && !session.wire.status().has_state()
}

/// Reads the reply to a read that runs alone, and notes whether it could be shared next time.
pub(crate) async fn read_and_rate(
    manager: &MysqlManager,
    session: &mut Session,
    statement: &Statement,
    read: impl AsyncFnOnce(&mut Session) -> Result<Reply>,
) -> Result<Reply> {
    let (started, limit) = (Instant::now(), fast_limit(manager));
    let (result, is_fast) = {
        let mut reply = std::pin::pin!(read(session));
        // Most statements pass by the clock. A timer costs a system call, so it is for those that did not.
        if statement.is_untried() {
            (reply.await, started.elapsed() <= limit)
        } else {
            match tokio::time::timeout(limit, &mut reply).await {
                Ok(result) => (result, true),
                Err(_) => (reply.await, false),
            }
        }
    };
    match &result {
        Ok(reply) if is_fast && reply.bytes <= SMALL_REPLY && leaves_no_trace(reply, session) => statement.note_fit(),
        _ => statement.note_unfit(),
    }
    result
}
