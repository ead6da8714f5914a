//! Tells from its name whether a variable or a field holds a secret.
//!
//! A name is read as words, whether they are set apart by `_`, `-`, `.` or camelCase.

use std::ffi::OsStr;

/// One of these makes a variable secret wherever it stands, and whatever stands beside it.
const ALWAYS_SECRET: [&str; 5] = ["key", "token", "secret", "password", "credentials"];

/// No ordinary word ends like one of these, so anything may be joined in front, as in `PGPASSWORD`.
const LONG_WORDS: [&str; 9] =
    ["password", "passwd", "pswd", "passcode", "passphrase", "secret", "token", "credential", "authorization"];

/// Ordinary words end like these, as `BYPASS` and `MONKEY` do. They count alone, or joined to one of [`QUALIFIERS`].
const SHORT_WORDS: [&str; 5] = ["key", "pass", "pwd", "pw", "cred"];

/// These count only at the end of a variable's name, as in `GITHUB_PAT`, and not in `SSH_AUTH_SOCK`.
const ENDINGS: [&str; 4] = ["_auth", "_auth_config", "_auth_header", "_pat"];

/// A variable's name may end in `KEY`, `PASS` or `PWD` joined to any product's name, as `STRIPEKEY` does.
/// These are the words that only look so.
const LOOK_ALIKES: &str = "askpass bypass compass donkey hockey hotkey jockey lackey mickey monkey multipass oldpwd \
    overpass sortkey surpass trespass turkey turnkey underpass whiskey";

/// These say whose key or password it is, as in `APIKEY` and `SSHPASS`.
const QUALIFIERS: [&str; 32] = [
    "access",
    "account",
    "admin",
    "api",
    "app",
    "auth",
    "client",
    "database",
    "db",
    "deploy",
    "encryption",
    "ftp",
    "gpg",
    "key",
    "ldap",
    "license",
    "mail",
    "master",
    "mongo",
    "pg",
    "priv",
    "private",
    "proxy",
    "redis",
    "root",
    "secret",
    "signing",
    "smtp",
    "sql",
    "ssh",
    "store",
    "user",
];

/// With one of these in front, a name is a count or a switch, as `MAX_TOKENS` and `SKIP_AUTH` are.
const HARMLESS_BEFORE: [&str; 15] = [
    "max", "min", "num", "total", "input", "output", "sort", "first", "second", "single", "use", "no", "skip",
    "enable", "disable",
];

/// With one of these behind, a name only says something about a secret, as `SECRETS_DIR` does.
const HARMLESS_AFTER: [&str; 14] = [
    "dir",
    "file",
    "path",
    "url",
    "count",
    "limit",
    "per",
    "rate",
    "threshold",
    "length",
    "through",
    "env",
    "enabled",
    "required",
];

/// Whether an environment variable or a command's option is named like a secret.
pub fn is_secret_variable(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    // Git refuses to start if one of its numbered settings is missing.
    let is_git_setting = name.strip_prefix("GIT_CONFIG_KEY_").is_some_and(|number| number.parse::<u32>().is_ok());
    if is_git_setting || name == "PWD" {
        return false;
    }
    let words = split_words(&name);
    let is_secret = |(at, word): (usize, &String)| {
        let is_ending = at + 1 == words.len() && ends_like_a_secret(&words);
        (is_ending || is_secret_word(word)) && !is_harmless(&words, at)
    };
    words.iter().any(|word| ALWAYS_SECRET.contains(&word.as_str())) || words.iter().enumerate().any(is_secret)
}

/// Whether a name in a program or in a URL's query is that of a secret. Programs have many keys and
/// tokens that are none, so this takes fewer names than an environment does: only the last word counts.
pub fn is_secret_field(name: &str) -> bool {
    let words = split_words(name);
    match words.as_slice() {
        [.., qualifier, last] if singular(last) == "key" => QUALIFIERS.contains(&qualifier.as_str()),
        [last] if singular(last) == "key" => false,
        [.., last] if ALWAYS_SECRET.contains(&last.as_str()) => true,
        [.., last] => is_secret_word(last) && !is_harmless(&words, words.len() - 1),
        [] => false,
    }
}

/// Whether a variable's name has one of the endings that count only there.
fn ends_like_a_secret(words: &[String]) -> bool {
    let name = format!("_{}", words.join("_"));
    if ENDINGS.iter().any(|ending| name.ends_with(ending)) {
        return true;
    }
    let name = singular(&name);
    let is_look_alike = LOOK_ALIKES.split(' ').any(|word| name.ends_with(word));
    !is_look_alike && ["key", "pass", "pwd"].iter().any(|short| name.ends_with(short))
}

fn is_secret_word(word: &str) -> bool {
    let word = singular(word);
    if let Some(front) = LONG_WORDS.iter().find_map(|long| word.strip_suffix(long)) {
        return !HARMLESS_BEFORE.contains(&front);
    }
    let is_qualified = |front: &str| front.is_empty() || QUALIFIERS.iter().any(|qualifier| front.ends_with(qualifier));
    SHORT_WORDS.iter().filter_map(|short| word.strip_suffix(short)).any(is_qualified)
}

/// Whether the words around the secret-looking word `at` show that the name is not that of a secret.
fn is_harmless(words: &[String], at: usize) -> bool {
    let previous = words[..at].last().map_or("", String::as_str);
    // GitHub Actions puts `INPUT_` before the name of each input, secrets included.
    let is_an_input = previous == "input" && words[at] != "tokens";
    let follows_harmless = HARMLESS_BEFORE.contains(&previous) && !is_an_input;
    let is_a_limit = words[..at].iter().any(|word| word == "max");
    let precedes_harmless = words[at + 1..].iter().any(|word| HARMLESS_AFTER.contains(&word.as_str()));
    follows_harmless || is_a_limit || precedes_harmless
}

fn singular(word: &str) -> &str {
    if word.ends_with("ss") { word } else { word.strip_suffix('s').unwrap_or(word) }
}

/// Splits a name into words in lower case. Digits only set words apart, so that `KEY2` is a key.
fn split_words(name: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut previous = '_';
    for letter in name.chars() {
        let starts_word = !previous.is_alphabetic() || (previous.is_lowercase() && letter.is_uppercase());
        previous = letter;
        if !letter.is_alphabetic() {
            continue;
        }
        match words.last_mut() {
            Some(word) if !starts_word => word.push(letter.to_ascii_lowercase()),
            _ => words.push(letter.to_ascii_lowercase().into()),
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_known_by_their_short_joined_and_plural_spellings() {
        let secret = "API_KEY api-key PGPASSWORD SSHPASS DBPWD ORACLE_PWD SMTP_PASS DB_PASS_PROD ADMIN_PW LDAP_PASSWD \
            GPG_PASSPHRASE MAPS_APIKEY OPENAIAPIKEY AWS_ACCESSKEY SECRETKEY AUTHTOKEN CLIENTSECRET API_KEYS BOT_TOKENS \
            APP_SECRETS PASSWORDS GCP_CREDS CREDENTIAL GITHUB_PAT REDISCLI_AUTH npm_config__authToken KEY2 db.password \
            STRIPEKEY RABBITPASS ORACLEPWD DOCKER_AUTH_CONFIG INPUT_APIKEY";
        for name in secret.split_whitespace() {
            assert!(is_secret_variable(name.as_ref()), "{name}");
        }
        let harmless = "PATH PWD OLDPWD MONKEY KEYBOARD HOTKEYS BYPASS_PROXY COMPASS_HOME PASSENGER_PORT GIT_ASKPASS \
            PGPASSFILE SSH_AUTH_SOCK XAUTHORITY GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM MAX_TOKENS MAXTOKENS \
            MAX_THINKING_TOKENS TOKENS_PER_MINUTE SECRETARY SECRETS_DIR PASS_THROUGH SKIP_AUTH GIT_CONFIG_KEY_12 \
            INPUT_TOKENS SUDO_ASKPASS WHISKEY APP_CONFIG COMPAT";
        for name in harmless.split_whitespace() {
            assert!(!is_secret_variable(name.as_ref()), "{name}");
        }
    }

    #[test]
    fn a_programs_own_keys_and_tokens_are_no_secrets() {
        for name in ["password", "dbPass", "DB_PWD", "apiKeys", "apikey", "access_token", "Authorization", "creds"] {
            assert!(is_secret_field(name), "{name}");
        }
        for name in ["key", "keys", "CACHE_KEY", "token_url", "max_tokens", "EMAIL_PAT", "first_pass", "bypass", ""] {
            assert!(!is_secret_field(name), "{name}");
        }
    }
}
