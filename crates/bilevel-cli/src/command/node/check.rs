//! `bilevel node check`

use bilevel_app::Result;
use bilevel_app::site::{self, Check};

use super::{OfSite, for_a_site};
use crate::{flags, terminal};

#[derive(clap::Args)]
#[command(args = flags::all(site::takes).map(|flag| for_a_site(flag).required(false)))]
pub(super) struct Arguments {
    #[command(flatten)]
    site: OfSite,
}

pub(super) fn execute(Arguments { site }: Arguments) -> Result<()> {
    let (file, name) = (site.federation.unwrap_or_default(), site.name.unwrap_or_default());
    let check = Check::new(&site.flags.request(None, None), &file, &name, site.key)?;
    terminal::warn(check.warnings());
    terminal::print(&if check.wants_json() {
        terminal::json(&check.summary())
    } else {
        check.text()
    })
}
