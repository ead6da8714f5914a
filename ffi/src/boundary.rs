//! Holds every pointer cast, and the guard that keeps panics from reaching C.
//!
//! Each `unsafe` function here trusts only what the header asks of callers: a pointer is NULL, or valid for its
//! type. `name` is the parameter's name in the header, for error messages.

use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::toolhaft_error;

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Runs an exported function's body, and turns its failure or its panic into an error for C.
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> *mut toolhaft_error {
    let message = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return std::ptr::null_mut(),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "internal error, which is a bug in Toolhaft".into(),
    };
    into_raw(toolhaft_error(c_string(message.replace('\0', "\\0"))))
}

/// Moves a value to the heap, for C to own until it calls [`free`].
pub(crate) fn into_raw<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

/// Writes a value as JSON. JSON escapes NUL, so the text always fits a C string.
pub(crate) fn to_json(value: &impl Serialize) -> Result<CString> {
    Ok(c_string(serde_json::to_string(value)?))
}

fn c_string(text: String) -> CString {
    CString::new(text).unwrap_or_default()
}

/// Borrows the value behind a handle.
pub(crate) unsafe fn borrow<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    pointer.as_ref().ok_or_else(|| format!("`{name}` is NULL").into())
}

/// Borrows an output parameter, after setting it to `empty` so that it is defined even if the function fails.
pub(crate) unsafe fn output<'a, T>(pointer: *mut T, name: &str, empty: T) -> Result<&'a mut T> {
    if pointer.is_null() {
        return Err(format!("`{name}` is NULL").into());
    }
    pointer.write(empty);
    Ok(&mut *pointer)
}

pub(crate) unsafe fn optional_text<'a>(pointer: *const c_char, name: &str) -> Result<Option<&'a str>> {
    if pointer.is_null() {
        return Ok(None);
    }
    let text = CStr::from_ptr(pointer).to_str().map_err(|error| format!("`{name}` is not UTF-8: {error}"))?;
    Ok(Some(text))
}

pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    optional_text(pointer, name)?.ok_or_else(|| format!("`{name}` is NULL").into())
}

pub(crate) unsafe fn json<T: DeserializeOwned>(pointer: *const c_char, name: &str) -> Result<T> {
    serde_json::from_str(text(pointer, name)?).map_err(|error| {
        let what = if error.is_data() { "has the wrong form" } else { "is not valid JSON" };
        format!("`{name}` {what}: {error}").into()
    })
}

/// Reads settings or a spec, in which a key that is given twice is an error.
pub(crate) unsafe fn strict_json(pointer: *const c_char, name: &str) -> Result<Value> {
    let value = json(pointer, name)?;
    toolhaft::host::check_unique_keys(text(pointer, name)?).map_err(|problem| format!("`{name}`: {problem}"))?;
    Ok(value)
}

/// Drops a value that [`into_raw`] made. A `_free` function cannot report an error, so a panic is swallowed.
pub(crate) unsafe fn free<T>(pointer: *mut T) {
    if !pointer.is_null() {
        let _ = catch_unwind(AssertUnwindSafe(|| drop(Box::from_raw(pointer))));
    }
}

pub(crate) unsafe fn free_string(pointer: *mut c_char) {
    if !pointer.is_null() {
        drop(CString::from_raw(pointer));
    }
}
