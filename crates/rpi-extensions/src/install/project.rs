//! A project's own plugins: copies in `.rpi/packages/<name>/extensions`, listed in `.rpi/packages.json`.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::manifest::is_file_name;
use super::transaction::{self, Change, Lock};
use super::{Build, Package, Result, cannot};

/// The packages of the project whose `.rpi` folder this is.
pub struct ProjectPackages<'a>(pub &'a Path);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub name: String,
    pub version: String,
    pub source: PathBuf,
    pub cargo_package: Option<String>,
    #[serde(default)]
    artifacts: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Links {
    packages: Vec<Link>,
}

impl ProjectPackages<'_> {
    pub fn list(&self) -> Result<Vec<Link>> {
        Ok(transaction::read::<Links>(&self.record_path())?.packages)
    }

    /// Builds `package` and copies it in. One of the same name is replaced only with `force`.
    pub fn link(&self, package: &Package, name: Option<&str>, force: bool, how: Build) -> Result<Link> {
        let name = name.unwrap_or(&package.name);
        let (lock, folder, mut packages) =
            (Lock::take(&self.record_path())?, folder_of(name)?.join("extensions"), self.list()?);
        let old: Vec<_> = packages.extract_if(.., |link| link.name == name).collect();
        if !old.is_empty() && !force {
            return Err(format!("{name} is linked already; --force replaces it"));
        }
        let libraries = package.libraries(how)?;
        let artifacts: Vec<_> = libraries.iter().map(|(file, _)| file.clone()).collect();
        let dropped =
            old.iter().flat_map(|link| &link.artifacts).filter(|file| is_file_name(file) && !artifacts.contains(file));
        let mut changes: Vec<Change> = dropped.map(|file| (folder.join(file), None)).collect();
        changes.extend(libraries.into_iter().map(|(file, content)| (folder.join(file), Some(content))));
        let (version, source, cargo_package) =
            (package.version.to_string(), package.folder.clone(), Some(package.name.clone()));
        let link = Link { name: name.to_owned(), version, source, cargo_package, artifacts };
        packages.push(link.clone());
        packages.sort_by(|one, other| one.name.cmp(&other.name));
        lock.commit(changes, Some(json!(Links { packages }))).map(|()| link)
    }

    pub fn unlink(&self, name: &str) -> Result<()> {
        let (folder, lock, mut packages) =
            (self.0.join(folder_of(name)?), Lock::take(&self.record_path())?, self.list()?);
        let position = packages
            .iter()
            .position(|link| link.name == name)
            .ok_or_else(|| format!("this project has no package {name}"))?;
        packages.remove(position);
        // The folder goes first: if the record then stays, unlinking again finishes the job.
        if folder.exists() {
            std::fs::remove_dir_all(&folder).map_err(cannot("remove", &folder))?;
        }
        lock.commit(Vec::new(), (!packages.is_empty()).then(|| json!(Links { packages })))
    }

    fn record_path(&self) -> PathBuf {
        self.0.join("packages.json")
    }
}

fn folder_of(name: &str) -> Result<PathBuf> {
    is_file_name(name).then(|| Path::new("packages").join(name)).ok_or_else(|| format!("`{name}` is no package name"))
}
