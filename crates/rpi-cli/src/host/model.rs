//! Which model a session starts with. A key or a conversation never goes to a provider that the user did not mean.

use rpi_ai::{Api, Model};
use rpi_protocol::{Error, ErrorCode, ThinkingLevel};

use super::CliHost;
use crate::config::settings::SettingsFile;

/// A model, and the level that its name ended with. The id is empty for a provider that lists no models.
type Choice = (Model, Option<ThinkingLevel>);

impl CliHost {
    /// The full id and level that a session must start with, if it is not left to choose. `recorded` is the provider
    /// that it last used.
    pub async fn starting_model(
        &mut self,
        recorded: Option<String>,
    ) -> Result<Option<(String, Option<ThinkingLevel>)>, Error> {
        let (named, configured) = (self.named_model()?, self.configured_model().and_then(Result::ok));
        let provider_of = |choice: &Option<Choice>| choice.as_ref().map(|(model, _)| model.provider.clone());
        let known = recorded.clone().filter(|id| self.models.provider(id).is_ok());
        self.pin_flags(provider_of(&named).or(known).or(provider_of(&configured)))?;
        // Only a local server can say what its default model is, and the session cannot wait for that.
        let unasked = configured.filter(|(model, _)| recorded.is_none() && model.id.is_empty() && model.is_local());
        let Some((model, level)) = named.or(unasked) else { return Ok(None) };
        Ok(Some((self.complete(model).await?, level)))
    }

    /// The model that the settings name, if any.
    fn configured_model(&self) -> Option<Result<Choice, Error>> {
        let SettingsFile { default_provider, default_model, .. } = &self.layers.settings;
        let [provider, model] =
            [default_provider, default_model].map(|name| name.as_deref().map(str::trim).filter(|it| !it.is_empty()));
        let qualified = provider.zip(model).filter(|(provider, id)| !id.starts_with(&format!("{provider}/")));
        match qualified.map(|(provider, id)| format!("{provider}/{id}")).or(model.map(str::to_owned)) {
            Some(pattern) => Some(self.models.find(&pattern, |_| true)),
            None => Some(self.models.default_of(provider?).map(|model| (model, None))),
        }
    }

    /// The model of a session that names none, and a warning if it is not the configured one.
    pub(super) fn default_model(&mut self) -> Result<(Model, Option<ThinkingLevel>, Option<String>), Error> {
        let why = match self.configured_model() {
            None => return Ok((self.models.first_ready()?, None, None)),
            Some(Ok((model, _))) if model.id.is_empty() => format!("{} needs a `defaultModel`", model.provider),
            Some(Ok((model, level))) => match self.models.credential(&model) {
                Ok(_) => return Ok((model, level, None)),
                Err(error) => error.message,
            },
            Some(Err(error)) => error.message,
        };
        // Another provider gets the conversation only where a person sees that before they send anything.
        match self.models.first_ready().ok().filter(|_| self.interactive && !self.args.has_prompt()) {
            Some(model) => {
                let warning = format!("Using {}, not the default model ({why})", model.full_id());
                Ok((model, None, Some(warning)))
            }
            None => Err(Error::new(
                ErrorCode::NoCredential,
                format!("the default model in the settings cannot be used: {why}"),
            )),
        }
    }

    /// The model that the flags name, if any.
    fn named_model(&self) -> Result<Option<Choice>, Error> {
        let (models, flags) = (&self.models, &self.args.model);
        let apis = [Api::AnthropicMessages, Api::OpenAiCompletions, Api::OpenAiResponses];
        let api = apis.into_iter().find(|api| flags.provider.as_deref() == Some(api.name()));
        match (&flags.provider, &flags.model) {
            (None, None) => Ok(None),
            (Some(_), pattern) if api.is_some() => {
                models.find(pattern.as_deref().unwrap_or(""), |model| Some(model.api) == api).map(Some)
            }
            (Some(provider), Some(pattern)) => {
                let (id, _) = models.provider(provider)?;
                let bare = pattern.strip_prefix(&format!("{id}/")).unwrap_or(pattern);
                models.find(&format!("{id}/{bare}"), |model| model.provider == *id).map(Some)
            }
            (Some(provider), None) => Ok(Some((models.default_of(provider)?, None))),
            (None, Some(pattern)) => match models.find(pattern, |_| true) {
                Err(error) => models.default_of(pattern).map(|model| Some((model, None))).map_err(|_| error),
                found => found.map(Some),
            },
        }
    }

    /// Gives `--api-key` and `--base-url` to the provider that the session starts with, and to no other.
    fn pin_flags(&mut self, provider: Option<String>) -> Result<(), Error> {
        let (key, url) = (self.args.model.api_key.clone(), self.args.model.base_url.clone());
        let is_moved =
            || self.models.default_of("anthropic").is_ok_and(|it| !it.base_url.contains("//api.anthropic.com"));
        let provider = match (provider, &key, &url) {
            (_, None, None) => return Ok(()),
            (Some(provider), ..) => provider,
            (None, None, Some(_)) => self.models.first_ready().map_or("anthropic".to_owned(), |model| model.provider),
            // With nothing to go by the key would go to Anthropic, so it must look like one of theirs.
            (None, Some(key), None) if !key.trim().starts_with("sk-ant-") && !is_moved() => {
                return Err(Error::new(ErrorCode::Invalid, "say whose key --api-key is, with --provider or --model"));
            }
            (None, Some(_), _) => "anthropic".to_owned(),
        };
        self.models.credentials.flag = key.map(|key| (provider.clone(), key));
        self.models.base_url_flag = url.map(|url| (provider, url));
        self.models.survey_keys();
        Ok(())
    }

    /// The model's full id. A local server is asked for one if need be.
    async fn complete(&mut self, model: Model) -> Result<String, Error> {
        if !model.id.is_empty() {
            return Ok(model.full_id());
        }
        // Looked up again, since `--base-url` may have moved it.
        let (provider, model) = (model.provider.clone(), self.models.default_of(&model.provider)?);
        if !model.is_local() {
            return Err(Error::new(
                ErrorCode::Invalid,
                format!("name one of its models, as in --model {provider}/NAME"),
            ));
        }
        Ok(format!("{provider}/{}", self.ask_server(model).await?[0].id))
    }
}
