//! A message as the user put it together.

use rpi_protocol::{Block, Content, Image, Message};
use serde::{Deserialize, Serialize};

use crate::text::units;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Draft(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(String),
    /// Text that the editor shows folded.
    Paste(String),
    /// `path` is the text whose drop attached it.
    Image {
        image: Image,
        path: Option<String>,
    },
}

impl Part {
    /// Text as it came from elsewhere, folded if it would crowd the editor.
    pub fn pasted(text: String) -> Self {
        if text.len() > 1_000 || text.lines().count() > 10 { Self::Paste(text) } else { Self::Text(text) }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Paste(text) => Some(text),
            Self::Image { .. } => None,
        }
    }

    /// What stands for the part while it is folded.
    pub fn label(&self) -> String {
        match self {
            Self::Text(text) | Self::Paste(text) => {
                let lines = memchr::memchr_iter(b'\n', text.as_bytes()).count() + usize::from(!text.ends_with('\n'));
                format!("[paste: {}, {}]", units::count(lines, "line"), units::bytes(text.len()))
            }
            Self::Image { image, .. } => image_label(image),
        }
    }
}

pub fn image_label(image: &Image) -> String {
    format!("[{}, {}]", image.mime_type.replace('/', ": "), units::bytes(image.data.len() / 4 * 3))
}

impl Draft {
    /// All of the text, unfolded.
    pub fn text(&self) -> String {
        self.0.iter().filter_map(Part::text).collect()
    }

    /// The start of the text, on one line.
    pub fn excerpt(&self) -> String {
        units::excerpt_of(self.0.iter().filter_map(Part::text))
    }

    pub fn is_blank(&self) -> bool {
        self.0.iter().all(|part| part.text().is_some_and(|text| text.trim().is_empty()))
    }

    pub fn images(&self) -> impl Iterator<Item = &Part> {
        self.0.iter().filter(|part| part.text().is_none())
    }

    /// Whether `sign` is in sight at the start. What a folded paste starts with does not count.
    pub fn starts_with(&self, sign: char) -> bool {
        matches!(self.0.first(), Some(Part::Text(text)) if text.starts_with(sign))
    }

    /// What the model gets: text and images in the order written.
    pub fn content(&self) -> Content {
        if self.images().next().is_none() {
            return Content::Text(self.text());
        }
        let block = |parts: &[Part]| match parts {
            [Part::Image { image, .. }] => Some(Block::Image(image.clone())),
            _ => Some(parts.iter().filter_map(Part::text).collect::<String>())
                .filter(|text| !text.trim().is_empty())
                .map(Block::text),
        };
        Content::Blocks(self.0.chunk_by(|a, b| a.text().is_some() && b.text().is_some()).filter_map(block).collect())
    }

    /// What the user typed to make `message`.
    pub fn of(message: &Message) -> Self {
        let Message::User(user) = message else { return message.text().into() };
        let Some(typed) = &user.typed else { return user.content.clone().into() };
        let mut draft = Self::from(typed.clone());
        draft.0.extend(Self::from(user.content.clone()).images().cloned());
        draft
    }
}

impl From<String> for Draft {
    fn from(text: String) -> Self {
        Self(vec![Part::Text(text)])
    }
}

impl From<Content> for Draft {
    fn from(content: Content) -> Self {
        let part = |block| match block {
            Block::Text { text, .. } => Some(Part::Text(text)),
            Block::Image(image) => Some(Part::Image { image, path: None }),
            Block::Thinking { .. } | Block::ToolCall(_) => None,
        };
        match content {
            Content::Text(text) => text.into(),
            Content::Blocks(blocks) => Self(blocks.into_iter().filter_map(part).collect()),
        }
    }
}
