use std::{fs, io, path::Path};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub(crate) const CA_FILE: &str = "authority.pem";

/// Writes a new authority and its certificate for `localhost`, and returns the server's arguments for them.
pub(crate) fn issue(folder: &Path) -> io::Result<Vec<String>> {
    let [authority, certificate, key] = generate().map_err(io::Error::other)?;
    [("ca", CA_FILE, authority), ("cert", "certificate.pem", certificate), ("key", "key.pem", key)]
        .into_iter()
        .map(|(option, name, pem)| {
            let path = folder.join(name);
            fs::write(&path, pem)?;
            Ok(format!("--ssl-{option}={}", path.display()))
        })
        .collect()
}

fn generate() -> Result<[String; 3], rcgen::Error> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "may_swoole test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let mut server = CertificateParams::new(["localhost".to_owned()])?;
    server.distinguished_name.push(DnType::CommonName, "localhost");
    let key = KeyPair::generate()?;
    Ok([authority.pem(), server.signed_by(&key, &authority)?.pem(), key.serialize_pem()])
}
