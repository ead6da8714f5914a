//! C functions that answer requests, so that a simple host needs no loop of its own.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use serde_json::{Value, json};
use toolhaft::host::{Answer, Handler, Question, Topic};
use toolhaft::{ErrorCode, ToolError};

use crate::boundary::{Result, guard, handle, json, optional_text, text, to_json};
use crate::toolhaft_error;

/// Takes a callback's answer. Valid only until the callback returns.
pub struct toolhaft_reply(Mutex<Option<Answer>>);

/// Does a tool's or a handler's work. `input` is JSON, valid until the function returns: a tool's
/// arguments, which fit its schema, or a handler's whole request. It answers through `reply`; no answer
/// means the value null.
///
/// It may be called on any thread, and on several at once. It may use the kit, and what it starts on
/// its own thread belongs to the running call.
pub type toolhaft_callback =
    Option<unsafe extern "C" fn(userdata: *mut c_void, input: *const c_char, reply: *mut toolhaft_reply)>;

/// Releases a callback's userdata. It runs exactly once, on any thread, when the callback can no
/// longer be called: also if adding the callback fails.
pub type toolhaft_finalizer = Option<unsafe extern "C" fn(userdata: *mut c_void)>;

/// Answers with a JSON value. If `value` is refused, the call fails for the same reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_reply_value(reply: *mut toolhaft_reply, value: *const c_char) -> *mut toolhaft_error {
    guard(|| handle(reply, "reply")?.set(json(value, "value").map(Answer::Value)))
}

/// Answers with a failure that the model reads. `code` is an error code such as "not_found", one of your
/// own, or NULL for "failed".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_reply_error(
    reply: *mut toolhaft_reply,
    code: *const c_char,
    message: *const c_char,
) -> *mut toolhaft_error {
    let answer = || {
        let code = optional_text(code, "code")?.unwrap_or("failed");
        Ok(serde_json::from_value(json!({"error": {"code": code, "message": text(message, "message")?}}))?)
    };
    guard(|| handle(reply, "reply")?.set(answer()))
}

/// Answers with anything that `toolhaft_call_answer` takes, such as an `output` that holds pictures.
/// If `answer` is refused, the call fails for the same reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_reply_answer(
    reply: *mut toolhaft_reply,
    answer: *const c_char,
) -> *mut toolhaft_error {
    guard(|| handle(reply, "reply")?.set(json(answer, "answer")))
}

impl toolhaft_reply {
    fn set(&self, answer: Result<Answer>) -> Result<()> {
        let (answer, result) = match answer {
            Ok(answer) => (answer, Ok(())),
            Err(error) => (
                Answer::Error(ToolError::new(
                    ErrorCode::InvalidOutput,
                    format!("the host's answer was refused: {error}."),
                )),
                Err(error),
            ),
        };
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(answer);
        result
    }
}

thread_local! {
    /// The request whose callback this thread is in.
    pub(crate) static RUNNING: Cell<Option<u64>> = const { Cell::new(None) };
}

/// A child that a callback forks is not working on its parent's request, which it would see as cancelled.
fn leave_request_on_fork() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        RUNNING.set(None);
    }
    if !WATCHING.swap(true, Ordering::Relaxed) {
        // SAFETY: the handler only writes a plain thread-local of the one thread that the child has.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

pub(crate) struct Callback {
    pub(crate) function: toolhaft_callback,
    pub(crate) userdata: *mut c_void,
    pub(crate) finalizer: toolhaft_finalizer,
}

// SAFETY: the header requires callbacks, userdata and finalizers to work on any thread.
unsafe impl Send for Callback {}
// SAFETY: likewise, and on several at once.
unsafe impl Sync for Callback {}

impl Callback {
    pub(crate) fn run(&self, request: u64, input: &CStr) -> Answer {
        let reply = toolhaft_reply(Mutex::default());
        let outer = RUNNING.replace(Some(request));
        if let Some(function) = self.function {
            // SAFETY: the host gave this function for this userdata, and the other pointers outlive the call.
            unsafe { function(self.userdata, input.as_ptr(), (&raw const reply).cast_mut()) };
        }
        RUNNING.set(outer);
        reply.0.into_inner().unwrap_or_else(PoisonError::into_inner).unwrap_or(Answer::Value(Value::Null))
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        if let Some(finalizer) = self.finalizer {
            // SAFETY: the host gave this function for this userdata, and no call can be running.
            unsafe { finalizer(self.userdata) };
        }
    }
}

/// A kit's callbacks.
#[derive(Default)]
pub(crate) struct Callbacks(RwLock<HashMap<Role, Arc<Callback>>>);

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Tool(String),
    /// With its index among the hooks of its stage.
    Handler(Handler, usize),
}

impl Callbacks {
    /// `register` runs under the lock, so that no request comes before its callback is there.
    pub(crate) fn add(&self, callback: Callback, register: impl FnOnce() -> Result<Role>) -> Result<()> {
        leave_request_on_fork();
        let mut callbacks = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let replaced = callbacks.insert(register()?, Arc::new(callback));
        // A finalizer may use the kit.
        drop(callbacks);
        drop(replaced);
        Ok(())
    }

    /// The callback that answers `question`, and its input.
    pub(crate) fn find(&self, question: &Question) -> Result<Option<(Arc<Callback>, CString)>> {
        let role = match &question.topic {
            Topic::Invoke { tool, .. } => Role::Tool(tool.clone()),
            Topic::Approve { .. } => Role::Handler(Handler::Approver, 0),
            Topic::Credential { .. } => Role::Handler(Handler::Credentials, 0),
            Topic::Locations { .. } => Role::Handler(Handler::Locations, 0),
            Topic::Caller { .. } => Role::Handler(Handler::Caller, 0),
            Topic::Hook { stage, index, .. } => Role::Handler(*stage, *index),
            _ => return Ok(None),
        };
        let Some(callback) = self.get(&role) else { return Ok(None) };
        let input =
            if let Topic::Invoke { arguments, .. } = &question.topic { to_json(arguments) } else { to_json(question) };
        Ok(Some((callback, input?)))
    }

    pub(crate) fn of_tool(&self, name: &str) -> Option<Arc<Callback>> {
        self.get(&Role::Tool(name.into()))
    }

    fn get(&self, role: &Role) -> Option<Arc<Callback>> {
        let callbacks = self.0.read().unwrap_or_else(PoisonError::into_inner);
        callbacks.get(role).filter(|callback| callback.function.is_some()).cloned()
    }
}
