//! Compiles the keeper, which the library embeds so that no package needs a second file.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=keeper");
    let keeper = PathBuf::from(variable("OUT_DIR")).join("keeper");
    let is_supported = variable("CARGO_CFG_TARGET_OS") == "linux"
        && matches!(&*variable("CARGO_CFG_TARGET_ARCH"), "x86_64" | "aarch64");
    if !is_supported {
        // With an empty keeper, the shell tools answer `unsupported`.
        std::fs::write(keeper, []).expect("OUT_DIR is writable");
        return;
    }
    // Under `cargo clippy` this is clippy's driver, so the keeper is linted with the rest.
    let mut rustc = match env::var("RUSTC_WORKSPACE_WRAPPER") {
        Ok(wrapper) if !wrapper.is_empty() => {
            let mut command = Command::new(wrapper);
            command.arg(variable("RUSTC"));
            command
        }
        _ => Command::new(variable("RUSTC")),
    };
    rustc.args(["keeper/main.rs", "--crate-name=keeper", "--edition=2024", "--target", &variable("TARGET")]);
    rustc.arg("-o").arg(keeper);
    rustc.args(["-Copt-level=s", "-Cpanic=abort", "-Clto", "-Cstrip=symbols", "-Crelocation-model=static"]);
    rustc.args(["-Clink-arg=-nostdlib", "-Clink-arg=-static"]);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    assert!(rustc.status().expect("rustc starts").success(), "the keeper did not compile");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}
