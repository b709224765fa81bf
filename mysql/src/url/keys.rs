//! The names of options: ours, and those that other drivers and frameworks write.

use std::{collections::HashMap, sync::LazyLock};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Host,
    Port,
    Database,
    User,
    Password,
    Socket,
    Charset,
    Collation,
    TimeZone,
    Ssl,
    SslMode,
    SslCa,
    SslAccept,
    UseSsl,
    RequireSsl,
    VerifyCa,
    VerifyIdentity,
    TrustCertificate,
    TlsVersions,
    MaxSize,
    AcquireSeconds,
    ConnectSeconds,
    ConnectMillis,
    /// Go's limit on connecting. Drivers disagree on what a number without a unit means.
    Timeout,
    QuerySeconds,
    QueryMillis,
    Emulate,
    /// Tunes another driver's inner workings or its conversions, or asks for what the pool does anyway.
    Ignored,
    /// A switch for something that the pool never does.
    MustBeOff(&'static str),
    /// A switch for something that the pool always does.
    MustBeOn(&'static str),
}

/// The first name of each key is the one that errors use. Of two that differ in spelling alone, the later is found.
const NAMES: &[(Key, &[&str])] = &[
    (Key::Host, &["host"]),
    (Key::Port, &["port"]),
    (Key::Database, &["dbname", "database"]),
    (Key::User, &["user", "username"]),
    (Key::Password, &["password"]),
    (Key::Socket, &["socket", "unix_socket", "socketPath", "localSocket"]),
    (Key::Charset, &["charset", "encoding", "characterEncoding"]),
    (Key::Collation, &["collation", "connectionCollation"]),
    (Key::TimeZone, &["timezone"]),
    (Key::Ssl, &["ssl", "tls"]),
    (Key::SslMode, &["ssl-mode"]),
    (Key::SslCa, &["ssl-ca", "sslrootcert", "serverSslCert"]),
    (Key::SslAccept, &["sslaccept"]),
    (Key::UseSsl, &["useSSL"]),
    (Key::RequireSsl, &["requireSSL"]),
    (Key::VerifyCa, &["verifyServerCertificate", "ssl_verify_cert", "verify_ca"]),
    (Key::VerifyIdentity, &["ssl_verify_identity", "ssl_verify_server_cert", "verify_identity"]),
    (Key::TrustCertificate, &["trustServerCertificate"]),
    (Key::TlsVersions, &["tlsVersions", "enabledTLSProtocols", "enabledSslProtocolSuites"]),
    (Key::MaxSize, &["connection_limit", "pool", "maxPoolSize"]),
    (Key::AcquireSeconds, &["pool_timeout", "checkout_timeout"]),
    (Key::ConnectSeconds, &["connect_timeout"]),
    (Key::ConnectMillis, &["connectTimeout"]),
    (Key::Timeout, &["timeout"]),
    (Key::QuerySeconds, &["socket_timeout", "read_timeout"]),
    (Key::QueryMillis, &["socketTimeout"]),
    (Key::Emulate, &["emulate_prepares", "interpolateParams"]),
    (
        Key::Ignored,
        &[
            "serverVersion",
            "reconnect",
            "autoReconnect",
            "waitForConnections",
            "writeTimeout",
            "tcpKeepAlive",
            "enableKeepAlive",
            "prefer_socket",
            "useUnicode",
            "parseTime",
            "loc",
            "serverTimezone",
            "connectionTimeZone",
            "useLegacyDatetimeCode",
            "useJDBCCompliantTimezoneShift",
            "zeroDateTimeBehavior",
            "tinyInt1isBit",
            "dateStrings",
            "supportBigNumbers",
            "bigNumberStrings",
            "namedPlaceholders",
            "useServerPrepStmts",
            "cachePrepStmts",
            "prepStmtCacheSize",
            "prepStmtCacheSqlLimit",
            "rewriteBatchedStatements",
            "permitMysqlScheme",
        ],
    ),
    (Key::MustBeOff("compression"), &["compress", "useCompression"]),
    (Key::MustBeOff("several statements in one call"), &["allowMultiQueries", "multiStatements", "multipleStatements"]),
    (Key::MustBeOff("LOAD DATA LOCAL"), &["local_infile", "allowLoadLocalInfile", "allowAllFiles"]),
    (Key::MustBeOff("creating the database"), &["createDatabaseIfNotExist"]),
    (Key::MustBeOff("counting matched rows as affected"), &["clientFoundRows"]),
    (Key::MustBeOn("autocommit"), &["autocommit"]),
    (Key::MustBeOn("logging in with mysql_native_password"), &["allowNativePasswords"]),
    (Key::MustBeOn("asking the server for its RSA key"), &["allowPublicKeyRetrieval"]),
];

impl Key {
    pub fn named(name: &str) -> Option<Key> {
        static BY_PLAIN_NAME: LazyLock<HashMap<String, Key>> = LazyLock::new(|| {
            NAMES.iter().flat_map(|(key, names)| names.iter().map(|name| (plain(name), *key))).collect()
        });
        // Prisma's name for the CA. With a dash or an underscore it is a client's certificate.
        if name == "sslcert" {
            return Some(Key::SslCa);
        }
        // Only the spelling tells `connect_timeout` in seconds from `connectTimeout` in milliseconds.
        Some(match (*BY_PLAIN_NAME.get(&plain(name))?, name.contains(['_', '-'])) {
            (Key::ConnectMillis, true) => Key::ConnectSeconds,
            (Key::QueryMillis, true) => Key::QuerySeconds,
            (key, _) => key,
        })
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(key, _)| *key == self).map_or("", |(_, names)| names[0])
    }

    pub fn is_about_tls(self) -> bool {
        (Key::Ssl..=Key::TlsVersions).contains(&self)
    }
}

/// Makes `ssl-mode`, `ssl_mode` and `sslMode` the same.
pub(super) fn plain(word: &str) -> String {
    word.replace(['-', '_'], "").to_ascii_lowercase()
}
