//! What reaches the interface from the terminal.

use termina::Event;
use termina::escape::csi::{Csi, Device};
use termina::escape::osc::{ColorOrQuery, Osc};
use termina::event::{KeyCode, KeyEventKind, Modifiers, MouseEventKind};

use crate::Background;
use crate::keys::Key;

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Key(Key),
    Paste(String),
    Focus(bool),
    /// Rows down, or up if negative.
    Wheel(isize),
    Background(Background),
    /// The terminal has said all that it will say to the opening queries.
    Answered,
    Resized,
    #[cfg_attr(windows, expect(dead_code))]
    Suspend,
    /// A signal that ends the program.
    #[cfg_attr(windows, expect(dead_code))]
    Signal(i32),
}

/// Converts events that arrived together. Text among them that goes on after a line break is one paste; text that
/// only ends in Enter is what fast typing looks like over a slow link.
pub fn inputs(mut events: Vec<Event>) -> Vec<Input> {
    let mut inputs = Vec::new();
    for burst in events.chunk_by_mut(|a, b| typed(a).is_some() && typed(b).is_some()) {
        let text: String = burst.iter().filter_map(typed).collect();
        let inner = text.strip_suffix('\r').unwrap_or(&text);
        if inner.contains(['\r', '\n']) && !inner.trim().is_empty() || inner.len() > LONGEST_TYPED {
            inputs.push(Input::Paste(text));
        } else {
            inputs.extend(burst.iter_mut().filter_map(convert));
        }
    }
    inputs
}

/// No one types more bytes than this in one burst.
const LONGEST_TYPED: usize = 1_000;

/// Whether these events may be the start of a paste that is not bracketed.
pub fn may_be_paste(events: &[Event]) -> bool {
    let ends_in_text = matches!(events, [.., a, b] if typed(a).is_some() && typed(b).is_some());
    ends_in_text && (events.len() > 256 || events.iter().any(|event| matches!(typed(event), Some('\r' | '\n'))))
}

/// The character of pasted text that this event could be.
fn typed(event: &Event) -> Option<char> {
    let Event::Key(key) = event else { return None };
    match (key.code, key.modifiers) {
        (KeyCode::Char(char), Modifiers::NONE | Modifiers::SHIFT) => Some(char),
        (KeyCode::Char('j'), Modifiers::CONTROL) => Some('\n'),
        (KeyCode::Enter, Modifiers::NONE) => Some('\r'),
        (KeyCode::Tab, Modifiers::NONE) => Some('\t'),
        _ => None,
    }
}

fn convert(event: &mut Event) -> Option<Input> {
    match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => Some(Input::Key(Key::new(key.code, key.modifiers))),
        Event::Paste(text) => Some(Input::Paste(std::mem::take(text))),
        Event::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollUp => Some(Input::Wheel(-3)),
        Event::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollDown => Some(Input::Wheel(3)),
        Event::FocusIn => Some(Input::Focus(true)),
        Event::FocusOut => Some(Input::Focus(false)),
        Event::WindowResized(_) => Some(Input::Resized),
        Event::Csi(Csi::Device(Device::DeviceAttributes(_))) => Some(Input::Answered),
        Event::Osc(Osc::ChangeDynamicColors(_, colors)) => {
            let [ColorOrQuery::Color(color)] = colors[..] else { return None };
            let luma = 0.3 * f32::from(color.red) + 0.59 * f32::from(color.green) + 0.11 * f32::from(color.blue);
            Some(Input::Background(if luma > 128.0 { Background::Light } else { Background::Dark }))
        }
        _ => None,
    }
}
