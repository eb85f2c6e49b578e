//! Where a function ends when its symbol states no size. The next symbol is no guide, since the
//! functions between the two may have lost their names.

use std::cell::OnceCell;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EndianSlice, LittleEndian, UnwindSection,
};
use object::{Object, ObjectSection};
use wperf_profile::Arch;

use crate::binary::Binary;
use crate::binary::runtime_functions::{RuntimeFunctions, UnwindData};
use crate::disassemble;
use crate::ranges::{Extent, RangeMap, extent};

/// The functions that a binary's unwind table shows.
pub struct FunctionBounds<'a> {
    binary: &'a Binary,
    pe: RuntimeFunctions<'a>,
    elf: OnceCell<RangeMap<()>>,
}

/// What the unwind table says about the code at an address.
enum Bound {
    /// Its function ends here.
    End(u64),
    /// It is not in the table, whose next function begins here.
    Next(u64),
}

impl<'a> FunctionBounds<'a> {
    pub fn new(binary: &'a Binary) -> Self {
        Self { binary, pe: RuntimeFunctions::of(binary), elf: OnceCell::new() }
    }

    /// The part of `range` before the unwind table shows another function.
    pub fn by_table(&self, range: Extent) -> Extent {
        let (Bound::End(end) | Bound::Next(end)) = self.bound(range.start);
        range.start..range.end.min(end)
    }

    /// Likewise, but a function that is not in the table ends where its own code does.
    pub fn by_table_or_code(&self, Extent { start, end: limit }: Extent) -> Extent {
        match self.bound(start) {
            Bound::End(end) => start..limit.min(end),
            Bound::Next(next) => {
                let code = self.binary.bytes_at(start);
                let len = limit.min(next).saturating_sub(start).min(code.len() as u64);
                start..disassemble::end_of_function(self.binary.arch, &code[..len as usize], start)
            }
        }
    }

    /// The entry of the unwind table that covers `address`.
    pub fn around(&self, address: u64) -> Option<Extent> {
        match self.binary.image_base {
            Some(_) => self.pe.at(address).map(|function| function.range),
            None => {
                Some(self.elf.get_or_init(|| frame_entries(self.binary)).get(address)?.0.clone())
            }
        }
    }

    fn bound(&self, address: u64) -> Bound {
        if self.binary.image_base.is_some() {
            return match self.pe.at(address) {
                Some(function) => Bound::End(self.end_of_chain(function.range.end)),
                None => Bound::Next(self.pe.next_start(address).unwrap_or(u64::MAX)),
            };
        }
        let (functions, mut end) = (self.elf.get_or_init(|| frame_entries(self.binary)), u64::MAX);
        match functions.sweep(address, &mut end) {
            Some(()) => Bound::End(end),
            None => Bound::Next(end),
        }
    }

    /// A function that saves registers after its prologue has several entries in a row.
    fn end_of_chain(&self, mut end: u64) -> u64 {
        const UNW_FLAG_CHAININFO: u8 = 4 << 3;
        let continues = |data: &UnwindData| match *data {
            UnwindData::Record(address) if self.binary.arch == Arch::X86_64 => {
                self.binary.bytes_at(address).first().is_some_and(|it| it & UNW_FLAG_CHAININFO != 0)
            }
            UnwindData::Chained(_) => true,
            _ => false,
        };
        while let Some(next) = self.pe.at(end).filter(|next| continues(&next.unwind_data)) {
            end = next.range.end;
        }
        end
    }
}

fn frame_entries(binary: &Binary) -> RangeMap<()> {
    let address = binary.object().section_by_name(".eh_frame").map_or(0, |it| it.address());
    let bases = BaseAddresses::default().set_eh_frame(address);
    let [eh, debug] =
        [".eh_frame", ".debug_frame"].map(|it| binary.section_data(it).unwrap_or_default());
    let mut functions = extents(&EhFrame::new(&eh, LittleEndian), &bases);
    functions.extend(extents(&DebugFrame::new(&debug, LittleEndian), &bases));
    RangeMap::new(functions)
}

fn extents<'a, S>(section: &S, bases: &BaseAddresses) -> Vec<(Extent, ())>
where
    S: UnwindSection<EndianSlice<'a, LittleEndian>>,
{
    let mut entries = section.entries(bases);
    let functions = std::iter::from_fn(|| entries.next().ok()?).filter_map(|entry| {
        let CieOrFde::Fde(partial) = entry else { return None };
        let function = partial.parse(S::cie_from_offset).ok()?;
        // A linker leaves the entry of a function that it dropped at address 0.
        let start = Some(function.initial_address()).filter(|&start| start > 0)?;
        Some((extent(start, function.len()), ()))
    });
    functions.collect()
}
