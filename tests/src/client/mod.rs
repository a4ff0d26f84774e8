//! One identity at one server.

mod calls;
mod request;
mod watch;

use std::{
    fmt, fs,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::Kubeconfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

pub use self::{
    request::{Request, Response, query},
    watch::Watch,
};
use crate::{Value, block_on, folder, json};

/// How a [`Client`] proves who it is.
#[derive(Clone)]
pub enum Login {
    /// Not at all.
    Anonymous,
    /// With a bearer token.
    Token(String),
    /// With a client certificate.
    Certificate {
        /// The certificate, as PEM.
        chain: String,
        /// Its key, as PEM.
        key: String,
    },
}

/// Raw HTTP, kubectl, helm and kube, for one identity at one server. Each request has a connection
/// of its own.
#[derive(Clone)]
pub struct Client {
    server: String,
    ca: String,
    login: Login,
    is_checked: bool,
    home: Arc<OnceLock<PathBuf>>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("server", &self.server)
            .finish_non_exhaustive()
    }
}

impl Client {
    /// A client of `server`, a URL, that trusts the PEM bundle `ca`.
    pub fn new(server: &str, ca: &str, login: Login) -> Self {
        Self {
            server: server.into(),
            ca: ca.into(),
            login,
            is_checked: false,
            home: Arc::default(),
        }
    }

    /// The client that a self-contained kubeconfig with one cluster and one user describes.
    pub fn from_kubeconfig(text: &str) -> Self {
        let config: Value = serde_saphyr::from_str(text).unwrap();
        let cluster = &config["clusters"][0]["cluster"];
        let user = &config["users"][0]["user"];
        let pem = |data: &Value| {
            String::from_utf8(STANDARD.decode(data.as_str().unwrap()).unwrap()).unwrap()
        };
        let login = match (user["token"].as_str(), user.get("client-certificate-data")) {
            (Some(token), _) => Login::Token(token.into()),
            (None, Some(chain)) => Login::Certificate {
                chain: pem(chain),
                key: pem(&user["client-key-data"]),
            },
            (None, None) => Login::Anonymous,
        };
        Self::new(
            cluster["server"].as_str().unwrap(),
            &pem(&cluster["certificate-authority-data"]),
            login,
        )
    }

    /// The same server, as somebody else.
    pub fn with_login(&self, login: Login) -> Self {
        Self {
            login,
            home: Arc::default(),
            ..self.clone()
        }
    }

    /// The same server, with a bearer token.
    pub fn with_token(&self, token: &str) -> Self {
        self.with_login(Login::Token(token.into()))
    }

    /// The same identity, at another server under the same CA.
    pub fn at(&self, server: &str) -> Self {
        Self {
            server: server.into(),
            home: Arc::default(),
            ..self.clone()
        }
    }

    /// A client that fails the test when it is shown a host name, as those of a
    /// [`Tenant`](crate::Tenant) do.
    pub fn checked(&self) -> Self {
        Self {
            is_checked: true,
            ..self.clone()
        }
    }

    /// A client that may be shown host names, for a test that writes or asks for some itself.
    pub fn unchecked(&self) -> Self {
        Self {
            is_checked: false,
            ..self.clone()
        }
    }

    /// The server's URL.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The CAs that it trusts, as PEM.
    pub fn ca(&self) -> &str {
        &self.ca
    }

    /// Its credential.
    pub fn login(&self) -> &Login {
        &self.login
    }

    /// Its TLS settings, with no ALPN protocol.
    pub fn tls_config(&self) -> rustls::ClientConfig {
        let certificates = |pem: &str| -> Vec<_> {
            CertificateDer::pem_slice_iter(pem.as_bytes())
                .map(Result::unwrap)
                .collect()
        };
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&self.ca));
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = rustls::ClientConfig::builder_with_provider(provider);
        let builder = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let Login::Certificate { chain, key } = &self.login else {
            return builder.with_no_client_auth();
        };
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
        builder
            .with_client_auth_cert(certificates(chain), key)
            .unwrap()
    }

    /// A kubeconfig file for it.
    pub fn kubeconfig(&self) -> PathBuf {
        let home = self.home.get_or_init(|| {
            let user = match &self.login {
                Login::Anonymous => json!({}),
                Login::Token(token) => json!({"token": token}),
                Login::Certificate { chain, key } => {
                    json!({"client-certificate-data": STANDARD.encode(chain), "client-key-data": STANDARD.encode(key)})
                }
            };
            let cluster = json!({"server": self.server, "certificate-authority-data": STANDARD.encode(&self.ca)});
            let config = json!({
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "test",
                "clusters": [{"name": "test", "cluster": cluster}],
                "users": [{"name": "test", "user": user}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            });
            let home = folder("home");
            kubeveil_certs::write_private(home.join("kubeconfig"), config.to_string()).unwrap();
            home
        });
        home.join("kubeconfig")
    }

    /// A kube client for it. Its responses are not checked for host names.
    pub fn kube(&self) -> kube::Client {
        let file = Kubeconfig::from_yaml(&fs::read_to_string(self.kubeconfig()).unwrap()).unwrap();
        block_on(async {
            let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default())
                .await
                .unwrap();
            config.proxy_url = None;
            kube::Client::try_from(config).unwrap()
        })
    }
}
