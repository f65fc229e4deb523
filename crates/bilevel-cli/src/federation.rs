//! The file that all sites share: who they are, who talks to whom, and what they solve.

use std::num::NonZeroU32;
use std::path::Path;

use bilevel::setting::Positive;
use bilevel::{SettingError, Topology};
use bilevel_net::{Federation, Member};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use toml::Table;

use crate::config::{
    Config, MAX_CONFIG_BYTES, ProblemName, bad_config, duration, read_table, read_text, versioned,
    with_plain_keys,
};
use crate::error::{Result, one_line};
use crate::experiment;

const DEFAULT_CHECKPOINT_EVERY: u64 = 100;
pub(crate) const MAX_PEM_BYTES: u64 = 1 << 20;

/// The settings that a site gives for itself alone.
pub(crate) const OWN_KEYS: &[&str] =
    &["train", "validation", "test", "out", "overwrite", "json", "threads", "mirror", "timeout"];
/// Those that the file may give, and a site may change: how its files are written, and what computes.
pub(crate) const FREE_KEYS: &[&str] =
    &["format", "header", "delimiter", "decimal", "skip_lines", "zero_based", "missing", "device"];

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FederationFile {
    /// Pairs of names, in place of a topology.
    edges: Option<Vec<[String; 2]>>,
    timeout: Option<Positive>,
    busy_timeout: Option<Positive>,
    max_message_mib: Option<NonZeroU32>,
    #[serde(default)]
    settings: Table,
    #[serde(default, rename = "site")]
    sites: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) address: String,
    /// A path from the file's folder, or the PEM text itself.
    pub(crate) certificate: String,
}

impl FederationFile {
    pub(crate) fn text(sites: Vec<Entry>, config: &Config) -> Result<String> {
        let mut settings = config.to_saved_table()?;
        settings.retain(|key, _| key != "format_version" && !OWN_KEYS.contains(&key));
        let file = Self { timeout: config.timeout, settings, sites, ..Self::default() };
        Ok(toml::to_string(&versioned(&file)?)?)
    }

    /// The federation, and the settings of the site that has these flags.
    pub(crate) fn read(path: &Path, flags: &Config) -> Result<(Federation, Config)> {
        let table = read_table(path, MAX_CONFIG_BYTES)?;
        let file: Self =
            table.try_into().map_err(|cause| bad_config(path, one_line(&cause.to_string())))?;
        if file.sites.len() < 2 {
            return Err(bad_config(path, "a federation needs two [[site]] tables or more"));
        }
        let mut config = file.shared_settings(path)?.overridden_by(flags)?;
        config.checkpoint_every.get_or_insert(DEFAULT_CHECKPOINT_EVERY);
        let graph = experiment::graph(&mut config, Some(file.sites.len()))
            .map_err(|cause| bad_config(path, format!("{cause} (agent 0 is the first site)")))?;

        let members = file.sites.iter().map(|entry| entry.member(path)).collect::<Result<_>>()?;
        let mut federation = Federation::new(members, graph);
        federation.settings = config
            .shown_without(&[OWN_KEYS, FREE_KEYS, &["topology", "data", "agents"]].concat())?;
        let data = match (&config.data, &config.train[..]) {
            (_, [_, ..]) => "a file of its own".into(),
            (data, []) => data
                .as_deref()
                .and_then(Path::file_name)
                .map_or("digits".into(), |own| own.to_string_lossy()),
        };
        federation.settings.insert("data".to_owned(), data.into_owned());
        federation.timeout = config.timeout.or(file.timeout).map_or(federation.timeout, duration);
        federation.busy_timeout = file.busy_timeout.map_or(federation.busy_timeout, duration);
        if let Some(mebibytes) = file.max_message_mib {
            federation.max_message_bytes = (mebibytes.get() as usize).saturating_mul(1 << 20);
        }
        Ok((federation, config))
    }

    fn shared_settings(&self, path: &Path) -> Result<Config> {
        let settings = with_plain_keys(self.settings.clone(), path)?;
        if let Some(key) = settings.keys().find(|key| OWN_KEYS.contains(&key.as_str())) {
            let advice = match key.as_str() {
                "timeout" => "put it at the top of the file".to_owned(),
                _ => format!("each site gives its own, by --{key}"),
            };
            return Err(bad_config(path, format!("{key} is not for [settings]; {advice}")));
        }
        let mut config = Config::from_table(settings, path)?;
        config.refuse_keys("a federation", |key| !matches!(key, "engine" | "site"))?;
        let is_table = config.data.as_ref().is_some_and(|data| data.is_file())
            && config.problem != Some(ProblemName::Quadratic);
        if is_table {
            return Err(bad_config(path, "data names a file; each site gives its own, by --train"));
        } else if let Some(agents) = config.agents.filter(|&own| own != self.sites.len()) {
            return Err(bad_config(
                path,
                format!("agents is {agents}, but there are {} sites", self.sites.len()),
            ));
        } else if config.checkpoint_every == Some(0) {
            return Err(bad_config(
                path,
                "checkpoint_every is 0, but a site needs checkpoints to rejoin",
            ));
        }
        if let Some(edges) = &self.edges {
            let agents = |[from, to]: &[String; 2]| Ok((self.agent(from)?, self.agent(to)?));
            let edges = edges.iter().map(agents).collect::<Result<_, SettingError>>();
            let edges = edges.map_err(|cause| bad_config(path, format!("edges: {cause}")))?;
            if config.topology.replace(Topology::Edges(edges)).is_some() {
                return Err(bad_config(path, "it has both edges and a topology"));
            }
        }
        Ok(config)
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
        Ok(Member::new(&self.name, &self.address, certificate.lines().map(str::trim).join("\n")))
    }
}
