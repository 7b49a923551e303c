//! `mcp.json`, in the format that most MCP clients share.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct McpFile {
    #[serde(alias = "servers")]
    pub mcp_servers: BTreeMap<String, ServerConfig>,
}

/// A program to start, or else the address of a streamable HTTP server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerConfig {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exposure: Option<Exposure>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub disabled: bool,
    /// As some other clients write it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Exposure {
    /// Behind the search tool once all servers' definitions together are large.
    Auto,
    /// Always offered to the model.
    Direct,
}

impl ServerConfig {
    pub fn is_off(&self) -> bool {
        self.disabled || self.enabled == Some(false)
    }

    /// Fills in `${NAME}` and `${NAME:-default}`. The error is the name of a variable that is unset.
    pub fn fill_in<'v>(&mut self, variable: impl Fn(&str) -> Option<&'v str>) -> Result<(), String> {
        let single = [&mut self.command, &mut self.cwd, &mut self.url].into_iter().flatten();
        for text in single.chain(&mut self.args).chain(self.env.values_mut()).chain(self.headers.values_mut()) {
            let (mut filled, mut rest) = (String::new(), text.as_str());
            while let Some((before, (inside, after))) =
                rest.split_once("${").and_then(|(before, on)| Some((before, on.split_once('}')?)))
            {
                let (name, default) =
                    inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
                if name.chars().all(|it| it.is_alphanumeric() || "_:.-".contains(it)) {
                    filled.extend([before, variable(name.trim_start_matches("env:")).or(default).ok_or(name)?]);
                } else {
                    // Such as `${path%/*}` in a script for a shell.
                    filled.extend([before, "${", inside, "}"]);
                }
                rest = after;
            }
            *text = filled + rest;
        }
        Ok(())
    }

    /// The values that are credentials, by their names.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let named = self.env.iter().chain(&self.headers).filter(|(name, _)| rpi_agent::Secrets::is_secret_name(name));
        named.map(|(_, value)| value.trim_start_matches("Bearer "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_filled_in_and_a_shells_own_expansions_stay() {
        let fill = |text: &str| {
            let mut config = ServerConfig { args: vec![text.to_owned()], ..ServerConfig::default() };
            config.fill_in(|name| (name == "A").then_some("1")).map(|()| config.args.concat())
        };
        assert_eq!(fill("${A} ${env:A} ${B:-2} ${path%/*}").as_deref(), Ok("1 1 2 ${path%/*}"));
        assert_eq!(fill("${input:token}"), Err("input:token".to_owned()));
    }
}
