//! x86, in AT&T's syntax.

use iced_x86::{DecoderOptions, FlowControl, Formatter, GasFormatter, Instruction};

use super::{Decoder, Flow, Step};

pub struct X86<'a> {
    decoder: iced_x86::Decoder<'a>,
    /// Its tables take a while to build, and recording never needs them.
    formatter: Option<GasFormatter>,
    last: Instruction,
}

impl<'a> X86<'a> {
    pub fn new(bits: u32, code: &'a [u8], address: u64) -> Self {
        let decoder = iced_x86::Decoder::with_ip(bits, code, address, DecoderOptions::NONE);
        Self { decoder, formatter: None, last: Instruction::default() }
    }
}

impl Decoder for X86<'_> {
    fn step(&mut self) -> Option<Step> {
        self.decoder.can_decode().then(|| self.decoder.decode_out(&mut self.last))?;
        let last = &self.last;
        let through = |returns| Flow::Through { slot: last.ip_rel_memory_address(), returns };
        let direct = Some(last.near_branch_target()).filter(|&target| target != 0);
        let flow = match (last.flow_control(), direct) {
            (FlowControl::UnconditionalBranch, Some(target)) => Flow::Jump(target),
            (FlowControl::ConditionalBranch, Some(target)) => Flow::Branch(target),
            (FlowControl::Call, Some(target)) => Flow::Call(target),
            (FlowControl::IndirectCall, _) if last.is_ip_rel_memory_operand() => through(true),
            (FlowControl::IndirectBranch, _) if last.is_ip_rel_memory_operand() => through(false),
            (FlowControl::IndirectBranch | FlowControl::Return | FlowControl::Exception, _) => {
                Flow::Leave
            }
            _ => Flow::Next,
        };
        Some(Step { address: last.ip(), len: last.len() as u8, flow })
    }

    fn text(&mut self) -> Option<(String, String)> {
        let instruction = Some(&self.last).filter(|last| !last.is_invalid())?;
        let formatter = self.formatter.get_or_insert_with(formatter);
        let (mut mnemonic, mut operands) = (String::new(), String::new());
        formatter.format_mnemonic(instruction, &mut mnemonic);
        formatter.format_all_operands(instruction, &mut operands);
        Some((mnemonic, operands))
    }
}

fn formatter() -> GasFormatter {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_gas_show_mnemonic_size_suffix(true);
    options.set_space_after_operand_separator(true);
    options.set_uppercase_hex(false);
    options.set_small_hex_numbers_in_decimal(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    options.set_signed_immediate_operands(true);
    formatter
}
