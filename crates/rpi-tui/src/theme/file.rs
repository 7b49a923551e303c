//! Theme files.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Color, TOKENS, preset};
use crate::{Background, text};

const FORMS: &str = "\"#rrggbb\", 0 to 255, \"oklch(L C H)\" or a name from `vars`";

/// Tokens that theme files may set, for which this interface has no place.
const UNUSED: &str = "borderAccent borderMuted customMessageBg toolPendingBg scrollbarTrack scrollbarThumb \
    syntaxOperator syntaxPunctuation thinkingOff thinkingMinimal thinkingLow thinkingMedium thinkingHigh thinkingXhigh \
    thinkingMax";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    colors: BTreeMap<String, Value>,
    #[serde(default)]
    vars: BTreeMap<String, Value>,
    appearance: Option<String>,
    #[serde(rename = "name")]
    _name: Option<IgnoredAny>,
    #[serde(rename = "export")]
    _export: Option<IgnoredAny>,
    #[serde(rename = "$schema")]
    _schema: Option<IgnoredAny>,
}

/// The file's colours, over those of the preset for its appearance, or else for the terminal's background.
pub fn colors(json: &Value, background: Background) -> Result<Vec<Color>, String> {
    if !json.is_object() {
        return Err("it has no `colors`".to_owned());
    }
    let file = File::deserialize(json).map_err(|error| error.to_string())?;
    let mut colors = preset(match file.appearance.as_ref().map(|name| name.trim().to_lowercase()).as_deref() {
        Some("dark") => Background::Dark,
        Some("light") => Background::Light,
        Some(other) => return Err(format!("its `appearance` is `{other}`, and not `dark` or `light`")),
        None => background,
    });
    for (token, value) in &file.colors {
        let color = file
            .resolve(value)
            .ok_or_else(|| format!("{value}, given for `{token}`, is not a colour: write {FORMS}"))?;
        match TOKENS.iter().position(|(name, ..)| name == token) {
            Some(index) => colors[index] = color,
            None if UNUSED.split(' ').any(|name| name == token) => {}
            None => {
                let nearest = text::nearest(token, TOKENS.iter().map(|(name, _)| *name));
                let hint = nearest.map(|name| format!(", but `{name}` is")).unwrap_or_default();
                return Err(format!("`{token}` is not a colour token{hint}"));
            }
        }
    }
    Ok(colors)
}

impl File {
    fn resolve(&self, value: &Value) -> Option<Color> {
        // A chain of variables that is longer than their list is a circle.
        let chain = std::iter::successors(Some(value), |value| self.vars.get(value.as_str()?));
        match chain.take(self.vars.len() + 1).last()? {
            Value::String(text) => Color::parse(text),
            other => other.as_u64()?.try_into().ok().map(Color::Indexed),
        }
    }
}
