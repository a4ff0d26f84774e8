//! Shows the namespace `team-x` of the cluster in `$KUBECONFIG` as `x`, and writes the files for a
//! client.

use std::{error::Error, sync::Arc, time::Duration};

use kubeveil_proxy::certs::{CertificateAuthority, ClientIdentity, ServerTls, write_private};
use kubeveil_proxy::translate::{NameMap, Rules, Translator};
use kubeveil_proxy::{
    Call, ClientCertificates, Identity, Proxy, Response, Route, Router, Status, Upstream, User,
};

struct Team;

impl NameMap for Team {
    fn namespace_to_host(&self, namespace: &str) -> Option<String> {
        Some(format!("team-{namespace}"))
    }
    fn namespace_to_virtual<'a>(&'a self, namespace: &'a str) -> Option<&'a str> {
        namespace.strip_prefix("team-")
    }
}

struct AsCaller(Upstream, Translator);

impl Router<User> for AsCaller {
    async fn route(&self, user: User, call: Call) -> Result<Response, Status> {
        // The group's RoleBindings on the host are what confines the caller.
        let identity = Identity::impersonate(&User::new(format!("team:{}", user.name), ["team"]))?;
        Route::new(&self.0, &identity)
            .translated(&self.1)
            .forward(&call)
            .await
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let host = Upstream::new(kube::Config::infer().await?).await?;
    let translator = Translator::new(Arc::new(Rules::kubernetes()), Arc::new(Team));
    let ca = CertificateAuthority::generate("team")?;
    let ann = ca.issue_client(
        &ClientIdentity::new("ann", ["team"]),
        Duration::from_secs(3600),
    )?;
    write_private("ca.pem", ca.certificate_pem())?;
    write_private("ann.pem", ann.certificate_pem() + &ann.key_pem())?;

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("https://{}", listener.local_addr()?);
    let proxy = Proxy::new(ClientCertificates, AsCaller(host, translator));
    proxy
        .serve(listener, ServerTls::new(&ca, &[])?, async {
            _ = tokio::signal::ctrl_c().await
        })
        .await;
    Ok(())
}
