use std::process::Command;

use tempfile::TempDir;

/// A throwaway CA, and a certificate from it for 127.0.0.1. The fields are paths.
pub struct Certificates {
    pub ca: String,
    pub cert: String,
    pub key: String,
    _folder: TempDir,
}

impl Certificates {
    pub fn make() -> Self {
        Self::with(
            "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        )
    }

    /// `options` are for `openssl req`, which makes the certificate.
    pub fn with(options: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        let own = [
            "-subj /CN=ca -keyout ca.key -out ca.pem",
            &format!("-subj /CN=node -keyout key.pem -out cert.pem {options}"),
        ];
        for own in own {
            let args = common.split_whitespace().chain(own.split_whitespace());
            let made = Command::new("openssl").args(args).current_dir(&folder).output().unwrap();
            assert!(made.status.success(), "{made:?}");
        }
        let path = |name| folder.path().join(name).display().to_string();
        Self { ca: path("ca.pem"), cert: path("cert.pem"), key: path("key.pem"), _folder: folder }
    }

    /// The lines of a Redis configuration that serve TLS on `port`.
    pub fn redis_config(&self, port: u16) -> String {
        let Self { ca, cert, key, .. } = self;
        format!(
            "tls-port {port}\ntls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {ca}\ntls-auth-clients no"
        )
    }
}
