//! Checks MCP clients' files, the `${VARIABLES}` in their entries, and env files. No server is started.
//!
//! The input is tried as each client's file, and as the text of an env file.

#![no_main]

mod support;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;

use serde_json::json;
use toolhaft::{Settings, ToolError, fuzzing};

const FILES: [&str; 3] = ["root/.mcp.json", "root/.cursor/mcp.json", "root/.vscode/mcp.json"];
/// The host's variable `KEY` holds this secret, which itself looks like a variable.
const SECRET: &str = "walnut${NEXT}";
/// The value of `NEXT`. No input is short enough to spell it, so it shows only where `NEXT` was filled in.
static NEXT: LazyLock<String> = LazyLock::new(|| "n".repeat(5000));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(text) = str::from_utf8(input) else { return };
    if text.starts_with('{') {
        for file in FILES {
            a_secret_is_filled_in_once_and_never_shown(text, &support::folder().join(file));
        }
    } else {
        an_env_file_gives_usable_names_or_a_line_number(text);
        a_quoted_value_reads_back(text);
    }
});

fn a_secret_is_filled_in_once_and_never_shown(text: &str, file: &Path) {
    let Ok(settings) = with_file(file, text, || Settings::from_file(file)) else { return };
    let host = [("KEY", SECRET), ("NEXT", &NEXT), ("EMPTY", "")].map(|(name, value)| (name.into(), value.into()));
    // The input may spell a word with escapes, and could then hold it without our seeing so.
    let may_hold = |word: &str| text.contains(word) || text.contains(['\\', '\'']);
    for launch in fuzzing::launches(&settings, &host, Path::new("/dev/null")) {
        let (words, variables) = match launch {
            Ok(launch) => launch,
            Err(error) => {
                assert!(may_hold("walnut") || !error.message().contains("walnut"), "{error}");
                continue;
            }
        };
        for value in words.iter().chain(variables.values()) {
            assert!(may_hold("NEXT") || !value.contains(&*NEXT), "a variable's value was searched for more");
        }
        if let [shell, option, script, ..] = &words[..]
            && (shell == "sh" && option == "-c")
        {
            let names_an_editors_variable = text.contains("${env:") || text.contains("${input:");
            let may_show = may_hold("walnut") || names_an_editors_variable;
            assert!(may_show || !script.contains("walnut"), "a value became a shell's code: {script}");
        }
    }
}

fn an_env_file_gives_usable_names_or_a_line_number(text: &str) {
    match read_env_file(text) {
        Ok(variables) => {
            for name in variables.keys() {
                assert!(!name.is_empty() && !name.contains(char::is_whitespace), "{name:?} is no variable's name");
            }
        }
        Err(error) => {
            let message = error.message();
            assert!(message.contains(" at line ") || message.contains("binary"), "{message}");
            assert!(!message.contains("walnut"), "{message}");
        }
    }
}

fn a_quoted_value_reads_back(value: &str) {
    // A file with many control characters is refused as binary.
    if value.contains(|c: char| c.is_control() && !c.is_ascii_whitespace()) {
        return;
    }
    let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('\r', r"\r");
    let variables = read_env_file(&format!("A=\"{escaped}\" # note\nB=2\n")).unwrap();
    assert_eq!(variables, [("A".into(), value.into()), ("B".into(), "2".into())].into());
}

fn read_env_file(text: &str) -> Result<BTreeMap<String, String>, ToolError> {
    let file = support::folder().join("server.env");
    let settings = Settings::from_json(json!({"mcp_servers": {"a": {"command": "a", "envFile": "a"}}})).unwrap();
    let host: [(OsString, OsString); 0] = [];
    let (_, variables) = with_file(&file, text, || fuzzing::launches(&settings, &host, &file).remove(0))?;
    Ok(variables)
}

/// The file is removed afterwards, because overwriting it in the next run would make ext4 wait for the disk.
fn with_file<T>(file: &Path, text: &str, read: impl FnOnce() -> T) -> T {
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(file, text).unwrap();
    let result = read();
    std::fs::remove_file(file).unwrap();
    result
}
