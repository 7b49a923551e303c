//! Which key does what.

mod actions;
mod key;

use std::collections::BTreeMap;

pub use actions::{Action, BINDINGS, Edit, List, Main, Read};
pub use key::Key;

use crate::text;

pub struct Keymap(Vec<(Key, Action)>);

impl Keymap {
    /// The default keys with the user's in their place, and a warning for each of theirs that cannot be used.
    pub fn new(chosen: &BTreeMap<String, Vec<String>>) -> (Self, Vec<String>) {
        let (mut keys, mut warnings) = (Vec::<(Key, Action)>::new(), Vec::new());
        let mut rebound = Vec::new();
        for (id, spellings) in chosen {
            let binding = BINDINGS.iter().find(|binding| binding.id == id);
            match (binding, spellings.iter().map(|spelling| spelling.parse()).collect::<Result<Vec<Key>, _>>()) {
                (None, _) => warnings.push(unknown(id)),
                (_, Err(error)) => warnings.push(format!("keybindings.{id}: {error}.")),
                (Some(binding), Ok(parsed)) => {
                    keys.extend(parsed.into_iter().map(|key| (key, binding.action)));
                    rebound.push(binding.action);
                }
            }
        }
        warnings.extend(clashes(&keys));
        let own = keys.len();
        for binding in BINDINGS.iter().filter(|binding| !rebound.contains(&binding.action)) {
            for key in binding.keys.split_whitespace().map(|key| key.parse().expect("default keys are well spelled")) {
                if !keys[..own].iter().any(|(taken, action)| *taken == key && action.competes_with(binding.action)) {
                    keys.push((key, binding.action));
                }
            }
        }
        (Self(keys), warnings)
    }

    /// What `key` does among the actions of one kind.
    pub fn action<T: TryFrom<Action>>(&self, key: Key) -> Option<T> {
        self.0.iter().filter(|(bound, _)| *bound == key).find_map(|(_, action)| T::try_from(*action).ok())
    }

    pub fn keys(&self, action: Action) -> impl Iterator<Item = Key> {
        self.0.iter().filter(move |(_, bound)| *bound == action).map(|(key, _)| *key)
    }

    /// The action's first key, for hints.
    pub fn name(&self, action: impl Into<Action>) -> String {
        self.keys(action.into()).next().map_or_else(|| "(no key)".to_owned(), |key| key.to_string())
    }

    /// `key what`, such as `esc cancel`.
    pub fn hint(&self, action: impl Into<Action>, what: &str) -> String {
        format!("{} {what}", self.name(action))
    }
}

fn unknown(id: &str) -> String {
    let nearest = text::nearest(id, BINDINGS.iter().map(|binding| binding.id));
    let hint = nearest.map_or("The manual lists them.".to_owned(), |id| format!("Did you mean `{id}`?"));
    format!("keybindings: there is no action `{id}`. {hint}")
}

fn clashes(keys: &[(Key, Action)]) -> impl Iterator<Item = String> {
    let id = |action: Action| BINDINGS.iter().find(|binding| binding.action == action).map_or("", |binding| binding.id);
    keys.iter().enumerate().filter_map(move |(at, (key, second))| {
        let (_, first) =
            keys[..at].iter().find(|(it, first)| it == key && first != second && first.place() == second.place())?;
        Some(format!("keybindings: {key} is bound to both `{}` and `{}`. The first has it.", id(*first), id(*second)))
    })
}
