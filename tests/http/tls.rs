use std::process::Command;
use std::sync::Arc;

use may_swoole::co;
use may_swoole::http::Server;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use crate::support::*;

struct Identity(TempDir);

impl Identity {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
                         -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        let made = Command::new("openssl").args(arguments.split(' ')).current_dir(&folder).output();
        assert!(made.expect("these tests need openssl").status.success());
        Self(folder)
    }

    fn file(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn server(&self) -> Server {
        server().tls(self.file("cert.pem"), self.file("key.pem"))
    }
}

#[test]
fn curl_negotiates_http_2_or_1_1() {
    let identity = Identity::new();
    for (http2, asked, spoken) in [(true, "--http2", "2"), (true, "--http1.1", "1.1"), (false, "--http2", "1.1")] {
        let server = identity.server().http2(http2).spawn().unwrap();
        let target = format!("https://{}/", server.local_addr());
        let output = curl(&[asked, "--cacert", &identity.file("cert.pem"), "-w", "%{http_version}", &target]);
        assert_eq!(output, format!("GET / {spoken}"));
    }
}

#[test]
fn a_silent_or_plain_client_is_dropped() {
    let server = Identity::new().server().request_timeout(ms(100)).spawn().unwrap();
    assert_eq!(Client::to(&server).rest(), "");
    assert!(!Client::to(&server).ask("/").rest().contains("HTTP"));
}

#[test]
fn wrong_files_are_named() {
    let (identity, other) = (Identity::new(), Identity::new());
    let error = |certificate: &str, key: &str| server().tls(certificate, key).spawn().err().unwrap().to_string();
    let (certificate, key) = (identity.file("cert.pem"), identity.file("key.pem"));
    assert!(error(&key, &key).starts_with(&format!("cannot read a TLS certificate from {key}")));
    assert!(error(&certificate, &identity.file("none")).contains("No such file"));
    assert!(error(&certificate, &other.file("key.pem")).starts_with("cannot use the TLS certificate with its key"));
}

#[test]
fn a_tls_handshake_and_deep_json_fit_a_handlers_stack() {
    let identity = Identity::new();
    let upstream = identity.server().spawn().unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(identity.file("cert.pem")).unwrap()).unwrap();
    let config = ClientConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config.with_no_client_auth()));
    let address = upstream.local_addr();
    let server = serve(move |request, response| {
        let fetched = co::wait(async {
            let stream = tokio::net::TcpStream::connect(address).await?;
            let mut stream = connector.connect(address.ip().into(), stream).await?;
            stream.write_all(b"GET /up HTTP/1.0\r\n\r\n").await?;
            let mut reply = String::new();
            stream.read_to_string(&mut reply).await.map(|_| reply)
        })??;
        assert!(fetched.ends_with("GET /up "));
        Ok(response.json(&request.json::<serde_json::Value>()?)?)
    });
    let deep = format!("{}1{}", r#"{"a":"#.repeat(127), "}".repeat(127));
    assert_eq!(request(&server, "POST /", "", &deep).text(), deep);
}
