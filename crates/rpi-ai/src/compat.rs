//! The ways in which compatible servers differ from the APIs that they imitate.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

/// A model's `compat` object. Where a flag is unset, the code that reads it has the default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Compat {
    pub(crate) supports_developer_role: Option<bool>,
    pub(crate) supports_store: Option<bool>,
    pub(crate) supports_reasoning_effort: Option<bool>,
    pub(crate) supports_usage_in_streaming: Option<bool>,
    pub(crate) supports_finish_reason: Option<bool>,
    pub(crate) supports_strict_mode: Option<bool>,
    pub(crate) max_tokens_field: Option<MaxTokensField>,
    pub(crate) requires_tool_result_name: Option<bool>,
    pub(crate) requires_assistant_after_tool_result: Option<bool>,
    pub(crate) requires_non_null_assistant_content: Option<bool>,
    pub(crate) requires_tools_with_tool_history: Option<bool>,
    pub(crate) requires_thinking_as_text: Option<bool>,
    #[serde(alias = "requiresReasoningContentOnAssistantMessages")]
    pub(crate) requires_reasoning_content: Option<bool>,
    pub(crate) requires_short_tool_call_ids: Option<bool>,
    pub(crate) cache_control_format: Option<CacheFormat>,
    pub(crate) thinking_format: Option<ThinkingFormat>,
    pub(crate) force_adaptive_thinking: Option<bool>,
    pub(crate) allow_empty_signature: Option<bool>,
    pub(crate) supports_eager_tool_input_streaming: Option<bool>,
    pub(crate) supports_cache_control_on_tools: Option<bool>,
    pub(crate) supports_max_output_tokens: Option<bool>,
    pub(crate) prompt_cache_key_mode: Option<CacheKeyMode>,
    #[serde(flatten)]
    other: BTreeMap<String, IgnoredAny>,
}

/// Flags that turn off things which rpi never sends.
const MOOT: [&str; 7] = [
    "reasoningCountsTowardMaxTokens",
    "sendSessionAffinityHeaders",
    "supportsLongCacheRetention",
    "supportsOpenAIGrammarTools",
    "supportsStrictTools",
    "supportsTemperature",
    "supportsToolReferences",
];

impl Compat {
    pub(crate) fn unknown_keys(&self) -> impl Iterator<Item = &str> {
        self.other.keys().map(String::as_str).filter(|key| !MOOT.contains(key))
    }

    /// These flags, with those of `base` where these are unset.
    pub(crate) fn over(&self, base: &Self) -> Self {
        macro_rules! merged {
            ($($flag:ident)*) => { Self { $($flag: self.$flag.or(base.$flag),)* other: BTreeMap::new() } };
        }
        merged!(
            supports_developer_role supports_store supports_reasoning_effort supports_usage_in_streaming
            supports_finish_reason supports_strict_mode max_tokens_field requires_tool_result_name
            requires_assistant_after_tool_result requires_non_null_assistant_content requires_tools_with_tool_history
            requires_thinking_as_text requires_reasoning_content requires_short_tool_call_ids cache_control_format
            thinking_format force_adaptive_thinking allow_empty_signature supports_eager_tool_input_streaming
            supports_cache_control_on_tools supports_max_output_tokens prompt_cache_key_mode
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MaxTokensField {
    MaxCompletionTokens,
    MaxTokens,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CacheFormat {
    Anthropic,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ThinkingFormat {
    Openai,
    Openrouter,
    Deepseek,
    Zai,
    Together,
    Qwen,
    QwenChatTemplate,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CacheKeyMode {
    Auto,
    Enabled,
    #[serde(alias = "omit", alias = "off", alias = "none")]
    Disabled,
}
