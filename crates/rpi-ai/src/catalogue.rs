//! Providers and their models. The built-in ones are data, in the format of the user's `models.json`.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use rpi_protocol::ThinkingLevel;
use serde::Deserialize;

use crate::{Api, Compat, Model, Price};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Catalogue {
    pub providers: IndexMap<String, ProviderSpec>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProviderSpec {
    pub api: Option<Api>,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    /// Sends the key as a bearer token, on an API that has a header of its own for it.
    pub auth_header: Option<bool>,
    pub headers: BTreeMap<String, String>,
    pub compat: Compat,
    /// The first is the provider's default.
    pub models: Vec<ModelSpec>,
    /// The environment variable that holds its key.
    pub key_variable: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelSpec {
    pub id: String,
    pub name: Option<String>,
    pub api: Option<Api>,
    pub base_url: Option<String>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default)]
    pub reasoning: bool,
    #[serde(default)]
    pub input: Vec<String>,
    pub context_window: Option<u64>,
    pub max_tokens: Option<u64>,
    #[serde(default)]
    pub cost: Price,
    #[serde(default)]
    pub thinking_level_map: BTreeMap<ThinkingLevel, Option<String>>,
    #[serde(default)]
    pub compat: Compat,
}

impl Catalogue {
    pub fn built_in() -> Self {
        serde_json::from_str(include_str!("catalogue.json")).expect("a test reads the built-in catalogue")
    }

    /// Lays `declared` over this catalogue. Its providers and models come first, so they are the defaults.
    pub fn extend(&mut self, declared: Self) {
        for (position, (id, mut new)) in declared.providers.into_iter().enumerate() {
            if let Some(mut old) = self.providers.shift_remove(&id) {
                old.models.retain(|model| new.models.iter().all(|newer| newer.id != model.id));
                new.models.append(&mut old.models);
                new.api = new.api.or(old.api);
                new.base_url = new.base_url.or(old.base_url);
                new.key_variable = new.key_variable.or(old.key_variable);
                new.compat = new.compat.over(&old.compat);
            }
            self.providers.shift_insert(position, id, new);
        }
    }

    pub fn models(&self) -> impl Iterator<Item = Model> {
        self.providers.iter().flat_map(|(id, provider)| provider.models.iter().map(|spec| provider.model(id, spec)))
    }

    /// The models whose id, or `provider/id`, is `name` in any case.
    pub fn named(&self, name: &str) -> impl Iterator<Item = Model> {
        self.providers.iter().flat_map(move |(id, provider)| {
            let own = name.split_at_checked(id.len()).filter(|(start, _)| start.eq_ignore_ascii_case(id));
            let names = [Some(name), own.and_then(|(_, rest)| rest.strip_prefix('/'))];
            let is_named = move |spec: &&ModelSpec| names.iter().flatten().any(|it| it.eq_ignore_ascii_case(&spec.id));
            provider.models.iter().filter(is_named).map(|spec| provider.model(id, spec))
        })
    }

    /// A provider's model. One that the catalogue does not list gets defaults.
    pub fn model(&self, provider_id: &str, id: &str) -> Option<Model> {
        let provider = self.providers.get(provider_id)?;
        Some(match provider.models.iter().find(|spec| spec.id.eq_ignore_ascii_case(id)) {
            Some(spec) => provider.model(provider_id, spec),
            None => provider.unlisted(provider_id, id),
        })
    }

    /// One line for each `compat` key that means nothing here, and so is probably misspelled.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (id, provider) in &self.providers {
            let compats = provider.models.iter().map(|model| &model.compat).chain([&provider.compat]);
            let unknown = compats.flat_map(Compat::unknown_keys);
            warnings.extend(unknown.map(|key| format!("provider `{id}` has an unknown compat key `{key}`")));
        }
        warnings.dedup();
        warnings
    }
}

impl ProviderSpec {
    /// Shares its code with the built-in catalogue. Deserialising in another crate would make a second copy.
    pub fn from_json(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    /// A model that is not in the list. It is taken to read images if all that are listed do.
    pub fn unlisted(&self, provider_id: &str, id: &str) -> Model {
        let images = self.models.iter().all(|spec| spec.input.iter().any(|kind| kind == "image"));
        Model { images, ..self.model(provider_id, &ModelSpec { id: id.to_owned(), ..ModelSpec::default() }) }
    }

    pub fn model(&self, provider_id: &str, spec: &ModelSpec) -> Model {
        let api = spec.api.or(self.api).unwrap_or_default();
        let vendor = if api == Api::AnthropicMessages { "https://api.anthropic.com" } else { "https://api.openai.com" };
        Model {
            provider: provider_id.to_owned(),
            id: spec.id.clone(),
            name: spec.name.clone().unwrap_or_else(|| spec.id.clone()),
            api,
            base_url: spec.base_url.as_deref().or(self.base_url.as_deref()).unwrap_or(vendor).trim().to_owned(),
            headers: spec.headers.clone().into_iter().chain(self.headers.clone()).collect(),
            reasoning: spec.reasoning,
            images: spec.input.iter().any(|kind| kind == "image"),
            context_window: spec.context_window.filter(|tokens| *tokens > 0),
            max_tokens: spec.max_tokens.filter(|tokens| *tokens > 0),
            price: spec.cost.clone(),
            thinking_levels: spec.thinking_level_map.clone(),
            compat: spec.compat.over(&self.compat),
        }
    }
}

#[cfg(test)]
mod tests {
    use rpi_protocol::Usage;

    use super::*;

    #[test]
    fn the_built_in_catalogue_is_sound() {
        let catalogue = Catalogue::built_in();
        assert_eq!(catalogue.warnings(), [""; 0]);
        assert!(catalogue.models().all(|model| model.context_window.is_some() && model.max_tokens.is_some()));
    }

    #[test]
    fn a_tier_prices_the_whole_request() {
        let price = Catalogue::built_in().model("openai", "gpt-6.2-sol").unwrap().price;
        let cost = |input| price.of(&Usage { input, cache_read: 200_000, output: 1_000_000, ..Usage::default() });
        assert_eq!((cost(72_000).output, cost(72_001).output), (10.0, 15.0));
    }

    #[test]
    fn a_model_that_always_thinks_rounds_off_up_to_low() {
        let model = Catalogue::built_in().model("anthropic", "claude-opus-5-5").unwrap();
        assert_eq!(model.nearest_level(ThinkingLevel::Off), ThinkingLevel::Low);
    }
}
