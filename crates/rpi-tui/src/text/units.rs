//! Numbers, times and paths in their short forms.

use std::time::Duration;

/// `1 file`, `2 files`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn tokens(tokens: u64) -> String {
    let short = |value: f64, unit: &str| format!("{}{unit}", format!("{value:.1}").trim_end_matches(".0"));
    match tokens {
        0..1_000 => tokens.to_string(),
        1_000..100_000 => short(tokens as f64 / 1e3, "k"),
        100_000..1_000_000 => format!("{}k", tokens / 1_000),
        _ => short(tokens as f64 / 1e6, "M"),
    }
}

pub fn bytes(bytes: usize) -> String {
    match bytes {
        0..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.1 { format!("${amount:.3}") } else { format!("${amount:.2}") }
}

/// How long something took.
pub fn duration(duration: Duration) -> String {
    match duration.as_millis() {
        0 => "<1ms".to_owned(),
        millis @ 1..1_000 => format!("{millis}ms"),
        1_000..10_000 => format!("{:.1}s", duration.as_secs_f64()),
        _ => clock(duration),
    }
}

/// Whole seconds, for what is still going on.
pub fn clock(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..3_600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3_600, seconds / 60 % 60),
    }
}

/// How long ago a timestamp was.
pub fn age(timestamp: u64) -> String {
    match rpi_protocol::now().saturating_sub(timestamp) / 60_000 {
        0 => "just now".to_owned(),
        minutes @ 1..60 => format!("{minutes}m ago"),
        minutes @ 60..1_440 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1_440),
    }
}

/// What follows `folder` in `path`, if it lies inside. These are the session's paths, so maybe not this system's.
pub fn inside<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder).filter(|_| !folder.is_empty())?.strip_prefix(['/', '\\'])
}

/// `path`, with `~` for the home folder.
pub fn tilde(path: &str, home: Option<&str>) -> String {
    match home.and_then(|home| inside(path, home)) {
        Some(rest) => format!("~/{rest}"),
        None if home == Some(path) => "~".to_owned(),
        None => path.to_owned(),
    }
}

/// The start of `text` on one line, for lists.
pub fn excerpt(text: &str) -> String {
    excerpt_of([text])
}

pub fn excerpt_of<'a>(pieces: impl IntoIterator<Item = &'a str>) -> String {
    let start: String = pieces.into_iter().flat_map(str::chars).take(400).collect();
    start.split_whitespace().collect::<Vec<_>>().join(" ")
}
