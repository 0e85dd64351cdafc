//! Downloads one file, and checks its hash.

use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use crate::support::error::{Error, Result};
use crate::support::hash::sha256_of;
use crate::support::{files, os};

pub fn download(url: &str, sha256: &str, path: &Path) -> Result<()> {
    let response = agent()
        .get(url)
        .call()
        .map_err(|error| Error::io(error.to_string()))?;
    let mut body = response.into_body().into_reader();
    let mut file = files::create(path)?;
    let mut buffer = vec![0; 64 << 10];
    loop {
        if os::interrupted() {
            return Err(Error::interrupted());
        }
        let length = body
            .read(&mut buffer)
            .map_err(|error| Error::io(format!("the download was cut short: {error}")))?;
        if length == 0 {
            break;
        }
        file.write_all(&buffer[..length])?;
    }
    let found = sha256_of(path)?;
    if found != sha256 {
        return Err(Error::input(format!(
            "its sha256 is {found}, and the manifest has {sha256}"
        )));
    }
    Ok(())
}

/// The HTTP client. It trusts the system's certificates, since a company's proxy may need them.
#[allow(
    deprecated,
    reason = "ring lacks only post-quantum ciphers, and compiles far faster than aws-lc"
)]
fn agent() -> Agent {
    const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));
    const LONGEST_DOWNLOAD: Option<Duration> = Some(Duration::from_secs(3600));
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(PATIENCE)
        .timeout_recv_response(PATIENCE)
        .timeout_recv_body(LONGEST_DOWNLOAD);
    config.build().into()
}
