//! Where session files live, and how one is found, opened or copied.

mod import;
mod listing;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rpi_agent::new_id;
use rpi_protocol::{Error, ErrorCode, SessionInfo};

use self::listing::Candidate;
use crate::log::{Claim, Header, JsonlStorage, Log, MemoryStorage, Opened, Tree};

const OPEN_ELSEWHERE: &str = "another rpi has this session open";

/// The sessions that can be seen from one working folder.
#[derive(Clone, Debug, Default)]
pub struct Store {
    pub cwd: PathBuf,
    /// Holds a folder of sessions for each working folder. With `None`, new sessions stay in memory.
    pub root: Option<PathBuf>,
    /// The user chose `root`, so its folders may have any names.
    pub root_is_custom: bool,
    /// A root inside the project, which is only searched.
    pub project_root: Option<PathBuf>,
}

impl Store {
    /// A new, empty session. `id` must be 1 to 64 of `A-Za-z0-9._-`, and start and end with a letter or digit.
    pub fn create(&self, id: Option<&str>) -> Result<Log, Error> {
        self.create_claimed(id, None)
    }

    /// Continues the session with exactly this id, or starts it. Of two processes that ask at once, one is refused.
    pub fn open_or_create(&self, id: &str) -> Result<Opened, Error> {
        let claim = match self.root.as_ref().filter(|_| is_valid_id(id)).map(|root| Claim::take(root, id)) {
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {
                return Err(Error::new(ErrorCode::Locked, format!("{OPEN_ELSEWHERE}, with no prompt in it yet")));
            }
            // A root that cannot be written is reported when the session is.
            claim => claim.and_then(Result::ok),
        };
        let Some(path) = self.with_id(id) else { return Ok(self.create_claimed(Some(id), claim)?.into()) };
        if let Some(claim) = claim {
            claim.remove();
        }
        self.open(&path)
    }

    fn create_claimed(&self, id: Option<&str>, claim: Option<Claim>) -> Result<Log, Error> {
        if let Some(id) = id.filter(|id| !is_valid_id(id)) {
            let rule = "1 to 64 letters, digits, dots, hyphens or underscores, with a letter or digit at both ends";
            return Err(Error::new(ErrorCode::Invalid, format!("`{id}` cannot be a session id, which is {rule}")));
        }
        Ok(self.start(Header::new(id.map_or_else(new_id, str::to_owned), &self.cwd), claim))
    }

    /// Continues the session in a file. One of pi's is imported into a new file, and left as it is.
    pub fn open(&self, path: &Path) -> Result<Opened, Error> {
        if import::is_pi_session(path) {
            let (source, warnings) = import::read(path)?;
            let mut log = self.create(None)?;
            log.copy(&source, source.entries(), source.leaf_id())?;
            return Ok(Opened { warnings, ..log.into() });
        }
        let storage = JsonlStorage::open(path).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => Error::new(
                ErrorCode::Locked,
                format!("{OPEN_ELSEWHERE}. Work on a copy with: rpi --fork {}", path.display()),
            ),
            _ => cannot_open(path, &error),
        })?;
        Log::open(Header::new(listing::id_in_name(path), &self.cwd), storage)
    }

    /// Reads the session in a file, ours or pi's, without taking its lock.
    pub fn read(path: &Path) -> Result<(Option<Header>, Tree), Error> {
        if import::is_pi_session(path) {
            return Ok((None, import::read(path)?.0));
        }
        Log::read(&mut JsonlStorage::read_only(path).map_err(|error| cannot_open(path, &error))?)
    }

    /// Whether the file at `path` holds a session, ours or pi's.
    pub fn is_session(path: &Path) -> bool {
        import::is_pi_session(path) || listing::header(path).is_some()
    }

    /// A new session that holds the branch of `source` up to `entry_id`, or up to its leaf.
    pub fn fork(&self, parent: Option<&Header>, source: &Tree, entry_id: Option<&str>) -> Result<Log, Error> {
        let leaf = entry_id.or(source.leaf_id());
        let mut branch: Vec<_> = source.path_to(leaf)?.cloned().collect();
        branch.reverse();
        let mut header = Header::new(new_id(), &self.cwd);
        header.parent_session_id = parent.map(|parent| parent.id.clone());
        let mut log = self.start(header, None);
        log.copy(source, &branch, leaf)?;
        Ok(log)
    }

    /// This folder's most recently used session that holds anything.
    pub fn latest(&self) -> Option<PathBuf> {
        let mut candidates = self.candidates(false).into_iter();
        candidates.find(|candidate| self.describe(candidate, false).is_some()).map(|candidate| candidate.path)
    }

    /// The session with exactly this id. This folder's come first.
    pub fn with_id(&self, id: &str) -> Option<PathBuf> {
        let search = |all| {
            let mut paths = self.candidates(all).into_iter().map(|candidate| candidate.path);
            paths.find(|path| listing::id_of(path) == id)
        };
        search(false).or_else(|| search(true))
    }

    /// The file that `reference` names: a path, an id, or a part of a file's name that fits only one.
    pub fn find(&self, reference: &str) -> Result<PathBuf, Error> {
        let path = self.cwd.join(reference);
        if let Some(path) = Some(path).filter(|path| path.is_file()).or_else(|| self.with_id(reference)) {
            return Ok(path);
        }
        let mut paths: Vec<_> = self.candidates(true).into_iter().map(|candidate| candidate.path).collect();
        paths.retain(|path| path.file_name().is_some_and(|name| name.to_string_lossy().contains(reference)));
        let problem = match paths.len() {
            1 => return Ok(paths.remove(0)),
            0 => format!("no session matches `{reference}`"),
            count => format!("{count} sessions match `{reference}`"),
        };
        Err(Error::new(ErrorCode::NotFound, format!("{problem}; `rpi sessions --all` lists them")))
    }

    /// This folder's sessions, or `all`, newest first. With `search`, only those whose text holds it.
    pub fn list(&self, all: bool, search: Option<&str>) -> Vec<SessionInfo> {
        let candidates = self.candidates(all);
        let describe = |candidate: &Candidate| {
            let info = self.describe(candidate, all)?;
            search.is_none_or(|text| listing::mentions(&candidate.path, text)).then_some(info)
        };
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
        std::thread::scope(|scope| {
            let shares = candidates.chunks(candidates.len().div_ceil(threads).max(100));
            let workers: Vec<_> =
                shares.map(|share| scope.spawn(|| share.iter().filter_map(describe).collect())).collect();
            workers.into_iter().flat_map(|worker| worker.join().unwrap_or_else(|_| Vec::new())).collect()
        })
    }

    /// The folder to work in for a session. One kept inside a project goes wherever the project has moved.
    pub fn folder_of(&self, log: &Log) -> PathBuf {
        let in_project = log.location().is_some_and(|path| self.is_in_project(Path::new(&path)));
        log.header().folder().filter(|_| !in_project).unwrap_or_else(|| self.cwd.clone())
    }

    fn start(&self, header: Header, claim: Option<Claim>) -> Log {
        let Some(folder) = self.own_folder() else { return Log::create(header, MemoryStorage::default()) };
        let created = jiff::Timestamp::from_millisecond(header.created_at as i64).unwrap_or_default();
        let name = format!("{}_{}.jsonl", format!("{created:.3}").replace([':', '.'], "-"), header.id);
        Log::create(header, JsonlStorage::claimed(folder.join(name), claim))
    }

    fn own_folder(&self) -> Option<PathBuf> {
        let cwd = self.cwd.to_string_lossy();
        let slug = cwd.strip_prefix(['/', '\\']).unwrap_or(&cwd).replace(['/', '\\', ':'], "-");
        // A file name has at most 255 bytes. Folders that come to share one are told apart by their headers.
        let start = slug.ceil_char_boundary(slug.len().saturating_sub(240));
        Some(self.root.as_ref()?.join(format!("--{}--", &slug[start..])))
    }

    /// Newest first.
    fn candidates(&self, all: bool) -> Vec<Candidate> {
        let searched = self.root.iter().filter(|_| all || self.root_is_custom).chain(&self.project_root);
        let mut folders: Vec<_> = searched.flat_map(|root| listing::folders(root)).chain(self.own_folder()).collect();
        folders.sort();
        folders.dedup();
        let mut candidates: Vec<_> = folders.iter().flat_map(|folder| listing::candidates(folder)).collect();
        candidates.sort_by(|one, other| (other.modified, &other.path).cmp(&(one.modified, &one.path)));
        candidates
    }

    /// `None` for an empty session, and without `all` for another folder's.
    fn describe(&self, candidate: &Candidate, all: bool) -> Option<SessionInfo> {
        listing::describe(candidate).filter(|info| {
            let cwd = Path::new(&info.cwd);
            all || cwd == self.cwd || self.is_in_project(&candidate.path) || !cwd.is_dir()
        })
    }

    fn is_in_project(&self, path: &Path) -> bool {
        self.project_root.as_ref().is_some_and(|root| path.starts_with(root))
    }
}

fn is_valid_id(id: &str) -> bool {
    let plain = |letter: char| letter.is_ascii_alphanumeric();
    let allowed = id.chars().all(|letter| plain(letter) || "._-".contains(letter));
    allowed && id.len() <= 64 && id.starts_with(plain) && id.ends_with(plain)
}

fn cannot_open(path: &Path, error: &std::io::Error) -> Error {
    let code = if error.kind() == ErrorKind::NotFound { ErrorCode::NotFound } else { ErrorCode::Storage };
    Error::new(code, format!("cannot open {}: {error}", path.display()))
}
