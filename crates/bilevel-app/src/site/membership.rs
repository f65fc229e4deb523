//! What a site's flags and the federation's file come to.

use std::path::Path;

use bilevel::data::Allow;
use bilevel_net::Federation;

use super::federation::FederationFile;
use super::{policy, takes};
use crate::error::{Error, Result};
use crate::plan::{Plan, Request};
use crate::problems::{Supplied, TWO_SITES};
use crate::seat::Party;

const DEFAULT_CHECKPOINT_EVERY: u64 = 100;

pub(super) struct Membership {
    pub(super) federation: Federation,
    pub(super) party: Party,
    pub(super) plan: Plan,
}

impl Membership {
    pub(super) fn new(request: &Request, path: &Path, name: &str) -> Result<Self> {
        let (mut flags, file) = (request.settings()?, FederationFile::read(path)?);
        // A program has to name a solver of its own in order to give it.
        flags.solver.take_if(|name| file.settings.solver.as_ref() == Some(name));
        let context = "one site; put it under [settings] in the federation file";
        flags.refuse("a federation, whose sums are masked anyway", |setting| {
            setting.key == "secure_sums"
        })?;
        flags.refuse(context, |setting| !takes(setting))?;
        if [&flags.train, &flags.validation, &flags.test].iter().any(|files| files.len() > 1) {
            return Err(Error::does_not_apply("a second file of one kind", "one site"));
        }
        let (mut federation, is_of_version_1) = (file.federation(&flags)?, file.version == 1);
        if request.supplied.problem.is_some() {
            federation.settings.insert("data".to_owned(), "a problem of its own".to_owned());
        }
        let mut settings = policy::combine(&file.settings, &flags, is_of_version_1)?;
        settings.choose_graph(Some(federation.members.len()))?;
        settings.checkpoint_every.get_or_insert(DEFAULT_CHECKPOINT_EVERY);
        settings.secure_sums = file.has_masks();
        let policy = policy::of(&settings, &file.settings, &flags, is_of_version_1);
        if file.turns_masks_off() && !policy.allowed.contains(&Allow::SiteTotals) {
            let needed = "‹allow = site-totals›";
            return Err(Error::Missing {
                needed,
                context: "a federation with masks = false, whose neighbours read each other's sums",
            });
        }
        let party = Party { agent: federation.position(name)?, policy, is_of_version_1 };
        let supplied = Supplied {
            party: Some(party.clone()),
            joins_other_work: true,
            ..request.supplied.clone()
        };
        Ok(Self { federation, party, plan: Plan::new(settings, supplied)? })
    }

    pub(super) fn warning_of_no_masks(&self) -> Option<String> {
        let warning = match (self.federation.members.len(), self.party.is_of_version_1) {
            _ if self.plan.settings.secure_sums => return None,
            (2, _) => TWO_SITES,
            (_, true) => {
                "neighbours can read this site's sums; format_version = 2 in the federation file masks them"
            }
            (_, false) => {
                "neighbours can read this site's sums, since the federation file has masks = false"
            }
        };
        Some(warning.to_owned())
    }
}
