//! 64-bit Arm, with SVE and SME.

use fARM64::format::{FmtFormatter, Formatter};
use fARM64::{DecoderOptions, FlowControl, Instruction};

use super::{Decoder, Flow, Step};

const SHIFTS: [&str; 13] = [
    "lsl", "lsr", "asr", "ror", "msl", "uxtb", "uxth", "uxtw", "uxtx", "sxtb", "sxth", "sxtw",
    "sxtx",
];
/// The instructions whose immediates LLVM writes in decimal. Most of them count bits.
const DECIMAL: [&str; 12] =
    ["lsl", "lsr", "asr", "bfc", "bfi", "bfm", "bfxil", "sbfiz", "sbfx", "ubfiz", "ubfx", "svc"];
const TILE_SUMS: [&str; 2] = ["addha", "addva"];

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
        Some((mnemonic.to_owned(), respell(mnemonic, operands.trim_start())))
    }
}

/// Writes `operands` as LLVM does.
fn respell(mnemonic: &str, operands: &str) -> String {
    let is_compare_with_zero = mnemonic.starts_with("cm") && operands.starts_with(['v', 'd']);
    let is_structure = operands.starts_with("{v");
    let all_decimal = DECIMAL.contains(&mnemonic) || is_compare_with_zero || is_structure;
    let mut words: Vec<String> = Vec::new();
    for word in operands.split(' ') {
        let after_shift = words.last().is_some_and(|last| SHIFTS.contains(&last.as_str()));
        let is_tile =
            words.is_empty() && (mnemonic.contains("mop") || TILE_SUMS.contains(&mnemonic));
        let is_system_register = matches!((mnemonic, words.len()), ("msr", 0) | ("mrs", 1));
        words.push(match word.strip_prefix('z') {
            // The crate writes SME's tiles as if they were SVE's vectors.
            Some(rest) if is_tile_number(rest, is_tile) => format!("za{rest}"),
            _ if is_system_register => word.to_ascii_uppercase(),
            _ if all_decimal || after_shift => decimal(word).unwrap_or_else(|| word.to_owned()),
            _ => word.to_owned(),
        });
    }
    let text = words.join(" ");
    if text.contains("{ ") { text } else { text.replace('{', "{ ").replace('}', " }") }
}

/// Whether `text` is a number and then the direction of a slice, or any number if `is_tile`.
fn is_tile_number(text: &str, is_tile: bool) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    rest.len() < text.len() && (is_tile || rest.starts_with(['h', 'v']))
}

/// `#0x10]` as `#16]`.
fn decimal(word: &str) -> Option<String> {
    let number = word.strip_prefix("#0x")?;
    let digits = number.trim_end_matches([',', ']', '!']);
    Some(format!("#{}{}", u64::from_str_radix(digits, 16).ok()?, &number[digits.len()..]))
}
