//! Logs in an SQLite database, which may hold many.

use std::io;
use std::path::Path;

use rusqlite::{Connection, params};

use super::Storage;

const SCHEMA: &str = "PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS rpi_lines (
        session TEXT NOT NULL, position INTEGER NOT NULL, line TEXT NOT NULL, PRIMARY KEY (session, position)
    );";

/// One session's lines in the table `rpi_lines`. Each append is a transaction, durable when it returns. Of two
/// writers to one session, the one that falls behind gets an error.
pub struct SqliteStorage {
    connection: Connection,
    session: String,
    /// The position of the next line.
    next: i64,
}

impl SqliteStorage {
    /// Opens or makes the database. `session` is any name of the caller's for one log in it.
    pub fn open(path: impl AsRef<Path>, session: impl Into<String>) -> io::Result<Self> {
        // Made here so that it is private; SQLite gives its other files the same mode.
        if !path.as_ref().exists() {
            crate::files::private_file().write(true).create(true).open(&path)?;
        }
        let (connection, session) = (Connection::open(path).map_err(io::Error::other)?, session.into());
        connection.execute_batch(SCHEMA).map_err(io::Error::other)?;
        let next =
            connection.query_row("SELECT count(*) FROM rpi_lines WHERE session = ?1", [&session], |row| row.get(0));
        Ok(Self { next: next.map_err(io::Error::other)?, connection, session })
    }
}

impl Storage for SqliteStorage {
    fn read(&mut self, line: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let mut read = || {
            let mut query =
                self.connection.prepare("SELECT line FROM rpi_lines WHERE session = ?1 ORDER BY position")?;
            let mut rows = query.query([&self.session])?;
            while let Some(row) = rows.next()? {
                line(row.get_ref(0)?.as_bytes()?);
            }
            Ok::<_, rusqlite::Error>(())
        };
        read().map_err(io::Error::other)
    }

    fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        let (text, mut next) = (str::from_utf8(lines).map_err(io::Error::other)?, self.next);
        let mut write = || {
            let transaction = self.connection.transaction()?;
            for line in text.lines() {
                transaction.prepare_cached("INSERT INTO rpi_lines VALUES (?1, ?2, ?3)")?.execute(params![
                    self.session,
                    next,
                    line
                ])?;
                next += 1;
            }
            transaction.commit()
        };
        write().map(|()| self.next = next).map_err(io::Error::other)
    }

    fn keeps_lane_moves(&self) -> bool {
        true
    }
}
