//! The options of a URL, under the names that phpredis, Predis, Symfony, Laravel and the providers give them.

use std::time::Duration;

use redis::ProtocolVersion;

use super::{Mode, Target};

#[derive(Clone, Copy, Debug)]
pub(super) enum Key {
    Database,
    User,
    Password,
    /// phpredis's `auth[]`: a password, or a user if another follows.
    Credential,
    Sentinel,
    SentinelUser,
    SentinelPassword,
    Cluster,
    Tls,
    Verify,
    CaFile,
    CertificateFile,
    PrivateKeyFile,
    ConnectTimeout,
    CommandTimeout,
    Protocol,
    /// It asks for what we do anyway, or tunes only another client.
    Ignored,
}

impl Key {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().replace('-', "_").as_str() {
            "db" | "database" | "dbindex" => Self::Database,
            "user" | "username" | "auth[user]" => Self::User,
            "password" | "pass" | "auth" | "auth[pass]" => Self::Password,
            "auth[]" | "auth[0]" | "auth[1]" => Self::Credential,
            "redis_sentinel" | "sentinel" => Self::Sentinel,
            "sentinel_user" | "sentinel_username" => Self::SentinelUser,
            "sentinel_password" => Self::SentinelPassword,
            "redis_cluster" | "cluster" => Self::Cluster,
            "ssl" | "tls" => Self::Tls,
            "verify_peer" | "ssl[verify_peer]" | "stream[verify_peer]" | "ssl_cert_reqs" => Self::Verify,
            "cafile" | "ssl[cafile]" | "stream[cafile]" | "ssl_ca" | "ssl_ca_certs" | "cacert" => Self::CaFile,
            "local_cert" | "ssl[local_cert]" | "stream[local_cert]" | "ssl_cert" | "ssl_certfile" => {
                Self::CertificateFile
            }
            "local_pk" | "ssl[local_pk]" | "stream[local_pk]" | "ssl_key" | "ssl_keyfile" => Self::PrivateKeyFile,
            "timeout" | "connect_timeout" => Self::ConnectTimeout,
            "read_timeout" | "read_write_timeout" => Self::CommandTimeout,
            "protocol" => Self::Protocol,
            "persistent" | "persistent_id" | "lazy" | "retry_interval" | "tcp_keepalive" | "weight" | "family" => {
                Self::Ignored
            }
            _ => return None,
        })
    }

    pub fn unknown(name: &str) -> String {
        match name {
            "prefix" => "the option `prefix` is not supported; put the prefix into the keys".into(),
            _ => {
                "an option is not supported, and is not named here as it may be part of the password; the options are \
                db, user, password, sentinel, sentinel_user, sentinel_password, cluster, ssl, verify_peer, cafile, \
                local_cert, local_pk, timeout, read_timeout and protocol"
                    .into()
            }
        }
    }

    pub fn apply(self, value: &str, target: &mut Target) -> Result<(), String> {
        let Target { login, sentinel_login, tls, mode, .. } = target;
        match self {
            // An unset variable leaves these empty.
            Self::Database
            | Self::User
            | Self::Password
            | Self::Credential
            | Self::SentinelUser
            | Self::SentinelPassword
                if value.is_empty() => {}
            Self::Database => {
                let database: u32 =
                    value.parse().map_err(|_| "the database must be a number, as in `redis://host/0`")?;
                *login = login.clone().set_db(database.into());
            }
            Self::User => *login = login.clone().set_username(value),
            Self::Password => *login = login.clone().set_password(value),
            Self::Credential => {
                if let Some(user) = login.password() {
                    *login = login.clone().set_username(user);
                }
                *login = login.clone().set_password(value);
            }
            Self::SentinelUser => *sentinel_login = sentinel_login.clone().set_username(value),
            Self::SentinelPassword => *sentinel_login = sentinel_login.clone().set_password(value),
            Self::Sentinel => *mode = Mode::Sentinel(value.into()),
            Self::Cluster if switch("cluster", value)? => *mode = Mode::Cluster,
            Self::Tls if switch("ssl", value)? => _ = tls.get_or_insert_default(),
            Self::Tls if tls.is_some() => return Err("the URL turns TLS both on and off".into()),
            Self::Verify if switch("verify_peer", value)? => tls.get_or_insert_default().skips_verification = false,
            Self::Verify => tls.iter_mut().for_each(|tls| tls.skips_verification = true),
            Self::CaFile => tls.get_or_insert_default().ca_file = Some(value.into()),
            Self::CertificateFile => tls.get_or_insert_default().certificate_file = Some(value.into()),
            Self::PrivateKeyFile => tls.get_or_insert_default().key_file = Some(value.into()),
            Self::ConnectTimeout => target.connect_timeout = seconds(value)?,
            Self::CommandTimeout => target.command_timeout = seconds(value)?,
            Self::Protocol => {
                *login = login.clone().set_protocol(match value {
                    "2" | "resp2" => ProtocolVersion::RESP2,
                    "3" | "resp3" => ProtocolVersion::RESP3,
                    _ => return Err("the option `protocol` must be 2 or 3".into()),
                });
            }
            Self::Cluster | Self::Tls | Self::Ignored => {}
        }
        Ok(())
    }
}

fn switch(name: &str, value: &str) -> Result<bool, String> {
    match value.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" | "required" | "cert_required" => Ok(true),
        "0" | "false" | "no" | "off" | "none" | "cert_none" => Ok(false),
        _ => Err(format!("the option `{name}` must be true or false")),
    }
}

/// As in phpredis, 0 is the default and -1 is no limit.
fn seconds(value: &str) -> Result<Option<Duration>, String> {
    match value.parse::<f64>() {
        Ok(0.0) => Ok(None),
        Ok(seconds) if !seconds.is_nan() => Ok(Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))),
        _ => Err("a timeout must be a number of seconds".into()),
    }
}
