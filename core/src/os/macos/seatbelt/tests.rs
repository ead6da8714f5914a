use super::*;

fn policy(network: Network, paths: &[(&str, Permission)]) -> Policy {
    let mut policy = Policy::new(Permission::Read, network);
    for (path, permission) in paths {
        policy.set(Path::new(path), *permission);
    }
    policy
}

#[test]
fn inner_paths_come_later_and_the_folders_above_them_are_pinned() {
    let policy = policy(
        Network::On,
        &[
            ("/Users/me/work/.git/hooks", Permission::Read),
            ("/Users/me/work", Permission::Write),
            ("/Users/me/.ssh", Permission::Hidden),
        ],
    );
    let (rules, paths) = path_rules(&policy);
    assert_eq!(
        rules,
        r#"(allow file-read* (subpath (param "PATH_0")))
(deny file-write* (subpath (param "PATH_0")))
(deny file-read* file-write* (subpath (param "PATH_1")))
(allow file-read* file-write* (subpath (param "PATH_2")))
(allow file-read* (subpath (param "PATH_3")))
(deny file-write* (subpath (param "PATH_3")))
(deny file-write-unlink (literal (param "PATH_4")))
(deny file-write-unlink (literal (param "PATH_5")))
"#
    );
    let work = "/Users/me/work";
    let expected = ["/", "/Users/me/.ssh", work, "/Users/me/work/.git/hooks", work, "/Users/me/work/.git"];
    assert_eq!(paths, expected.map(Path::new));
}

#[test]
fn offline_allows_only_unix_sockets_in_writable_folders() {
    let words = command_line(Path::new("sandbox-exec"), &policy(Network::Off, &[("/work", Permission::Write)]));
    let profile = words[2].to_str().unwrap();
    let network_rules: Vec<&str> = profile.lines().filter(|line| line.contains("(allow network")).collect();
    assert_eq!(
        network_rules,
        [
            r#"(allow network-bind (local unix-socket (subpath (param "PATH_1"))))"#,
            r#"(allow network-outbound (remote unix-socket (subpath (param "PATH_1"))))"#,
        ]
    );
}

#[test]
fn the_proxy_and_listed_sockets_are_all_that_a_profile_opens() {
    let network_rules = |network| {
        let mut policy = policy(network, &[]);
        policy.sockets = Some(vec!["/run/db".into()]);
        let words = command_line(Path::new("sandbox-exec"), &policy);
        assert_eq!(words[4], "-DPATH_1=/run/db");
        let profile = words[2].to_str().unwrap();
        profile.lines().filter(|line| line.contains("(allow network")).map(String::from).collect::<Vec<_>>()
    };
    let listed = r#"(allow network-outbound (remote unix-socket (subpath (param "PATH_1"))))"#;
    assert_eq!(
        network_rules(Network::Proxy { ports: vec![5432] }),
        [listed, r#"(allow network-outbound (remote tcp "localhost:5432"))"#]
    );
    assert_eq!(network_rules(Network::On), [listed].into_iter().chain(INTERNET.lines().skip(1)).collect::<Vec<_>>());
}

#[test]
fn a_path_is_never_part_of_the_profile() {
    let hostile = "/a\"))\n(allow default) ;\\ -DPATH_0=/";
    let line = |path| command_line(Path::new("sandbox-exec"), &policy(Network::On, &[(path, Permission::Hidden)]));
    let words = line(hostile);
    assert_eq!(words[..3], line("/plain")[..3]);
    assert_eq!(words[3..], ["-DPATH_0=/", &format!("-DPATH_1={hostile}")]);
}

#[test]
fn a_command_is_given_its_own_terminal_or_none() {
    let program = ["sandbox-exec".into()];
    assert_eq!(wrapper(&program, Some("/dev/ttys004".as_ref())), ["sandbox-exec", "-DTERMINAL=/dev/ttys004", "--"]);
    assert_eq!(wrapper(&program, None), ["sandbox-exec", "-DTERMINAL=/dev/null", "--"]);
}

#[test]
fn each_part_of_the_profile_closes_its_brackets() {
    for part in [BASE, ALWAYS, INTERNET, NETWORK, CERTIFICATES] {
        let code: String = part.lines().filter(|line| !line.starts_with(';')).collect();
        assert_eq!(code.matches('(').count(), code.matches(')').count());
        assert!(part.ends_with('\n'));
    }
}

/// Tries a stand-in for `sandbox-exec` that runs `script`, with the trial's three paths in $6, $7 and $8.
fn prove_stand_in(script: &str) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("sandbox-exec");
    let text = format!("#!/bin/sh\nwhile [ \"$1\" != -- ]; do shift; done\n{script}\n");
    // Another process writes it, since a file that any thread's child has open for writing cannot be run.
    let write = ["-c", r#"printf %s "$1" >"$0" && chmod +x "$0""#];
    assert!(std::process::Command::new("/bin/sh").args(write).arg(&program).arg(text).status().unwrap().success());
    prove(&program).map_err(|unavailable| unavailable.reason)
}

#[test]
fn the_trial_passes_only_a_sandbox_that_enforces_all_three_rules() {
    let fault = |fault: &str| Err(format!("Seatbelt does not work here, since {fault}"));
    assert_eq!(prove_stand_in(r#"echo >"$6""#), Ok(()));
    assert_eq!(prove_stand_in("echo 'sandbox_apply: refused'; exit 71"), fault("a write that was allowed failed"));
    assert_eq!(prove_stand_in(r#"shift; exec "$@""#), fault("a write that was forbidden succeeded"));
    assert_eq!(prove_stand_in(r#"echo >"$6"; /bin/cat "$8""#), fault("a hidden file could be read"));
}

#[test]
fn a_missing_program_is_no_sandbox() {
    let unavailable = prove(Path::new("/nonexistent/sandbox-exec")).unwrap_err();
    assert!(unavailable.reason.starts_with("Seatbelt could not be tried"));
    assert!(!unavailable.is_temporary);
}
