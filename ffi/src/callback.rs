//! C functions that answer requests, so that a simple host needs no loop of its own.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use serde_json::{Value, json};
use toolhaft::host::{Answer, ForkGeneration, Handler, Question, Topic};
use toolhaft::{ErrorCode, ToolError};

use crate::boundary::{Result, borrow, guard, json, optional_text, text, to_json};
use crate::toolhaft_error;

/// Receives a callback's answer. It is valid only until the callback returns.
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
/// longer be called. That includes the case that adding the callback fails.
pub type toolhaft_finalizer = Option<unsafe extern "C" fn(userdata: *mut c_void)>;

/// Answers with a JSON value. If `value` is refused, the call fails for the same reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_reply_value(reply: *mut toolhaft_reply, value: *const c_char) -> *mut toolhaft_error {
    guard(|| borrow(reply, "reply")?.set(json(value, "value").map(Answer::Value)))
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
    guard(|| borrow(reply, "reply")?.set(answer()))
}

/// Answers with anything that `toolhaft_call_answer` takes, such as an `output` that holds pictures.
/// If `answer` is refused, the call fails for the same reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_reply_answer(
    reply: *mut toolhaft_reply,
    answer: *const c_char,
) -> *mut toolhaft_error {
    guard(|| borrow(reply, "reply")?.set(json(answer, "answer")))
}

impl toolhaft_reply {
    /// Stores the answer. If that could not be read, it stores a failure, since no answer would count as success.
    fn set(&self, answer: Result<Answer>) -> Result<()> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match answer {
            Ok(answer) => {
                *slot = Some(answer);
                Ok(())
            }
            Err(error) => {
                let message = format!("the host's answer was refused: {error}.");
                *slot = Some(Answer::Error(ToolError::new(ErrorCode::InvalidOutput, message)));
                Err(error)
            }
        }
    }
}

thread_local! {
    /// The request whose callback this thread is in, and the process in which that callback started.
    static RUNNING: Cell<Option<(u64, ForkGeneration)>> = const { Cell::new(None) };
}

/// Gives the id of the request whose callback this thread is in.
pub(crate) fn running_request() -> Option<u64> {
    let (request, generation) = RUNNING.get()?;
    // A child that the callback has forked is not working on its parent's request, which it would see as cancelled.
    if generation.is_current() { Some(request) } else { None }
}

/// A C function with its userdata, which is finalized when this is dropped.
pub(crate) struct Callback {
    pub(crate) function: toolhaft_callback,
    pub(crate) userdata: *mut c_void,
    pub(crate) finalizer: toolhaft_finalizer,
}

// SAFETY: the header requires callbacks, userdata and finalizers to work on any thread.
unsafe impl Send for Callback {}
// SAFETY: the header also requires them to work on several threads at once.
unsafe impl Sync for Callback {}

impl Callback {
    /// What the callback starts belongs to `request`.
    pub(crate) fn run(&self, request: Option<u64>, input: &CStr) -> Answer {
        let reply = toolhaft_reply(Mutex::default());
        let outer = RUNNING.replace(request.map(|request| (request, ForkGeneration::current())));
        if let Some(function) = self.function {
            // SAFETY: the host gave this function for this userdata, and the other pointers outlive the call.
            unsafe { function(self.userdata, input.as_ptr(), (&raw const reply).cast_mut()) };
        }
        RUNNING.set(outer);
        let answer = reply.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        answer.unwrap_or(Answer::Value(Value::Null))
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

/// Which requests a callback answers.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Tool(String),
    /// The number is a hook's index among those of its stage, and 0 for any other handler.
    Handler(Handler, usize),
}

impl Callbacks {
    /// Adds a callback. `register` tells the kit of it under the lock, so that no request comes before the callback.
    pub(crate) fn add(&self, callback: Callback, register: impl FnOnce() -> Result<Role>) -> Result<()> {
        let mut callbacks = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let replaced = callbacks.insert(register()?, Arc::new(callback));
        // Unlock first, because the replaced callback's finalizer may use the kit.
        drop(callbacks);
        drop(replaced);
        Ok(())
    }

    /// Gives the callback that answers `question`, and its input.
    pub(crate) fn find(&self, question: &Question) -> Result<Option<(Arc<Callback>, CString)>> {
        let role = match (&question.topic, question.topic.handler()) {
            (Topic::Invoke { tool, .. }, _) => Role::Tool(tool.clone()),
            (_, Some((handler, index))) => Role::Handler(handler, index),
            _ => return Ok(None),
        };
        let Some(callback) = self.get(&role) else { return Ok(None) };
        let input = match &question.topic {
            Topic::Invoke { arguments, .. } => to_json(arguments)?,
            _ => to_json(question)?,
        };
        Ok(Some((callback, input)))
    }

    pub(crate) fn of_tool(&self, name: &str) -> Option<Arc<Callback>> {
        self.get(&Role::Tool(name.into()))
    }

    fn get(&self, role: &Role) -> Option<Arc<Callback>> {
        let callbacks = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let callback = callbacks.get(role)?;
        // A NULL function means that the host takes these requests from `toolhaft_call_next`.
        if callback.function.is_some() { Some(callback.clone()) } else { None }
    }
}
