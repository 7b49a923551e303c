//! The commands by which a client changes settings, credentials and trust.

use rpi_agent::BoxFuture;
use rpi_ai::{Model, ServedModel, served_models};
use rpi_harness::HostReply;
use rpi_protocol::{Error, ErrorCode, HostCommand, Reply};
use serde_json::{Value, json};

use super::CliHost;
use crate::config::credentials::Credentials;
use crate::config::models::Models;
use crate::config::settings::SettingsFile;
use crate::config::{jsonc, themes, trust};

impl CliHost {
    pub(super) fn carry_out(&mut self, command: HostCommand) -> BoxFuture<'static, Result<HostReply, Error>> {
        let result = match command {
            HostCommand::AddLocalServer { provider, base_url } => return self.add_local_server(provider, base_url),
            HostCommand::ListProviders => Ok(HostReply::Reply(Reply::Providers(self.models.providers()))),
            HostCommand::Login { provider, key } => self.login(&provider, &key),
            HostCommand::Logout { provider } => {
                Credentials::forget(&self.env, &provider).map(|_| HostReply::CredentialsChanged { model: None })
            }
            HostCommand::ListSettings => Ok(HostReply::Reply(Reply::Settings(self.layers.settings.menu()))),
            HostCommand::SetSetting { key, value } => self.set_setting(&key, &value),
            HostCommand::ListThemes => Ok(HostReply::Reply(Reply::Themes(themes::list(&self.theme_folders())))),
            HostCommand::SetTrust { trusted } => {
                (self.args.tools.approve, self.args.tools.no_approve) = (false, false);
                trust::record(&self.env, &self.layers.cwd, trusted).map(|()| HostReply::TrustChanged)
            }
        };
        Box::pin(std::future::ready(result))
    }

    /// The models that the server of `model` offers, of which there is at least one.
    pub fn ask_server(&mut self, model: Model) -> impl Future<Output = Result<Vec<ServedModel>, Error>> + use<> {
        let (credential, network) = (self.models.credential(&model), self.network());
        async move {
            let empty = format!("the server at {} has no models; load one first", model.base_url);
            let mut served = served_models(model, &credential?, &network).await?;
            served.retain(|model| !model.id.contains("embed"));
            if served.is_empty() { Err(Error::new(ErrorCode::NotFound, empty)) } else { Ok(served) }
        }
    }

    fn login(&self, provider: &str, key: &str) -> Result<HostReply, Error> {
        let model = self.models.default_of(provider)?;
        Credentials::save(&self.env, &model.provider, key)?;
        Ok(HostReply::CredentialsChanged { model: (!model.id.is_empty()).then(|| model.full_id()) })
    }

    fn set_setting(&mut self, key: &str, value: &Value) -> Result<HostReply, Error> {
        SettingsFile::save(&self.env, key, value)?;
        // What the user chooses now outranks the flag that they started with.
        match key {
            "theme" => self.args.theme = None,
            "scopedModels" => self.args.model.models = None,
            "sandbox" => self.args.tools.sandbox = None,
            "permissionGate" => self.args.tools.permission_gate = false,
            _ => {}
        }
        Ok(HostReply::SettingsChanged)
    }

    fn add_local_server(&mut self, provider: String, base_url: String) -> BoxFuture<'static, Result<HostReply, Error>> {
        let base_url =
            if base_url.contains("://") { base_url.trim().to_owned() } else { format!("http://{}", base_url.trim()) };
        let known = self.models.default_of(&provider).or_else(|_| self.models.default_of("vllm"));
        let asking = known.map(|model| (model.api, self.ask_server(Model { base_url: base_url.clone(), ..model })));
        let file = Models::file(&self.env);
        Box::pin(async move {
            let (api, asking) = asking?;
            let served = asking.await?;
            // Models that the user has described keep their descriptions. Windows are asked for at each start.
            let declared = jsonc::read_json(&file)?;
            let mut models = declared["providers"][&provider]["models"].as_array().cloned().unwrap_or_default();
            let new: Vec<_> = served.iter().filter(|one| models.iter().all(|old| old["id"] != *one.id)).collect();
            models.extend(new.iter().map(|one| json!({ "id": one.id })));
            for (key, value) in [("api", json!(api.name())), ("baseUrl", json!(base_url)), ("models", json!(models))] {
                jsonc::set(&file, &["providers", &provider, key], &value)?;
            }
            Ok(HostReply::CredentialsChanged { model: Some(format!("{provider}/{}", served[0].id)) })
        })
    }
}
