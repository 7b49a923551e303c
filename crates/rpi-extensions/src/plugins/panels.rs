//! The statuses and panels that plugins keep on screen.

use std::collections::BTreeMap;

use rpi_protocol::{Decor, Panel, Side};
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
                configure(panel, request);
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

/// Changes what `request` names, and leaves the rest.
fn configure(panel: &mut Panel, request: &Value) {
    for (key, field) in [("title", &mut panel.title), ("text", &mut panel.text)] {
        request[key].as_str().into_iter().for_each(|text| text.clone_into(field));
    }
    let cells = |key: &str| request[key].as_u64().map(|cells| cells as usize);
    panel.below = request["slot"].as_str().map_or(panel.below, |slot| slot == "footer.after");
    panel.max_rows = cells("maxHeight").or(panel.max_rows);
    panel.min_width = cells("minScreenWidth").unwrap_or(panel.min_width);
    panel.width = cells("width").or(panel.width);
    panel.offset = request["offsetX"].as_i64().map_or(panel.offset, |cells| cells as isize);
    panel.border = request["border"].as_bool().unwrap_or(panel.border);
    // A sidebar's side comes before its anchor's, such as `top-right`.
    let places = ["slot", "anchor"].into_iter().filter_map(|key| request[key].as_str()).map(str::to_lowercase);
    let sides = [("left", Side::Left), ("right", Side::Right), ("center", Side::Center)];
    let mut named = places.filter_map(|place| sides.into_iter().find(|(name, _)| place.contains(name)));
    panel.side = named.next().map_or(panel.side, |(_, side)| side);
    if let Some(highlights) = request["highlights"].as_array() {
        let pair = |it: &Value| Some((it["text"].as_str()?.to_owned(), it["color"].as_str().unwrap_or("").to_owned()));
        panel.highlights = highlights.iter().filter_map(pair).collect();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_panel_keeps_its_geometry_through_updates() {
        let mut panel = Panel::default();
        configure(&mut panel, &json!({ "slot": "overlay", "anchor": "top-right", "width": 30, "offsetX": -2 }));
        configure(
            &mut panel,
            &json!({ "text": "ok", "border": true, "highlights": [{ "text": "ok", "color": "red" }] }),
        );
        let (text, highlights) = ("ok".to_owned(), vec![("ok".to_owned(), "red".to_owned())]);
        let (width, side) = (Some(30), Side::Right);
        assert_eq!(panel, Panel { text, width, side, offset: -2, border: true, highlights, ..Panel::default() });
    }
}
