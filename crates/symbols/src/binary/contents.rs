//! The bytes of a file, mapped rather than read.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::path::Path;

use memmap2::Mmap;

/// The bytes of a file or of an image in memory.
pub enum Contents {
    Mapped(Mmap),
    Copied(Vec<u8>),
}

impl Contents {
    /// Maps `file`. Hold the result briefly, since a file that shrinks faults its readers.
    pub fn map(file: &File) -> io::Result<Self> {
        // SAFETY: The map is read-only and every parser checks its bounds, so a writer can at worst
        // make the answer an error, or cut the file short. No system offers a way to prevent that,
        // and reading gigabytes of debug information to use a few pages is no alternative.
        unsafe { Mmap::map(file) }.map(Self::Mapped)
    }
}

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Copied(bytes) => bytes,
        }
    }
}

/// Opens an ordinary file. A recording may name anything, and opening a pipe would block.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() { File::open(path) } else { Err(io::ErrorKind::NotFound.into()) }
}
