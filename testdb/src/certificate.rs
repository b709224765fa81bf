use std::{fs, io, path::Path};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub(crate) const CA_FILE: &str = "authority.pem";

/// The X.509 version of the server's certificate.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Version {
    V1,
    V3,
}

/// Writes a new authority and its certificate for `localhost`, and returns the server's arguments for them.
pub(crate) fn issue(folder: &Path, version: Version) -> io::Result<Vec<String>> {
    let [authority, certificate, key] = generate(version).map_err(io::Error::other)?;
    [("ca", CA_FILE, authority), ("cert", "certificate.pem", certificate), ("key", "key.pem", key)]
        .into_iter()
        .map(|(option, name, pem)| {
            let path = folder.join(name);
            fs::write(&path, pem)?;
            Ok(format!("--ssl-{option}={}", path.display()))
        })
        .collect()
}

fn generate(version: Version) -> Result<[String; 3], rcgen::Error> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "may_swoole test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let mut server = CertificateParams::new(["localhost".to_owned()])?;
    server.distinguished_name.push(DnType::CommonName, "localhost");
    let key = KeyPair::generate()?;
    let certificate = server.signed_by(&key, &authority)?;
    let certificate = match version {
        Version::V1 => pem::encode(&pem::Pem::new("CERTIFICATE", as_v1(certificate.der()))),
        Version::V3 => certificate.pem(),
    };
    Ok([authority.pem(), certificate, key.serialize_pem()])
}

/// Takes out the first and the last field, which are the version and the extensions. The signature no longer fits.
fn as_v1(certificate: &[u8]) -> Vec<u8> {
    let split =
        |der: &[u8]| yasna::parse_der(der, |all| all.collect_sequence_of(|one| one.read_der())).expect("it is DER");
    let join = |parts: &[Vec<u8>]| {
        yasna::construct_der(|all| all.write_sequence(|all| parts.iter().for_each(|part| all.next().write_der(part))))
    };
    let mut parts = split(certificate);
    let fields = split(&parts[0]);
    parts[0] = join(&fields[1..fields.len() - 1]);
    join(&parts)
}
