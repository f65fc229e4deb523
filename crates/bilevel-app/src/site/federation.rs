//! The file that all sites share: who they are, who talks to whom, and what they solve.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use bilevel::setting::Positive;
use bilevel::{SettingError, Topology};
use bilevel_net::{Federation, Member};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use toml::Table;

use crate::error::Result;
use crate::problems::Definition;
use crate::settings::{AtSite, Problems, Setting, Settings, declaration_of, duration};
use crate::toml_file::{
    MAX_CONFIG_BYTES, VERSION_KEY, bad_config, convert, read_text, read_versioned, versioned,
    with_plain_keys,
};

/// Version 2 has masks and minimums by default.
const FORMAT_VERSION: i64 = 2;
pub(super) const MAX_PEM_BYTES: u64 = 1 << 20;

pub(super) struct FederationFile {
    path: PathBuf,
    pub(super) version: i64,
    content: Content,
    pub(super) settings: Settings,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Content {
    masks: Option<bool>,
    /// Pairs of names, in place of a topology.
    edges: Option<Vec<[String; 2]>>,
    timeout: Option<Positive>,
    busy_timeout: Option<Positive>,
    max_message_mib: Option<NonZeroU32>,
    #[serde(default)]
    settings: Table,
    relay: Option<Entry>,
    #[serde(default, rename = "site")]
    sites: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    #[serde(default)]
    pub(super) name: String,
    /// A site without one only dials.
    pub(super) address: Option<String>,
    /// A path from the file's folder, or the PEM text itself.
    pub(super) certificate: String,
}

impl FederationFile {
    pub(super) fn text(sites: Vec<Entry>, settings: &Settings) -> Result<String> {
        let (timeout, settings) =
            (settings.timeout, settings.saved(|setting| setting.at_site != AtSite::Local)?);
        let mut table = versioned(&Content { timeout, settings, sites, ..Content::default() })?;
        table.insert(VERSION_KEY.to_owned(), FORMAT_VERSION.into());
        Ok(toml::to_string(&table)?)
    }

    pub(super) fn read(path: &Path) -> Result<Self> {
        let (version, table) = read_versioned(path, MAX_CONFIG_BYTES, FORMAT_VERSION)?;
        let mut content: Content = convert(table, path)?;
        if content.sites.len() < 2 {
            return Err(bad_config(path, "a federation needs two [[site]] tables or more"));
        } else if content.sites.iter().any(|site| site.name.is_empty()) {
            return Err(bad_config(path, "a [[site]] has no name"));
        }
        if let Some(relay) = content.relay.as_mut().filter(|relay| relay.name.is_empty()) {
            "relay".clone_into(&mut relay.name);
        }
        Ok(Self {
            path: path.to_owned(),
            version,
            settings: content.shared_settings(path)?,
            content,
        })
    }

    pub(super) fn has_masks(&self) -> bool {
        self.content.sites.len() > 2 && self.content.masks.unwrap_or(self.version > 1)
    }

    pub(super) fn turns_masks_off(&self) -> bool {
        self.content.sites.len() > 2 && self.version > 1 && !self.has_masks()
    }

    /// The federation as the site with these flags sees it.
    pub(super) fn federation(&self, flags: &Settings) -> Result<Federation> {
        let Self { path, content, .. } = self;
        let mut settings = self.settings.clone().overridden_by(flags)?;
        let graph = settings
            .choose_graph(Some(content.sites.len()))
            .map_err(|cause| bad_config(path, format!("{cause} (agent 0 is the first site)")))?;

        let members =
            content.sites.iter().map(|entry| entry.member(path)).collect::<Result<_>>()?;
        let mut federation = Federation::new(members, graph);
        federation.relay = content.relay.as_ref().map(|entry| entry.member(path)).transpose()?;
        // The graph is compared by its content, and the data by the name of its file.
        federation.settings = settings.shown(|setting| {
            matches!(setting.at_site, AtSite::Shared | AtSite::Budget)
                && !matches!(setting.key, "topology" | "agents")
        })?;
        let name =
            settings.data().file_name().map_or("digits".into(), |name| name.display().to_string());
        let data = if settings.train.is_empty() { name } else { "a file of its own".into() };
        let terms = [
            ("data", data),
            (VERSION_KEY, self.version.to_string()),
            ("masks", self.has_masks().to_string()),
        ];
        federation.settings.extend(terms.map(|(key, value)| (key.to_owned(), value)));
        federation.timeout =
            settings.timeout.or(content.timeout).map_or(federation.timeout, duration);
        federation.busy_timeout = content.busy_timeout.map_or(federation.busy_timeout, duration);
        if let Some(mebibytes) = content.max_message_mib {
            federation.max_message_bytes = (mebibytes.get() as usize).saturating_mul(1 << 20);
        }
        Ok(federation)
    }
}

impl Content {
    fn shared_settings(&self, path: &Path) -> Result<Settings> {
        let table = with_plain_keys(self.settings.clone(), path)?;
        let mut declared = table.keys().filter_map(|key| declaration_of(key));
        if let Some(&Setting { key, .. }) =
            declared.find(|setting| setting.at_site == AtSite::Local)
        {
            let advice = match key {
                "timeout" => "put it at the top of the file".to_owned(),
                _ => format!("each site gives its own, by ‹{key}›"),
            };
            return Err(bad_config(path, format!("{key} is not for [settings]; {advice}")));
        }
        let mut settings = Settings::from_table(table, path)?;
        settings.refuse("a federation", |setting| setting.at_site == AtSite::Refused)?;
        let is_table = settings.data.as_ref().is_some_and(|data| data.is_file())
            && Definition::named(&settings.problem())?.group >= Problems::Learning;
        if is_table {
            return Err(bad_config(path, "data names a file; each site gives its own, by ‹train›"));
        } else if let Some(agents) = settings.agents.filter(|&agents| agents != self.sites.len()) {
            let reason = format!("agents is {agents}, but there are {} sites", self.sites.len());
            return Err(bad_config(path, reason));
        } else if settings.checkpoint_every == Some(0) {
            let reason = "checkpoint_every is 0, but a site needs checkpoints to rejoin";
            return Err(bad_config(path, reason));
        }
        if let Some(edges) = &self.edges {
            let agents = |[from, to]: &[String; 2]| Ok((self.agent(from)?, self.agent(to)?));
            let edges = edges.iter().map(agents).collect::<Result<_, SettingError>>();
            let edges = edges.map_err(|cause| bad_config(path, format!("edges: {cause}")))?;
            if settings.topology.replace(Topology::Edges(edges)).is_some() {
                return Err(bad_config(path, "it has both edges and a topology"));
            }
        }
        Ok(settings)
    }

    fn agent(&self, name: &str) -> Result<usize, SettingError> {
        self.sites.iter().position(|site| site.name == name).ok_or_else(|| SettingError::Unknown {
            what: "site".to_owned(),
            name: name.to_owned(),
            choices: self.sites.iter().map(|site| site.name.clone()).collect(),
        })
    }
}

impl Entry {
    fn member(&self, file: &Path) -> Result<Member> {
        let certificate = if self.certificate.contains("-----BEGIN") {
            self.certificate.clone()
        } else {
            let path = file.parent().unwrap_or(Path::new("")).join(&self.certificate);
            read_text(&path, MAX_PEM_BYTES).map_err(|cause| {
                bad_config(file, format!("the certificate of {}: {cause}", self.name))
            })?
        };
        if certificate.contains("PRIVATE KEY") {
            let reason = format!(
                "the certificate of {} holds a private key, which must stay at its site",
                self.name
            );
            return Err(bad_config(file, reason));
        }
        // PEM allows no indentation, which TOML invites.
        Ok(Member::new(
            &self.name,
            self.address.as_deref().unwrap_or_default(),
            certificate.lines().map(str::trim).join("\n"),
        ))
    }
}
