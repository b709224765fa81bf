//! Stops an abandoned statement. Closing its socket is not enough: the server would run it to the end.

use std::{
    panic::Location,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use may_swoole_runtime as co;
use tokio::sync::Mutex;

use super::{MysqlManager, Server, setup::only_row};
use crate::{
    Error, ErrorKind, Result,
    session::{Credentials, Origin, OwnSettings, Session},
    url::Address,
    wire::{Connection, Traces},
};

/// Behind a load balancer, each try may land on another server.
const TRIES: usize = 8;
/// The pause before the next login at a full server.
const PAUSE: Duration = Duration::from_millis(20);

/// Whether the server, or the account, has too many connections.
fn is_full(error: &Error) -> bool {
    matches!(error.code(), Some(1040 | 1203 | 1226))
}

/// Opens `size` connections by `fill`. If the spare connection is all that keeps them from fitting, it has to go.
pub(crate) fn fill_past_spare(server: &Server, size: usize, fill: fn(&Server) -> Result<()>) -> Result<()> {
    let (result, spare) = (fill(server), &server.manager().spare);
    if !(result.as_ref().is_err_and(is_full) && spare.is_needed()) {
        return result;
    }
    // Other connects may still be under way, and they decide how many places are missing.
    let deadline = co::host::later(Instant::now(), server.settings().connect_timeout);
    while server.is_connecting() && Instant::now() < deadline {
        co::sleep(PAUSE)?;
    }
    if server.stats().size + 1 != size {
        return result;
    }
    spare.give_up();
    // The server takes a moment to free the place.
    for _ in 0..TRIES {
        co::sleep(PAUSE)?;
        match fill(server) {
            Err(error) if is_full(&error) => {}
            result => return result,
        }
    }
    result
}

/// Names the server, and the client socket that has connection `id` there. The same id on another server, or on the
/// same one after a restart, gives another name.
pub(super) fn identity_query(id: u32) -> String {
    format!(
        "SELECT CAST(CONCAT_WS('/', @@hostname, @@port, @@server_id, @@datadir, \
         (SELECT CONCAT_WS('@', USER, HOST) FROM information_schema.PROCESSLIST WHERE ID = {id})) AS BINARY), \
         CONNECTION_ID()"
    )
}

/// A connection that is kept for kills while the server is crowded. An abandoned statement keeps its place on the
/// server until it is stopped, so there may be no room for a login by then.
#[derive(Default)]
pub(crate) struct Spare {
    is_wanted: AtomicBool,
    is_given_up: AtomicBool,
    /// With the index of its address.
    connection: Mutex<Option<(usize, Connection)>>,
}

impl Spare {
    /// The server is crowded if it could not take as many connections again as the pool may have.
    pub(super) fn note_room(&self, variables: &OwnSettings, status: OwnSettings, max_size: usize) {
        let number =
            |all: &OwnSettings, name| all.get(name).and_then(|text| text.parse::<usize>().ok()).filter(|n| *n > 0);
        let needed = number(&status, "Threads_connected").unwrap_or(0) + max_size;
        let limits = ["max_connections", "max_user_connections"].map(|name| number(variables, name));
        self.is_wanted.store(limits.into_iter().flatten().any(|limit| needed >= limit), Relaxed);
    }

    fn is_needed(&self) -> bool {
        self.is_wanted.load(Relaxed) && !self.is_given_up.load(Relaxed)
    }

    /// Closes it for good.
    pub fn give_up(&self) {
        self.is_given_up.store(true, Relaxed);
        if let Ok(mut spare) = self.connection.try_lock() {
            *spare = None;
        }
    }
}

impl MysqlManager {
    /// Opens, checks or closes the spare connection, to the server that `origin` leads to.
    pub(super) async fn keep_spare(&self, origin: &Origin) {
        let Ok(mut spare) = self.spare.connection.try_lock() else { return };
        let kept = spare.take().filter(|(address, _)| *address == origin.address);
        if !self.spare.is_needed() || origin.identity.is_none() {
            return;
        }
        if let Some((address, mut wire)) = kept
            && wire.ping().await.is_ok()
        {
            *spare = Some((address, wire));
        } else {
            *spare = self.log_in(origin.address, &origin.credentials).await.ok().map(|wire| (origin.address, wire));
        }
    }

    pub(super) fn close_and_kill(&self, session: Session) -> Result<()> {
        let Session { wire, origin: Origin { address, credentials, identity }, .. } = session;
        // Unix sockets all have one name, but there a hang-up can only come from the server, which has stopped then.
        let has_ended = wire.is_broken() && matches!(self.target.addresses[address], Address::Unix(_));
        let (id, is_running) = (wire.id, wire.is_busy() && !has_ended);
        drop(wire);
        let Some(identity) = identity.filter(|_| is_running) else { return Ok(()) };
        // Only the same user may kill without a privilege, and its old password may have expired.
        let credentials = self.credentials().ok().filter(|new| new.user == credentials.user).unwrap_or(credentials);
        co::wait(self.kill(address, &credentials, id, &identity))?
    }

    async fn kill(&self, address: usize, credentials: &Credentials, id: u32, identity: &[u8]) -> Result<()> {
        let mut tries = 0;
        while tries < TRIES {
            let mut spare = self.spare.connection.lock().await;
            // It is out of its place meanwhile, so that a timeout leaves none with a reply due.
            if let Some((_, mut killer)) = spare.take_if(|(other, _)| *other == address)
                && let Ok(true) = try_kill(&mut killer, id, identity).await
            {
                *spare = Some((address, killer));
                return Ok(());
            }
            drop(spare);
            let mut killer = match self.log_in(address, credentials).await {
                Err(error) if is_full(&error) => {
                    self.spare.is_wanted.store(true, Relaxed);
                    if let Some(mut idle) =
                        self.server.upgrade().and_then(|server| server.try_lease_now(Location::caller()))
                    {
                        idle.wire.status_mut().traces |= Traces::FOUND_ROWS;
                        if let Ok(true) = try_kill(&mut idle.wire, id, identity).await {
                            return Ok(());
                        }
                    }
                    tokio::time::sleep(PAUSE).await;
                    continue;
                }
                result => result?,
            };
            if try_kill(&mut killer, id, identity).await? {
                if self.spare.is_needed() {
                    self.spare.connection.lock().await.get_or_insert((address, killer));
                }
                return Ok(());
            }
            tries += 1;
        }
        Err(Error::new(ErrorKind::Unreachable, "did not reach the server that runs it"))
    }
}

/// Returns whether `killer` leads to the right server, where the statement has then been stopped.
async fn try_kill(killer: &mut Connection, id: u32, identity: &[u8]) -> Result<bool> {
    const NO_SUCH_CONNECTION: u16 = 1094;
    let (found, _) = only_row::<(Vec<u8>, u64)>(killer.query(&identity_query(id)).await?)?;
    if found != identity {
        // The same server without that connection gives the start of its name.
        return Ok(identity.strip_prefix(&found[..]).is_some_and(|rest| rest[0] == b'/'));
    }
    match killer.query(&format!("KILL CONNECTION {id}")).await {
        Err(error) if error.code() != Some(NO_SUCH_CONNECTION) => Err(error),
        _ => Ok(true),
    }
}
