//! Downloads behind what companies put in their way. All servers are on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::thread::JoinHandle;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::{Sandbox, gzip};

/// What a download ends in that has got the whole of a file, which is not MNIST's.
const ARRIVED: &str = "has the checksum 900150983cd24fb0d6963f7d28e17f72";

fn serve<T: Send + 'static>(
    work: impl FnOnce(TcpListener) -> T + Send + 'static,
) -> (u16, JoinHandle<T>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (listener.local_addr().unwrap().port(), std::thread::spawn(move || work(listener)))
}

fn request(stream: impl Read) -> String {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n").to_lowercase()
}

fn head(status: &str, length: usize) -> Vec<u8> {
    format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n").into()
}

fn answer(mut stream: impl Read + Write) {
    let file = gzip(b"abc");
    request(&mut stream);
    let whole = [head("200 OK", file.len()), file].concat();
    drop(stream.write_all(&whole).and_then(|()| stream.flush()));
}

fn message(sandbox: &Sandbox, mut command: Command, variables: &[(&str, &str)]) -> String {
    for name in ["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"] {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
    command.env("BILEVEL_CACHE", "cache").envs(variables.iter().copied());
    sandbox.spawn(command).exits(1)
}

fn download(sandbox: &Sandbox, mirror: &str, variables: &[(&str, &str)]) -> String {
    message(sandbox, sandbox.command(&format!("run --data mnist --mirror {mirror}")), variables)
}

#[test]
fn an_authority_in_the_systems_store_is_trusted_and_no_other() {
    let credentials = bilevel_net::Credentials::generate("localhost").unwrap();
    #[allow(deprecated, reason = "it is the provider that the command has")]
    let server =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let server = server.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let chain = vec![CertificateDer::from_pem_slice(credentials.certificate.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(credentials.key.as_bytes()).unwrap();
    let server = Arc::new(server.with_single_cert(chain, key).unwrap());
    let (port, _) = serve(move |listener| {
        for stream in listener.incoming().take(2) {
            answer(StreamOwned::new(
                ServerConnection::new(Arc::clone(&server)).unwrap(),
                stream.unwrap(),
            ));
        }
    });

    let (sandbox, mirror) = (Sandbox::new(), format!("https://localhost:{port}"));
    sandbox.write("company.pem", &credentials.certificate);
    assert!(download(&sandbox, &mirror, &[]).contains("invalid peer certificate"));
    let message = download(&sandbox, &mirror, &[("SSL_CERT_FILE", "company.pem")]);
    assert!(message.contains(ARRIVED), "{message}");
}

#[test]
fn a_socks_proxy_is_used() {
    // RFC 1928: the methods and the one chosen, and then a request for an IPv4 address and its grant.
    let (port, _) = serve(|listener| {
        let mut stream = listener.accept().unwrap().0;
        let skip = |mut stream: &TcpStream, count: usize| {
            let mut bytes = vec![0; count];
            stream.read_exact(&mut bytes).map(|()| bytes).unwrap()
        };
        let methods = skip(&stream, 2)[1];
        skip(&stream, methods.into());
        stream.write_all(&[5, 0]).unwrap();
        assert_eq!(skip(&stream, 10), [5, 1, 0, 1, 127, 0, 0, 1, 0, 1]);
        stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
        answer(stream);
    });
    let proxy = format!("socks5://127.0.0.1:{port}");
    let message = download(&Sandbox::new(), "http://127.0.0.1:1", &[("ALL_PROXY", &proxy)]);
    assert!(message.contains(ARRIVED), "{message}");
}

#[test]
fn a_broken_download_goes_on_where_it_ended() {
    let (port, server) = serve(|listener| {
        let file = gzip(b"abc");
        let rest = format!(
            "206 Partial Content\r\nContent-Range: bytes 9-{}/{}",
            file.len() - 1,
            file.len()
        );
        let answers = [
            [&head("200 OK", file.len()), &file[..9]].concat(),
            head("503 Service Unavailable", 0),
            [&head(&rest, file.len() - 9), &file[9..]].concat(),
        ];
        let exchange = |answer: Vec<u8>| {
            let mut stream = listener.accept().unwrap().0;
            let asked = request(&stream);
            stream.write_all(&answer).unwrap();
            asked.contains("range: bytes=9-")
        };
        answers.map(exchange)
    });
    let (sandbox, mirror) = (Sandbox::new(), format!("http://127.0.0.1:{port}"));
    assert!(download(&sandbox, &mirror, &[]).contains("503"));
    download(&sandbox, &mirror, &[]);
    assert_eq!(server.join().unwrap(), [false, true, true]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_cache_that_cannot_be_synced_or_locked_takes_a_download() {
    for faults in ["NO_SYNC=files", "NO_LOCKS=1"] {
        let (sandbox, (port, _)) =
            (Sandbox::new(), serve(|listener| answer(listener.accept().unwrap().0)));
        let line = format!("run --data mnist --mirror http://127.0.0.1:{port}");
        let message = message(&sandbox, crate::disk::faulty(&sandbox, faults, &line), &[]);
        assert!(message.contains(ARRIVED), "{message}");
    }
}
