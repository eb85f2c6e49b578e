//! Replaces the enum values that a later release added, so that the rest of a chunk is still read.
//!
//! Each stand-in is the known value that makes a reader assume the least.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::chunk::Kind;
use crate::counts::{CounterKind, Reading, Scope, Series};
use crate::symbols::{Code, Detail, SourceHash};
use crate::{Ending, EventKind, Identity, ModuleKind, Rate, WeightUnit};

/// Rewrites the JSON of a chunk of `kind`.
pub fn replace_unknown(kind: Kind, json: &mut Value) {
    match kind {
        Kind::RUN_INFO => {
            for path in ["run/outcome/ending", "other_runs/*/outcome/ending"] {
                replace::<Option<Ending>>(json, path, |_| json!(Ending::Gone));
            }
        }
        Kind::EVENTS => {
            replace::<EventKind>(json, "*/kind", |_| json!(EventKind::Overflow));
            replace::<Rate>(json, "*/rate", |_| json!(Rate::Unknown));
            replace::<WeightUnit>(json, "*/unit", |_| json!(WeightUnit::Events));
        }
        Kind::MODULES => visit(json, "*", &mut replace_in_module),
        Kind::COUNTS => {
            // A timeline shows each round by itself.
            replace::<Series>(json, "series", |_| json!(Series::Timeline(Default::default())));
            // No formula uses an uncore event.
            replace::<CounterKind>(json, "events/*/source", |_| json!(CounterKind::Uncore));
        }
        Kind::ROUNDS => {
            // A device's counts are not added to those of the cores.
            replace::<Scope>(json, "*/blocks/*/scope", |it| json!(Scope::Device(it.to_string())));
            replace::<Reading>(json, "*/blocks/*/counts/*/reading", |_| {
                json!(Reading::NotSupported)
            });
        }
        Kind::SYMBOLS | Kind::CODE => {
            replace::<Detail>(json, "detail", |_| json!(Detail::Code));
            replace::<Option<SourceHash>>(json, "files/*/hash", |_| json!(SourceHash::Outdated));
            replace::<Code>(json, "code/*/code", |_| json!(Code::Listing(Vec::new())));
        }
        _ => {}
    }
}

/// Such a module keeps the symbols that the recording has for it, and takes none from any file.
fn replace_in_module(module: &mut Value) {
    let checksum = crc32fast::hash(module.to_string().as_bytes());
    let is_new_kind = replace::<ModuleKind>(module, "kind", |_| json!(ModuleKind::Summary));
    let is_new_identity = replace::<Identity>(module, "identity", |_| json!(Identity::Unknown));
    if is_new_kind || is_new_identity {
        // No file has this identity, and modules that differ only in what was replaced stay apart.
        module["identity"] = json!(Identity::File { size: 0, modified: checksum.into() });
    }
}

/// Replaces each value at `path` that is no `T`, and says whether there was one.
fn replace<T: DeserializeOwned>(
    json: &mut Value,
    path: &str,
    stand_in: impl Fn(&Value) -> Value,
) -> bool {
    let mut found = false;
    visit(json, path, &mut |value| {
        if T::deserialize(&*value).is_err() {
            (*value, found) = (stand_in(value), true);
        }
    });
    found
}

/// `path` is keys between slashes, with `*` for every element of an array.
fn visit(json: &mut Value, path: &str, each: &mut dyn FnMut(&mut Value)) {
    match path.split_once('/').unwrap_or((path, "")) {
        ("", _) => each(json),
        ("*", rest) => {
            json.as_array_mut().into_iter().flatten().for_each(|it| visit(it, rest, each));
        }
        (key, rest) => json.get_mut(key).into_iter().for_each(|it| visit(it, rest, each)),
    }
}
