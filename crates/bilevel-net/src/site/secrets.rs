//! The secrets that masks are made from. They are new for every run, and after every restart.
//!
//! Each site draws an X25519 key for each other site, and signs the public halves with the key of its
//! certificate. So a site that passes them on cannot put its own in their place.

use std::collections::BTreeMap;

use bilevel::Network;
use bilevel::network::{NetworkError, Topic};
use ring::agreement::{EphemeralPrivateKey, UnparsedPublicKey, X25519, agree_ephemeral};
use ring::digest::{self, Digest, SHA256};
use ring::error::Unspecified;
use ring::hkdf::{HKDF_SHA256, Salt};
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};

use super::SiteError;
use super::state::Shared;

const SIGNED_LABEL: &[u8] = b"bilevel: keys for masks, 1";
const SECRET_LABEL: &[u8] = b"bilevel: a pair's masks, 1";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Offer {
    /// One for each site in order, its own place included.
    #[serde(with = "hex")]
    pub(super) keys: Vec<u8>,
    scheme: u16,
    #[serde(with = "hex")]
    signature: Vec<u8>,
}

/// By the sites' names.
pub(super) type Offers = BTreeMap<String, Offer>;

const KEY_BYTES: usize = 32;

pub(super) fn agree(shared: &Shared, network: &mut Network) -> Result<Vec<[u8; 32]>, NetworkError> {
    let failed = |error: SiteError| NetworkError::Transport(error.into());
    let (private, offer) = draw(shared).map_err(failed)?;
    let own = Offers::from([(shared.name(shared.agent), offer)]);
    let offers = network.announce(Topic::Keys, "signed keys", vec![own], Offers::extend)?;
    derive(shared, private, &offers).map_err(failed)
}

pub(super) fn draw(shared: &Shared) -> Result<(Vec<EphemeralPrivateKey>, Offer), SiteError> {
    let (mut private, mut keys) = (Vec::new(), Vec::new());
    for _ in &shared.federation.members {
        let key =
            EphemeralPrivateKey::generate(&X25519, &SystemRandom::new()).map_err(no_randomness)?;
        keys.extend(key.compute_public_key().map_err(no_randomness)?.as_ref());
        private.push(key);
    }
    let signed = statement(&terms(shared), &shared.hello.site, &keys);
    let (scheme, signature) = shared.trust.sign(signed.as_ref()).ok_or_else(|| {
        SiteError::BadKey { site: shared.hello.site.clone(), reason: "it cannot sign".to_owned() }
    })?;
    Ok((private, Offer { keys, scheme, signature }))
}

pub(super) fn derive(
    shared: &Shared,
    private: Vec<EphemeralPrivateKey>,
    offers: &Offers,
) -> Result<Vec<[u8; 32]>, SiteError> {
    let (members, terms) = (&shared.federation.members, terms(shared));
    let forged = |agent| SiteError::ForgedKeys { site: shared.name(agent) };
    let is_signed = |agent: usize, Offer { keys, scheme, signature }: &Offer| {
        let signed = statement(&terms, &members[agent].name, keys);
        keys.len() == KEY_BYTES * members.len()
            && shared.trust.verify(agent, signed.as_ref(), *scheme, signature)
    };
    let checked = |agent: usize| {
        let offer = offers.get(&members[agent].name).filter(|offer| is_signed(agent, offer));
        offer.map(|offer| &offer.keys[..]).ok_or_else(|| forged(agent))
    };
    let public: Vec<_> = (0..members.len()).map(checked).collect::<Result<_, _>>()?;
    // All fresh keys go into each secret, so one that is replayed to some sites leaves no sum whole.
    let salt = Salt::new(HKDF_SHA256, hash(public.iter().copied()).as_ref());
    let secret = |(partner, key): (usize, EphemeralPrivateKey)| {
        let mut secret = [0; 32];
        if partner == shared.agent {
            SystemRandom::new().fill(&mut secret).map_err(no_randomness)?;
            return Ok(secret);
        }
        let theirs = UnparsedPublicKey::new(
            &X25519,
            &public[partner][KEY_BYTES * shared.agent..][..KEY_BYTES],
        );
        let expand = |common: &[u8]| {
            salt.extract(common).expand(&[SECRET_LABEL], HKDF_SHA256)?.fill(&mut secret)
        };
        agree_ephemeral(key, &theirs, expand).flatten().map_err(|_| forged(partner))?;
        Ok(secret)
    };
    private.into_iter().enumerate().map(secret).collect()
}

fn no_randomness(_: Unspecified) -> SiteError {
    SiteError::NoRandomness
}

/// The federation's terms and certificates.
fn terms(shared: &Shared) -> Digest {
    let terms =
        shared.hello.terms.iter().flat_map(|(key, value)| [key.as_bytes(), value.as_bytes()]);
    hash(terms.chain(shared.trust.certificates().take(shared.federation.members.len())))
}

fn statement(terms: &Digest, site: &str, keys: &[u8]) -> Digest {
    hash([SIGNED_LABEL, terms.as_ref(), site.as_bytes(), keys].into_iter())
}

/// Each part follows its length, so that no two lists have the same bytes.
fn hash<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Digest {
    let mut context = digest::Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_le_bytes());
        context.update(part);
    }
    context.finish()
}
