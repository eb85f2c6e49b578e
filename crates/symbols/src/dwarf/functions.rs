//! The name and the declaration of a function, which DWARF spreads over a chain of entries.

use gimli::{AttributeValue, UnitOffset};
use wperf_profile::symbols::{Function, SourceLine};

use super::files::Files;
use super::{Dwarf, Slice, UnitRef, Units, scopes, shorten};

/// Real chains have three links: a concrete entry, an abstract one, and a declaration.
const MAX_LINKS: usize = 16;

/// An entry of a unit.
#[derive(Clone, Copy)]
pub struct Entry<'u> {
    pub unit: UnitRef<'u, 'u>,
    /// The unit whose line table numbers its files: for a split unit, the skeleton.
    pub files: UnitRef<'u, 'u>,
    pub home: Home,
    pub offset: UnitOffset,
}

/// The file that a unit is in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Home {
    Main,
    Supplement,
    Split,
}

/// What the entries say. The first to state something is believed.
#[derive(Default)]
struct Facts<'u> {
    linkage_name: Option<Slice<'u>>,
    name: Option<(Slice<'u>, Entry<'u>)>,
    file: Option<(UnitRef<'u, 'u>, u64)>,
    line: Option<u64>,
}

impl<'u> Entry<'u> {
    /// What tells this entry from any other of the module.
    pub fn key(&self) -> (Home, usize) {
        (self.home, self.unit.header.offset().0.wrapping_add(self.offset.0))
    }

    /// The entry that `reference`, an attribute of this one, points to.
    pub fn follow(
        self,
        dwarf: &'u Dwarf<'_>,
        reference: AttributeValue<Slice<'_>>,
    ) -> Option<Self> {
        let (home, offset) = match reference {
            AttributeValue::UnitRef(offset) => return Some(Self { offset, ..self }),
            AttributeValue::DebugInfoRef(offset) => (self.home, offset),
            AttributeValue::DebugInfoRefSup(offset) => (Home::Supplement, offset),
            _ => return None,
        };
        let units: &Units<'_> = match home {
            Home::Main => &dwarf.main,
            Home::Supplement => dwarf.supplement.as_ref()?,
            Home::Split => {
                return Some(Self { offset: offset.to_unit_offset(&self.unit.header)?, ..self });
            }
        };
        let unit = shorten(units.unit(units.index_of(offset)?).ok()?);
        Some(Self { unit, files: unit, home, offset: offset.to_unit_offset(&unit.header)? })
    }

    /// The function that this entry describes.
    pub fn function(self, dwarf: &'u Dwarf<'_>, files: &mut Files<'_>) -> Function {
        let mut facts = Facts::default();
        let mut next = Some(self);
        for _ in 0..MAX_LINKS {
            let Some(entry) = next else { break };
            next = entry.add_to(&mut facts).and_then(|link| entry.follow(dwarf, link));
        }
        let qualified = |(name, entry): (Slice<'_>, Entry<'_>)| {
            scopes::prefix(entry.unit, entry.offset).unwrap_or_default() + &name.to_string_lossy()
        };
        let mangled = facts.linkage_name.map(|name| name.to_string_lossy().into_owned());
        let name = mangled.or_else(|| facts.name.map(qualified));
        let declared: Option<SourceLine> = facts
            .file
            .zip(facts.line)
            .and_then(|((unit, file), line)| files.line(unit, file, line));
        Function { declared, ..crate::demangle(&name.unwrap_or_default()) }
    }

    /// Returns the link to the next entry.
    fn add_to(&self, facts: &mut Facts<'u>) -> Option<AttributeValue<Slice<'u>>> {
        let mut link = None;
        for attribute in self.unit.entry(self.offset).ok()?.attrs() {
            let text = || self.unit.attr_string(attribute.value()).ok();
            match attribute.name() {
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                    facts.linkage_name = facts.linkage_name.or_else(text);
                }
                gimli::DW_AT_name => facts.name = facts.name.or_else(|| Some((text()?, *self))),
                gimli::DW_AT_decl_file => {
                    facts.file = facts.file.or(attribute.udata_value().map(|it| (self.files, it)));
                }
                gimli::DW_AT_decl_line => facts.line = facts.line.or(attribute.udata_value()),
                gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => {
                    link = Some(attribute.value());
                }
                _ => {}
            }
        }
        link
    }
}
