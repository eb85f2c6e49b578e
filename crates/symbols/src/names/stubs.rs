//! The code and the pointers that a linker puts between a caller and its callee.

use std::cell::OnceCell;

use object::read::pe::{ImageThunkData, Import, PeFile64};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, pe};
use rustc_hash::FxHashMap;
use wperf_profile::Arch;
use wperf_profile::symbols::Function;

use super::{Names, Symbol};
use crate::binary::Binary;
use crate::disassemble::{self, Flow};
use crate::ranges::{Extent, RangeMap, extent};

const PLT_SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

/// Names PLT stubs `callee@plt`, and the thunks of incremental links `callee@thunk`.
pub struct Stubs<'a> {
    binary: &'a Binary,
    functions: &'a dyn Names,
    plt_sections: Vec<Extent>,
    /// The slot that each PLT stub jumps through.
    plt: OnceCell<RangeMap<Option<u64>>>,
    slots: OnceCell<FxHashMap<u64, Slot<'a>>>,
}

/// What the loader puts in a slot of the GOT or of the import table.
enum Slot<'a> {
    Named(&'a [u8]),
    Local(u64),
}

/// Where the PLT stubs of `binary` are.
pub fn plt_sections(binary: &Binary) -> Vec<Extent> {
    let object = binary.object();
    let sections = PLT_SECTIONS.iter().filter_map(|name| object.section_by_name(name));
    sections.map(|section| extent(section.address(), section.size())).collect()
}

impl<'a> Stubs<'a> {
    /// The stubs of `binary`, whose own functions `functions` names.
    pub fn new(binary: &'a Binary, functions: &'a dyn Names) -> Self {
        let plt_sections = plt_sections(binary);
        Self { binary, functions, plt_sections, plt: OnceCell::new(), slots: OnceCell::new() }
    }

    /// The function that the pointer at `address` leads to, once the file is loaded.
    pub fn slot(&self, address: u64) -> Option<Function> {
        let slots = self.slots.get_or_init(|| match self.binary.object() {
            object::File::Pe64(file) => imports(&file).unwrap_or_default(),
            object => relocations(&object),
        });
        let symbol = match *slots.get(&address)? {
            Slot::Named(name) => Symbol::new(0..0, name),
            Slot::Local(target) => self.function_starting_at(target)?,
        };
        Some(symbol.function)
    }

    fn function_starting_at(&self, address: u64) -> Option<Symbol> {
        self.functions.symbol(address).filter(|symbol| symbol.range.start == address)
    }

    fn plt_stub(&self, address: u64) -> Option<Symbol> {
        self.plt_sections.iter().find(|section| section.contains(&address))?;
        let plt = self.plt.get_or_init(|| {
            let stubs = self.plt_sections.iter().flat_map(|it| plt_stubs(self.binary, it));
            let sections = self.plt_sections.iter().map(|section| (section.clone(), None));
            RangeMap::new(stubs.chain(sections).collect())
        });
        let (range, slot) = plt.get(address)?.clone();
        Some(match slot.and_then(|slot| self.slot(slot)) {
            Some(callee) => stub(range, callee, "@plt"),
            None => Symbol::new(range, b".plt"),
        })
    }

    fn thunk(&self, address: u64) -> Option<Symbol> {
        let binary = self.binary;
        let jump = disassemble::steps(binary.arch, binary.bytes_at(address), address).next()?;
        let (Flow::Jump(target), 4 | 5) = (jump.flow, jump.len) else { return None };
        let callee = self.function_starting_at(target)?.function;
        // A tail call at the end of a nameless function looks the same, but stands alone.
        let len = u64::from(jump.len);
        let mut neighbours = [address.wrapping_sub(len), address.wrapping_add(len)].into_iter();
        let in_table = neighbours.any(|at| {
            let step = disassemble::steps(binary.arch, binary.bytes_at(at), at).next();
            step.is_some_and(|step| step.len == jump.len && matches!(step.flow, Flow::Jump(_)))
        });
        in_table.then(|| stub(extent(address, len), callee, "@thunk"))
    }
}

impl Names for Stubs<'_> {
    fn symbol(&self, address: u64) -> Option<Symbol> {
        if self.binary.image_base.is_some() { self.thunk(address) } else { self.plt_stub(address) }
    }
}

fn stub(range: Extent, callee: Function, suffix: &str) -> Symbol {
    let signature = callee.signature.map(|signature| signature + suffix);
    Symbol {
        range,
        function: Function { name: callee.name + suffix, signature, ..Function::default() },
    }
}

/// Finds the stubs by their code, since linkers differ in their order and size.
fn plt_stubs(binary: &Binary, section: &Extent) -> Vec<(Extent, Option<u64>)> {
    let code = binary.bytes_at(section.start);
    let code = &code[..code.len().min((section.end - section.start) as usize)];
    let starts: Vec<(u64, u64)> = match binary.arch {
        Arch::X86_64 => x86_plt(code, section.start).collect(),
        Arch::Aarch64 => aarch64_plt(code, section.start).collect(),
        _ => Vec::new(),
    };
    let ends = starts.iter().skip(1).map(|&(start, _)| start).chain([section.end]);
    starts.iter().zip(ends).map(|(&(start, slot), end)| (start..end, Some(slot))).collect()
}

/// Each stub begins on a multiple of 8 bytes with `[endbr64] [mov $n, %r11d] [bnd] jmp *slot(%rip)`.
fn x86_plt(code: &[u8], start: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..code.len()).step_by(8).filter_map(move |at| {
        let stub = &code[at..];
        let stub = stub.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(stub);
        let stub = if stub.starts_with(&[0x41, 0xbb]) { stub.get(6..)? } else { stub };
        let stub = stub.strip_prefix(&[0xf2]).unwrap_or(stub);
        let (distance, rest) = stub.strip_prefix(&[0xff, 0x25])?.split_first_chunk()?;
        let next = start.wrapping_add((code.len() - rest.len()) as u64);
        let slot = next.wrapping_add_signed(i32::from_le_bytes(*distance).into());
        Some((start.wrapping_add(at as u64), slot))
    })
}

/// Each stub is `[bti c]; adrp x16, page; ldr x17, [x16, offset]`, and so on.
fn aarch64_plt(code: &[u8], start: u64) -> impl Iterator<Item = (u64, u64)> {
    const BTI_C: u32 = 0xd503_245f;
    let words = code.as_chunks().0;
    let word = move |index: usize| words.get(index).copied().map(u32::from_le_bytes);
    (0..words.len()).filter_map(move |index| {
        let adrp = word(index).filter(|word| word & 0x9f00_001f == 0x9000_0010)?;
        let load = word(index + 1).filter(|word| word & 0xffc0_03ff == 0xf940_0211)?;
        let address = start.wrapping_add(index as u64 * 4);
        let pages = (((adrp >> 5 << 2 | adrp >> 29 & 3) << 11) as i32) >> 11;
        let page = (address & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
        let has_bti = index.checked_sub(1).and_then(word) == Some(BTI_C);
        let slot = page | u64::from((load >> 10 & 0xfff) * 8 % 0x1000);
        Some((address.wrapping_sub(4 * u64::from(has_bti)), slot))
    })
}

fn relocations<'a>(object: &object::File<'a>) -> FxHashMap<u64, Slot<'a>> {
    let tables = [".got", ".got.plt"].iter().filter_map(|name| object.section_by_name(name));
    let tables: Vec<_> = tables.map(|table| extent(table.address(), table.size())).collect();
    let symbols = object.dynamic_symbol_table();
    let relocations = object.dynamic_relocations().into_iter().flatten();
    let in_tables = relocations.filter(|(at, _)| tables.iter().any(|table| table.contains(at)));
    let slots = in_tables.filter_map(|(address, relocation)| {
        let slot = match relocation.target() {
            object::RelocationTarget::Symbol(index) => {
                Slot::Named(symbols.as_ref()?.symbol_by_index(index).ok()?.name_bytes().ok()?)
            }
            _ => Slot::Local(relocation.addend() as u64),
        };
        Some((address, slot))
    });
    slots.collect()
}

fn imports<'a>(file: &PeFile64<'a>) -> object::Result<FxHashMap<u64, Slot<'a>>> {
    let mut slots = FxHashMap::default();
    let Some(table) = file.import_table()? else { return Ok(slots) };
    let mut libraries = table.descriptors()?;
    while let Some(library) = libraries.next()? {
        let first = library.first_thunk.get(LittleEndian);
        let mut address = file.relative_address_base().wrapping_add(first.into());
        let mut thunks = table.thunks(first)?;
        while let Some(thunk) = thunks.next::<pe::ImageNtHeaders64>()? {
            if !thunk.is_ordinal()
                && let Import::Name(_, name) = table.import::<pe::ImageNtHeaders64>(thunk)?
            {
                slots.insert(address, Slot::Named(name));
            }
            address = address.wrapping_add(8);
        }
    }
    Ok(slots)
}
