//! Asks the Cargo registry and GitHub, or their mirrors. Every request is an anonymous GET with a limit on its size.

use std::time::Duration;

use reqwest::{StatusCode, Url};
use rpi_ai::Network;
use semver::Version;
use serde_json::Value;
use tokio::time::timeout;

use super::archive::{self, MAX_ARCHIVE_BYTES, sha256};
use super::manifest::{Manifest, Member};
use super::{Release, Repository, Result};

const MAX_METADATA_BYTES: u64 = 8 << 20;
const MAX_MANIFEST_BYTES: u64 = 256 << 10;
const MAX_REDIRECTS: usize = 5;
const SILENCE: Duration = Duration::from_secs(15);

pub struct Hosts {
    pub registry: String,
    pub github: String,
    pub github_api: String,
    pub network: Network,
    /// Refuses every request.
    pub offline: bool,
    /// Hears how many bytes of an archive have come, and of how many.
    pub progress: Box<dyn Fn(u64, u64) + Send + Sync>,
}

/// What the registry knows of a crate.
pub(super) struct Listing {
    pub repository: Option<Repository>,
    /// Those that are not yanked.
    pub versions: Vec<Version>,
}

/// A release's one file, which has passed every check.
pub(super) struct Download {
    pub content: Vec<u8>,
    pub member: Member,
    pub manifest: Manifest,
    pub manifest_sha256: String,
    pub archive_sha256: String,
}

impl Hosts {
    /// The public ones.
    pub fn new(network: Network) -> Self {
        let [registry, github, github_api] =
            ["https://crates.io", "https://github.com", "https://api.github.com"].map(str::to_owned);
        Self { registry, github, github_api, network, offline: false, progress: Box::new(|_, _| {}) }
    }

    pub(super) fn require_network(&self) -> Result<()> {
        if self.offline { Err("this needs the network, and rpi is offline".to_owned()) } else { Ok(()) }
    }

    /// `None` if the registry has no such crate.
    pub(super) async fn listing(&self, name: &str) -> Result<Option<Listing>> {
        Ok(self.json(&self.registry, &format!("api/v1/crates/{name}")).await?.map(|listing| {
            let standing = list(&listing["versions"]).filter(|version| version["yanked"] != true);
            Listing {
                repository: listing["crate"]["repository"].as_str().and_then(|url| Repository::parse(url).ok()),
                versions: standing.filter_map(|version| version["num"].as_str()?.parse().ok()).collect(),
            }
        }))
    }

    /// The versions that have a tag of the form `<name>-v<version>`.
    pub(super) async fn tagged(&self, repository: &Repository, name: &str) -> Result<Vec<Version>> {
        let tags = self.api(repository, &format!("git/matching-refs/tags/{name}-v")).await?;
        let prefix = format!("refs/tags/{name}-v");
        Ok(list(&tags).filter_map(|tag| tag["ref"].as_str()?.strip_prefix(&prefix)?.parse().ok()).collect())
    }

    /// The versions that have a published release tagged `v<version>`.
    pub(super) async fn released(&self, repository: &Repository) -> Result<Vec<Version>> {
        let releases = self.api(repository, "releases?per_page=100").await?;
        let version = |release: &Value| {
            let version: Version = release["tag_name"].as_str()?.strip_prefix('v')?.parse().ok()?;
            (release["draft"] != true && (release["prerelease"] == true) != version.pre.is_empty()).then_some(version)
        };
        Ok(list(&releases).filter_map(version).collect())
    }

    /// Checks, in order: the manifest, the archive's size and hash, its entries, and the file's hash and header.
    pub(super) async fn download(&self, release: &Release) -> Result<Download> {
        let json = self.get(&self.github, &release.path_of(release.manifest_name()), MAX_MANIFEST_BYTES, false).await?;
        let json = json.ok_or_else(|| format!("{} has no prebuilt release; --build compiles it", release.tag()))?;
        let manifest: Manifest =
            serde_json::from_slice(&json).map_err(|error| format!("{}: {error}", release.manifest_name()))?;
        let (declared, file, member) = release.choose(&manifest)?;
        let refuse = |why: &str| format!("{file} is refused: {why}");
        if declared.size > MAX_ARCHIVE_BYTES {
            return Err(refuse("it is larger than the limit of 256 MiB"));
        }
        let packed = self
            .get(&self.github, &release.path_of(file), declared.size, true)
            .await?
            .ok_or_else(|| format!("{file} is missing"))?;
        if packed.len() as u64 != declared.size || sha256(&packed) != declared.sha256 {
            return Err(refuse("its size or hash is not the manifest's"));
        }
        let content =
            archive::extract(declared.format, &packed, &member.path).map_err(|error| refuse(&error.to_string()))?;
        if sha256(&content) != member.sha256 {
            return Err(refuse(&format!("the hash of {} is not the manifest's", member.path)));
        }
        if !archive::is_for_this_system(&content, release.kind) {
            return Err(refuse(&format!("{} was not built for this system", member.path)));
        }
        Ok(Download {
            content,
            member: member.clone(),
            archive_sha256: declared.sha256.clone(),
            manifest_sha256: sha256(&json),
            manifest,
        })
    }

    async fn api(&self, repository: &Repository, path: &str) -> Result<Value> {
        let answer = self.json(&self.github_api, &format!("repos/{}/{path}", repository.slug())).await?;
        answer.ok_or_else(|| format!("there is no repository {}", repository.url()))
    }

    async fn json(&self, base: &str, path: &str) -> Result<Option<Value>> {
        let body = self.get(base, path, MAX_METADATA_BYTES, false).await?;
        body.map(|body| serde_json::from_slice(&body).map_err(|error| format!("{base} did not send JSON: {error}")))
            .transpose()
    }

    /// `None` for a 404.
    async fn get(&self, base: &str, path: &str, limit: u64, shown: bool) -> Result<Option<Vec<u8>>> {
        self.require_network()?;
        let address = format!("{}/{path}", base.trim_end_matches('/'));
        let fetching = async {
            let mut url = Url::parse(&address)?;
            for _ in 0..=MAX_REDIRECTS {
                let response = timeout(SILENCE, self.network.client(&url)?.get(url.clone()).send()).await??;
                if let Some(location) =
                    response.headers().get("location").filter(|_| response.status().is_redirection())
                {
                    let next = url.join(location.to_str()?)?;
                    url = Some(next)
                        .filter(|next| next.scheme() == "https" || url.scheme() == "http")
                        .ok_or("it leads to plain HTTP")?;
                    continue;
                }
                if response.status() == StatusCode::NOT_FOUND {
                    return Ok(None);
                }
                let (mut response, mut body) = (response.error_for_status()?, Vec::new());
                while let Some(chunk) = timeout(SILENCE, response.chunk()).await?? {
                    body.extend_from_slice(&chunk);
                    if body.len() as u64 > limit {
                        return Err(format!("its size is over {limit} bytes").into());
                    }
                    if shown {
                        (self.progress)(body.len() as u64, limit);
                    }
                }
                return Ok(Some(body));
            }
            Err::<_, rpi_agent::ToolError>("it redirects too often".into())
        };
        fetching.await.map_err(|error| format!("cannot download {address}: {}", rpi_ai::root_cause(&*error)))
    }
}

/// The highest stable version, or with `preview` the highest of all.
pub(super) fn highest(versions: Vec<Version>, preview: bool) -> Option<Version> {
    versions.into_iter().filter(|version| preview || version.pre.is_empty()).max()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
