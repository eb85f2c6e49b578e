//! One type for each address space, because a confused address gives a plausible wrong answer.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! address {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({:#x})", stringify!($name), self.0)
            }
        }

        impl fmt::LowerHex for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::LowerHex::fmt(&self.0, f)
            }
        }
    };
}

address! {
    /// An address in a running process, or in the kernel.
    RuntimeAddress
}

address! {
    /// A place in a module, wherever it was loaded: the file offset in an ELF file, and the RVA in
    /// a PE file. For the kernel, JIT code and unknown modules it equals the run-time address.
    ModuleOffset
}

address! {
    /// The address that the linker gave, as symbol tables, DWARF and disassemblers show it.
    StatedAddress
}
