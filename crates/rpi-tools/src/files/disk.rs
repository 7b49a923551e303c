//! Reads that cannot hang, and writes that cannot leave half a file.

use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::Path;
use std::time::SystemTime;

use rpi_agent::ToolError;

use crate::output::size;

/// A file up to this size is read in one go, and recognised by its content.
const SMALL: u64 = 256 << 10;
/// The largest file that is held in memory.
pub const MAX_WHOLE: u64 = 64 << 20;

/// For `map_err`: says what could not be done to which path.
pub fn failed(verb: &'static str, path: &str) -> impl FnOnce(io::Error) -> ToolError {
    move |error| {
        let cause = if error.kind() == ErrorKind::NotFound { "it does not exist".into() } else { error.to_string() };
        format!("Cannot {verb} {path}: {cause}.").into()
    }
}

/// Tells one state of a file from another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Content(u64),
    Stamp { length: u64, modified: Option<SystemTime> },
}

impl Version {
    /// `content` is needed only for a small file.
    pub fn new(metadata: &Metadata, content: &[u8]) -> Self {
        if metadata.len() > SMALL {
            return Self::Stamp { length: metadata.len(), modified: metadata.modified().ok() };
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(content);
        Self::Content(hasher.finish())
    }
}

/// A regular file whose start has been read.
pub struct Opened {
    /// All of a small file, and some of any other.
    pub start: Vec<u8>,
    /// What follows `start`, if anything may.
    pub rest: Option<File>,
    pub length: u64,
    pub version: Version,
}

impl Opened {
    pub fn new(path: &Path) -> io::Result<Self> {
        // Before opening, which for a FIFO would wait and for a device may do anything.
        let metadata = fs::metadata(path)?;
        if metadata.is_dir() {
            return Err(io::Error::other("it is a folder"));
        } else if !metadata.is_file() {
            return Err(io::Error::other("it is a pipe, socket or device, not a regular file"));
        }
        let mut options = File::options();
        // Some files in `/proc` look regular, and wait all the same.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
        let file = options.read(true).open(path)?;
        let mut start = Vec::with_capacity(metadata.len().min(SMALL) as usize + 1);
        (&file).take(SMALL + 1).read_to_end(&mut start)?;
        let (rest, version) = ((start.len() as u64 > SMALL).then_some(file), Version::new(&metadata, &start));
        Ok(Self { length: metadata.len().max(start.len() as u64), start, rest, version })
    }

    pub fn whole(&mut self) -> io::Result<Vec<u8>> {
        if self.length > MAX_WHOLE {
            return Err(io::Error::other(format!(
                "it has {}, and the limit is {}",
                size(self.length),
                size(MAX_WHOLE)
            )));
        }
        let mut content = std::mem::take(&mut self.start);
        if let Some(rest) = self.rest.take() {
            content.reserve(self.length as usize + 1 - content.len());
            rest.take(MAX_WHOLE).read_to_end(&mut content)?;
        }
        Ok(content)
    }
}

/// Gives the file at `real` this content, provided that it is still as `expected`, where `None` is a missing file. A
/// file that cannot be replaced is only opened, and returned for [`overwrite`].
pub fn replace(real: &Path, content: &[u8], expected: Option<Version>) -> io::Result<Option<File>> {
    if Opened::new(real).ok().map(|opened| opened.version) != expected {
        return Err(io::Error::other("it changed while this call was waiting; read it again"));
    }
    if expected.is_none() {
        return create(real, content).map(|()| None);
    }
    // Also proves that the file may be written, which a rename would not ask.
    let file = File::options().read(true).write(true).open(real)?;
    let Some(temp) = stand_in(real, &file)? else { return Ok(Some(file)) };
    drop(file);
    temp.as_file().write_all(content)?;
    temp.as_file().sync_data()?;
    temp.persist(real)?;
    Ok(None)
}

fn create(real: &Path, content: &[u8]) -> io::Result<()> {
    let folder = real.parent().ok_or(ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    // Opened as any new file is, so that it gets the usual mode.
    let temp = temp_file().make_in(folder, |path| File::create_new(path))?;
    temp.as_file().write_all(content)?;
    temp.persist(real)?;
    Ok(())
}

fn temp_file() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".rpi-");
    builder
}

/// An empty file that can take the place of `file` unnoticed. There is none if `file` has other names or is mounted by
/// itself, if its owner cannot be kept, or if its folder is closed to us.
fn stand_in(real: &Path, file: &File) -> io::Result<Option<tempfile::NamedTempFile>> {
    let metadata = file.metadata()?;
    let temp = match temp_file().tempfile_in(real.parent().ok_or(ErrorKind::InvalidInput)?) {
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {
            return Ok(None);
        }
        temp => temp?,
    };
    #[cfg(unix)]
    if !unix::adopt(temp.as_file(), file)? {
        return Ok(None);
    }
    temp.as_file().set_permissions(metadata.permissions())?;
    Ok(Some(temp))
}

/// Writes in place. The old content is saved first, and put back after a failure.
pub fn overwrite(file: &mut File, mut content: &[u8], temp_dir: &Path) -> io::Result<()> {
    fn fill(file: &mut File, from: &mut impl Read) -> io::Result<()> {
        file.rewind()?;
        let length = io::copy(from, file)?;
        file.set_len(length)?;
        file.sync_data()
    }
    let mut backup = tempfile::Builder::new().prefix("rpi-backup-").tempfile_in(temp_dir)?;
    fill(backup.as_file_mut(), file)?;
    let Err(error) = fill(file, &mut content) else { return Ok(()) };
    if backup.rewind().and_then(|()| fill(file, &mut backup)).is_ok() {
        return Err(error);
    }
    Err(io::Error::other(format!("{error}; its old content is in {}", backup.keep()?.1.display())))
}

#[cfg(unix)]
mod unix {
    use std::fs::File;
    use std::io;
    use std::os::unix::fs::{MetadataExt, fchown};

    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};

    /// Gives `new` the owner and extended attributes, such as access lists, of `old`. Returns whether it can replace it.
    pub fn adopt(new: &File, old: &File) -> io::Result<bool> {
        let (from, to) = (old.metadata()?, new.metadata()?);
        let same_owner = (from.uid(), from.gid()) == (to.uid(), to.gid());
        if from.nlink() > 1
            || is_mounted(old)
            || !(same_owner || fchown(new, Some(from.uid()), Some(from.gid())).is_ok())
        {
            return Ok(false);
        }
        let (mut names, mut value) = ([0; 4096], [0; 4096]);
        let length = match flistxattr(old, &mut names) {
            Err(rustix::io::Errno::RANGE) => return Ok(false),
            // A file system without attributes has none to lose.
            listed => listed.unwrap_or(0),
        };
        Ok(names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()).all(|name| {
            fgetxattr(old, name, &mut value)
                .and_then(|length| fsetxattr(new, name, &value[..length], XattrFlags::empty()))
                .is_ok()
        }))
    }

    /// Containers mount single files, and those cannot be renamed over.
    #[cfg(target_os = "linux")]
    fn is_mounted(file: &File) -> bool {
        use rustix::fs::{AtFlags, StatxAttributes, StatxFlags, statx};
        statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::empty())
            .is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    }

    #[cfg(not(target_os = "linux"))]
    fn is_mounted(_: &File) -> bool {
        false
    }
}
