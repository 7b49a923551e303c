//! Turns what the user typed into the message that the model gets.

use std::path::PathBuf;
use std::sync::Arc;

use rpi_agent::blocking;
use rpi_protocol::{Block, Content, Error, ErrorCode, Message, UserMessage, now};
use rpi_tools::{Attachment, attach, fit_image};

use super::Session;
use crate::resources::file_block;

impl Session {
    pub(super) fn expand(&self, text: &str) -> Result<Option<String>, Error> {
        self.resources.expand(text).map_err(|problem| Error::new(ErrorCode::NotFound, problem))
    }

    pub(super) async fn compose(&mut self, content: Content, expand: bool) -> Result<Arc<Message>, Error> {
        let (typed, is_text) = (content.text(), matches!(content, Content::Text(_)));
        let mut blocks = match content {
            Content::Text(text) => vec![Block::text(text)],
            Content::Blocks(blocks) => blocks,
        };
        let mut files = Vec::new();
        if expand {
            if let Some(Block::Text { text, .. }) = blocks.iter_mut().find(|block| block.as_text().is_some())
                && let Some(expanded) = self.expand(text)?
            {
                *text = expanded;
            }
            files = self.mentioned_files(&typed);
        }
        if !files.is_empty() || blocks.iter().any(|block| matches!(block, Block::Image(_))) {
            let warnings;
            (blocks, warnings) = blocking(move || with_files(blocks, &files)).await?;
            warnings.into_iter().for_each(|warning| self.warn(warning));
        }
        let content = match &mut blocks[..] {
            [Block::Text { text, .. }] if is_text => Content::Text(std::mem::take(text)),
            _ => Content::Blocks(blocks),
        };
        let typed = Some(typed).filter(|typed| expand && *typed != content.text());
        Ok(self.masked(Message::User(UserMessage { content, typed, timestamp: now() })))
    }

    /// The files that `text` names as `@path` or `@"a path"`. Anything else after an `@` is just text.
    fn mentioned_files(&self, text: &str) -> Vec<PathBuf> {
        let starts =
            text.match_indices('@').filter(|(at, _)| *at == 0 || text[..*at].ends_with([' ', '\n', '\t', '(']));
        let mut files = Vec::new();
        for rest in starts.map(|(at, _)| &text[at + 1..]).take(1000) {
            let quoted = rest.strip_prefix('"').and_then(|inside| Some(inside.split_once('"')?.0));
            let word = quoted.unwrap_or_else(|| rest.split(char::is_whitespace).next().unwrap_or_default());
            let spellings = [word, word.trim_end_matches(['.', ',', ';', ':', '?', '!', ')'])];
            let file = spellings.into_iter().map(|name| self.resolve(name)).find(|path| path.is_file());
            files.extend(file.filter(|file| !files.contains(file)));
        }
        files
    }
}

/// Fits the images among `blocks` to what providers take, and adds `files`. One that cannot be added costs a warning.
fn with_files(blocks: Vec<Block>, files: &[PathBuf]) -> Result<(Vec<Block>, Vec<String>), Error> {
    let fit = |block| match block {
        Block::Image(image) => fit_image(image).map(Block::Image),
        other => Ok(other),
    };
    let fitted: Result<Vec<_>, _> = blocks.into_iter().map(fit).collect();
    let mut blocks = fitted.map_err(|error| Error::new(ErrorCode::Invalid, error.to_string()))?;
    let mut warnings = Vec::new();
    for path in files {
        match attach(path) {
            Ok(Attachment::Text(text)) => blocks.push(Block::text(file_block(path, &text))),
            Ok(Attachment::Image(image)) => blocks.push(Block::Image(image)),
            Err(error) => warnings.push(error.to_string()),
        }
    }
    Ok((blocks, warnings))
}
