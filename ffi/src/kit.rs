//! The kit, and the two ways to use it: blocking, or from an event loop.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use serde_json::{Value, json};
use toolhaft::host::{self, Options};
use toolhaft::{Outcome, Settings, Tool, Toolkit};

use crate::boundary::{Result, borrow, free, guard, into_raw, optional_text, output, strict_json, text, to_json};
use crate::call::{NO_OUTCOME, toolhaft_call};
use crate::callback::{Callback, Callbacks, Role, running_request, toolhaft_callback, toolhaft_finalizer};
use crate::toolhaft_error;

/// A set of tools.
#[derive(Clone)]
pub struct toolhaft_kit {
    kit: Toolkit,
    callbacks: Arc<Callbacks>,
}

/// Makes a kit from a JSON object of settings. With NULL, it has the default settings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_kit_new(settings: *const c_char, kit: *mut *mut toolhaft_kit) -> *mut toolhaft_error {
    guard(|| {
        let kit = output(kit, "kit", null_mut())?;
        let settings = if settings.is_null() {
            Settings::default()
        } else {
            Settings::from_json(strict_json(settings, "settings")?)?
        };
        *kit = into_raw(toolhaft_kit { kit: Toolkit::new(settings)?, callbacks: Arc::default() });
        Ok(())
    })
}

/// Frees a kit. Its jobs are ended once its last running call is over. To wait for that, first run the
/// operation `close`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_kit_free(kit: *mut toolhaft_kit) {
    free(kit);
}

/// Adds a tool. `spec` is a JSON object with `name`, `description` and `input_schema`.
///
/// With a NULL `callback`, the tool's calls come out of `toolhaft_call_next` as `invoke` requests.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_kit_add_tool(
    kit: *mut toolhaft_kit,
    spec: *const c_char,
    callback: toolhaft_callback,
    userdata: *mut c_void,
    finalizer: toolhaft_finalizer,
) -> *mut toolhaft_error {
    guard(|| {
        // This is made first, so that the finalizer runs whichever step fails.
        let callback = Callback { function: callback, userdata, finalizer };
        let kit = borrow(kit, "kit")?;
        let spec = host::tool_spec(strict_json(spec, "spec")?)?;
        let role = Role::Tool(spec.name().into());
        kit.callbacks.add(callback, || {
            kit.kit.register(Tool::hosted(spec))?;
            Ok(role)
        })
    })
}

/// Adds a handler. `kind` is "approver", "credentials", "locations", "caller", "needs_approval", "audit" or "tracer",
/// which replace an earlier one, or "before", "around" or "after", which add a hook.
///
/// With a NULL `callback`, its requests come out of `toolhaft_call_next`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_kit_add_handler(
    kit: *mut toolhaft_kit,
    kind: *const c_char,
    callback: toolhaft_callback,
    userdata: *mut c_void,
    finalizer: toolhaft_finalizer,
) -> *mut toolhaft_error {
    guard(|| {
        let callback = Callback { function: callback, userdata, finalizer };
        let kit = borrow(kit, "kit")?;
        let handler = serde_json::from_value(text(kind, "kind")?.into())?;
        kit.callbacks.add(callback, || Ok(Role::Handler(handler, host::add_handler(&kit.kit, handler))))
    })
}

/// Calls a tool and waits for its outcome, as JSON. `arguments` is JSON, or NULL for none. Since they
/// usually come from a model, arguments that are not valid JSON give an outcome, and no error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_kit_call(
    kit: *mut toolhaft_kit,
    tool: *const c_char,
    arguments: *const c_char,
    outcome: *mut *mut c_char,
) -> *mut toolhaft_error {
    guard(|| {
        let outcome = output(outcome, "outcome", null_mut())?;
        // The kit is cloned, because a callback may free the handle.
        let kit = borrow(kit, "kit")?.clone();
        let tool = text(tool, "tool")?;
        let arguments = optional_text(arguments, "arguments")?;
        *outcome = to_json(&kit.call(tool, arguments.into())?)?.into_raw();
        Ok(())
    })
}

/// Runs an operation, such as `{"op": "serve"}`, and waits for its outcome.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_kit_run(
    kit: *mut toolhaft_kit,
    operation: *const c_char,
    outcome: *mut *mut c_char,
) -> *mut toolhaft_error {
    guard(|| {
        let outcome = output(outcome, "outcome", null_mut())?;
        let kit = borrow(kit, "kit")?;
        let operation = read_operation(operation)?;
        *outcome = to_json(&kit.run(operation)?)?.into_raw();
        Ok(())
    })
}

/// Starts an operation, such as `{"op": "call", "tool": "read", "arguments": {...}}`, and returns at
/// once. It advances through `toolhaft_call_next`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_kit_start(
    kit: *mut toolhaft_kit,
    operation: *const c_char,
    call: *mut *mut toolhaft_call,
) -> *mut toolhaft_error {
    guard(|| {
        let call = output(call, "call", null_mut())?;
        let kit = borrow(kit, "kit")?;
        *call = into_raw(kit.start(read_operation(operation)?)?);
        Ok(())
    })
}

impl toolhaft_kit {
    fn call(&self, tool: &str, arguments: Value) -> Result<Outcome> {
        let mut options = Options::default();
        options.parent = running_request();
        // The direct path runs the callback between two plain functions, with no call to drive.
        if let Some(callback) = self.callbacks.of_tool(tool)
            && let Some(invocation) = host::begin(&self.kit, tool, &options)
        {
            let answer = match invocation.admit(Ok(arguments)) {
                Ok(arguments) => callback.run(Some(invocation.id()), &to_json(&arguments)?),
                Err(refusal) => return Ok(*refusal),
            };
            return Ok(invocation.finish(answer).ok_or(NO_OUTCOME)?);
        }
        let call = host::call(&self.kit, tool.into(), Ok(arguments), options);
        toolhaft_call::new(call, self.callbacks.clone()).finish()
    }

    fn run(&self, operation: Value) -> Result<Outcome> {
        let is_serving = operation["op"] == "serve";
        let call = self.start(operation)?;
        let (outcome, more) = call.wait_for_outcome()?;
        if let Err(error) = call.serve_in_background(more) {
            // The host gets an error in place of the URL, so it could never stop this server itself.
            if is_serving {
                self.start(json!({"op": "stop", "url": outcome.value["url"]}))?.finish()?;
            }
            return Err(error);
        }
        Ok(outcome)
    }

    fn start(&self, mut operation: Value) -> Result<toolhaft_call> {
        let fields = operation.as_object_mut().ok_or("`operation` must be a JSON object")?;
        fields.entry("parent").or_insert(running_request().into());
        Ok(toolhaft_call::new(host::start(&self.kit, operation), self.callbacks.clone()))
    }
}

unsafe fn read_operation(pointer: *const c_char) -> Result<Value> {
    let json = text(pointer, "operation")?;
    host::read_operation(json).map_err(|error| format!("`operation` is not valid JSON: {error}").into())
}
