//! The DWARF expressions in call frame information, worked out once into a [`Value`].
//!
//! Real ones are few and simple: PLT stubs, signal frames, and functions that realign the stack.

use gimli::{AArch64, Operation, OperationIter, Reader, Register, X86_64};
use wperf_profile::Arch;

use super::rule::{Base, Value};

/// DWARF's numbers for the registers that a sample has.
#[derive(Clone, Copy)]
pub struct Numbering {
    sp: Register,
    pub fp: Register,
    lr: Option<Register>,
    pc: Register,
}

impl Numbering {
    pub fn of(arch: Arch) -> Self {
        match arch {
            Arch::Aarch64 => {
                Self { sp: AArch64::SP, fp: AArch64::X29, lr: Some(AArch64::X30), pc: AArch64::PC }
            }
            _ => Self { sp: X86_64::RSP, fp: X86_64::RBP, lr: None, pc: X86_64::RA },
        }
    }

    pub fn base(self, register: Register) -> Option<Base> {
        let known = [(Some(self.sp), Base::Sp), (Some(self.fp), Base::Fp), (self.lr, Base::Lr)];
        known.into_iter().find_map(|(number, base)| (number == Some(register)).then_some(base))
    }
}

#[derive(Clone, Copy)]
enum Term {
    Constant(i64),
    Value(Value),
}

/// The value of an expression at `pc`, with `initial` on its stack, if a [`Value`] can hold it.
pub fn evaluate<R: Reader>(
    mut operations: OperationIter<R>,
    initial: Option<Value>,
    numbering: Numbering,
    pc: u64,
) -> Option<Value> {
    let mut stack: Vec<Term> = initial.map(Term::Value).into_iter().collect();
    while let Some(operation) = operations.next().ok()? {
        let term = match operation {
            Operation::UnsignedConstant { value } => Term::Constant(value as i64),
            Operation::SignedConstant { value } => Term::Constant(value),
            // Only its low bits are ever used, and loading the file does not change those.
            Operation::RegisterOffset { register, offset, .. } if register == numbering.pc => {
                Term::Constant((pc as i64).wrapping_add(offset))
            }
            Operation::RegisterOffset { register, offset, .. } => {
                Term::Value(numbering.base(register)?.plus(offset.try_into().ok()?))
            }
            Operation::Deref { size: 8, .. } => match stack.pop()? {
                Term::Value(place) => Term::Value(load(place)?),
                Term::Constant(_) => return None,
            },
            Operation::PlusConstant { value } => add(stack.pop()?, value as i64)?,
            operation => {
                let Term::Constant(right) = stack.pop()? else { return None };
                combine(&operation, stack.pop()?, right)?
            }
        };
        stack.push(term);
    }
    match stack.pop()? {
        Term::Value(value) => Some(value),
        Term::Constant(_) => None,
    }
}

/// The word at `place`.
pub fn load(place: Value) -> Option<Value> {
    place.load_and_add.is_none().then(|| place.base.at(place.offset))
}

fn combine<R: Reader>(operation: &Operation<R>, left: Term, right: i64) -> Option<Term> {
    let constant = match (operation, left) {
        (Operation::Plus, _) => return add(left, right),
        (Operation::Minus, _) => return add(left, right.checked_neg()?),
        (Operation::And, Term::Constant(left)) => left & right,
        (Operation::Ge, Term::Constant(left)) => (left >= right).into(),
        (Operation::Shl, Term::Constant(left)) => left.checked_shl(right.try_into().ok()?)?,
        _ => return None,
    };
    Some(Term::Constant(constant))
}

fn add(term: Term, addend: i64) -> Option<Term> {
    let mut value = match term {
        Term::Constant(constant) => return Some(Term::Constant(constant.wrapping_add(addend))),
        Term::Value(value) => value,
    };
    let last = value.load_and_add.as_mut().unwrap_or(&mut value.offset);
    *last = last.checked_add(addend.try_into().ok()?)?;
    Some(Term::Value(value))
}
