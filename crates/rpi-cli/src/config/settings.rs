//! `settings.json`: the global file, and over it the part of a trusted project's that a project may set.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rpi_ai::RetryPolicy;
use rpi_harness::CompactionSettings;
use rpi_protocol::{DoubleEscape, Error, ErrorCode, SandboxMode, Setting, ThinkingLevel};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Environment, bad_config, closest, jsonc};

/// What a project may set. Nothing here can redirect a request, reveal a key or loosen the sandbox.
const PROJECT_KEYS: [&str; 12] = [
    "defaultProvider",
    "defaultModel",
    "defaultThinkingLevel",
    "defaultTools",
    "scopedModels",
    "theme",
    "compaction",
    "retry",
    "thinkingBudgets",
    "steeringMode",
    "followUpMode",
    "hideThinkingBlock",
];
/// These add to the global lists, and count from the project's folder.
const PATH_KEYS: [&str; 3] = ["skillDirs", "promptDirs", "extensionDirs"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SettingsFile {
    pub default_provider: Option<String>,
    pub default_model: Option<String>,
    pub default_thinking_level: Option<ThinkingLevel>,
    #[serde(alias = "default_tools")]
    pub default_tools: Option<Vec<String>>,
    pub scoped_models: Option<Vec<String>>,
    /// The older name of `scoped_models`. A file may well have both.
    enabled_models: Option<Vec<String>>,
    pub theme: Option<String>,
    #[serde(alias = "skills")]
    pub skill_dirs: Option<Vec<PathBuf>>,
    #[serde(alias = "prompts")]
    pub prompt_dirs: Option<Vec<PathBuf>>,
    #[serde(alias = "extensions")]
    pub extension_dirs: Option<Vec<PathBuf>>,
    pub session_dir: Option<PathBuf>,
    pub shell_command_prefix: Option<String>,
    pub pass_env: Option<Vec<String>>,
    pub sandbox: Option<SandboxMode>,
    pub allow_write: Option<Vec<PathBuf>>,
    pub permission_gate: Option<bool>,
    pub http_proxy: Option<String>,
    pub registry_url: Option<String>,
    pub github_url: Option<String>,
    pub github_api_url: Option<String>,
    /// Seconds.
    pub stream_idle_timeout: Option<u32>,
    /// Milliseconds.
    #[serde(alias = "httpIdleTimeoutMs")]
    pub http_idle_timeout: Option<u64>,
    retry: Option<Retry>,
    compaction: Option<Compaction>,
    pub thinking_budgets: Option<BTreeMap<ThinkingLevel, u64>>,
    pub steering_mode: Option<QueueMode>,
    pub follow_up_mode: Option<QueueMode>,
    pub keybindings: Option<BTreeMap<String, Keys>>,
    pub double_escape_action: Option<DoubleEscape>,
    pub hide_thinking_block: Option<bool>,
    pub quiet_startup: Option<bool>,
    pub editor_padding_x: Option<u16>,
    pub autocomplete_max_visible: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Retry {
    enabled: Option<bool>,
    max_retries: Option<u32>,
    base_delay_ms: Option<u64>,
    max_agent_delay_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Compaction {
    enabled: Option<bool>,
    reserve_tokens: Option<u64>,
    keep_recent_tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum QueueMode {
    OneAtATime,
    All,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "a key such as \"ctrl+p\", or a list of them")]
pub(crate) enum Keys {
    One(String),
    Several(Vec<String>),
}

impl SettingsFile {
    pub fn global_path(env: &Environment) -> PathBuf {
        env.agent.join("settings.json")
    }

    pub fn read(path: &Path, warnings: &mut Vec<String>) -> Result<Self, Error> {
        let jsonc::Loaded::<Self> { mut value, unknown_keys } = jsonc::read(path)?;
        value.scoped_models = value.scoped_models.or(value.enabled_models.take());
        if let Some(garbled) = value.paths().find(|path| path.to_string_lossy().contains(char::is_control)) {
            let problem = format!("the path {garbled:?} has a control character; write each backslash twice, or use /");
            return Err(bad_config(format!("{}: {problem}", path.display())));
        }
        // Other programs' keys are left alone; only what looks like a slip gets a word.
        for key in unknown_keys {
            let every = json!(Self {
                retry: Some(Retry::default()),
                compaction: Some(Compaction::default()),
                ..Self::default()
            });
            let (group, name) = key.split_once('.').map_or((&every, &*key), |(group, name)| (&every[group], name));
            if let Some(meant) = closest(name, group.as_object().into_iter().flat_map(|fields| fields.keys())) {
                warnings.push(format!("{}: `{key}` means nothing; did you mean `{meant}`?", path.display()));
            }
        }
        Ok(value)
    }

    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let lists = [&self.skill_dirs, &self.prompt_dirs, &self.extension_dirs, &self.allow_write];
        lists.into_iter().flatten().flatten().chain(&self.session_dir)
    }

    /// These settings, with what `project` may set laid over them.
    pub fn with_project(&self, project: &Self, path: &Path, warnings: &mut Vec<String>) -> Self {
        let (mut merged, Value::Object(fields)) = (json!(self), json!(project)) else { return self.clone() };
        for (key, value) in fields.into_iter().filter(|(key, value)| !value.is_null() && !PATH_KEYS.contains(&&**key)) {
            match (value, PROJECT_KEYS.contains(&&*key)) {
                (Value::Object(inner), true) => {
                    inner.into_iter().filter(|(_, it)| !it.is_null()).for_each(|(name, it)| merged[&key][name] = it);
                }
                (value, true) => merged[&key] = value,
                (_, false) => warnings
                    .push(format!("{}: `{key}` is ignored; only the global settings can set it", path.display())),
            }
        }
        // The global provider belongs with the global model.
        if project.default_model.is_some() || project.default_provider.is_some() {
            (merged["defaultProvider"], merged["defaultModel"]) =
                (json!(project.default_provider), json!(project.default_model));
        }
        jsonc::typed(&merged).expect("each field comes from valid settings").value
    }

    /// Saves one global setting, if the value fits it.
    pub fn save(env: &Environment, key: &str, value: &Value) -> Result<(), Error> {
        let keys: Vec<_> = key.splitn(2, '.').collect();
        let alone = keys.iter().rev().fold(value.clone(), |inner, key| json!({ *key: inner }));
        if !value.is_null() {
            jsonc::typed::<Self>(&alone).map_err(|error| Error::new(ErrorCode::Invalid, jsonc::describe(&error)))?;
        }
        jsonc::set(&Self::global_path(env), &keys, value).map(drop)
    }

    pub fn retry(&self) -> RetryPolicy {
        let (set, usual) = (self.retry.unwrap_or_default(), RetryPolicy::default());
        RetryPolicy {
            max_retries: if set.enabled == Some(false) { 0 } else { set.max_retries.unwrap_or(usual.max_retries) },
            base_delay: set.base_delay_ms.map_or(usual.base_delay, Duration::from_millis),
            max_delay: set.max_agent_delay_ms.map_or(usual.max_delay, Duration::from_millis),
        }
    }

    pub fn compaction(&self) -> CompactionSettings {
        let (set, usual) = (self.compaction.unwrap_or_default(), CompactionSettings::default());
        CompactionSettings {
            enabled: set.enabled.unwrap_or(usual.enabled),
            reserve_tokens: set.reserve_tokens.unwrap_or(usual.reserve_tokens),
            keep_recent_tokens: set.keep_recent_tokens.unwrap_or(usual.keep_recent_tokens),
        }
    }

    /// The settings that can be chosen from a list. The first choice of each is its default.
    pub fn menu(&self) -> Vec<Setting> {
        let (on, off, queue) = (json!([true, false]), json!([false, true]), json!(["one-at-a-time", "all"]));
        let levels = json!(["medium", "high", "xhigh", "max", "off", "minimal", "low"]);
        let rows = [
            ("defaultThinkingLevel", "How hard the model thinks in a new session", &levels),
            ("sandbox", "Where tools may write", &json!(["workspace", "read-only", "off"])),
            ("permissionGate", "Ask before every command and file change", &off),
            ("compaction.enabled", "Compact the context when it fills", &on),
            ("retry.enabled", "Retry a request that fails", &on),
            ("steeringMode", "How many steering messages go out at once", &queue),
            ("followUpMode", "How many follow-ups go out at once", &queue),
            ("hideThinkingBlock", "Hide the model's thinking", &off),
            ("doubleEscapeAction", "What Esc Esc opens", &json!(["tree", "fork", "none"])),
            ("quietStartup", "Start without the greeting", &off),
        ];
        let current = json!(self);
        let setting = |(key, description, choices): (&str, &str, &Value)| {
            let value = key.split('.').fold(&current, |value, name| &value[name]);
            Setting {
                key: key.to_owned(),
                description: description.to_owned(),
                value: if value.is_null() { &choices[0] } else { value }.clone(),
                choices: choices.as_array().cloned().unwrap_or_default(),
            }
        };
        rows.map(setting).into()
    }
}
