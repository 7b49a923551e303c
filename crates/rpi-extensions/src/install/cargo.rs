//! Finds and builds a plugin's crate with Cargo. Everything here blocks.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rpi_harness::files::create_private_folder;
use semver::{Version, VersionReq};
use serde::Deserialize;
use tempfile::TempDir;

use super::{Result, cannot, check_name};

/// A crate with a `cdylib` target.
pub struct Package {
    pub name: String,
    pub version: Version,
    pub repository: Option<String>,
    /// Holds its manifest.
    pub folder: PathBuf,
    id: String,
    /// For a crate from the registry: a project that depends on it, and that holds what is built.
    scratch: Option<TempDir>,
}

#[derive(Clone, Copy, Debug)]
pub struct Build {
    pub release: bool,
    /// Insists on the crate's own lock file.
    pub locked: bool,
    /// Lets Cargo write to stderr. Otherwise its messages come back as the error.
    pub show_progress: bool,
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Described>,
}

#[derive(Deserialize)]
struct Described {
    id: String,
    name: String,
    version: Version,
    repository: Option<String>,
    manifest_path: PathBuf,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    crate_types: Vec<String>,
}

#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    target: Target,
    filenames: Vec<PathBuf>,
}

impl Package {
    /// The plugin with this name in the workspace around `folder`; else the one that holds `folder`, or the only one.
    pub fn at(folder: &Path, name: Option<&str>) -> Result<Self> {
        let folder = folder.canonicalize().map_err(cannot("open", folder))?;
        let mut found = plugins(cargo(&folder).args(["metadata", "--no-deps"]))?;
        found.retain(|package| name.is_none_or(|name| package.name == name));
        let holding = found.iter().enumerate().filter(|(_, package)| folder.starts_with(&package.folder));
        match (holding.max_by_key(|(_, package)| &package.folder).map(|(index, _)| index), found.len()) {
            (Some(index), _) => Ok(found.remove(index)),
            (None, 1) => Ok(found.remove(0)),
            (None, 0) => Err(not_a_plugin(name.unwrap_or(&folder.to_string_lossy()))),
            _ => Err(format!("name one of these: {}", found.iter().map(|it| &*it.name).collect::<Vec<_>>().join(", "))),
        }
    }

    /// The highest version in the registry that meets a Cargo requirement.
    pub(super) fn in_registry(name: &str, requirement: Option<&str>, agent_folder: &Path) -> Result<Self> {
        check_name(name)?;
        let requirement: VersionReq =
            requirement.unwrap_or("*").parse().map_err(|error| format!("--version: {error}"))?;
        let scratch = scratch_in(agent_folder, "plugin-build")?;
        let manifest = format!(
            "[package]\nname = \"plugin-build\"\nedition = \"2024\"\n[lib]\npath = \"lib.rs\"\n[workspace]\n\
             [dependencies]\n{name} = \"{requirement}\"\n"
        );
        for (file, content) in [("Cargo.toml", &*manifest), ("lib.rs", "")] {
            std::fs::write(scratch.path().join(file), content).map_err(cannot("write in", scratch.path()))?;
        }
        let found = plugins(cargo(scratch.path()).arg("metadata"))?.into_iter().find(|package| package.name == name);
        Ok(Self { scratch: Some(scratch), ..found.ok_or_else(|| not_a_plugin(name))? })
    }

    /// The paths of its libraries, or the compiler's message.
    pub fn build(&self, how: Build) -> Result<Vec<PathBuf>> {
        let scratch = self.scratch.as_ref().map(TempDir::path);
        let mut command = cargo(scratch.unwrap_or(&self.folder));
        command
            .args(["build", "--lib", "--message-format", "json-render-diagnostics"])
            .args(how.release.then_some("--release"));
        scratch.iter().for_each(|scratch| _ = command.arg("--target-dir").arg(scratch.join("target")));
        // A published crate gets the versions that its author built with: newer ones, the SDK's too, can break it.
        let locked = how.locked || scratch.is_some() && self.folder.join("Cargo.lock").exists();
        if locked {
            command.arg("--locked").arg("--manifest-path").arg(self.folder.join("Cargo.toml"));
        } else {
            command.args(["--package", &self.id]);
        }
        if how.show_progress {
            command.stderr(Stdio::inherit());
        }
        let messages = run(&mut command)?;
        let mut artifacts =
            messages.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
        // Built from its own manifest, a crate of the registry has another id. It is the last to finish either way.
        let own = artifacts.rfind(|artifact| is_plugin(&artifact.target) && (locked || artifact.package_id == self.id));
        let mut files = own.ok_or_else(|| not_a_plugin(&self.name))?.filenames;
        files.retain(|file| file.extension().is_some_and(|end| end == std::env::consts::DLL_EXTENSION));
        Ok(files)
    }

    /// Builds it, and gives each library's name and content.
    pub(super) fn libraries(&self, how: Build) -> Result<Vec<(String, Vec<u8>)>> {
        let read = |path: PathBuf| {
            let content = std::fs::read(&path).map_err(cannot("read", &path))?;
            Ok((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), content))
        };
        self.build(how)?.into_iter().map(read).collect()
    }

    /// The commit that its folder is at.
    pub fn commit(folder: &Path) -> Result<String> {
        let commit = run(Command::new("git").args(["rev-parse", "HEAD"]).current_dir(folder))?;
        Ok(String::from_utf8_lossy(&commit).trim().to_owned())
    }
}

/// A folder to build in. Cargo and rustup obey files in every folder above it, so it must not be in the system's temp
/// folder, where other users and confined commands can write.
pub(super) fn scratch_in(agent_folder: &Path, name: &str) -> Result<TempDir> {
    // What an interrupted build left. If it cannot be removed, making the folder says so.
    let _ = std::fs::remove_dir_all(agent_folder.join(name));
    let make = |()| tempfile::Builder::new().prefix(name).rand_bytes(0).tempdir_in(agent_folder);
    create_private_folder(agent_folder).and_then(make).map_err(cannot("make", &agent_folder.join(name)))
}

pub(super) fn cargo(folder: &Path) -> Command {
    let mut command = Command::new("cargo");
    command.current_dir(folder);
    command
}

/// Its output, or what it wrote to stderr.
pub(super) fn run(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().map_err(|error| format!("cannot run {program}: {error}"))?;
    let complaint = || format!("{program} failed\n{}", String::from_utf8_lossy(&output.stderr)).trim().to_owned();
    output.status.success().then_some(()).ok_or_else(complaint).map(|()| output.stdout)
}

fn plugins(metadata: &mut Command) -> Result<Vec<Package>> {
    let described: Metadata =
        serde_json::from_slice(&run(metadata.args(["--format-version", "1"]))?).map_err(|error| error.to_string())?;
    let packages = described.packages.into_iter().filter(|package| package.targets.iter().any(is_plugin));
    let package = |Described { id, name, version, repository, manifest_path, .. }| Package {
        name,
        version,
        repository,
        folder: manifest_path.parent().unwrap_or(&manifest_path).to_owned(),
        id,
        scratch: None,
    };
    Ok(packages.map(package).collect())
}

fn is_plugin(target: &Target) -> bool {
    target.crate_types.iter().any(|kind| kind == "cdylib")
}

fn not_a_plugin(what: &str) -> String {
    format!("{what} is no plugin: it has no crate with crate-type = [\"cdylib\"]")
}
