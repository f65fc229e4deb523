//! A site's call to the relay.

use std::io;

use bilevel::network::Masking;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::client::TlsStream;

use super::{Answer, LONGEST_WAIT, VERSION};
use crate::site::error::root_cause;
use crate::site::state::Shared;
use crate::site::{Member, SiteError};

/// A stream that the relay has joined to one of that neighbour. Errors name the relay.
pub(in crate::site) async fn meet(
    shared: &Shared,
    agent: usize,
) -> io::Result<TlsStream<TcpStream>> {
    let relay = shared.federation.relay.as_ref();
    let relay = relay.ok_or_else(|| io::Error::other(SiteError::NoRelay { between: None }))?;
    let (own, partner) = (&shared.hello.site, shared.name(agent));
    let patience = shared.federation.link_timeout().min(LONGEST_WAIT);
    let cause = match timeout(patience, ask(shared, relay, agent)).await {
        Ok(Ok((stream, answer))) if answer == Answer::Joined as u8 => return Ok(stream),
        Ok(Ok((_, answer))) if answer == Answer::OtherVersion as u8 => {
            "it speaks another protocol; give it this version of bilevel".to_owned()
        }
        Ok(Ok((_, answer))) if answer == Answer::NoNeighbour as u8 => {
            format!("its federation file has no link between {own} and {partner}")
        }
        Ok(Ok(_)) | Err(_) => format!("{partner} has not come to it"),
        Ok(Err(cause)) => match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(_)) => {
                "its certificate is not that of the relay".to_owned()
            }
            Some(rustls::Error::AlertReceived(_)) => {
                format!("it does not accept the certificate of {own}")
            }
            _ => root_cause(&cause),
        },
    };
    Err(io::Error::other(format!("the relay at {}: {cause}", relay.address)))
}

async fn ask(
    shared: &Shared,
    relay: &Member,
    agent: usize,
) -> io::Result<(TlsStream<TcpStream>, u8)> {
    let socket = TcpStream::connect(&relay.address).await?;
    socket.set_nodelay(true)?;
    let mut stream = shared.trust.connect(relay, socket).await?;
    let partner = shared.name(agent);
    let request = [&[VERSION, partner.len() as u8], partner.as_bytes()].concat();
    stream.write_all(&request).await?;
    stream.flush().await?;
    let to = shared.federation.members.len();
    shared.ledger.record("asking for a neighbour", to, Masking::Open, &partner, request.len());
    let answer = stream.read_u8().await?;
    Ok((stream, answer))
}
