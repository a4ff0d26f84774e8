//! The gateway as its clients meet it: its certificates, and a handshake at its URL.

use std::error::Error;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use rustls::CertificateError;

use super::Verdict;
use crate::cli::output::roughly;
use crate::cli::trust::root_certificates;
use crate::cli::values::ServerUrl;
use crate::host::record::{self, ServerTrust};
use crate::host::{Client, root_cause};
use crate::pki;

const DAY: Duration = Duration::from_secs(24 * 3600);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);
const START_GATEWAY: &str = "start `kubeveil serve`, or see why its pods are not ready";

pub(super) async fn ca(client: &Client) -> Result<Verdict> {
    let keys = pki::secret::load(client).await?;
    let rotate = "run `kubeveil certs rotate-ca start`, and hand out new kubeconfigs";
    let verdict = expiry(
        "the CA",
        keys.cas.signing().info().not_after,
        30 * DAY,
        rotate,
    );
    if verdict.remedy.is_none() && keys.cas.previous().is_some() {
        let finish = "once everyone has a new kubeconfig, run `kubeveil certs rotate-ca finish`";
        return Ok(Verdict::warning(
            "a rotation is under way, so the old CA is still trusted",
            finish,
        ));
    }
    Ok(verdict)
}

pub(super) async fn certificate(client: &Client) -> Result<Verdict> {
    let Some(endpoint) = record::endpoint(client).await? else {
        return Ok(Verdict::failed(
            "no gateway has run on this host yet",
            START_GATEWAY,
        ));
    };
    let (notice, remedy) = match endpoint.trust {
        ServerTrust::Gateway => (
            Duration::ZERO,
            "a running gateway renews it; see that one runs, and read its log",
        ),
        _ => (7 * DAY, "put a new one in the folder of --tls-dir"),
    };
    Ok(expiry(
        "the serving certificate",
        endpoint.expires.into(),
        notice,
        remedy,
    ))
}

fn expiry(what: &str, expires: SystemTime, notice: Duration, remedy: &str) -> Verdict {
    match expires.duration_since(SystemTime::now()) {
        Err(past) => Verdict::failed(
            format!("{what} expired {} ago", roughly(past.duration())),
            remedy,
        ),
        Ok(left) if left < notice => {
            Verdict::warning(format!("{what} expires in {}", roughly(left)), remedy)
        }
        Ok(left) => Verdict::ok(format!("{what} is valid for {}", roughly(left))),
    }
}

/// Connects with the trust that `kubeveil kubeconfig` hands out, and with no credentials.
pub(super) async fn handshake(client: &Client, given: Option<ServerUrl>) -> Result<Verdict> {
    let endpoint = record::endpoint(client).await?;
    let server = match (given, &endpoint) {
        (Some(server), _) => server,
        (None, Some(endpoint)) => endpoint
            .url
            .parse()
            .map_err(|why| anyhow!("{}: {why}", endpoint.url))?,
        (None, None) => return Ok(Verdict::failed("no URL is recorded", START_GATEWAY)),
    };

    let trusted = match endpoint.map_or(ServerTrust::Gateway, |endpoint| endpoint.trust) {
        ServerTrust::Gateway => Some(pki::secret::load(client).await?.cas.server_trust_pem()),
        ServerTrust::Provided(pem) => Some(pem),
        ServerTrust::System => None,
    };
    let mut config = kube::Config::new(server.text.parse()?);
    config.default_retry = false;
    config.root_cert = trusted.map(root_certificates).transpose()?;
    let gateway = kube::Client::try_from(config)?;
    let request = http::Request::get("/version").body(Vec::new().into())?;

    let ServerUrl { text: url, host } = &server;
    Ok(
        match tokio::time::timeout(HANDSHAKE_TIMEOUT, gateway.send(request)).await {
            Ok(Ok(_)) => Verdict::ok(format!(
                "{url} answers, with a trusted certificate for {host}"
            )),
            Ok(Err(error)) => failed_handshake(&server, &error),
            Err(_) => {
                let limit = roughly(HANDSHAKE_TIMEOUT);
                cannot_reach(url, &format!("no answer within {limit}"))
            }
        },
    )
}

fn cannot_reach(url: &str, cause: &str) -> Verdict {
    let remedy = format!(
        "{START_GATEWAY}; check that DNS, load balancers and firewalls lead from here to it"
    );
    Verdict::failed(format!("cannot reach {url}: {cause}"), remedy)
}

fn failed_handshake(server: &ServerUrl, error: &kube::Error) -> Verdict {
    let ServerUrl { text: url, host } = server;
    match certificate_error(error) {
        None => cannot_reach(url, &root_cause(error).to_string()),
        Some(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        ) => Verdict::failed(
            format!("the certificate at {url} does not cover {host}"),
            format!("add `--tls-san {host}` to `serve`, or {host} to the chart's tlsSANs"),
        ),
        Some(CertificateError::Expired | CertificateError::ExpiredContext { .. }) => {
            Verdict::failed(
                format!("the certificate at {url} has expired"),
                "read the gateway's log for why it was not renewed, and check both clocks",
            )
        }
        Some(other) => Verdict::failed(
            format!("the certificate at {url} is not the gateway's: {other}"),
            "check the URL, and have any load balancer or ingress pass TLS through",
        ),
    }
}

fn certificate_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a CertificateError> {
    if let Some(rustls::Error::InvalidCertificate(cause)) = error.downcast_ref() {
        return Some(cause);
    }
    // The `source` of an I/O error skips the error that it wraps.
    match error.downcast_ref::<std::io::Error>() {
        Some(wrapper) => certificate_error(wrapper.get_ref()?),
        None => certificate_error(error.source()?),
    }
}

#[cfg(test)]
mod tests {
    use super::super::Status;
    use super::*;

    #[test]
    fn expiry_is_a_warning_before_it_is_a_failure() {
        let now = SystemTime::now();
        let found = [now + 40 * DAY, now + DAY, now - DAY]
            .map(|at| expiry("it", at, 30 * DAY, "renew").status);
        assert_eq!(found, [Status::Ok, Status::Warning, Status::Failed]);
    }
}
