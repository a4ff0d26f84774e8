//! Subject alternative names, as operators write them.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use rustls_pki_types::DnsName;

use crate::Error;

/// A name that a serving certificate covers: a DNS name, a wildcard or an IP address.
///
/// Parsing ignores letter case, surrounding spaces, a final dot and the brackets of an IPv6
/// address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct San(HostName);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum HostName {
    Dns(String),
    Ip(IpAddr),
}

impl San {
    /// Parses names that are separated by commas. Empty items are ignored.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, Error> {
        list.split(',')
            .filter(|item| !item.trim().is_empty())
            .map(str::parse)
            .collect()
    }

    /// `sans` with `localhost` and the loopback addresses, sorted and without repeats.
    pub(crate) fn with_loopback(sans: &[Self]) -> Vec<Self> {
        let loopback = [
            HostName::Dns("localhost".into()),
            HostName::Ip(Ipv4Addr::LOCALHOST.into()),
            HostName::Ip(Ipv6Addr::LOCALHOST.into()),
        ];
        let mut all: Vec<_> = sans.iter().cloned().chain(loopback.map(Self)).collect();
        all.sort();
        all.dedup();
        all
    }

    /// Whether a client that dials `host` accepts this name. A wildcard stands for exactly one
    /// label.
    pub fn covers(&self, host: &San) -> bool {
        match (&self.0, &host.0) {
            (HostName::Dns(pattern), HostName::Dns(host)) if pattern.starts_with("*.") => {
                host.split_once('.').map(|(_, parent)| parent) == pattern.strip_prefix("*.")
            }
            (own, other) => own == other,
        }
    }

    /// The name as the host of a URL. A wildcard has none.
    pub fn url_host(&self) -> Option<String> {
        match &self.0 {
            HostName::Dns(name) if name.starts_with('*') => None,
            HostName::Ip(IpAddr::V6(address)) => Some(format!("[{address}]")),
            _ => Some(self.to_string()),
        }
    }

    pub(crate) fn to_rcgen(&self) -> Result<rcgen::SanType, Error> {
        Ok(match &self.0 {
            HostName::Dns(name) => {
                rcgen::SanType::DnsName(name.as_str().try_into().map_err(Error::issue)?)
            }
            HostName::Ip(address) => rcgen::SanType::IpAddress(*address),
        })
    }
}

impl From<IpAddr> for San {
    fn from(address: IpAddr) -> Self {
        Self(HostName::Ip(address))
    }
}

impl FromStr for San {
    type Err = Error;

    fn from_str(input: &str) -> Result<Self, Error> {
        parse(input).ok_or_else(|| Error::San {
            input: input.to_owned(),
            hint: hint(input.trim()),
        })
    }
}

impl fmt::Display for San {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            HostName::Dns(name) => name.fmt(f),
            HostName::Ip(address) => address.fmt(f),
        }
    }
}

fn parse(input: &str) -> Option<San> {
    let name = input.trim();
    let name = name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase();
    let unbracketed = name
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    if let Ok(address) = unbracketed.unwrap_or(&name).parse::<IpAddr>() {
        return Some(address.into());
    }
    let valid =
        DnsName::try_from(name.strip_prefix("*.").unwrap_or(&name)).is_ok() && !name.ends_with('.');
    valid.then_some(San(HostName::Dns(name)))
}

/// Says what to write in place of `input`, which is not a name.
fn hint(input: &str) -> String {
    match host_in_url(input) {
        Some(host) => format!("write {host}, without scheme, port or path"),
        None if !input.is_ascii() => "write an international name in its xn-- form".into(),
        None => "write it like api.example.com, *.example.com, 192.0.2.1 or 2001:db8::1".into(),
    }
}

/// The host of a URL, whose scheme, port and path may each be missing.
fn host_in_url(url: &str) -> Option<San> {
    let without_scheme = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = without_scheme.split('/').next().unwrap_or_default();
    if let Some(host) = parse(authority) {
        return Some(host);
    }
    if let Ok(address) = authority.parse::<SocketAddr>() {
        return Some(address.ip().into());
    }
    let (host, port) = authority.rsplit_once(':')?;
    port.parse::<u16>().ok()?;
    parse(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_are_normalized() {
        let sans = San::parse_list(" API.Test. ,*.Apps.test,,10.0.0.1, [2001:DB8::0:1] ,").unwrap();
        let shown: Vec<_> = sans.iter().map(San::to_string).collect();
        assert_eq!(
            shown,
            ["api.test", "*.apps.test", "10.0.0.1", "2001:db8::1"]
        );
    }

    #[test]
    fn urls_and_ports_are_refused_with_the_right_spelling() {
        for (input, right) in [
            ("https://a.test", "a.test"),
            ("https://A.test:6443/x", "a.test"),
            ("a.test:443", "a.test"),
            ("10.0.0.1:443", "10.0.0.1"),
            ("https://[::1]:443", "::1"),
        ] {
            let message = input.parse::<San>().unwrap_err().to_string();
            assert!(message.contains(&format!("write {right},")), "{message}");
        }
    }

    #[test]
    fn malformed_names_are_refused() {
        for input in [
            "",
            ".",
            "*",
            "a.*.test",
            "a b",
            "a..test",
            "a.test..",
            "10.0.0.256",
            "bücher.test",
            "-a.test",
        ] {
            assert!(input.parse::<San>().is_err(), "{input}");
        }
    }

    #[test]
    fn a_wildcard_covers_one_label() {
        let covers = |host: &str| {
            "*.a.test"
                .parse::<San>()
                .unwrap()
                .covers(&host.parse().unwrap())
        };
        assert!(covers("x.a.test"));
        assert!(!covers("a.test") && !covers("x.y.a.test"));
    }
}
