//! The `bilevel` command as a library. Flags, signals, printing and result files live only here.

mod command;
mod comparison;
mod config;
mod download;
#[doc(hidden)]
pub mod embed;
mod engine;
mod error;
mod experiment;
mod federation;
mod output;
mod report;
mod signals;
mod terminal;
mod threads;

use std::ffi::OsString;

use clap::Parser;
use clap::error::ErrorKind;

use command::Command;
use error::{BAD_INPUT, Error};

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
    let result = match Arguments::try_parse_from(arguments) {
        Ok(Arguments { command }) => command.execute(launcher),
        Err(help)
            if !help.use_stderr()
                || help.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            // With nowhere to print help, there is nowhere to say so either.
            let _ = help.print();
            return if help.use_stderr() { BAD_INPUT } else { 0 };
        }
        Err(usage) => Err(Error::Usage(usage)),
    };
    result.map_or_else(
        |error| {
            terminal::note(&format!("error: {error}"));
            error.exit_status()
        },
        |()| 0,
    )
}
