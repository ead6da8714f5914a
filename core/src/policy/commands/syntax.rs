//! Finds the commands in a shell script, with tree-sitter's bash grammar.
//!
//! The grammar is not bash itself, and the script may go to zsh. So only listed kinds of node are
//! trusted, and whatever could hide a command from the grammar is reported as opaque.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

/// A word after unquoting. `None` if it is known only as the script runs, and may then be any number of words.
pub(super) type Word = Option<String>;

pub(super) enum Finding {
    Command(Vec<Word>),
    /// A variable is set that programs or the shell itself may act on.
    Assignment(String),
    /// This text, or what it describes, may hide a command.
    Opaque(String),
}

const PARSE_TIMEOUT: Duration = Duration::from_secs(2);

/// These kinds of node only hold other nodes.
const STRUCTURE: [&str; 27] = [
    "program",
    "list",
    "pipeline",
    "subshell",
    "redirected_statement",
    "negated_command",
    "if_statement",
    "elif_clause",
    "else_clause",
    "while_statement",
    "do_group",
    "case_statement",
    "case_item",
    "function_definition",
    "command_name",
    "concatenation",
    "string",
    "process_substitution",
    "herestring_redirect",
    "variable_assignments",
    "array",
    "binary_expression",
    "unary_expression",
    "parenthesized_expression",
    "brace_expression",
    "simple_expansion",
    "number",
];
/// These kinds of node hold only text that the shell does not run.
const INERT: [&str; 9] = [
    "raw_string",
    "ansi_c_string",
    "variable_name",
    "special_variable_name",
    "test_operator",
    "heredoc_start",
    "heredoc_end",
    "heredoc_body",
    "heredoc_content",
];
/// No operator inside these kinds of node acts on the command around them.
const ENCLOSED: [&str; 6] =
    ["string", "raw_string", "ansi_c_string", "expansion", "command_substitution", "arithmetic_expansion"];

/// Lists the commands of `script`, the variables that it sets, and the parts that cannot be seen through.
pub(super) fn analyse(script: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    // The grammar splits a word at a line continuation and at some control characters. A shell does not.
    let is_split = |(at, _): (usize, &str)| !script[..at].ends_with([' ', '\t']) || script[..at].ends_with("\\ ");
    if script.match_indices("\\\n").any(is_split) {
        findings.push(Finding::Opaque("a word that goes on in the next line".into()));
        findings.extend(analyse_as_written(&script.replace("\\\n", "")));
    }
    if script.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')) {
        findings.push(Finding::Opaque("a control character".into()));
    }
    findings.extend(analyse_as_written(script));
    findings
}

fn analyse_as_written(script: &str) -> Vec<Finding> {
    let Some(tree) = parse(script) else { return vec![Finding::Opaque("a command so long".into())] };
    let mut analyser = Analyser { script, findings: Vec::new() };
    // The walk uses a stack and not recursion, since a script can nest as deep as it is long.
    let mut pending = vec![tree.root_node()];
    while let Some(node) = pending.pop() {
        if !analyser.visit(node) || analyser.skips_a_word(node) {
            analyser.findings.push(Finding::Opaque(crate::text::clip(analyser.text(node), 100).into()));
        }
        let first = pending.len();
        pending.extend(node.named_children(&mut node.walk()));
        pending[first..].reverse();
    }
    if tree.root_node().has_error() {
        analyser.findings.push(Finding::Opaque("syntax that is not plain bash".into()));
    }
    analyser.findings
}

fn parse(script: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let started = Instant::now();
    let mut check_time = |_: &ParseState| {
        if started.elapsed() < PARSE_TIMEOUT { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut check_time);
    parser.parse_with_options(&mut |at, _| script.as_bytes().get(at..).unwrap_or_default(), None, Some(options))
}

struct Analyser<'a> {
    script: &'a str,
    findings: Vec<Finding>,
}

impl<'a> Analyser<'a> {
    fn text(&self, node: Node<'_>) -> &'a str {
        self.script.get(node.byte_range()).unwrap_or_default()
    }

    /// Records what `node` runs or sets, and returns whether it is understood. Its children are visited either way.
    fn visit(&mut self, node: Node<'_>) -> bool {
        let text = self.text(node);
        match node.kind() {
            "command" => self.visit_command(node),
            "declaration_command" | "unset_command" => {
                self.record_keyword(node);
                // An option such as `declare -i` makes the shell evaluate a variable's content.
                children(node).iter().all(|child| matches!(child.kind(), "variable_assignment" | "variable_name"))
            }
            "test_command" => {
                self.record_keyword(node);
                // To a shell `[` is a plain command, which an operator ends. The grammar reads on to the `]`.
                let is_whole = text.starts_with("[[ ") || (text.starts_with("[ ") && !self.has_operator(node));
                is_whole && !evaluates_variables(text)
            }
            "variable_assignment" | "for_statement" => self.visit_assignment(node),
            "file_descriptor" => text.bytes().all(|byte| byte.is_ascii_digit()),
            // The grammar takes the words after a redirection for more of its target.
            "file_redirect" => field(node, "destination").len() <= 1,
            "heredoc_redirect" => self.is_plain_heredoc(node),
            // Inside backticks, a backslash can escape a further substitution that the grammar does not see.
            "command_substitution" => !(text.starts_with('`') && text.contains('\\')),
            "expansion" => {
                !text[2..].contains(['(', '[', '!', '=', '~', '`', '\'', '\\'])
                    && !text.contains("@P")
                    && !has_computed_offset(text)
            }
            // A name in arithmetic is evaluated, and its content can run a command.
            "arithmetic_expansion" => !text[1..].contains(|c: char| c.is_alphabetic() || "$`_".contains(c)),
            "compound_statement" => !text.starts_with("(("),
            // A shell takes `#` for a comment only at the start of a word.
            "comment" => {
                let before = &self.script[..node.start_byte()];
                (before.is_empty() || before.ends_with([' ', '\t', '\n', ';'])) && !before.ends_with("\\ ")
            }
            "word" | "regex" | "extglob_pattern" => !has_substitution(text) && !text.contains('\n'),
            "string_content" => !has_substitution(text),
            kind => STRUCTURE.contains(&kind) || INERT.contains(&kind),
        }
    }

    fn visit_command(&mut self, node: Node<'_>) -> bool {
        let parts = [field(node, "name"), field(node, "argument")].concat();
        // Where the grammar sees two words with no space between, a shell sees one.
        let are_apart =
            parts.windows(2).all(|pair| self.script[pair[0].end_byte()..].starts_with([' ', '\t', '<', '>']));
        let words: Vec<_> = parts.iter().map(|part| self.word(*part)).collect();
        // `printf -v`, `read` and `test -v` run what a subscript holds, as in `a[$(command)]`.
        let runs_subscript =
            |word: &String| word.split_once('[').is_some_and(|(name, rest)| is_name(name) && has_substitution(rest));
        let has_subscript = words.iter().flatten().any(runs_subscript);
        self.findings.push(Finding::Command(words));

        let children = children(node);
        for assignment in children.iter().filter(|child| child.kind() == "variable_assignment") {
            let name = self.text(*assignment).split('=').next().unwrap_or_default();
            self.findings.push(Finding::Assignment(name.into()));
        }
        are_apart && !has_subscript && children.iter().all(|child| child.kind() != "subshell")
    }

    /// Records a command that the grammar treats as syntax, such as `export` or `[`, with unknown arguments.
    fn record_keyword(&mut self, node: Node<'_>) {
        let keyword = node.child(0).map(|keyword| self.text(keyword).to_owned());
        self.findings.push(Finding::Command(vec![keyword, None]));
    }

    fn visit_assignment(&mut self, node: Node<'_>) -> bool {
        /// Setting one of these redefines a command, or makes the shell run one.
        const REDEFINING: [&str; 6] = ["functions", "aliases", "commands", "BASH_ALIASES", "BASH_CMDS", "PS4"];
        let names = [field(node, "name"), field(node, "variable")].concat();
        let name = names.first().map_or("", |name| self.text(*name));
        // By custom a script's own variables are in lower case, but zsh ties `path` and others to real ones.
        if name.contains(|c: char| c.is_ascii_uppercase()) || name.ends_with("path") || name.ends_with("_proxy") {
            self.findings.push(Finding::Assignment(name.into()));
        }
        // The grammar also takes `1a=b` for an assignment, which a shell runs as a command.
        is_name(name) && !name.starts_with(|c: char| c.is_ascii_digit()) && !REDEFINING.contains(&name)
    }

    /// Whether a here-document runs nothing, and ends for a shell where it ends for the grammar.
    fn is_plain_heredoc(&self, node: Node<'_>) -> bool {
        let children = children(node);
        let child = |kind: &str| children.iter().copied().find(|child| child.kind() == kind);
        let Some(end) = child("heredoc_end") else { return false };
        let start = child("heredoc_start").map_or("", |start| self.text(start));
        let body = child("heredoc_body").map_or("", |body| self.text(body));

        let delimiter = start.trim_matches(['\'', '"']);
        let ends_at_delimiter =
            self.text(end) == delimiter && is_name(delimiter) && !body.lines().any(|line| line.trim() == delimiter);
        let (before, after) = (&self.script[..end.start_byte()], &self.script[end.end_byte()..]);
        let end_has_own_line =
            before.trim_end_matches('\t').ends_with('\n') && (after.is_empty() || after.starts_with('\n'));
        // The shell expands the body unless the delimiter is in quotes.
        let may_run_code = start == delimiter && (has_substitution(body) || body.contains("${"));
        field(node, "argument").is_empty() && ends_at_delimiter && end_has_own_line && !may_run_code
    }

    /// Whether text between the children of `node` belongs to none of them. The grammar skips some, such as an escaped
    /// space or a lone `-`, which is a word to a shell.
    fn skips_a_word(&self, node: Node<'_>) -> bool {
        let whole = match node.kind() {
            "program" => 0..self.script.len(),
            // These nodes hold text of their own.
            "string" | "heredoc_body" => return false,
            _ if node.child_count() == 0 => return false,
            _ => node.byte_range(),
        };
        let mut cursor = node.walk();
        let mut gaps = self.text_outside(whole, node.children(&mut cursor));
        gaps.any(|gap| !gap.replace("\\\n", "").trim_ascii().is_empty())
    }

    /// Whether `node` holds an operator or a newline outside quotes and substitutions.
    fn has_operator(&self, node: Node<'_>) -> bool {
        let mut pending = vec![node];
        let mut enclosed = Vec::new();
        while let Some(node) = pending.pop() {
            if ENCLOSED.contains(&node.kind()) {
                enclosed.push(node);
            } else {
                pending.extend(children(node));
            }
        }
        enclosed.sort_by_key(Node::start_byte);
        self.text_outside(node.byte_range(), enclosed)
            .any(|bare| bare.replace("\\\n", "").contains(['|', '&', ';', '\n']))
    }

    /// The parts of `whole` that lie outside `nodes`, which are in order.
    fn text_outside<'t>(
        &self,
        whole: Range<usize>,
        nodes: impl IntoIterator<Item = Node<'t>>,
    ) -> impl Iterator<Item = &'a str> {
        let (script, mut from) = (self.script, whole.start);
        let covered = nodes.into_iter().map(|node| node.byte_range()).chain(std::iter::once(whole.end..whole.end));
        covered.map(move |next| {
            let gap = script.get(from..next.start).unwrap_or_default();
            from = next.end;
            gap
        })
    }

    /// The value of a word, if it has no expansion or glob, and so is known before the script runs.
    fn word(&self, node: Node<'_>) -> Word {
        let mut pending = vec![node];
        let mut has_brace = false;
        while let Some(node) = pending.pop() {
            let text = self.text(node);
            has_brace |= node.kind() == "word" && text.contains('{');
            match node.kind() {
                "command_name" | "concatenation" | "string" => pending.extend(node.children(&mut node.walk())),
                "word" if text.contains(['*', '?', '[', '$']) && text != "[" => return None,
                "word" | "number" | "raw_string" | "string_content" | "\"" => {}
                _ => return None,
            }
        }
        let text = self.text(node);
        // To zsh, a leading brace opens a group even with no space after it.
        let expands = has_brace
            && (text.contains(',') || text.contains("..") || (text.starts_with('{') && !text.starts_with("{}")));
        if expands {
            return None;
        }
        let mut words = shlex::split(text)?;
        if words.len() == 1 { words.pop() } else { None }
    }
}

/// The children of `node`, without its punctuation and keywords.
fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

/// The children that the grammar calls `name`.
fn field<'t>(node: Node<'t>, name: &str) -> Vec<Node<'t>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Whether a shell could find a substitution in `text`.
fn has_substitution(text: &str) -> bool {
    let bare = text.replace("\\\\", "").replace("\\`", "").replace("\\$", "");
    ["`", "$(", "$[", "<(", ">("].iter().any(|opening| bare.contains(opening))
}

/// Whether a test evaluates a variable's content, which can run a command. `-v`, and the numeric tests of `[[`, take
/// their operands as arithmetic.
fn evaluates_variables(test: &str) -> bool {
    let words: Vec<_> = test.split_whitespace().collect();
    let is_number = |word: &str| matches!(word, "$?" | "$#") || word.bytes().all(|byte| byte.is_ascii_digit());
    let compares = |three: &[&str]| {
        ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"].contains(&three[1]) && !(is_number(three[0]) && is_number(three[2]))
    };
    words.contains(&"-v") || (test.starts_with("[[") && words.windows(3).any(compares))
}

/// Whether `${name:offset}` has a variable in its offset, which is evaluated as arithmetic.
fn has_computed_offset(expansion: &str) -> bool {
    expansion.split_once(':').is_some_and(|(_, rest)| {
        !rest.starts_with(['-', '+', '?']) && rest.contains(|c: char| c.is_alphabetic() || "$_".contains(c))
    })
}
