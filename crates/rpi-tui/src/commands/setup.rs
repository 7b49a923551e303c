//! Credentials and trust.

use rpi_protocol::{Command, HostCommand, ProviderInfo, Reply};

use super::first_word;
use super::models::use_model;
use crate::app::{App, Modal};
use crate::dialog::{Dialog, Row};
use crate::text::{Line, Style, paragraphs, units};
use crate::theme::Token;

/// The first run: there is no model to talk to yet.
pub fn set_up(app: &mut App) {
    // A model that is set up and cannot be used has a reason, which the list alone would not tell.
    app.attempt(Command::CheckModel, |app, reply| {
        reply
            .err()
            .filter(|error| !error.message.starts_with("no model is set up"))
            .into_iter()
            .for_each(|error| app.fail(error));
    });
    pick_provider(app, "Welcome. Where should rpi get its model?", "");
}

pub fn login(app: &mut App, arguments: &str) {
    match first_word(arguments) {
        ("" | "add", _) => pick_provider(app, "Add a provider", ""),
        ("remove", provider) => logout(app, provider),
        (provider, "") => log_in_to(app, provider.to_owned(), None),
        (provider, key) => {
            let provider = provider.to_owned();
            let had_model = app.has_model();
            app.ask(Command::Host(with_key(&provider, key.to_owned())), move |app, _| {
                confirm(app, provider, had_model)
            });
        }
    }
}

/// Asks for the provider's key or address, and then moves to `model`.
pub fn log_in_to(app: &mut App, id: String, model: Option<String>) {
    with_providers(app, move |app, providers| match providers.into_iter().find(|provider| provider.id == id) {
        Some(provider) => ask_for_access(app, provider, model),
        // What was typed may be a key, so it is not shown.
        None => app.warn("There is no such provider. /login lists them, and asks for the key."),
    });
}

fn pick_provider(app: &mut App, title: &'static str, typed: &str) {
    let typed = typed.to_owned();
    with_providers(app, move |app, mut providers| {
        let base_url = "http://localhost:8000/v1".to_owned();
        let (key_variable, credential_source) = (None, None);
        if providers.iter().all(|provider| provider.id != "local") {
            providers.push(ProviderInfo {
                id: "local".to_owned(),
                base_url,
                local: true,
                key_variable,
                credential_source,
            });
        }
        let row = |provider: &ProviderInfo| match &provider.credential_source {
            _ if provider.id == "local" => Row::new("local", "any OpenAI-compatible server, by its address"),
            _ if provider.local => Row::new(&provider.id, "a server on this machine, no key needed"),
            Some(source) => Row::new(&provider.id, format!("has a key from {source}")),
            None => Row::new(&provider.id, "hosted, needs an API key"),
        };
        let dialog = Dialog::list(title, providers.iter().map(row).collect()).open_ended().with_text(&typed);
        app.open(Modal::new(dialog, move |app, picked| match picked.as_ref().map(|it| (it.rows.first(), &it.text)) {
            Some((Some(row), _)) => ask_for_access(app, providers.swap_remove(*row), None),
            // What names no provider was typed without looking up: a command, or the first prompt.
            Some((None, text)) if text.starts_with(['/', '!']) => app.hold(text.clone().into()),
            Some((None, text)) if text.contains(' ') && !app.has_model() => {
                app.hold(text.clone().into());
                pick_provider(app, title, "");
            }
            Some((None, text)) => pick_provider(app, title, text),
            None => {}
        }));
    });
}

fn ask_for_access(app: &mut App, provider: ProviderInfo, model: Option<String>) {
    let dialog = if provider.local {
        Dialog::text(format!("Address of the {} server", provider.id)).with_text(&provider.base_url)
    } else {
        let instead = provider.key_variable.as_ref().map(|variable| format!(" You can set {variable} instead."));
        let note = format!("It is saved where only you can read it.{}", instead.unwrap_or_default());
        Dialog::secret(format!("Paste your {} API key", provider.id)).with_note(note)
    };
    app.open(Modal::entered(dialog, move |app, text| {
        let command = match provider.local {
            true => HostCommand::AddLocalServer { provider: provider.id.clone(), base_url: text.clone() },
            false => with_key(&provider.id, text.clone()),
        };
        app.flash = provider.local.then(|| format!("Asking {text} for its models…"));
        let had_model = app.has_model();
        app.attempt(Command::Host(command), move |app, reply| {
            app.flash = None;
            let Err(error) = reply else {
                return match model {
                    Some(wanted) => use_model(app, wanted),
                    None => confirm(app, provider.id, had_model),
                };
            };
            app.fail(error);
            let base_url = if provider.local { text } else { provider.base_url };
            ask_for_access(app, ProviderInfo { base_url, ..provider }, model);
        });
    }));
}

fn with_key(provider: &str, key: String) -> HostCommand {
    HostCommand::Login { provider: provider.to_owned(), key }
}

/// Follows a login. A provider that lists no models needs the name of one.
fn confirm(app: &mut App, provider: String, had_model: bool) {
    app.ask(Command::ListModels, move |app, reply| match (reply, &app.state.model) {
        (Reply::Models(models), Some(current)) if models.iter().any(|model| model.provider == provider) => {
            // The session announces a model that it has moved to.
            let model = if had_model { format!(" The model is still {}.", current.id) } else { String::new() };
            app.say(format!("Saved.{model} /model chooses another."));
        }
        _ => {
            let dialog =
                Dialog::text(format!("Saved. Which {provider} model?")).with_note("Type its id, as they spell it.");
            app.open(Modal::entered(dialog, move |app, id| use_model(app, format!("{provider}/{id}"))));
        }
    });
}

pub fn logout(app: &mut App, provider: &str) {
    if !provider.is_empty() {
        return log_out(app, provider.to_owned());
    }
    with_providers(app, move |app, providers| {
        let keyed = providers.into_iter().filter_map(|it| Some((Row::new(&it.id, it.credential_source?), it.id)));
        match keyed.unzip::<_, _, Vec<_>, _>() {
            (rows, _) if rows.is_empty() => app.say("No provider has a key."),
            (rows, ids) => app.open(Modal::choose(Dialog::list("Remove a saved key", rows), ids, log_out)),
        }
    });
}

/// A key in the environment or in `models.json` outlasts this, which the user has to know.
fn log_out(app: &mut App, provider: String) {
    app.ask(Command::Host(HostCommand::Logout { provider: provider.clone() }), move |app, _| {
        with_providers(app, move |app, providers| {
            match providers.into_iter().find(|it| it.id == provider).and_then(|it| it.credential_source) {
                Some(source) => app.warn(format!("{provider} has no saved key now, but still has one from {source}.")),
                None => app.say(format!("{provider} has no key now.")),
            }
        });
    });
}

fn with_providers(app: &mut App, then: impl FnOnce(&mut App, Vec<ProviderInfo>) + 'static) {
    app.ask(Command::Host(HostCommand::ListProviders), |app, reply| {
        if let Reply::Providers(providers) = reply {
            then(app, providers);
        }
    });
}

pub fn trust(app: &mut App, answer: &str) {
    match answer {
        "yes" => set_trust(app, Some(true)),
        "no" => set_trust(app, Some(false)),
        "clear" => set_trust(app, None),
        "" if app.state.trust.items.is_empty() => app.say("This project has nothing in .rpi that needs trust."),
        "" => ask_trust(app),
        _ => app.warn("Use /trust yes, /trust no or /trust clear."),
    }
}

pub fn ask_trust(app: &mut App) {
    let folder = units::tilde(&app.state.cwd, app.state.home.as_deref());
    let mut body =
        paragraphs(&Line::margin(), &format!("If you trust {folder}, rpi loads:"), Token::Muted, app.width());
    let bullet = Line::of("  • ", Token::Dim);
    body.extend(app.state.trust.items.iter().flat_map(|item| paragraphs(&bullet, item, Style::PLAIN, app.width())));
    let rows = vec![
        Row::new("Yes, trust it", "Remembered for this folder. Plugins and servers run outside the sandbox."),
        Row::new("No, work without these", "Remembered too. /trust changes it."),
    ];
    let current = usize::from(app.state.trust.decision == Some(false));
    let dialog = Dialog::question("Trust this project?", rows).with_body(body).at(current);
    app.open(Modal::choose(dialog, vec![Some(true), Some(false)], set_trust));
}

fn set_trust(app: &mut App, trusted: Option<bool>) {
    app.ask(Command::Host(HostCommand::SetTrust { trusted }), move |app, _| match trusted {
        Some(true) => app.say("This project is trusted."),
        Some(false) => app.say("This project is not trusted, so its .rpi folder is not used."),
        None => app.say("The decision is forgotten."),
    });
}
