//! Checks a notebook's cells against serde's reading of the same JSON, and that an edit changes only their sources.
//!
//! The input has the old text on its first line, the new text on its second, and then the notebook.

#![no_main]

use serde_json::Value;
use toolhaft::fuzzing;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(input) = str::from_utf8(input) else { return };
    let [old, new, json] = input.splitn(3, '\n').collect::<Vec<_>>()[..] else { return };
    let rendered = fuzzing::render_notebook(json);
    let Some(notebook) = parse(json) else { return };
    let sources: Option<Vec<_>> = notebook["cells"].as_array().and_then(|cells| cells.iter().map(source).collect());
    assert_eq!(rendered.is_ok(), sources.is_some(), "{rendered:?}");
    let (Ok(rendered), Some(sources)) = (rendered, sources) else { return };

    let mut rest = &*rendered;
    for source in &sources {
        (_, rest) = rest.split_once(&source.replace('\0', "\u{fffd}")).expect("each source is shown, in its order");
    }
    if !old.is_empty() {
        an_edit_changes_only_the_sources(json, notebook, old, &new.replace('|', "\n"));
    }
});

fn an_edit_changes_only_the_sources(json: &str, mut before: Value, old: &str, new: &str) {
    let Some(edited) = fuzzing::edit_notebook(json, old, new) else { return };
    let mut after = parse(&edited).expect("an edit leaves valid JSON");
    let cells = before["cells"].as_array_mut().unwrap().iter_mut().zip(after["cells"].as_array_mut().unwrap());
    for (old_cell, new_cell) in cells {
        let (was, is) = (source(old_cell).unwrap(), source(new_cell).unwrap());
        // New lines take the line endings that are around them.
        if ![&was, old, new].iter().any(|text| text.contains('\r')) {
            assert_eq!(is, was.replace(old, new));
        }
        old_cell["source"].take();
        new_cell["source"].take();
    }
    assert_eq!(before, after);
}

fn parse(json: &str) -> Option<Value> {
    let repaired = serde_json::from_slice(&fuzzing::replace_lone_surrogates(json.as_bytes())).ok();
    if let Ok(plain) = serde_json::from_str::<Value>(json) {
        assert_eq!(repaired, Some(plain), "JSON with no lone surrogate was changed");
    }
    repaired
}

fn source(cell: &Value) -> Option<String> {
    match &cell["source"] {
        Value::Array(lines) => lines.iter().map(Value::as_str).collect(),
        other => other.as_str().map(String::from),
    }
}
