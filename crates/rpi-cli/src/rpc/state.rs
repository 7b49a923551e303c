//! The replies that describe the session as it stands.

use rpi_protocol::{
    Command, Delivery, Error, HostCommand, Meter, ModelInfo, Queued, Reply, RunKind, Snapshot, State, ask,
};
use serde_json::{Value, json};

use super::{Handled, Rpc, data};
use crate::events::LANE;

impl Rpc {
    /// The models that can be used now.
    pub(super) async fn models(&mut self) -> Result<Vec<ModelInfo>, Error> {
        Ok(
            ask!(self.client, Command::ListModels, Reply::Models(models) => models.into_iter().filter(|model| model.ready).collect()),
        )
    }

    pub(super) async fn state(&mut self) -> Handled {
        let Snapshot { state, meter, recent, queue, run, .. } = *self.client.snapshot().await?;
        let report = ask!(self.client, Command::GetContext, Reply::Context(report) => report);
        let stats = self.stats().await?;
        let ([steering, follow_up], [_, active_tools]) = (queued_texts(&queue), tool_names(&state));
        let (id, provider) = state.model.map(|model| (model.id, model.provider)).unzip();
        let operation = run.as_ref().map(|run| {
            let kind = match run.kind {
                RunKind::Prompt => "run",
                RunKind::Compaction => "compaction",
                RunKind::Navigation => "navigation",
                RunKind::Shell { .. } => "bash",
            };
            json!({ "runId": run.id, "lane": LANE, "kind": kind })
        });
        data(json!({
            "modelId": id, "model": id, "provider": provider, "thinkingLevel": state.thinking, "activeTools": active_tools,
            "leafId": recent.entries.last().map(|entry| &entry.id), "sessionId": state.session_id, "activeOperation": operation,
            "queue": { "steeringCount": steering.len(), "followUpCount": follow_up.len(), "steering": steering, "followUp": follow_up },
            "context": {
                "tokens": meter.context_tokens, "window": meter.window, "threshold": report.threshold,
                "percent": percent_used(&meter),
                "reserveTokens": meter.window.saturating_sub(report.threshold), "keepRecentTokens": report.keep_recent_tokens,
                "compactionEnabled": report.auto_compaction, "estimated": meter.estimated_tokens > 0,
                "trailingTokens": meter.estimated_tokens,
            },
            "isStreaming": run.is_some(), "sessionFile": state.session_path, "sessionName": state.name,
            "messageCount": stats["messageCount"], "stats": stats,
        }))
    }

    pub(super) async fn stats(&mut self) -> Result<Value, Error> {
        let stats = ask!(self.client, Command::GetStats, Reply::Stats(stats) => stats);
        let (id, provider) = self.client.snapshot().await?.state.model.map(|model| (model.id, model.provider)).unzip();
        let (cached, uncached) = (stats.usage.cache_read, stats.usage.input + stats.usage.cache_write);
        Ok(json!({
            "messageCount": stats.messages, "operationCount": stats.operations.values().sum::<u64>(),
            "retryCount": stats.retries, "compactionCount": stats.compactions, "resumeCount": self.resumes,
            "operationCounts": stats.operations, "provider": provider, "modelId": id, "cachedTokens": cached,
            "uncachedTokens": uncached, "totalTokens": stats.usage.total_tokens, "costTotal": stats.usage.cost.total,
            "cacheHitRatio": (cached + uncached > 0).then(|| cached as f64 / (cached + uncached) as f64),
        }))
    }

    pub(super) async fn auth_status(&mut self) -> Handled {
        let usable = self.models().await?;
        let providers =
            ask!(self.client, Command::Host(HostCommand::ListProviders), Reply::Providers(providers) => providers);
        let rows = providers.into_iter().map(|provider| {
            let ready =
                provider.credential_source.is_some() || usable.iter().any(|model| model.provider == provider.id);
            json!({
                "provider": provider.id, "ready": ready, "source": provider.credential_source,
                "status": if ready { "ready" } else { "missing" }, "oauth": false, "oauthAvailable": false,
            })
        });
        data(json!({ "providers": rows.collect::<Value>() }))
    }
}

pub(super) fn model(model: &ModelInfo) -> Value {
    json!({
        "id": model.id, "name": model.name, "api": model.api, "provider": model.provider,
        "reasoning": model.thinking_levels.len() > 1, "input": if model.images { &["text", "image"][..] } else { &["text"] },
        "contextWindow": model.context_window, "maxTokens": model.max_tokens,
    })
}

pub(super) fn percent_used(meter: &Meter) -> f64 {
    100.0 * meter.context_tokens as f64 / meter.window.max(1) as f64
}

/// The steering messages, and the follow-ups.
pub(super) fn queued_texts(queue: &[Queued]) -> [Vec<String>; 2] {
    let texts =
        |delivery| queue.iter().filter(|item| item.delivery == delivery).map(|item| item.message.text()).collect();
    [Delivery::Steer, Delivery::FollowUp].map(texts)
}

/// All the tools, and the active ones.
pub(super) fn tool_names(state: &State) -> [Vec<String>; 2] {
    [false, true].map(|only_active| {
        state.tools.iter().filter(|tool| tool.active || !only_active).map(|tool| tool.name.clone()).collect()
    })
}
