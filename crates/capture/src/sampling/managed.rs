//! What is read of a runtime while its thread is held, and its frames in the profile.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashSet;
use wperf_profile::symbols::{SourceFile, SourceHash};
use wperf_profile::unwind::{GeneratedFrame, InterpretedFrame, ManagedFrames};
use wperf_profile::{Code, Frame, Profile, path};
use wperf_runtimes::{Location, Runtime, SourceModule, WalkedFrame, python};

/// Below this share of the samples, missed stacks are left to speak for themselves in the report.
const REPORTED_SHARE: f64 = 0.01;
/// Where a Java file is sought below the working folder. A class names only its package and file.
const JAVA_SOURCES: [&str; 4] = ["", "src/", "src/main/java/", "src/main/kotlin/"];

/// What was read of one thread at one sample.
#[derive(Default)]
pub struct ManagedState {
    pub python: python::Stack,
    /// Those of Java or Node.
    pub walked: Option<(Runtime, Vec<WalkedFrame>)>,
    /// The warnings that say why a runtime was not read.
    pub refusals: Vec<Arc<str>>,
    pub origin: Arc<SourceOrigin>,
}

impl ManagedState {
    /// About how many bytes it holds.
    #[cfg(target_os = "linux")]
    pub fn size(&self) -> usize {
        self.python.size() + self.walked.as_ref().map_or(0, |(_, frames)| size_of_val(&frames[..]))
    }

    /// Whether there is nothing to record or to say.
    pub fn is_empty(&self) -> bool {
        self.python.is_empty() && self.walked.is_none() && self.refusals.is_empty()
    }
}

/// The warning that the runtime in the file at `path` is not read.
pub fn refusal(path: &Path, why: impl Display) -> Arc<str> {
    format!("{} has native frames only: {why}", path.display()).into()
}

/// Where a process's source files are, and by when they must have been written to be what it runs.
#[derive(Default)]
pub struct SourceOrigin {
    /// What to put before one of its paths to reach the file from here.
    pub root: String,
    /// Its working folder.
    pub folder: Option<String>,
    /// In nanoseconds since 1970.
    pub started: Option<u64>,
    /// For a JVM, the folders and archives that may hold its classes.
    pub class_path: Vec<String>,
}

impl SourceOrigin {
    /// A name such as `<string>` is no file, and a relative one is not relative to us.
    fn find(&self, runtime: Runtime, name: &str) -> SourceFile {
        let compiled = (runtime == Runtime::Java).then(|| self.compiled(name)).flatten();
        let hashed = |path: String| {
            let here = Path::new(&path).is_absolute().then(|| format!("{}{path}", self.root))?;
            // A copy of a project keeps only the times at which its files were written.
            let hash = match compiled.is_some() && written(&here) > compiled {
                true => SourceHash::Outdated,
                false => wperf_symbols::hash_unless_edited(&here, self.started)?,
            };
            Some(SourceFile { path, hash: Some(hash) })
        };
        let found = match &self.folder {
            Some(folder) if runtime == Runtime::Java => {
                JAVA_SOURCES.iter().find_map(|below| hashed(format!("{folder}/{below}{name}")))
            }
            _ => hashed(name.into()),
        };
        found.unwrap_or_else(|| SourceFile { path: name.into(), hash: None })
    }

    /// When the class of the source file `name` was written, or else the newest archive.
    fn compiled(&self, name: &str) -> Option<u64> {
        let folder = Path::new(self.folder.as_ref()?);
        let written =
            |path: PathBuf| written(&format!("{}{}", self.root, folder.join(path).display()));
        // Kotlin puts the functions of `Main.kt` in the class `MainKt`.
        let classes = [name.to_owned(), name.replace(".kt", "Kt")];
        let classes = classes.map(|name| Path::new(&name).with_extension("class"));
        let in_folder =
            |entry: &String| classes.iter().find_map(|it| written(Path::new(entry).join(it)));
        let archives = self.class_path.iter().filter(|entry| entry.ends_with(".jar"));
        (self.class_path.iter().find_map(in_folder))
            .or_else(|| archives.filter_map(|archive| written(archive.into())).max())
    }
}

fn written(path: &str) -> Option<u64> {
    wperf_symbols::time::nanoseconds(fs::metadata(&*path::to_os(path)).ok()?.modified())
}

/// Adds the runtimes' functions and lines to the profile.
#[derive(Default)]
pub struct ManagedNamer {
    modules: BTreeMap<Runtime, SourceModule>,
    refusals: FxHashSet<Arc<str>>,
    python_stacks: u64,
    cut_python_stacks: u64,
}

impl ManagedNamer {
    /// The frames of `state`. Each refusal becomes a warning, once.
    pub fn frames(&mut self, profile: &mut Profile, state: &ManagedState) -> ManagedFrames {
        for refusal in state.refusals.iter().filter(|&it| self.refusals.insert(it.clone())) {
            profile.warn(Code::NotMeasured, &**refusal);
        }
        self.python_stacks += u64::from(!state.python.is_empty());
        self.cut_python_stacks += u64::from(state.python.is_cut());
        let mut frame = |runtime, location: &Location| -> Frame {
            let new = || SourceModule::new(profile, runtime);
            let module = self.modules.entry(runtime).or_insert_with(new);
            module.frame(profile, location, |name| state.origin.find(runtime, name))
        };
        let mut frames = ManagedFrames::default();
        for (location, stack_address) in state.python.locations() {
            let frame = frame(Runtime::Python, &location);
            frames.interpreted.push(InterpretedFrame { frame, stack_address });
        }
        if let Some((runtime, walked)) = &state.walked {
            frames.generated.extend(walked.iter().map(|it| GeneratedFrame {
                pc: it.pc,
                sp: it.sp,
                frames: it.locations.iter().map(|location| frame(*runtime, location)).collect(),
                caller: it.caller,
            }));
            frames.generated.sort_by_key(|frame| frame.sp);
        }
        frames
    }

    /// Warns if many stacks could not be read.
    pub fn finish(&self, profile: &mut Profile) {
        let Self { python_stacks: all, cut_python_stacks: cut, .. } = *self;
        if cut as f64 > all as f64 * REPORTED_SHARE {
            profile.warn(Code::CutStacks, format!(
                "{cut} of {all} Python stacks were changing when sampled, or are over 4000 frames \
                 deep; their samples stand under `[frames not read]`"
            ));
        }
    }
}
