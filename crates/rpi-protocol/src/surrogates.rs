//! JSON from JavaScript programs may hold half of a UTF-16 pair, which no Rust string can.

/// `json` with each lone surrogate escape turned into U+FFFD, or `None` if it has none.
pub fn without_lone_surrogates(json: &[u8]) -> Option<Vec<u8>> {
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (None, 0);
    while at < json.len() {
        at += match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => 12,
            Some(0xD800..=0xDFFF) => {
                mended.get_or_insert_with(|| json.to_vec())[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ if json[at] == b'\\' => 2,
            _ => 1,
        };
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_halves_are_replaced() {
        let mended = without_lone_surrogates(br#""\ud83d \ud83d\ude00 \\ud83d \ude00""#).unwrap();
        assert_eq!(serde_json::from_slice::<String>(&mended).unwrap(), "\u{fffd} 😀 \\ud83d \u{fffd}");
        assert_eq!(without_lone_surrogates(br#""\ud83d\ude00""#), None);
    }
}
