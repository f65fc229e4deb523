//! What neighbours send each other: one gRPC call, with a stream of frames each way.

use std::collections::BTreeMap;

use prost::bytes::Bytes;

pub(super) const METHOD: &str = "/bilevel.Site/Link";
/// It changes with these frames, and with the messages that they carry.
pub(super) const PROTOCOL: u32 = 5;
/// Messages go in pieces, so that a long one shows signs of life, and can be refused at its first.
pub(super) const PIECE_BYTES: usize = 256 << 10;
pub(super) const MAX_FRAME_BYTES: usize = 4 << 20;
/// HTTP/2's flow control, wide enough to keep a fast link of 100 ms busy.
pub(super) const WINDOW_BYTES: u32 = 16 << 20;
pub(super) const HTTP_FRAME_BYTES: u32 = 512 << 10;

/// One with no body is a sign of life.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Frame {
    /// It goes up whenever a site restarts, and all then begin again with message 0.
    #[prost(uint64, tag = "1")]
    pub(super) epoch: u64,
    #[prost(oneof = "Body", tags = "2, 3, 4")]
    pub(super) body: Option<Body>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub(super) enum Body {
    #[prost(message, tag = "2")]
    Hello(Hello),
    #[prost(message, tag = "3")]
    Piece(Piece),
    #[prost(message, tag = "4")]
    Farewell(Farewell),
}

/// The first frame of each stream.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Hello {
    #[prost(uint32, tag = "1")]
    pub(super) protocol: u32,
    #[prost(string, tag = "2")]
    pub(super) site: String,
    /// Drawn when the process starts, so that a restart can be told from a new connection.
    #[prost(fixed64, tag = "3")]
    pub(super) life: u64,
    #[prost(btree_map = "string, string", tag = "4")]
    pub(super) terms: BTreeMap<String, String>,
    /// For how long a caller has run. Of two that claim one site, the older is that site.
    #[prost(uint64, tag = "5")]
    pub(super) age_in_microseconds: u64,
}

/// The next bytes of a message.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Piece {
    #[prost(uint64, tag = "1")]
    pub(super) number: u64,
    /// That of the whole message.
    #[prost(uint64, tag = "2")]
    pub(super) length: u64,
    #[prost(bytes = "bytes", tag = "3")]
    pub(super) bytes: Bytes,
}

/// The sender needs no more messages.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Farewell {
    /// Why all must stop, unless the sender has simply finished. It is passed on as it is.
    #[prost(string, optional, tag = "1")]
    pub(super) failure: Option<String>,
}
