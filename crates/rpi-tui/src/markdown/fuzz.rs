//! The fuzz target for Markdown as it streams.

use super::{Stream, render};

/// A text that comes in pieces is drawn as the whole is, and no control character in it reaches the terminal.
pub fn markdown(input: &[u8]) {
    let (text, width) = (String::from_utf8_lossy(input), 1 + input.len() % 40);
    let (mut stream, mut lines) = (Stream::default(), Vec::new());
    for piece in text.chars().collect::<Vec<_>>().chunks(1 + input.len() % 7) {
        lines.extend(stream.push(&String::from_iter(piece), width));
        stream.preview(width);
    }
    lines.extend(stream.finish(width));
    assert_eq!(lines, render(&text, width));
    for line in &lines {
        assert!(!line.text().contains(|char: char| char.is_control() && char != '\t'), "{line:?}");
    }
}

#[test]
fn seeds() {
    testkit::run_seeds("markdown", markdown);
}
