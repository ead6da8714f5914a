//! Shows a notebook as its cells, each with its source and its outputs.

use super::{Json, Notebook};
use crate::text::{TerminalCleaner, clip};

/// The forms of an output that are shown as text, best first.
const TEXT_TYPES: [&str; 3] = ["text/markdown", "text/latex", "text/plain"];

impl Notebook<'_> {
    pub(crate) fn render(&self) -> String {
        let mut text = String::new();
        for (index, cell) in self.cells.iter().enumerate() {
            let kind = cell.get("cell_type").text();
            push_lines(&mut text, &format!("--- Cell {}: {} ---", index + 1, clip(&kind, 40)));
            push_lines(&mut text, &cell.get("source").text());
            for (name, _) in cell.get("attachments").fields() {
                push_lines(&mut text, &format!("--- Attachment, not shown: {} ---", clip(&name, 200)));
            }
            for output in cell.get("outputs").items() {
                push_output(&mut text, output);
            }
        }
        // A NUL would make the text pass for binary data.
        text.replace('\0', "\u{fffd}")
    }
}

fn push_output(text: &mut String, output: Json<'_>) {
    let (heading, body) = match output.get("output_type").text().as_str() {
        "stream" => (format!("Output: {}", clip(&output.get("name").text(), 40)), output.get("text").text()),
        "error" => {
            let traceback: Vec<_> = output.get("traceback").items().map(Json::text).collect();
            let (name, message) = (output.get("ename").text(), output.get("evalue").text());
            ("Error".into(), format!("{name}: {message}\n{}", traceback.join("\n")))
        }
        _ => describe_data(output.get("data")),
    };
    push_lines(text, &format!("--- {heading} ---"));
    push_lines(text, &without_escapes(&body));
}

/// Returns a heading that names the forms of an output that are left out, and the best form that is text.
fn describe_data(data: Json<'_>) -> (String, String) {
    let types: Vec<_> = data.fields().map(|(mime_type, _)| mime_type).collect();
    let best = TEXT_TYPES.iter().find(|wanted| types.iter().any(|present| present == *wanted));
    let body = best.map(|mime_type| data.get(mime_type).text()).unwrap_or_default();
    let others: Vec<_> = types.iter().map(String::as_str).filter(|present| !TEXT_TYPES.contains(present)).collect();
    if others.is_empty() {
        return ("Output".into(), body);
    }
    (format!("Output ({} not shown)", clip(&others.join(", "), 200)), body)
}

/// Removes a traceback's colours, and all but the last state of a progress bar.
fn without_escapes(output: &str) -> String {
    let mut cleaner = TerminalCleaner::new(false);
    let mut cleaned = Vec::new();
    cleaner.feed(output.as_bytes(), &mut cleaned);
    cleaner.finish(&mut cleaned);
    String::from_utf8_lossy(&cleaned).into_owned()
}

fn push_lines(text: &mut String, lines: &str) {
    text.push_str(lines);
    if !lines.is_empty() && !lines.ends_with('\n') {
        text.push('\n');
    }
}
