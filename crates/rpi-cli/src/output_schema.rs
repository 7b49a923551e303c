//! `--output-schema`: a final answer that is JSON of a given shape.

use std::path::Path;

use rpi_extensions::Schema;
use rpi_protocol::{Block, Content};
use serde_json::Value;

use crate::config::jsonc;
use crate::failure::Failure;

/// How often the model is asked to mend its answer.
pub(crate) const RETRIES: usize = 3;

pub(crate) struct OutputSchema {
    source: Value,
    schema: Schema,
}

impl OutputSchema {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let source = jsonc::read_json(path)?;
        let schema =
            if source.is_null() { Err("the file is missing or empty".to_owned()) } else { Schema::new(&source) };
        Ok(Self {
            schema: schema
                .map_err(|problem| Failure::usage(format!("{} is no JSON Schema: {problem}", path.display())))?,
            source,
        })
    }

    /// Adds the demand to a prompt. The system prompt stays as it is, and with it the cache of a continued session.
    pub fn demand(&self, prompt: &mut Content) {
        let demand =
            format!("When you are done, reply with only JSON that is valid against this schema:\n{}", self.source);
        match prompt {
            Content::Text(text) => *text = format!("{text}\n\n{demand}"),
            Content::Blocks(blocks) => blocks.push(Block::text(demand)),
        }
    }

    /// The JSON of an answer, which may stand in a code block, or what is wrong with it.
    pub fn extract(&self, answer: &str) -> Result<String, String> {
        let fenced =
            || answer.split_once("```").and_then(|(_, rest)| Some(rest.split_once('\n')?.1.rsplit_once("```")?.0));
        let text = fenced().filter(|_| answer.parse::<Value>().is_err()).unwrap_or(answer).trim();
        self.schema.check(&text.parse().map_err(|error| format!("it is not JSON: {error}"))?)?;
        Ok(text.to_owned())
    }
}
