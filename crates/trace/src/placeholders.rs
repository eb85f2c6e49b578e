//! Frames that stand for time whose stack is not known, and say why.

use wperf_profile::symbols::{Function, InlineFrame, NOT_SAMPLED, Span};
use wperf_profile::{
    Caller, Frame, Module, ModuleKind, ModuleOffset, ModuleSymbols, Profile, Role, StackId,
};

use crate::stacks::SampledStack;

/// The number of each is its offset in their module.
#[derive(Clone, Copy)]
pub(crate) enum Placeholder {
    Blocked,
    Runnable,
    InKernel,
    NotSampled,
}

const NAMES: [&str; 4] =
    ["[stack not seen]", "[waiting for a core]", "[in the kernel]", NOT_SAMPLED];

/// The placeholders' stacks, which are added to the profile at the first use of any.
#[derive(Default)]
pub(crate) struct Placeholders(Option<[StackId; 4]>);

impl Placeholders {
    pub fn stack(&mut self, profile: &mut Profile, which: Placeholder) -> SampledStack {
        let stacks = self.0.get_or_insert_with(|| add_stacks(profile));
        SampledStack { id: stacks[which as usize], load_bias: 0 }
    }
}

/// The stack of CPU time that no sample stands for.
pub fn not_sampled(profile: &mut Profile) -> StackId {
    add_stacks(profile)[Placeholder::NotSampled as usize]
}

fn add_stacks(profile: &mut Profile) -> [StackId; 4] {
    let module = profile.modules.intern(Module { kind: ModuleKind::Summary, ..Module::default() });
    let span = |function: u32| Span {
        start: ModuleOffset(function.into()),
        len: 1,
        chain: vec![InlineFrame { function, line: None }],
    };
    let functions = NAMES.map(|name| Function { name: name.into(), ..Function::default() });
    let (functions, spans) = (functions.into(), [0, 1, 2, 3].map(span).into());
    profile.symbols.insert(module, ModuleSymbols { functions, spans, ..ModuleSymbols::default() });
    let frame = |offset| Frame { module, offset: ModuleOffset(offset), role: Role::Sampled };
    [0, 1, 2, 3].map(|offset| profile.push_frame(Caller::Root, frame(offset)))
}
