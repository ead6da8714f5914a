//! Calls the C API in any order, and checks the header's promises about results, errors and finalizers.
//!
//! The input has one call to a line: a letter that picks the function, and then strings, with tabs between.
//! A string that is left out is NULL, and so is a handle that has not been made.
//! `toolhaft_call_fd` is left out, since it opens a pair of sockets.

#![no_main]

extern crate toolhaft_c;

mod support;

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicIsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

type Handle = *mut c_void;
type Text = *const c_char;
type Callback = Option<unsafe extern "C" fn(Handle, Text, Handle)>;
type Finalizer = Option<unsafe extern "C" fn(Handle)>;

unsafe extern "C" {
    fn toolhaft_error_message(error: Handle) -> Text;
    fn toolhaft_error_free(error: Handle);
    fn toolhaft_string_free(string: *mut c_char);
    fn toolhaft_kit_new(settings: Text, kit: *mut Handle) -> Handle;
    fn toolhaft_kit_free(kit: Handle);
    fn toolhaft_kit_add_tool(kit: Handle, spec: Text, run: Callback, data: Handle, free: Finalizer) -> Handle;
    fn toolhaft_kit_add_handler(kit: Handle, kind: Text, run: Callback, data: Handle, free: Finalizer) -> Handle;
    fn toolhaft_kit_call(kit: Handle, tool: Text, arguments: Text, outcome: *mut *mut c_char) -> Handle;
    fn toolhaft_kit_run(kit: Handle, operation: Text, outcome: *mut *mut c_char) -> Handle;
    fn toolhaft_kit_start(kit: Handle, operation: Text, call: *mut Handle) -> Handle;
    fn toolhaft_call_next(call: Handle, timeout_ms: c_int, request: *mut *mut c_char) -> Handle;
    fn toolhaft_call_answer(call: Handle, id: u64, answer: Text) -> Handle;
    fn toolhaft_call_cancel(call: Handle) -> Handle;
    fn toolhaft_call_free(call: Handle);
    fn toolhaft_reply_value(reply: Handle, value: Text) -> Handle;
    fn toolhaft_reply_error(reply: Handle, code: Text, message: Text) -> Handle;
    fn toolhaft_reply_answer(reply: Handle, answer: Text) -> Handle;
}

/// With only these, a kit has no tool of its own, runs no program and makes no file.
const HARMLESS_KEYS: [&str; 9] =
    ["name", "allowlist", "ask", "approver", "limits", "show_exceptions", "read_only", "deny_paths", "port"];

/// What an output parameter holds before a call. It is not NULL, so it shows if a failed call does not clear it.
const NOT_SET: Handle = std::ptr::dangling_mut();

/// The number of callbacks whose finalizer has not run.
static UNRELEASED: AtomicIsize = AtomicIsize::new(0);
/// A budget for the calls that callbacks make. Hooks that call tools would otherwise multiply at each of 16 levels.
static NESTED_CALLS_LEFT: AtomicIsize = AtomicIsize::new(0);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    NESTED_CALLS_LEFT.store(40, Ordering::SeqCst);
    // SAFETY: every pointer is NULL, or is what the header asks for.
    unsafe {
        let mut host = Host { kit: Kit::new(Some(c"{}")), call: Call::default() };
        for (letter, rest) in input.split(|byte| *byte == b'\n').filter_map(<[u8]>::split_first) {
            let strings = rest.split(|byte| *byte == b'\t').skip(1).filter_map(|bytes| CString::new(bytes).ok());
            host.act(*letter, &strings.collect::<Vec<_>>());
        }
    }
    let deadline = Instant::now() + Duration::from_secs(20);
    while UNRELEASED.load(Ordering::SeqCst) != 0 {
        assert!(Instant::now() < deadline, "each finalizer runs once, when its kit and calls have been freed");
        std::thread::yield_now();
    }
});

struct Host {
    kit: Arc<Kit>,
    call: Call,
}

struct Kit(Handle);

// SAFETY: the header says that handles work from any thread.
unsafe impl Send for Kit {}
// SAFETY: the header also allows several threads to use a handle at once.
unsafe impl Sync for Kit {}

#[derive(Default)]
struct Call {
    handle: Handle,
    question: u64,
    is_done: bool,
}

/// A callback's userdata, which says how it answers.
struct Script {
    kit: Weak<Kit>,
    /// A letter that picks the kind of answer, and then the strings for that.
    strings: Vec<CString>,
}

impl Host {
    unsafe fn act(&mut self, letter: u8, strings: &[CString]) {
        let (kit, call, first) = (self.kit.0, self.call.handle, pointer(strings, 0));
        // SAFETY: each handle is NULL or is kept alive by `self`, and each string is NULL or outlives the call.
        unsafe {
            match letter {
                b'K' => self.kit = Kit::new(strings.first().map(CString::as_c_str)),
                b'k' => self.kit = Arc::new(Kit(null_mut())),
                b'T' | b'H' => {
                    let add = if letter == b'T' { toolhaft_kit_add_tool } else { toolhaft_kit_add_handler };
                    let script =
                        Script { kit: Arc::downgrade(&self.kit), strings: strings.iter().skip(1).cloned().collect() };
                    let callback: Callback = if script.strings.is_empty() { None } else { Some(run_script) };
                    UNRELEASED.fetch_add(1, Ordering::SeqCst);
                    let is_added =
                        succeeded(add(kit, first, callback, Box::into_raw(script.into()).cast(), Some(release)));
                    assert!(!is_added || !(kit.is_null() || first.is_null()));
                }
                b'C' => {
                    let outcome = output_json(|outcome| toolhaft_kit_call(kit, first, pointer(strings, 1), outcome));
                    let is_text = strings.iter().take(2).all(|string| string.to_str().is_ok());
                    assert_eq!(outcome.is_some(), is_text && !kit.is_null() && !first.is_null());
                    if let Some(outcome) = outcome {
                        check_outcome(&outcome);
                    }
                }
                b'R' => run_operation(kit, first),
                b'S' => {
                    let mut handle = NOT_SET;
                    assert_eq!(succeeded(toolhaft_kit_start(kit, first, &mut handle)), !handle.is_null());
                    self.call = Call { handle, question: 0, is_done: false };
                }
                b'N' => self.call.next(),
                b'A' => {
                    succeeded(toolhaft_call_answer(call, self.call.question, first));
                }
                b'X' => assert_eq!(succeeded(toolhaft_call_cancel(call)), !call.is_null()),
                b'F' => self.call = Call::default(),
                _ => {}
            }
        }
    }
}

impl Kit {
    unsafe fn new(settings: Option<&CStr>) -> Arc<Self> {
        let root = support::folder().join("root");
        let mut settings = settings.unwrap_or_default().to_owned();
        if let Ok(Value::Object(mut keys)) = serde_json::from_slice(settings.to_bytes()) {
            keys.retain(|key, _| HARMLESS_KEYS.contains(&key.as_str()));
            keys.insert("roots".into(), json!([root]));
            settings = CString::new(Value::from(keys).to_string()).unwrap();
        }
        let mut kit = NOT_SET;
        // SAFETY: `settings` is a C string, and `kit` can be written to.
        assert_eq!(unsafe { succeeded(toolhaft_kit_new(settings.as_ptr(), &mut kit)) }, !kit.is_null());
        Arc::new(Self(kit))
    }
}

impl Drop for Kit {
    fn drop(&mut self) {
        // SAFETY: the handle is NULL or is owned by `self`, and is not used again.
        unsafe { toolhaft_kit_free(self.0) };
    }
}

impl Call {
    unsafe fn next(&mut self) {
        // SAFETY: the handle is NULL or is kept alive by `self`.
        let Some(request) = (unsafe { output_json(|request| toolhaft_call_next(self.handle, 0, request)) }) else {
            return;
        };
        match request["op"].as_str().unwrap() {
            "done" => {
                check_outcome(&request["outcome"]);
                assert!(!self.is_done, "a call has one outcome");
                self.is_done = true;
            }
            "end" => assert!(self.is_done, "the outcome comes before the end"),
            _ => self.question = request["id"].as_u64().unwrap_or(self.question),
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        // SAFETY: the handle is NULL or is owned by `self`, and is not used again.
        unsafe { toolhaft_call_free(self.handle) };
    }
}

unsafe extern "C" fn run_script(script: Handle, input: Text, reply: Handle) {
    // SAFETY: `script` is the box that was registered with this callback, and lives until `release`. The library keeps
    // `input` and `reply` valid until the callback returns.
    unsafe {
        let Script { kit, strings } = &*script.cast();
        parse_json(input);
        let (first, second) = (pointer(strings, 1), pointer(strings, 2));
        succeeded(match strings[0].to_bytes() {
            b"v" => toolhaft_reply_value(reply, first),
            b"e" => toolhaft_reply_error(reply, first, second),
            b"a" => toolhaft_reply_answer(reply, first),
            b"i" => toolhaft_reply_value(reply, input),
            _ => {
                if let Some(kit) = kit.upgrade()
                    && NESTED_CALLS_LEFT.fetch_sub(1, Ordering::SeqCst) > 0
                {
                    run_operation(kit.0, first);
                }
                toolhaft_reply_value(reply, second)
            }
        });
    }
}

unsafe extern "C" fn release(script: Handle) {
    // SAFETY: `script` came from `Box::into_raw`, and the library calls a finalizer once.
    drop(unsafe { Box::<Script>::from_raw(script.cast()) });
    assert!(UNRELEASED.fetch_sub(1, Ordering::SeqCst) > 0, "a finalizer ran twice");
}

fn pointer(strings: &[CString], index: usize) -> Text {
    strings.get(index).map_or(null(), |string| string.as_ptr())
}

unsafe fn run_operation(kit: Handle, operation: Text) {
    // SAFETY: the caller passes NULL or a live kit, and NULL or a C string.
    if let Some(outcome) = unsafe { output_json(|outcome| toolhaft_kit_run(kit, operation, outcome)) } {
        check_outcome(&outcome);
    }
}

/// Checks and frees what a function returned, and says whether that was no error.
unsafe fn succeeded(error: Handle) -> bool {
    // SAFETY: the caller passes NULL or an error that it owns. Both functions accept NULL.
    unsafe {
        assert_eq!(CStr::from_ptr(toolhaft_error_message(error)).to_str().unwrap().is_empty(), error.is_null());
        toolhaft_error_free(error);
    }
    error.is_null()
}

/// The JSON that `function` puts in its output parameter, which must be NULL after a failure.
unsafe fn output_json(function: impl FnOnce(*mut *mut c_char) -> Handle) -> Option<Value> {
    let mut string = std::ptr::dangling_mut();
    // SAFETY: `function` sets `string` to NULL or to a string of the library's, which is freed once, after it is read.
    unsafe {
        assert!(succeeded(function(&mut string)) || string.is_null());
        let value = if string.is_null() { None } else { parse_json(string) };
        toolhaft_string_free(string);
        value
    }
}

/// Checks that `string` is JSON. Returns `None` if it nests deeper than serde_json reads.
unsafe fn parse_json(string: Text) -> Option<Value> {
    // SAFETY: the caller passes a C string that the library has not freed.
    let text = unsafe { CStr::from_ptr(string) }.to_str().unwrap();
    serde_json::from_str::<serde::de::IgnoredAny>(text).unwrap();
    serde_json::from_str(text).ok()
}

fn check_outcome(outcome: &Value) {
    let status = outcome["status"].as_str().unwrap();
    assert!(["ok", "error"].contains(&status) && outcome["text"].is_string(), "{outcome}");
    assert_eq!(status == "error", outcome["error"]["code"].is_string(), "{outcome}");
}
