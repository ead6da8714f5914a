//! The C interface. `cbindgen.toml` states its conventions, once, at the top of the header.

#![allow(non_camel_case_types, reason = "these are the names that C sees")]
#![allow(clippy::missing_safety_doc, reason = "the header's conventions hold for every function")]
#![allow(unsafe_op_in_unsafe_fn, reason = "the only unsafe steps are `boundary`'s, under those conventions")]

mod boundary;
mod call;
mod callback;
mod kit;

use std::ffi::{CString, c_char};

/// Why a function did nothing.
pub struct toolhaft_error(CString);

/// The library's version, such as "0.1.0". Never freed.
#[unsafe(no_mangle)]
pub extern "C" fn toolhaft_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// What went wrong. The text lives as long as `error`, and is empty for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_error_message(error: *const toolhaft_error) -> *const c_char {
    boundary::handle(error, "error").map_or(c"".as_ptr(), |error| error.0.as_ptr())
}

/// Frees an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_error_free(error: *mut toolhaft_error) {
    boundary::free(error);
}

/// Frees a string that the library put in an output parameter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_string_free(string: *mut c_char) {
    boundary::free_string(string);
}
