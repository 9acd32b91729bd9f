//! Reading a file that somebody else made, which may be huge, endless or a pipe.

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use std::fs::File;
use std::io::{Error, ErrorKind, Read, Result};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

/// How long a named pipe is given to find a writer.
const PATIENCE_MS: u16 = 1000;

/// All of the file, unless it holds over `most_mib` MiB.
pub fn read(path: &Path, most_mib: u64) -> Result<Vec<u8>> {
    let (file, most, mut bytes) = (open(path)?, most_mib << 20, Vec::new());
    let found = file.metadata()?;
    if found.len() > most || file.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        let why = format!("it is over the limit of {most_mib} MiB");
        return Err(Error::new(ErrorKind::FileTooLarge, why));
    }
    if bytes.is_empty() && found.file_type().is_fifo() {
        return Err(Error::new(ErrorKind::UnexpectedEof, "it is a pipe, and nothing came down it"));
    }
    Ok(bytes)
}

/// Like [`File::open`], but a pipe that has no writer reads as empty, and does not block for ever.
pub fn open(path: &Path) -> Result<File> {
    let file = File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)?;
    // Anything but a pipe or a terminal is ready at once. A signal only cuts the wait short.
    poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLIN)], PATIENCE_MS).ok();
    fcntl(&file, FcntlArg::F_SETFL(OFlag::empty()))?;
    Ok(file)
}
