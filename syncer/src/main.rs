//! The syncer's program.

fn main() -> std::process::ExitCode {
    kubeveil_syncer::main()
}
