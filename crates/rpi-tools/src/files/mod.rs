//! Where `read`, `write` and `edit` find files: on disk, or with a client such as an editor.

pub mod disk;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rpi_agent::{BoxFuture, Call, ToolError, blocking};

use self::disk::Version;
use crate::sandbox::Jail;
use crate::{Workspace, lock, paths, sandbox};

/// A client that holds the true text of files. Paths are absolute, with `/` between their parts.
///
/// An error becomes the tool's result; nothing falls back to the disk. An interrupted call's future is dropped.
pub trait ClientFiles: Send + Sync {
    /// Just these lines, or the whole file.
    fn read<'a>(
        &'a self,
        path: &'a str,
        lines: Option<Lines>,
        call: &'a Call,
    ) -> BoxFuture<'a, Result<String, ToolError>>;

    /// Replaces the whole file.
    fn write<'a>(&'a self, path: &'a str, content: &'a str, call: &'a Call) -> BoxFuture<'a, Result<(), ToolError>>;
}

/// `limit` lines, from line `first`, which counts from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lines {
    pub first: usize,
    pub limit: usize,
}

/// Who holds the files. `edit` needs both halves in one place, and so does `write` once the client does the reading.
#[derive(Clone, Default)]
pub enum FileAccess {
    #[default]
    Disk,
    ClientReads(Arc<dyn ClientFiles>),
    ClientWrites(Arc<dyn ClientFiles>),
    Client(Arc<dyn ClientFiles>),
}

impl FileAccess {
    /// The access for a client that offers to read, to write, both or neither.
    pub fn new(client: Arc<dyn ClientFiles>, reads: bool, writes: bool) -> Self {
        match (reads, writes) {
            (false, false) => Self::Disk,
            (true, false) => Self::ClientReads(client),
            (false, true) => Self::ClientWrites(client),
            (true, true) => Self::Client(client),
        }
    }
}

#[derive(Default)]
pub struct Files {
    access: Mutex<FileAccess>,
    /// What each file on disk held when the model last read or wrote it, by real path.
    seen: Mutex<HashMap<PathBuf, Version>>,
}

impl Files {
    pub fn set_access(&self, access: FileAccess) {
        *lock(&self.access) = access;
    }

    pub fn mark_seen(&self, real: PathBuf, version: Version) {
        lock(&self.seen).insert(real, version);
    }

    fn changed_since_seen(&self, real: &Path, now: Option<Version>) -> bool {
        lock(&self.seen).get(real).zip(now).is_some_and(|(seen, now)| *seen != now)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Write,
    Edit,
}

/// A file that a call names.
pub enum Place {
    /// With symlinks resolved.
    Disk(PathBuf),
    Client(Arc<dyn ClientFiles>, String),
}

impl Place {
    pub fn of(workspace: &Workspace, path: &str, purpose: Purpose) -> Result<Self, ToolError> {
        let access = lock(&workspace.files.access).clone();
        match (access, purpose) {
            (FileAccess::Disk, _) | (FileAccess::ClientWrites(_), Purpose::Read) => {
                let resolve = if purpose == Purpose::Write { paths::resolve } else { paths::resolve_existing };
                let real = paths::real(&resolve(&workspace.config, path)?).map_err(disk::failed("open", path))?;
                sandbox::check_read(workspace, &real)?;
                Ok(Self::Disk(real))
            }
            (FileAccess::Client(client), _)
            | (FileAccess::ClientReads(client), Purpose::Read)
            | (FileAccess::ClientWrites(client), Purpose::Write) => {
                let path = paths::for_client(&workspace.config.cwd, path)?;
                sandbox::check_read(workspace, &real_or_literal(&path))?;
                Ok(Self::Client(client, path))
            }
            (FileAccess::ClientReads(_), _) => {
                Err("unsupported: the client holds the files, and does not write them.".into())
            }
            (FileAccess::ClientWrites(_), _) => {
                Err("unsupported: the client holds the files, and does not read them. Use write.".into())
            }
        }
    }
}

/// A client's path need not make sense on our disk. Where it does, its symlinks count for the sandbox.
fn real_or_literal(path: &str) -> PathBuf {
    paths::real(Path::new(path)).unwrap_or_else(|_| path.into())
}

/// A file that `write` or `edit` is about to change.
pub struct Target<'a> {
    workspace: &'a Workspace,
    /// As the model spelled it.
    path: &'a str,
    place: Place,
    /// `None` for a new file, and for a client's.
    version: Option<Version>,
    /// The present content, where it is known.
    pub content: Option<Arc<Vec<u8>>>,
}

impl<'a> Target<'a> {
    pub async fn open(
        workspace: &'a Workspace,
        path: &'a str,
        purpose: Purpose,
        call: &Call,
    ) -> Result<Self, ToolError> {
        let place = Place::of(workspace, path, purpose)?;
        let (content, version) = match &place {
            Place::Client(client, path) if purpose == Purpose::Edit => {
                (Some(client.read(path, None, call).await?.into_bytes()), None)
            }
            Place::Client(..) => (None, None),
            Place::Disk(real) => match disk::Opened::new(real) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && purpose == Purpose::Write => (None, None),
                opened => {
                    let mut opened = opened.map_err(disk::failed("open", path))?;
                    let version = Some(opened.version);
                    match blocking(move || opened.whole()).await {
                        // `write` wants the old content only to show a diff.
                        Err(_) if purpose == Purpose::Write => (None, version),
                        content => (Some(content.map_err(disk::failed("edit", path))?), version),
                    }
                }
            },
        };
        Ok(Self { workspace, path, place, version, content: content.map(Arc::new) })
    }

    /// Whether the file has changed since the model last read or wrote it.
    pub fn is_stale(&self) -> bool {
        matches!(&self.place, Place::Disk(real) if self.workspace.files.changed_since_seen(real, self.version))
    }

    /// Replaces the content, if the sandbox or the user lets it. `diff` is what the user would be shown, and
    /// `unsandboxed` the model's reason to write outside the sandbox.
    pub async fn save(
        self,
        content: Vec<u8>,
        diff: impl FnOnce(&[u8]) -> String,
        unsandboxed: Option<&str>,
        call: &Call,
    ) -> Result<(), ToolError> {
        let real = match &self.place {
            Place::Disk(real) => real.clone(),
            Place::Client(_, path) => real_or_literal(path),
        };
        let jail = sandbox::clear_change(self.workspace, &real, || diff(&content), unsandboxed, call).await?;
        if let Place::Client(client, path) = &self.place {
            return client.write(path, str::from_utf8(&content)?, call).await;
        }

        let version = self.write(&real, Arc::new(content), jail).await.map_err(disk::failed("write", self.path))?;
        // An edit does not show the model what else has changed.
        if !self.is_stale() {
            self.workspace.files.mark_seen(real, version);
        }
        Ok(())
    }

    async fn write(&self, real: &Path, content: Arc<Vec<u8>>, jail: Option<Arc<Jail>>) -> io::Result<Version> {
        let (path, new, expected) = (real.to_owned(), content.clone(), self.version);
        let replace = move || disk::replace(&path, &new, expected);
        // Inside the jail, not even a symlink that a job swaps in at the last moment leads out.
        let opened = match jail {
            Some(jail) => jail.run(replace).await?,
            None => blocking(replace).await?,
        };
        if let Some(mut file) = opened {
            // Outside the jail, which may not allow the backup.
            let (new, temp_dir) = (content.clone(), self.workspace.config.temp_dir.clone());
            blocking(move || disk::overwrite(&mut file, &new, &temp_dir)).await?;
        }
        Ok(Version::new(&real.metadata()?, &content))
    }
}
