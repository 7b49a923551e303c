//! The prompts on the command line, with the files and piped text that go with the first.

use std::io::{IsTerminal, Read, stdin};

use rpi_harness::resources::file_block;
use rpi_protocol::{Block, Content, MAX_FRAME_BYTES};
use rpi_tools::{Attachment, attach};

use crate::config::Environment;
use crate::failure::Failure;

#[derive(Default)]
pub(crate) struct Input {
    /// What comes before the first message.
    lead: String,
    images: Vec<Block>,
    pub messages: Vec<String>,
}

impl Input {
    pub fn gather(env: &Environment, arguments: &[String], with_stdin: bool) -> Result<Self, Failure> {
        let mut input = Self::default();
        for argument in arguments {
            let path = argument.strip_prefix('@').map(|path| env.resolve(&env.cwd, path));
            // A prompt may start with a mention, as in "@alice wrote this".
            let Some(path) = path.filter(|path| path.exists() || !argument.contains(char::is_whitespace)) else {
                input.messages.extend((!argument.trim().is_empty()).then(|| argument.clone()));
                continue;
            };
            match attach(&path).map_err(|error| Failure::usage(error.to_string()))? {
                Attachment::Text(text) => input.lead += &file_block(&path, &text),
                Attachment::Image(image) => input.images.push(Block::Image(image)),
            }
        }
        if with_stdin && !stdin().is_terminal() && !env.is_on("RPI_SKIP_STDIN") {
            let piped = piped_text()?;
            input.lead.insert_str(0, &if piped.is_empty() { piped } else { piped + "\n\n" });
        }
        Ok(input)
    }

    pub fn into_prompts(self) -> Vec<Content> {
        let mut messages = self.messages.into_iter();
        let text = match messages.next() {
            Some(first) => self.lead + &first,
            None => self.lead.trim_end().to_owned(),
        };
        let first = match self.images.is_empty() {
            true => (!text.is_empty()).then_some(Content::Text(text)),
            false => Some(Content::Blocks(
                (!text.is_empty()).then(|| Block::text(text)).into_iter().chain(self.images).collect(),
            )),
        };
        first.into_iter().chain(messages.map(Content::Text)).collect()
    }
}

/// All of stdin, without the blank lines around it.
pub(crate) fn piped_text() -> Result<String, Failure> {
    let mut bytes = Vec::new();
    let read = stdin().lock().take(MAX_FRAME_BYTES as u64 + 1).read_to_end(&mut bytes);
    if read.map_err(|error| Failure::usage(format!("cannot read stdin: {error}")))? > MAX_FRAME_BYTES {
        return Err(Failure::usage(
            "stdin holds more than the limit of 64 MiB. Save it to a file, and name that in the prompt",
        ));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.trim_start_matches(['\r', '\n']).trim_end().to_owned())
}
