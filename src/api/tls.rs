use std::{
    path::{Path, PathBuf},
    sync::{Arc, RwLock},
};

use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

use super::watched::Watched;

/// The server's certificate, which can be read again while connections stay open.
pub struct Tls {
    cert: PathBuf,
    key: PathBuf,
    config: RwLock<Arc<ServerConfig>>,
    files: Watched,
}

impl Tls {
    pub fn load(cert: PathBuf, key: PathBuf) -> Result<Self, String> {
        let files = Watched::new(vec![cert.clone(), key.clone()]);
        Ok(Self { config: RwLock::new(read(&cert, &key)?), files, cert, key })
    }

    /// None if there was no reason to.
    pub(super) fn reload(&self, is_asked: bool) -> Option<Result<(), String>> {
        let read = self.files.is_to_be_read(is_asked).then(|| read(&self.cert, &self.key))?;
        Some(read.map(|config| *self.config.write().unwrap() = config))
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        Arc::clone(&self.config.read().unwrap()).into()
    }
}

fn read(cert: &Path, key: &Path) -> Result<Arc<ServerConfig>, String> {
    let chain = CertificateDer::pem_file_iter(cert)
        .and_then(Iterator::collect)
        .map_err(|error| format!("--tls-cert {cert:?} must be a PEM certificate chain: {error}"))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| {
        format!("--tls-key {key:?} must be an unencrypted PEM private key: {error}")
    })?;
    let provider = CryptoProvider::get_default().expect("main installs one");
    let config = ServerConfig::builder_with_provider(Arc::clone(provider))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret));
    config
        .map(Arc::new)
        .map_err(|error| format!("--tls-cert and --tls-key must be a pair: {error}"))
}
