//! A timeline's files, which grow round by round so that a killed run keeps its rows.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use wperf_analysis::counts::{Analysis, Summary};
use wperf_engine::{Diagnostic, Error, files};
use wperf_profile::Profile;
use wperf_profile::counts::Timeline;
use wperf_profile::text::printable;
use wperf_render::counts::{StatJson, TimelineCsv, TimelineHeader};

use super::args::Args;
use crate::cli::common::Common;
use crate::cli::output::Output;

/// The files of a timeline. None is touched before the first round.
pub struct TimelineFiles<'a> {
    timeline: Timeline,
    analysis: &'a Analysis,
    /// Where text and JSON go, once the CSV has taken what is its own.
    pub output: Output,
    csv_files: Vec<CsvFile>,
    json_file: Option<JsonFile>,
    rounds_written: usize,
}

impl<'a> TimelineFiles<'a> {
    /// Names the files, and checks that they can be written.
    pub fn plan(
        args: &Args,
        common: &Common,
        timeline: Timeline,
        analysis: &'a Analysis,
    ) -> Result<Self> {
        let mut common = common.clone();
        let pattern = match (&args.output_csv, common.output_path()) {
            (Some(name), _) if args.csv_owns_stdout() => name.clone(),
            (Some(name), _) => common.prefixed(name),
            // As in WindowsPerf, `-o` then names the CSV.
            (None, Some(path)) if !common.json => {
                common.output = None;
                path
            }
            _ if args.cores().len() == 1 => "wperf_core_{core}_{timestamp}.{class}.csv".into(),
            _ => "wperf_system_side_{timestamp}.{class}.csv".into(),
        };
        let csv_files = csv_files(&pattern, &args.cores(), analysis);
        common.quiet |= files::is_standard_stream(&pattern);
        let (output, json_path) = (Output::new(&common), common.output_path());
        ensure!(
            !files::is_standard_stream(&pattern)
                || csv_files.len() == 1 && !output.json_owns_stdout(),
            "standard output can hold only one document; name a file with --output-csv"
        );
        for CsvFile { path, .. } in &csv_files {
            let is_taken =
                [&json_path, &args.data].iter().any(|other| other.as_ref() == Some(path));
            ensure!(
                !is_taken,
                "'{}' is named for two outputs; give each its own file",
                path.display()
            );
            files::check_writable(path)?;
        }
        let json_file =
            json_path.filter(|path| can_grow(path)).map(|path| JsonFile { path, file: None });
        Ok(Self { timeline, analysis, output, csv_files, json_file, rounds_written: 0 })
    }

    /// Writes the round that has just ended. If there is none, a pause has.
    pub fn update(&mut self, profile: &Profile) -> Result<()> {
        let round =
            profile.counts.as_ref().and_then(|counts| counts.rounds.get(self.rounds_written));
        let Some(round) = round else { return self.output.text("sleeping ... done\n") };
        self.rounds_written += 1;
        let summary = self.analysis.round(round);
        for csv in &mut self.csv_files {
            match csv.append(profile, self.timeline, self.analysis, &summary) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => bail!(Error::ClosedPipe),
                result => {
                    result.with_context(|| format!("cannot write '{}'", csv.path.display()))?
                }
            }
        }
        if let Some(json) = &mut self.json_file {
            let entry = StatJson::of_round(
                &profile.run,
                self.analysis,
                &summary,
                &Diagnostic::messages(&profile.warnings),
            );
            (json.append(self.timeline, &entry))
                .with_context(|| format!("cannot write '{}'", json.path.display()))?;
        }
        self.output.text("counting ... done\n")
    }

    /// Ends the CSV files and names them. The caller writes the JSON anew, with the last warnings.
    pub fn finish(self) -> Result<()> {
        for CsvFile { path, open, .. } in self.csv_files {
            let Some((_, mut out)) = open else { continue };
            let name = path.display().to_string();
            writeln!(out).with_context(|| format!("cannot write '{name}'"))?;
            self.output.text(&format!("timeline file: '{}'\n", printable(&name)))?;
        }
        Ok(())
    }
}

fn csv_files(pattern: &Path, cores: &[u32], analysis: &Analysis) -> Vec<CsvFile> {
    let timestamp = chrono::Local::now().format("%Y_%m_%d_%H_%M_%S").to_string();
    let core = cores.first().unwrap_or(&0).to_string();
    let fill = |class| {
        let Some(text) = pattern.to_str() else { return pattern.to_owned() };
        text.replace("{timestamp}", &timestamp)
            .replace("{core}", &core)
            .replace("{class}", class)
            .into()
    };
    let mut files: Vec<CsvFile> = Vec::new();
    for class in TimelineCsv::classes(&analysis.events) {
        let mut path = fill(class);
        // With no {class} in the name, each class would overwrite the one before.
        if files.first().is_some_and(|first| first.path == path) {
            let extension = path.extension().unwrap_or("csv".as_ref()).to_owned();
            path = path.with_extension(class).with_added_extension(extension);
        }
        let is_stamped = pattern.to_string_lossy().contains("{timestamp}");
        files.push(CsvFile { class, path, is_stamped, open: None });
    }
    files
}

struct CsvFile {
    class: &'static str,
    path: PathBuf,
    /// Whether its name has the time, and so is meant to be unlike any other run's.
    is_stamped: bool,
    open: Option<(TimelineCsv, Box<dyn Write + Send>)>,
}

impl CsvFile {
    fn append(
        &mut self,
        profile: &Profile,
        timeline: Timeline,
        analysis: &Analysis,
        round: &Summary,
    ) -> io::Result<()> {
        let mut text = String::new();
        let (layout, out) = match &mut self.open {
            Some(open) => open,
            unopened => {
                let layout = TimelineCsv::new(self.class, analysis, round);
                text = layout.header(&profile.run, timeline, analysis, round);
                let out: Box<dyn Write + Send> = match files::is_standard_stream(&self.path) {
                    true => Box::new(io::stdout()),
                    false if self.is_stamped => Box::new(create_numbered(&mut self.path)?),
                    false => Box::new(create(&self.path)?),
                };
                unopened.insert((layout, out))
            }
        };
        text += &layout.row(analysis, round);
        out.write_all(text.as_bytes())?;
        out.flush()
    }
}

/// Since the run began, an earlier recording may have been moved to `path`.
fn create(path: &Path) -> io::Result<File> {
    files::check_writable(path).map_err(io::Error::other)?;
    File::create(path)
}

/// Creates `path`, or `NAME.2.csv` and so on if another run began in the same second.
fn create_numbered(path: &mut PathBuf) -> io::Result<File> {
    let (first, mut number) = (path.clone(), 1);
    loop {
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            created => return created,
        }
        let extension = first.extension().unwrap_or_default();
        *path = first.with_extension(number.to_string()).with_added_extension(extension);
    }
}

/// A whole document after every round: each entry overwrites the closing brackets, and adds them.
struct JsonFile {
    path: PathBuf,
    file: Option<File>,
}

impl JsonFile {
    const CLOSING: &str = "\n]}\n";

    fn append(&mut self, timeline: Timeline, entry: &StatJson) -> io::Result<()> {
        let (file, before) = match &mut self.file {
            Some(file) => {
                file.seek(SeekFrom::End(-(Self::CLOSING.len() as i64)))?;
                (file, ",".to_owned())
            }
            unopened => {
                let header = serde_json::to_string(&TimelineHeader::from(timeline))?;
                let opening = format!("{},\"timeline\":[", header.trim_end_matches('}'));
                (unopened.insert(create(&self.path)?), opening)
            }
        };
        let entry = serde_json::to_string(entry)?;
        file.write_all(format!("{before}\n{entry}{}", Self::CLOSING).as_bytes())
    }
}

/// False for standard output, pipes and devices, where nothing can be overwritten.
fn can_grow(path: &Path) -> bool {
    !files::is_standard_stream(path)
        && !path.starts_with("/dev")
        && fs::metadata(path).map_or(true, |found| found.is_file())
}
