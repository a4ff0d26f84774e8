//! The APIService and the Service by which the virtual API server finds the metrics.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_certs::CertificateAuthority;
use kubeveil_controller::{Key, Resource, Scope};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{API_VERSION, GROUP, SERVICE_NAME, SERVICE_NAMESPACE, VERSION};
use crate::{
    context::Context,
    engine::{MirrorController, Task, is_mirror},
    resources::{API_SERVICES, SERVICES},
};

const LOOK_EVERY: Duration = Duration::from_secs(10);
const LOOK_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Registration {
    service: Value,
    api_service: Value,
}

impl Registration {
    /// Every default is spelled out, so that the objects equal what is stored.
    pub(super) fn new(address: SocketAddr, ca: &CertificateAuthority) -> Self {
        let service = json!({"spec": {
            "type": "ExternalName",
            "externalName": address.ip(),
            "sessionAffinity": "None",
        }});
        let api_service = json!({"spec": {
            "group": GROUP,
            "version": VERSION,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "caBundle": STANDARD.encode(ca.certificate_pem()),
            "service": {"namespace": SERVICE_NAMESPACE, "name": SERVICE_NAME, "port": address.port()},
        }});
        Self {
            service,
            api_service,
        }
    }

    /// Keeps both objects for as long as the host has the API. A tenant's own APIService is left
    /// alone.
    pub(crate) async fn keep(&self, context: &Arc<Context>) -> Vec<Task> {
        let is_served = watch::Sender::new(host_serves(context).await.unwrap_or(false));
        let mut queues = Vec::new();
        let mut tasks = Vec::new();
        for ((resource, key), object) in
            places().into_iter().zip([&self.api_service, &self.service])
        {
            let objects = context
                .virtual_cluster
                .cache(&resource, Scope::object(&key));
            let is_served = is_served.subscribe();
            let object = object.clone();
            tasks.push(MirrorController::over(context, objects, |queue| {
                queues.push((queue.clone(), key));
                move |_: &Key| is_served.borrow().then(|| object.clone())
            }));
        }

        let context = context.clone();
        tasks.push(Task::new(async move {
            loop {
                for (queue, key) in &queues {
                    queue.add(key.clone());
                }
                sleep(LOOK_EVERY).await;
                if let Some(answer) = host_serves(&context).await {
                    is_served.send_replace(answer);
                }
            }
        }));
        tasks
    }

    /// An APIService with no server behind it would hold up the deletion of every namespace.
    pub(crate) async fn remove(context: &Context) -> Result<(), kubeveil_controller::Error> {
        for (resource, key) in places() {
            let api = context.virtual_cluster.api(&resource);
            if let Some(ours) = api.get(&key).await?.filter(is_mirror) {
                api.delete(&ours, None).await?;
            }
        }
        Ok(())
    }
}

fn places() -> [(Resource, Key); 2] {
    [
        (API_SERVICES, Key::cluster(format!("{VERSION}.{GROUP}"))),
        (SERVICES, Key::new(SERVICE_NAMESPACE, SERVICE_NAME)),
    ]
}

/// `None` if the host does not say, as while its metrics server is down.
async fn host_serves(context: &Context) -> Option<bool> {
    let client = context.host.client();
    match timeout(LOOK_LIMIT, client.list_api_group_resources(API_VERSION)).await {
        Ok(Ok(_)) => Some(true),
        Ok(Err(kube::Error::Api(status))) if status.code == 404 => Some(false),
        Ok(Err(_)) | Err(_) => None,
    }
}
