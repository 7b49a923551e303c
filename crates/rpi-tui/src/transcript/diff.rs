//! Numbered diffs, with the changed words marked.

use std::ops::Range;

use similar::DiffTag;
use similar::algorithms::{Capture, Compact, Replace, myers};
use unicode_segmentation::UnicodeSegmentation;

use super::Look;
use crate::highlight::Lexer;
use crate::text::{Line, Style};
use crate::theme::Token;

/// Longer lines are not compared word by word.
const LONGEST_COMPARED: usize = 600;
/// While folding, a line that wraps further than this is cut.
const ROWS_PER_LINE: usize = 4;

struct Row<'a> {
    sign: char,
    /// Empty for a gap.
    number: &'a str,
    text: &'a str,
}

/// Draws the first `limit` lines of a diff in the form of [`rpi_protocol::ToolDetails::diff`].
pub fn lines(diff: &str, path: &str, limit: usize, look: &Look) -> Vec<Line> {
    let rows: Vec<_> = diff.lines().take(limit).map(parse).collect();
    draw(&rows, diff.lines().count(), path, look)
}

/// Draws the first `limit` lines of a file that did not exist before.
pub fn new_file(content: &str, path: &str, limit: usize, look: &Look) -> Vec<Line> {
    let numbered: Vec<_> = content.lines().take(limit).zip(1_u64..).map(|(text, at)| (at.to_string(), text)).collect();
    let rows: Vec<_> = numbered.iter().map(|(number, text)| Row { sign: '+', number, text }).collect();
    draw(&rows, content.lines().count(), path, look)
}

/// ` +3 -1`.
pub fn counts(added: u64, removed: u64) -> Line {
    let parts = [('+', added, Token::ToolDiffAdded), ('-', removed, Token::ToolDiffRemoved)];
    let parts = parts.into_iter().filter(|(_, count, _)| *count > 0);
    parts.fold(Line::default(), |line, (sign, count, color)| line.with(format!(" {sign}{count}"), color))
}

pub fn counts_of(diff: &str) -> Line {
    let count = |sign| diff.lines().filter(|line| line.starts_with(sign)).count() as u64;
    counts(count('+'), count('-'))
}

fn parse(line: &str) -> Row<'_> {
    let mut chars = line.chars();
    let (sign, rest) = (chars.next().unwrap_or(' '), chars.as_str().trim_start_matches(' '));
    let (number, text) = rest.split_at(rest.find(|char: char| !char.is_ascii_digit()).unwrap_or(rest.len()));
    Row { sign, number, text: text.strip_prefix(' ').unwrap_or(text) }
}

fn draw(rows: &[Row<'_>], total: usize, path: &str, look: &Look) -> Vec<Line> {
    let mut code = highlighted(rows, path);
    mark_changed_words(rows, &mut code);
    let digits = rows.iter().map(|row| row.number.len()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for (Row { sign, number, .. }, code) in rows.iter().zip(code) {
        let gutter = |number: &str| {
            let text = format!("  {number:>digits$} {sign} ");
            match sign {
                '+' => Line::of(text, Token::ToolDiffAdded).filled(Token::ToolSuccessBg),
                '-' => Line::of(text, Token::ToolDiffRemoved).filled(Token::ToolErrorBg),
                _ => Line::of(text, Token::ToolDiffContext),
            }
        };
        let room = look.width.saturating_sub(digits + 5).max(1);
        let code = code.clip(room.saturating_mul(look.limit(ROWS_PER_LINE)));
        lines.extend(Line::indent(code.split(room), &gutter(number), &gutter("")));
    }
    lines.extend(look.hidden(total - rows.len(), "more").map(|row| Line::margin().then(&row)));
    lines
}

/// The old and the new file each have a lexer, and both start afresh after a gap.
fn highlighted(rows: &[Row<'_>], path: &str) -> Vec<Line> {
    let fresh = Lexer::for_path(path);
    let (mut old, mut new) = (fresh, fresh);
    let color = |row: &Row<'_>| match row.sign {
        '-' => old.color(Line::default(), row.text),
        '+' => new.color(Line::default(), row.text),
        _ if row.number.is_empty() => {
            (old, new) = (fresh, fresh);
            Line::of(if row.text == "..." { "⋮" } else { row.text }, Token::ToolDiffContext)
        }
        _ => {
            let line = new.color(Line::default(), row.text);
            old = new;
            line
        }
    };
    rows.iter().map(color).collect()
}

/// Pairs the removed lines of each change with the added ones, in order.
fn mark_changed_words(rows: &[Row<'_>], code: &mut [Line]) {
    let mut start = 0;
    for change in rows.chunk_by(|a, b| a.sign == b.sign || (a.sign, b.sign) == ('-', '+')) {
        let removed = change.iter().take_while(|row| row.sign == '-').count();
        let (old, new) = code[start..start + change.len()].split_at_mut(removed);
        for (old, new) in old.iter_mut().zip(new) {
            for (before, after) in changed_words(old.text(), new.text()) {
                old.restyle(before, |_| Style { mark: Some(Token::ToolDiffRemovedBg), ..Style::PLAIN });
                new.restyle(after, |_| Style { mark: Some(Token::ToolDiffAddedBg), ..Style::PLAIN });
            }
        }
        start += change.len();
    }
}

/// The bytes that differ, in the old line and the new. Lines with little in common get no marks, which would be noise.
fn changed_words(old: &str, new: &str) -> Vec<(Range<usize>, Range<usize>)> {
    if old.len().max(new.len()) > LONGEST_COMPARED {
        return Vec::new();
    }
    let (old_words, new_words) = (words(old), words(new));
    let bytes =
        |words: &[&str], range: Range<usize>| words[..range.start].concat().len()..words[..range.end].concat().len();
    // Naming the algorithm keeps the library's others out of the binary.
    let mut steps = Compact::new(Replace::new(Capture::new()), &old_words, &new_words);
    let Ok(()) = myers::diff(&mut steps, &old_words, 0..old_words.len(), &new_words, 0..new_words.len());
    let changes = steps.into_inner().into_inner().into_ops().into_iter().filter(|step| step.tag() != DiffTag::Equal);
    let changes: Vec<_> =
        changes.map(|step| (bytes(&old_words, step.old_range()), bytes(&new_words, step.new_range()))).collect();
    let kept = old.trim().len().saturating_sub(changes.iter().map(|(before, _)| before.len()).sum());
    if kept * 5 >= old.trim().len().min(new.trim().len()) * 2 { changes } else { Vec::new() }
}

/// Runs of letters and digits, and every other character by itself.
fn words(text: &str) -> Vec<&str> {
    let is_letter = |grapheme: &str| grapheme.starts_with(|char: char| char.is_alphanumeric() || char == '_');
    let graphemes: Vec<_> = text.grapheme_indices(true).collect();
    let runs = graphemes.chunk_by(|(_, a), (_, b)| is_letter(a) && is_letter(b));
    runs.map(|run| &text[run[0].0..][..run.iter().map(|(_, grapheme)| grapheme.len()).sum()]).collect()
}
