//! A site's key and certificate, as files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bilevel_net::Credentials;

use crate::error::{Error, Result};

/// Returns the paths of the key and the certificate.
pub fn write_keys(name: &str, folder: &Path) -> Result<[PathBuf; 2]> {
    let Credentials { key, certificate, .. } = Credentials::generate(name)?;
    let paths = ["key", "crt"].map(|kind| folder.join(format!("{name}.{kind}")));
    if let Some(path) = paths.iter().find(|path| path.exists()) {
        return Err(Error::KeyExists { path: path.clone() });
    }
    for (path, text, is_secret) in [(&paths[0], key, true), (&paths[1], certificate, false)] {
        let written = fs::create_dir_all(folder)
            .and_then(|()| create(path, is_secret)?.write_all(text.as_bytes()));
        written.map_err(|cause| Error::Write { path: path.clone(), cause })?;
    }
    Ok(paths)
}

fn create(path: &Path, is_secret: bool) -> io::Result<File> {
    let mut options = File::options();
    if is_secret {
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    options.write(true).create_new(true).open(path)
}
