//! Reads code objects.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use wperf_profile::path;

use super::layout::{BYTES_DATA, Layout, OBJECT_LENGTH, OBJECT_TYPE, STRING_STATE};
use super::lines::LineTable;
use crate::memory::{Fields, Memory};
use crate::source::{Location, SourceFunction};

/// A longer string or table means that the object is something else.
const MAX_STRING: u64 = 1 << 16;
const MAX_LINE_TABLE: u64 = 1 << 26;
/// Bounds the memory that a program which keeps compiling code can cost.
const MAX_KEPT: usize = 1 << 16;

/// What never changes of a code object.
pub struct Code {
    function: Arc<SourceFunction>,
    first_line: u32,
    /// Before this instruction, a frame is still being set up.
    pub first_traceable: u32,
    lines: LineTable,
}

impl Code {
    pub fn location(&self, instruction: u32) -> Location {
        let line = self.lines.line(self.first_line, instruction);
        Location { function: self.function.clone(), line }
    }
}

/// A code object may be freed, and another take its address. So one is kept from sample to sample
/// only if it has a version number, which no other shares.
pub struct CodeReader {
    layout: Layout,
    code_type: u64,
    versioned: FxHashMap<(u64, i32, u64), Arc<Code>>,
    of_this_sample: FxHashMap<u64, Arc<Code>>,
}

impl CodeReader {
    pub fn new(layout: Layout, code_type: u64) -> Self {
        let (versioned, of_this_sample) = Default::default();
        Self { layout, code_type, versioned, of_this_sample }
    }

    pub fn begin_sample(&mut self) {
        self.of_this_sample.clear();
        if self.versioned.len() > MAX_KEPT {
            self.versioned.clear();
        }
    }

    pub fn read(&mut self, memory: &dyn Memory, address: u64) -> Option<Arc<Code>> {
        if let Some(code) = self.of_this_sample.get(&address) {
            return Some(code.clone());
        }
        let fields = Fields::read(memory, address);
        fields.u64(OBJECT_TYPE).filter(|&it| it == self.code_type)?;
        let version = self.layout.code.version.and_then(|at| fields.i32(at)).filter(|&it| it != 0);
        // Each subinterpreter counts versions by itself, so the name is compared too.
        let name = fields.u64(self.layout.code.name)?;
        let key = version.map(|version| (address, version, name));
        let code = match key.and_then(|key| self.versioned.get(&key)) {
            Some(code) => code.clone(),
            None => {
                let code = Arc::new(self.decode(memory, &fields)?);
                self.versioned.extend(key.map(|key| (key, code.clone())));
                code
            }
        };
        self.of_this_sample.insert(address, code.clone());
        Some(code)
    }

    fn decode(&self, memory: &dyn Memory, fields: &Fields) -> Option<Code> {
        let at = self.layout.code;
        let number = |offset| u32::try_from(fields.i32(offset)?).ok();
        let table = bytes(memory, fields.u64(at.line_table)?)?;
        let first_line = number(at.first_line)?;
        let function = SourceFunction {
            name: self.string(memory, fields.u64(at.name)?)?,
            signature: None,
            file: Some(self.string(memory, fields.u64(at.file)?)?),
            first_line: Some(first_line.max(1)),
            // Lambdas can share a line, and all that `exec` compiles shares a file.
            discriminator: Some(format!("code {:04x}", FxBuildHasher.hash_one(&table) as u16)),
        };
        Some(Code {
            function: Arc::new(function),
            first_line,
            first_traceable: at.first_traceable.map_or(Some(0), number)?,
            lines: match self.layout.minor {
                10 => LineTable::Pairs(table),
                _ => LineTable::Locations(table),
            },
        })
    }

    fn string(&self, memory: &dyn Memory, address: u64) -> Option<String> {
        let fields = Fields::read(memory, address);
        let len = fields.u64(OBJECT_LENGTH).filter(|&len| len <= MAX_STRING)? as usize;
        let state = fields.u8(STRING_STATE)?;
        let width = usize::from(state >> 2 & 7);
        let (is_compact, is_ascii) = (state & 32 != 0, state & 64 != 0);
        if !matches!(width, 1 | 2 | 4) {
            return None;
        }
        let [ascii_data, data] = self.layout.string_data;
        let bytes = if is_compact {
            fields.array(memory, address, if is_ascii { ascii_data } else { data }, len * width)
        } else {
            // An instance of a subclass of `str` points to its characters.
            let characters = fields.u64(data)?;
            Fields::read(memory, characters).array(memory, characters, 0, len * width)
        }?;
        let point = |unit: &[u8]| unit.iter().rfold(0, |point, &byte| point << 8 | u32::from(byte));
        let mut text = Vec::new();
        for point in bytes.chunks(width).map(point) {
            match char::from_u32(point) {
                Some(character) => text.extend(character.encode_utf8(&mut [0; 4]).bytes()),
                // Python keeps a byte of a path that is not UTF-8 in the low half of a surrogate.
                None => text.push(point as u8 | 0x80),
            }
        }
        Some(path::from_bytes(&text).into())
    }
}

fn bytes(memory: &dyn Memory, address: u64) -> Option<Vec<u8>> {
    let fields = Fields::read(memory, address);
    let len = fields.u64(OBJECT_LENGTH).filter(|&len| len <= MAX_LINE_TABLE)?;
    fields.array(memory, address, BYTES_DATA, len as usize)
}
