//! Server-side TLS, by rustls.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_rustls::server::TlsStream;

use crate::{Error, Result, ServerHandle};

pub(crate) struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// A port's certificate and key.
#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl Tls {
    pub(crate) fn load(files: &Files, alpn_protocols: Vec<Vec<u8>>) -> Result<Self> {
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
        config.alpn_protocols = alpn_protocols;
        Ok(Self(Arc::new(config).into()))
    }

    /// Does the handshake. `None` if it fails, takes longer than `limit`, or the server stops first.
    pub async fn accept<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
        limit: Duration,
        server: &ServerHandle,
    ) -> Option<TlsStream<S>> {
        tokio::select! {
            handshake = tokio::time::timeout(limit, self.0.accept(stream)) => handshake.ok()?.ok(),
            () = server.closing() => None,
        }
    }
}
