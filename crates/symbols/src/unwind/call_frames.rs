//! DWARF's call frame information: `.eh_frame` and `.debug_frame`.

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice,
    FrameDescriptionEntry, LittleEndian, RegisterRule, UnwindContext, UnwindSection, Vendor,
};
use object::{Object, ObjectSection};
use wperf_profile::Arch;

use super::expression::{self, Numbering};
use super::rule::{Base, Restore, Rule, Value};
use crate::binary::Binary;
use crate::ranges::{Extent, RangeMap, extent};

type Slice<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = FrameDescriptionEntry<Slice<'a>>;

/// A copy of the call frame information of one file.
pub struct CallFrames {
    arch: Arch,
    bases: BaseAddresses,
    eh_frame: Vec<u8>,
    /// The linker's search table for `eh_frame`. Without one, `eh_index` takes its place.
    header: Vec<u8>,
    eh_index: RangeMap<usize>,
    debug_frame: Vec<u8>,
    debug_index: RangeMap<usize>,
}

impl CallFrames {
    pub fn new(binary: &Binary) -> Self {
        let object = binary.object();
        let address = |name| object.section_by_name(name).map_or(0, |section| section.address());
        let copy = |name| binary.section_data(name).unwrap_or_default().into_owned();
        let mut frames = Self {
            arch: binary.arch,
            bases: (BaseAddresses::default().set_text(address(".text")))
                .set_eh_frame(address(".eh_frame"))
                .set_eh_frame_hdr(address(".eh_frame_hdr")),
            eh_frame: copy(".eh_frame"),
            header: copy(".eh_frame_hdr"),
            eh_index: RangeMap::default(),
            debug_frame: copy(".debug_frame"),
            debug_index: RangeMap::default(),
        };
        if frames.header().is_none_or(|header| header.table().is_none()) {
            frames.eh_index = index(&frames.eh_frame(), &frames.bases);
        }
        frames.debug_index = index(&frames.debug_frame(), &frames.bases);
        frames
    }

    /// The code that the entry for `address` describes.
    pub fn function(&self, address: u64) -> Option<Extent> {
        self.eh_entry(address).or_else(|| self.debug_entry(address)).map(|entry| code(&entry))
    }

    /// The rule at `address`, if a table covers it.
    pub(super) fn rule(&self, address: u64) -> Option<Rule> {
        let rule = match self.eh_entry(address) {
            Some(entry) => self.translate(&self.eh_frame(), &entry, address),
            None => self.translate(&self.debug_frame(), &self.debug_entry(address)?, address),
        };
        Some(rule.unwrap_or(Rule::Unknown))
    }

    fn translate<'a>(
        &self,
        section: &impl UnwindSection<Slice<'a>>,
        entry: &Entry<'a>,
        address: u64,
    ) -> Option<Rule> {
        let numbering = Numbering::of(self.arch);
        let mut context = UnwindContext::new();
        let row =
            entry.unwind_info_for_address(section, &self.bases, &mut context, address).ok()?;
        let evaluate = |stored: gimli::UnwindExpression<usize>, initial| {
            let operations = stored.get(section).ok()?.operations(entry.cie().encoding());
            expression::evaluate(operations, initial, numbering, address)
        };
        let value = |register| match row.register(register) {
            None | Some(RegisterRule::SameValue) => Some(numbering.base(register)?.plus(0)),
            Some(RegisterRule::Offset(offset)) => Some(Base::Cfa.at(offset.try_into().ok()?)),
            Some(RegisterRule::ValOffset(offset)) => Some(Base::Cfa.plus(offset.try_into().ok()?)),
            Some(RegisterRule::Register(other)) => Some(numbering.base(other)?.plus(0)),
            Some(RegisterRule::Expression(place)) => {
                expression::load(evaluate(place, Some(Base::Cfa.plus(0)))?)
            }
            Some(RegisterRule::ValExpression(value)) => evaluate(value, Some(Base::Cfa.plus(0))),
            Some(_) => None,
        };
        let return_address = entry.cie().return_address_register();
        if row.register(return_address) == Some(RegisterRule::Undefined) {
            return Some(Rule::Root);
        }
        let sp: Value = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                numbering.base(register)?.plus(offset.try_into().ok()?)
            }
            CfaRule::Expression(cfa) => evaluate(cfa, None)?,
        };
        let lost = Base::Zero.plus(0);
        Some(Rule::Caller(Restore {
            sp,
            pc: value(return_address)?,
            fp: value(numbering.fp).unwrap_or(lost),
            interrupted_lr: entry.is_signal_trampoline().then_some(lost),
        }))
    }

    fn eh_entry(&self, address: u64) -> Option<Entry<'_>> {
        let (section, header) = (self.eh_frame(), self.header());
        match header.as_ref().and_then(|header| header.table()) {
            Some(table) => {
                table.fde_for_address(&section, &self.bases, address, EhFrame::cie_from_offset).ok()
            }
            None => self.indexed_entry(&section, &self.eh_index, address),
        }
    }

    fn debug_entry(&self, address: u64) -> Option<Entry<'_>> {
        self.indexed_entry(&self.debug_frame(), &self.debug_index, address)
    }

    fn indexed_entry<'a, S: UnwindSection<Slice<'a>>>(
        &self,
        section: &S,
        index: &RangeMap<usize>,
        address: u64,
    ) -> Option<Entry<'a>> {
        section.fde_from_offset(&self.bases, index.get(address)?.1.into(), S::cie_from_offset).ok()
    }

    fn header(&self) -> Option<gimli::ParsedEhFrameHdr<Slice<'_>>> {
        EhFrameHdr::new(&self.header, LittleEndian).parse(&self.bases, 8).ok()
    }

    fn eh_frame(&self) -> EhFrame<Slice<'_>> {
        let mut section = EhFrame::new(&self.eh_frame, LittleEndian);
        section.set_vendor(self.vendor());
        section
    }

    fn debug_frame(&self) -> DebugFrame<Slice<'_>> {
        let mut section = DebugFrame::new(&self.debug_frame, LittleEndian);
        section.set_vendor(self.vendor());
        section
    }

    fn vendor(&self) -> Vendor {
        if self.arch == Arch::Aarch64 { Vendor::AArch64 } else { Vendor::Default }
    }
}

fn code(entry: &Entry<'_>) -> Extent {
    extent(entry.initial_address(), entry.len())
}

/// The offset of the entry for each address.
fn index<'a, S: UnwindSection<Slice<'a>>>(section: &S, bases: &BaseAddresses) -> RangeMap<usize> {
    let mut entries = section.entries(bases);
    let mut ranges = Vec::new();
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(S::cie_from_offset)
            // Linkers move what they discard to address 0.
            && entry.initial_address() != 0
        {
            ranges.push((code(&entry), entry.offset()));
        }
    }
    RangeMap::new(ranges)
}
