//! The `bilevel` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    bilevel_cli::main(std::env::args_os()).into()
}
