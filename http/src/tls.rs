//! Server-side TLS, by rustls.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::settings::Settings;
use crate::{Error, Result, Server};

pub(crate) struct Files {
    certificate: PathBuf,
    key: PathBuf,
}

/// # TLS
impl Server {
    /// Serves HTTPS alone, with a certificate chain and its private key from PEM files that are read at the start.
    #[doc(alias = "ssl_cert_file", alias = "ssl_key_file")]
    pub fn tls(mut self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.settings.tls = Some(Files { certificate: certificate.into(), key: key.into() });
        self
    }
}

pub(crate) fn acceptor(settings: &Settings) -> Result<Option<TlsAcceptor>> {
    let Some(files) = &settings.tls else { return Ok(None) };
    let unreadable = |what: &str, path: &Path, error: pem::Error| {
        Error::start(format_args!("cannot read a TLS {what} from {}: {error}", path.display()))
    };
    let chain = CertificateDer::pem_file_iter(&files.certificate)
        .and_then(Iterator::collect::<std::result::Result<Vec<_>, _>>)
        .and_then(|chain| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) })
        .map_err(|error| unreadable("certificate", &files.certificate, error))?;
    let key = PrivateKeyDer::from_pem_file(&files.key).map_err(|error| unreadable("key", &files.key, error))?;
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| Error::start(format_args!("cannot use the TLS certificate with its key: {error}")))?;
    #[cfg(feature = "http2")]
    if settings.http2 {
        config.alpn_protocols.push(b"h2".into());
    }
    config.alpn_protocols.extend([b"http/1.1".into(), b"http/1.0".into()]);
    Ok(Some(Arc::new(config).into()))
}
