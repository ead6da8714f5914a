//! Finds the passwords inside URLs, such as those that `DATABASE_URL` or `HTTPS_PROXY` hold.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Mask, is_secret_field};

/// The characters that a part of a URL holds only in percent-encoded form.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A user name of this length, with no password, is an access token.
const SHORTEST_TOKEN: usize = 20;

/// Local setups use these as passwords. To mask them outside their URL would garble ordinary output.
const PLACEHOLDERS: [&str; 12] =
    ["password", "pass", "secret", "test", "admin", "root", "postgres", "mysql", "redis", "docker", "local", "example"];

/// Adds to `mask` each password of each URL in `text`, in the spellings that programs print.
pub(crate) fn mask_url_passwords(text: &str, mask: &mut Mask) {
    if let Some(password) = password_without_scheme(text) {
        add_password(mask, text, ":", password, "@");
    }
    // Some programs escape each slash when they write JSON.
    for part in text.split("://").skip(1).chain(text.split(r":\/\/").skip(1)) {
        let url = leading_url(part);
        match url_login(url).map(|login| login.split_once(':').unwrap_or((login, ""))) {
            Some((token, "" | "x-oauth-basic")) if token.len() >= SHORTEST_TOKEN => mask.add(token),
            Some((_, password)) => add_password(mask, url, ":", password, "@"),
            None => {}
        }
        for parameter in url.split(['?', '&', ';']).skip(1) {
            if let Some((name, password)) = parameter.split_once('=')
                && is_secret_field(name)
            {
                add_password(mask, url, &format!("{name}="), password, "");
            }
        }
    }
}

/// Finds the password in a URL with no scheme.
///
/// Proxies and Go's database drivers take those, as in `user:password@host:3128` and `user:password@tcp(host)/shop`.
/// The port or the protocol tells them from the likes of `node:22@sha256:...`.
fn password_without_scheme(text: &str) -> Option<&str> {
    let (login, address) = text.rsplit_once('@')?;
    let (user, password) = login.split_once(':')?;
    if text.contains("://") || user.contains(['/', ' ']) || user == "jdbc" {
        return None;
    }
    let port = address.split('/').next()?.rsplit_once(':').map(|(_, port)| port);
    let has_port = port.is_some_and(|port| port.parse::<u16>().is_ok());
    if has_port || address.starts_with("tcp(") || address.starts_with("unix(") { Some(password) } else { None }
}

/// The start of `text`, up to where a URL must end. It may stand among other words, or inside JSON.
fn leading_url(text: &str) -> &str {
    text.split(|c: char| c.is_whitespace() || c == '"').next().unwrap_or_default()
}

/// The `user` or `user:password` before a URL's host. `text` starts after a URL's scheme.
pub(crate) fn url_login(text: &str) -> Option<&str> {
    let url = leading_url(text);
    let authority = url.split(['/', '?', '#']).next().unwrap_or_default();
    if let Some((login, _)) = authority.rsplit_once('@') {
        return Some(login);
    }
    // People paste in a password with `/`, `?` or `#` as it is. What follows the colon is then no port.
    let (_, port) = authority.rsplit_once(':')?;
    if port.parse::<u16>().is_ok() || port.ends_with(']') {
        return None;
    }
    url.split_once('@').map(|(login, _)| login)
}

/// Masks each spelling of a password that stands between `before` and `after` in `url`.
///
/// A password that could be an ordinary word is masked only in that context.
fn add_password(mask: &mut Mask, url: &str, before: &str, password: &str, after: &str) {
    if password.is_empty() {
        return;
    }
    let decoded = percent_decode_str(password).decode_utf8_lossy();
    let encoded = utf8_percent_encode(&decoded, RESERVED).to_string();
    let encoded_twice = utf8_percent_encode(password, RESERVED).to_string();
    // A shell that lists its variables puts each in one kind of quotes or the other.
    let in_double_quotes = password.replace('\\', r"\\").replace('$', r"\$").replace('`', r"\`");
    let in_single_quotes = password.replace('\'', r"'\''");
    // Masking a password that is also the user's or the database's name would tell what it is.
    let is_also_a_name = url.split([':', '@', '/', '?']).filter(|part| *part == password).count() > 1;
    let is_ordinary = password.len() < Mask::SHORTEST || is_also_a_name || PLACEHOLDERS.contains(&password);
    let spellings =
        BTreeSet::from([password, &decoded, &encoded, &encoded_twice, &in_double_quotes, &in_single_quotes]);
    for spelling in spellings {
        if is_ordinary {
            mask.add_between(before, spelling, after);
        } else {
            mask.add(spelling);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(value: &str, output: &str) -> String {
        let mut mask = Mask::default();
        mask_url_passwords(value, &mut mask);
        mask.applied(output).into_owned()
    }

    #[test]
    fn a_password_is_masked_in_any_kind_of_url() {
        for url in [
            "mysql+pymysql://app:{}@db:3306/shop",
            "redis://:{}@cache/0",
            "amqp://me@corp:{}@[::1]:5672",
            "--index https://plain.invalid/a,https://ci:{}@mirror.invalid/simple --quiet",
        ] {
            for password in ["walnut-7", "x", "p%40ss%2F1", "at@sign", "with/slash#1", "a:b", "naïve"] {
                // A slash after a user name with `@` leaves no way to tell where the host is.
                if url.contains("me@corp") && password.contains('/') {
                    continue;
                }
                let value = url.replace("{}", password);
                assert_eq!(masked(&value, &value), url.replace("{}", "[redacted]"));
            }
        }
        let query = "jdbc:postgresql://db/shop?user=app&password=walnut&ssl=true";
        assert_eq!(masked(query, query), query.replace("walnut", "[redacted]"));
        let json = r#"{"cache":"redis://:walnut@cache:6379","owner":"ops@shop.invalid"}"#;
        assert_eq!(masked(json, "walnut"), "[redacted]");
        let token = "https://0123456789abcdefghijklmn@git.invalid/a.git";
        assert_eq!(masked(token, token), "https://[redacted]@git.invalid/a.git");
    }

    #[test]
    fn a_password_is_masked_alone_and_however_it_is_encoded() {
        assert_eq!(masked("db://u:p%40ss@h", "p@ss p%40ss p%2540ss"), "[redacted] [redacted] [redacted]");
    }

    #[test]
    fn a_password_is_masked_where_the_scheme_is_missing_or_escaped() {
        for url in ["ann:{}@proxy.invalid:3128", "app:{}@tcp(db:3306)/shop", r#"{"db":"mysql:\/\/app:{}@db\/shop"}"#] {
            let value = url.replace("{}", "walnut");
            assert_eq!(masked(&value, &value), url.replace("{}", "[redacted]"));
        }
        for value in
            ["node:22-slim@sha256:0a1b", "/bin:/opt/python@3:80", "jdbc:oracle:thin:@db:1521/shop", "git@host:22"]
        {
            assert_eq!(masked(value, value), value);
        }
    }

    #[test]
    fn ordinary_text_stays_as_it_is() {
        for url in ["https://host:8443/a@b", "ssh://git@host/a", "http://[::1]/@me", "https://host/?page=2&key=name"] {
            assert_eq!(masked(url, url), url);
        }
        let url = "postgres://shop:shop@db/orders";
        assert_eq!(masked(url, &format!("shop {url}")), "shop postgres://shop:[redacted]@db/orders");
    }
}
