//! Which proxy the environment asks for, read as curl and Go read it.

use std::net::IpAddr;

use anyhow::Result;
use ureq::{Proxy, ProxyProtocol, http::Uri};

use crate::error::failure;

/// `variable` gives the value of one in the environment.
pub fn for_uri(uri: &Uri, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Proxy>> {
    let either_case = |name: &str| {
        let names = [name.to_owned(), name.to_uppercase()].into_iter();
        let mut set = names.filter_map(|name| Some((variable(&name)?, name)));
        set.find(|(value, _)| !value.trim().is_empty())
    };
    let (own, port) = match uri.scheme_str() {
        Some("https") => ("https_proxy", 443),
        _ => ("http_proxy", 80),
    };
    let Some((proxy, name)) = either_case(own).or_else(|| either_case("all_proxy")) else {
        return Ok(None);
    };
    let host = plain(uri.host().unwrap_or_default());
    let port = uri.port_u16().unwrap_or(port);
    let exceptions = either_case("no_proxy").unwrap_or_default().0;
    let exceptions = exceptions.split(|c: char| c == ',' || c.is_whitespace());
    let mut exceptions = exceptions.chain(["localhost", "127.0.0.0/8", "::1"]);
    if exceptions.any(|exception| covers(exception, &host, port)) {
        return Ok(None);
    }
    match Proxy::new(proxy.trim()) {
        Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => {
            Ok(Some(proxy))
        }
        // Its value can hold a password.
        _ => Err(failure(
            format!("{name} does not name an HTTP proxy"),
            format!("set it to http://HOST:PORT, or add {host} to no_proxy"),
        )),
    }
}

fn plain(host: &str) -> String {
    host.trim_matches(['[', ']', '.']).to_ascii_lowercase()
}

/// An exception is `*`, a network, or an address or domain with or without a port.
fn covers(exception: &str, host: &str, port: u16) -> bool {
    let address = |text: &str| text.parse().ok().as_ref().map(IpAddr::to_canonical);
    if let Some((network, bits)) = exception.split_once('/') {
        let differing = match (address(&plain(network)), address(host)) {
            (Some(IpAddr::V4(a)), Some(IpAddr::V4(b))) => {
                u128::from((a.to_bits()) ^ b.to_bits()) << 96
            }
            (Some(IpAddr::V6(a)), Some(IpAddr::V6(b))) => a.to_bits() ^ b.to_bits(),
            _ => return false,
        };
        return bits
            .parse()
            .is_ok_and(|bits: u32| differing.leading_zeros() >= bits);
    }
    let name = match exception
        .rsplit_once(':')
        .filter(|_| address(&plain(exception)).is_none())
    {
        Some((name, only)) if only.parse() == Ok(port) => name,
        Some(_) => return false,
        None => exception,
    };
    match (plain(name.trim_start_matches("*.")).as_str(), address(host)) {
        ("*", _) => true,
        ("", _) => false,
        (name, Some(host)) => address(name) == Some(host),
        (name, None) => {
            (host.strip_suffix(name)).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(url: &str, variables: &[(&str, &str)]) -> Result<Option<String>> {
        let variable = |name: &str| {
            let found = variables.iter().find(|(key, _)| *key == name);
            found.map(|(_, value)| value.to_string())
        };
        Ok(for_uri(&url.parse()?, variable)?.map(|proxy| proxy.host().to_owned()))
    }

    #[test]
    fn each_scheme_has_its_own_variable_and_loopback_has_none() {
        let secure = [("HTTPS_PROXY", "http://s:1")];
        let both = [
            secure[0],
            ("http_proxy", "p:1"),
            ("ALL_PROXY", "http://a:1"),
        ];
        for (url, variables, expected) in [
            ("https://db.test", &secure[..], Some("s")),
            ("http://db.test", &secure, None),
            ("http://db.test", &both, Some("p")),
            ("https://db.test", &both[1..], Some("a")),
            ("https://localhost:8443", &both, None),
            ("http://127.0.0.2", &both, None),
            ("http://[::1]:80", &both, None),
        ] {
            assert_eq!(proxy(url, variables).unwrap().as_deref(), expected, "{url}");
        }
    }

    #[test]
    fn exceptions_are_read_as_people_write_them() {
        let list =
            " corp.test , .lab.test  *.dev.test,,10.0.0.0/8, 192.0.2.7:8123 fd00::/8 2001:db8::1";
        let is_direct = |host: &str, list| {
            let variables = [("http_proxy", "p:1"), ("NO_PROXY", list)];
            proxy(&format!("http://{host}"), &variables)
                .unwrap()
                .is_none()
        };
        for host in [
            "corp.test",
            "DB.Corp.test.",
            "a.lab.test",
            "a.dev.test",
            "10.1.2.3",
            "192.0.2.7:8123",
            "[fd12::1]",
            "[2001:db8::1]",
        ] {
            assert!(is_direct(host, list), "{host}");
        }
        for host in [
            "notcorp.test",
            "corp.test.other",
            "11.0.0.1",
            "192.0.2.7",
            "[fe00::1]",
        ] {
            assert!(!is_direct(host, list) && is_direct(host, "*"), "{host}");
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_not_passed_by() {
        let error = proxy(
            "https://db.test",
            &[("all_proxy", "socks5://me:secret@p:1")],
        );
        let text = format!("{:#}", error.unwrap_err());
        assert!(
            text.contains("all_proxy") && !text.contains("secret"),
            "{text}"
        );
    }
}
