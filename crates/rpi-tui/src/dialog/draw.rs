//! How a dialog looks. In a low window its extras go first.

use super::{Dialog, Kind, Row};
use crate::keys::{Keymap, List};
use crate::screen::Live;
use crate::text::{self, Line, Style, paragraphs};
use crate::theme::Token;

const LIST_ROWS: usize = 12;
const PREVIEW_ROWS: usize = 3;

impl Dialog {
    /// Gives up a body that does not fit, for printing.
    pub fn overflow(&mut self, width: usize, height: usize, keys: &Keymap) -> Vec<Line> {
        let fits =
            || self.body.iter().all(|row| row.fits(width)) && self.draw(width, usize::MAX, keys).rows.len() <= height;
        if self.body.is_empty() || fits() {
            return Vec::new();
        }
        [self.heading(width), std::mem::take(&mut self.body)].concat()
    }

    fn heading(&self, width: usize) -> Vec<Line> {
        let (sign, color) = if self.is_question() { ("? ", Token::Warning) } else { ("▸ ", Token::Accent) };
        paragraphs(&Line::of(sign, color.bold()), &self.title, Style::BOLD, width)
    }

    pub fn draw(&self, width: usize, height: usize, keys: &Keymap) -> Live {
        let (indent, mut rows) = (Line::margin(), self.heading(width));
        rows.truncate((height / 3).max(1));
        let note = paragraphs(&indent, &self.note, Token::Muted, width);
        if rows.len() + note.len() + 2 + self.rows.len().min(4) <= height {
            rows.extend(note);
        }
        rows.extend(self.body.iter().cloned().chain(self.body.first().map(|_| Line::default())));
        let mut live = Live { rows, caret: None };
        if self.is_question() {
            self.draw_choices(&mut live, width, height);
        } else {
            live.append(self.draw_field(if self.kind == Kind::List { "Type to filter" } else { "" }, width));
        }
        if self.kind == Kind::List {
            let room = height.saturating_sub(live.rows.len() + 1).max(1);
            let previews = room >= 8 && self.rows.iter().any(|row| !row.preview.is_empty());
            let limit = LIST_ROWS.min(if previews { room - PREVIEW_ROWS - 1 } else { room });
            let shown: Vec<_> = self.shown.iter().map(|row| &self.rows[*row]).collect();
            live.rows.extend(list_rows(&shown, self.selected, self.multiple, width, limit));
            live.rows.extend(shown.is_empty().then(|| Line::of("  Nothing matches", Token::Dim)));
            if let Some(row) = self.selected_row().filter(|_| previews) {
                let mut preview = paragraphs(&indent, &self.rows[row].preview, Token::Muted, width);
                preview.resize(PREVIEW_ROWS, Line::default());
                live.rows.push(Line::default());
                live.rows.extend(preview);
            }
        }
        live.rows.push(self.hints(width, keys));
        live
    }

    /// A question's choices are shown whole, since the user has to know what each one covers.
    fn draw_choices(&self, live: &mut Live, width: usize, height: usize) {
        let draw = |index: usize, detailed: bool| {
            let (row, selected) = (&self.rows[index], self.selected == Some(index));
            let gutter = gutter(row, selected, self.multiple);
            let mut lines = paragraphs(&gutter, &row.label, label_style(row, selected), width);
            if detailed || selected {
                lines.extend(paragraphs(&gutter.blank().pad(gutter.width() + 2), &row.detail, Token::Dim, width));
            }
            let mut choice = Live { rows: lines, caret: None };
            choice.append(row.field.filter(|_| selected).map(|hint| self.draw_field(hint, width)).unwrap_or_default());
            choice
        };
        let room = height.saturating_sub(live.rows.len() + 1);
        let detailed = (0..self.rows.len()).map(|index| draw(index, true).rows.len()).sum::<usize>() <= room;
        let mut choices = Live::default();
        let mut selected_end = 0;
        for index in 0..self.rows.len() {
            choices.append(draw(index, detailed));
            selected_end = if self.selected == Some(index) { choices.rows.len() } else { selected_end };
        }
        choices.rows.truncate(selected_end.max(room));
        live.append(choices.tail(room.max(1)));
    }

    fn draw_field(&self, hint: &str, width: usize) -> Live {
        let prompt = Line::of("› ", Token::Accent.bold());
        let mut live = self.field.draw(prompt.clone(), width.saturating_sub(prompt.width()), 1);
        if self.field.is_empty() {
            live.rows = vec![prompt.with(hint, Token::Dim)];
        } else if self.kind == Kind::Secret {
            let dots = "•".repeat(self.text_typed().chars().count().min(width.saturating_sub(3)));
            live = Live { caret: Some((0, 2 + text::width(&dots))), rows: vec![prompt.with(dots, Style::PLAIN)] };
        }
        live.filled(Token::EditorBg)
    }

    fn hints(&self, width: usize, keys: &Keymap) -> Line {
        let position = self.selected.filter(|_| self.shown.len() > 5);
        let hints = [
            position.map(|at| format!("{}/{}", at + 1, self.shown.len())),
            Some(match self.selected {
                Some(_) => keys.hint(List::Accept, "accept"),
                None => keys.hint(List::Down, "to choose"),
            }),
            self.multiple.then(|| keys.hint(List::Toggle, "tick")),
            self.switch.map(|other| keys.hint(List::Toggle, other)),
            Some(keys.hint(List::Cancel, "cancel")),
        ];
        text::fields(Line::margin(), hints.into_iter().flatten().map(|hint| Line::of(hint, Token::Dim)), width)
    }
}

/// At most `limit` rows around the selected one, one line each, with details in a column of their own.
pub fn list_rows(rows: &[&Row], selected: Option<usize>, multiple: bool, width: usize, limit: usize) -> Vec<Line> {
    let start = selected.unwrap_or(0).saturating_sub(limit / 2).min(rows.len().saturating_sub(limit));
    let window = start..rows.len().min(start + limit);
    // Measured over more than the window, so that the column seldom moves.
    let near = &rows[start.saturating_sub(100)..rows.len().min(start + 100)];
    let widest = |text: fn(&Row) -> usize| near.iter().map(|row| text(row)).max().unwrap_or(0);
    let labels = widest(|row| text::width(&row.lead) + text::width(&row.label) + 2 * usize::from(row.ticked));
    let details = widest(|row| text::width(&row.detail));
    let room = width.saturating_sub(if multiple { 6 } else { 2 });
    let column = labels.min(room.saturating_sub(details + 2).max(room * 2 / 3));
    let draw = |index: usize| {
        let (row, selected) = (rows[index], selected == Some(index));
        let tick = if row.ticked && !multiple { " ✓" } else { "" };
        let label = Line::of(&row.lead, Token::Dim).with(&row.label, label_style(row, selected));
        let space = if row.detail.is_empty() { room } else { column };
        let mut line = label.clip(space.saturating_sub(text::width(tick))).with(tick, Token::Success);
        if !row.detail.is_empty() {
            line = line.pad(column + 2).with(&row.detail, if selected { Token::Muted } else { Token::Dim });
        }
        let line = gutter(row, selected, multiple).then(&line);
        if selected { line.filled(Token::SelectedBg) } else { line }
    };
    window.map(draw).collect()
}

fn gutter(row: &Row, selected: bool, multiple: bool) -> Line {
    let pointer = Line::of(if selected { "→ " } else { "  " }, Token::Accent.bold());
    match (multiple && row.field.is_none(), row.ticked) {
        (false, _) => pointer,
        (true, true) => pointer.with("[x] ", Token::Success),
        (true, false) => pointer.with("[ ] ", Token::Dim),
    }
}

fn label_style(row: &Row, selected: bool) -> Style {
    match (selected, row.muted) {
        (true, _) => Token::Accent.bold(),
        (false, true) => Token::Muted.into(),
        (false, false) => Style::PLAIN,
    }
}
