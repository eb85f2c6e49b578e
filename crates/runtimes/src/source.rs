//! The functions and lines that are read from a runtime's memory, and their frames in the model.

use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;
use wperf_profile::symbols::{Function, InlineFrame, SourceFile, SourceLine};
use wperf_profile::{Frame, ModuleOffset, Profile, Role};

use crate::module::ManagedModule;
use crate::runtime::Runtime;

/// A function as its runtime describes it.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceFunction {
    pub(crate) name: String,
    pub(crate) signature: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) first_line: Option<u32>,
    /// See [`Function::discriminator`].
    pub(crate) discriminator: Option<String>,
}

/// A function, and the line that it is at.
#[derive(Clone, Debug)]
pub struct Location {
    pub(crate) function: Arc<SourceFunction>,
    pub(crate) line: Option<u32>,
}

static NOT_READ: LazyLock<Location> = LazyLock::new(|| Location::named("[frames not read]"));

impl Location {
    /// Code that has no source, such as a stub.
    pub(crate) fn named(name: &str) -> Self {
        let function = SourceFunction { name: name.into(), ..SourceFunction::default() };
        Self { function: Arc::new(function), line: None }
    }

    /// What stands for frames that could not be read at the sampled point.
    pub(crate) fn not_read() -> Self {
        NOT_READ.clone()
    }
}

/// A runtime's module, which has an offset for each sampled line, in whichever process.
pub struct SourceModule {
    module: ManagedModule,
    /// The indexes of each function and its file.
    functions: FxHashMap<Arc<SourceFunction>, (u32, Option<u32>)>,
    offsets: FxHashMap<InlineFrame, ModuleOffset>,
}

impl SourceModule {
    /// Adds the module to `profile`.
    pub fn new(profile: &mut Profile, runtime: Runtime) -> Self {
        let (functions, offsets) = Default::default();
        Self { module: ManagedModule::new(profile, runtime.module_name()), functions, offsets }
    }

    /// The frame of `location`. `find` is asked once about each source file.
    pub fn frame(
        &mut self,
        profile: &mut Profile,
        location: &Location,
        find: impl FnOnce(&str) -> SourceFile,
    ) -> Frame {
        let at =
            |file: Option<u32>, line: Option<u32>| Some(SourceLine { file: file?, line: line? });
        let known = self.functions.get(&location.function).copied();
        let (function, file) = known.unwrap_or_else(|| {
            let SourceFunction { name, signature, file, first_line, discriminator } =
                &*location.function;
            let file = file.as_ref().map(|path| self.module.file(profile, path, || find(path)));
            let (name, signature, declared) =
                (name.clone(), signature.clone(), at(file, *first_line));
            let discriminator = discriminator.clone();
            let function =
                Function { name, signature, declared, discriminator, ..Function::default() };
            let indexes = (self.module.function(profile, function), file);
            self.functions.insert(location.function.clone(), indexes);
            indexes
        });
        let place = InlineFrame { function, line: at(file, location.line) };
        let add = || self.module.add_span(profile, 1, vec![place]);
        let offset = *self.offsets.entry(place).or_insert_with(add);
        Frame { module: self.module.id(), offset, role: Role::Caller }
    }
}
