//! TLS to Redis, by rustls.

use std::{io, path::Path, sync::Arc};

use tokio::net::TcpStream;
use tokio_rustls::{
    TlsConnector,
    rustls::{
        self, ClientConfig, DigitallySignedStruct, InconsistentKeys, RootCertStore, SignatureScheme,
        client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        crypto::{WebPkiSupportedAlgorithms, aws_lc_rs},
        pki_types::{
            CertificateDer, PrivateKeyDer, ServerName, UnixTime,
            pem::{self, PemObject},
        },
        sign::{CertifiedKey, SingleCertAndKey},
    },
};

use super::Stream;
use crate::url::TlsOptions;

pub(crate) struct Tls(TlsConnector);

impl Tls {
    pub fn new(options: &TlsOptions) -> Result<Self, String> {
        let provider = aws_lc_rs::default_provider();
        let any_certificate = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        let builder = if options.skips_verification {
            builder.dangerous().with_custom_certificate_verifier(any_certificate)
        } else {
            builder.with_root_certificates(trusted_roots(options.ca_file.as_deref())?)
        };
        let config = match (&options.certificate_file, &options.key_file) {
            (None, None) => builder.with_no_client_auth(),
            (None, Some(_)) => return Err("`local_pk` needs `local_cert`".into()),
            // As in PHP, one file may hold both.
            (Some(certificate), key) => {
                let identity = identity(certificate, key.as_ref().unwrap_or(certificate))?;
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
        };
        Ok(Self(Arc::new(config).into()))
    }

    pub(super) async fn secure(&self, stream: TcpStream, host: &str) -> io::Result<Stream> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(self.0.connect(name, stream).await?))
    }
}

fn identity(certificate_file: &Path, key_file: &Path) -> Result<CertifiedKey, String> {
    let chain = certificates(certificate_file)?;
    let (certificate_name, key_name) = (certificate_file.display(), key_file.display());
    let key = PrivateKeyDer::from_pem_file(key_file).map_err(|error| match error {
        pem::Error::NoItemsFound => format!("{key_name} has no unencrypted private key: name one in `local_pk`"),
        error => unreadable(key_file, error),
    })?;
    let key = aws_lc_rs::sign::any_supported_type(&key).map_err(|error| unreadable(key_file, error))?;
    let identity = CertifiedKey::new(chain, key);
    match identity.keys_match() {
        Err(rustls::Error::NoCertificatesPresented) => Err(format!("{certificate_name} has no certificate")),
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            Err(format!("the key in {key_name} is not that of the certificate in {certificate_name}"))
        }
        // The server judges the rest. It takes the X.509 v1 certificates of `openssl x509 -req`, which rustls cannot read.
        _ => Ok(identity),
    }
}

fn unreadable(path: &Path, error: impl std::error::Error) -> String {
    format!("cannot read {}: {error}", path.display())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|error| unreadable(path, error))
}

fn trusted_roots(ca_file: Option<&Path>) -> Result<RootCertStore, String> {
    let found = ca_file.map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)?;
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(found) {
        (0, _) => Err("found no CA certificate to verify the server with: name a PEM file in `cafile`".into()),
        _ => Ok(roots),
    }
}

/// For `verify_peer=0`, which providers with self-signed certificates ask for. Anyone's certificate passes, so its
/// signature would prove nothing, and rustls could not check that of an X.509 v1 certificate.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
