//! Stops an abandoned statement. Closing its socket is not enough: the server would run it to the end.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use may_swoole_runtime as co;
use tokio::sync::Mutex;

use super::{MysqlManager, setup::only_row};
use crate::{
    Error, ErrorKind, Result,
    session::{Credentials, Origin, OwnSettings, Session},
    url::Address,
    wire::Connection,
};

/// Behind a load balancer, each try may land on another server.
const TRIES: usize = 8;
/// The pause before the next login at a full server.
const PAUSE: Duration = Duration::from_millis(20);
/// The server, or the account, has too many connections.
const FULL: [u16; 3] = [1040, 1203, 1226];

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

    pub fn close(&self) {
        self.is_wanted.store(false, Relaxed);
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
        if !self.spare.is_wanted.load(Relaxed) || origin.identity.is_none() {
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
                Err(error) if error.code().is_some_and(|code| FULL.contains(&code)) => {
                    self.spare.is_wanted.store(true, Relaxed);
                    tokio::time::sleep(PAUSE).await;
                    continue;
                }
                result => result?,
            };
            if try_kill(&mut killer, id, identity).await? {
                if self.spare.is_wanted.load(Relaxed) {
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
