use serde_json::{Value, json};

use super::{MAX_QUERY_BYTES, ToolIndex, ToolSpec};

fn plain_tools(tools: &[(&str, &str)]) -> Vec<ToolSpec> {
    tools.iter().map(|(name, description)| ToolSpec::new(*name, *description, json!({}))).collect()
}

fn search<'a>(specs: &'a [ToolSpec], query: &str) -> Vec<&'a str> {
    let found = ToolIndex::new(specs.iter()).search(query);
    found.into_iter().map(|position| specs[position].name.as_str()).collect()
}

fn catalogue() -> Vec<ToolSpec> {
    plain_tools(&[
        ("github_list_pull_request_reviews", "List pull request reviews."),
        ("github_list_pull_requests", "Returns those that are open in a repository, with their authors and labels."),
        ("github_create_issue", "Opens an issue."),
        ("issues.list", "Lists the tickets of a project."),
        ("GET_WEATHER", "Gets the weather."),
        ("getWeather", "Returns the forecast for a city."),
        ("search", "Looks a phrase up on the web."),
        ("files", "Shows a folder."),
        ("search_files", "Finds text on the disk."),
        ("slack_search_messages", "Searches the messages of a channel."),
        ("play_video", "Plays from YouTube."),
        ("who_am_i", "Returns the current user."),
        ("tianqi", "查询城市的天气"),
        ("reserver", "Réserve un hôtel."),
    ])
}

#[test]
fn a_name_that_ends_with_a_dot_finds_its_own_tool() {
    let specs = plain_tools(&[("list", ""), ("list.", "")]);
    assert_eq!(search(&specs, "list."), ["list.", "list"]);
}

#[test]
fn the_right_tools_come_first() {
    let cases: &[(&str, &[&str])] = &[
        // These are keywords and questions.
        ("create github issue", &["github_create_issue"]),
        ("What are the forecasts for Oslo?", &["getWeather"]),
        ("repo", &["github_list_pull_requests"]),
        ("youtube", &["play_video"]),
        ("hotel", &["reserver"]),
        ("北京的天气如何", &["tianqi"]),
        // These are names.
        ("getWeather", &["getWeather", "GET_WEATHER"]),
        ("GET_WEATHER", &["GET_WEATHER", "getWeather"]),
        ("getweather", &["getWeather"]),
        (" search\n", &["search"]),
        ("issues_list", &["issues.list"]),
        ("who am I?", &["who_am_i"]),
        ("list_pull_requests", &["github_list_pull_requests"]),
        ("To list pull request reviews, I want `play_video`.", &["play_video"]),
        ("Search the messages of a channel with issues.list.", &["issues.list"]),
        // In these, `search` is only a word.
        ("search files", &["search_files"]),
        ("search slack", &["slack_search_messages"]),
    ];
    let specs = catalogue();
    for (query, expected) in cases {
        let mut found = search(&specs, query);
        found.truncate(expected.len());
        assert_eq!(found, *expected, "{query}");
    }
}

#[test]
fn every_tool_in_a_list_of_names_comes_before_the_others() {
    let cases: &[(&str, &[&str])] = &[
        ("who_am_i github_list_pull_requests", &["github_list_pull_requests", "who_am_i"]),
        ("select:issues.list,getWeather", &["getWeather", "issues.list"]),
        ("search, files and play_video", &["files", "play_video", "search"]),
    ];
    let specs = catalogue();
    for (query, expected) in cases {
        let mut found = search(&specs, query);
        found.truncate(expected.len());
        found.sort_unstable();
        assert_eq!(found, *expected, "{query}");
    }
}

#[test]
fn a_query_that_matches_nothing_finds_nothing() {
    for query in ["", " ", "*", "...", "the", "zebra", "what is a zebra", "rep", "12345"] {
        assert_eq!(search(&catalogue(), query), [""; 0], "{query}");
        assert_eq!(search(&[], query), [""; 0], "{query}");
    }
}

#[test]
fn ties_keep_the_order_of_the_list() {
    let specs = plain_tools(&[("c1", "Sends mail."), ("a1", "Sends mail."), ("d1", "Prints."), ("b1", "Sends mail.")]);
    assert_eq!(search(&specs, "mail"), ["c1", "a1", "b1"]);
}

#[test]
fn the_stronger_match_ranks_higher() {
    let cases = [
        ("mail", ("send_note", "Mail."), ("send_mail", "Note.")),
        ("mail", ("x1", "Sends mail, faxes and letters."), ("x2", "Sends mail.")),
        ("list", ("x1", "Listener, listings2, listbox."), ("x2", "List, mail, fax.")),
        ("404 mail", ("x1", "404."), ("x2", "Mail.")),
    ];
    for (query, weaker, stronger) in cases {
        assert_eq!(search(&plain_tools(&[weaker, stronger]), query), [stronger.0, weaker.0], "{query}");
    }
}

#[test]
fn the_texts_of_a_schema_are_found_and_its_keywords_are_not() {
    let cases = [
        (json!({"properties": {"zebraCount": true}}), true),
        (json!({"properties": {"x": {"description": "A zebra."}}}), true),
        (json!({"properties": {"x": {"items": {"enum": [1, null, "zebra"]}}}}), true),
        (json!({"properties": {"x": {"anyOf": [{"const": "zebra"}]}}}), true),
        (json!({"$ref": "#/$defs/x", "$defs": {"x": {"properties": {"zebra": {"$ref": "#"}}}}}), true),
        (json!({"type": "string", "properties": {"x": {"pattern": "zebra"}}}), false),
        (json!({"properties": 1, "description": {}, "enum": "zebra", "items": null}), false),
        (Value::Null, false),
    ];
    for (schema, is_found) in cases {
        let specs = [ToolSpec::new("tool", "", schema.clone())];
        assert_eq!(search(&specs, "zebra string properties").len(), usize::from(is_found), "{schema}");
    }
}

#[test]
fn only_the_start_of_a_huge_tool_is_indexed() {
    let words: Vec<String> = (0..20_000).map(|number| format!("w{number}é")).collect();
    let text = words.join(" ");
    let properties: serde_json::Map<_, _> = words.iter().map(|word| (word.clone(), json!({}))).collect();
    let cases = [
        (text.as_str(), json!({})),
        ("", json!({"description": text})),
        ("", json!({"enum": words})),
        ("", json!({"properties": properties})),
        ("", json!({"anyOf": words.iter().map(|word| json!({"const": word})).collect::<Vec<_>>()})),
        ("", json!({"anyOf": words.chunks(100).map(|chunk| json!({"enum": chunk})).collect::<Vec<_>>()})),
    ];
    for (description, schema) in cases {
        let index = ToolIndex::new([ToolSpec::new("tool", description, schema)].iter());
        assert_eq!((index.search("w0é"), index.search("w19999é")), (vec![0], vec![]));
        assert!(index.terms.len() < 3000);
    }
}

#[test]
fn only_the_start_of_a_huge_query_is_read() {
    let query = format!("youtube {} hotel", "雪".repeat(MAX_QUERY_BYTES));
    assert_eq!(search(&catalogue(), &query), ["play_video"]);
}

#[test]
fn an_index_can_be_shared_between_threads() {
    fn assert_shareable<T: Send + Sync + 'static>() {}
    assert_shareable::<ToolIndex>();
}
