//! Stops an abandoned statement. Closing its socket is not enough: the server would run it to the end.

use may_swoole_runtime as co;

use super::{MysqlManager, setup::only_row};
use crate::{
    Error, ErrorKind, Result,
    session::{Origin, Session},
    url::Address,
};

/// Behind a load balancer, each try may land on another server.
const TRIES: usize = 8;

/// Names the server, and the client socket that has connection `id` there. The same id on another server, or on the
/// same one after a restart, gives another name.
pub(super) fn identity_query(id: u32) -> String {
    format!(
        "SELECT CAST(CONCAT_WS('/', @@hostname, @@port, @@server_id, @@datadir, \
         (SELECT CONCAT_WS('@', USER, HOST) FROM information_schema.PROCESSLIST WHERE ID = {id})) AS BINARY), \
         CONNECTION_ID()"
    )
}

impl MysqlManager {
    pub(super) fn close_and_kill(&self, session: Session) -> Result<()> {
        let Session { wire, origin: Origin { address, credentials, identity }, .. } = session;
        // Unix sockets all have one name, but there a hang-up can only come from the server, which has stopped then.
        let has_ended = wire.is_broken() && matches!(self.target.addresses[address], Address::Unix(_));
        let (id, is_running) = (wire.id, wire.is_busy() && !has_ended);
        // Closed first, so that the killer takes its place under the server's max_connections.
        drop(wire);
        let Some(identity) = identity.filter(|_| is_running) else { return Ok(()) };
        // Only the same user may kill without a privilege, and its old password may have expired.
        let credentials = self.credentials().ok().filter(|new| new.user == credentials.user).unwrap_or(credentials);
        co::wait(async {
            for _ in 0..TRIES {
                let mut killer = self.log_in(address, &credentials).await?;
                let (found, _) = only_row::<(Vec<u8>, u64)>(killer.query(&identity_query(id)).await?)?;
                if found == identity {
                    return killer.query(&format!("KILL CONNECTION {id}")).await.map(drop);
                }
                let is_same_server_without_it = identity.strip_prefix(&found[..]).is_some_and(|rest| rest[0] == b'/');
                if is_same_server_without_it {
                    return Ok(());
                }
            }
            Err(Error::new(ErrorKind::Unreachable, "did not reach the server that runs it"))
        })?
    }
}
