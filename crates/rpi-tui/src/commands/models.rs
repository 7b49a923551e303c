//! Choosing the model and its thinking level. A choice from a list becomes the default; cycling lasts for the session.

use rpi_protocol::{Command, ModelInfo, Reply, ThinkingLevel};

use super::settings::save;
use super::setup::{log_in_to, set_up};
use crate::app::{App, Modal};
use crate::dialog::{Dialog, Row};
use crate::text::units;

pub fn model(app: &mut App, pattern: &str) {
    if !pattern.is_empty() {
        return use_model(app, pattern.to_owned());
    }
    with_models(app, |app, mut models| {
        models.sort_by_key(|model| !model.ready);
        let rows = models.iter().map(|model| row(model).ticked(is_current(app, model))).collect();
        app.open(Modal::choose(Dialog::list("Model", rows), models, |app, model| match model.ready {
            true => use_model(app, model.full_id()),
            false => log_in_to(app, model.provider.clone(), Some(model.full_id())),
        }));
    });
}

pub fn use_model(app: &mut App, pattern: String) {
    app.ask(Command::SetModel { pattern }, |app, _| {
        let Some(model) = app.state.model.clone() else { return };
        app.say(format!("Model: {}", model.full_id()));
        save(app, "defaultProvider", model.provider);
        save(app, "defaultModel", model.id);
    });
}

pub fn cycle_model(app: &mut App, forward: bool) {
    with_models(app, move |app, mut models| {
        let everything = app.state.preferences.scoped_models.is_empty();
        models.retain(|model| model.ready && (everything || is_scoped(app, model)));
        if !forward {
            models.reverse();
        }
        let after = models.iter().position(|model| is_current(app, model)).map_or(0, |at| at + 1);
        match models.get(after).or(models.first()).filter(|model| !is_current(app, model)) {
            Some(next) => app.send(Command::SetModel { pattern: next.full_id() }),
            None => app.flash = Some("There is no other model to cycle to. See /scoped-models.".to_owned()),
        }
    });
}

pub fn scoped(app: &mut App, _: &str) {
    with_models(app, |app, mut models| {
        models.retain(|model| model.ready || is_scoped(app, model));
        let rows = models.iter().map(|model| row(model).ticked(is_scoped(app, model))).collect();
        let dialog =
            Dialog::list("Models to cycle through", rows).multiple(true).with_note("With none ticked, all are.");
        app.open(Modal::new(dialog, move |app, picked| {
            if let Some(picked) = picked {
                save(app, "scopedModels", picked.rows.iter().map(|row| models[*row].full_id()).collect::<Vec<_>>());
            }
        }));
    });
}

pub fn thinking(app: &mut App, level: &str) {
    let choose = |app: &mut App, level: ThinkingLevel| {
        app.ask(Command::SetThinking { level }, move |app, _| {
            app.say(format!("Thinking: {}", app.state.thinking.name()));
            save(app, "defaultThinkingLevel", level.name());
        });
    };
    if !level.is_empty() {
        return level.parse().map(|level| choose(app, level)).unwrap_or_else(|error: String| app.warn(error));
    }
    if let Some(levels) = levels(app) {
        let rows = levels.iter().map(|level| Row::new(level.name(), "").ticked(*level == app.state.thinking)).collect();
        app.open(Modal::choose(Dialog::list("Thinking level", rows), levels, choose));
    }
}

pub fn cycle_thinking(app: &mut App) {
    if let Some(levels) = levels(app) {
        let level = *levels.iter().find(|level| **level > app.state.thinking).unwrap_or(&levels[0]);
        // Ahead of the session's word, so that a quick second press takes a second step.
        app.state.thinking = level;
        app.flash = Some(format!("Thinking: {}", level.name()));
        app.send(Command::SetThinking { level });
    }
}

pub fn toggle_thinking(app: &mut App) {
    let hide = !app.state.preferences.hide_thinking;
    app.flash = Some(format!("Thinking is {} from now on", if hide { "hidden" } else { "shown" }));
    save(app, "hideThinkingBlock", hide);
}

/// The levels of the current model, if there is a choice.
fn levels(app: &mut App) -> Option<Vec<ThinkingLevel>> {
    let levels = app.state.model.as_ref().map(|model| model.thinking_levels.clone()).filter(|levels| levels.len() > 1);
    app.flash = levels.is_none().then(|| "This model has no thinking levels".to_owned());
    levels
}

fn with_models(app: &mut App, then: impl FnOnce(&mut App, Vec<ModelInfo>) + 'static) {
    app.ask(Command::ListModels, |app, reply| match reply {
        Reply::Models(models) if app.has_model() || models.iter().any(|model| model.ready) => then(app, models),
        _ => set_up(app),
    });
}

fn row(model: &ModelInfo) -> Row {
    let (input, output) = model.price;
    let facts = [
        Some(model.provider.clone()),
        (!model.ready).then(|| "needs a key".to_owned()),
        Some(units::tokens(model.context_window)),
        (output > 0.0).then(|| format!("${input} in, ${output} out")),
    ];
    Row { muted: !model.ready, ..Row::new(&model.id, facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")) }
}

fn is_current(app: &App, model: &ModelInfo) -> bool {
    app.state.model.as_ref().is_some_and(|current| current.full_id() == model.full_id())
}

fn is_scoped(app: &App, model: &ModelInfo) -> bool {
    let is_model = |name: &String| name.eq_ignore_ascii_case(&model.id) || name.eq_ignore_ascii_case(&model.full_id());
    app.state.preferences.scoped_models.iter().any(is_model)
}
