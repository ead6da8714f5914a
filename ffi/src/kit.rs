//! The kit, and the two ways to use it: blocking, or from an event loop.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use serde_json::{Value, json};
use toolhaft::host::{self, Options};
use toolhaft::{Outcome, Settings, Tool, Toolkit};

use crate::boundary::{Result, free, give, guard, handle, optional_text, options, output, text, to_json};
use crate::call::{NO_OUTCOME, toolhaft_call};
use crate::callback::{Callback, Callbacks, RUNNING, Role, toolhaft_callback, toolhaft_finalizer};
use crate::toolhaft_error;

/// A set of tools.
#[derive(Clone)]
pub struct toolhaft_kit {
    kit: Toolkit,
    callbacks: Arc<Callbacks>,
}

/// Makes a kit from a JSON object of settings. NULL settings are the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_kit_new(settings: *const c_char, kit: *mut *mut toolhaft_kit) -> *mut toolhaft_error {
    guard(|| {
        let kit = output(kit, "kit", null_mut())?;
        let settings =
            if settings.is_null() { Settings::default() } else { Settings::from_json(options(settings, "settings")?)? };
        *kit = give(toolhaft_kit { kit: Toolkit::new(settings)?, callbacks: Arc::default() });
        Ok(())
    })
}

/// Frees a kit. Its jobs are ended once its last running call is over; the op `close` also waits for that.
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
        let callback = Callback { function: callback, userdata, finalizer };
        let (kit, spec) = (handle(kit, "kit")?, host::tool_spec(options(spec, "spec")?)?);
        let role = Role::Tool(spec.name().into());
        kit.callbacks.add(callback, || Ok(kit.kit.register(Tool::hosted(spec)).map(|()| role)?))
    })
}

/// Adds a handler. `kind` is "approver", "credentials", "locations" or "caller", which replace an earlier one, or
/// "before" or "after", which add a hook.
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
        let (kit, handler) = (handle(kit, "kit")?, serde_json::from_value(text(kind, "kind")?.into())?);
        kit.callbacks.add(callback, || Ok(Role::Handler(handler, host::add_handler(&kit.kit, handler))))
    })
}

/// Calls a tool and waits for its outcome, as JSON. `arguments` is JSON, or NULL for none. Since they
/// usually come from a model, arguments that are not valid JSON are an outcome too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_kit_call(
    kit: *mut toolhaft_kit,
    tool: *const c_char,
    arguments: *const c_char,
    outcome: *mut *mut c_char,
) -> *mut toolhaft_error {
    guard(|| {
        // A copy, since a callback may free the handle.
        let (outcome, kit) = (output(outcome, "outcome", null_mut())?, handle(kit, "kit")?.clone());
        *outcome = to_json(&kit.call(text(tool, "tool")?, optional_text(arguments, "arguments")?.into())?)?.into_raw();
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
        let (outcome, kit) = (output(outcome, "outcome", null_mut())?, handle(kit, "kit")?);
        *outcome = to_json(&kit.run(read_operation(operation)?)?)?.into_raw();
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
        let (call, kit) = (output(call, "call", null_mut())?, handle(kit, "kit")?);
        *call = give(kit.start(read_operation(operation)?)?);
        Ok(())
    })
}

impl toolhaft_kit {
    fn call(&self, tool: &str, arguments: Value) -> Result<Outcome> {
        let mut options = Options::default();
        options.parent = RUNNING.get();
        let Some((callback, invocation)) =
            self.callbacks.of_tool(tool).and_then(|callback| Some((callback, host::begin(&self.kit, tool, &options)?)))
        else {
            let call = host::call(&self.kit, tool.into(), Ok(arguments), options);
            return toolhaft_call::new(call, self.callbacks.clone()).finish();
        };
        let answer = match invocation.admit(Ok(arguments)) {
            Ok(arguments) => callback.run(invocation.id(), &to_json(&arguments)?),
            Err(refusal) => return Ok(*refusal),
        };
        Ok(invocation.finish(answer).ok_or(NO_OUTCOME)?)
    }

    fn run(&self, operation: Value) -> Result<Outcome> {
        let is_serving = operation["op"] == "serve";
        let call = self.start(operation)?;
        let (outcome, more) = call.until_done()?;
        if let Err(error) = call.follow(more) {
            // The host gets an error in place of the URL, so it could never stop this server itself.
            if is_serving {
                self.start(json!({"op": "stop", "url": outcome.value["url"]}))?.finish()?;
            }
            return Err(error);
        }
        Ok(outcome)
    }

    fn start(&self, mut operation: Value) -> Result<toolhaft_call> {
        operation
            .as_object_mut()
            .ok_or("`operation` must be a JSON object")?
            .entry("parent")
            .or_insert(RUNNING.get().into());
        Ok(toolhaft_call::new(host::start(&self.kit, operation), self.callbacks.clone()))
    }
}

unsafe fn read_operation(pointer: *const c_char) -> Result<Value> {
    let json = text(pointer, "operation")?;
    host::read_operation(json).map_err(|error| format!("`operation` is not valid JSON: {error}").into())
}
