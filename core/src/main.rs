//! The `toolhaft` command.

fn main() -> std::process::ExitCode {
    toolhaft::cli::main().into()
}
