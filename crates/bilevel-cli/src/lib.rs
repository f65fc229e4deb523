//! The `bilevel` command as a library. It has the flags, the printing and the signals.

#[cfg(feature = "mpi")]
mod cluster;
mod command;
mod flags;
mod signals;
mod terminal;

use std::ffi::OsString;
use std::process::ExitCode;

use bilevel::Solver;
use bilevel_app::{Error, one_line};
use clap::Parser;
use clap::error::ErrorKind;

use command::Command;

const FAILURE: u8 = 1;
const BAD_INPUT: u8 = 2;

/// Decentralized bilevel optimization that needs no tuning.
#[derive(Parser)]
#[command(name = "bilevel", version, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

/// Runs a command line, whose first word is the program's name, and returns the exit status:
/// 0 for a finished run, 2 for bad usage or input, and 1 for any other failure.
///
/// `launcher` is the words that start this command again, which `bilevel node demo` does.
pub fn main(arguments: impl IntoIterator<Item = OsString>, launcher: &[OsString]) -> u8 {
    bilevel_host::allocator::exit_when_out_of_memory(BAD_INPUT);
    let (message, status) = match Arguments::try_parse_from(arguments) {
        Ok(Arguments { command }) => match command.execute(launcher) {
            Ok(()) => return 0,
            Err(error) => (error.to_string(), exit_status(&error)),
        },
        Err(help)
            if !help.use_stderr()
                || help.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            // With nowhere to print help, there is nowhere to say so either.
            let _ = help.print();
            return if help.use_stderr() { BAD_INPUT } else { 0 };
        }
        Err(usage) => (usage_in_one_line(&usage), BAD_INPUT),
    };
    terminal::note(&format!("error: {message}"));
    status
}

/// The whole command as this program's `main`, with [solvers of its own](Solver::own) beside the
/// built-in ones. Call it once.
pub fn main_with(solvers: Vec<Solver>) -> ExitCode {
    bilevel_host::heap::make_roomy();
    flags::OWN_SOLVERS.get_or_init(|| solvers);
    let program = std::env::current_exe().unwrap_or_else(|_| "bilevel".into());
    main(std::env::args_os(), &[program.into()]).into()
}

fn exit_status(error: &Error) -> u8 {
    if error.is_bad_input() { BAD_INPUT } else { FAILURE }
}

/// The cause and any tip, without the usage that follows them.
fn usage_in_one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let kept =
        paragraphs.take_while(|text| !text.starts_with("Usage:") && !text.starts_with("For more"));
    kept.map(one_line).collect::<Vec<_>>().join("; ")
}
