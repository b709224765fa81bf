//! The many ways in which URLs ask for TLS.

use super::{
    keys::{Key, plain},
    options::Options,
};

/// From the weakest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TlsMode {
    Disabled,
    /// As `Preferred`, but not to this machine.
    PreferredIfRemote,
    /// Encrypt if the server can, and accept any certificate.
    Preferred,
    /// Encrypt, but accept any certificate.
    Required,
    /// Check the certificate's chain, but not its name.
    VerifyCa,
    /// Check the certificate's chain and name.
    VerifyIdentity,
}

/// What one option says. Several of them must not contradict each other.
#[derive(Clone, Copy, PartialEq)]
enum Wish {
    /// With verification, unless another option says how much.
    On,
    Unverified,
    AtLeast(TlsMode),
    Exactly(TlsMode),
}

impl Options {
    pub(super) fn tls(&self) -> Result<TlsMode, String> {
        use TlsMode::*;
        let (wishes, has_ca) = (self.tls_wishes()?, self.get(Key::SslCa).is_some());
        let is_on = has_ca || wishes.contains(&Wish::On);
        let verifies = !wishes.contains(&Wish::Unverified);
        let named = || wishes.iter().filter_map(|wish| if let Wish::Exactly(mode) = wish { Some(*mode) } else { None });
        let least = wishes.iter().filter_map(|wish| if let Wish::AtLeast(mode) = wish { Some(*mode) } else { None });
        let mode = match named().max() {
            Some(Preferred | Required) if has_ca && verifies => VerifyCa,
            Some(Preferred) | None if is_on && !verifies => Required,
            Some(Preferred) | None if is_on => VerifyIdentity,
            mode => mode.unwrap_or(PreferredIfRemote),
        };
        let mode = least.fold(mode, TlsMode::max);
        if named().any(|mode| mode == Disabled) && (is_on || mode != Disabled) {
            return Err("the options disagree on whether to use TLS".into());
        }
        Ok(mode)
    }

    fn tls_wishes(&self) -> Result<Vec<Wish>, String> {
        use {TlsMode::*, Wish::*};
        let mut wishes = Vec::new();
        for (key, value) in self.iter() {
            let word = plain(value);
            wishes.extend_from_slice(match (key, word.as_str()) {
                (Key::SslMode, "disabled" | "disable" | "none") => &[Exactly(Disabled)],
                (Key::SslMode | Key::Ssl, "preferred" | "prefer") => &[Exactly(Preferred)],
                (Key::SslMode, "required" | "require" | "trust") => &[Exactly(Required)],
                (Key::SslMode, "verifyca") => &[Exactly(VerifyCa)],
                (Key::SslMode, "verifyidentity" | "verifyfull") => &[Exactly(VerifyIdentity)],
                (Key::SslMode, _) => {
                    return Err("`ssl-mode` must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY".into());
                }
                (Key::SslAccept, "strict") => &[AtLeast(VerifyIdentity)],
                (Key::SslAccept, "acceptinvalidcerts") | (Key::Ssl, "skipverify") => &[On, Unverified],
                (Key::SslAccept, _) => return Err("`sslaccept` must be `strict` or `accept_invalid_certs`".into()),
                (Key::Ssl, _) if value.starts_with('{') => node_object(value)?,
                (Key::TlsVersions, _) if word.contains("1.2") => &[],
                (Key::TlsVersions, _) => return Err("the TLS versions are 1.2 and 1.3, and cannot be chosen".into()),
                (Key::Ssl | Key::UseSsl, _) if !self.switch(key)? => &[Exactly(Disabled)],
                (Key::Ssl, _) => &[On],
                // MariaDB's Java driver verifies by default, and MySQL's does not.
                (Key::UseSsl, _) if self.is_for_mariadb => &[On],
                (Key::UseSsl | Key::RequireSsl, _) if self.switch(key)? => &[AtLeast(Required)],
                (Key::VerifyCa, _) if self.switch(key)? => &[AtLeast(VerifyCa)],
                (Key::VerifyIdentity, _) if self.switch(key)? => &[AtLeast(VerifyIdentity)],
                (Key::VerifyCa, _) => &[Unverified],
                (Key::TrustCertificate, _) if self.switch(key)? => &[Unverified],
                _ => &[],
            });
        }
        Ok(wishes)
    }
}

/// `ssl={"rejectUnauthorized":true}`, as Node's drivers take it.
fn node_object(json: &str) -> Result<&'static [Wish], &'static str> {
    const PROBLEM: &str = "`ssl={..}` must be JSON with no more than `rejectUnauthorized` and a `minVersion` of \
        `TLSv1.2`; name a CA file in `ssl-ca`";
    let mut wishes: &[Wish] = &[Wish::On];
    for (name, value) in serde_json::from_str::<serde_json::Map<_, _>>(json).map_err(|_| PROBLEM)? {
        wishes = match (name.as_str(), value.as_bool()) {
            ("rejectUnauthorized", Some(true)) => &[Wish::AtLeast(TlsMode::VerifyIdentity)],
            ("rejectUnauthorized", Some(false)) => &[Wish::On, Wish::Unverified],
            ("minVersion", _) if value == "TLSv1.2" => wishes,
            _ => return Err(PROBLEM),
        };
    }
    Ok(wishes)
}
