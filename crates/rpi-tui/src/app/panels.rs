//! The panels that plugins keep on screen. Nothing can float over a scrollback, so they take rows of their own, and
//! share them where they do not overlap.

use rpi_protocol::{Panel, Side};

use crate::text::{Line, Style, output};
use crate::theme::Token;

const BODY_ROWS: usize = 8;
/// A border, its padding, and a wide character.
const NARROWEST: usize = 6;

pub fn draw<'a>(panels: impl Iterator<Item = &'a Panel>, window: usize) -> Vec<Line> {
    let mut placed: Vec<_> = panels.filter(|panel| panel.min_width <= window).map(|it| place(it, window)).collect();
    let mut rows = Vec::new();
    while !placed.is_empty() {
        let overlaps = |(at, panel): (usize, &Placed)| placed[..at].iter().any(|other| other.overlaps(panel));
        let count = placed.iter().enumerate().position(overlaps).unwrap_or(placed.len());
        let mut band: Vec<_> = placed.drain(..count).collect();
        band.sort_by_key(|panel| panel.left);
        for index in 0..band.iter().map(|panel| panel.rows.len()).max().unwrap_or(0) {
            let parts = band.iter().filter_map(|panel| Some((panel.left, panel.rows.get(index)?)));
            rows.push(parts.fold(Line::default(), |row, (left, part)| row.pad(left).then(part)));
        }
    }
    rows
}

struct Placed {
    left: usize,
    width: usize,
    rows: Vec<Line>,
}

impl Placed {
    fn overlaps(&self, other: &Self) -> bool {
        self.left < other.left + other.width && other.left < self.left + self.width
    }
}

fn place(panel: &Panel, window: usize) -> Placed {
    let width = panel.width.unwrap_or(window).max(NARROWEST).min(window);
    let spare = window - width;
    let left = match panel.side {
        Side::Left => 0,
        Side::Center => spare / 2,
        Side::Right => spare,
    };
    Placed { left: left.saturating_add_signed(panel.offset).min(spare), width, rows: rows(panel, width) }
}

fn rows(panel: &Panel, width: usize) -> Vec<Line> {
    let edge = |text: &str| Line::of(text, Token::Border);
    let room = width.saturating_sub(if panel.border { 4 } else { 2 });
    let title = Line::of(output::settle(&panel.title), Token::Accent).clip(room);
    let body = panel.text.lines().flat_map(|line| highlighted(panel, line).wrap(room));
    let body = body.take(panel.max_rows.unwrap_or(BODY_ROWS));
    if !panel.border {
        let title = (!title.is_empty()).then(|| Line::margin().then(&title));
        return title.into_iter().chain(body.map(|row| edge("│ ").then(&row))).collect();
    }
    let rule = |start: Line, end: &str| {
        let dashes = "─".repeat(width.saturating_sub(start.width() + 1));
        start.then(&edge(&(dashes + end)))
    };
    let top = if title.is_empty() { edge("╭") } else { edge("╭ ").then(&title).then(&edge(" ")) };
    let body = body.map(|row| edge("│ ").then(&row.pad(room)).then(&edge(" │")));
    [rule(top, "╮")].into_iter().chain(body).chain([rule(edge("╰"), "╯")]).collect()
}

fn highlighted(panel: &Panel, text: &str) -> Line {
    let mut line = Line::of(output::settle(text), Token::Muted);
    let text = line.text().to_owned();
    for (wanted, color) in panel.highlights.iter().filter(|(wanted, _)| !wanted.is_empty()) {
        for (at, found) in text.match_indices(wanted) {
            line.restyle(at..at + found.len(), |_| Style::from(token(color)));
        }
    }
    line
}

/// The theme's nearest role, so that the text can be read on any background.
fn token(color: &str) -> Token {
    match color {
        "success" | "green" => Token::Success,
        "error" | "red" => Token::Error,
        "warning" | "yellow" => Token::Warning,
        "dim" | "gray" | "grey" => Token::Dim,
        "muted" => Token::Muted,
        "text" => Token::Text,
        _ => Token::Accent,
    }
}
