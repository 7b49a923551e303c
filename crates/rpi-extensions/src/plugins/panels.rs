//! The statuses and panels that plugins keep on screen.

use std::collections::BTreeMap;

use rpi_protocol::{Decor, Panel};
use serde_json::Value;

use super::actions::{Refusal, required};

const MAX_PANELS: usize = 32;

#[derive(Default)]
pub(super) struct Board {
    statuses: BTreeMap<String, String>,
    /// By plugin and id.
    panels: BTreeMap<(String, String), Placed>,
    pub shortcuts: Vec<String>,
    pub watches_editor: bool,
}

#[derive(Default)]
struct Placed {
    panel: Panel,
    order: i64,
    hidden: bool,
}

impl Board {
    pub fn decor(&self) -> Decor {
        let mut shown: Vec<_> = self.panels.values().filter(|placed| !placed.hidden).collect();
        shown.sort_by_key(|placed| placed.order);
        Decor {
            statuses: self.statuses.values().cloned().collect(),
            panels: shown.into_iter().map(|placed| placed.panel.clone()).collect(),
            shortcuts: self.shortcuts.clone(),
            watches_editor: self.watches_editor,
        }
    }

    pub fn set_status(&mut self, request: &Value) -> Result<(), Refusal> {
        let key = required(request, "key")?.to_owned();
        match request["value"].as_str().filter(|text| !text.trim().is_empty()) {
            Some(text) => self.statuses.insert(key, text.to_owned()),
            None => self.statuses.remove(&key),
        };
        Ok(())
    }

    pub fn change_panel(&mut self, plugin: &str, request: &Value) -> Result<(), Refusal> {
        let (op, id) = (required(request, "op")?, required(request, "id")?);
        let key = (plugin.to_owned(), id.to_owned());
        if op == "register" && !self.panels.contains_key(&key) {
            if self.panels.keys().filter(|(owner, _)| owner == plugin).count() >= MAX_PANELS {
                return Err(format!("a plugin can have {MAX_PANELS} panels").into());
            }
            self.panels.insert(key.clone(), Placed::default());
        }
        let Placed { panel, order, hidden } = self.panels.get_mut(&key).ok_or(format!("there is no panel `{id}`"))?;
        match op {
            "register" | "configure" | "update" => {
                for (key, field) in [("title", &mut panel.title), ("text", &mut panel.text)] {
                    request[key].as_str().into_iter().for_each(|text| text.clone_into(field));
                }
                panel.below = request["slot"].as_str().map_or(panel.below, |slot| slot == "footer.after");
                panel.max_rows = request["maxHeight"].as_u64().map(|rows| rows as usize).or(panel.max_rows);
                panel.min_width = request["minScreenWidth"].as_u64().map_or(panel.min_width, |it| it as usize);
                *order = request["order"].as_i64().unwrap_or(*order);
                *hidden = request["visible"].as_bool().map_or(*hidden, |visible| !visible);
            }
            "show" | "hide" => *hidden = op == "hide",
            "remove" => _ = self.panels.remove(&key),
            other => return Err(format!("`{other}` is not something that a panel can do").into()),
        }
        Ok(())
    }
}
