//! Which names DWARF defines as functions. An alias has a symbol and no definition, whereas a
//! function that the linker folded into another keeps its own, in any unit.

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use wperf_profile::text;

use super::{Dwarf, UnitRef};

type NameSet<'n> = FxHashSet<&'n [u8]>;

impl Dwarf<'_> {
    /// Those of `names` that are defined. This reads every unit.
    pub fn defined<'n>(&self, names: &NameSet<'n>) -> NameSet<'n> {
        let found = self.main.with_code().filter_map(|index| {
            let unit = self.main.unit(index).ok()?;
            match unit.dwo_id {
                None => defined_in(unit, names).ok(),
                Some(_) => self.split.with_unit(unit, |split| defined_in(split, names)).ok()?.ok(),
            }
        });
        found.flatten_iter().collect()
    }

    /// The names of the files that were compiled, without their folders.
    pub fn sources(&self) -> FxHashSet<String> {
        fn name(unit: UnitRef<'_, '_>) -> Option<String> {
            Some(text::file_name(&unit.name?.to_string_lossy()).to_owned())
        }
        let names = self.main.with_code().filter_map(|index| {
            let unit = self.main.unit(index).ok()?;
            name(unit).or_else(|| self.split.with_unit(unit, name).ok()?)
        });
        names.collect()
    }
}

fn defined_in<'n>(unit: UnitRef<'_, '_>, names: &NameSet<'n>) -> gimli::Result<Vec<&'n [u8]>> {
    let (mut entries, mut found) = (unit.unit.entries_raw(None)?, Vec::new());
    while !entries.is_empty() {
        let Some(abbreviation) = super::read_abbreviation(&mut entries)? else { continue };
        let attributes = abbreviation.attributes();
        let is_definition = abbreviation.tag() == gimli::DW_TAG_subprogram
            && !attributes.iter().any(|it| it.name() == gimli::DW_AT_declaration);
        if !is_definition {
            entries.skip_attributes(attributes)?;
            continue;
        }
        for &specification in attributes {
            let attribute = entries.read_attribute(specification)?;
            if matches!(attribute.name(), gimli::DW_AT_name | gimli::DW_AT_linkage_name) {
                found.extend(names.get(unit.attr_string(attribute.value())?.slice()).copied());
            }
        }
    }
    Ok(found)
}
