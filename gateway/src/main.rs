//! The `kubeveil` command.

fn main() -> std::process::ExitCode {
    kubeveil::run()
}
