//! The C interface. `include/toolhaft.h` is generated from this crate, and its doc comments are that header's.
//!
//! The conventions that hold for every function are in `cbindgen.toml`, which puts them at the top of the header.

#![allow(non_camel_case_types, reason = "these are the names that C sees")]
#![allow(clippy::missing_safety_doc, reason = "the header's conventions hold for every function")]
#![allow(unsafe_op_in_unsafe_fn, reason = "the only unsafe steps are `boundary`'s, under those conventions")]

mod boundary;
mod call;
mod callback;
mod kit;
mod log;

use std::ffi::{CString, c_char};

/// An error, which says why a function failed.
pub struct toolhaft_error(CString);

/// Returns the library's version, such as "0.1.0". Do not free it.
#[unsafe(no_mangle)]
pub extern "C" fn toolhaft_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Returns an error's message. The text lives as long as `error`, and is empty for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_error_message(error: *const toolhaft_error) -> *const c_char {
    match boundary::borrow(error, "error") {
        Ok(error) => error.0.as_ptr(),
        Err(_) => c"".as_ptr(),
    }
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
