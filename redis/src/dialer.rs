//! Opens a link to a given address, and says why it could not.

use std::time::Duration;

use redis::{ErrorKind, RedisConnectionInfo, RedisError, RedisResult, Value, cmd};

use crate::{
    error::{ErrorExt, Failure},
    link::{Link, Sharing},
    transport::{self, Tls},
    url::Address,
};

pub(crate) struct Dialer {
    pub tls: Option<Tls>,
    pub timeout: Duration,
}

impl Dialer {
    pub async fn link(
        &self,
        address: &Address,
        login: &RedisConnectionInfo,
        sharing: Sharing,
        end: impl Future<Output = ()> + Send + 'static,
    ) -> RedisResult<Link> {
        self.within_timeout(address, async {
            let opened = transport::connect(address, self.tls.as_ref()).await?;
            let link = Link::open(address.clone(), opened, login, sharing, end).await?;
            // This finds a missing password, a full server and one that is still loading its data.
            match link.query::<Value>(&cmd("PING")).await {
                Err(error) if error.code() != Some("NOPERM") => Err(error),
                _ => Ok(link),
            }
        })
        .await
    }

    /// Runs one step of connecting, and explains its failure.
    pub async fn within_timeout<T>(
        &self,
        address: &Address,
        step: impl Future<Output = RedisResult<T>>,
    ) -> RedisResult<T> {
        match tokio::time::timeout(self.timeout, step).await {
            Ok(result) => result.map_err(|error| explain(address, error)),
            Err(_) => {
                Err(Failure::Unreachable
                    .timeout(format_args!("no answer from Redis at {address} in {:?}", self.timeout)))
            }
        }
    }
}

fn explain(address: &Address, error: RedisError) -> RedisError {
    match error.kind() {
        _ if error.failure().is_some() => error,
        ErrorKind::Io | ErrorKind::Parse => {
            Failure::Unreachable.caused_by(format_args!("cannot connect to Redis at {address}"), error)
        }
        _ if matches!(error.code(), Some("LOADING" | "BUSY" | "MASTERDOWN")) => {
            Failure::Unreachable.caused_by(format_args!("Redis at {address} is not ready"), error)
        }
        _ => Failure::Refused.caused_by(format_args!("Redis at {address} refused the connection"), error),
    }
}
