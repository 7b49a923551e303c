//! Which rows match what was typed.

use super::Row;

/// Longer labels are sentences, in which any few letters can be found in order.
const LONGEST_NAME: usize = 48;

/// The rows that hold every word of `query`, best first. If none does, the names that have its letters in order.
pub fn matching(rows: &[Row], query: &str) -> Vec<usize> {
    let query = query.trim().to_lowercase();
    let holds_all = |text: &str| query.split_whitespace().all(|word| text.contains(word));
    let rank = |row: &Row| match row.label.to_lowercase() {
        label if label.starts_with(&query) => Some(0),
        label if holds_all(&label) => Some(1),
        label => holds_all(&format!("{label} {} {}", row.detail, row.preview).to_lowercase()).then_some(2),
    };
    let mut ranked: Vec<_> = rows.iter().enumerate().filter_map(|(index, row)| Some((rank(row)?, index))).collect();
    ranked.sort_unstable();
    if ranked.is_empty() {
        return (0..rows.len()).filter(|index| abbreviates(&query, &rows[*index].label)).collect();
    }
    ranked.into_iter().map(|(_, index)| index).collect()
}

fn abbreviates(query: &str, name: &str) -> bool {
    let mut letters = name.chars().flat_map(char::to_lowercase);
    name.len() <= LONGEST_NAME && query.chars().all(|wanted| letters.any(|letter| letter == wanted))
}
