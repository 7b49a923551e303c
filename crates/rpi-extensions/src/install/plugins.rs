//! The global plugins: libraries in `extensions/`, and `native-packages.json`, which says where each came from.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::hosts::highest;
use super::manifest::is_file_name;
use super::transaction::{self, Lock};
use super::{Build, Hosts, Kind, Package, Release, Repository, Result, TARGET, check_name};

const FOLDER: &str = "extensions";
const PREBUILT: &str = "prebuilt:";

pub struct Installer<'a> {
    pub agent_folder: &'a Path,
    pub hosts: &'a Hosts,
    /// Reinstalls, downgrades, and replaces a file that no package owns.
    pub force: bool,
    pub build: Build,
}

/// Where a plugin comes from.
pub enum Route {
    /// A release of this repository; else of the one that it was installed from, or that the registry names.
    Prebuilt(Option<Repository>),
    Registry,
    Folder(PathBuf),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub version: String,
    /// Absent for a build from the registry. Else a folder, or `prebuilt:` and a repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    artifacts: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prebuilt: Option<Value>,
    #[serde(flatten)]
    other: serde_json::Map<String, Value>,
}

pub enum Installed {
    Now(Record),
    Already(Record),
}

impl Record {
    /// How to update it. One that came from a folder is left to whoever develops it.
    pub fn route(&self) -> Option<Route> {
        self.source
            .as_ref()
            .map_or(Some(Route::Registry), |source| source.starts_with(PREBUILT).then_some(Route::Prebuilt(None)))
    }

    /// Its libraries' names. An old record lists none, and owns the one named after it.
    pub fn files(&self) -> Vec<String> {
        let named =
            format!("{}{}{}", std::env::consts::DLL_PREFIX, self.name.replace('-', "_"), std::env::consts::DLL_SUFFIX);
        self.artifacts.clone().unwrap_or_else(|| vec![named]).into_iter().filter(|file| is_file_name(file)).collect()
    }

    fn repository(&self) -> Option<Repository> {
        Repository::parse(self.source.as_ref()?.strip_prefix(PREBUILT)?).ok()
    }
}

impl Installer<'_> {
    pub fn list(&self) -> Result<Vec<Record>> {
        transaction::read(&self.record_path())
    }

    /// `name` may be left out only for a folder. `version` is exact for a prebuilt one, and else a Cargo requirement.
    pub async fn install(&self, name: Option<&str>, version: Option<&str>, route: Route) -> Result<Installed> {
        name.map_or(Ok(()), check_name)?;
        let (lock, required) = (Lock::take(&self.record_path())?, || name.ok_or("name the plugin to install"));
        let records = self.list()?;
        let (package, source) = match route {
            Route::Prebuilt(repository) => {
                return self.install_prebuilt(&lock, records, required()?, version, repository).await;
            }
            Route::Registry => {
                self.hosts.require_network()?;
                (Package::in_registry(required()?, version, self.agent_folder)?, None)
            }
            Route::Folder(folder) => (Package::at(&folder, name)?, Some(folder.display().to_string())),
        };
        if let Some(same) = self.already(&records, &package.name, &package.version)? {
            return Ok(same);
        }
        let (name, version) = (package.name.clone(), package.version.to_string());
        let record = Record { name, version, source, artifacts: None, prebuilt: None, other: serde_json::Map::new() };
        self.put(&lock, records, record, package.libraries(self.build)?)
    }

    /// Returns whether it was installed.
    pub fn uninstall(&self, name: &str) -> Result<bool> {
        let (lock, mut records) = (Lock::take(&self.record_path())?, self.list()?);
        let Some(position) = records.iter().position(|record| record.name == name) else { return Ok(false) };
        let removals = records.remove(position).files().into_iter().map(|file| (Path::new(FOLDER).join(file), None));
        lock.commit(removals.collect(), (!records.is_empty()).then(|| json!(records))).map(|()| true)
    }

    async fn install_prebuilt(
        &self,
        lock: &Lock,
        records: Vec<Record>,
        name: &str,
        version: Option<&str>,
        chosen: Option<Repository>,
    ) -> Result<Installed> {
        let old = records.iter().find(|record| record.name == name);
        let was_chosen = old.filter(|old| old.prebuilt.as_ref().is_some_and(|it| it["custom_repository"] == true));
        let chosen = chosen.or_else(|| was_chosen?.repository());
        let exact = version
            .map(|text| {
                text.parse::<Version>().map_err(|error| format!("--version must be exact, as in 1.2.3: {error}"))
            })
            .transpose()?;
        let (repository, mut versions) = match (chosen.clone(), &exact) {
            (Some(repository), Some(exact)) => (repository, vec![exact.clone()]),
            (Some(repository), None) => (repository.clone(), self.hosts.tagged(&repository, name).await?),
            (None, _) => {
                let listing = self
                    .hosts
                    .listing(name)
                    .await?
                    .ok_or_else(|| format!("the registry has no crate {name}; see --github"))?;
                let repository =
                    listing.repository.ok_or_else(|| format!("{name} names no repository on GitHub; use --build"))?;
                if old.and_then(Record::repository).is_some_and(|earlier| earlier != repository) {
                    return Err(format!(
                        "the registry now names another repository for {name}. To follow it, pass --github {}",
                        repository.slug()
                    ));
                }
                (repository, listing.versions)
            }
        };
        versions.retain(|version| exact.as_ref().is_none_or(|exact| exact == version));
        let version = highest(versions, exact.is_some())
            .ok_or_else(|| format!("{name} has no such version, or it was yanked"))?;
        if let Some(same) = self.already(&records, name, &version)? {
            return Ok(same);
        }
        let release = Release { kind: Kind::Plugin, name: name.to_owned(), version, repository };
        let (download, url) = (self.hosts.download(&release).await?, release.repository.url());
        let (sdk_version, plugin_abi) = download.manifest.sdk.map(|sdk| (sdk.version, sdk.plugin_abi)).unzip();
        let prebuilt = Some(json!({
            "repository": url, "target": TARGET, "manifest_sha256": download.manifest_sha256,
            "source_commit": download.manifest.source_commit, "sdk_version": sdk_version, "plugin_abi": plugin_abi,
            "archive_sha256": download.archive_sha256, "library_sha256": download.member.sha256,
            "custom_repository": chosen.is_some(),
        }));
        let (version, source) = (release.version.to_string(), Some(format!("{PREBUILT}{url}")));
        let record =
            Record { name: release.name, version, source, artifacts: None, prebuilt, other: serde_json::Map::new() };
        self.put(lock, records, record, vec![(download.member.path, download.content)])
    }

    /// The outcome if there is nothing to do, or an error for a downgrade.
    fn already(&self, records: &[Record], name: &str, new: &Version) -> Result<Option<Installed>> {
        let Some(old) = records.iter().find(|record| record.name == name && !self.force) else { return Ok(None) };
        let is_whole = old.files().iter().all(|file| self.agent_folder.join(FOLDER).join(file).exists());
        match old.version.parse().map(|old| new.cmp_precedence(&old)) {
            Ok(Ordering::Equal) if is_whole => Ok(Some(Installed::Already(old.clone()))),
            Ok(Ordering::Less) => {
                Err(format!("{name} {} is installed, which is newer than {new}; --force downgrades", old.version))
            }
            _ => Ok(None),
        }
    }

    fn put(
        &self,
        lock: &Lock,
        mut records: Vec<Record>,
        mut record: Record,
        libraries: Vec<(String, Vec<u8>)>,
    ) -> Result<Installed> {
        let mut owned: Vec<_> =
            records.extract_if(.., |old| old.name == record.name).flat_map(|old| old.files()).collect();
        for (file, _) in &libraries {
            if let Some(owner) =
                records.iter().find(|other| other.files().iter().any(|own| own.eq_ignore_ascii_case(file)))
            {
                return Err(format!("{file} belongs to {}; uninstall that first", owner.name));
            }
            if !self.force && !owned.contains(file) && self.agent_folder.join(FOLDER).join(file).exists() {
                return Err(format!("{file} is there already, and belongs to no package; --force replaces it"));
            }
        }
        let names: Vec<_> = libraries.iter().map(|(file, _)| file.clone()).collect();
        owned.retain(|file| !names.contains(file));
        record.artifacts = Some(names);
        records.push(record.clone());
        records.sort_by(|one, other| one.name.cmp(&other.name));
        let changes = libraries
            .into_iter()
            .map(|(file, content)| (file, Some(content)))
            .chain(owned.into_iter().map(|file| (file, None)));
        lock.commit(
            changes.map(|(file, content)| (Path::new(FOLDER).join(file), content)).collect(),
            Some(json!(records)),
        )?;
        Ok(Installed::Now(record))
    }

    fn record_path(&self) -> PathBuf {
        self.agent_folder.join("native-packages.json")
    }
}
