//! The name, file and first line of a JavaScript function.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::heap::{Heap, Object, small_integer};
use crate::jit::names::{ANONYMOUS, script_path};
use crate::memory::pointer;
use crate::{Location, SourceFunction};

/// From this many locals on, a scope has one table in the place of a slot for each name.
const MAX_LISTED_LOCALS: u64 = 75;
/// Where a scope's locals begin if its place in the script comes after them, as before Node 23.
const FIRST_LOCAL_WITHOUT_POSITION: u64 = 3;
const MAX_KEPT: usize = 1 << 16;

/// The collector moves objects, so what is kept goes by the addresses of several.
#[derive(Default)]
pub struct FunctionReader {
    /// By its scope, its name, its position and its script's text.
    kept: FxHashMap<[u64; 4], Location>,
    /// The end of each line, by a script and its text.
    line_ends: FxHashMap<[u64; 2], Option<Vec<u64>>>,
    of_this_sample: FxHashMap<u64, Option<Option<Location>>>,
}

impl FunctionReader {
    pub fn begin_sample(&mut self) {
        self.of_this_sample.clear();
        if self.kept.len() > MAX_KEPT {
            *self = Self::default();
        }
    }

    /// `None` unless these are a function and a context. One that is built into V8 has no location.
    pub fn read(&mut self, heap: &Heap, function: u64, context: u64) -> Option<Option<Location>> {
        if let Some(known) = self.of_this_sample.get(&function) {
            return known.clone();
        }
        heap.object(context).filter(|it| heap.layout.contexts.contains(&it.kind))?;
        let found = self.read_anew(heap, function);
        self.of_this_sample.insert(function, found.clone());
        found
    }

    fn read_anew(&mut self, heap: &Heap, function: u64) -> Option<Option<Location>> {
        let at = heap.layout;
        let member = |of: &Object, offset, kind| {
            heap.object(of.fields.u64(offset)?).filter(|it| it.kind == kind)
        };
        let function = heap.object(function).filter(|it| at.functions.contains(&it.kind))?;
        let shared = member(&function, at.shared, at.shared_type)?;
        let Some(scope) = member(&shared, at.scope, at.scope_type) else { return Some(None) };
        let script = member(&shared, at.script, at.script_type)?;
        let slot = |index: u64| {
            let offset = 8 + 8 * index;
            scope.fields.u64(offset).or_else(|| pointer(heap.memory, scope.address, offset))
        };
        // After the locals come the name, the slot of its variable, and a name that V8 has inferred.
        let locals = small_integer(slot(at.local_count)?)?;
        let name = at.first_local + locals + if locals < MAX_LISTED_LOCALS { locals } else { 1 };
        // The scope of a script or a module has no name.
        let is_named = slot(name + 1).and_then(small_integer).is_some();
        let start = match at.first_local {
            FIRST_LOCAL_WITHOUT_POSITION => slot(name + 3),
            _ => slot(FIRST_LOCAL_WITHOUT_POSITION),
        };
        let (start, source) = (start.and_then(small_integer), script.fields.u64(at.script_source)?);
        let key = [scope.address, slot(name).unwrap_or(0), start.unwrap_or(0), source];
        if let Some(location) = self.kept.get(&key) {
            return Some(Some(location.clone()));
        }
        let text = |index| heap.string(slot(index)?).filter(|_| is_named);
        let own = text(name);
        let start = if own.is_some() { start } else { Some(0) };
        let name = own.and_then(|own| if own.is_empty() { text(name + 2) } else { Some(own) });
        let file = heap.string(script.fields.u64(at.script_name)?).filter(|it| !it.is_empty());
        let ends = self.line_ends.entry([script.address, source]).or_insert_with(|| {
            let units = heap.units(source)?;
            Some(
                (0..)
                    .zip(units)
                    .filter(|&(_, unit)| unit == u16::from(b'\n'))
                    .map(|it| it.0)
                    .collect(),
            )
        });
        let position = ends.as_ref().zip(start).map(|(ends, start)| {
            let before = &ends[..ends.partition_point(|&end| end < start)];
            (1 + before.len() as u32, before.last().map_or(start + 1, |end| start - end))
        });
        let (line, column) = position.unzip();
        let function = SourceFunction {
            name: name.filter(|it| !it.is_empty()).unwrap_or_else(|| ANONYMOUS.into()),
            signature: None,
            file: file.map(|name| script_path(&name)),
            first_line: line,
            discriminator: column.map(|column| format!("column {column}")),
        };
        let location = Location { function: Arc::new(function), line };
        self.kept.insert(key, location.clone());
        Some(Some(location))
    }
}
