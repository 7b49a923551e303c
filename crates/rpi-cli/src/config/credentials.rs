//! Finds each provider's key, and no other provider's.
//!
//! The order is `--api-key`, `auth.json`, `models.json`, and the provider's own environment variables.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use rpi_ai::{Catalogue, Credential, Model, ProviderSpec, Secrets};
use rpi_protocol::{Error, ErrorCode, now};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Environment, bad_config, closest, jsonc, values};

const BEARER_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";
/// A provider with one of these headers needs no other key.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "cf-aig-authorization"];

pub(crate) struct Credentials {
    env: Arc<Environment>,
    saved: BTreeMap<String, Saved>,
    /// The key from the command line, and the one provider that gets it.
    pub flag: Option<(String, String)>,
    /// A `!command` runs once.
    outputs: HashMap<String, String>,
}

/// An entry of `auth.json`.
#[derive(Deserialize)]
struct Saved {
    key: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    access: Option<String>,
    refresh: Option<String>,
    /// Unix seconds, or in pi's file milliseconds. 0 is never.
    #[serde(default)]
    expires: u64,
}

impl Saved {
    fn has_expired(&self) -> bool {
        let milliseconds = if self.expires < 100_000_000_000 { self.expires * 1000 } else { self.expires };
        (1..=now()).contains(&milliseconds)
    }
}

/// A key, or the command that prints it.
pub(crate) struct Found {
    pub source: String,
    value: Lazy,
    bearer: bool,
}

enum Lazy {
    Text(String),
    Command(String),
}

impl Credentials {
    pub fn new(env: Arc<Environment>) -> Self {
        Self { env, saved: BTreeMap::new(), flag: None, outputs: HashMap::new() }
    }

    /// The one that `rpi auth login` writes comes first.
    pub fn files(env: &Environment) -> Vec<PathBuf> {
        let mut files = vec![env.root.join("auth.json"), env.agent.join("auth.json")];
        files.dedup();
        files
    }

    /// Reads the saved keys, and returns warnings.
    pub fn reload(&mut self, catalogue: &Catalogue) -> Result<Vec<String>, Error> {
        let (mut saved, mut warnings) = (BTreeMap::new(), Vec::new());
        for file in Self::files(&self.env).iter().rev() {
            for (id, entry) in jsonc::read_records::<BTreeMap<String, Saved>>(file)? {
                // An id that nothing is close to may be a plugin's.
                let meant = closest(&id, catalogue.providers.keys()).filter(|_| !catalogue.providers.contains_key(&id));
                let problem = match meant {
                    Some(meant) => Some(format!("there is no provider `{id}`; did you mean `{meant}`?")),
                    None if entry.key.is_some() || entry.access.is_some() || !entry.env.is_empty() => None,
                    None => Some(format!("`{id}` has no `key`")),
                };
                warnings.extend(problem.map(|problem| format!("{}: {problem}", file.display())));
                saved.insert(id, entry);
            }
        }
        self.saved = saved;
        Ok(warnings)
    }

    pub fn save(env: &Environment, provider: &str, key: &str) -> Result<PathBuf, Error> {
        let key = key.trim();
        if key.is_empty() || values::command_in(key).is_none() && !key.chars().all(|letter| letter.is_ascii_graphic()) {
            return Err(Error::new(ErrorCode::Invalid, "that is no key: it must be one word of printable ASCII"));
        }
        let file = env.root.join("auth.json");
        jsonc::set(&file, &[provider], &json!({ "type": "api_key", "key": key })).map(|_| file)
    }

    /// Returns whether anything was saved.
    pub fn forget(env: &Environment, provider: &str) -> Result<bool, Error> {
        Self::files(env).iter().try_fold(false, |any, file| Ok(jsonc::set(file, &[provider], &Value::Null)? || any))
    }

    /// The first source that has a key. It runs no command. The error says why a source that was named gave none.
    pub fn find(&self, id: &str, provider: &ProviderSpec) -> Result<Found, Option<String>> {
        let found = |source: &str, key: &str, bearer| Found {
            source: source.to_owned(),
            value: Lazy::Text(key.to_owned()),
            bearer,
        };
        let (bearer, mut problem) = (provider.auth_header == Some(true), None);
        if let Some((_, key)) = self.flag.as_ref().filter(|(owner, _)| owner == id) {
            return Ok(found("--api-key", key.trim(), bearer));
        }
        let saved = self.saved.get(id);
        match saved.and_then(|saved| Some((saved.access.as_deref()?, saved.has_expired()))) {
            Some((token, false)) => return Ok(found("auth.json", token, true)),
            Some(_) => problem = Some("its login has expired".to_owned()),
            None => {}
        }
        for (source, value) in
            [("auth.json", saved.and_then(|it| it.key.as_ref())), ("models.json", provider.api_key.as_ref())]
        {
            match value.filter(|value| !value.trim().is_empty()).map(|value| self.interpret(id, value)) {
                Some(Ok(value)) => return Ok(Found { source: source.to_owned(), value, bearer }),
                Some(Err(name)) => problem = Some(format!("{source} names the variable {name}, which is not set")),
                None => {}
            }
        }
        let names = (id == "anthropic").then_some(BEARER_VARIABLE).into_iter().chain(provider.key_variable.as_deref());
        let mut set =
            names.filter_map(|name| Some(found(name, self.env.get(name)?, bearer || name == BEARER_VARIABLE)));
        set.next().ok_or(problem)
    }

    pub fn is_ready(&self, model: &Model, provider: &ProviderSpec) -> bool {
        let is_key = |(name, value): (&String, &String)| {
            KEY_HEADERS.contains(&name.to_lowercase().as_str()) && self.interpret(&model.provider, value).is_ok()
        };
        match self.find(&model.provider, provider) {
            Ok(_) => true,
            Err(problem) => model.headers.iter().any(is_key) || problem.is_none() && model.is_local(),
        }
    }

    /// What requests to `model` carry. This runs any commands.
    pub fn resolve(&mut self, model: &Model, provider: &ProviderSpec) -> Result<Credential, Error> {
        let id = &model.provider;
        let mut credential = Credential::default();
        match self.find(id, provider) {
            Ok(found) => (credential.key, credential.bearer) = (Some(self.force(id, found.value)?), found.bearer),
            Err(_) if self.is_ready(model, provider) => {}
            Err(problem) => {
                let problem = problem.map(|problem| format!(": {problem}")).unwrap_or_default();
                let variable = provider.key_variable.as_ref().map(|name| format!("Set {name}, or run"));
                let step = variable.unwrap_or_else(|| "Give it an apiKey in models.json, or run".to_owned());
                let message = format!("there is no key for {id}{problem}. {step} `rpi auth login --provider {id}`");
                return Err(Error::new(ErrorCode::NoCredential, message));
            }
        }
        for (name, value) in &model.headers {
            // A header whose variable is unset is left out.
            if let Ok(value) = self.interpret(id, value) {
                credential.headers.insert(name.clone(), self.force(id, value)?);
            }
        }
        Ok(credential)
    }

    /// Teaches `secrets` every key that can be had without running a command. Returns the variables that hold keys.
    pub fn survey(&self, catalogue: &Catalogue) -> Vec<String> {
        let named = catalogue.providers.values().filter_map(|provider| provider.key_variable.clone());
        let mut variables: Vec<_> = named.chain([BEARER_VARIABLE, "RPI_SERVER_TOKEN"].map(str::to_owned)).collect();
        let saved = self
            .saved
            .iter()
            .flat_map(|(id, it)| [&it.key, &it.access, &it.refresh].into_iter().flatten().map(move |key| (id, key)));
        let declared = catalogue.providers.iter().flat_map(|(id, provider)| {
            let headers = provider.headers.iter().chain(provider.models.iter().flat_map(|model| &model.headers));
            let secret = headers.filter(|(name, _)| Secrets::is_secret_name(name));
            secret.map(|(_, value)| value).chain(&provider.api_key).map(move |value| (id, value))
        });
        for (id, value) in saved.chain(declared).filter(|(_, value)| values::command_in(value).is_none()) {
            let expanded = values::expand(value, |name| {
                // A short value, such as `$USER`, is no key, and commands may need it.
                self.variable(id, name).inspect(|text| variables.extend((text.len() >= 16).then(|| name.to_owned())))
            });
            expanded.iter().for_each(|key| self.env.secrets.add(key.trim_start_matches("Bearer ")));
        }
        let from_flag = self.flag.iter().map(|(_, key)| key.trim());
        variables
            .iter()
            .filter_map(|name| self.env.get(name))
            .chain(from_flag)
            .for_each(|key| self.env.secrets.add(key));
        variables
    }

    fn variable(&self, provider: &str, name: &str) -> Option<&str> {
        let own = self.saved.get(provider).and_then(|saved| saved.env.get(name));
        own.map(String::as_str).or_else(|| self.env.get(name))
    }

    fn interpret(&self, provider: &str, value: &str) -> Result<Lazy, String> {
        match values::command_in(value) {
            Some(command) => Ok(Lazy::Command(command.to_owned())),
            None => values::expand(value, |name| self.variable(provider, name)).map(Lazy::Text),
        }
    }

    fn force(&mut self, provider: &str, value: Lazy) -> Result<String, Error> {
        let command = match value {
            Lazy::Text(text) => return Ok(text),
            Lazy::Command(command) => command,
        };
        if let Some(output) = self.outputs.get(&command) {
            return Ok(output.clone());
        }
        let output =
            values::run(&command).map_err(|why| bad_config(format!("the key command of {provider} failed: {why}")))?;
        self.env.secrets.add(output.trim_start_matches("Bearer "));
        self.outputs.insert(command, output.clone());
        Ok(output)
    }
}
