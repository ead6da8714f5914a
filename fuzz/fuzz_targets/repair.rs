//! Checks that repairing arguments keeps their meaning, and that no error quotes a value.
//!
//! The input has a JSON Schema on the first line, and arguments on each later one.

#![no_main]

use serde_json::Value;
use toolhaft::fuzzing::Schema;

/// A word that no error may show. The seeds and the dictionary use it as a value.
const SECRET: &str = "walnut";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.split(|byte| *byte == b'\n').map(serde_json::from_slice::<Value>);
    let Some(Ok(source)) = lines.next() else { return };
    let Ok(schema) = Schema::compile(&source) else { return };
    for sent in lines.flatten() {
        let mut arguments = sent.clone();
        let verdict = schema.admit(&mut arguments);
        assert_eq!(verdict.is_ok(), schema.is_valid(&arguments));
        assert!(!schema.is_valid(&sent) || arguments == sent, "valid arguments became {arguments}");
        assert!(means_the_same(&sent, &arguments), "{sent} does not say {arguments}");
        if let Err(message) = verdict {
            let may_show = source.to_string().contains(SECRET) || is_in_a_name(&arguments);
            assert!(!message.is_empty() && (may_show || !message.contains(SECRET)), "{message:?}");
        }
    }
});

/// Whether `repaired` is `sent`, apart from JSON that came out of strings and fields that were null.
fn means_the_same(sent: &Value, repaired: &Value) -> bool {
    match (sent, repaired) {
        _ if sent == repaired => true,
        (Value::String(text), _) => serde_json::from_str(text).is_ok_and(|inner| means_the_same(&inner, repaired)),
        (Value::Array(sent), Value::Array(repaired)) => {
            sent.len() == repaired.len()
                && sent.iter().zip(repaired).all(|(sent, repaired)| means_the_same(sent, repaired))
        }
        (Value::Object(sent), Value::Object(repaired)) => {
            repaired.keys().eq(sent.keys().filter(|name| repaired.contains_key(*name)))
                && sent.iter().all(|(name, value)| means_the_same(value, repaired.get(name).unwrap_or(&Value::Null)))
        }
        _ => false,
    }
}

fn is_in_a_name(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(is_in_a_name),
        Value::Object(fields) => fields.iter().any(|(name, value)| name.contains(SECRET) || is_in_a_name(value)),
        _ => false,
    }
}
