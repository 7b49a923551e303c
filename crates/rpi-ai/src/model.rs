//! One model: where it is served, what it takes, and what it costs.

use std::collections::BTreeMap;

use rpi_protocol::{Cost, ModelInfo, ThinkingLevel, Usage};
use serde::Deserialize;

use crate::Compat;

/// Assumed until the server says otherwise, by its list of models or by an overflow error.
const DEFAULT_WINDOW: u64 = 128_000;
/// For an API that needs a cap on output, where the model declares none.
const DEFAULT_MAX_TOKENS: u64 = 16_384;

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub provider: String,
    pub id: String,
    pub name: String,
    pub api: Api,
    pub base_url: String,
    /// As written in the configuration: values may still need expanding.
    pub headers: BTreeMap<String, String>,
    pub reasoning: bool,
    pub images: bool,
    pub context_window: Option<u64>,
    pub max_tokens: Option<u64>,
    pub price: Price,
    /// A level's name on the wire, or `None` for a level that the model lacks.
    pub thinking_levels: BTreeMap<ThinkingLevel, Option<String>>,
    pub compat: Compat,
}

impl Model {
    /// `provider/id`.
    pub fn full_id(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }

    pub fn window(&self) -> u64 {
        self.context_window.unwrap_or(DEFAULT_WINDOW)
    }

    /// Whether it is served on this machine or its private network, where servers rarely ask for a key.
    pub fn is_local(&self) -> bool {
        crate::network::is_private(&self.base_url)
    }

    /// Whether its thinking is signed together with all that came before, and so cannot outlive a compaction.
    pub fn binds_thinking(&self) -> bool {
        self.api == Api::AnthropicMessages && self.compat.force_adaptive_thinking == Some(true)
    }

    pub fn levels(&self) -> Vec<ThinkingLevel> {
        if !self.reasoning {
            return vec![ThinkingLevel::Off];
        }
        let supported = |level: &ThinkingLevel| match self.thinking_levels.get(level) {
            Some(name) => name.is_some(),
            None => *level <= ThinkingLevel::High,
        };
        ThinkingLevel::ALL.into_iter().filter(supported).collect()
    }

    /// The lowest level of the model's that is at least `wanted`, else its highest.
    pub fn nearest_level(&self, wanted: ThinkingLevel) -> ThinkingLevel {
        let levels = self.levels();
        levels.iter().find(|level| **level >= wanted).or(levels.last()).copied().unwrap_or(ThinkingLevel::Off)
    }

    /// The name of `level` on the wire. `Off` has one only if the model declares it.
    pub(crate) fn effort(&self, level: ThinkingLevel) -> Option<&str> {
        let declared = self.thinking_levels.get(&level).and_then(Option::as_deref);
        declared.or((level != ThinkingLevel::Off).then(|| level.name()))
    }

    /// The cap on output to send. Some servers refuse a request whose input and cap together exceed the window.
    pub(crate) fn output_cap(&self, room: u64) -> Option<u64> {
        let needed = (self.api == Api::AnthropicMessages).then_some(DEFAULT_MAX_TOKENS);
        // A request with next to no room should fail as an overflow, which can be mended, and not yield half a word.
        self.max_tokens.or(needed).map(|cap| cap.min(room.max(1024)).max(16))
    }

    pub fn info(&self, ready: bool) -> ModelInfo {
        ModelInfo {
            provider: self.provider.clone(),
            id: self.id.clone(),
            name: self.name.clone(),
            api: self.api.name().to_owned(),
            context_window: self.window(),
            max_tokens: self.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
            images: self.images,
            thinking_levels: self.levels(),
            price: (self.price.input, self.price.output),
            ready,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Api {
    #[default]
    #[serde(rename = "anthropic-messages")]
    AnthropicMessages,
    #[serde(rename = "openai-completions")]
    OpenAiCompletions,
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
}

impl Api {
    pub fn name(self) -> &'static str {
        match self {
            Self::AnthropicMessages => "anthropic-messages",
            Self::OpenAiCompletions => "openai-completions",
            Self::OpenAiResponses => "openai-responses",
        }
    }

    /// The address of `endpoint` under `base_url`, which may or may not name the API's version.
    pub(crate) fn url(self, base_url: &str, endpoint: &str) -> String {
        let (base, query) = base_url.split_at(base_url.find('?').unwrap_or(base_url.len()));
        let base = base.trim_end_matches('/');
        // People paste the whole address of the endpoint, and then its version is as the server wants it.
        if let Some(base) = base.strip_suffix(crate::wire::of(self).endpoint()).filter(|base| base.ends_with('/')) {
            return format!("{base}{endpoint}{query}");
        }
        let is_version = |part: &str| part.strip_prefix('v').is_some_and(|rest| rest.starts_with(char::is_numeric));
        let versioned = match self {
            Self::AnthropicMessages => base.ends_with("/v1"),
            Self::OpenAiCompletions | Self::OpenAiResponses => base.split('/').skip(3).any(is_version),
        };
        format!("{base}{}/{endpoint}{query}", if versioned { "" } else { "/v1" })
    }
}

/// US dollars per million tokens.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    /// In a tier: it prices the whole of any request with more input than this.
    pub input_tokens_above: u64,
    pub tiers: Vec<Price>,
}

impl Price {
    pub fn of(&self, usage: &Usage) -> Cost {
        let sent = usage.input.saturating_add(usage.cache_read).saturating_add(usage.cache_write);
        let tiers = self.tiers.iter().filter(|tier| sent > tier.input_tokens_above);
        let rate = tiers.max_by_key(|tier| tier.input_tokens_above).unwrap_or(self);
        let [input, output, cache_read, cache_write] = [
            (usage.input, rate.input),
            (usage.output, rate.output),
            (usage.cache_read, rate.cache_read),
            (usage.cache_write, rate.cache_write),
        ]
        .map(|(tokens, rate)| tokens as f64 * rate / 1e6);
        Cost { input, output, cache_read, cache_write, total: input + output + cache_read + cache_write }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_added_only_where_the_base_lacks_it() {
        let check = |api: Api, base, url| assert_eq!(api.url(base, "x"), url);
        check(Api::AnthropicMessages, "https://h/", "https://h/v1/x");
        check(Api::AnthropicMessages, "https://h/v1", "https://h/v1/x");
        check(Api::AnthropicMessages, "https://h/v1/team/anthropic", "https://h/v1/team/anthropic/v1/x");
        check(Api::AnthropicMessages, "https://h/v1/messages", "https://h/v1/x");
        check(Api::OpenAiCompletions, "https://h/gpt/chat/completions/?a=1", "https://h/gpt/x?a=1");
        check(Api::OpenAiCompletions, "http://v2.host:1", "http://v2.host:1/v1/x");
        check(Api::OpenAiCompletions, "https://h/v1beta/openai/", "https://h/v1beta/openai/x");
        check(Api::OpenAiResponses, "https://h/openai/v1?api-version=2", "https://h/openai/v1/x?api-version=2");
    }
}
