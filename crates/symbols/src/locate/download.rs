//! Fetches a file over HTTP into a cache.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

use super::locked;

/// A browser's PDB, the largest kind of file that servers hold, is about a third of this.
const MAX_SIZE: u64 = 16 << 30;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// Takes a line that says how a download is going.
pub type Progress = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("does not have it")]
    NotFound,
    #[error("sent a file that is not the build that was asked for")]
    WrongFile,
    #[error("sent more than {} GiB", MAX_SIZE >> 30)]
    TooLarge,
    #[error("answered with status {0}")]
    Status(u16),
    #[error("failed ({0})")]
    Network(io::Error),
    #[error("could not be used, as its cache cannot be written ({0})")]
    Cache(#[from] io::Error),
}

/// Downloads files, and asks for none twice.
#[derive(Default)]
pub struct Downloader {
    timeout: Option<Duration>,
    progress: Option<Progress>,
    agent: OnceLock<Agent>,
    /// The files that could not be had, and the servers that are out of order, by address.
    hopeless: Mutex<FxHashSet<String>>,
    /// The first failure of each server.
    failures: Mutex<BTreeMap<String, Error>>,
}

impl Downloader {
    pub fn new(timeout: Option<Duration>, progress: Option<Progress>) -> Self {
        Self { timeout, progress, ..Self::default() }
    }

    /// The file at `path`, which is fetched unless it is there. `open` must check its identity,
    /// and only what it accepts is kept.
    pub fn fetch<T>(
        &self,
        server: &str,
        route: &str,
        path: &Path,
        open: impl Fn(&Path) -> Option<T>,
    ) -> Option<T> {
        if let Some(cached) = open(path) {
            return Some(cached);
        }
        let url = format!("{server}/{route}");
        if [server, &url].iter().any(|address| locked(&self.hopeless).contains(*address)) {
            return None;
        }
        let Err(error) = self.download(&url, path, |new| open(new).is_some()) else {
            return open(path);
        };
        let is_out_of_order = matches!(error, Error::Network(_) | Error::Cache(_));
        locked(&self.hopeless).insert(if is_out_of_order { server.to_owned() } else { url });
        if !matches!(error, Error::NotFound) {
            locked(&self.failures).entry(without_password(server)).or_insert(error);
        }
        None
    }

    /// What went wrong, in whole sentences.
    pub fn warnings(&self) -> Vec<String> {
        let warning = |(server, error)| {
            format!(
                "The symbol server {server} {error}. Check DEBUGINFOD_URLS and _NT_SYMBOL_PATH."
            )
        };
        locked(&self.failures).iter().map(warning).collect()
    }

    fn download(
        &self,
        url: &str,
        path: &Path,
        is_right: impl Fn(&Path) -> bool,
    ) -> Result<(), Error> {
        let agent = self.agent.get_or_init(|| agent(self.timeout));
        let mut request = agent.get(url);
        // A proxy from the environment would take these for its own machine.
        let host = request.uri_ref().and_then(|uri| uri.host());
        if matches!(host, Some("localhost" | "127.0.0.1" | "[::1]")) {
            request = request.config().proxy(None).build();
        }
        let body = match request.call() {
            Ok(response) => response.into_body(),
            Err(ureq::Error::StatusCode(404)) => return Err(Error::NotFound),
            Err(ureq::Error::StatusCode(status)) => return Err(Error::Status(status)),
            Err(error) => return Err(Error::Network(error.into_io())),
        };
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut partial = tempfile::NamedTempFile::new_in(folder)?;
        self.copy(&without_password(url), body, &mut partial)?;
        if !is_right(partial.path()) {
            return Err(Error::WrongFile);
        }
        partial.persist(path).map_err(|failure| failure.error)?;
        Ok(())
    }

    fn copy(&self, url: &str, body: ureq::Body, file: &mut impl Write) -> Result<(), Error> {
        let total = body.content_length();
        let (mut body, mut buffer) = (body.into_reader(), vec![0; 1 << 16]);
        let (mut done, mut next_report) = (0, Instant::now());
        loop {
            if done.max(total.unwrap_or(0)) > MAX_SIZE {
                return Err(Error::TooLarge);
            }
            if let Some(progress) = self.progress.as_ref().filter(|_| Instant::now() >= next_report)
            {
                let megabytes = |bytes| format!("{:.1}", bytes as f64 / 1e6);
                let total =
                    total.map(|total| format!(" of {}", megabytes(total))).unwrap_or_default();
                progress(&format!("downloading {url}: {}{total} MB", megabytes(done)));
                next_report = Instant::now() + PROGRESS_INTERVAL;
            }
            match body.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(len) => {
                    file.write_all(&buffer[..len])?;
                    done += len as u64;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(Error::Network(error)),
            }
        }
    }
}

/// Warnings are saved in recordings, which get passed around.
fn without_password(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let authority = rest.split('/').next().unwrap_or(rest);
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

fn agent(timeout: Option<Duration>) -> Agent {
    let config = Agent::config_builder()
        .user_agent(concat!("wperf/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(timeout)
        .timeout_connect(timeout)
        .timeout_per_read(timeout)
        .timeout_per_write(timeout)
        .tls_config(tls());
    config.build().new_agent()
}

#[cfg(windows)]
fn tls() -> TlsConfig {
    let config = TlsConfig::builder().provider(TlsProvider::NativeTls);
    config.root_certs(RootCerts::PlatformVerifier).build()
}

#[cfg(not(windows))]
#[allow(deprecated, reason = "ring lacks post-quantum ciphers, but is far lighter than aws-lc")]
fn tls() -> TlsConfig {
    let trusted = rustls_native_certs::load_native_certs().certs;
    let trusted = trusted.iter().map(|der| ureq::tls::Certificate::from_der(der).to_owned());
    TlsConfig::builder()
        .provider(TlsProvider::Rustls)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(RootCerts::from(trusted))
        .build()
}
