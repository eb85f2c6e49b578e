//! The chosen function's source beside its instructions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use wperf_engine::{
    Cost, Detail, Error, InstructionRow, Query, Row, SourceLines, SourceLocation, View,
};
use wperf_profile::IndexSort;
use wperf_profile::text::file_name;

use super::{Action, Pane};
use crate::list::{Cursor, heat};
use crate::scope::{Scope, contains, share, shown};

/// Lines of context around each line of the function.
const CONTEXT: u32 = 8;
/// On a narrower screen, the instructions go under the source.
const MIN_WIDTH_SIDE_BY_SIDE: u16 = 120;

#[derive(Default)]
pub struct SourcePane {
    function: String,
    total: Cost,
    lines: Vec<SourceRow>,
    instructions: Vec<InstructionRow>,
    /// Why there is no text.
    problem: Option<String>,
    sources: Option<SourceLines>,
    line_cursor: Cursor,
    instruction_cursor: Cursor,
    in_instructions: bool,
}

#[derive(Default)]
struct SourceRow {
    location: Option<SourceLocation>,
    own: Cost,
    with_calls: Cost,
    text: String,
}

impl SourcePane {
    fn lay_out(&mut self, own: &Row, with_calls: &Row, sources: &mut SourceLines) {
        fn key(at: &Option<SourceLocation>) -> Option<(String, u32)> {
            at.as_ref().map(|at| (at.file.path.clone(), at.number))
        }
        fn row<'a>(
            rows: &'a mut BTreeMap<Option<(String, u32)>, SourceRow>,
            at: &Option<SourceLocation>,
        ) -> &'a mut SourceRow {
            rows.entry(key(at))
                .or_insert_with(|| SourceRow { location: at.clone(), ..SourceRow::default() })
        }
        let mut rows = BTreeMap::new();
        own.lines.iter().for_each(|line| row(&mut rows, &line.location).own = line.cost);
        with_calls
            .lines
            .iter()
            .for_each(|line| row(&mut rows, &line.location).with_calls = line.cost);

        self.problem = None;
        let listed = with_calls.instructions.iter().map(|it| &it.location);
        let known = with_calls.lines.iter().map(|it| &it.location).chain(listed).flatten();
        let known: BTreeMap<_, _> = known.map(|at| ((&at.file.path, at.number), at)).collect();
        for at in known.into_values() {
            match sources.file(&at.file) {
                Ok(text) => {
                    let last = at.number.saturating_add(CONTEXT).min(text.len() as u32);
                    for number in at.number.saturating_sub(CONTEXT).max(1)..=last {
                        let near = Some(SourceLocation { number, ..at.clone() });
                        row(&mut rows, &near).text = shown(&text[number as usize - 1]);
                    }
                }
                Err(problem) => {
                    self.problem.get_or_insert(format!("{}; {}", problem.reason, problem.remedy));
                }
            }
        }
        self.lines = rows.into_values().collect();
    }

    /// The lines that have samples, hottest first.
    fn by_heat(&self) -> Vec<usize> {
        let mut sampled: Vec<_> =
            (0..self.lines.len()).filter(|&at| self.lines[at].with_calls.samples > 0).collect();
        sampled.index_sort_by_key(|&at| Reverse(self.lines[at].with_calls));
        sampled
    }

    fn location(&self) -> Option<&Option<SourceLocation>> {
        Some(&self.lines.get(self.line_cursor.index)?.location)
    }

    /// Puts the other cursor on what belongs to the one that moved.
    fn follow(&mut self) {
        if self.in_instructions {
            let location =
                self.instructions.get(self.instruction_cursor.index).map(|it| &it.location);
            if let Some(at) = self.lines.iter().position(|row| Some(&row.location) == location) {
                self.line_cursor.jump(at);
            }
        } else {
            let all = self.instructions.iter().enumerate();
            let of_line = all
                .filter(|(_, it)| self.lines.is_empty() || Some(&it.location) == self.location());
            if let Some((at, _)) = of_line.min_by_key(|(_, it)| Reverse(it.cost)) {
                self.instruction_cursor.jump(at);
            }
        }
    }

    fn go_to_line(&mut self, at: Option<usize>) {
        self.line_cursor.jump(at.unwrap_or(self.line_cursor.index));
        self.in_instructions = false;
        self.follow();
    }

    fn draw_lines(&mut self, frame: &mut Frame, area: Rect) {
        let file = self.location().and_then(|at| Some(file_name(&at.as_ref()?.file.path)));
        let header = shown(&format!("   self   total  line  {}", file.unwrap_or_default()));
        self.line_cursor.draw(
            frame,
            area,
            (&header, self.lines.len()),
            !self.in_instructions,
            |at| {
                let SourceRow { location, own, with_calls, text } = &self.lines[at];
                let line = location.as_ref().map_or("       (no source line)".into(), |at| {
                    format!("{:5}  {text}", at.number)
                });
                let text = format!(
                    "{} {} {line}",
                    share(*own, self.total),
                    share(*with_calls, self.total)
                );
                Line::styled(text, heat(with_calls.percent_of(self.total)))
            },
        );
    }

    fn draw_instructions(&mut self, frame: &mut Frame, area: Rect) {
        let (location, header) = (self.location().cloned(), "  total  line  address  instruction");
        self.instruction_cursor.draw(
            frame,
            area,
            (header, self.instructions.len()),
            self.in_instructions,
            |at| {
                let InstructionRow { address, text, cost, location: own, .. } =
                    &self.instructions[at];
                let number = own.as_ref().map(|at| at.number.to_string()).unwrap_or_default();
                let text = format!(
                    "{} {number:>5} {address:8x}  {}",
                    share(*cost, self.total),
                    shown(text)
                );
                let line = Line::styled(text, heat(cost.percent_of(self.total)));
                if location.as_ref() == Some(own) { line.bold() } else { line }
            },
        );
    }
}

impl Pane for SourcePane {
    fn load(&mut self, scope: &Scope) -> Result<(), Error> {
        let function = scope.function.unwrap_or_default();
        let keep = self.location().filter(|_| self.function == function).cloned();
        let query = Query { detail: Detail::Code, ..scope.view_of_function(View::Functions) };
        let own =
            scope.ask(&Query { inclusive: false, ..query.clone() })?.rows.pop().unwrap_or_default();
        let mut table = scope.ask(&Query { inclusive: true, ..query })?;
        let with_calls = table.rows.pop().unwrap_or_default();
        let mut sources = self.sources.take().unwrap_or_else(|| scope.profile.sources());
        self.lay_out(&own, &with_calls, &mut sources);
        (self.function, self.total, self.sources) = (function.into(), table.total, Some(sources));
        self.instructions = with_calls.instructions;
        match self.lines.iter().position(|row| Some(&row.location) == keep.as_ref()) {
            Some(kept) => self.line_cursor.jump(kept),
            None => self.go_to_line(self.by_heat().first().copied()),
        }
        Ok(())
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let note = match &self.problem {
            Some(problem) => format!("no source text: {problem}"),
            None if self.lines.is_empty() => {
                "no lines or code are known, or it has no samples here; see Warnings".into()
            }
            None => String::new(),
        };
        let note_height = Constraint::Length((!note.is_empty()).into());
        let [title, note_area, body] =
            Layout::vertical([Constraint::Length(1), note_height, Constraint::Fill(1)]).areas(area);
        frame.render_widget(Line::from(format!(" {}", shown(&self.function))).bold(), title);
        frame.render_widget(Line::from(format!(" {}", shown(&note))), note_area);
        if self.instructions.is_empty() {
            return self.draw_lines(frame, body);
        }
        let halves = [Constraint::Fill(1); 2];
        let layout = match area.width >= MIN_WIDTH_SIDE_BY_SIDE {
            true => Layout::horizontal(halves).spacing(1),
            false => Layout::vertical(halves),
        };
        let [lines, instructions] = layout.areas(body);
        self.draw_lines(frame, lines);
        self.draw_instructions(frame, instructions);
    }

    fn press(&mut self, key: KeyCode) -> Action {
        match key {
            KeyCode::Char('c') => return Action::Open(super::Tab::Calls),
            KeyCode::Left | KeyCode::Right | KeyCode::Char('h' | 'l') => {
                self.in_instructions = !self.in_instructions && !self.instructions.is_empty();
            }
            KeyCode::Char('n') => {
                let sampled = self.by_heat();
                let next = sampled.iter().skip_while(|&&at| at != self.line_cursor.index).nth(1);
                self.go_to_line(next.or(sampled.first()).copied());
            }
            _ => {
                let has_moved = match self.in_instructions {
                    true => self.instruction_cursor.press(key, self.instructions.len()),
                    false => self.line_cursor.press(key, self.lines.len()),
                };
                if has_moved {
                    self.follow();
                }
            }
        }
        Action::None
    }

    fn keys(&self) -> &'static str {
        "n next hot line  ←→ side  c calls"
    }

    fn search(&mut self, text: &str) {
        self.go_to_line(
            self.lines.iter().position(|row| !text.is_empty() && contains(&row.text, text)),
        );
    }
}
