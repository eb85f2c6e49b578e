//! perf's letters after an event's name.

use std::fmt::{self, Display, Write};

/// perf's letters after an event's name. With none of `user`, `kernel` and `hypervisor`, `-k`
/// decides where the event is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Modifiers {
    /// `u`: in user mode.
    pub user: bool,
    /// `k`: in the kernel.
    pub kernel: bool,
    /// `h`: in the hypervisor.
    pub hypervisor: bool,
    /// `p`, up to three times: how little a sample's address may skid.
    pub precise: u8,
    /// `P`: as precise as the CPU can be.
    pub max_precise: bool,
    /// `D`: always on a counter.
    pub pinned: bool,
    /// `G`: in guests.
    pub guest: bool,
    /// `H`: in the host.
    pub host: bool,
    /// `I`: not while idle.
    pub non_idle: bool,
}

impl Modifiers {
    /// These modifiers and those that `letters` spell, if that is what they are.
    pub(crate) fn with(mut self, letters: &str) -> Option<Self> {
        for letter in letters.chars() {
            match letter {
                'u' => self.user = true,
                'k' => self.kernel = true,
                'h' => self.hypervisor = true,
                'p' if self.precise < 3 => self.precise += 1,
                'P' => self.max_precise = true,
                'D' => self.pinned = true,
                'G' => self.guest = true,
                'H' => self.host = true,
                'I' => self.non_idle = true,
                _ => return None,
            }
        }
        (!letters.is_empty()).then_some(self)
    }
}

impl Display for Modifiers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let levels = [(self.user, 'u'), (self.kernel, 'k'), (self.hypervisor, 'h')];
        let precision = (0..self.precise).map(|_| (true, 'p')).chain([(self.max_precise, 'P')]);
        let rest = [(self.pinned, 'D'), (self.guest, 'G'), (self.host, 'H'), (self.non_idle, 'I')];
        let mut letters = levels.into_iter().chain(precision).chain(rest);
        letters.try_for_each(|(is_set, letter)| if is_set { f.write_char(letter) } else { Ok(()) })
    }
}
