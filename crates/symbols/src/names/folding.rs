//! Names for code that several functions share, because the linker or GCC folded identical ones.
//! Nothing in a sample says which of them ran, so the name has to say that.

use indexmap::IndexSet;
use object::Object;
use wperf_profile::symbols::Function;

use crate::binary::Binary;

/// A linker may fold thousands of trivial functions. No more than this are told apart.
pub const MAX_FOLDED: usize = 256;
/// A longer list may be one that was cut at that limit, less its aliases.
const MAX_COUNTED: usize = 100;
/// After the first of the other names, more are listed while they fit in this many bytes.
const MAX_LISTED: usize = 48;

/// The function that stands for all of `functions`, and takes the place of the first:
/// `a (shared with b, c and 2 more)`.
pub fn shared(functions: impl IntoIterator<Item = Function>) -> Option<Function> {
    let functions: Vec<_> = functions.into_iter().take(MAX_FOLDED).collect();
    let names: IndexSet<_> = functions.iter().map(|it| it.name.as_str()).collect();
    let signatures: IndexSet<_> =
        functions.iter().map(|it| it.signature.as_deref().unwrap_or(&it.name)).collect();
    let first = functions.first()?;
    Some(Function {
        name: label(&names),
        signature: first.signature.as_ref().map(|_| label(&signatures)),
        folded: names.iter().filter(|_| names.len() > 1).map(|&name| name.into()).collect(),
        ..first.clone()
    })
}

/// The same, if there are several. They are sorted, and a namesake of the one before is told from it
/// by its file.
pub fn shared_by_several(functions: &[Function]) -> Option<Function> {
    let [first, _, ..] = functions else { return None };
    let others = functions.iter().zip(&functions[1..]).map(|(before, it)| match &it.unit {
        Some(unit) if (&before.name, &before.signature) == (&it.name, &it.signature) => {
            Function { name: format!("{} in {unit}", it.name), ..it.clone() }
        }
        _ => it.clone(),
    });
    shared(std::iter::once(first.clone()).chain(others))
}

fn label(names: &IndexSet<&str>) -> String {
    let mut names = names.iter().copied();
    let first = names.next().unwrap_or_default();
    let Some(mut others) = names.next().map(String::from) else { return first.to_owned() };
    while let Some(name) = names.next() {
        others += &match others.len() + name.len() <= MAX_LISTED {
            true => format!(", {name}"),
            false => match 1 + names.by_ref().count() {
                count @ ..=MAX_COUNTED => format!(" and {count} more"),
                _ => format!(" and over {MAX_COUNTED} more"),
            },
        };
    }
    format!("{first} (shared with {others})")
}

/// Whether `file` was made by a linker that can fold functions, which GNU ld cannot.
pub fn linker_can_fold(file: &Binary) -> bool {
    let comment = file.section_data(".comment").unwrap_or_default();
    let mentions = |linker: &str| memchr::memmem::find(&comment, linker.as_bytes()).is_some();
    ["LLD", "mold"].into_iter().any(mentions) || is_linked_by_gold(file)
}

/// Whether `file` was made by gold.
pub fn is_linked_by_gold(file: &Binary) -> bool {
    file.object().section_by_name(".note.gnu.gold-version").is_some()
}

#[test]
fn a_long_list_is_counted() {
    let names = (0..30).map(|number| crate::demangle(&format!("function_number_{number}")));
    let function = shared(names).unwrap();
    let others = "function_number_1, function_number_2 and 27 more";
    assert_eq!(function.name, format!("function_number_0 (shared with {others})"));
    assert_eq!(function.folded.len(), 30);
    let names = (0..400).map(|number| crate::demangle(&format!("f{number}")));
    assert!(shared(names).unwrap().name.ends_with(" and over 100 more)"));
}
