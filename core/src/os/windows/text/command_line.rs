//! Joins a program's arguments into the one line that Windows passes on, so that each arrives as the text that it was.
//!
//! Each program splits that line itself. Nearly all follow the C runtime's rules, but `cmd` has rules of its own, and
//! it is `cmd` that runs a batch file such as `npx.cmd`.

/// The longest line that `CreateProcess` takes, and the longest that `cmd` does, in UTF-16 units.
const MAX_LENGTH: usize = 32_766;
const MAX_CMD_LENGTH: usize = 8_191;

/// The variable that holds a batch file's path and arguments.
pub(in crate::os) const BATCH_VARIABLE: &str = "TOOLHAFT_BATCH";

/// How to start a program.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::os) enum Invocation {
    /// Start the program itself, with this line.
    Direct(String),
    /// Start `cmd` with `line`, and with `call` in [`BATCH_VARIABLE`].
    Batch { line: String, call: String },
}

/// Works out how to run `program` with `arguments` in `folder`. An error is the reason why that cannot be done.
pub(in crate::os) fn invocation(program: &str, arguments: &[&str], folder: &str) -> Result<Invocation, String> {
    let name = program.rsplit(['\\', '/']).next().unwrap_or(program).to_ascii_lowercase();
    let is_batch = name.ends_with(".cmd") || name.ends_with(".bat");
    if (is_batch || name == "cmd.exe") && folder.starts_with(r"\\") {
        return Err("cmd cannot start in a folder on a network share, and would use another in its place".into());
    }
    if is_batch {
        // cmd expands a variable once, and does not look for more in its value. So a `%` in there stays text.
        let words = [format!("\"{program}\"")].into_iter().chain(arguments.iter().map(|word| quote_for_batch(word)));
        let call = checked_for_cmd(words.collect::<Vec<_>>().join(" "))?;
        return Ok(Invocation::Batch { line: format!("cmd.exe /d /e:on /v:off /s /c \"%{BATCH_VARIABLE}%\""), call });
    }
    if let ("cmd.exe", ["/d", "/s", "/c", script]) = (&*name, arguments) {
        // With `/s`, cmd removes the outer quotes and reads the rest as it would at its prompt.
        return checked_for_cmd(format!("\"{program}\" /d /s /c \"{script}\"")).map(Invocation::Direct);
    }
    let mut line = format!("\"{program}\"");
    for argument in arguments {
        line.push(' ');
        line += &quote(argument);
    }
    if line.encode_utf16().count() > MAX_LENGTH {
        return Err(format!("Windows takes a command line of at most {MAX_LENGTH} characters. Put it in a file"));
    }
    Ok(Invocation::Direct(line))
}

/// Fails if a batch file's `call` has the name of one of `variables` between percent signs.
///
/// cmd passes that on as text, but a file that hands its arguments to `call` has them expanded once more.
pub(in crate::os) fn check_names_no_variable(call: &str, variables: &[&str]) -> Result<(), String> {
    let pieces: Vec<&str> = call.split('%').collect();
    let enclosed = pieces.get(1..pieces.len() - 1).unwrap_or_default();
    let mut names = enclosed.iter().filter_map(|piece| piece.split(':').next());
    match names.find(|name| variables.iter().any(|variable| variable.eq_ignore_ascii_case(name))) {
        Some(name) => Err(format!("it is a batch file, which could take %{name}% in its arguments for a variable")),
        None => Ok(()),
    }
}

fn checked_for_cmd(line: String) -> Result<String, String> {
    if line.contains(['\r', '\n']) {
        return Err("cmd would drop all that follows a line break. Join commands with &&, or use a file".into());
    }
    if line.encode_utf16().count() > MAX_CMD_LENGTH {
        return Err(format!(
            "cmd takes a line of at most {MAX_CMD_LENGTH} characters, its own path included. Put it in a file"
        ));
    }
    Ok(line)
}

/// Quotes an argument for the C runtime.
fn quote(argument: &str) -> String {
    // The programs that come with Git for Windows also expand wildcards, braces and `@file` unless they are quoted.
    let is_plain = !argument.is_empty() && !argument.contains(|c: char| c <= ' ' || "\"'*?[{}()~@".contains(c));
    if is_plain { argument.into() } else { in_quotes(argument, "\\\"") }
}

/// Quotes an argument for a batch file, which will hand it to a program.
///
/// cmd knows no `\"`, and would take what follows one for its own syntax. A doubled quote suits both readers.
fn quote_for_batch(argument: &str) -> String {
    let is_plain = !argument.is_empty() && argument.chars().all(|c| c.is_ascii_alphanumeric() || "+-./:@_".contains(c));
    if is_plain { argument.into() } else { in_quotes(argument, "\"\"") }
}

/// Puts `text` in quotes, with `inner_quote` for each of its own. Backslashes count double just before a quote.
fn in_quotes(text: &str, inner_quote: &str) -> String {
    let pieces = text.split('"').map(|piece| {
        let backslashes = &piece[piece.trim_end_matches('\\').len()..];
        format!("{piece}{backslashes}")
    });
    format!("\"{}\"", pieces.collect::<Vec<_>>().join(inner_quote))
}

/// Splits arguments as Microsoft's "Parsing C command-line arguments" describes. Tests check the quoting by it.
#[cfg(any(test, fuzzing))]
pub(crate) fn split(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut is_quoted = false;
    let mut rest = line.chars().peekable();
    while let Some(c) = rest.next() {
        if matches!(c, ' ' | '\t') && !is_quoted {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match c {
            '\\' => {
                let count = 1 + std::iter::from_fn(|| rest.next_if_eq(&'\\')).count();
                let is_before_quote = rest.peek() == Some(&'"');
                *word += &"\\".repeat(if is_before_quote { count / 2 } else { count });
                word.extend(rest.next_if(|_| is_before_quote && count % 2 == 1));
            }
            '"' if is_quoted && rest.next_if_eq(&'"').is_some() => word.push('"'),
            '"' => is_quoted = !is_quoted,
            c => word.push(c),
        }
    }
    words.extend(word);
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_arguments(random: &mut fastrand::Rng) -> Vec<String> {
        let pieces = ["\\", "\"", " ", "\t", "a", "é", "&", "|", "%PATH%", "^", "(", ">", "*", "!"];
        let argument = |random: &mut fastrand::Rng| {
            (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>()
        };
        (0..random.usize(..4)).map(|_| argument(random)).collect()
    }

    #[test]
    fn a_program_gets_its_arguments_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let arguments = random_arguments(&mut random);
            let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
            let Ok(Invocation::Direct(line)) = invocation(r"C:\a b\p.exe", &words, r"C:\") else { panic!() };
            assert_eq!(split(&line)[1..], arguments, "{line}");
        }
    }

    #[test]
    fn cmd_sees_no_syntax_in_a_batch_files_arguments_and_its_program_gets_them_back() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let arguments = random_arguments(&mut random);
            let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
            let Ok(Invocation::Batch { call, .. }) = invocation(r"C:\a&b\NPX.CMD", &words, r"C:\") else { panic!() };
            let outside_quotes: String = call.split('"').step_by(2).collect();
            assert!(outside_quotes.chars().all(|c| c == 'a' || c == ' '), "{call}");
            assert_eq!(split(&call)[1..], arguments, "{call}");
        }
    }

    #[test]
    fn only_a_variables_name_between_percent_signs_is_refused() {
        for call in ["%path%", "5% of %PATH:~1,2%"] {
            assert!(check_names_no_variable(call, &["Path"]).is_err(), "{call}");
        }
        for call in ["", "path", "%path", "path%", "a%20b%20c", "100%%"] {
            assert_eq!(check_names_no_variable(call, &["Path"]), Ok(()), "{call}");
        }
    }

    #[test]
    fn a_line_for_cmd_is_passed_as_it_was_typed() {
        let line = invocation(r"C:\cmd.exe", &["/d", "/s", "/c", r#"echo "a\" & dir"#], r"C:\");
        assert_eq!(line, Ok(Invocation::Direct(r#""C:\cmd.exe" /d /s /c "echo "a\" & dir""#.into())));
    }

    #[test]
    fn what_would_not_arrive_whole_is_refused() {
        let problem =
            |program, argument: &str, folder| invocation(program, &["/d", "/s", "/c", argument], folder).unwrap_err();
        for program in [r"C:\cmd.exe", r"C:\x.bat"] {
            assert!(problem(program, "a\nb", r"C:\").contains("line break"));
            assert!(problem(program, &"a".repeat(9000), r"C:\").contains("at most 8191"));
            assert!(problem(program, "a", r"\\host\share\").contains("network share"));
        }
        assert!(problem(r"C:\p.exe", &"a".repeat(40_000), r"C:\").contains("at most 32766"));
    }
}
