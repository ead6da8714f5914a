//! Checks that every call in a model's reply gets one answer, and that a vendor's tool is translated faithfully.
//!
//! The input is the reply's JSON. Its calls are found and translated, and none is run.

#![no_main]

use serde_json::Value;
use toolhaft::{ErrorCode, fuzzing};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(reply) = serde_json::from_slice::<Value>(input) else { return };
    let (calls, messages) = match fuzzing::refuse_calls(reply.clone()) {
        Ok(found) => found,
        Err(error) => return assert!(error.code() != ErrorCode::Failed && error.message().len() < 1000, "{error}"),
    };
    let asked: Vec<_> = calls.iter().map(|call| call.id.as_deref()).collect();
    assert_eq!(answered_ids(&messages), asked);

    let (in_a_list, _) = fuzzing::refuse_calls(vec![reply].into()).unwrap();
    assert_eq!(in_a_list.len(), calls.len(), "a list of one item holds other calls than the item");

    for (tool, arguments) in calls.into_iter().filter_map(|call| call.translation) {
        let Ok(arguments) = arguments else { continue };
        assert!(arguments.is_object(), "{arguments}");
        if tool == "patch" {
            // The path is what `patch` holds the whole diff to, so the two must agree.
            let heading = arguments["patch"].as_str().unwrap().split('\n').nth(1).unwrap();
            assert_eq!(heading.split_once(": ").unwrap().1, arguments["path"]);
        }
        if matches!(tool, "delete" | "move") {
            // Only the memory tool has these two commands.
            for path in ["path", "source", "destination"].iter().filter_map(|name| arguments.get(name)) {
                assert!(path.as_str().unwrap().starts_with("/memories"), "{path} has left the memory");
            }
        }
    }
});

fn answered_ids(messages: &[Value]) -> Vec<Option<&str>> {
    let mut answers = Vec::new();
    for message in messages {
        match message["content"].as_array().or(message["parts"].as_array()) {
            Some(parts) => answers.extend(parts.iter().map(|part| part.get("functionResponse").unwrap_or(part))),
            None => answers.push(message),
        }
    }
    let keys = ["tool_use_id", "tool_call_id", "call_id", "id"];
    answers.into_iter().map(|answer| keys.iter().find_map(|key| answer[key].as_str())).collect()
}
