//! The function and line of each frame, as reports name them.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use wperf_profile::symbols::{self, Code, InlineFrame, SourceFile, SourceLine, Span};
use wperf_profile::{
    Caller, FrameId, Identity, ModuleId, ModuleOffset, ModuleSymbols, Profile, StackId, TableId,
};

use crate::namesakes::{self, Definition, Distinction, qualified};

const UNKNOWN: &str = "unknown";
const CUT: &str = "[cut stack]";

/// How to name frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Naming {
    /// Treat inlined functions as frames. Otherwise their code counts at its call site.
    pub inlines: bool,
    /// Use whole signatures, and not only for overloads.
    pub signatures: bool,
}

impl Naming {
    pub(crate) fn of(self, function: &symbols::Function) -> &str {
        function.signature.as_ref().filter(|_| self.signatures).unwrap_or(&function.name)
    }
}

/// Names a [`Function`]. IDs count up from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(u32);

impl FunctionId {
    /// The position, for use in a vector of [`Names::function_count`] entries.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// All the code of one source function in one build of a module, or all its code that has no name.
#[derive(Clone, Debug)]
pub struct Function<'p> {
    /// What reports call it: `main`, `init (a.c)`, `memcpy:libc.so.6`, `unknown:libz.so` or
    /// `unknown`.
    pub symbol: String,
    /// Its name, without module or parameters.
    pub name: &'p str,
    /// Its module.
    pub module: ModuleId,
    /// Whether it stands for code that has no name.
    pub is_unknown: bool,
    /// Where it is declared.
    pub declared: Option<Line<'p>>,
    /// If the linker gave several functions this one piece of code, their names.
    pub folded: &'p [String],
    pub(crate) definition: Definition<'p>,
    distinct_name: Option<String>,
}

impl Function<'_> {
    /// Its name, with whatever tells it from its namesakes: `parse(int)`, `init (a.c)`.
    pub fn distinct_name(&self) -> &str {
        self.distinct_name.as_deref().unwrap_or(self.name)
    }
}

/// A line of source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Line<'p> {
    /// The file.
    pub file: &'p SourceFile,
    /// The number of the line, from 1.
    pub number: u32,
}

/// A line of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location<'p> {
    /// The function.
    pub function: FunctionId,
    /// The line, where it is known.
    pub line: Option<Line<'p>>,
}

/// The function and line of each frame of a profile.
pub struct Names<'p> {
    profile: &'p Profile,
    naming: Naming,
    functions: Vec<Function<'p>>,
    modules: Vec<ModuleNames<'p>>,
    spans: Vec<Option<&'p Span>>,
    /// The function of each frame's location, which would otherwise cost two cache misses.
    owners: Vec<FunctionId>,
}

struct ModuleNames<'p> {
    label: String,
    symbols: Option<&'p ModuleSymbols>,
    /// Parallel to the functions of `symbols`.
    functions: Vec<FunctionId>,
    unknown: FunctionId,
}

impl<'p> Names<'p> {
    /// Names the frames of `profile` from the symbols that it holds.
    pub fn new(profile: &'p Profile, naming: Naming) -> Self {
        let labels = module_labels(profile);
        let main = profile.run.main_module.map(|main| &labels[main.index()]);
        let mut functions = IndexMap::<String, Function, FxBuildHasher>::default();
        let mut intern = |function: Function<'p>| {
            let entry = functions.entry(function.symbol.clone());
            let id = FunctionId(entry.index() as u32);
            entry.or_insert(function);
            id
        };
        let mut distinctions =
            namesakes::distinguish(profile, &labels, naming.inlines, |it| naming.of(it));
        let mut modules = Vec::new();
        for ((module, _), label) in profile.modules.iter().zip(&labels) {
            let with_module = |name: &str| match label.as_str() {
                "" => name.to_owned(),
                label => format!("{name}:{label}"),
            };
            let symbol = with_module(UNKNOWN);
            let unknown = intern(Function {
                symbol,
                name: UNKNOWN,
                module,
                is_unknown: true,
                declared: None,
                folded: &[],
                definition: Definition::default(),
                distinct_name: None,
            });
            let symbols = profile.symbols.get(&module);
            let named = symbols.into_iter().flat_map(|symbols| {
                symbols.functions.iter().map(move |function| (symbols, function))
            });
            let functions = named.enumerate().map(|(index, (symbols, function))| {
                let Distinction { definition, shows_signature, qualifier } =
                    distinctions.remove(&(module, index)).unwrap_or_else(|| Distinction {
                        definition: Definition::of(symbols, function),
                        ..Distinction::default()
                    });
                let (signature, qualifier) =
                    (definition.signature.filter(|_| shows_signature), qualifier.as_deref());
                let shown = qualified(signature.unwrap_or(naming.of(function)), qualifier);
                let name = &function.name;
                intern(Function {
                    symbol: if Some(label) == main { shown } else { with_module(&shown) },
                    name,
                    distinct_name: signature
                        .or(qualifier)
                        .map(|_| qualified(signature.unwrap_or(name), qualifier)),
                    module,
                    is_unknown: false,
                    declared: function.declared.map(|at| line(symbols, at)),
                    folded: &function.folded,
                    definition,
                })
            });
            let functions = functions.collect();
            modules.push(ModuleNames { label: label.clone(), symbols, functions, unknown });
        }
        let functions = functions.into_values().collect();
        let names = Self { profile, naming, functions, modules, spans: vec![], owners: vec![] };
        let frames = profile.frames.iter().map(|(id, frame)| (frame.module, frame.offset, id));
        let mut frames = Vec::from_iter(frames);
        frames.sort_unstable();
        let (mut spans, mut owners) = (vec![None; frames.len()], vec![FunctionId(0); frames.len()]);
        for in_module in frames.chunk_by(|a, b| a.0 == b.0) {
            let symbols = names.modules[in_module[0].0.index()].symbols;
            let mut span_at = symbols.map(ModuleSymbols::span_cursor);
            for &(module, offset, id) in in_module {
                let span = span_at.as_mut().and_then(|span_at| span_at(offset));
                (spans[id.index()], owners[id.index()]) =
                    (span, names.innermost(module, span).function);
            }
        }
        Self { spans, owners, ..names }
    }

    /// The profile whose frames these are.
    pub fn profile(&self) -> &'p Profile {
        self.profile
    }

    /// The function with this ID.
    pub fn function(&self, id: FunctionId) -> &Function<'p> {
        &self.functions[id.index()]
    }

    /// Every function, by [`FunctionId::index`].
    pub fn functions(&self) -> &[Function<'p>] {
        &self.functions
    }

    /// What each function in the symbols of `module` has become.
    pub(crate) fn functions_of(&self, module: ModuleId) -> &[FunctionId] {
        &self.modules[module.index()].functions
    }

    /// The number of functions.
    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    /// What reports call a module: its file name, and part of its build ID if that is ambiguous.
    pub fn module_label(&self, module: ModuleId) -> &str {
        &self.modules[module.index()].label
    }

    /// Whether `at` has its function's first line for want of a better one, as V8 gives interpreted code.
    pub fn has_stand_in_line(&self, at: Location) -> bool {
        let function = self.function(at.function);
        at.line.is_some()
            && at.line == function.declared
            && self.profile.modules[function.module].name() == "[node]"
    }

    /// Where the samples at `frame` count: the last of its [`Self::chain`].
    pub fn location(&self, frame: FrameId) -> Location<'p> {
        self.innermost(self.profile.frames[frame].module, self.spans[frame.index()])
    }

    /// The function of [`Self::location`].
    pub fn owner(&self, frame: FrameId) -> FunctionId {
        self.owners[frame.index()]
    }

    /// Where samples at any offset in a module would count.
    pub fn location_at(&self, module: ModuleId, offset: ModuleOffset) -> Location<'p> {
        self.innermost(module, self.span(module, offset))
    }

    /// The real function at `frame` and then, with [`Naming::inlines`], those inlined there.
    pub fn chain(&self, frame: FrameId) -> impl DoubleEndedIterator<Item = Location<'p>> {
        self.chain_of(self.profile.frames[frame].module, self.spans[frame.index()])
    }

    /// The functions of `stack`, outermost first. `None` stands for callers that were lost.
    pub fn path(&self, stack: StackId) -> Vec<Option<FunctionId>> {
        self.path_of(stack, |location| location.function)
    }

    /// The same, with any `step` of each function and line.
    pub(crate) fn path_of<T>(&self, stack: StackId, step: fn(Location<'p>) -> T) -> Vec<Option<T>> {
        let (mut path, mut caller) = (Vec::new(), Caller::Stack(stack));
        while let Caller::Stack(id) = caller {
            let stack = self.profile.stacks[id];
            path.extend(self.chain(stack.frame).rev().map(|location| Some(step(location))));
            caller = stack.caller;
        }
        path.extend((caller == Caller::Cut).then_some(None));
        path.reverse();
        path
    }

    /// What reports call a step of a [`Self::path`].
    pub fn symbol(&self, step: Option<FunctionId>) -> &str {
        step.map_or(CUT, |function| &self.function(function).symbol)
    }

    /// The address that reports show: as the linker stated it, less a PE file's image base.
    pub fn shown_address(&self, module: ModuleId, offset: ModuleOffset) -> Option<u64> {
        let symbols = self.modules[module.index()].symbols;
        let stated = symbols.and_then(|symbols| {
            let in_block = symbols.code_block(offset).map(|block| match &block.code {
                Code::Bytes { .. } => Some(block.stated.0.wrapping_add(offset.0 - block.start.0)),
                Code::Listing(listing) => {
                    listing.iter().find(|each| each.offset == offset).map(|each| each.stated.0)
                }
            });
            let stated = in_block.flatten().or(symbols.stated(offset).map(|stated| stated.0))?;
            Some(stated.wrapping_sub(symbols.image_base.0))
        });
        stated.or(self.profile.modules[module].kind.has_addresses().then_some(offset.0))
    }

    fn span(&self, module: ModuleId, offset: ModuleOffset) -> Option<&'p Span> {
        self.modules[module.index()].symbols?.span(offset)
    }

    fn innermost(&self, module: ModuleId, span: Option<&'p Span>) -> Location<'p> {
        let unknown = Location { function: self.modules[module.index()].unknown, line: None };
        self.chain_of(module, span).next_back().unwrap_or(unknown)
    }

    fn chain_of(
        &self,
        module: ModuleId,
        span: Option<&'p Span>,
    ) -> impl DoubleEndedIterator<Item = Location<'p>> {
        let module = &self.modules[module.index()];
        let frames: &[InlineFrame] = span.map_or(&[], |span| &span.chain);
        let depth = if self.naming.inlines { frames.len() } else { frames.len().min(1) };
        let known = frames[..depth].iter().map(|frame| Location {
            function: module.functions[frame.function as usize],
            line: module.symbols.zip(frame.line).map(|(symbols, at)| line(symbols, at)),
        });
        known.chain(frames.is_empty().then_some(Location { function: module.unknown, line: None }))
    }
}

fn line(symbols: &ModuleSymbols, at: SourceLine) -> Line<'_> {
    Line { file: &symbols.files[at.file as usize], number: at.line }
}

/// A label for each module. Builds that share a name are told apart.
fn module_labels(profile: &Profile) -> Vec<String> {
    let mut has_frames = vec![false; profile.modules.len()];
    profile.frames.iter().for_each(|(_, frame)| has_frames[frame.module.index()] = true);
    let mut builds = FxHashMap::<&str, Vec<&Identity>>::default();
    for (id, module) in profile.modules.iter() {
        let builds = builds.entry(module.name()).or_default();
        if has_frames[id.index()]
            && module.identity != Identity::Unknown
            && !builds.contains(&&module.identity)
        {
            builds.push(&module.identity);
        }
    }
    let label = |name: &str, identity: &Identity| {
        let rivals = builds.get(name).filter(|builds| builds.len() > 1);
        match (rivals.and_then(|builds| builds.iter().position(|each| *each == identity)), identity)
        {
            (None, _) => name.to_owned(),
            (Some(index), Identity::File { .. }) => format!("{name}@{}", index + 1),
            (Some(_), _) => format!("{name}@{:.8}", identity.to_string()),
        }
    };
    profile.modules.iter().map(|(_, module)| label(module.name(), &module.identity)).collect()
}
