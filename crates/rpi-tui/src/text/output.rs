//! What programs print, as a terminal would have left it.

/// The last state of one line of output: without colour codes, and with carriage returns applied.
pub fn settle(line: &str) -> String {
    let mut states = line.rsplit('\r').map(without_sequences);
    states.find(|state| !state.trim().is_empty()).unwrap_or_default()
}

/// Drops whole escape sequences. A broken one stays, and shows, so that it cannot hide the text after it.
fn without_sequences(mut text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    while let Some((before, after)) = text.split_once('\x1b') {
        plain.push_str(before);
        text = skip_sequence(after).unwrap_or_else(|| {
            plain.push('\x1b');
            after
        });
    }
    plain + text
}

fn skip_sequence(text: &str) -> Option<&str> {
    if let Some(control) = text.strip_prefix('[') {
        control.trim_start_matches(|char| matches!(char, ' '..='?')).strip_prefix(|char| matches!(char, '@'..='~'))
    } else if let Some(command) = text.strip_prefix(']') {
        let end = &command[command.find(['\x07', '\x1b'])?..];
        end.strip_prefix('\x07').or_else(|| end.strip_prefix("\x1b\\"))
    } else {
        text.strip_prefix("(B")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_shows_its_last_state_and_colours_go() {
        assert_eq!(settle("10%\r50%\r\x1b[32m100%\x1b[0m\r\x1b[K"), "100%");
        assert_eq!(settle("\x1b]0;title\x07a\x1b]8;;x\x1b\\b"), "ab");
        assert_eq!(settle("\x1b]never closed"), "\x1b]never closed");
    }
}
