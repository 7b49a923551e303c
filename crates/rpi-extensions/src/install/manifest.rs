//! `rpi-extension.json` and `rpi-release.json`: which archive holds a release for each system, and its hashes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rpi_plugin_sdk::abi::VERSION as PLUGIN_ABI;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::{Result, archive, cannot};

/// The system that this program was built for.
pub const TARGET: &str = env!("RPI_TARGET");
const GITHUB: &str = "https://github.com/";

/// A repository on GitHub, as `owner/name` in lower case.
#[derive(Clone, Debug, PartialEq)]
pub struct Repository(String);

impl Repository {
    /// Takes `owner/name`, or any of the usual forms of its address.
    pub fn parse(text: &str) -> Result<Self> {
        let lower = text.trim().trim_start_matches("git+").to_lowercase();
        let parts: Vec<_> = lower.strip_prefix(GITHUB).unwrap_or(&lower).trim_end_matches('/').split('/').collect();
        match parts[..] {
            [owner, name] | [owner, name, "tree" | "blob", ..] if is_file_name(owner) && is_file_name(name) => {
                Ok(Self(format!("{owner}/{}", name.trim_end_matches(".git"))))
            }
            _ => Err(format!("`{text}` is not a repository on GitHub, such as owner/name")),
        }
    }

    pub fn url(&self) -> String {
        format!("{GITHUB}{}", self.0)
    }

    pub(super) fn slug(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plugin,
    Program,
}

/// One version of a plugin, or of rpi.
#[derive(Clone, Debug)]
pub struct Release {
    pub kind: Kind,
    pub name: String,
    pub version: Version,
    pub repository: Repository,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    schema_version: u32,
    name: String,
    version: Version,
    repository: String,
    tag: String,
    pub source_commit: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sdk: Option<Sdk>,
    targets: BTreeMap<String, Archive>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Sdk {
    pub version: Version,
    pub plugin_abi: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Archive {
    url: String,
    pub format: archive::Format,
    pub size: u64,
    pub sha256: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    library: Option<Member>,
    #[serde(skip_serializing_if = "Option::is_none")]
    binary: Option<Member>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Member {
    pub path: String,
    pub sha256: String,
}

impl Release {
    pub fn tag(&self) -> String {
        match self.kind {
            Kind::Plugin => format!("{}-v{}", self.name, self.version),
            Kind::Program => format!("v{}", self.version),
        }
    }

    pub(super) fn manifest_name(&self) -> &'static str {
        if self.kind == Kind::Plugin { "rpi-extension.json" } else { "rpi-release.json" }
    }

    /// Where one of its files is, below GitHub's address.
    pub(super) fn path_of(&self, file: &str) -> String {
        format!("{}/releases/download/{}/{file}", self.repository.slug(), self.tag())
    }

    /// Checks that `manifest` is this release's, and gives the archive for this system, its name and its one file.
    pub(super) fn choose<'a>(&self, manifest: &'a Manifest) -> Result<(&'a Archive, &'a str, &'a Member)> {
        let require =
            |holds: bool, what: &str| holds.then_some(()).ok_or_else(|| format!("{}: {what}", self.manifest_name()));
        require(manifest.schema_version == 1, "its schema_version is not 1")?;
        let is_same = manifest.name == self.name && manifest.version == self.version && manifest.tag == self.tag();
        require(
            is_same && Repository::parse(&manifest.repository)? == self.repository,
            "it describes another release",
        )?;
        require(is_hex(&manifest.source_commit, 40), "its source_commit is not a commit")?;
        let abi = manifest.sdk.as_ref().map(|sdk| sdk.plugin_abi);
        require(self.kind == Kind::Program || abi == Some(PLUGIN_ABI), "it is not for plugin ABI 4")?;
        let archive = manifest
            .targets
            .get(TARGET)
            .ok_or_else(|| format!("{} has no build for {TARGET}; use --build", self.tag()))?;
        let (folder, file) = archive.url.rsplit_once('/').unwrap_or_default();
        let is_own = format!("{folder}/").eq_ignore_ascii_case(&format!("{GITHUB}{}", self.path_of("")));
        require(is_own && is_file_name(file), "its archive is not a file of this release")?;
        let member = match self.kind {
            Kind::Plugin => archive
                .library
                .as_ref()
                .filter(|it| is_file_name(&it.path) && it.path.ends_with(std::env::consts::DLL_SUFFIX)),
            Kind::Program => {
                archive.binary.as_ref().filter(|it| it.path == format!("rpi{}", std::env::consts::EXE_SUFFIX))
            }
        };
        Ok((archive, file, member.ok_or_else(|| format!("{}: it names no acceptable file", self.manifest_name()))?))
    }

    /// Writes an archive of `file` for this system into `folder`, and the manifest. Other systems' archives that a
    /// manifest there lists for the same commit stay listed. Returns both paths.
    pub fn pack(&self, file: &Path, source_commit: &str, folder: &Path) -> Result<[PathBuf; 2]> {
        let (content, name) = (
            std::fs::read(file).map_err(cannot("read", file))?,
            file.file_name().unwrap_or_default().to_string_lossy(),
        );
        let packed = archive::pack(&name, &content).map_err(cannot("pack", file))?;
        let stem = if self.kind == Kind::Plugin {
            format!("{}-{}", self.name, self.version)
        } else {
            format!("rpi-v{}", self.version)
        };
        let archive_name = format!("{stem}-{TARGET}.tar.gz");
        let paths = [folder.join(&archive_name), folder.join(self.manifest_name())];
        let earlier = std::fs::read(&paths[1]).ok().and_then(|json| serde_json::from_slice::<Manifest>(&json).ok());
        let mut targets = earlier
            .filter(|it| it.tag == self.tag() && it.source_commit == source_commit)
            .map(|it| it.targets)
            .unwrap_or_default();
        let member = Some(Member { path: name.into_owned(), sha256: archive::sha256(&content) });
        let (library, binary) = if self.kind == Kind::Plugin { (member, None) } else { (None, member) };
        let (url, size, sha256) =
            (format!("{GITHUB}{}", self.path_of(&archive_name)), packed.len() as u64, archive::sha256(&packed));
        targets
            .insert(TARGET.to_owned(), Archive { url, format: archive::Format::TarGz, size, sha256, library, binary });
        let sdk = Sdk { version: env!("CARGO_PKG_VERSION").parse().expect("Cargo checks it"), plugin_abi: PLUGIN_ABI };
        let manifest = Manifest {
            schema_version: 1,
            name: self.name.clone(),
            version: self.version.clone(),
            repository: self.repository.url(),
            tag: self.tag(),
            source_commit: source_commit.to_owned(),
            sdk: (self.kind == Kind::Plugin).then_some(sdk),
            targets,
        };
        self.choose(&manifest)?;
        std::fs::create_dir_all(folder).map_err(cannot("make", folder))?;
        std::fs::write(&paths[0], packed).map_err(cannot("write", &paths[0]))?;
        std::fs::write(&paths[1], format!("{:#}\n", serde_json::json!(manifest)))
            .map_err(cannot("write", &paths[1]))?;
        Ok(paths)
    }
}

/// One plain part of a path.
pub(super) fn is_file_name(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with('.')
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "_.+-".contains(it))
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_read_in_its_usual_forms_and_no_others() {
        for text in [
            "Me/Tool",
            "https://github.com/me/tool/",
            "git+https://github.com/me/tool.git",
            "https://github.com/me/tool/tree/main/x",
        ] {
            assert_eq!(Repository::parse(text).unwrap().url(), "https://github.com/me/tool");
        }
        for text in ["https://example.com/me/tool", "me/../tool", "../tool", "me/tool?x", "me"] {
            assert!(Repository::parse(text).is_err(), "{text}");
        }
    }
}
