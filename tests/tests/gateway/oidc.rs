//! OIDC tokens from an identity provider of the test's own.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use kubeveil_certs::{CertificateAuthority, ServerTls};
use kubeveil_tests::{Gateway, Tenant, Value, eventually, json, wait_until};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// Serves discovery and a key set over TLS, until the tests end.
struct Provider {
    url: String,
    ca: CertificateAuthority,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    keys: Vec<Jwk>,
    is_down: bool,
}

struct Key(&'static str, EncodingKey);

impl Provider {
    fn start() -> Self {
        let (listener, ca) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), CertificateAuthority::generate("provider").unwrap());
        let mut tls = (*ServerTls::new(&ca, &[]).unwrap().current()).clone();
        tls.alpn_protocols.clear();
        let provider =
            Self { url: format!("https://{}", listener.local_addr().unwrap()), ca, state: Arc::default() };
        let (url, state, tls) = (provider.url.clone(), provider.state.clone(), Arc::new(tls));
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let mut stream =
                    rustls::StreamOwned::new(rustls::ServerConnection::new(tls.clone()).unwrap(), socket);
                let head: String = BufReader::new(&mut stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let state = state.lock().unwrap();
                let body = match head.starts_with("GET /keys ") {
                    true => json!({"keys": state.keys}).to_string(),
                    false => json!({"issuer": url, "jwks_uri": format!("{url}/keys")}).to_string(),
                };
                let status = if state.is_down { "503 Unavailable" } else { "200 OK" };
                write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).ok();
            }
        });
        provider
    }

    fn publish(&self, key: &Key) {
        let mut jwk = Jwk::from_encoding_key(&key.1, Algorithm::ES256).unwrap();
        jwk.common.key_id = Some(key.0.into());
        *self.state.lock().unwrap() = State { keys: vec![jwk], is_down: false };
    }

    fn gateway(&self) -> Gateway {
        let entry = json!({
            "issuer": self.url, "audiences": ["kubeveil"], "certificateAuthority": self.ca.certificate_pem(),
            "tenantClaim": "org", "groupsClaim": "teams",
        });
        Gateway::replica().config(&format!("oidc: [{entry}]\n")).start()
    }

    /// The claims of `ann`, of the group `dev`, with some of them changed.
    fn claims(&self, tenant: &Tenant, changes: Value) -> Value {
        let mut claims = json!({
            "iss": self.url, "aud": "kubeveil", "iat": now(), "exp": now() + 3600, "sub": "ann", "org": tenant.name, "teams": ["dev"],
        });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims
    }
}

impl Key {
    fn new(id: &'static str) -> Self {
        let pair =
            CertificateAuthority::generate(id).unwrap().issue_serving(&[], Duration::from_secs(1)).unwrap();
        Self(id, EncodingKey::from_ec_der(pair.key().secret_der()))
    }

    fn sign(&self, claims: &Value) -> String {
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(self.0.into());
        jsonwebtoken::encode(&header, claims, &self.1).unwrap()
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

fn viewers(gateway: &Gateway) -> Tenant<'_> {
    Tenant::on(gateway, json!({"access": [{"role": "view", "groups": ["dev"]}]}))
}

#[test]
fn claims_pick_the_tenant_user_and_groups_and_nothing_unproven_counts() {
    let (provider, key) = (Provider::start(), Key::new("one"));
    provider.publish(&key);
    let gateway = provider.gateway();
    let tenant = viewers(&gateway);
    let with = |changes| tenant.admin.with_token(&key.sign(&provider.claims(&tenant, changes)));

    let ann = with(json!({}));
    assert_eq!(ann.kubectl("auth whoami -o json").json()["status"]["userInfo"]["username"], "ann");
    ann.get(MAPS).ok();
    ann.post(MAPS, &json!({"metadata": {"name": "a"}})).fails(403);
    with(json!({"teams": []})).get(MAPS).fails(403);
    for changes in [
        json!({"aud": "another"}),
        json!({"iss": "https://another.test"}),
        json!({"exp": now() - 1}),
        json!({"nbf": now() + 3000}),
        json!({"iat": now() + 3000}),
        // From before this tenant was created, so perhaps for an earlier one of its name.
        json!({"iat": now() - 3000}),
        json!({"org": "absent"}),
        json!({"teams": ["kubeveil:admins"]}),
    ] {
        assert_eq!(with(changes.clone()).get(MAPS).status, 401, "{changes}");
    }
    let claims = provider.claims(&tenant, json!({}));
    let symmetric = jsonwebtoken::encode(
        &Header::new(Algorithm::HS256),
        &claims,
        &EncodingKey::from_secret(&[7; 32]).unwrap(),
    );
    for token in [Key::new("one").sign(&claims), symmetric.unwrap(), "not.a.token".into()] {
        tenant.admin.with_token(&token).get(MAPS).fails(401);
    }

    let watch = ann.watch(&format!("{MAPS}?watch=1"));
    gateway.kubeveil(&format!("revoke {} --user ann", tenant.name)).ok();
    watch.rest();
    ann.get(MAPS).fails(401);
    eventually("a token from after the revocation", || with(json!({})).get(MAPS).result());
}

#[test]
fn keys_rotate_and_an_outage_keeps_out_only_what_cannot_be_verified() {
    let (provider, old, new) = (Provider::start(), Key::new("old"), Key::new("new"));
    provider.publish(&old);
    let gateway = provider.gateway();
    let tenant = viewers(&gateway);
    let status =
        |key: &Key| tenant.admin.with_token(&key.sign(&provider.claims(&tenant, json!({})))).get(MAPS).status;
    assert_eq!(status(&old), 200);

    provider.state.lock().unwrap().is_down = true;
    wait_until("the outage to show", || status(&new) == 503);
    assert_eq!(status(&old), 200);

    provider.publish(&new);
    wait_until("the new key", || status(&new) == 200);
    assert_eq!(status(&old), 401);
}
