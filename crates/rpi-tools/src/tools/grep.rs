//! `grep`. Files are searched in parallel, and the result is still the first matches in the order of their paths.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use globset::GlobSet;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::{DirEntry, WalkState};
use rpi_agent::{Call, CancellationToken, Secrets, ToolResult, blocking};
use rpi_protocol::ToolOutput;
use serde::Deserialize;

use super::INTERRUPTED;
use super::find::{glob, search_root};
use crate::output::{Head, MAX_LINES, clip, with_notice};
use crate::{Workspace, arguments, paths, sandbox, walk};

const MAX_LINE_BYTES: usize = 500;
const MAX_CONTEXT: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arguments {
    pattern: String,
    #[serde(default, deserialize_with = "arguments::text")]
    path: Option<String>,
    #[serde(default, deserialize_with = "arguments::text")]
    glob: Option<String>,
    #[serde(default, deserialize_with = "arguments::flag")]
    ignore_case: bool,
    #[serde(default, deserialize_with = "arguments::flag")]
    literal: bool,
    #[serde(default, deserialize_with = "arguments::count")]
    context: Option<usize>,
    #[serde(default, deserialize_with = "arguments::count")]
    limit: Option<usize>,
}

pub async fn grep(workspace: &Workspace, arguments: Arguments, call: &Call) -> ToolResult {
    let root = search_root(workspace, arguments.path.as_deref())?;
    sandbox::check_read(workspace, &root)?;
    let matcher = RegexMatcherBuilder::new()
        .case_insensitive(arguments.ignore_case)
        .fixed_strings(arguments.literal)
        .multi_line(true)
        .crlf(true)
        .build(&arguments.pattern)
        .map_err(|error| format!("{error}\nFix the pattern, or set literal to search for plain text."))?;
    let filter = match arguments.glob.as_deref() {
        Some(pattern) => Some((glob(pattern.trim_start_matches('!'), &root)?, !pattern.starts_with('!'))),
        None => None,
    };
    let search = Search {
        root,
        matcher,
        filter,
        hidden: sandbox::hidden_files(workspace),
        context: arguments.context.unwrap_or(0).min(MAX_CONTEXT),
        limit: arguments.limit.unwrap_or(100).min(MAX_LINES),
        secrets: workspace.config.secrets.clone(),
        cancel: call.cancel.clone(),
        found: RwLock::default(),
    };
    blocking(move || search.run()).await
}

struct Search {
    root: PathBuf,
    matcher: RegexMatcher,
    /// A glob, and whether files must match it or must not.
    filter: Option<(GlobSet, bool)>,
    hidden: Vec<PathBuf>,
    context: usize,
    limit: usize,
    secrets: Secrets,
    cancel: CancellationToken,
    found: RwLock<Found>,
}

/// The files that hold the first matches so far, which are one more than the limit once there are that many.
#[derive(Default)]
struct Found {
    files: BTreeMap<PathBuf, Vec<Line>>,
    matches: usize,
    /// The first thing that could not be searched, and why.
    failure: Option<String>,
}

struct Line {
    number: u64,
    is_match: bool,
    text: String,
}

fn count_matches(lines: &[Line]) -> usize {
    lines.iter().filter(|line| line.is_match).count()
}

impl Search {
    fn run(self) -> ToolResult {
        walk::walker(&self.root).build_parallel().run(|| {
            let mut searcher = SearcherBuilder::new()
                .binary_detection(BinaryDetection::quit(0))
                .line_terminator(grep_matcher::LineTerminator::crlf())
                .before_context(self.context)
                .after_context(self.context)
                .heap_limit(Some(crate::files::disk::MAX_WHOLE as usize))
                .build();
            // Asking a token takes its lock, so each thread has its own.
            let (search, matcher, cancel) = (&self, self.matcher.clone(), self.cancel.child_token());
            Box::new(move |entry| match entry {
                Ok(entry) => search.visit(&entry, &mut searcher, &matcher, &cancel),
                Err(error) => {
                    // Any other is about a line of an ignore file.
                    if error.is_io() {
                        search.fail(error.to_string());
                    }
                    WalkState::Continue
                }
            })
        });
        if self.cancel.is_cancelled() { Err(INTERRUPTED.into()) } else { Ok(self.report()) }
    }

    fn visit(
        &self,
        entry: &DirEntry,
        searcher: &mut Searcher,
        matcher: &RegexMatcher,
        cancel: &CancellationToken,
    ) -> WalkState {
        if cancel.is_cancelled() {
            return WalkState::Quit;
        }
        let path = entry.path();
        let found = self.found.read().unwrap_or_else(PoisonError::into_inner);
        if found.matches > self.limit && found.files.last_key_value().is_some_and(|(last, _)| path > last) {
            return WalkState::Skip;
        }
        drop(found);
        if entry.file_type().is_some_and(|kind| kind.is_file())
            && self
                .filter
                .as_ref()
                .is_none_or(|(glob, wanted)| glob.is_match(walk::relative(entry, &self.root)) == *wanted)
            && !self.hidden.iter().any(|hidden| hidden == path)
        {
            let mut collector = Collector { search: self, lines: Vec::new(), matches: 0 };
            // Buffered, so that looking for a byte order mark takes no system call of its own.
            let search =
                |file| searcher.search_reader(matcher, Cancellable(BufReader::new(file), cancel), &mut collector);
            // The matches before a read error still count.
            if let Err(error) = File::open(path).and_then(search) {
                self.fail(format!("{}: {error}", path.display()));
            }
            if collector.matches > 0 {
                self.record(path, collector.lines);
            }
        }
        WalkState::Continue
    }

    fn fail(&self, failure: String) {
        let first = &mut self.found.write().unwrap_or_else(PoisonError::into_inner).failure;
        *first = first.take().into_iter().chain([failure]).min();
    }

    fn record(&self, path: &Path, lines: Vec<Line>) {
        let Found { files, matches, .. } = &mut *self.found.write().unwrap_or_else(PoisonError::into_inner);
        *matches += count_matches(&lines);
        files.insert(path.to_owned(), lines);
        while let Some(last) = files.last_entry().filter(|last| *matches - count_matches(last.get()) > self.limit) {
            *matches -= count_matches(&last.remove());
        }
    }

    fn report(self) -> ToolOutput {
        let found = self.found.into_inner().unwrap_or_else(PoisonError::into_inner);
        let (mut head, mut shown) = (Head::new(MAX_LINES), 0);
        for (path, lines) in &found.files {
            let below = path.strip_prefix(&self.root).ok().filter(|_| *path != self.root);
            let name = paths::with_slashes(below.or(path.file_name().map(Path::new)).unwrap_or(path));
            let mut context_end = 0;
            for Line { number, is_match, text } in lines {
                let mark = if *is_match { ':' } else { '-' };
                let past_limit = shown == self.limit && (*is_match || *number > context_end);
                if past_limit || !head.push(&format!("{name}{mark}{number}{mark} {text}\n")) {
                    return head.truncated(
                        &format!("Showing the first {shown} matches. Narrow the search for the rest."),
                        0,
                        0,
                    );
                }
                if *is_match {
                    (shown, context_end) = (shown + 1, number + self.context as u64);
                }
            }
        }
        let text = head.into_text().strip_suffix('\n').unwrap_or("No matches.").to_owned();
        ToolOutput::text(match found.failure {
            Some(failure) => with_notice(text, &format!("Not everything could be searched. {failure}")),
            None => text,
        })
    }
}

/// Gathers one file's lines.
struct Collector<'a> {
    search: &'a Search,
    lines: Vec<Line>,
    matches: usize,
}

impl Collector<'_> {
    fn push(&mut self, number: Option<u64>, is_match: bool, line: &[u8]) -> io::Result<bool> {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let text = clip(line.strip_suffix(b"\r").unwrap_or(line), MAX_LINE_BYTES, &self.search.secrets);
        self.lines.push(Line { number: number.unwrap_or(0), is_match, text });
        self.matches += usize::from(is_match);
        Ok(self.matches <= self.search.limit)
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        self.push(line.line_number(), true, line.bytes())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        self.push(line.line_number(), false, line.bytes())
    }
}

/// A file that ends early when the call is interrupted.
struct Cancellable<'a>(BufReader<File>, &'a CancellationToken);

impl Read for Cancellable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Ok(0) } else { self.0.read(buffer) }
    }
}
