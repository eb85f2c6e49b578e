//! ELF and PE files: their identity, and how their offsets and addresses relate.

mod contents;
mod identity;
mod layout;
mod mini_debug_info;
pub mod runtime_functions;
mod segments;

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub use contents::{Contents, open_regular};
pub use identity::{build_id_spellings, identify, same_build};
pub use layout::linked_segments;
pub use mini_debug_info::mini_debug_info;
use object::{Architecture, BinaryFormat, Object, ObjectSection, SectionFlags, SectionKind};
pub use segments::Segments;
use wperf_profile::symbols::Section;
use wperf_profile::{Arch, Identity, IndexSort, ModuleOffset, StatedAddress};

use crate::ranges::{Extent, extent};
use crate::time::nanoseconds;

/// The most that `len` compressed bytes may claim to hold. Real sections shrink by less than 20.
fn max_decompressed(len: usize) -> u64 {
    (16 << 20) + 64 * len as u64
}

/// Why a file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot be read ({0})")]
    Io(#[from] io::Error),
    #[error("is not a valid ELF or PE file ({0})")]
    Format(#[from] object::Error),
}

/// An ELF or PE file that is open.
pub struct Binary {
    pub path: PathBuf,
    pub identity: Identity,
    pub arch: Arch,
    /// A PE file's preferred address.
    pub image_base: Option<u64>,
    /// When the file was written, in nanoseconds since 1970.
    pub modified: Option<u64>,
    pub segments: Segments,
    contents: Contents,
    /// Whether `segments` are those of the binary that this debug file stands in for.
    is_stand_in: bool,
}

impl Binary {
    /// Opens the file at `path`.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::from_file(path, &open_regular(path)?)
    }

    /// Reads `file`, which was opened at `path`.
    pub fn from_file(path: &Path, file: &File) -> Result<Self, Error> {
        let mut binary = Self::parse(path, Contents::map(file)?)?;
        binary.modified = nanoseconds(file.metadata()?.modified());
        if binary.identity == Identity::Unknown {
            binary.identity = identity::file_identity(file)?;
        }
        Ok(binary)
    }

    /// Reads a file's image in memory.
    pub fn from_image(name: &str, image: Vec<u8>) -> Result<Self, Error> {
        Self::parse(Path::new(name), Contents::Copied(image))
    }

    fn parse(path: &Path, contents: Contents) -> Result<Self, Error> {
        let object = object::File::parse(&*contents)?;
        Ok(Self {
            path: path.to_owned(),
            identity: identity::stated_identity(&object).unwrap_or_default(),
            arch: arch(object.architecture()),
            image_base: (object.format() == BinaryFormat::Pe)
                .then(|| object.relative_address_base()),
            modified: None,
            segments: Segments::of(&object),
            contents,
            is_stand_in: false,
        })
    }

    /// Lets a debug file stand in for its binary, which had these `segments`.
    pub fn standing_in(self, segments: Segments) -> Self {
        Self { segments, is_stand_in: true, ..self }
    }

    /// The file's headers and tables.
    pub fn object(&self) -> object::File<'_> {
        object::File::parse(&*self.contents).expect("it parsed when it was opened")
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.contents
    }

    /// The address that the linker gave to `offset`.
    pub fn stated(&self, offset: ModuleOffset) -> Option<u64> {
        match self.image_base {
            Some(base) => base.checked_add(offset.0),
            None => self.segments.stated(offset),
        }
    }

    /// The offset in the module of the stated `address`.
    pub fn offset(&self, address: u64) -> Option<ModuleOffset> {
        match self.image_base {
            Some(base) => address.checked_sub(base).map(ModuleOffset),
            None => self.segments.file_range(address).map(|range| ModuleOffset(range.start)),
        }
    }

    /// The file's bytes from `address` to the end of their segment.
    pub fn bytes_at(&self, address: u64) -> &[u8] {
        let range =
            self.segments.file_range(address).filter(|_| !self.is_stand_in).unwrap_or_default();
        self.contents.get(range.start as usize..range.end as usize).unwrap_or_default()
    }

    /// The sections that are loaded, or the segments of a file that lists none.
    pub fn sections(&self) -> Vec<Section> {
        let section = |name: &str, stated, size| {
            let offset = self.offset(stated).filter(|_| size > 0)?;
            Some(Section { name: name.to_owned(), offset, stated: StatedAddress(stated), size })
        };
        let object = self.object();
        let listed: Vec<_> = (object.sections())
            .filter(|it| it.address() != 0 && (self.is_stand_in || it.file_range().is_some()))
            .filter_map(|it| section(it.name().ok()?, it.address(), it.size()))
            .collect();
        if !listed.is_empty() {
            return listed;
        }
        self.segments
            .ranges()
            .filter_map(|it| section("LOAD", it.start, it.end - it.start))
            .collect()
    }

    /// Where the instructions are, sorted.
    pub fn code_ranges(&self) -> Vec<Extent> {
        let object = self.object();
        // In a debug file, only their flags tell the sections of code from empty ones.
        let code = object.sections().filter(|section| match section.flags() {
            SectionFlags::Elf { sh_flags, .. } => sh_flags.contains(object::elf::SHF_EXECINSTR),
            _ => section.kind() == SectionKind::Text,
        });
        let mut code: Vec<_> = code.map(|it| extent(it.address(), it.size())).collect();
        code.index_sort_by_key(|range| (range.start, range.end));
        code
    }

    /// Whether this is a separate debug file, which has the binary's identity but not its code.
    pub fn is_debug_only(&self) -> bool {
        let object = self.object();
        object.section_by_name(".text").is_some_and(|text| text.data().is_ok_and(<[u8]>::is_empty))
    }

    /// Whether it has DWARF.
    pub fn has_dwarf(&self) -> bool {
        let object = self.object();
        object.section_by_name(".debug_info").is_some_and(|info| info.file_range().is_some())
    }

    /// Whether it names more than its exported functions.
    pub fn has_symbol_table(&self) -> bool {
        self.object().symbols().next().is_some()
    }

    /// The contents of a section, decompressed. A missing section is empty.
    pub fn section_data(&self, name: &str) -> Result<Cow<'_, [u8]>, String> {
        let object = self.object();
        let Some(section) = object.section_by_name(name) else { return Ok(Cow::default()) };
        let stored = section.compressed_data().map_err(|error| format!("{name}: {error}"))?;
        if stored.uncompressed_size > max_decompressed(stored.data.len()) {
            return Err(format!("{name} claims an impossible size"));
        }
        stored.decompress().map_err(|error| format!("{name}: {error}"))
    }
}

fn arch(architecture: Architecture) -> Arch {
    match architecture {
        Architecture::Aarch64 => Arch::Aarch64,
        Architecture::X86_64 => Arch::X86_64,
        Architecture::Arm => Arch::Arm,
        Architecture::I386 => Arch::X86,
        _ => Arch::Unknown,
    }
}
