//! The variables of a new login.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Mutex;

use super::{
    reset::{SHOW_GLOBAL, SHOW_SESSION, own_settings, variables},
    setup::ask,
};
use crate::{
    Result,
    session::{Credentials, OwnSettings, Session},
};

/// Listing the variables costs several times a login, so connections that open this close together share one list. After
/// a reset each then equals a login of that moment.
const BURST: Duration = Duration::from_millis(500);

pub(super) struct Login {
    pub all: OwnSettings,
    /// Those that differ from the global ones.
    pub own: OwnSettings,
    pub is_galera: bool,
    /// MySQL 5.7's query cache hands one client's reply to another that expects other endings, as PDO does.
    pub has_shared_query_cache: bool,
    address: usize,
    credentials: Arc<Credentials>,
    at: Instant,
}

#[derive(Default)]
pub(super) struct LastLogin(Mutex<Option<Arc<Login>>>);

impl LastLogin {
    /// The variables of `session`, which has just logged in, or `None` if the server does not list them.
    pub async fn read(&self, session: &mut Session) -> Result<Option<Arc<Login>>> {
        let (address, credentials, asked) = (session.origin.address, &session.origin.credentials, Instant::now());
        // Waiting for a list that is on its way is quicker than asking again, unless that connection hangs.
        let mut last = tokio::time::timeout(BURST, self.0.lock()).await.ok();
        let is_alike = |login: &&Arc<Login>| {
            login.address == address && login.credentials.user == credentials.user && asked < login.at + BURST
        };
        if let Some(login) = last.as_ref().and_then(|last| last.as_ref()).filter(is_alike) {
            return Ok(Some(login.clone()));
        }
        let [Ok(global), Ok(all)] = ask(&mut session.wire, [SHOW_GLOBAL, SHOW_SESSION]).await? else { return Ok(None) };
        let (global, mut all) = (variables(global), variables(all));
        let query_cache = all.get_mut("query_cache_type").filter(|mode| *mode != "OFF" && !session.wire.is_mariadb);
        let login = Arc::new(Login {
            has_shared_query_cache: query_cache.map(|mode| *mode = "OFF".into()).is_some(),
            is_galera: global.get("wsrep_on").is_some_and(|value| value == "ON"),
            own: own_settings(&global, all.clone()),
            all,
            address,
            credentials: credentials.clone(),
            at: Instant::now(),
        });
        if let Some(last) = &mut last {
            **last = Some(login.clone());
        }
        Ok(Some(login))
    }
}
