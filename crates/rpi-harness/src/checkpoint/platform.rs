//! What differs between systems.

use std::fs::Metadata;
use std::time::SystemTime;

pub use self::imp::*;

/// In Unix nanoseconds, the unit of every time in the store.
pub fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

pub fn now() -> i64 {
    nanoseconds(SystemTime::now())
}

pub fn created(metadata: &Metadata) -> Option<i64> {
    metadata.created().ok().map(nanoseconds)
}

#[cfg(unix)]
mod imp {
    use std::fs::{self, Metadata, Permissions};
    use std::io;
    pub use std::os::unix::fs::symlink;
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::path::Path;

    pub fn mode(metadata: &Metadata) -> u32 {
        metadata.mode() & 0o7777
    }

    pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        fs::set_permissions(path, Permissions::from_mode(mode))
    }

    /// When anything about the file last changed. No program can set this time back.
    pub fn changed(metadata: &Metadata) -> i64 {
        metadata.ctime().saturating_mul(1_000_000_000).saturating_add(metadata.ctime_nsec())
    }

    pub fn inode(metadata: &Metadata) -> u64 {
        metadata.ino()
    }

    pub fn has_other_names(metadata: &Metadata) -> bool {
        metadata.nlink() > 1
    }

    /// Where only root may do this, others could not have owned a different file in the first place.
    pub fn copy_owner(from: &Metadata, to: &Path) {
        _ = std::os::unix::fs::lchown(to, Some(from.uid()), Some(from.gid()));
    }
}

#[cfg(windows)]
mod imp {
    use std::fs::{self, Metadata};
    use std::io;
    use std::os::windows::fs::{symlink_dir, symlink_file};
    use std::path::Path;

    pub fn symlink(target: impl AsRef<Path>, link: &Path) -> io::Result<()> {
        if link.with_file_name(target.as_ref()).is_dir() {
            symlink_dir(target, link)
        } else {
            symlink_file(target, link)
        }
    }

    pub fn mode(metadata: &Metadata) -> u32 {
        if metadata.permissions().readonly() { 0o555 } else { 0o755 }
    }

    pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        let mut permissions = fs::metadata(path)?.permissions();
        permissions.set_readonly(mode & 0o200 == 0);
        fs::set_permissions(path, permissions)
    }

    pub fn changed(metadata: &Metadata) -> i64 {
        metadata.modified().map_or(0, super::nanoseconds)
    }

    pub fn inode(_: &Metadata) -> u64 {
        0
    }

    pub fn has_other_names(_: &Metadata) -> bool {
        false
    }

    pub fn copy_owner(_: &Metadata, _: &Path) {}
}
