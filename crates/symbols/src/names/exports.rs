//! The functions that a PE file exports, for when it has no PDB.

use object::{ExportTarget, NameOrOrdinal, Object};

use super::{Names, Symbol};
use crate::binary::Binary;
use crate::binary::runtime_functions::RuntimeFunctions;
use crate::disassemble;
use crate::ranges::Extent;

/// The exported functions. Exports have no size, and the nearest one is usually not the function
/// that an address is in, so each is bounded by the exception table or else by its own code.
pub struct Exports<'a> {
    binary: &'a Binary,
    functions: RuntimeFunctions<'a>,
    sorted: Vec<(u64, Vec<u8>)>,
}

impl<'a> Exports<'a> {
    /// The exports of a PE file.
    pub fn new(binary: &'a Binary) -> Self {
        let (object, code) = (binary.object(), binary.code_ranges());
        let exports = object.exports().into_iter().flatten().map_while(Result::ok);
        let mut sorted: Vec<_> = exports
            .filter_map(|export| match (export.target(), export.name()) {
                (ExportTarget::Address { address }, NameOrOrdinal::Name(name)) => {
                    Some((address, name.to_vec()))
                }
                _ => None,
            })
            .filter(|(address, _)| code.iter().any(|section| section.contains(address)))
            .collect();
        sorted.sort_unstable();
        sorted.dedup_by_key(|(address, _)| *address);
        Self { binary, functions: RuntimeFunctions::of(binary), sorted }
    }

    fn range(&self, start: u64, next_export: u64) -> Extent {
        let end =
            self.functions.at(start).map(|function| function.range.end).unwrap_or_else(|| {
                let code = self.binary.bytes_at(start);
                let end = disassemble::end_of_function(self.binary.arch, code, start);
                end.min(self.functions.next_start(start).unwrap_or(u64::MAX))
            });
        start..end.min(next_export)
    }
}

impl Names for Exports<'_> {
    fn symbol(&self, address: u64) -> Option<Symbol> {
        let after = self.sorted.partition_point(|(start, _)| *start <= address);
        let (start, name) = self.sorted[..after].last()?;
        let range = self.range(*start, self.sorted.get(after).map_or(u64::MAX, |next| next.0));
        range.contains(&address).then(|| Symbol::new(range, name))
    }
}
