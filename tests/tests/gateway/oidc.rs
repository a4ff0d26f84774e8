//! Users that others vouch for: an OIDC provider and a front proxy, both the test's own.

use std::{
    io::Write,
    net::TcpStream,
    sync::atomic::Ordering,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use kubeveil_certs::{CertificateAuthority, ClientIdentity, TenantBinding};
use kubeveil_tests::{
    Client, Gateway, Login, OidcKey, OidcProvider, Response, Tenant, Value, block_on, eventually,
    json, wait_until,
};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

fn section(provider: &OidcProvider) -> String {
    let mut entry = provider.entry();
    entry["tenantClaim"] = "org".into();
    format!("oidc: [{entry}]\n")
}

fn gateway_of(provider: &OidcProvider) -> Gateway {
    Gateway::replica().config(&section(provider)).start()
}

fn claims(provider: &OidcProvider, tenant: &Tenant, changes: Value) -> Value {
    let mut claims = provider.claims(changes);
    claims
        .as_object_mut()
        .unwrap()
        .entry("org")
        .or_insert_with(|| json!(tenant.name));
    claims
}

fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
}

fn viewers(gateway: &Gateway) -> Tenant<'_> {
    Tenant::on(
        gateway,
        json!({"access": [{"role": "view", "groups": ["dev"]}]}),
    )
}

#[test]
fn claims_pick_the_tenant_user_and_groups_and_nothing_unproven_counts() {
    let provider = OidcProvider::start();
    let key = OidcKey::new("one");
    provider.publish(&key);
    let gateway = gateway_of(&provider);
    let tenant = viewers(&gateway);
    let with = |changes| {
        tenant
            .admin
            .with_token(&key.sign(&claims(&provider, &tenant, changes)))
    };

    let ann = with(json!({}));
    assert_eq!(
        ann.kubectl("auth whoami -o json").json()["status"]["userInfo"]["username"],
        "ann"
    );
    ann.get(MAPS).ok();
    ann.post(MAPS, &json!({"metadata": {"name": "a"}}))
        .fails(403);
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
    let claims = claims(&provider, &tenant, json!({}));
    let symmetric = jsonwebtoken::encode(
        &Header::new(Algorithm::HS256),
        &claims,
        &EncodingKey::from_secret(&[7; 32]).unwrap(),
    );
    for token in [
        OidcKey::new("one").sign(&claims),
        symmetric.unwrap(),
        "not.a.token".into(),
    ] {
        tenant.admin.with_token(&token).get(MAPS).fails(401);
    }

    let watch = ann.watch(&format!("{MAPS}?watch=1"));
    gateway
        .kubeveil(&format!("revoke {} --user ann", tenant.name))
        .ok();
    watch.rest();
    ann.get(MAPS).fails(401);
    eventually("a token from after the revocation", || {
        with(json!({})).get(MAPS).result()
    });
}

#[test]
fn keys_rotate_and_an_outage_keeps_out_only_what_cannot_be_verified() {
    let provider = OidcProvider::start();
    let old = OidcKey::new("old");
    let new = OidcKey::new("new");
    provider.publish(&old);
    let gateway = gateway_of(&provider);
    let tenant = viewers(&gateway);
    let status = |key: &OidcKey| {
        tenant
            .admin
            .with_token(&key.sign(&claims(&provider, &tenant, json!({}))))
            .get(MAPS)
            .status
    };
    assert_eq!(status(&old), 200);

    provider.state.lock().unwrap().is_down = true;
    wait_until("the outage to show", || status(&new) == 503);
    assert_eq!(status(&old), 200);
    // A new configuration ends the watches of the old one.
    let watch = tenant.admin.watch("/api/v1/nodes?watch=1");
    gateway.reconfigure(&(section(&provider) + "readNodes: true\n"));
    watch.rest();
    assert_eq!(status(&old), 200);

    provider.publish(&new);
    wait_until("the new key", || status(&new) == 200);
    assert_eq!(status(&old), 401);
}

#[test]
fn a_fetch_outlives_its_caller_and_delays_no_known_key() {
    let provider = OidcProvider::start();
    let old = OidcKey::new("old");
    let new = OidcKey::new("new");
    provider.publish(&old);
    let gateway = gateway_of(&provider);
    let tenant = viewers(&gateway);
    let claims = claims(&provider, &tenant, json!({}));
    let with_old_key = tenant.admin.with_token(&old.sign(&claims));
    with_old_key.get(MAPS).ok();

    provider.publish(&new);
    let stalled = provider.state.lock().unwrap();
    let before = provider.requests.load(Ordering::SeqCst);
    let mut callers = Vec::new();
    wait_until("a fetch to begin", || {
        let socket = TcpStream::connect(gateway.url().trim_start_matches("https://")).unwrap();
        let tls = rustls::ClientConnection::new(
            with_old_key.tls_config().into(),
            "localhost".try_into().unwrap(),
        );
        let mut caller = rustls::StreamOwned::new(tls.unwrap(), socket);
        let token = new.sign(&claims);
        write!(
            caller,
            "GET {MAPS} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\r\n"
        )
        .unwrap();
        caller.flush().unwrap();
        callers.push(caller);
        provider.requests.load(Ordering::SeqCst) > before
    });
    drop(callers);
    with_old_key.get(MAPS).ok();
    drop(stalled);
    wait_until("the withdrawn key to be refused", || {
        with_old_key.get(MAPS).status == 401
    });
}

#[test]
fn providers_and_front_proxies_come_and_go_with_the_file() {
    let provider = OidcProvider::start();
    let key = OidcKey::new("one");
    let gateway = Gateway::replica().start();
    provider.publish(&key);
    let tenant = viewers(&gateway);
    let ann = tenant
        .admin
        .with_token(&key.sign(&claims(&provider, &tenant, json!({}))));
    let [old, new] = ["old", "new"].map(|name| CertificateAuthority::generate(name).unwrap());
    ann.get(MAPS).fails(401);

    gateway.reconfigure(&(section(&provider) + &front_proxy(&old, "tenant", &tenant.name)));
    eventually("the provider to count", || ann.get(MAPS).result());
    let front = |ca| {
        certified(
            &tenant.admin,
            ca,
            &ClientIdentity::new("front", ["proxies"]),
        )
    };
    // Unlike the harness's own calls, this client keeps its connection.
    let connected = front(&old).kube();
    let vouch_again = || {
        let request = http::Request::get(MAPS)
            .header("x-remote-user", "ann")
            .header("x-remote-group", "dev");
        block_on(connected.request_text(request.body(Vec::new()).unwrap()))
            .map_err(|error| error.to_string())
    };
    vouch_again().unwrap();

    gateway.reconfigure(&front_proxy(&new, "tenant", &tenant.name));
    wait_until("the provider to go", || ann.get(MAPS).status == 401);
    assert!(vouch_again().unwrap_err().contains("no longer trusted"));
    vouch(&front(&new), "ann", "dev", &[]).ok();
}

fn behind_front_proxy(ca: &CertificateAuthority, key: &str, value: &str) -> Gateway {
    Gateway::replica()
        .config(&front_proxy(ca, key, value))
        .start()
}

fn front_proxy(ca: &CertificateAuthority, key: &str, value: &str) -> String {
    let section = json!({"certificateAuthority": ca.certificate_pem(), "allowedNames": ["front"], key: value});
    format!("frontProxy: {section}\n")
}

fn certified(client: &Client, ca: &CertificateAuthority, identity: &ClientIdentity) -> Client {
    let credential = ca
        .issue_client(identity, Duration::from_secs(3600))
        .unwrap();
    client.with_login(Login::Certificate {
        chain: credential.certificate_pem(),
        key: credential.key_pem(),
    })
}

fn vouch(client: &Client, user: &str, group: &str, tenants: &[&str]) -> Response {
    let request = client
        .request("GET", MAPS)
        .header("x-remote-user", user)
        .header("x-remote-group", group);
    tenants
        .iter()
        .fold(request, |request, name| {
            request.header("x-remote-extra-team", name)
        })
        .send()
}

#[test]
fn a_front_proxy_names_the_user_and_is_never_one_itself() {
    let ca = CertificateAuthority::generate("front").unwrap();
    let gateway = behind_front_proxy(&ca, "tenantExtraKey", "Team");
    let tenant = viewers(&gateway);
    let name = tenant.name.as_str();
    let admin = |user| ClientIdentity::new(user, ["kubeveil:admins"]);
    let front = certified(&tenant.admin, &ca, &admin("front"));

    vouch(&front, "ann", "dev", &[name]).ok();
    vouch(&front, "ann", "other", &[name]).fails(403);
    for (user, group) in [
        ("ann", "kubeveil:admins"),
        ("system:serviceaccount:ci:bot", "dev"),
    ] {
        assert!(
            vouch(&front, user, group, &[name])
                .fails(401)
                .contains("starts with")
        );
    }
    for tenants in [&[][..], &["absent"], &["a:b"]] {
        vouch(&front, "ann", "dev", tenants).fails(401);
    }
    front.get(MAPS).fails(401);
    vouch(
        &certified(&tenant.admin, &ca, &admin("stranger")),
        "ann",
        "dev",
        &[name],
    )
    .fails(401);

    // The headers mean nothing from anyone else, and users still log in.
    vouch(
        &tenant.admin.with_login(Login::Anonymous),
        "ann",
        "dev",
        &[name],
    )
    .fails(401);
    vouch(&tenant.user("front", &[]), "ann", "dev", &[name]).fails(403);
    tenant.admin.get(MAPS).ok();

    let stored = gateway
        .host()
        .admin
        .get(&format!("/apis/kubeveil.dev/v1alpha1/tenants/{name}"))
        .ok();
    for user in ["front", "admin"] {
        let binding = TenantBinding::new(
            name,
            stored["metadata"]["uid"].as_str().unwrap(),
            SystemTime::now(),
        );
        let lookalike = certified(&tenant.admin, &ca, &admin(user).bound_to(binding));
        lookalike.get(MAPS).fails(401);
        vouch(&lookalike, "ann", "dev", &[name]).fails(401);
    }

    let fixed = behind_front_proxy(&ca, "tenant", name);
    vouch(&front.at(&fixed.url()), "ann", "dev", &["absent"]).ok();
}
