//! Asks a server which models it has, and how large their windows are.

use std::time::Duration;

use reqwest::Method;
use serde_json::Value;

use crate::http::Endpoint;
use crate::{Credential, Fault, Model, Network, ProviderError};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub struct ServedModel {
    pub id: String,
    pub window: Option<u64>,
}

/// The models at the server of `model`, whose own id does not matter.
pub async fn served_models(
    model: Model,
    credential: &Credential,
    network: &Network,
) -> Result<Vec<ServedModel>, ProviderError> {
    list(&Endpoint::new(model, credential, network)?).await
}

/// The window of the endpoint's model, if its server tells.
pub(crate) async fn window(endpoint: &Endpoint) -> Option<u64> {
    let model = &endpoint.model;
    let served = list(endpoint).await.ok()?;
    // A server with one model answers to any name.
    if let Some(window) = served.iter().find(|one| one.id == model.id || served.len() == 1)?.window {
        return Some(window);
    }
    // Ollama tells only of the models that it has loaded.
    let root = model.base_url.trim_end_matches('/').trim_end_matches("/v1");
    let loaded = get(endpoint, format!("{root}/api/ps")).await.ok()?;
    loaded["models"].as_array()?.iter().find(|one| one["name"] == *model.id)?["context_length"].as_u64()
}

async fn list(endpoint: &Endpoint) -> Result<Vec<ServedModel>, ProviderError> {
    let listing = get(endpoint, endpoint.model.api.url(&endpoint.model.base_url, "models")).await?;
    let served = listing["data"].as_array().into_iter().flatten().filter_map(|one| {
        let sizes =
            [&one["meta"]["n_ctx"], &one["max_model_len"], &one["loaded_context_length"], &one["context_length"]];
        let window = sizes.into_iter().find_map(Value::as_u64).filter(|window| *window > 0);
        Some(ServedModel { id: one["id"].as_str()?.to_owned(), window })
    });
    Ok(served.collect())
}

async fn get(endpoint: &Endpoint, url: String) -> Result<Value, ProviderError> {
    let mut response = endpoint.send(|| endpoint.request(Method::GET, &url).timeout(PATIENCE)).await?;
    let body = endpoint.read(&mut response, 8 << 20).await?;
    serde_json::from_str(&body).map_err(|_| ProviderError::new(Fault::Permanent, format!("{url} is no list of models")))
}
