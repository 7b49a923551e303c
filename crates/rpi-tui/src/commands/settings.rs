//! Settings, themes, tools and skills.

use rpi_protocol::{Command, CommandSource, Delivery, HostCommand, Reply, Setting, Theme};
use serde_json::Value;

use crate::app::{App, Modal};
use crate::dialog::{Dialog, Row};
use crate::text::units;
use crate::theme::PRESETS;

/// Saves a global setting.
pub fn save(app: &mut App, key: &str, value: impl Into<Value>) {
    app.send(Command::Host(HostCommand::SetSetting { key: key.to_owned(), value: value.into() }));
}

pub fn settings(app: &mut App, _: &str) {
    list_settings(app, 0);
}

/// The list comes back after each change, until it is cancelled.
fn list_settings(app: &mut App, at: usize) {
    app.ask(Command::Host(HostCommand::ListSettings), move |app, reply| {
        let Reply::Settings(settings) = reply else { return };
        let row = |it: &Setting| Row { preview: it.description.clone(), ..Row::new(&it.key, spelled(&it.value)) };
        let dialog = Dialog::list("Settings", settings.iter().map(row).collect()).at(at);
        app.open(Modal::choose(dialog, settings.into_iter().enumerate().collect(), change_setting));
    });
}

fn change_setting(app: &mut App, (at, Setting { key, description, value, choices }): (usize, Setting)) {
    let rows = choices.iter().map(|choice| Row::new(spelled(choice), "").ticked(*choice == value)).collect();
    app.open(Modal::new(Dialog::list(&key, rows).with_note(description), move |app, picked| {
        if let Some(row) = picked.as_ref().and_then(|picked| picked.rows.first()) {
            save(app, &key, choices[*row].clone());
        }
        list_settings(app, at);
    }));
}

fn spelled(value: &Value) -> String {
    match value {
        Value::Null => "default".to_owned(),
        Value::Bool(on) => if *on { "on" } else { "off" }.to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub fn theme(app: &mut App, name: &str) {
    let name = name.to_owned();
    app.ask(Command::Host(HostCommand::ListThemes), move |app, reply| {
        let Reply::Themes(files) = reply else { return };
        let presets = PRESETS.iter().filter(|name| files.iter().all(|file| file.name != **name));
        let mut themes: Vec<_> = presets.map(|name| Theme { name: (*name).to_owned(), file: None }).collect();
        themes.extend(files);
        match themes.iter().find(|theme| theme.name == name) {
            _ if name.is_empty() => pick_theme(app, themes),
            found => use_theme(app, found.unwrap_or(&Theme { name, file: None })),
        }
    });
}

/// The selected theme is tried on at once.
fn pick_theme(app: &mut App, themes: Vec<Theme>) {
    let current = app.state.preferences.theme.as_ref().map_or(PRESETS[0], |theme| &theme.name);
    let row = |theme: &Theme| {
        let detail = match &theme.file {
            Some(file) => units::tilde(&file.path, app.state.home.as_deref()),
            None if theme.name == PRESETS[0] => "dark or light, to suit the terminal".to_owned(),
            None => String::new(),
        };
        Row::new(&theme.name, detail).ticked(theme.name == current)
    };
    let (dialog, samples) = (Dialog::list("Theme", themes.iter().map(row).collect()), themes.clone());
    let modal = Modal::new(dialog, move |app, picked| {
        app.show_chosen_theme();
        if let Some(row) = picked.as_ref().and_then(|picked| picked.rows.first()) {
            use_theme(app, &themes[*row]);
        }
    });
    app.open(modal.on_change(move |app, _| {
        if let Some(row) = app.dialog().and_then(|dialog| dialog.selected_row()) {
            // What is wrong with a theme is said if it is chosen.
            let _ = app.show_theme(Some(&samples[row]));
        }
    }));
}

fn use_theme(app: &mut App, theme: &Theme) {
    match app.show_theme(Some(theme)) {
        Ok(()) if theme.name == PRESETS[0] && theme.file.is_none() => save(app, "theme", Value::Null),
        Ok(()) => save(app, "theme", theme.name.as_str()),
        Err(error) => app.warn(error),
    }
}

pub fn tools(app: &mut App, _: &str) {
    let tools = app.state.tools.clone();
    let rows = tools.iter().map(|tool| Row::new(&tool.name, units::excerpt(&tool.description)).ticked(tool.active));
    app.open(Modal::new(Dialog::list("Tools", rows.collect()).multiple(true), move |app, picked| {
        let Some(picked) = picked else { return };
        let names: Vec<_> = picked.rows.iter().map(|row| tools[*row].name.clone()).collect();
        let done = format!("Tools: {}", if names.is_empty() { "none".to_owned() } else { names.join(", ") });
        app.ask(Command::SetTools { names }, |app, _| app.say(done));
    }));
}

pub fn skills(app: &mut App, arguments: &str) {
    let skills = app.state.commands.iter().filter(|command| command.source == CommandSource::Skill);
    let (rows, names): (Vec<_>, Vec<_>) = skills
        .map(|it| (Row::new(it.name.trim_start_matches("skill:"), units::excerpt(&it.description)), it.name.clone()))
        .unzip();
    match super::first_word(arguments).0 {
        "" if rows.is_empty() => app.say("There are no skills. A skill is a folder with a SKILL.md, in .rpi/skills."),
        "" => app.open(Modal::choose(Dialog::list("Skills", rows), names, |app, name| {
            app.editor.prepend(format!("/{name} ").into());
        })),
        name if rows.iter().any(|row| row.label == name) => {
            app.prompt(format!("/skill:{arguments}").into(), Delivery::Steer)
        }
        name => {
            app.flash = Some(format!("There is no skill `{name}`. /skills lists them."));
            app.editor.prepend(format!("/skills {arguments}").into());
        }
    }
}

pub fn reload(app: &mut App, _: &str) {
    app.ask(Command::Reload, |app, _| app.say("Reloaded."));
}
