//! 64-bit Arm, with SVE and SME.

use fARM64::format::{FmtFormatter, Formatter};
use fARM64::{DecoderOptions, FlowControl, Instruction};

use super::{Decoder, Flow, Step};

pub struct Aarch64<'a> {
    decoder: fARM64::Decoder<'a>,
    last: Instruction,
}

impl<'a> Aarch64<'a> {
    pub fn new(code: &'a [u8], address: u64) -> Self {
        let decoder = fARM64::Decoder::new(code, address, DecoderOptions::default());
        Self { decoder, last: Instruction::default() }
    }
}

impl Decoder for Aarch64<'_> {
    fn step(&mut self) -> Option<Step> {
        let address = self.decoder.ip();
        self.decoder.can_decode().then(|| self.decoder.decode_into(&mut self.last))?;
        let target = self.last.near_branch_target();
        let flow = match self.last.flow_control() {
            _ if self.last.is_invalid() => Flow::Leave,
            FlowControl::UnconditionalBranch => Flow::Jump(target),
            FlowControl::ConditionalBranch => Flow::Branch(target),
            FlowControl::Call => Flow::Call(target),
            FlowControl::IndirectBranch | FlowControl::Return => Flow::Leave,
            _ => Flow::Next,
        };
        Some(Step { address, len: 4, flow })
    }

    fn text(&mut self) -> Option<(String, String)> {
        let mut text = String::new();
        FmtFormatter::new().format(Some(&self.last).filter(|it| !it.is_invalid())?, &mut text);
        let (mnemonic, operands) = text.split_once(' ').unwrap_or((&text, ""));
        Some((mnemonic.to_owned(), operands.trim_start().to_owned()))
    }
}
