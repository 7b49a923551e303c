//! How much of an output the model gets.
//!
//! Output is cut between lines, which cannot split a key. A line that must be cut is masked first.

use rpi_agent::Secrets;
use rpi_protocol::{ToolDetails, ToolOutput, Truncation};

pub const MAX_LINES: usize = 2000;
pub const MAX_BYTES: usize = 50 << 10;

/// Longer than any key. This much is dropped next to a cut that was made before masking.
pub const KEY_MARGIN: usize = 8 << 10;

/// The first lines of an output, up to the caps.
pub struct Head {
    text: String,
    lines: usize,
    max_lines: usize,
}

impl Head {
    pub fn new(max_lines: usize) -> Self {
        Self { text: String::new(), lines: 0, max_lines: max_lines.min(MAX_LINES) }
    }

    /// Adds a line, with its line end, if it fits.
    pub fn push(&mut self, line: &str) -> bool {
        let fits = !self.has_all_lines() && self.text.len() + line.len() <= MAX_BYTES;
        if fits {
            self.text.push_str(line);
            self.lines += 1;
        }
        fits
    }

    pub fn lines(&self) -> usize {
        self.lines
    }

    pub fn has_all_lines(&self) -> bool {
        self.lines >= self.max_lines
    }

    pub fn into_text(self) -> String {
        self.text
    }

    /// The result for the model, which ends in `notice` because more was left out.
    pub fn truncated(self, notice: &str, total_lines: u64, total_bytes: u64) -> ToolOutput {
        let truncation = truncation(&self.text, self.has_all_lines(), total_lines, total_bytes);
        ToolOutput::text(with_notice(self.text, notice))
            .with_details(ToolDetails { truncation: Some(truncation), ..ToolDetails::default() })
    }
}

/// A result that lists `items`, one a line, up to `limit`. `hint` says how to get the rest.
pub fn listing(items: &[String], limit: usize, if_empty: &str, hint: &str) -> ToolOutput {
    let mut head = Head::new(limit);
    if items.is_empty() {
        ToolOutput::text(if_empty)
    } else if items.iter().all(|item| head.push(&format!("{item}\n"))) {
        ToolOutput::text(head.into_text().trim_end_matches('\n'))
    } else {
        let notice = format!("Showing {} of {}. {hint}", head.lines(), items.len());
        head.truncated(&notice, items.len() as u64, items.iter().map(|item| item.len() as u64 + 1).sum())
    }
}

pub fn truncation(shown: &str, by_lines: bool, total_lines: u64, total_bytes: u64) -> Truncation {
    Truncation {
        truncated: true,
        truncated_by: Some(if by_lines { "lines" } else { "bytes" }.to_owned()),
        total_lines,
        total_bytes,
        output_lines: shown.lines().count() as u64,
        output_bytes: shown.len() as u64,
    }
}

/// Adds a bracketed notice, after a blank line.
pub fn with_notice(text: String, notice: &str) -> String {
    with_paragraph(text, &format!("[{notice}]"))
}

pub fn with_paragraph(mut text: String, paragraph: &str) -> String {
    if !text.is_empty() {
        text.push_str(if text.ends_with('\n') { "\n" } else { "\n\n" });
    }
    text + paragraph
}

/// At most `max` bytes from the start of `line`, and `…` if there is more. Past `max + KEY_MARGIN` bytes, `line` may
/// itself be cut anywhere.
pub fn clip(line: &[u8], max: usize, secrets: &Secrets) -> String {
    let read = line.len().min(max + KEY_MARGIN);
    let mut text = String::from_utf8_lossy(&line[..read]).into_owned();
    secrets.mask(&mut text);
    let trusted = if read == max + KEY_MARGIN { text.len().saturating_sub(KEY_MARGIN) } else { text.len() };
    let end = text.floor_char_boundary(trusted.min(max));
    if end < text.len() {
        text.replace_range(end.., "…");
    }
    text
}

pub fn count_newlines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}

/// A size for people, such as `12.5 MiB`.
pub fn size(bytes: u64) -> String {
    match bytes {
        ..1024 => format!("{bytes} bytes"),
        1024..0x10_0000 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.1} MiB", bytes as f64 / 1024.0 / 1024.0),
    }
}
