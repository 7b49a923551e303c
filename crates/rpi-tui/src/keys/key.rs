//! A key with its modifiers, and how it is spelled.

use std::fmt;
use std::str::FromStr;

use rpi_protocol::Gesture;
use termina::event::{KeyCode, Modifiers};

/// A key press in one normal form, however the terminal encoded it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    code: KeyCode,
    modifiers: Modifiers,
}

/// The first name of each is the one shown.
const MODIFIERS: [(&[&str], Modifiers); 4] = [
    (&["ctrl", "control"], Modifiers::CONTROL),
    (&["alt", "option", "opt", "meta"], Modifiers::ALT),
    (&["shift"], Modifiers::SHIFT),
    (&["super", "cmd", "command", "win"], Modifiers::SUPER),
];

/// The first name of a key is the one shown.
const NAMES: [(&str, KeyCode); 20] = [
    ("enter", KeyCode::Enter),
    ("return", KeyCode::Enter),
    ("esc", KeyCode::Escape),
    ("escape", KeyCode::Escape),
    ("tab", KeyCode::Tab),
    ("space", KeyCode::Char(' ')),
    ("backspace", KeyCode::Backspace),
    ("delete", KeyCode::Delete),
    ("del", KeyCode::Delete),
    ("insert", KeyCode::Insert),
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
    ("pageup", KeyCode::PageUp),
    ("pagedown", KeyCode::PageDown),
    ("pgup", KeyCode::PageUp),
    ("pgdn", KeyCode::PageDown),
];

impl Key {
    pub fn new(code: KeyCode, modifiers: Modifiers) -> Self {
        let modifiers = modifiers - Modifiers::CAPS_LOCK - Modifiers::NUM_LOCK;
        let (code, modifiers) = match code {
            KeyCode::BackTab => (KeyCode::Tab, modifiers | Modifiers::SHIFT),
            KeyCode::Char(char) if modifiers == Modifiers::SHIFT => {
                (KeyCode::Char(char.to_ascii_uppercase()), Modifiers::NONE)
            }
            // Older terminals send one byte for all three.
            KeyCode::Char('7' | '_') if modifiers == Modifiers::CONTROL => (KeyCode::Char('-'), modifiers),
            KeyCode::Char(char @ 'A'..='Z') if !modifiers.is_empty() => {
                (KeyCode::Char(char.to_ascii_lowercase()), modifiers | Modifiers::SHIFT)
            }
            _ => (code, modifiers),
        };
        Self { code, modifiers }
    }

    pub fn is_function(self) -> bool {
        matches!(self.code, KeyCode::Function(_))
    }

    /// As extensions are told of it.
    pub fn as_gesture(self) -> Gesture {
        let bare = Self { modifiers: Modifiers::NONE, ..self };
        let key = if self.code == KeyCode::Escape { "escape".to_owned() } else { bare.to_string() };
        let [ctrl, alt, shift, _] = MODIFIERS.map(|(_, modifier)| self.modifiers.contains(modifier));
        Gesture::Shortcut { key, ctrl, alt, shift }
    }

    /// The character that the key types, if any.
    pub fn char(self) -> Option<char> {
        if let (KeyCode::Char(char), Modifiers::NONE) = (self.code, self.modifiers) { Some(char) } else { None }
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(spelling: &str) -> Result<Self, String> {
        let (mut rest, mut modifiers) = (spelling.trim(), Modifiers::NONE);
        let unknown = || format!("`{spelling}` is not a key; write one like `ctrl+shift+p`");
        while let Some((name, after)) = rest.split_once(['+', '-']).filter(|(name, _)| !name.is_empty()) {
            let modifier = MODIFIERS.iter().find(|(known, _)| known.contains(&&*name.trim().to_lowercase()));
            modifiers |= modifier.ok_or_else(unknown)?.1;
            rest = after.trim();
        }
        let named =
            NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(&rest.replace(' ', ""))).map(|(_, code)| *code);
        let function = || {
            rest.strip_prefix(['f', 'F'])?
                .parse()
                .ok()
                .filter(|number| (1..=35).contains(number))
                .map(KeyCode::Function)
        };
        // In `Ctrl+Q` the capital does not mean Shift.
        let letter = |char: char| KeyCode::Char(if modifiers.is_empty() { char } else { char.to_ascii_lowercase() });
        let code = named.or_else(|| rest.parse().ok().map(letter)).or_else(function);
        Ok(Self::new(code.ok_or_else(unknown)?, modifiers))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (names, _) in MODIFIERS.iter().filter(|(_, modifier)| self.modifiers.contains(*modifier)) {
            write!(formatter, "{}+", names[0])?;
        }
        match (NAMES.iter().find(|(_, code)| *code == self.code), self.code) {
            (Some((name, _)), _) => formatter.write_str(name),
            (None, KeyCode::Char(char)) => write!(formatter, "{char}"),
            (None, KeyCode::Function(number)) => write!(formatter, "f{number}"),
            (None, other) => write!(formatter, "{other:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_read_as_people_spell_them() {
        let read = |spelling: &str| spelling.parse::<Key>().map(|key| key.to_string()).ok();
        let spellings = ["Control + Q", "ctrl--", "ctrl++", "-", "Option-Page Up", "cmd+Del"];
        let expected = ["ctrl+q", "ctrl+-", "ctrl++", "-", "alt+pageup", "super+delete"];
        assert_eq!(spellings.map(read), expected.map(|key| Some(key.to_owned())));
        assert_eq!(["", "ctrl+", "f0", "ctrl+a, ctrl+b"].map(read), [const { None }; 4]);
    }
}
