//! `read`, and the files that the user attaches to a prompt.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use rpi_agent::{Call, CancellationToken, Secrets, ToolError, ToolResult, blocking};
use rpi_protocol::{Block, Image, ToolOutput};
use serde::Deserialize;

use super::INTERRUPTED;
use crate::files::disk::{self, Opened};
use crate::files::{Lines, Place, Purpose};
use crate::output::{self, Head, KEY_MARGIN, MAX_BYTES, MAX_LINES, count_newlines, size};
use crate::{Workspace, arguments, images};

/// An attached text may fill much of a large window, but no more.
const MAX_ATTACHED_BYTES: u64 = 2 << 20;

#[derive(Deserialize)]
pub struct Arguments {
    path: String,
    #[serde(default, deserialize_with = "arguments::count")]
    offset: Option<usize>,
    #[serde(default, deserialize_with = "arguments::count")]
    limit: Option<usize>,
}

pub async fn read(workspace: &Workspace, Arguments { path, offset, limit }: Arguments, call: &Call) -> ToolResult {
    let lines = Lines { first: offset.unwrap_or(1), limit: limit.map_or(MAX_LINES, |limit| limit.min(MAX_LINES)) };
    let pager = Pager { lines, secrets: workspace.config.secrets.clone(), cancel: call.cancel.clone() };
    match Place::of(workspace, &path, Purpose::Read)? {
        Place::Client(client, path) => {
            // One line more tells whether the file goes on.
            let text = client.read(&path, Some(Lines { limit: lines.limit + 1, ..lines }), call).await?;
            Ok(pager.page(&mut text.as_bytes(), None)?)
        }
        Place::Disk(real) => {
            let opened = Opened::new(&real).map_err(disk::failed("read", &path))?;
            let version = opened.version;
            let quick = opened.rest.is_none() && images::format_of(&opened.start).is_none();
            let show = move || show(opened, &path, &pager);
            let output = if quick { show() } else { blocking(show).await };
            workspace.files.mark_seen(real, version);
            output
        }
    }
}

fn show(mut opened: Opened, path: &str, pager: &Pager) -> ToolResult {
    if images::format_of(&opened.start).is_some() {
        let fitted = images::fit(&opened.whole().map_err(disk::failed("read", path))?)?;
        let content = vec![Block::text(format!("Image ({})", fitted.description)), Block::Image(fitted.image)];
        return Ok(ToolOutput { content, ..ToolOutput::default() });
    }
    refuse_binary(&opened, path)?;
    let (length, has_bom) = (opened.length, Encoding::for_bom(&opened.start).is_some());
    let mut text: Box<dyn BufRead> = Box::new(&*opened.start);
    if let Some(rest) = opened.rest {
        text = Box::new(text.chain(BufReader::with_capacity(128 << 10, rest)));
    }
    if has_bom {
        text = Box::new(BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(text)));
    }
    pager.skip(&mut text).and_then(|()| pager.page(&mut text, Some(length))).map_err(disk::failed("read", path))
}

fn refuse_binary(opened: &Opened, path: &str) -> Result<(), ToolError> {
    let head = &opened.start[..opened.start.len().min(8 << 10)];
    if head.contains(&0) && Encoding::for_bom(head).is_none() {
        return Err(format!("{path} is a binary file ({}), not text or a supported image.", size(opened.length)).into());
    }
    Ok(())
}

/// Cuts one page out of a text, in constant memory.
struct Pager {
    lines: Lines,
    secrets: Secrets,
    cancel: CancellationToken,
}

impl Pager {
    /// Goes to the page's first line.
    fn skip(&self, text: &mut dyn BufRead) -> io::Result<()> {
        let passed = self.pass_lines(text, self.lines.first - 1)?;
        if self.lines.first > 1 && text.fill_buf()?.is_empty() {
            return Err(io::Error::other(format!("offset {} is past its {passed} lines", self.lines.first)));
        }
        Ok(())
    }

    /// Reads the page. `length` is that of the whole file, if `text` runs to its end.
    fn page(&self, text: &mut dyn BufRead, length: Option<u64>) -> io::Result<ToolOutput> {
        let Lines { first, limit } = self.lines;
        let (mut head, mut line) = (Head::new(limit), Vec::new());
        loop {
            line.clear();
            if text.take((MAX_BYTES + KEY_MARGIN) as u64).read_until(b'\n', &mut line)? == 0 {
                let is_empty = first == 1 && head.lines() == 0;
                return Ok(ToolOutput::text(if is_empty { "(empty file)".to_owned() } else { head.into_text() }));
            }
            if !head.push(&String::from_utf8_lossy(&line)) {
                break;
            }
        }

        let next = first + head.lines();
        if head.lines() == 0 {
            head.push(&output::clip(&line, MAX_BYTES - '…'.len_utf8(), &self.secrets));
            let notice = format!(
                "Line {first} is over {}; this is its start. Use a command for the rest, or offset={} for the next line.",
                size(MAX_BYTES as u64),
                first + 1
            );
            return Ok(head.truncated(&notice, 0, length.unwrap_or(0)));
        }
        let shown = format!("Showing lines {first}-{}", next - 1);
        let (extent, total) = match length {
            None => ("More content may remain; total line count unknown".to_owned(), 0),
            Some(length) if length > disk::MAX_WHOLE => (format!("{shown} of a file of {}", size(length)), 0),
            Some(_) => {
                let total = next - 1 + self.pass_lines(&mut line.chain(text), usize::MAX)?;
                (format!("{shown} of {total}"), total as u64)
            }
        };
        Ok(head.truncated(&format!("{extent}. Use offset={next} to continue."), total, length.unwrap_or(0)))
    }

    /// Reads past `wanted` lines, and returns how many there were.
    fn pass_lines(&self, text: &mut dyn BufRead, wanted: usize) -> io::Result<usize> {
        let (mut passed, mut in_line) = (0, false);
        while passed < wanted {
            if self.cancel.is_cancelled() {
                return Err(io::Error::other(INTERRUPTED));
            }
            let buffer = text.fill_buf()?;
            let Some(last) = buffer.last() else { return Ok(passed + usize::from(in_line)) };
            let (count, mut length) = (count_newlines(buffer), buffer.len());
            if count >= wanted - passed {
                length = memchr::memchr_iter(b'\n', buffer).nth(wanted - passed - 1).map_or(length, |end| end + 1);
            }
            (passed, in_line) = (passed + count.min(wanted - passed), *last != b'\n');
            text.consume(length);
        }
        Ok(passed)
    }
}

/// A file as part of a prompt.
#[derive(Clone, Debug, PartialEq)]
pub enum Attachment {
    Text(String),
    Image(Image),
}

/// Reads a whole file for a prompt. Images are scaled as for `read`, which may take a second.
pub fn attach(path: &Path) -> Result<Attachment, ToolError> {
    let name = path.to_string_lossy();
    let mut opened = Opened::new(path).map_err(disk::failed("attach", &name))?;
    let is_image = images::format_of(&opened.start).is_some();
    if !is_image {
        refuse_binary(&opened, &name)?;
        if opened.length > MAX_ATTACHED_BYTES {
            let (length, limit) = (size(opened.length), size(MAX_ATTACHED_BYTES));
            return Err(format!("Cannot attach {name}: it has {length}, and the limit is {limit}. Name it without @, and the model reads it in parts.").into());
        }
    }
    let bytes = opened.whole().map_err(disk::failed("attach", &name))?;
    Ok(if is_image {
        Attachment::Image(images::fit(&bytes).map_err(|error| format!("Cannot attach {name}. {error}"))?.image)
    } else {
        Attachment::Text(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    })
}
