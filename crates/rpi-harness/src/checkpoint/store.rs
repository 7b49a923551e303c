//! One project's store: objects named by their hash, and a few small records that name objects.
//!
//! Nothing is kept in memory between uses, and a lock is held for each, so any number of processes can share a store.
//! An object reaches the disk before the index names it, and is in the index before any record names it.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashMapExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files::{create_private_folder, private_file};

/// The BLAKE3 hash of an object.
pub type Hash = [u8; 32];

/// The index starts with the number of its pack. Each row is then a hash, an offset and a length, little-endian.
const HEADER_BYTES: usize = 8;
const ROW_BYTES: usize = 48;
/// Syncing this often keeps each wait short, and keeps the work of a scan that is cut off.
const COMMIT_BYTES: u64 = 16 << 20;

pub struct Store {
    dir: PathBuf,
    pack: Pack,
    _lock: File,
}

impl Store {
    /// Creates the store if need be, and waits until nobody else uses it.
    pub fn open(dir: &Path) -> io::Result<Self> {
        create_private_folder(dir)?;
        let lock = lock_file(dir)?;
        lock.lock()?;
        // Tells the sweep of unused stores that this one is in use.
        lock.set_modified(std::time::SystemTime::now())?;
        Ok(Self { pack: Pack::open(dir, "index", 0)?, dir: dir.to_owned(), _lock: lock })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn pack_bytes(&self) -> u64 {
        self.pack.end
    }

    pub fn length_of(&self, hash: &Hash) -> Option<u64> {
        self.pack.places.get(hash).map(|(_, length)| *length)
    }

    pub fn put(&mut self, bytes: &[u8]) -> io::Result<Hash> {
        self.put_as(hash(bytes), bytes)
    }

    pub fn put_as(&mut self, hash: Hash, bytes: &[u8]) -> io::Result<Hash> {
        self.pack.put(hash, bytes).map(|()| hash)
    }

    /// The content is checked, so a damaged store can never damage a file.
    pub fn get(&mut self, wanted: &Hash) -> io::Result<Vec<u8>> {
        let bytes = self.pack.get(wanted)?;
        if hash(&bytes) != *wanted {
            return Err(io::Error::new(ErrorKind::InvalidData, "its copy in the checkpoint store is damaged"));
        }
        Ok(bytes)
    }

    pub fn put_value(&mut self, value: &impl Serialize) -> io::Result<Hash> {
        self.put(&encode(value))
    }

    pub fn get_value<T: DeserializeOwned>(&mut self, hash: &Hash) -> io::Result<T> {
        postcard::from_bytes(&self.get(hash)?).map_err(io::Error::other)
    }

    /// A record that is missing or unreadable counts as none.
    pub fn record<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        postcard::from_bytes(&fs::read(self.dir.join(name)).ok()?).ok()
    }

    /// Replaces a record in one step, once the objects that it may name are safe.
    pub fn set_record(&mut self, name: &str, value: &impl Serialize) -> io::Result<()> {
        self.pack.commit()?;
        let temp = self.dir.join("record.new");
        private_file().create(true).write(true).truncate(true).open(&temp)?.write_all(&encode(value))?;
        fs::rename(temp, self.dir.join(name))
    }

    /// Makes the committed objects outlast a power cut, as they must before they are the only copies.
    pub fn sync(&self) -> io::Result<()> {
        self.pack.index.sync_data()
    }

    /// Where a hard link to one of git's object files is kept.
    pub fn link_path(&self, name: &Hash) -> PathBuf {
        self.links_dir().join(hex(name))
    }

    pub fn links_dir(&self) -> PathBuf {
        self.dir.join("git-objects")
    }

    /// Drops every other object, by copying these to a new pack. A crash leaves the old pack in force.
    pub fn retain<'a>(&mut self, live: impl Iterator<Item = &'a Hash>) -> io::Result<()> {
        let mut live: Vec<_> = live.filter_map(|hash| Some((self.pack.places.get(hash)?.0, hash))).collect();
        live.sort_unstable();
        File::create(self.dir.join("index.new"))?;
        let mut new = Pack::open(&self.dir, "index.new", self.pack.number ^ 1)?;
        for (_, hash) in live {
            // A damaged object is dropped, so that a good copy can take its place.
            match self.get(hash) {
                Err(error) if error.kind() == ErrorKind::InvalidData => {}
                bytes => new.put(*hash, &bytes?)?,
            }
        }
        new.commit()?;
        new.index.sync_data()?;
        fs::rename(self.dir.join("index.new"), self.dir.join("index"))?;
        let old = std::mem::replace(&mut self.pack, new).number;
        fs::remove_file(self.dir.join(format!("pack-{old}")))
    }
}

/// Objects, one after the other, and their index.
struct Pack {
    number: u64,
    writer: BufWriter<File>,
    reader: File,
    index: File,
    places: HashMap<Hash, (u64, u64)>,
    end: u64,
    /// The rows that the index lacks, and where the first of their objects starts.
    uncommitted: Vec<u8>,
    committed_end: u64,
}

impl Pack {
    /// `number` is for a new one. Whatever a crash left past the last good row is cut off.
    fn open(dir: &Path, index_name: &str, number: u64) -> io::Result<Self> {
        let appendable = |name: &str| private_file().create(true).read(true).write(true).open(dir.join(name));
        let word = |bytes: &[u8]| u64::from_le_bytes(bytes[..8].try_into().expect("eight bytes"));
        let (mut index, mut bytes) = (appendable(index_name)?, Vec::new());
        if index.read_to_end(&mut bytes)? < HEADER_BYTES {
            bytes = number.to_le_bytes().into();
            index.rewind()?;
            index.write_all(&bytes)?;
        }
        let number = word(&bytes);
        let name = format!("pack-{number}");
        let mut pack = appendable(&name)?;
        let pack_length = pack.metadata()?.len();

        let (mut places, mut end, mut index_end) = (HashMap::with_capacity(bytes.len() / ROW_BYTES), 0, HEADER_BYTES);
        for row in bytes[HEADER_BYTES..].as_chunks::<ROW_BYTES>().0 {
            let (offset, length) = (word(&row[32..]), word(&row[40..]));
            if offset != end || length > pack_length - end {
                break;
            }
            places.insert(row[..32].try_into().expect("32 bytes"), (offset, length));
            (end, index_end) = (end + length, index_end + ROW_BYTES);
        }
        for (file, length, good) in [(&mut index, bytes.len() as u64, index_end as u64), (&mut pack, pack_length, end)]
        {
            if length != good {
                file.set_len(good)?;
            }
            file.seek(SeekFrom::Start(good))?;
        }
        let (writer, reader) = (BufWriter::with_capacity(256 << 10, pack), File::open(dir.join(name))?);
        Ok(Self { number, writer, reader, index, places, end, uncommitted: Vec::new(), committed_end: end })
    }

    fn put(&mut self, hash: Hash, bytes: &[u8]) -> io::Result<()> {
        if self.places.contains_key(&hash) {
            return Ok(());
        }
        self.writer.write_all(bytes)?;
        let (offset, length) = (self.end, bytes.len() as u64);
        self.places.insert(hash, (offset, length));
        self.uncommitted.extend(hash.into_iter().chain(offset.to_le_bytes()).chain(length.to_le_bytes()));
        self.end += length;
        if self.end - self.committed_end > COMMIT_BYTES { self.commit() } else { Ok(()) }
    }

    fn get(&mut self, hash: &Hash) -> io::Result<Vec<u8>> {
        let missing = || io::Error::new(ErrorKind::NotFound, "it is no longer in this project's checkpoint store");
        let (offset, length) = *self.places.get(hash).ok_or_else(missing)?;
        if offset + length > self.committed_end {
            self.writer.flush()?;
        }
        let mut bytes = vec![0; length as usize];
        self.reader.seek(SeekFrom::Start(offset))?;
        self.reader.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn commit(&mut self) -> io::Result<()> {
        if !self.uncommitted.is_empty() {
            self.writer.flush()?;
            self.writer.get_ref().sync_data()?;
            self.index.write_all(&std::mem::take(&mut self.uncommitted))?;
            self.committed_end = self.end;
        }
        Ok(())
    }
}

pub fn lock_file(dir: &Path) -> io::Result<File> {
    private_file().create(true).write(true).open(dir.join("lock"))
}

pub fn hash(bytes: &[u8]) -> Hash {
    blake3::hash(bytes).into()
}

pub fn hex(hash: &Hash) -> String {
    blake3::Hash::from(*hash).to_string()
}

pub fn parse_hex(text: &str) -> Option<Hash> {
    blake3::Hash::from_hex(text).ok().map(Into::into)
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).expect("plain data can be encoded")
}
