//! A method's names and lines.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wperf_profile::IndexSort;

use super::layout::MethodLayout;
use super::stream::Stream;
use crate::memory::{Fields, bytes, pointer};
use crate::{Location, Memory, SourceFunction};

const HAS_LINES: u8 = 1;
/// A larger `ConstMethod` is something else.
const MAX_WORDS: u64 = 1 << 18;
/// Bounds the memory that a program which keeps loading classes can cost.
const MAX_KEPT: usize = 1 << 16;

pub struct Method {
    function: Arc<SourceFunction>,
    /// The addresses of its bytecodes. A native method has none.
    pub bytecodes: Range<u64>,
    /// The first bytecode of each line, and its number. Sorted.
    lines: Vec<(u32, u32)>,
}

impl Method {
    /// The method at a bytecode, or at an unknown one.
    pub fn location(&self, index: Option<u64>) -> Location {
        let line = index.and_then(|index| {
            let after = self.lines.partition_point(|&(first, _)| u64::from(first) <= index);
            Some(self.lines[..after].last()?.1).filter(|&line| line > 0)
        });
        Location { function: self.function.clone(), line }
    }
}

/// A class may be unloaded, and another take its addresses. So a method is kept from sample to
/// sample only with the header of its class's name, which holds a random number.
pub struct MethodReader {
    layout: MethodLayout,
    kept: FxHashMap<[u64; 4], Arc<Method>>,
    of_this_sample: FxHashMap<u64, Option<Arc<Method>>>,
}

impl MethodReader {
    pub fn new(layout: MethodLayout) -> Self {
        Self { layout, kept: FxHashMap::default(), of_this_sample: FxHashMap::default() }
    }

    pub fn begin_sample(&mut self) {
        self.of_this_sample.clear();
        if self.kept.len() > MAX_KEPT {
            self.kept.clear();
        }
    }

    /// The `Method` at `address`, if that is one.
    pub fn read(&mut self, memory: &dyn Memory, address: u64) -> Option<Arc<Method>> {
        if let Some(known) = self.of_this_sample.get(&address) {
            return known.clone();
        }
        let method = self.read_anew(memory, address);
        self.of_this_sample.insert(address, method.clone());
        method
    }

    fn read_anew(&mut self, memory: &dyn Memory, address: u64) -> Option<Arc<Method>> {
        let at = self.layout;
        let constant = pointer(memory, address, at.const_method.at)?;
        let fields = Fields::read(memory, constant);
        let pool = at.constants.get(&fields)?;
        let pool_fields = Fields::read(memory, pool);
        let class = pointer(memory, at.holder.get(&pool_fields)?, at.class_name.at)?;
        let name_index = at.name_index.get(&fields)?;
        let key = [constant, name_index, class, Fields::read(memory, class).u16(2)?.into()];
        if let Some(method) = self.kept.get(&key) {
            return Some(method.clone());
        }

        let symbol = |address| {
            let symbol = Fields::read(memory, address);
            let len = at.symbol_length.get(&symbol).filter(|&len| len > 0)? as usize;
            let bytes = symbol.array(memory, address, at.symbol_body, len)?;
            Some(cesu8::from_java_cesu8(&bytes).ok()?.into_owned())
        };
        let entry = |index: u64| symbol(pointer(memory, pool, at.pool_size + 8 * index)?);
        let class = symbol(class)?;
        let name = format!("{}.{}", class_name(&class), entry(name_index)?);
        let signature =
            format!("{name}({})", parameters(&entry(at.signature_index.get(&fields)?)?)?);
        let file = at.file_index.get(&pool_fields).filter(|&index| index > 0).and_then(entry);
        let package = &class[..class.rfind('/').map_or(0, |slash| slash + 1)];

        let code_end = at.const_size + at.code_size.get(&fields)?;
        let mut lines = Vec::new();
        if fields.u8(at.const_flags)? & HAS_LINES != 0 {
            let size = 8 * at.const_words.get(&fields).filter(|&words| words <= MAX_WORDS)?;
            let bytes = bytes(
                memory,
                constant.checked_add(code_end)?,
                size.checked_sub(code_end)? as usize,
            )?;
            lines = Stream { bytes: &bytes, excluded_bytes: at.excluded_bytes }.lines()?;
            lines.index_sort_by_key(|&(first, _)| first);
        }
        let function = Arc::new(SourceFunction {
            name,
            signature: Some(signature),
            file: file.map(|file| format!("{package}{file}")),
            first_line: lines.first().map(|&(_, line)| line.max(1)),
            discriminator: None,
        });
        let bytecodes = constant.checked_add(at.const_size)?..constant.checked_add(code_end)?;
        let method = Arc::new(Method { function, bytecodes, lines });
        self.kept.insert(key, method.clone());
        Some(method)
    }
}

/// The name of a hidden class, such as a lambda's, ends in an address that differs between runs.
fn class_name(internal: &str) -> String {
    internal.split_once("+0x").map_or(internal, |(name, _)| name).replace('/', ".")
}

/// The parameters of a descriptor such as `(I[Ljava/lang/String;)V`, as Java writes them.
fn parameters(descriptor: &str) -> Option<String> {
    let (mut rest, mut all) = (descriptor.strip_prefix('(')?, Vec::new());
    while !rest.starts_with(')') {
        let element = rest.trim_start_matches('[');
        let dimensions = "[]".repeat(rest.len() - element.len());
        let (kind, after) = element.split_at_checked(1)?;
        let name;
        (name, rest) = match kind {
            "L" => after.split_once(';')?,
            "B" => ("byte", after),
            "C" => ("char", after),
            "D" => ("double", after),
            "F" => ("float", after),
            "I" => ("int", after),
            "J" => ("long", after),
            "S" => ("short", after),
            "Z" => ("boolean", after),
            _ => return None,
        };
        all.push(class_name(name) + &dimensions);
    }
    Some(all.join(", "))
}

#[test]
fn descriptors_and_hidden_classes_read_as_java() {
    assert_eq!(parameters("(I[[Ljava/lang/String;J)V").unwrap(), "int, java.lang.String[][], long");
    assert_eq!(["()V", "(X)V", "(I", "I"].map(parameters), [Some(String::new()), None, None, None]);
    assert_eq!(class_name("app/Main$$Lambda+0x00007f10"), "app.Main$$Lambda");
}
