//! `bilevel node keygen`

use std::path::{Path, PathBuf};

use bilevel_app::Result;
use bilevel_app::site::write_keys;

use crate::terminal;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The site's name, of letters, digits, - and _; or relay
    name: String,
    /// The folder for NAME.key and NAME.crt [default: the current one]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub(super) fn execute(Arguments { name, out }: &Arguments) -> Result<()> {
    let [key, certificate] = write_keys(name, out.as_deref().unwrap_or(Path::new("")))?;
    let heading = if name == "relay" { "[relay]" } else { "[[site]]" };
    terminal::print(&format!(
        "{} is secret, and stays here. Send {} to all sites, for this entry in the federation file:\n\n\
         {heading}\nname = \"{name}\"\naddress = \"HOST:PORT\"\ncertificate = \"{name}.crt\"",
        key.display(),
        certificate.display()
    ))
}
