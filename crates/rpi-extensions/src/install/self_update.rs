//! Replaces rpi's executable with a newer one from its own repository, and from nowhere else.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use semver::Version;

use super::cargo::{cargo, run, scratch_in};
use super::hosts::highest;
use super::{Hosts, Kind, Release, Repository, Result, cannot};

const NAME: &str = "rpi-cli";

pub struct SelfUpdate<'a> {
    pub hosts: &'a Hosts,
    pub repository: Repository,
    pub executable: &'a Path,
    /// Where a build keeps its files.
    pub agent_folder: &'a Path,
    pub running: Version,
    /// Takes a version that is not stable too.
    pub preview: bool,
}

#[derive(Debug, PartialEq)]
pub enum Updated {
    To(Version),
    AlreadyNewest,
}

impl SelfUpdate<'_> {
    /// The newest version. The registry's record counts only if it names our repository, as the name there may be
    /// another project's.
    pub async fn newest(&self) -> Result<Version> {
        let listing = self.hosts.listing(NAME).await.ok().flatten();
        let versions = match listing.filter(|listing| listing.repository.as_ref() == Some(&self.repository)) {
            Some(ours) => ours.versions,
            None => self.hosts.released(&self.repository).await?,
        };
        highest(versions, self.preview).ok_or_else(|| format!("{} has no release", self.repository.url()))
    }

    /// With `force` the running version is installed again. An older one never is.
    pub async fn update(&self, newest: Version, force: bool, build: bool) -> Result<Updated> {
        if newest < self.running || newest == self.running && !force {
            return Ok(Updated::AlreadyNewest);
        }
        let release = Release {
            kind: Kind::Program,
            name: NAME.to_owned(),
            version: newest,
            repository: self.repository.clone(),
        };
        let content = if build { self.build(&release)? } else { self.hosts.download(&release).await?.content };
        self.put_in_place(&content, &release.version).await?;
        Ok(Updated::To(release.version))
    }

    fn build(&self, release: &Release) -> Result<Vec<u8>> {
        let root = scratch_in(self.agent_folder, "update-build")?;
        let source = format!("{}/{}", self.hosts.github.trim_end_matches('/'), self.repository.slug());
        let mut install = cargo(root.path());
        install
            .args(["install", "--locked", "--git", &source, "--tag", &release.tag(), NAME, "--root"])
            .arg(root.path());
        // Or Cargo would tell the user to add this folder to their path.
        let path: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        install.envs(std::env::join_paths(path.into_iter().chain([root.path().join("bin")])).map(|it| ("PATH", it)));
        // So that the new build can update in its turn.
        run(install.env("RPI_REPOSITORY", self.repository.url()).stderr(Stdio::inherit()))?;
        let built = root.path().join(format!("bin/rpi{}", std::env::consts::EXE_SUFFIX));
        fs::read(&built).map_err(cannot("read", &built))
    }

    /// Stages it beside the executable, has it say its version, and only then renames it.
    async fn put_in_place(&self, content: &[u8], version: &Version) -> Result<()> {
        let target = self.executable.canonicalize().map_err(cannot("find", self.executable))?;
        let stage = || {
            let mut builder = tempfile::Builder::new();
            let mut file = builder
                .prefix(".rpi-update-")
                .suffix(std::env::consts::EXE_SUFFIX)
                .tempfile_in(target.parent().unwrap_or(&target))?;
            file.write_all(content)?;
            file.as_file().set_permissions(target.metadata()?.permissions())?;
            file.as_file().sync_all()?;
            std::io::Result::Ok(file.into_temp_path())
        };
        let staged = stage().map_err(cannot("write beside", &target))?;
        let asking =
            tokio::process::Command::new(&staged).arg("--version").stdin(Stdio::null()).kill_on_drop(true).output();
        let said = tokio::time::timeout(Duration::from_secs(10), asking).await.ok().and_then(|output| output.ok());
        if !said.is_some_and(|said| {
            said.status.success() && said.stdout.trim_ascii() == format!("rpi {version}").as_bytes()
        }) {
            return Err(format!("the new executable does not run here as rpi {version}, so nothing was changed"));
        }
        // Windows lets a running program be renamed, but not replaced. The old one goes at the next update.
        let aside = target.with_extension("old");
        if cfg!(windows) {
            fs::rename(&target, &aside).map_err(cannot("move", &target))?;
        }
        staged.persist(&target).map_err(|error| {
            if cfg!(windows) {
                // If this fails too, the message below names the folder to look in.
                let _ = fs::rename(&aside, &target);
            }
            cannot("replace", &target)(error)
        })
    }
}
