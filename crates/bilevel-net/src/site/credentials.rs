//! Keys and certificates. There is no authority: each site is known by its own certificate alone.

use std::io;
use std::sync::Arc;

use rcgen::{CertificateParams, DnType, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, DnsName, PrivateKeyDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::sign::SigningKey;
use rustls::{ClientConfig, RootCertStore, ServerConfig, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use super::{Federation, Member, SiteError};

/// A new site's secret key and its certificate, both as PEM.
#[non_exhaustive]
pub struct Credentials {
    /// It never leaves the site.
    pub key: String,
    /// It goes into the [`Federation`](super::Federation). It is signed by the key, and does not expire.
    pub certificate: String,
}

impl Credentials {
    /// Draws an ECDSA P-256 key for the site of this name.
    pub fn generate(name: &str) -> Result<Self, SiteError> {
        server_name(name)?;
        let generate = || {
            let (key, mut parameters) =
                (KeyPair::generate()?, CertificateParams::new([name.to_owned()])?);
            parameters.distinguished_name.push(DnType::CommonName, name);
            Ok(Self { certificate: parameters.self_signed(&key)?.pem(), key: key.serialize_pem() })
        };
        generate().map_err(|cause: rcgen::Error| SiteError::BadKey {
            site: name.to_owned(),
            reason: cause.to_string(),
        })
    }
}

/// A name is also a host name in a certificate, and the stem of a file.
fn server_name(name: &str) -> Result<ServerName<'_>, SiteError> {
    let is_plain =
        name.starts_with(|first: char| first.is_ascii_alphabetic()) && !name.contains('.');
    let valid = DnsName::try_from(name).ok().filter(|_| is_plain);
    valid.map(ServerName::DnsName).ok_or_else(|| SiteError::BadName { name: name.to_owned() })
}

/// The certificate of every site and then of any relay, and this party's key.
pub(super) struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    pub(super) server: Arc<ServerConfig>,
    identity: Identity,
    provider: Arc<CryptoProvider>,
    signer: Arc<dyn SigningKey>,
    /// It trusts the relay alone.
    to_relay: Option<Arc<ClientConfig>>,
}

impl Trust {
    pub(super) fn new(federation: &Federation, agent: usize, key: &str) -> Result<Self, SiteError> {
        let (members, mut roots) = (Vec::from_iter(federation.parties()), RootCertStore::empty());
        let certificates: Vec<_> =
            members.iter().map(|member| admit(member, &mut roots)).collect::<Result<_, _>>()?;
        let bad_key =
            |reason: String| SiteError::BadKey { site: members[agent].name.clone(), reason };
        let secret = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .map_err(|_| bad_key("it is not a private key in PEM".to_owned()))?;

        #[allow(deprecated, reason = "the provider that replaces it needs CMake on some systems")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
                .build()
                .map_err(|cause| bad_key(cause.to_string()))?;
        let server = ServerConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map(|builder| builder.with_client_cert_verifier(verifier))
            .and_then(|builder| {
                builder.with_single_cert(vec![certificates[agent].clone()], secret.clone_key())
            });
        let mut server = server.map_err(|cause| match cause {
            rustls::Error::InconsistentKeys(_) => {
                bad_key("it is not the key of its certificate".to_owned())
            }
            other => bad_key(other.to_string()),
        })?;
        server.alpn_protocols = vec![b"h2".to_vec()];
        let identity = Identity::from_pem(&members[agent].certificate, key);
        let unusable = |cause: rustls::Error| bad_key(cause.to_string());
        let to_relay = |relay: &Member| {
            let mut roots = RootCertStore::empty();
            admit(relay, &mut roots)?;
            let builder = ClientConfig::builder_with_provider(Arc::clone(&provider));
            let builder =
                builder.with_protocol_versions(&[&rustls::version::TLS13]).map_err(unusable)?;
            let own = vec![certificates[agent].clone()];
            let client = builder
                .with_root_certificates(roots)
                .with_client_auth_cert(own, secret.clone_key());
            client.map(Arc::new).map_err(unusable)
        };
        let to_relay = federation.relay.as_ref().map(to_relay).transpose()?;
        let signer = provider.key_provider.load_private_key(secret).map_err(unusable)?;
        Ok(Self { certificates, server: server.into(), identity, provider, signer, to_relay })
    }

    pub(super) fn certificates(&self) -> impl Iterator<Item = &[u8]> {
        self.certificates.iter().map(AsRef::as_ref)
    }

    /// The scheme's number in TLS, and the signature.
    pub(super) fn sign(&self, message: &[u8]) -> Option<(u16, Vec<u8>)> {
        let schemes = self.provider.signature_verification_algorithms.supported_schemes();
        let signer = self.signer.choose_scheme(&schemes)?;
        Some((signer.scheme().into(), signer.sign(message).ok()?))
    }

    pub(super) fn verify(
        &self,
        agent: usize,
        message: &[u8],
        scheme: u16,
        signature: &[u8],
    ) -> bool {
        let known = self.provider.signature_verification_algorithms.mapping.iter();
        let mut algorithms =
            known.filter(|own| own.0 == SignatureScheme::from(scheme)).flat_map(|own| own.1);
        webpki::EndEntityCert::try_from(&self.certificates[agent]).is_ok_and(|certificate| {
            algorithms.any(|&algorithm| {
                certificate.verify_signature(algorithm, message, signature).is_ok()
            })
        })
    }

    pub(super) async fn connect(
        &self,
        relay: &Member,
        socket: TcpStream,
    ) -> io::Result<TlsStream<TcpStream>> {
        let config = self.to_relay.clone().ok_or(io::ErrorKind::NotFound)?;
        let name = server_name(&relay.name).map_err(io::Error::other)?.to_owned();
        TlsConnector::from(config).connect(name, socket).await
    }

    /// The site that has this very certificate. One that a site has merely signed is nobody's.
    pub(super) fn holder(&self, certificate: &CertificateDer<'_>) -> Option<usize> {
        self.certificates.iter().position(|known| known == certificate)
    }

    /// For a connection that only the holder of `member`'s key can answer.
    pub(super) fn client(&self, member: &Member) -> ClientTlsConfig {
        ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(&member.certificate))
            .domain_name(&member.name)
            .identity(self.identity.clone())
    }
}

fn admit(member: &Member, roots: &mut RootCertStore) -> Result<CertificateDer<'static>, SiteError> {
    let name = server_name(&member.name)?;
    let bad = |reason: &str| SiteError::BadCertificate {
        site: member.name.clone(),
        reason: reason.to_owned(),
    };
    let malformed = || bad("it is not a certificate in PEM");
    let certificate =
        CertificateDer::from_pem_slice(member.certificate.as_bytes()).map_err(|_| malformed())?;
    let parsed = ParsedCertificate::try_from(&certificate).map_err(|_| malformed())?;
    rustls::client::verify_server_name(&parsed, &name).map_err(|_| bad("it names another site"))?;
    roots.add(certificate.clone()).map_err(|_| malformed())?;
    Ok(certificate)
}
