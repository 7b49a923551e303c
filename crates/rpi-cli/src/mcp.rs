//! Which MCP servers are configured, and `rpi mcp add|list|remove`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rpi_ai::Secrets;
use rpi_extensions::mcp::{McpFile, ServerConfig};
use rpi_protocol::Error;
use serde_json::{Value, json};

use crate::args::McpAction;
use crate::config::{Environment, jsonc, trust};
use crate::console;
use crate::failure::Failure;

const FILE: &str = "mcp.json";

/// The servers to start, with their variables filled in. Of two with one name, the one in the earlier file wins, and
/// `given` beats both. A broken file or server costs a warning.
pub(crate) fn servers(
    env: &Environment,
    files: &[PathBuf],
    given: &BTreeMap<String, ServerConfig>,
    warnings: &mut Vec<String>,
) -> Vec<(String, ServerConfig)> {
    let mut servers = BTreeMap::new();
    for file in files.iter().rev() {
        match read(file, warnings) {
            Ok(mut declared) => servers.append(&mut declared),
            Err(error) => warnings.push(error.message),
        }
    }
    // A variable may be filled into an address or an argument, where nothing else marks it as a key.
    let variable = |name: &str| {
        let value = env.get(name)?;
        if Secrets::is_secret_name(name) {
            env.secrets.add(value);
        }
        Some(value)
    };
    servers.retain(|name, config| {
        let unset =
            |variable| warnings.push(format!("The MCP server {name} needs the variable {variable}, which is not set."));
        !config.is_off() && config.fill_in(variable).map_err(unset).is_ok()
    });
    servers.extend(given.clone());
    servers.values().flat_map(ServerConfig::secrets).for_each(|secret| env.secrets.add(secret));
    servers.into_iter().collect()
}

pub(crate) fn run(env: &Environment, action: McpAction) -> Result<(), Failure> {
    let (global, project) = (env.agent.join(FILE), env.project_folder(&env.cwd).map(|folder| folder.join(FILE)));
    match action {
        McpAction::Add { name, project: in_project, env: variables, header, target } => {
            let file = if in_project {
                project.ok_or_else(|| Failure::usage("the home folder is no project"))?
            } else {
                global
            };
            let (first, args) = (target[0].clone(), target[1..].to_vec());
            let is_url = first.starts_with("http://") || first.starts_with("https://");
            let (url, command) = if is_url { (Some(first), None) } else { (None, Some(first)) };
            let config = ServerConfig {
                url,
                command,
                args,
                env: pairs(&variables, '=')?,
                headers: pairs(&header, ':')?,
                ..ServerConfig::default()
            };
            let replaced = change(env, &file, &name, &json!(config))?;
            console::print(&format!("{} {name} in {}.", if replaced { "Replaced" } else { "Added" }, file.display()))
        }
        McpAction::Remove { name } => {
            for file in project.iter().chain([&global]) {
                if change(env, file, &name, &Value::Null)? {
                    return console::print(&format!("Removed {name} from {}.", file.display()));
                }
            }
            Err(Failure::new(format!("there is no MCP server `{name}`; `rpi mcp list` shows them")))
        }
        McpAction::List => list(env, project.as_deref(), &global),
    }
}

fn read(file: &Path, warnings: &mut Vec<String>) -> Result<BTreeMap<String, ServerConfig>, Error> {
    let jsonc::Loaded::<McpFile> { value, unknown_keys } = jsonc::read(file)?;
    if let Some(key) = unknown_keys.iter().find(|key| !key.starts_with('$') && value.mcp_servers.is_empty()) {
        warnings.push(format!("{}: `{key}` means nothing; servers go under `mcpServers`", file.display()));
    }
    Ok(value.mcp_servers)
}

fn list(env: &Environment, project: Option<&Path>, global: &Path) -> Result<(), Failure> {
    let (mut rows, mut warnings) = (Vec::new(), Vec::new());
    let scope = if trust::is_given(env) { "project" } else { "project, not trusted" };
    for (file, scope) in project.map(|file| (file, scope)).into_iter().chain([(global, "global")]) {
        for (name, config) in read(file, &mut warnings)? {
            let state = format!("{scope}{}", if config.is_off() { ", disabled" } else { "" });
            let target = match config.command.or(config.url).filter(|it| !it.trim().is_empty()) {
                Some(first) => [vec![first], config.args].concat().join(" "),
                None => "(it has neither a command nor a url)".to_owned(),
            };
            rows.push([name, state, target]);
        }
    }
    warnings.iter().for_each(|warning| console::warn(warning));
    console::print(&if rows.is_empty() { "There are no MCP servers.".to_owned() } else { console::table(&rows) })
}

fn change(env: &Environment, file: &Path, name: &str, value: &Value) -> Result<bool, Failure> {
    let key = if jsonc::read_json(file)?.get("servers").is_some() { "servers" } else { "mcpServers" };
    let set = || jsonc::set(file, &[key, name], value);
    Ok(if file.starts_with(&env.agent) { set() } else { trust::keeping(env, set) }?)
}

fn pairs(items: &[String], separator: char) -> Result<BTreeMap<String, String>, Failure> {
    let pair = |item: &String| {
        item.split_once(separator).map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
    };
    items
        .iter()
        .map(pair)
        .collect::<Option<_>>()
        .ok_or_else(|| Failure::usage(format!("write each as NAME{separator}VALUE")))
}
