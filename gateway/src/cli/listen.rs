//! Where the gateway listens, and the names by which it is reached there. `serve` and `dev` share
//! these.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Result, anyhow};
use kubeveil_certs::San;
use tokio::net::TcpListener;

use super::values::ServerUrl;

/// The URL to hand out, and the names to certify, which cover that URL.
pub(super) fn names(
    listen: SocketAddr,
    public_url: Option<ServerUrl>,
    mut sans: Vec<San>,
) -> (String, Vec<San>) {
    if !listen.ip().is_unspecified() {
        sans.insert(0, listen.ip().into());
    }
    let Some(ServerUrl { text, host }) = public_url else {
        let host = sans
            .iter()
            .find_map(San::url_host)
            .unwrap_or_else(|| Ipv4Addr::LOCALHOST.to_string());
        return (format!("https://{host}:{}", listen.port()), sans);
    };
    sans.push(host);
    (text, sans)
}

pub(super) async fn bind(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    let bound = TcpListener::bind(address).await;
    bound.map_err(|error| {
        anyhow!("cannot listen on {address}: {error}; pick another address with {flag}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_is_one_that_reaches_the_listener_and_is_certified() {
        for (listen, public_url, sans, url, certified) in [
            ("0.0.0.0:1", None, "", "https://127.0.0.1:1", ""),
            (
                "0.0.0.0:1",
                None,
                "*.a.test,b.test",
                "https://b.test:1",
                "*.a.test,b.test",
            ),
            (
                "[2001:db8::1]:1",
                None,
                "b.test",
                "https://[2001:db8::1]:1",
                "2001:db8::1,b.test",
            ),
            (
                "0.0.0.0:1",
                Some("https://c.test"),
                "",
                "https://c.test",
                "c.test",
            ),
        ] {
            let found = names(
                listen.parse().unwrap(),
                public_url.map(|url| url.parse().unwrap()),
                San::parse_list(sans).unwrap(),
            );
            assert_eq!(found, (url.into(), San::parse_list(certified).unwrap()));
        }
    }
}
