//! The namespaces and classes around a C++ function, for when it has no mangled name to tell them.
//! GCC gives none to a function that cannot be seen outside its file.

use gimli::UnitOffset;

use super::UnitRef;

/// Such as `geo::Shape::`, for the entry at `offset`. `None` in other languages.
pub fn prefix(unit: UnitRef<'_, '_>, offset: UnitOffset) -> Option<String> {
    let mut parent = unit.header.root_offset();
    // The units that `dwz` makes state no language.
    let language = unit.entry(parent).ok()?.attr_value(gimli::DW_AT_language);
    if matches!(language, Some(gimli::AttributeValue::Language(language)) if !is_cpp(language)) {
        return None;
    }
    let mut prefix = String::new();
    loop {
        parent = child_holding(unit, parent, offset)?;
        if parent == offset {
            return Some(prefix);
        }
        let scope = unit.entry(parent).ok()?;
        let name = scope.attr_value(gimli::DW_AT_name).and_then(|it| unit.attr_string(it).ok());
        match (name, scope.tag()) {
            (Some(name), _) => prefix += &name.to_string_lossy(),
            (None, gimli::DW_TAG_namespace) => prefix += "(anonymous namespace)",
            (None, _) => continue,
        }
        prefix += "::";
    }
}

fn is_cpp(language: gimli::DwLang) -> bool {
    use gimli::{
        DW_LANG_C_plus_plus, DW_LANG_C_plus_plus_03, DW_LANG_C_plus_plus_11, DW_LANG_C_plus_plus_14,
    };
    [DW_LANG_C_plus_plus, DW_LANG_C_plus_plus_03, DW_LANG_C_plus_plus_11, DW_LANG_C_plus_plus_14]
        .contains(&language)
}

/// The child of `parent` that is the entry at `offset`, or has it inside.
fn child_holding(
    unit: UnitRef<'_, '_>,
    parent: UnitOffset,
    offset: UnitOffset,
) -> Option<UnitOffset> {
    let mut tree = unit.entries_tree(Some(parent)).ok()?;
    let (mut children, mut holder) = (tree.root().ok()?.children(), None);
    while let Some(child) = children.next().ok()?.filter(|it| it.entry().offset() <= offset) {
        holder = Some(child.entry().offset());
    }
    holder
}
