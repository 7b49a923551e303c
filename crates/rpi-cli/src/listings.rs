//! The commands that look at sessions, models and trust without starting a session.

use std::path::Path;
use std::sync::Arc;

use rpi_harness::log::Header;
use rpi_harness::{Settings, Store, export_name};
use rpi_protocol::{ExportFormat, ModelInfo, SessionInfo, now};

use crate::args::{Args, TrustDecision};
use crate::config::{self, Environment};
use crate::console;
use crate::failure::Failure;
use crate::host::CliHost;

pub(crate) fn sessions(env: Arc<Environment>, args: Args, all: bool, json: bool) -> Result<(), Failure> {
    let sessions = load(env, args)?.1.store.list(all, None);
    if json {
        return console::print(&serde_json::to_string(&sessions).expect("a listing's keys are strings"));
    }
    if sessions.is_empty() {
        console::note(if all {
            "There are no sessions."
        } else {
            "This folder has no sessions. --all lists every folder's."
        });
        return Ok(());
    }
    let row = |session: SessionInfo| {
        let title: String = session.name.unwrap_or(session.first_prompt).chars().take(60).collect();
        let folder = if all { format!("{}  ", session.cwd) } else { String::new() };
        [session.id, age(session.modified_at), format!("{folder}{title}{}", if session.open { " (open)" } else { "" })]
    };
    console::print(&console::table(&sessions.into_iter().map(row).collect::<Vec<_>>()))
}

pub(crate) fn models(env: Arc<Environment>, args: Args) -> Result<(), Failure> {
    let wanted = args.model.list_models.clone().unwrap_or_default().to_lowercase();
    let (mut host, _) = load(env, args)?;
    host.learn_plugin_models()?;
    let mut models = host.models.infos();
    models.retain(|model| format!("{}/{} {}", model.provider, model.id, model.name).to_lowercase().contains(&wanted));
    if models.is_empty() {
        return console::print(&format!("No model matches `{wanted}`."));
    }
    let tokens = |count: u64| {
        if count.is_multiple_of(1_000_000) { format!("{}M", count / 1_000_000) } else { format!("{}K", count / 1000) }
    };
    let yes = |flag: bool| if flag { "yes" } else { "no" }.to_owned();
    let row = |model: ModelInfo| {
        let price =
            if model.price == (0.0, 0.0) { "-".to_owned() } else { format!("{}/{}", model.price.0, model.price.1) };
        let (context, output) = (tokens(model.context_window), tokens(model.max_tokens));
        [
            model.provider,
            model.id,
            context,
            output,
            yes(model.thinking_levels.len() > 1),
            yes(model.images),
            price,
            yes(model.ready),
        ]
    };
    let titles =
        ["provider", "model", "context", "output", "thinking", "images", "$/M in/out", "ready"].map(str::to_owned);
    console::print(&console::table(&[titles].into_iter().chain(models.into_iter().map(row)).collect::<Vec<_>>()))
}

pub(crate) fn export(env: Arc<Environment>, args: Args) -> Result<(), Failure> {
    let (reference, output) = (args.session.export.clone().unwrap_or_default(), args.messages.first().cloned());
    let settings = load(env.clone(), args)?.1;
    let source = settings.store.find(&reference)?;
    let (header, tree) = Store::read(&source)?;
    let stem = source.file_stem().unwrap_or_default().to_string_lossy();
    let format = match output.as_deref().and_then(|path| Path::new(path).extension()?.to_str()) {
        Some("md" | "markdown") => ExportFormat::Markdown,
        Some("jsonl") => ExportFormat::Jsonl,
        _ => ExportFormat::Html,
    };
    let output = env.cwd.join(output.unwrap_or_else(|| export_name(&stem, format)));
    let header = header.unwrap_or_else(|| Header::new(rpi_agent::new_id(), &env.cwd));
    rpi_harness::export(&header, &tree, format, &settings.rules.secrets, &output)?;
    console::print(&output.display().to_string())
}

pub(crate) fn trust(env: &Environment, decision: TrustDecision) -> Result<(), Failure> {
    match decision {
        TrustDecision::Yes => config::trust::record(env, &env.cwd, Some(true))?,
        TrustDecision::No => config::trust::record(env, &env.cwd, Some(false))?,
        TrustDecision::Clear => config::trust::record(env, &env.cwd, None)?,
        TrustDecision::Status => {}
    }
    let mut warnings = Vec::new();
    let trust = config::trust::assess(env, &env.cwd, None, &mut warnings);
    warnings.iter().for_each(|warning| console::warn(warning));
    let state = match trust.decision {
        Some(true) => "is trusted, and so are the folders in it",
        Some(false) => "is not trusted",
        None => "is not trusted yet",
    };
    let items: String = trust.items.iter().map(|item| format!("\n  {item}")).collect();
    console::print(&format!("{} {state}.{items}", env.cwd.display()))
}

fn load(env: Arc<Environment>, args: Args) -> Result<(CliHost, Settings), Failure> {
    let mut host = CliHost::new(env, args, false);
    let settings = host.first_settings()?.clone();
    settings.warnings.iter().for_each(|warning| console::warn(warning));
    Ok((host, settings))
}

fn age(then: u64) -> String {
    match now().saturating_sub(then) / 60_000 {
        0 => "just now".to_owned(),
        minutes @ 1..120 => format!("{minutes} min ago"),
        minutes @ 120..2880 => format!("{} hours ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}
