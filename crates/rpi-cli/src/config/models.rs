//! The models that the user can reach, and which one a name means.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rpi_ai::{Catalogue, Credential, Model, ModelSpec, ProviderSpec};
use rpi_extensions::plugins::DeclaredProvider;
use rpi_protocol::{Error, ErrorCode, ModelInfo, ProviderInfo, ThinkingLevel};
use serde_json::Value;

use super::credentials::Credentials;
use super::{Environment, bad_config, closest, jsonc};

const NO_MODEL: &str = "no model is set up yet. The shortest ways to a first answer:

  A hosted model   export ANTHROPIC_API_KEY=...   (or OPENAI_API_KEY; or save it: rpi auth login)
                   rpi -p \"hello\"

  A local model    ollama pull qwen3              (or start llama.cpp, lmstudio or vllm, and name that)
                   rpi --provider ollama -p \"hello\"

Or run `rpi` alone in a terminal, and it will ask.";

pub(crate) struct Models {
    env: Arc<Environment>,
    catalogue: Catalogue,
    /// The providers that serve more models than the catalogue lists.
    open_ended: Vec<String>,
    from_plugins: Vec<DeclaredProvider>,
    pub credentials: Credentials,
    /// The address from the command line, and the one provider that gets it.
    pub base_url_flag: Option<(String, String)>,
}

impl Models {
    /// Empty until [`Self::reload`].
    pub fn new(env: Arc<Environment>) -> Self {
        let credentials = Credentials::new(env.clone());
        Self {
            env,
            catalogue: Catalogue::default(),
            open_ended: Vec::new(),
            from_plugins: Vec::new(),
            credentials,
            base_url_flag: None,
        }
    }

    pub fn file(env: &Environment) -> PathBuf {
        let (usual, flat) = (env.agent.join("models.json"), env.root.join("models.json"));
        if !usual.exists() && flat.exists() { flat } else { usual }
    }

    /// Reads `models.json` and `auth.json`, and returns warnings.
    pub fn reload(&mut self) -> Result<Vec<String>, Error> {
        let file = Self::file(&self.env);
        let declared = jsonc::read::<Catalogue>(&file)?;
        refuse_lost_address(&file, &declared.unknown_keys)?;
        let slips = declared.unknown_keys.iter().filter_map(|key| slip(key));
        let mut warnings: Vec<_> =
            slips.chain(declared.value.warnings()).map(|warning| format!("{}: {warning}", file.display())).collect();
        self.catalogue = Catalogue::built_in();
        self.open_ended = self.catalogue.providers.keys().cloned().collect();
        if let (Some(url), Some(anthropic)) =
            (self.env.get("ANTHROPIC_BASE_URL"), self.catalogue.providers.get_mut("anthropic"))
        {
            anthropic.base_url = Some(url.to_owned());
        }
        for provider in &self.from_plugins {
            // A plugin cannot declare one that does not parse.
            self.catalogue.providers.extend(provider.spec().map(|spec| (provider.id.clone(), spec)));
        }
        self.catalogue.extend(declared.value);
        warnings.extend(self.credentials.reload(&self.catalogue)?);
        Ok(warnings)
    }

    /// Takes up the providers of plugins. Returns whether they have changed.
    pub fn adopt(&mut self, providers: Vec<DeclaredProvider>) -> Result<bool, Error> {
        let changed = std::mem::replace(&mut self.from_plugins, providers) != self.from_plugins;
        if changed { self.reload().map(|_| true) } else { Ok(false) }
    }

    fn needs_no_key(&self, model: &Model) -> bool {
        self.from_plugins.iter().any(|provider| provider.id == model.provider && !provider.needs_key())
    }

    /// Learns the keys, for masking. Returns the variables that hold them.
    pub fn survey_keys(&self) -> Vec<String> {
        self.credentials.survey(&self.catalogue)
    }

    /// A provider's id as the catalogue spells it, and its declaration.
    pub fn provider(&self, id: &str) -> Result<(&String, &ProviderSpec), Error> {
        self.catalogue.providers.iter().find(|(known, _)| known.eq_ignore_ascii_case(id)).ok_or_else(|| {
            let ids: Vec<_> = self.catalogue.providers.keys().map(String::as_str).collect();
            Error::new(
                ErrorCode::NotFound,
                format!("there is no provider `{id}`. The providers are {}", ids.join(", ")),
            )
        })
    }

    /// A provider's default model. If it lists none, the id is empty, and only the server can name one.
    pub fn default_of(&self, provider: &str) -> Result<Model, Error> {
        let (id, spec) = self.provider(provider)?;
        Ok(self.retarget(spec.model(id, spec.models.first().unwrap_or(&ModelSpec::default()))))
    }

    /// The model to use when nothing names one.
    pub fn first_ready(&self) -> Result<Model, Error> {
        let anthropic = self.default_of("anthropic").into_iter();
        if let Some(model) = anthropic.chain(self.all()).find(|model| self.is_ready(model)) {
            return Ok(model);
        }
        let keyed = self.catalogue.providers.iter().find(|(id, spec)| self.credentials.find(id, spec).is_ok());
        let keyed =
            keyed.map(|(id, _)| format!("there is a key for {id}; name one of its models, as in --model {id}/NAME"));
        let problem = self.key_problems().next().or(keyed);
        Err(Error::new(ErrorCode::NoCredential, problem.unwrap_or_else(|| NO_MODEL.to_owned())))
    }

    /// A line for each provider whose key is named somewhere, and cannot be had.
    pub fn key_problems(&self) -> impl Iterator<Item = String> {
        self.catalogue.providers.iter().filter_map(|(id, spec)| {
            Some(format!("there is no key for {id}: {}", self.credentials.find(id, spec).err()??))
        })
    }

    /// The model that `[provider/]id[:level]` names, among those that pass `filter`.
    pub fn find(
        &self,
        pattern: &str,
        filter: impl Fn(&Model) -> bool,
    ) -> Result<(Model, Option<ThinkingLevel>), Error> {
        let pattern = pattern.trim();
        let split = pattern.rsplit_once(':').and_then(|(name, level)| Some((name, Some(level.parse().ok()?))));
        let (name, level) = split.filter(|_| self.catalogue.named(pattern).next().is_none()).unwrap_or((pattern, None));
        let owner = name.split_once('/').and_then(|(provider, id)| Some((self.provider(provider).ok()?, id)));

        let mut found: Vec<_> = self.catalogue.named(name).map(|model| self.retarget(model)).filter(&filter).collect();
        if found.is_empty() {
            let part = owner.map_or(name, |(_, id)| id).to_lowercase();
            let is_owned = |model: &Model| owner.is_none_or(|((provider, _), _)| model.provider == *provider);
            found = self
                .all()
                .filter(|model| filter(model) && is_owned(model) && model.id.to_lowercase().contains(&part))
                .collect();
        }
        if found.len() > 1 && found.iter().any(|model| self.is_ready(model)) {
            found.retain(|model| self.is_ready(model));
        }
        let problem = match (found.len(), owner) {
            (1, _) => return Ok((found.remove(0), level)),
            (0, Some(((provider, spec), id)))
                if !id.is_empty() && (self.open_ended.contains(provider) || spec.models.is_empty()) =>
            {
                return Ok((self.retarget(spec.unlisted(provider, id)), level));
            }
            (0, _) => {
                let meant = closest(name, self.all().flat_map(|model| [model.full_id(), model.id]));
                let hint = meant.map_or_else(
                    || "`rpi --list-models` shows them all".to_owned(),
                    |id| format!("Did you mean {id}?"),
                );
                format!("unknown model: {name}. {hint}")
            }
            _ => format!(
                "`{name}` fits several models: {}",
                found.iter().map(Model::full_id).collect::<Vec<_>>().join(", ")
            ),
        };
        Err(Error::new(ErrorCode::NotFound, problem))
    }

    /// What the user should know of a model that lacks a price where its provider's others have one.
    pub fn caveat(&self, model: &Model) -> Option<String> {
        let listed = &self.provider(&model.provider).ok()?.1.models;
        let is_priced = listed.iter().any(|spec| spec.cost.output > 0.0);
        (is_priced && model.price.output == 0.0 && !model.is_local()).then(|| {
            format!("{} has no known price, so its cost is not counted. Give it one in models.json.", model.full_id())
        })
    }

    pub fn credential(&mut self, model: &Model) -> Result<Credential, Error> {
        let found = self.credentials.resolve(model, &self.catalogue.providers[&model.provider]);
        found.or_else(|error| if self.needs_no_key(model) { Ok(Credential::default()) } else { Err(error) })
    }

    pub fn infos(&self) -> Vec<ModelInfo> {
        self.all().map(|model| model.info(self.is_ready(&model))).collect()
    }

    pub fn providers(&self) -> Vec<ProviderInfo> {
        let describe = |(id, spec): (&String, &ProviderSpec)| {
            let model = self.retarget(spec.unlisted(id, ""));
            ProviderInfo {
                id: id.clone(),
                local: model.is_local() && spec.key_variable.is_none(),
                base_url: model.base_url,
                key_variable: spec.key_variable.clone(),
                credential_source: self.credentials.find(id, spec).ok().map(|found| found.source),
            }
        };
        self.catalogue.providers.iter().map(describe).collect()
    }

    pub fn is_ready(&self, model: &Model) -> bool {
        self.needs_no_key(model) || self.credentials.is_ready(model, &self.catalogue.providers[&model.provider])
    }

    fn all(&self) -> impl Iterator<Item = Model> {
        self.catalogue.models().map(|model| self.retarget(model))
    }

    fn retarget(&self, mut model: Model) -> Model {
        if let Some((_, url)) = self.base_url_flag.as_ref().filter(|(provider, _)| *provider == model.provider) {
            model.base_url.clone_from(url);
        }
        model
    }
}

/// What to say of a key in `models.json` that means nothing. Other programs' keys get no word.
fn slip(key: &str) -> Option<String> {
    let known =
        ["providers", "api", "baseUrl", "apiKey", "authHeader", "headers", "models", "contextWindow", "maxTokens"];
    let meant = closest(key.rsplit('.').next()?, known).filter(|meant| !key.ends_with(meant))?;
    Some(format!("`{key}` means nothing; did you mean `{meant}`?"))
}

/// Without its `baseUrl` a provider is the vendor, who would get the key and the conversation. So an address under a
/// key that means nothing is an error, unless a `baseUrl` stands beside it.
fn refuse_lost_address(file: &Path, unknown_keys: &[String]) -> Result<(), Error> {
    fn is_address(path: &str, text: &str) -> bool {
        ["http://", "https://"].iter().any(|scheme| text.trim().starts_with(scheme))
            || path.rsplit('.').next().and_then(|key| closest(key, ["baseUrl"])).is_some()
    }
    fn search(value: &Value, path: &str, unknown_keys: &[String], is_ignored: bool) -> Option<String> {
        let below = |name: &str, inner: &Value| {
            let path = if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
            let is_excused = name == "$schema" || !is_ignored && value["baseUrl"].is_string();
            let is_ignored = is_ignored || unknown_keys.contains(&path);
            if is_excused { None } else { search(inner, &path, unknown_keys, is_ignored) }
        };
        match value {
            Value::Object(fields) => fields.iter().find_map(|(name, inner)| below(name, inner)),
            Value::Array(items) => items.iter().enumerate().find_map(|(index, it)| below(&index.to_string(), it)),
            Value::String(text) if is_ignored && is_address(path, text) => Some(path.to_owned()),
            _ => None,
        }
    }
    if unknown_keys.is_empty() {
        return Ok(());
    }
    search(&jsonc::read_json(file)?, "", unknown_keys, false).map_or(Ok(()), |key| {
        let problem = format!("the address in `{key}` would be ignored; a provider's goes in `providers.NAME.baseUrl`");
        Err(bad_config(format!("{}: {problem}", file.display())))
    })
}
