//! The bytes that draw one line.

use std::fmt::Write;

use unicode_segmentation::UnicodeSegmentation;

use crate::text::{Line, Style};
use crate::theme::{Color, Theme, Token};

/// Writes `line` from byte `from`, after erasing the rest of the row if asked to, and leaves no style set.
pub fn paint(out: &mut String, line: &Line, from: usize, erase: bool, theme: &Theme) {
    let mut current = String::new();
    let mut switch = |out: &mut String, wanted: String| {
        if wanted != current {
            let _ = write!(out, "\x1b[0{wanted}m");
            current = wanted;
        }
    };
    if erase {
        switch(out, parameters(Style::PLAIN, line.fill, theme));
        out.push_str("\x1b[K");
    }
    for span in line.spans(from..line.text().len()) {
        switch(out, parameters(span.style, line.fill, theme));
        match span.link.filter(|url| url.bytes().all(|byte| byte.is_ascii_graphic())) {
            Some(url) => out.push_str(&format!("\x1b]8;;{url}\x1b\\{}\x1b]8;;\x1b\\", span.text)),
            None => out.push_str(span.text),
        }
    }
    switch(out, String::new());
}

/// The style's SGR parameters, each after a semicolon.
fn parameters(style: Style, fill: Option<Token>, theme: &Theme) -> String {
    let color = |token: Option<Token>| token.map(|token| theme.color(token)).filter(|color| *color != Color::Default);
    let background = color(style.mark).or(color(fill));
    // The terminal's own text colour need not be readable on a background of ours.
    let ink = if background.is_some() { Token::UserMessageText } else { Token::Text };
    let attributes = [
        (style.bold, ";1"),
        (style.color.is_some_and(|token| theme.is_faint(token)), ";2"),
        (style.italic, ";3"),
        (style.underline, ";4"),
        (style.mark.is_some() && color(style.mark).is_none(), ";7"),
        (style.strike, ";9"),
    ];
    let mut parameters: String = attributes.into_iter().filter_map(|(set, code)| set.then_some(code)).collect();
    for (layer, color) in [(38, color(style.color).or(color(Some(ink)))), (48, background)] {
        let _ = match color {
            Some(Color::Indexed(index)) => write!(parameters, ";{layer};5;{index}"),
            Some(Color::Rgb(red, green, blue)) => write!(parameters, ";{layer};2;{red};{green};{blue}"),
            Some(Color::Default) | None => Ok(()),
        };
    }
    parameters
}

/// How many bytes at the start of the two lines look the same, and end in a column that all terminals agree on.
pub fn shared_start(old: &Line, new: &Line) -> usize {
    let mut styled = 0;
    for (old, new) in old.spans(0..old.text().len()).zip(new.spans(0..new.text().len())) {
        if (old.style, old.link) == (new.style, new.link) {
            styled += old.text.len().min(new.text.len());
        }
        if old != new {
            break;
        }
    }
    let certain = |grapheme: &str| grapheme.len() < 4 && grapheme.chars().count() == 1;
    let pairs = old.text().graphemes(true).zip(new.text().grapheme_indices(true));
    let same = pairs.take_while(|(old, (at, new))| old == new && certain(new) && at + new.len() <= styled);
    same.last().map_or(0, |(_, (at, grapheme))| at + grapheme.len())
}
