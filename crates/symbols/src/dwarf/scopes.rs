//! The namespaces and classes around a C++ function, for when it has no mangled name to tell them.
//! GCC gives none to a function that cannot be seen outside its file.

use gimli::UnitOffset;
use rustc_hash::FxHashMap;

use super::UnitRef;
use crate::ranges::RangeMap;

/// Deeper scopes are left out of a name.
const MAX_DEPTH: usize = 64;

/// The scopes of the units that have been asked about, by the unit's address in memory.
#[derive(Default)]
pub struct Scopes(FxHashMap<usize, RangeMap<UnitOffset>>);

impl Scopes {
    /// The scope of the entry at `offset`.
    pub fn parent(&mut self, unit: UnitRef<'_, '_>, offset: UnitOffset) -> Option<UnitOffset> {
        let parents = self.0.entry(std::ptr::from_ref(unit.unit).addr());
        let parents = parents.or_insert_with(|| read_parents(unit).unwrap_or_default());
        Some(parents.get(offset.0 as u64)?.1)
    }

    /// Such as `geo::Shape::`, for the entry at `offset`. Empty in other languages.
    pub fn prefix(&mut self, unit: UnitRef<'_, '_>, offset: UnitOffset) -> String {
        let first = self.parent(unit, offset);
        let scopes = std::iter::successors(first, |&it| self.parent(unit, it)).take(MAX_DEPTH);
        let names = scopes.filter_map(|scope| {
            let scope = unit.entry(scope).ok()?;
            match scope.attr_value(gimli::DW_AT_name).and_then(|it| unit.attr_string(it).ok()) {
                Some(name) => Some(name.to_string_lossy() + "::"),
                None => (scope.tag() == gimli::DW_TAG_namespace)
                    .then(|| "(anonymous namespace)::".into()),
            }
        });
        names.collect::<Vec<_>>().into_iter().rev().collect()
    }
}

/// The parent of the entry at each offset, unless that is the root. `None` in other languages.
fn read_parents(unit: UnitRef<'_, '_>) -> Option<RangeMap<UnitOffset>> {
    // The units that `dwz` makes state no language.
    let language = unit.entry(unit.header.root_offset()).ok()?.attr_value(gimli::DW_AT_language);
    if matches!(language, Some(gimli::AttributeValue::Language(language)) if !is_cpp(language)) {
        return None;
    }
    let (mut entries, mut open) = (unit.unit.entries_raw(None).ok()?, Vec::new());
    let mut parents = Vec::new();
    while !entries.is_empty() {
        let offset = entries.next_offset();
        match super::read_abbreviation(&mut entries).ok()? {
            Some(abbreviation) => {
                entries.skip_attributes(abbreviation.attributes()).ok()?;
                open.extend(abbreviation.has_children().then_some(offset));
            }
            None => {
                let closed = open.pop().filter(|_| !open.is_empty());
                parents.extend(closed.map(|parent| (parent.0 as u64 + 1..offset.0 as u64, parent)));
            }
        }
    }
    Some(RangeMap::new(parents))
}

fn is_cpp(language: gimli::DwLang) -> bool {
    use gimli::{
        DW_LANG_C_plus_plus, DW_LANG_C_plus_plus_03, DW_LANG_C_plus_plus_11, DW_LANG_C_plus_plus_14,
    };
    [DW_LANG_C_plus_plus, DW_LANG_C_plus_plus_03, DW_LANG_C_plus_plus_11, DW_LANG_C_plus_plus_14]
        .contains(&language)
}
