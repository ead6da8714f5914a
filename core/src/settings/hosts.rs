//! The entries of `sandbox.allow_hosts`, and the destinations that they are matched against.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use serde::Deserialize;

use crate::text::clip;

const MAX_NAME_BYTES: usize = 253;

/// A machine as a client names it, in the one spelling that rules are compared with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Host {
    Name(String),
    Address(IpAddr),
}

/// Where a command wants to connect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Destination {
    pub(crate) host: Host,
    pub(crate) port: u16,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct HostRule {
    pattern: Pattern,
    /// `None` stands for every port.
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum Pattern {
    Exact(Host),
    /// Every name with this ending, which starts with a dot.
    Below(String),
    /// Every name, and every public address.
    Any,
}

impl Host {
    /// Reads an address or a name. Anything else is `None`, so a name is safe to show and to put into a request.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let unbracketed = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
        if let Ok(address) = unbracketed.parse::<IpAddr>() {
            return Some(Self::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
        };
        // A resolver takes `127.1` and `0x7f000001` for addresses, and no real name ends in a number.
        let last = name.rsplit('.').next()?;
        let is_number = last.bytes().all(|byte| byte.is_ascii_digit()) || last.starts_with("0x");
        let is_name = name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label) && !is_number;
        if is_name { Some(Self::Name(name)) } else { None }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => formatter.write_str(name),
            Self::Address(address) => address.fmt(formatter),
        }
    }
}

impl Destination {
    /// The addresses that it stands for if it is this machine's loopback, and otherwise none.
    pub(crate) fn loopback_addresses(&self) -> Vec<SocketAddr> {
        let both = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        let addresses: &[IpAddr] = match &self.host {
            Host::Name(name) if name == "localhost" || name.ends_with(".localhost") => &both,
            Host::Address(address) if address.is_unspecified() => &both,
            Host::Address(address) if address.is_loopback() => std::slice::from_ref(address),
            _ => &[],
        };
        addresses.iter().map(|address| SocketAddr::new(*address, self.port)).collect()
    }
}

impl From<SocketAddr> for Destination {
    fn from(address: SocketAddr) -> Self {
        Self { host: Host::Address(address.ip().to_canonical()), port: address.port() }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Name(name) => write!(formatter, "{name}:{}", self.port),
            Host::Address(address) => SocketAddr::new(*address, self.port).fmt(formatter),
        }
    }
}

impl HostRule {
    pub(crate) fn allows(&self, destination: &Destination) -> bool {
        let matches_host = match (&self.pattern, &destination.host) {
            (Pattern::Exact(listed), host) => listed == host,
            (Pattern::Below(ending), Host::Name(name)) => name.ends_with(ending),
            (Pattern::Below(_), Host::Address(_)) => false,
            (Pattern::Any, Host::Name(_)) => true,
            (Pattern::Any, Host::Address(address)) => is_public(*address),
        };
        matches_host && self.port.is_none_or(|port| port == destination.port)
    }

    /// The one port of the host's loopback that it lists, if it is such a rule.
    pub(crate) fn loopback_port(&self) -> Option<SocketAddr> {
        match self.pattern {
            Pattern::Exact(Host::Address(address)) if address.is_loopback() => Some((address, self.port?).into()),
            _ => None,
        }
    }
}

impl From<Destination> for HostRule {
    fn from(Destination { host, port }: Destination) -> Self {
        Self { pattern: Pattern::Exact(host), port: Some(port) }
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(entry: String) -> Result<Self, String> {
        let problem = || {
            // A URL may hold a password, so one is not repeated.
            let shown = if entry.contains('@') { "a URL".into() } else { format!("`{}`", clip(&entry, 100)) };
            format!(
                "{shown} is not a host. Write one as example.org, *.example.org, 10.0.0.5 or [::1], in ASCII, with an \
                 optional :PORT"
            )
        };
        let text = entry.trim();
        let (host, port) = match text.rsplit_once(':') {
            // An IPv6 address has colons of its own, and takes a port only after brackets.
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                (host, Some(port.parse().ok().filter(|port| *port != 0).ok_or_else(problem)?))
            }
            _ => (text, None),
        };
        let pattern = match host.strip_prefix("*.").map(Host::parse) {
            Some(Some(Host::Name(name))) => Pattern::Below(format!(".{name}")),
            Some(_) => return Err(problem()),
            None if host == "*" => Pattern::Any,
            None => Pattern::Exact(Host::parse(host).ok_or_else(problem)?),
        };
        Ok(Self { pattern, port })
    }
}

/// Whether `address` is on the internet, and not this machine's, a private network's or a cloud's own.
pub(crate) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_reserved = matches!(address.octets(), [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _]);
            !(is_reserved || address.is_private() || address.is_loopback() || address.is_link_local())
        }
        IpAddr::V6(address) => match address.segments() {
            // A gateway passes these two forms on to the IPv4 address within them.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(rule: &str, host: &str, port: u16) -> bool {
        let destination = Destination { host: Host::parse(host).unwrap(), port };
        HostRule::try_from(rule.to_owned()).unwrap().allows(&destination)
    }

    #[test]
    fn a_rule_covers_its_own_hosts_and_ports_and_no_others() {
        let cases = [
            ("example.org", "example.org", 22, true),
            (" Example.ORG. ", "EXAMPLE.org.", 443, true),
            ("example.org", "www.example.org", 443, false),
            ("example.org", "example.org.evil.test", 443, false),
            ("example.org:443", "example.org", 80, false),
            ("*.example.org", "a.b.example.org", 443, true),
            ("*.example.org", "example.org", 443, false),
            ("*.example.org", "badexample.org", 443, false),
            ("127.0.0.1:5432", "127.0.0.1", 5432, true),
            ("127.0.0.1:5432", "[::ffff:127.0.0.1]", 5432, true),
            ("127.0.0.1:5432", "127.0.0.1", 5433, false),
            ("127.0.0.1:5432", "127.0.0.2", 5432, false),
            ("[::1]:80", "0:0::1", 80, true),
            ("::1", "[::1]", 81, true),
            ("*", "example.org", 443, true),
            ("*", "93.184.215.14", 443, true),
            ("*", "10.0.0.1", 443, false),
            ("*:443", "example.org", 22, false),
        ];
        for (rule, host, port, expected) in cases {
            assert_eq!(allows(rule, host, port), expected, "{rule} for {host}:{port}");
        }
    }

    #[test]
    fn what_is_not_a_host_is_refused() {
        let entries = [
            "",
            "https://example.org",
            "example.org/path",
            "a b",
            "a..b",
            ".example.org",
            "*example.org",
            "a.*.org",
            "*.10.0.0.1",
            "10.0.0.0/8",
            "example.org:0",
            "example.org:65536",
            "example.org:",
            "bücher.example",
            "127.1",
            "2130706433",
            "0x7f000001",
            "0177.0.0.1",
            "a\r\nb",
            "a\0.example.org",
            "fe80::1%eth0",
        ];
        for entry in entries {
            assert!(HostRule::try_from(entry.to_owned()).is_err(), "{entry:?}");
        }
        assert!(!HostRule::try_from("https://me:walnut@example.org".to_owned()).unwrap_err().contains("walnut"));
    }

    #[test]
    fn only_addresses_on_the_internet_are_public() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 100.127.255.254 127.0.0.1 127.9.9.9 169.254.1.2 172.16.0.1 \
            172.31.255.255 192.0.0.9 192.168.1.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 fc00::1 \
            fd12::1 fe80::1 fec0::1 ff02::1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1::";
        for address in private.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        let public = "1.2.3.4 100.63.0.1 100.128.0.1 172.32.0.1 223.1.1.1 2606:2800::1 ::ffff:1.2.3.4 64:ff9b::1.2.3.4";
        for address in public.split_whitespace() {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn any_text_that_is_a_host_reads_back_the_same() {
        let parts = ["a", "Z", "0", "255", ".", ":", "[", "]", "-", "*", "ffff", "0x", " ", "é", "/"];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(1..9)).map(|_| random.choice(parts).unwrap()).collect();
            let Some(host) = Host::parse(&text) else { continue };
            let destination = Destination { host, port: 80 };
            assert_eq!(HostRule::try_from(destination.to_string()), Ok(destination.into()), "{text:?}");
        }
    }
}
