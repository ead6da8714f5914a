//! A Rust program as a full host: callers, an approver, hooks and resuming.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use serde_json::{Value, json};
use toolhaft::{Caller, Decision, ErrorCode, Outcome, Output, Settings, Tool, ToolError, ToolSpec, Toolkit, Verdict};

fn kit_with(settings: Value) -> Toolkit {
    let kit = Toolkit::new(Settings::from_json(settings).unwrap()).unwrap();
    kit.register(Tool::new(spec("echo"), |_, arguments| Ok(Output::new(arguments)))).unwrap();
    kit
}

fn spec(name: &str) -> ToolSpec {
    ToolSpec::new(name, "", json!({"type": "object"}))
}

fn code(outcome: &Outcome) -> Option<ErrorCode> {
    outcome.error.as_ref().map(ToolError::code)
}

fn user(name: &str) -> Caller {
    Caller::default().with_user_id(name)
}

#[test]
fn a_view_can_only_narrow() {
    let kit = kit_with(json!({"toolsets": ["files"], "roots": ["."]}));
    let ann = kit.bind(user("ann").with_principal(["files.read"]).with_roots(["src"])).unwrap();
    for wider in [user("bob"), Caller::default().with_roots([".."]), Caller::default().with_roots(["missing"])] {
        assert!(ann.bind(wider).unwrap_err().to_string().starts_with("bind: "));
    }
    let narrowed = ann.bind(Caller::default().with_principal(["files.read", "files.write"])).unwrap();
    assert_eq!(narrowed.definitions(toolhaft::Format::Mcp).unwrap().len(), 4);
    assert_eq!(code(&narrowed.call_blocking("echo", json!({}))), Some(ErrorCode::Denied));
}

#[test]
fn the_approver_decides_at_the_gate_and_in_mid_call() {
    let kit = kit_with(json!({}));
    let refund = Tool::new(spec("refund"), |_, arguments| Ok(Output::new(arguments)));
    kit.register(refund.with_approval(|arguments| (arguments["cents"] != 1).then(|| "Refund?".into()))).unwrap();
    kit.register(Tool::new_async(spec("ship"), |context, _| async move {
        context.request_human_approval("Ship?").await?;
        Ok(Output::new("shipped"))
    }))
    .unwrap();
    assert!(kit.call_blocking("ship", json!({})).text.contains("there is no approver"));

    let (sender, asked) = mpsc::channel();
    kit.set_approver(move |request| {
        sender.send((request.tool.clone(), request.message, request.caller.user_id)).unwrap();
        async move {
            tokio::time::sleep(Duration::from_millis(1)).await;
            match request.arguments["cents"].as_u64() {
                Some(2) => Decision::allow_with(json!({"cents": 3})),
                Some(_) => panic!("on purpose"),
                None => Decision::allow_for_session(),
            }
        }
    });
    let ann = kit.bind(user("ann")).unwrap();
    assert_eq!(
        [1, 2].map(|cents| block_on(ann.check("refund", json!({"cents": cents})))),
        [Verdict::Allow, Verdict::Ask]
    );
    assert_eq!(ann.call_blocking("refund", json!({"cents": 2})).value, json!({"cents": 3}));
    assert_eq!(code(&ann.call_blocking("refund", json!({"cents": 9}))), Some(ErrorCode::Denied));
    for _ in 0..2 {
        assert_eq!(ann.call_blocking("ship", json!({})).text, "shipped");
    }
    let expected = [("refund", "Refund?"), ("refund", "Refund?"), ("ship", "Ship?")];
    let expected = expected.map(|(tool, message)| (tool.into(), message.into(), Some("ann".into())));
    assert_eq!(asked.try_iter().collect::<Vec<_>>(), expected);
}

#[test]
fn hooks_run_in_order_also_in_a_mounted_kit() {
    let inner = kit_with(json!({}));
    let order = Arc::new(Mutex::new(Vec::new()));
    let note = |name: &'static str| {
        let order = order.clone();
        move || order.lock().unwrap().push(name)
    };
    let (before, around, after) = (note("before"), note("around"), note("after"));
    inner.add_after_hook(move |_, _, mut outcome| {
        after();
        outcome.value["after"] = true.into();
        async { Ok(outcome) }
    });
    inner.add_around_hook(move |_, _, next| {
        around();
        async move { next.run().await }
    });
    inner.add_before_hook(move |context, call| {
        before();
        let user = context.caller().user_id.clone().ok_or(ToolError::new(ErrorCode::Denied, "who are you?"));
        async move { Ok(json!({"user": user?, "tool": call.tool})) }
    });
    let kit = Toolkit::new(Settings::default()).unwrap();
    kit.mount(&inner, toolhaft::Mount::default().prefix("m_")).unwrap();

    let outcome = kit.bind(user("ann")).unwrap().call_blocking("m_echo", json!({}));
    assert_eq!(outcome.value, json!({"user": "ann", "tool": "echo", "after": true}));
    assert_eq!(*order.lock().unwrap(), ["before", "around", "after"]);
    assert_eq!(kit.call_blocking("m_echo", json!({})).text, "Error: who are you?");
}

#[test]
fn a_call_that_is_dropped_inside_a_hook_is_cancelled_and_audited() {
    let kit = kit_with(json!({}));
    let (sender, contexts) = mpsc::channel();
    kit.register(Tool::new_async(spec("wait"), move |context, _| {
        sender.send(context).unwrap();
        std::future::pending()
    }))
    .unwrap();
    kit.add_around_hook(|_, _, next| async move { next.run().await });
    let (sender, records) = mpsc::channel();
    kit.on_audit(move |record| sender.send(record).unwrap());

    assert!(block_on(poll_once(kit.call("wait", json!({})))).is_none());
    assert!(contexts.try_recv().unwrap().is_cancelled());
    assert_eq!(records.try_recv().unwrap()["code"], "cancelled");
}

#[cfg(feature = "store")]
#[test]
fn a_turn_waits_in_one_kit_and_is_resumed_in_another() {
    let folder = tempfile::tempdir().unwrap();
    let settings = json!({"ask": ["changes"], "store": format!("file:{}", folder.path().join("app.db").display())});
    let (first, second) = (kit_with(settings.clone()), kit_with(settings));
    first.set_approver(|_| async { Decision::defer() });
    let call = |id: &str| json!({"type": "tool_use", "id": id, "name": "echo", "input": {"id": id}});
    block_on(async {
        let turn = first.bind(user("ann")).unwrap().handle(json!([call("a"), call("b")])).await.unwrap();
        let waiting = second.approvals().await.unwrap();
        assert_eq!(waiting.iter().map(|approval| &approval.arguments["id"]).collect::<Vec<_>>(), ["a", "b"]);

        let bob = second.bind(user("bob")).unwrap();
        assert_eq!(bob.approvals().await.unwrap(), []);
        assert_eq!(bob.approve(&waiting[0].id, None).await.unwrap_err().code(), ErrorCode::NotFound);
        second.approve(&waiting[0].id, Some("admin")).await.unwrap();
        second.deny(&waiting[1].id, "no.", None).await.unwrap();
        assert_eq!(code(&bob.resume(&waiting[0].id, Duration::ZERO).await), Some(ErrorCode::NotFound));

        let turn = second.bind(user("ann")).unwrap().resume_turn(&turn, Duration::ZERO).await.unwrap();
        let texts: Vec<_> = turn.outcomes.iter().map(|outcome| outcome.text.as_str()).collect();
        assert_eq!(texts, [r#"{"id":"a"}"#, "Error: the approver denied `echo`: no."]);
    });
    first.close();
    second.close();
}

#[cfg(all(unix, feature = "mcp"))]
#[test]
fn an_app_is_mounted_with_its_caller_and_its_questions() {
    let app = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/apps/shop_tools.mjs:kit");
    let kit = Toolkit::new(Settings::default()).unwrap();
    kit.mount(&block_on(Toolkit::from_app(app)).unwrap(), toolhaft::Mount::default()).unwrap();
    kit.set_approver(|request| async move { Decision::deny(request.message) });
    let ann = kit.bind(user("ann")).unwrap();
    assert_eq!(ann.call_blocking("whoami", json!({})).value["user"], "ann");
    assert_eq!(ann.call_blocking("ship", json!({})).text, "Error: the approver denied `ship`: Ship it?");
    kit.close();
}

#[test]
fn a_hook_fails_a_call_with_a_code_of_its_own_or_with_arguments_that_are_none() {
    let kit = Toolkit::new(Settings::from_json(json!({"toolsets": ["files"], "roots": ["."]})).unwrap()).unwrap();
    kit.add_around_hook(|_, _, _| async { Err(ToolError::custom("rate_limited", "slow down.")) });
    assert_eq!(kit.call_blocking("tree", json!({})).error.unwrap().code_name(), "rate_limited");

    kit.add_before_hook(|_, _| async { Ok(json!(null)) });
    assert_eq!(kit.call_blocking("tree", json!({})).error.unwrap().code(), ErrorCode::Denied);
}
