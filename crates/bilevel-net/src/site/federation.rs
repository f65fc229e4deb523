//! What all sites know alike.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bilevel::Graph;
use tonic::codegen::http::Uri;

use super::SiteError;

/// One site, as the others know it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// The name in its certificate.
    pub name: String,
    /// Where its neighbours reach it: `host:port`. It is empty for a site that takes no calls.
    pub address: String,
    /// Its certificate, as PEM. No other is accepted for it.
    pub certificate: String,
}

impl Member {
    /// A site with this name, address and certificate.
    pub fn new(
        name: impl Into<String>,
        address: impl Into<String>,
        certificate: impl Into<String>,
    ) -> Self {
        Self { name: name.into(), address: address.into(), certificate: certificate.into() }
    }
}

/// The sites, who talks to whom, and how long they wait.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Federation {
    /// The site of each agent, in order of id.
    pub members: Vec<Member>,
    /// Where two neighbours meet if neither has an address. There is none by default.
    pub relay: Option<Member>,
    /// Only neighbours ever connect.
    pub graph: Graph,
    /// Whatever else neighbours must have alike, by name. They compare it before any other message.
    pub settings: BTreeMap<String, String>,
    /// How long a neighbour may be silent, as before it starts or after it dies: 10 minutes.
    pub timeout: Duration,
    /// How long a neighbour that shows signs of life may take over one message: 2 hours.
    pub busy_timeout: Duration,
    /// The longest message that is sent or accepted: 1 GiB.
    pub max_message_bytes: usize,
}

impl Federation {
    /// These sites on this graph, with the defaults.
    pub fn new(members: Vec<Member>, graph: Graph) -> Self {
        Self {
            members,
            relay: None,
            graph,
            settings: BTreeMap::new(),
            timeout: Duration::from_secs(600),
            busy_timeout: Duration::from_secs(7_200),
            max_message_bytes: 1 << 30,
        }
    }

    /// The agent of the site with this name, if the sites are well formed.
    pub fn position(&self, name: &str) -> Result<usize, SiteError> {
        self.check()?;
        let position = self.members.iter().position(|member| member.name == name);
        position
            .ok_or_else(|| SiteError::UnknownName { name: name.to_owned(), names: self.names() })
    }

    pub(super) fn check(&self) -> Result<(), SiteError> {
        let (sites, agents) = (self.members.len(), self.graph.agents());
        if sites != agents {
            return Err(SiteError::SiteCount { sites, agents });
        }
        let mut seen = BTreeSet::new();
        for (agent, member) in self.parties().enumerate() {
            let has_address = !member.address.is_empty() || agent == sites;
            let address = has_address.then(|| uri(member).map(|_| ("address", &member.address)));
            for (what, value) in [("name", &member.name)].into_iter().chain(address.transpose()?) {
                // Certificates and host names know no case.
                if !seen.insert((what, value.to_lowercase())) {
                    return Err(SiteError::Duplicate { what, value: value.clone() });
                }
            }
        }
        let is_cut =
            |&(one, other): &(usize, usize)| self.relay.is_none() && self.is_relayed(one, other);
        let cut = self
            .graph
            .edges()
            .find(is_cut)
            .map(|pair| <[usize; 2]>::from(pair).map(|at| self.members[at].name.clone()));
        cut.map_or(Ok(()), |pair| Err(SiteError::NoRelay { between: Some(pair) }))
    }

    /// The sites, and then any relay.
    pub(super) fn parties(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().chain(&self.relay)
    }

    pub(super) fn is_relayed(&self, one: usize, other: usize) -> bool {
        [one, other].iter().all(|&agent| self.members[agent].address.is_empty())
    }

    /// Of two neighbours the later dials, unless only it has an address.
    pub(super) fn dials(&self, agent: usize, neighbour: usize) -> bool {
        let rank = |agent: usize| (self.members[agent].address.is_empty(), agent);
        rank(agent) > rank(neighbour)
    }

    fn names(&self) -> Vec<String> {
        self.members.iter().map(|member| member.name.clone()).collect()
    }

    /// What neighbours compare. Addresses and deadlines may differ, as they do behind a proxy.
    pub(super) fn terms(&self) -> BTreeMap<String, String> {
        let of_federation = [
            ("bilevel version", env!("CARGO_PKG_VERSION").to_owned()),
            ("sites", self.names().join(", ")),
            ("graph", format!("{:016x}", self.graph.fingerprint())),
        ];
        let named = of_federation.map(|(key, value)| (key.to_owned(), value));
        self.settings.clone().into_iter().chain(named).collect()
    }

    /// The time between signs of life.
    pub(super) fn pulse(&self) -> Duration {
        (self.timeout / 8).clamp(Duration::from_millis(10), Duration::from_millis(250))
    }

    /// How long a connection may be mute before it is replaced.
    pub(super) fn link_timeout(&self) -> Duration {
        (self.timeout / 3).clamp(Duration::from_millis(100), Duration::from_secs(30))
    }
}

pub(super) fn uri(Member { name, address, .. }: &Member) -> Result<Uri, SiteError> {
    let is_plain = |uri: &Uri| {
        let host_and_port =
            uri.host().filter(|host| !host.is_empty()).zip(uri.port_u16().filter(|&port| port > 0));
        host_and_port.is_some_and(|(host, port)| *address == format!("{host}:{port}"))
    };
    let uri = format!("https://{address}").parse().ok().filter(is_plain);
    uri.ok_or_else(|| SiteError::BadAddress { site: name.clone(), address: address.clone() })
}
