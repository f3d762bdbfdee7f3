//! TLS to Redis. The crate's own would check each node against the address that it announces,
//! which is seldom a name in its certificate.

use std::{io, path::PathBuf, sync::Arc};

use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::url::Address;
use crate::store::error::{Outage, StoreError, Unfit};

#[derive(Default)]
pub struct TlsFiles {
    /// PEM roots to trust in place of the system's.
    pub ca: Option<Vec<u8>>,
    /// A certificate chain and its key. They are read again for each new connection.
    pub identity: Option<(PathBuf, PathBuf)>,
}

pub struct Tls {
    verifier: Arc<Verifier>,
    identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    /// The host names in `--redis-url`. A certificate for any of them is accepted from every node.
    names: Vec<ServerName<'static>>,
    /// The certificates in `--redis-ca`. If one is self-signed, a node may present it as its own.
    given: Vec<CertificateDer<'static>>,
}

fn provider() -> Arc<CryptoProvider> {
    Arc::clone(CryptoProvider::get_default().expect("main installs one"))
}

impl Tls {
    pub fn new(TlsFiles { ca, identity }: TlsFiles, seeds: &[Address]) -> Result<Self, String> {
        let given: Vec<_> =
            ca.iter().flat_map(|pem| CertificateDer::pem_slice_iter(pem)).flatten().collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match ca {
            Some(_) => given.clone(),
            None => rustls_native_certs::load_native_certs().certs,
        });
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
        let usual = usual
            .map_err(|_| "no certificate is trusted: --redis-ca must be a PEM file of them")?;
        let names = seeds.iter().flat_map(|seed| ServerName::try_from(seed.host.clone())).collect();
        let tls = Self { verifier: Arc::new(Verifier { usual, names, given }), identity };
        tls.config().map(|_| tls)
    }

    fn config(&self) -> Result<ClientConfig, String> {
        let builder =
            ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| error.to_string())?.dangerous();
        let builder = builder.with_custom_certificate_verifier(Arc::clone(&self.verifier) as _);
        let Some((cert, key)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let chain =
            CertificateDer::pem_file_iter(cert).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain =
            chain.ok_or(format!("--redis-cert {cert:?} must be a readable PEM certificate"))?;
        let secret = PrivateKeyDer::from_pem_file(key).ok();
        let secret =
            secret.and_then(|secret| provider().key_provider.load_private_key(secret).ok());
        let secret = secret.ok_or(format!(
            "--redis-key {key:?} must be a readable, unencrypted PEM private key"
        ))?;
        // Redis accepts old forms of certificate that rustls cannot read, so only a mismatch counts.
        let identity = CertifiedKey::new(chain, secret);
        if identity.keys_match() == Err(rustls::InconsistentKeys::KeyMismatch.into()) {
            return Err("--redis-cert and --redis-key must be a pair".into());
        }
        Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
    }

    pub async fn connect(&self, host: &str, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let config = self.config().map_err(io::Error::other)?;
        TlsConnector::from(Arc::new(config)).connect(name, stream).await
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.given.contains(own) {
            return Ok(ServerCertVerified::assertion());
        }
        let verify = |name| self.usual.verify_server_cert(own, chain, name, ocsp, now);
        verify(name)
            .or_else(|error| self.names.iter().find_map(|name| verify(name).ok()).ok_or(error))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, cert, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, cert, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// What a failed handshake means, where that is more than an outage.
pub fn explain(address: &Address, error: &io::Error) -> Option<StoreError> {
    use AlertDescription::{BadCertificate, CertificateRequired, UnknownCA};
    use CertificateError::{NotValidForName, NotValidForNameContext, Other, UnknownIssuer};

    let host = &address.host;
    let kind = if host.parse::<std::net::IpAddr>().is_ok() { "IP" } else { "DNS" };
    let cure = match error.get_ref()?.downcast_ref()? {
        Error::InvalidCertificate(UnknownIssuer) => {
            return Some(Outage::UnknownCa(address.to_string()).into());
        }
        Error::AlertReceived(CertificateRequired | UnknownCA | BadCertificate) => {
            "It wants a client certificate from its own CA: give --redis-cert and --redis-key"
                .into()
        }
        Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. } | Other(_)) => {
            format!(
                "Its certificate must be X.509 v3, not a CA's, and have the name in --redis-url as a \
             subjectAltName. Make one with: openssl req -x509 -newkey rsa:2048 -nodes -days 365 \
             -subj /CN={host} -addext subjectAltName={kind}:{host} -addext basicConstraints=CA:FALSE \
             -CA ca.crt -CAkey ca.key -keyout redis.key -out redis.crt"
            )
        }
        _ => return None,
    };
    Some(Unfit::Tls { address: address.to_string(), why: error.to_string(), cure }.into())
}
