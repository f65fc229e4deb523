//! Downloads from a server on loopback.

use std::io::{BufRead, Cursor, Write};
use std::net::TcpListener;

use super::*;

/// Answers one request with each of these, and then refuses connections.
fn serve(answers: Vec<Vec<u8>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (answer, stream) in answers.into_iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            stream.write_all(&answer).unwrap();
        }
    });
    address
}

fn answer(status: &str, body: &[u8]) -> Vec<u8> {
    let head =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

fn fetch(set: &DataSet, cache: &Path, address: &str) -> Result<PathBuf> {
    set.folder_in(cache, address, PATIENCE, Watcher::default())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut zipped = Vec::new();
    flate2::read::GzEncoder::new(bytes, Default::default()).read_to_end(&mut zipped).unwrap();
    zipped
}

// The checksums are RFC 1321's for "a" and "abc".
const TWO_FILES: DataSet = DataSet {
    name: "set",
    address: "",
    packing: Packing::Gzip,
    files: &[
        ("a.gz", "0cc175b9c0f1b6a831c399e269772661"),
        ("b.gz", "900150983cd24fb0d6963f7d28e17f72"),
    ],
};

#[test]
fn a_broken_download_gives_no_data_and_is_completed_later() {
    let [first, second] = [&b"a"[..], b"abc"].map(|bytes| answer("200 OK", &gzip(bytes)));
    let broken = [
        (answer("404 Not Found", b""), "404"),
        (answer("200 OK", &gzip(b"abd")), "checksum"),
        (answer("200 OK", b"<html>Please log in</html>"), "gzip"),
        (second[..second.len() - 5].to_vec(), "cannot download"),
    ];
    for (bad, part) in broken {
        let cache = tempfile::tempdir().unwrap();
        let failure = fetch(&TWO_FILES, cache.path(), &serve(vec![first.clone(), bad]));
        let message = failure.unwrap_err().to_string();
        assert!(message.contains("/b.gz") && message.contains(part), "{message}");
        assert!(!cache.path().join("set").exists());

        // The first file is not asked for again. This server sends all of the second.
        let address = serve(vec![second.clone()]);
        for _ in 0..2 {
            let folder = fetch(&TWO_FILES, cache.path(), &address).unwrap();
            assert_eq!(fs::read(folder.join("b.gz")).unwrap(), gzip(b"abc"));
            assert_eq!(fs::read_dir(folder).unwrap().count(), 2);
        }
        assert!(!cache.path().join("set.partial").exists());
    }
}

#[test]
fn the_rest_of_a_file_is_added_unless_its_start_was_of_another() {
    let file = gzip(b"abc");
    let rest = answer("206 Partial Content\r\nContent-Range: bytes 12-99/100", &file[12..]);
    for (start, answers) in
        [(&file[..12], vec![rest.clone()]), (&[7; 12], vec![rest, answer("200 OK", &file)])]
    {
        let cache = tempfile::tempdir().unwrap();
        fs::create_dir(cache.path().join("set.partial")).unwrap();
        fs::write(cache.path().join("set.partial/a.gz"), gzip(b"a")).unwrap();
        fs::write(cache.path().join("set.partial/b.gz"), start).unwrap();
        let folder = fetch(&TWO_FILES, cache.path(), &serve(answers)).unwrap();
        assert_eq!(fs::read(folder.join("b.gz")).unwrap(), file);
    }
}

#[test]
fn a_silent_server_is_given_up_on() {
    let (cache, silent) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = format!("http://{}", silent.local_addr().unwrap());
    let failure =
        TWO_FILES.folder_in(cache.path(), &address, Duration::from_millis(50), Watcher::default());
    assert!(failure.unwrap_err().to_string().contains("timeout"));
}

#[test]
fn archives_are_unpacked() {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("images/one", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(b"abc").unwrap();
    let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(3);
    header.set_mode(0o644);
    tar.append_data(&mut header, "images/one", &b"abc"[..]).unwrap();

    let archives = [
        (Packing::Zip, zip.finish().unwrap().into_inner()),
        (Packing::TarGzip, gzip(&tar.into_inner().unwrap())),
    ];
    for (packing, bytes) in archives {
        let files = vec![("archive", &*md5(&bytes).leak())].leak();
        let (cache, set) = (tempfile::tempdir().unwrap(), DataSet { packing, files, ..TWO_FILES });
        let folder = fetch(&set, cache.path(), &serve(vec![answer("200 OK", &bytes)])).unwrap();
        assert_eq!(fs::read(folder.join("images/one")).unwrap(), b"abc");
        assert!(!folder.join("archive").exists());
    }
}
