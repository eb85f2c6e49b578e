//! The text of source lines, from files that are each read once.

use std::collections::HashMap;

use wperf_analysis::Line;
use wperf_profile::symbols::SourceFile;
use wperf_symbols::SourceFinder;

/// The text of source lines, from files that are each read once.
pub struct SourceLines {
    finder: SourceFinder,
    files: HashMap<SourceFile, Vec<String>>,
    /// Why the first file that was asked for, which is the hottest, cannot be shown.
    pub note: Option<String>,
}

impl SourceLines {
    pub fn new(finder: SourceFinder) -> Self {
        Self { finder, files: HashMap::new(), note: None }
    }

    pub fn text(&mut self, line: Line) -> Option<String> {
        if !self.files.contains_key(line.file) {
            let found = self.finder.find(line.file);
            if let Err(problem) = &found
                && self.files.is_empty()
            {
                self.note = Some(format!("no source text: {}; {}", problem.reason, problem.remedy));
            }
            let lines = found.iter().flat_map(|source| source.text.lines()).map(String::from);
            self.files.insert(line.file.clone(), lines.collect());
        }
        self.files.get(line.file)?.get((line.number as usize).checked_sub(1)?).cloned()
    }
}
