//! Gives the shared library its SONAME, and puts a link of that name beside the library.

use std::env;
use std::io::{self, ErrorKind};
use std::path::Path;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if !env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        return;
    }
    let soname = concat!("libtoolhaft.so.", env!("CARGO_PKG_VERSION_MAJOR"));
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    // Toolhaft's threads and its fork handler outlive any kit, so `dlclose` must leave their code in place.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    if let Err(error) = link_beside_library(soname) {
        println!("cargo::warning=cannot make the link {soname}, which programs load: {error}. Use scripts/install.");
    }
}

/// A program that links `libtoolhaft.so` asks the loader for the SONAME, and cargo makes no such file.
fn link_beside_library(soname: &str) -> io::Result<()> {
    // Cargo does not tell a build script where the library goes, but puts it beside the folder `build`.
    let out = env::var_os("OUT_DIR").unwrap_or_default();
    let build = Path::new(&out).ancestors().find(|folder| folder.ends_with("build")).ok_or(ErrorKind::NotFound)?;
    match std::os::unix::fs::symlink("libtoolhaft.so", build.with_file_name(soname)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        linked => linked,
    }
}
