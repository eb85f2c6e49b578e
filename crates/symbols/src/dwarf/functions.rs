//! The name and the declaration of a function, which DWARF spreads over a chain of entries.

use gimli::{AttributeValue, UnitOffset};
use wperf_profile::symbols::{Function, SourceLine};

use super::files::Files;
use super::scopes::Scopes;
use super::units::Units;
use super::{Dwarf, Slice, UnitRef, shorten};

/// Real chains have three links: a concrete entry, an abstract one, and a declaration.
const MAX_LINKS: usize = 16;

/// An entry of a unit.
#[derive(Clone, Copy)]
pub struct Entry<'u> {
    pub unit: UnitRef<'u, 'u>,
    /// The unit whose line table numbers its files: for a split unit, the skeleton.
    pub files: UnitRef<'u, 'u>,
    pub file: UnitFile,
    pub offset: UnitOffset,
}

/// The file that a unit is in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum UnitFile {
    Main,
    Supplement,
    Split,
}

/// What the entries say. The first to state something is believed.
#[derive(Default)]
struct Description<'u> {
    linkage_name: Option<Slice<'u>>,
    name: Option<(Slice<'u>, Entry<'u>)>,
    file: Option<(UnitRef<'u, 'u>, u64)>,
    line: Option<u64>,
}

impl<'u> Entry<'u> {
    /// What tells this entry from any other of the module.
    pub fn key(&self) -> (UnitFile, usize) {
        (self.file, self.unit.header.offset().0.wrapping_add(self.offset.0))
    }

    /// The entry that `reference`, an attribute of this one, points to.
    pub fn follow(
        self,
        dwarf: &'u Dwarf<'_>,
        reference: AttributeValue<Slice<'_>>,
    ) -> Option<Self> {
        let (file, offset) = match reference {
            AttributeValue::UnitRef(offset) => return Some(Self { offset, ..self }),
            AttributeValue::DebugInfoRef(offset) => (self.file, offset),
            AttributeValue::DebugInfoRefSup(offset) => (UnitFile::Supplement, offset),
            _ => return None,
        };
        let units: &Units<'_> = match file {
            UnitFile::Main => &dwarf.main,
            UnitFile::Supplement => dwarf.supplement.as_ref()?,
            UnitFile::Split => {
                return Some(Self { offset: offset.to_unit_offset(&self.unit.header)?, ..self });
            }
        };
        let unit = shorten(units.unit(units.index_of(offset)?).ok()?);
        Some(Self { unit, files: unit, file, offset: offset.to_unit_offset(&unit.header)? })
    }

    /// The function that this entry describes.
    pub fn function(
        self,
        dwarf: &'u Dwarf<'_>,
        files: &mut Files<'_>,
        scopes: &mut Scopes,
    ) -> Function {
        let mut description = Description::default();
        let mut next = Some(self);
        for _ in 0..MAX_LINKS {
            let Some(entry) = next else { break };
            next = entry.add_to(&mut description).and_then(|link| entry.follow(dwarf, link));
        }
        // GCC gives the line of a lambda only to its class.
        if let (None, Some((name, entry))) = (description.line, description.name)
            && name.starts_with(b"operator()")
            && let Some(offset) = scopes.parent(entry.unit, entry.offset)
        {
            let mut class = Description::default();
            Self { offset, ..entry }.add_to(&mut class);
            (description.file, description.line) = (class.file, class.line);
        }
        let qualified = |(name, entry): (Slice<'_>, Entry<'_>)| {
            scopes.prefix(entry.unit, entry.offset) + &name.to_string_lossy()
        };
        let mangled = description.linkage_name.map(|name| name.to_string_lossy().into_owned());
        let name = mangled.or_else(|| description.name.map(qualified));
        let declared: Option<SourceLine> = description
            .file
            .zip(description.line)
            .and_then(|((unit, file), line)| files.line(unit, file, line));
        Function { declared, ..crate::demangle(&name.unwrap_or_default()) }
    }

    /// Returns the link to the next entry.
    fn add_to(&self, description: &mut Description<'u>) -> Option<AttributeValue<Slice<'u>>> {
        let mut link = None;
        for attribute in self.unit.entry(self.offset).ok()?.attrs() {
            let text = || self.unit.attr_string(attribute.value()).ok();
            match attribute.name() {
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                    description.linkage_name = description.linkage_name.or_else(text);
                }
                gimli::DW_AT_name => {
                    description.name = description.name.or_else(|| Some((text()?, *self)))
                }
                gimli::DW_AT_decl_file => {
                    description.file =
                        description.file.or(attribute.udata_value().map(|it| (self.files, it)));
                }
                gimli::DW_AT_decl_line => {
                    description.line = description.line.or(attribute.udata_value())
                }
                gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => {
                    link = Some(attribute.value());
                }
                _ => {}
            }
        }
        link
    }
}
