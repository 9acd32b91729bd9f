//! The file itself: its format version, its bound, and what becomes of it when it is damaged.

use nix::sys::statvfs::statvfs;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

pub const FILE_NAME: &str = "history.db";
/// SQLite refuses to grow the file past this. Tidying keeps it well below.
pub const MAX_BYTES: i64 = 165_000_000;
pub(super) const PAGE_BYTES: i64 = 4096;
/// Room for the inner pages and one period's rows. The kernel caches the rest.
const CACHE_KIB: i64 = 512;
const FORMAT: i64 = 1;
/// "trim" in ASCII.
const APPLICATION: i64 = 0x7472_696d;
/// The write-ahead log passes 4 MB only while a reader holds on to an old state of the file.
const MAX_LOG_BYTES: u64 = 12_000_000;
/// Left free: 8 MiB for the journal of 1,000 services, and what the largest write can take,
/// which is a cull of events that touches every page of them.
const RESERVE_BYTES: u64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no history yet; `trimtab run` records it")]
    Absent,
    #[error("the file has format {0} and this version knows {FORMAT}, so it is left untouched")]
    Newer(i64),
    #[error("the file is damaged ({0})")]
    Damaged(String),
    #[error("the disk is full or nearly so: {0} MiB are free, and 64 MiB are left for the journal")]
    DiskFull(u64),
    #[error("another program has kept a read of the file open for too long")]
    Held,
    #[error("{0}")]
    Sqlite(rusqlite::Error),
    #[error("{0}")]
    Io(io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType, Utf8Error};
        match (&error, error.sqlite_error_code()) {
            (FromSqlConversionFailure(..) | InvalidColumnType(..) | Utf8Error(..), _)
            | (_, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Sqlite(error),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

pub(super) fn open_to_read(path: &Path) -> Result<Connection> {
    if !path.try_exists()? || path.metadata()?.len() == 0 {
        return Err(Error::Absent);
    }
    let db = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    if is_blank(&db)? { Err(Error::Absent) } else { Ok(db) }
}

/// Nothing is written to a file until it has been found sound, and of a known format.
pub(super) fn open_to_write(path: &Path) -> Result<Connection> {
    // Closing a descriptor drops this process's locks, so a file that exists is left to SQLite.
    if !path.try_exists()? {
        fs::File::options().write(true).create_new(true).mode(0o600).open(path)?;
    }
    let db = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let blank = is_blank(&db)?;
    let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        return Err(Error::Damaged(verdict.lines().last().unwrap_or_default().into()));
    }
    // Temporary files would need a folder that the hardened unit may not have.
    db.execute_batch(&format!(
        "PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
         PRAGMA journal_size_limit = 4200000; PRAGMA temp_store = MEMORY; PRAGMA secure_delete = OFF;
         PRAGMA max_page_count = {}",
        MAX_BYTES / PAGE_BYTES
    ))?;
    if blank {
        db.execute_batch(&format!(
            "BEGIN; {} PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT}; COMMIT",
            include_str!("schema.sql")
        ))?;
    }
    Ok(db)
}

fn connect(path: &Path, access: OpenFlags) -> Result<Connection> {
    let db = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    // Otherwise merely closing would write to a damaged or newer file.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    db.busy_timeout(Duration::from_secs(1))?;
    db.execute_batch(&format!("PRAGMA cache_size = -{CACHE_KIB}"))?;
    Ok(db)
}

/// Fails unless it is blank or ours.
fn is_blank(db: &Connection) -> Result<bool> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    match db.query_row(query, [], |row| <(i64, i64, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(true),
        (APPLICATION, FORMAT, _) => Ok(false),
        (APPLICATION, format, _) if format > FORMAT => Err(Error::Newer(format)),
        _ => Err(Error::Damaged("it is not a history file".into())),
    }
}

/// Fails if writing a few megabytes at `path` could take the space that the journal needs.
pub fn check_disk(path: &Path) -> Result<()> {
    let disk = statvfs(path.parent().unwrap_or(path)).map_err(io::Error::from)?;
    let free = disk.blocks_available().saturating_mul(disk.fragment_size());
    if free < RESERVE_BYTES { Err(Error::DiskFull(free >> 20)) } else { Ok(()) }
}

/// Empties the write-ahead log if it has grown long, and fails if a reader prevents that.
pub(super) fn check_log(path: &Path, db: &Connection) -> Result<()> {
    let long = suffixed(path, "-wal").metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES);
    if long { checkpoint(db) } else { Ok(()) }
}

pub(super) fn checkpoint(db: &Connection) -> Result<()> {
    let held: bool = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
    if held { Err(Error::Held) } else { Ok(()) }
}

/// Moves a damaged file and its log to the first name that is not taken.
pub(super) fn set_aside(path: &Path) -> Result<PathBuf> {
    let name = |number: u32| suffixed(path, &format!(".damaged-{number}"));
    let free = |aside: &PathBuf| !aside.exists() && !suffixed(aside, "-wal").exists();
    let aside = (1..).map(name).find(free).unwrap_or_default();
    for suffix in ["", "-wal", "-shm"] {
        match fs::rename(suffixed(path, suffix), suffixed(&aside, suffix)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
    }
    Ok(aside)
}

fn suffixed(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
