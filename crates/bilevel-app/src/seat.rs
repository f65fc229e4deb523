//! A site's place in one attempt at a run.

use std::path::Path;
use std::sync::OnceLock;

use bilevel::Network;
use bilevel::data::Policy;
use bilevel::network::Topic;
use bilevel_net::Site;

use crate::error::{Error, Result};
use crate::store::Folder;

/// Among a checkpoint's settings, the fingerprint of a site's rows as they are without the others.
pub(crate) const OWN_ROWS: &str = "the site's own rows";

/// One site among the agents.
#[derive(Clone)]
pub(crate) struct Party {
    pub(crate) agent: usize,
    pub(crate) policy: Policy,
    /// Whether the federation's file has the format in which there are no guards unless asked for.
    pub(crate) is_of_version_1: bool,
}

pub struct Seat<'a> {
    site: &'a Site,
    has_masks: bool,
    /// Whether this site would begin anew, and whether all have agreed to.
    is_willing: bool,
    is_anew: OnceLock<bool>,
    /// If it has a checkpoint, what that says of [`OWN_ROWS`].
    saved_rows: Option<Option<String>>,
}

impl<'a> Seat<'a> {
    pub(crate) fn new(site: &'a Site, has_masks: bool, folder: &Folder, overwrite: bool) -> Self {
        let saved_rows = folder.saved_settings().map(|mut settings| settings.remove(OWN_ROWS));
        let is_willing = overwrite || !folder.holds_work();
        Self { site, has_masks, is_willing, is_anew: OnceLock::new(), saved_rows }
    }

    pub(crate) fn has_made_contact(&self) -> bool {
        self.is_anew.get().is_some()
    }

    pub(crate) fn is_anew(&self) -> bool {
        self.is_anew.get() == Some(&true)
    }

    /// Whether it goes on with a run that an earlier release has begun, which had no policies.
    pub(crate) fn inherits(&self) -> bool {
        !self.is_anew() && self.saved_rows == Some(None)
    }

    /// Refuses to go on with other rows, since the totals before and after would show the difference.
    pub(crate) fn check_rows(&self, fingerprint: &str, file: &Path) -> Result<()> {
        match &self.saved_rows {
            Some(Some(saved)) if saved != fingerprint && !self.is_anew() => {
                Err(Error::CannotRejoin {
                    cause: Error::RowsChanged { file: file.to_owned() }.into(),
                })
            }
            _ => Ok(()),
        }
    }

    /// Sites begin anew if each is to overwrite its folder or has nothing there. So one that is
    /// restarted by its first command rejoins the others, and destroys nothing.
    pub(crate) fn make_contact(&self) -> Result<Network> {
        let mut network = self.site.network();
        let is_anew = network.announce(
            Topic::Progress,
            "would begin anew",
            vec![self.is_willing],
            |all, more| *all &= more,
        )?;
        self.is_anew.get_or_init(|| is_anew);
        if self.has_masks {
            self.site.mask(&mut network)?;
        }
        Ok(network)
    }
}
