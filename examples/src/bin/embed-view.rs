//! `embed.rs` with a view: `kubectl get namespaces` and `get configmaps -A` work too.

use std::{error::Error, sync::Arc, time::Duration};

use kubeveil_proxy::certs::{CertificateAuthority, ClientIdentity, ServerTls, write_private};
use kubeveil_proxy::translate::{NameMap, Rules, Translator};
use kubeveil_proxy::{
    Call, ClientCertificates, Identity, Proxy, Response, Router, Status, Upstream, User,
};
use kubeveil_view::{ReadingViewer, View};

struct Team;

impl NameMap for Team {
    fn namespace_to_host(&self, namespace: &str) -> Option<String> {
        Some(format!("team-{namespace}"))
    }
    fn namespace_to_virtual<'a>(&'a self, namespace: &'a str) -> Option<&'a str> {
        namespace.strip_prefix("team-")
    }
}

struct AsCaller(View, Translator);

impl Router<User> for AsCaller {
    async fn route(&self, user: User, call: Call) -> Result<Response, Status> {
        // The group's RoleBindings on the host are what confines the caller.
        let identity = Identity::impersonate(&User::new(format!("team:{}", user.name), ["team"]))?;
        // They let it read ConfigMaps in each of the team's namespaces.
        let viewer = ReadingViewer::new(self.1.clone(), identity, Identity::own());
        let viewer = viewer.reading("", "configmaps");
        self.0.serve(Arc::new(viewer), &call).await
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
    let proxy = Proxy::new(ClientCertificates, AsCaller(View::new(host)?, translator));
    proxy
        .serve(listener, ServerTls::new(&ca, &[])?, async {
            _ = tokio::signal::ctrl_c().await
        })
        .await;
    Ok(())
}
