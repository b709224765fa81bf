//! TLS to the database, by rustls.

use std::{io, net::Ipv4Addr, sync::Arc};

use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{
        self, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
        client::{
            danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
            verify_server_cert_signed_by_trust_anchor, verify_server_name,
        },
        crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature},
        pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
        server::ParsedCertificate,
    },
};

use may_swoole_runtime::host::AsyncStream;

use super::socket::Transport;
use crate::url::{Target, TlsMode};

pub(crate) struct Tls {
    connector: TlsConnector,
    mode: TlsMode,
}

impl Tls {
    pub fn for_target(target: &Target) -> Result<Option<Self>, String> {
        let roots = match target.tls {
            TlsMode::Disabled => return Ok(None),
            TlsMode::PreferredIfRemote | TlsMode::Preferred | TlsMode::Required => None,
            TlsMode::VerifyCa | TlsMode::VerifyIdentity => Some(trusted_roots(target)?),
        };
        let provider = aws_lc_rs::default_provider();
        let checks_name = matches!(target.tls, TlsMode::VerifyIdentity);
        let verifier = Verifier { roots, checks_name, algorithms: provider.signature_verification_algorithms };
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        Ok(Some(Self { connector: Arc::new(config).into(), mode: target.tls }))
    }

    pub(super) fn mode(&self) -> TlsMode {
        self.mode
    }

    pub(super) async fn secure(&self, socket: AsyncStream, host: &str) -> io::Result<Box<dyn Transport>> {
        let name = match ServerName::try_from(host.to_owned()) {
            // An address is not sent, and here nothing is compared with it.
            Err(_) if self.mode < TlsMode::VerifyIdentity => Ipv4Addr::UNSPECIFIED.into(),
            name => name.map_err(io::Error::other)?,
        };
        Ok(Box::new(self.connector.connect(name, socket).await?))
    }
}

impl Transport for TlsStream<AsyncStream> {
    fn socket(&self) -> &AsyncStream {
        self.get_ref().0
    }
}

fn trusted_roots(target: &Target) -> Result<RootCertStore, String> {
    let certificates = match &target.ca_file {
        None => rustls_native_certs::load_native_certs().certs,
        Some(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|error| format!("cannot read the CA file {}: {error}", path.display()))?,
    };
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates) {
        (0, _) => Err("found no CA certificate to verify the server with: name a PEM file in `ssl-ca`".into()),
        _ => Ok(roots),
    }
}

/// MySQL's three levels: encryption alone, a trusted chain, and a trusted chain for this host name.
///
/// At the first, anyone's certificate passes, so its signature would prove nothing. It is not even parsed, because
/// rustls cannot read the X.509 v1 certificates that many servers have.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate).map_err(|error| {
                rustls::Error::General(format!("only a well-formed X.509 v3 certificate can be verified: {error}"))
            })?;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all)?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.roots.is_none() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.roots.is_none() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
