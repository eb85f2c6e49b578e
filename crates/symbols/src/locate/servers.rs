//! Symbol servers: debuginfod's protocol, and Microsoft's layout.

use std::path::PathBuf;
use std::time::Duration;

use wperf_profile::Identity;

use super::{Locator, paths};
use crate::binary::{Binary, build_id_spellings, same_build};
use crate::pdb::Pdb;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// The symbol servers that the user has set. By default there are none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Servers {
    debuginfod: Vec<Server>,
    microsoft: Vec<Server>,
    /// Folders of PDBs, flat or in Microsoft's layout.
    pub(super) stores: Vec<PathBuf>,
    /// How long a server may stay silent.
    pub(super) timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Server {
    url: String,
    cache: PathBuf,
}

impl Servers {
    /// The servers that `DEBUGINFOD_URLS` and `_NT_SYMBOL_PATH` name, as `variable` gives them.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let text = |name: &str| variable(name).filter(|value| !value.trim().is_empty());
        let folder = |name: &str| text(name).map(PathBuf::from);
        let caches = (folder("XDG_CACHE_HOME").or_else(|| folder("LOCALAPPDATA")))
            .or_else(|| Some(folder("HOME")?.join(".cache")))
            .unwrap_or_else(std::env::temp_dir);
        let cache = folder("DEBUGINFOD_CACHE_PATH").unwrap_or(caches.join("debuginfod_client"));
        let urls = text("DEBUGINFOD_URLS").unwrap_or_default();
        // elfutils takes settings such as `ima:ignore` among the addresses.
        let urls = urls.split_whitespace().filter(|url| !url.starts_with("ima:"));
        let seconds = text("DEBUGINFOD_TIMEOUT").and_then(|text| text.trim().parse::<i32>().ok());
        let mut servers = Self {
            debuginfod: urls.map(|url| Server::new(url, cache.clone())).collect(),
            timeout: seconds.map_or(Some(DEFAULT_TIMEOUT), |seconds| {
                (seconds > 0).then(|| Duration::from_secs(seconds as u64))
            }),
            ..Self::default()
        };
        let symbol_path = text("_NT_SYMBOL_PATH").unwrap_or_default();
        servers.add_symbol_path(&symbol_path, caches.join("wperf").join("symbols"));
        servers
    }

    /// Reads elements such as `FOLDER`, `cache*FOLDER` and `srv*CACHE*URL`, between semicolons.
    fn add_symbol_path(&mut self, symbol_path: &str, mut shared_cache: PathBuf) {
        for element in symbol_path.split(';').map(|element| element.trim_matches([' ', '"'])) {
            let (keyword, rest) = element.split_once('*').unwrap_or(("", element));
            let keyword = keyword.to_ascii_lowercase();
            let mut cache = None;
            // `symsrv` is followed by the name of a DLL.
            for part in rest.split('*').skip(usize::from(keyword == "symsrv")) {
                if part.contains("://") {
                    let cache = cache.clone().unwrap_or_else(|| shared_cache.clone());
                    self.microsoft.push(Server::new(part, cache));
                } else if !part.is_empty() {
                    self.stores.push(part.into());
                    cache.get_or_insert_with(|| PathBuf::from(part));
                }
            }
            if let Some(cache) = cache.filter(|_| keyword == "cache") {
                shared_cache = cache;
            }
        }
    }
}

impl Server {
    fn new(url: &str, cache: PathBuf) -> Self {
        let scheme = if url.contains("://") { "" } else { "http://" };
        Self { url: format!("{scheme}{}", url.trim_end_matches('/')), cache }
    }
}

impl Locator {
    /// The `executable` or the `debuginfo` of a build, from debuginfod or from its cache.
    pub(super) fn download_elf(
        &self,
        identity: &Identity,
        kind: &str,
        is_usable: impl Fn(&Binary) -> bool,
    ) -> Option<Binary> {
        let open = |path: &_| {
            Binary::open(path).ok().filter(|it| same_build(identity, &it.identity) && is_usable(it))
        };
        self.search().servers.debuginfod.iter().find_map(|server| {
            build_id_spellings(identity).iter().find_map(|id| {
                let (route, path) =
                    (format!("buildid/{id}/{kind}"), server.cache.join(id).join(kind));
                self.0.downloader.fetch(&server.url, &route, &path, open)
            })
        })
    }

    /// A PDB from a server in Microsoft's layout, or from its cache.
    pub(super) fn download_pdb(&self, name: &str, identity: &Identity) -> Option<Pdb> {
        let name = Some(name).filter(|name| paths::is_plain_name(name))?;
        let open = |path: &_| Pdb::open(path).ok().filter(|pdb| pdb.identity == *identity);
        self.search().servers.microsoft.iter().find_map(|server| {
            let route = format!("{0}/{identity}/{0}", percent_encoded(name));
            let path = server.cache.join(name).join(identity.to_string()).join(name);
            self.0.downloader.fetch(&server.url, &route, &path, open)
        })
    }
}

fn percent_encoded(text: &str) -> String {
    let encode = |byte: u8| match byte {
        b'-' | b'.' | b'_' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_symbol_path_is_read() {
        let mut servers = Servers::default();
        let path = r"C:\pdbs; SRV*C:\sym*https://a.test/s/ ;srv**http://b.test;cache*D:\c;symsrv*symsrv.dll*http://c.test;";
        servers.add_symbol_path(path, "default".into());
        let expected = [
            ("https://a.test/s", r"C:\sym"),
            ("http://b.test", "default"),
            ("http://c.test", r"D:\c"),
        ];
        assert_eq!(servers.microsoft, expected.map(|(url, cache)| Server::new(url, cache.into())));
        assert_eq!(servers.stores, [r"C:\pdbs", r"C:\sym", r"D:\c"].map(PathBuf::from));
    }

    #[test]
    fn no_server_is_asked_unless_one_is_set() {
        let servers = Servers::from_variables(|_| Some(" ".to_owned()));
        assert_eq!((servers.debuginfod, servers.microsoft), (vec![], vec![]));
    }
}
