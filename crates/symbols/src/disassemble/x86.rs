//! x86, in AT&T's syntax.

use iced_x86::{
    ConditionCode, DecoderOptions, FlowControl, Formatter, GasFormatter, Instruction, Mnemonic,
    OpKind, Register,
};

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
        let options = formatter.options_mut();
        options.set_gas_show_mnemonic_size_suffix(has_size_suffix(instruction));
        options.set_signed_immediate_operands(has_signed_immediate(instruction));
        let (mut mnemonic, mut operands) = (String::new(), String::new());
        formatter.format_mnemonic(instruction, &mut mnemonic);
        formatter.format_all_operands(instruction, &mut operands);
        Some(respell(instruction, mnemonic, operands))
    }
}

fn has_size_suffix(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let is_setcc = instruction.condition_code() != ConditionCode::None
        && instruction.flow_control() == FlowControl::Next
        && instruction.op_count() == 1;
    let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    match instruction.mnemonic() {
        Leave | Fldcw | Fnstcw | Fnstsw | Fldenv | Fnstenv => false,
        Cvtsi2sd | Cvtsi2ss | Vcvtsi2sd | Vcvtsi2ss | Vcvtusi2sd | Vcvtusi2ss => has_memory,
        _ => !is_setcc,
    }
}

/// Immediates are signed where the processor extends their sign, and in arithmetic on bytes.
fn has_signed_immediate(instruction: &Instruction) -> bool {
    let is_on_bytes = instruction.op0_register().is_gpr8()
        || (instruction.op_count() == 2 && instruction.memory_size().size() == 1);
    instruction.op_kinds().all(|kind| match kind {
        OpKind::Immediate8 => is_on_bytes,
        OpKind::Immediate16 | OpKind::Immediate32 => false,
        _ => true,
    })
}

/// The differences from LLVM that the formatter has no option for.
fn respell(instruction: &Instruction, mnemonic: String, mut operands: String) -> (String, String) {
    use Mnemonic::*;
    match instruction.mnemonic() {
        Nop if instruction.op_count() == 0 => return ("nop".to_owned(), String::new()),
        Nop if instruction.segment_prefix() == Register::CS => operands.insert_str(0, "%cs:"),
        Rol | Ror | Rcl | Rcr | Sal | Sar | Shl | Shr if operands.starts_with("$0x1, ") => {
            operands.replace_range(.."$0x1, ".len(), "");
        }
        Imul if instruction.op_count() == 3 && operands.matches(", ").count() == 1 => {
            operands.extend_from_within(operands.find(", ").unwrap_or(0)..);
        }
        _ if instruction.is_string_instruction() => {
            operands = operands.replace("(%rdi)", "%es:(%rdi)")
        }
        _ => {}
    }
    // Thread-local variables lie below their segment's base.
    let offset = instruction.memory_displacement64();
    if instruction.segment_prefix() == Register::FS && (offset as i64) < 0 {
        operands =
            operands.replace(&format!(":{offset:#x}"), &format!(":-{:#x}", offset.wrapping_neg()));
    }
    (mnemonic, operands.replace("{%k", " {%k").replace("{z}", " {z}"))
}

fn formatter() -> GasFormatter {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();

    options.set_space_after_operand_separator(true);
    options.set_uppercase_hex(false);
    options.set_small_hex_numbers_in_decimal(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);

    formatter
}
