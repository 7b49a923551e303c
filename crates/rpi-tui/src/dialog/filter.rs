//! Which rows match what was typed.

use super::Row;

/// Longer labels are sentences, in which any few letters can be found in order.
const LONGEST_NAME: usize = 48;

/// A list's text in lower case. Folding it costs more than searching it, so that is done once and not for each key.
pub struct Index(Vec<Folded>);

struct Folded {
    /// The label, the detail and the preview.
    text: String,
    label_end: usize,
}

impl Folded {
    fn new(row: &Row) -> Self {
        let label = row.label.to_lowercase();
        Self { label_end: label.len(), text: [label, row.detail.to_lowercase(), row.preview.to_lowercase()].join(" ") }
    }

    fn label(&self) -> &str {
        &self.text[..self.label_end]
    }
}

impl Index {
    pub fn new(rows: &[Row]) -> Self {
        Self(rows.iter().map(Folded::new).collect())
    }

    /// The rows that hold every word of `query`, best first. If none does, the names that have its letters in order.
    pub fn matching(&self, query: &str) -> Vec<usize> {
        let (rows, query) = (&self.0, query.trim().to_lowercase());
        let holds_all = |text: &str| query.split_whitespace().all(|word| text.contains(word));
        let rank = |row: &Folded| match row.label() {
            label if label.starts_with(&query) => Some(0),
            label if holds_all(label) => Some(1),
            _ => holds_all(&row.text).then_some(2),
        };
        let mut ranked: Vec<_> = rows.iter().enumerate().filter_map(|(index, row)| Some((rank(row)?, index))).collect();
        ranked.sort_unstable();
        if ranked.is_empty() {
            return (0..rows.len()).filter(|index| abbreviates(&query, rows[*index].label())).collect();
        }
        ranked.into_iter().map(|(_, index)| index).collect()
    }
}

fn abbreviates(query: &str, name: &str) -> bool {
    let mut letters = name.chars();
    name.len() <= LONGEST_NAME && query.chars().all(|wanted| letters.any(|letter| letter == wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_rank_above_details_in_any_case() {
        let previewed = Row { preview: "ÉTÉ".into(), ..Row::new("İİ", "Warm") };
        let index = Index::new(&[previewed, Row::new("Un Été", ""), Row::new("ÉTÉ", ""), Row::new("Winter", "")]);
        assert_eq!(index.matching("éTé"), [2, 1, 0]);
        assert_eq!(index.matching("été warm"), [0]);
        assert_eq!(index.matching("wtr"), [3]);
        assert_eq!(index.matching(""), [0, 1, 2, 3]);
    }
}
