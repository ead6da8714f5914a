//! The crate as a Rust program uses it.

use std::sync::mpsc;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use serde_json::json;
use toolhaft::{Content, ErrorCode, Outcome, Output, Server, Settings, Tool, ToolContext, ToolSpec, Toolkit};

fn kit_with(tool: Tool) -> Toolkit {
    let kit = Toolkit::new(Settings::default()).unwrap();
    kit.register(tool).unwrap();
    kit
}

fn spec(name: &str) -> ToolSpec {
    ToolSpec::new(name, "", json!({"type": "object"}))
}

fn code(outcome: &Outcome) -> Option<ErrorCode> {
    outcome.error.as_ref().map(|error| error.code())
}

#[test]
fn a_panic_is_a_failed_call_on_any_thread() {
    let kit = kit_with(Tool::new(spec("plain"), |_, _| panic!("on purpose")));
    kit.register(Tool::new_async(spec("async"), |_, _| async { panic!("on purpose") })).unwrap();
    for tool in ["plain", "async"] {
        for outcome in [kit.call_blocking(tool, json!({})), block_on(kit.call(tool, json!({})))] {
            assert_eq!(code(&outcome), Some(ErrorCode::Failed));
            assert!(outcome.text.contains("on purpose"), "{}", outcome.text);
        }
    }
}

#[test]
fn an_async_tool_can_use_tokio_and_other_tools_without_a_runtime() {
    let kit = kit_with(Tool::new(spec("inner"), |context, _| Ok(Output::new(context.parent_id()))));
    let outer = Tool::new_async(spec("outer"), |context, _| async move {
        tokio::time::sleep(Duration::from_millis(1)).await;
        Ok(Output::new(context.call("inner", json!({})).await.value == context.call_id()))
    });
    kit.register(outer).unwrap();
    assert_eq!(kit.call_blocking("outer", json!({})).value, true);
}

#[test]
fn a_tool_that_never_ends_is_a_timeout() {
    let kit =
        kit_with(Tool::new_async(spec("stuck").timeout(Duration::from_millis(10)), |_, _| std::future::pending()));
    assert_eq!(code(&kit.call_blocking("stuck", json!({}))), Some(ErrorCode::Timeout));
}

#[test]
fn dropping_the_future_cancels_the_call() {
    let (stopped, heard) = mpsc::channel();
    let kit = kit_with(Tool::new(spec("patient"), move |context, _| {
        while !context.is_cancelled() {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(Output::new(stopped.send(()).is_ok()))
    }));
    assert!(block_on(poll_once(kit.call("patient", json!({})))).is_none());
    assert_eq!(heard.recv_timeout(Duration::from_secs(30)), Ok(()));
}

#[test]
fn a_hosted_tool_that_nobody_drives_is_unsupported() {
    let kit = kit_with(Tool::hosted(spec("elsewhere")));
    assert_eq!(code(&kit.call_blocking("elsewhere", json!({}))), Some(ErrorCode::Unsupported));
}

#[test]
fn long_text_is_cut_and_says_so_while_the_value_stays_whole() {
    let long = "é".repeat(50_000);
    let outcome = kit_with(Tool::new(spec("echo"), |_, input| Ok(Output::new(input["text"].clone()))))
        .call_blocking("echo", json!({"text": long}));
    assert!(outcome.text.len() <= 30_000 && outcome.text.contains("bytes omitted"));
    assert_eq!(outcome.value, long);
}

#[test]
fn each_kind_of_block_reaches_the_outcome() {
    let kit = kit_with(Tool::new(spec("blocks"), |_, _| {
        let blocks = [
            Content::image(b"abc", "image/png"),
            Content::audio(b"abc", "audio/wav"),
            Content::text_resource("note:1", Some("text/csv"), "a,b"),
            Content::blob_resource("note:2", None, b"abc"),
        ];
        Ok(blocks.into_iter().fold(Output::default(), Output::with_content))
    }));
    let expected = json!([
        {"type": "image", "data": "YWJj", "mime_type": "image/png"},
        {"type": "audio", "data": "YWJj", "mime_type": "audio/wav"},
        {"type": "resource", "uri": "note:1", "mime_type": "text/csv", "text": "a,b"},
        {"type": "resource", "uri": "note:2", "blob": "YWJj"},
    ]);
    assert_eq!(json!(kit.call_blocking("blocks", json!({})).content), expected);
}

/// Compiles only while handles and futures may cross threads, which no signature in the snapshot shows.
const _: fn(&Toolkit, &Server) = |kit, server| {
    fn shared<T: Send + Sync + 'static>() {}
    fn sent(_: impl Send) {}
    shared::<(Toolkit, Tool, ToolContext, Server, Settings, Outcome, toolhaft::Turn, toolhaft::SetupError)>();
    sent((kit.call("", json!({})), kit.handle(json!({})), kit.undo(""), kit.serve_stdio()));
    sent((Toolkit::from_mcp(json!({})), server.stop()));
};

#[test]
fn a_tracked_command_is_listed_shown_and_undone() {
    let root = tempfile::tempdir().unwrap();
    let settings = json!({"toolsets": ["files", "shell"], "roots": [root.path()], "track_commands": true});
    let kit = Toolkit::new(Settings::from_json(settings).unwrap()).unwrap();
    let mark = kit.checkpoint();
    assert!(kit.call_blocking("cmd", json!({"command": "echo text > made"})).is_ok());

    let changes = block_on(kit.changes(Some(&mark))).unwrap();
    let listed: Vec<_> = changes.iter().map(|change| (change.path.as_str(), change.action)).collect();
    assert_eq!(listed, [("made", toolhaft::FileAction::Add)]);
    assert_eq!(block_on(kit.changes(None)).unwrap(), changes);
    assert!(block_on(kit.diff(Some(&mark))).unwrap().contains("+text"));
    assert!(block_on(kit.undo(&mark)).is_ok());
    assert!(!root.path().join("made").exists());
}

#[test]
fn a_deferred_tool_is_found_and_called_until_it_is_removed() {
    let settings = json!({"toolsets": ["files"], "roots": ["."], "defer_tools": ["*"]});
    let kit = Toolkit::new(Settings::from_json(settings).unwrap()).unwrap();
    assert_eq!(kit.call_blocking("tool_search", json!({"query": "read"})).value["tools"][0]["name"], "read");
    let call = json!({"name": "read", "arguments": {"path": "Cargo.toml"}});
    assert!(kit.call_blocking("tool_call", call.clone()).is_ok());
    kit.remove("read").unwrap();
    assert_eq!(code(&kit.call_blocking("tool_call", call)), Some(ErrorCode::UnknownTool));
}

#[cfg(unix)]
#[test]
fn a_running_job_is_listed_and_ended() {
    let root = tempfile::tempdir().unwrap();
    let settings = json!({"toolsets": ["shell"], "roots": [root.path()], "sandbox": {"mode": "off"}});
    let kit = Toolkit::new(Settings::from_json(settings).unwrap()).unwrap();
    let started = kit.call_blocking("cmd", json!({"command": "sleep 100", "timeout": 0.05}));
    let [job] = &kit.jobs()[..] else { panic!("{:?}", kit.jobs()) };
    assert_eq!((json!(job.id), job.command.as_str()), (started.value["id"].clone(), "sleep 100"));
    assert!(block_on(kit.kill_job(&job.id)).is_ok());
    assert_eq!(kit.jobs(), []);
    assert_eq!(code(&block_on(kit.kill_job("cmd_0"))), Some(ErrorCode::NotFound));
}
