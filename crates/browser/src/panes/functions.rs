//! Every function, with its own cost and its cost with callees.

use std::cmp::Reverse;

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::text::Line;
use wperf_engine::{Error, Query, View};
use wperf_profile::IndexSort;
use wperf_render::number::with_commas;

use super::{Action, Pane, Tab};
use crate::list::{Cursor, heat};
use crate::scope::{Scope, Table, contains, share, shown};

#[derive(Default)]
pub struct Functions {
    table: Table,
    /// The rows that pass the search, in the order shown.
    order: Vec<usize>,
    /// Unset until the user or the first query has chosen.
    by_total: Option<bool>,
    search: String,
    cursor: Cursor,
}

impl Functions {
    fn arrange(&mut self, keep: Option<String>) {
        let rows = &self.table.rows;
        self.order = (0..rows.len()).filter(|&at| contains(&rows[at].name, &self.search)).collect();
        if self.by_total != Some(true) {
            self.order.index_sort_by_key(|&at| Reverse(rows[at].own));
        }
        let kept = self.order.iter().position(|&at| Some(&rows[at].name) == keep.as_ref());
        self.cursor.jump(kept.unwrap_or(0));
    }
}

impl Pane for Functions {
    fn load(&mut self, scope: &Scope) -> Result<(), Error> {
        // A cursor at the top stays there, so that a live view shows what is hottest now.
        let keep = self.function().filter(|_| self.cursor.index > 0).map(String::from);
        self.by_total.get_or_insert(scope.query.inclusive);
        self.table = scope.ask(&Query { inclusive: true, ..scope.view(View::Functions) })?;
        self.arrange(keep);
        Ok(())
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let (Table { rows, total, unit }, by_total) = (&self.table, self.by_total == Some(true));
        let shares = if by_total { "   self ▾ total" } else { " ▾ self   total" };
        let header = &*format!("{shares} {:>10}  function", unit.plural());
        self.cursor.draw(frame, area, (header, self.order.len()), true, |at| {
            let row = &rows[self.order[at]];
            let ranked = if by_total { row.cost } else { row.own };
            let (own, all) = (share(row.own, *total), share(row.cost, *total));
            let text =
                format!("{own} {all} {:>10}  {}", with_commas(ranked.samples), shown(&row.name));
            Line::styled(text, heat(ranked.percent_of(*total)))
        });
    }

    fn press(&mut self, key: KeyCode) -> Action {
        match key {
            KeyCode::Enter => return Action::Open(Tab::Source),
            KeyCode::Char('c') => return Action::Open(Tab::Calls),
            KeyCode::Char('s') => {
                self.by_total = Some(self.by_total != Some(true));
                self.arrange(None);
            }
            _ => drop(self.cursor.press(key, self.order.len())),
        }
        Action::None
    }

    fn keys(&self) -> &'static str {
        "Enter source  c calls  s sort"
    }

    fn function(&self) -> Option<&str> {
        Some(&self.table.rows.get(*self.order.get(self.cursor.index)?)?.name)
    }

    fn search(&mut self, text: &str) {
        let keep = self.function().filter(|_| text.is_empty()).map(String::from);
        self.search = text.into();
        self.arrange(keep);
    }
}
