//! The fuzz target for `edit`.

use rpi_agent::Secrets;

use super::locate::Haystack;
use super::{Edit, edit_file};

/// The input is a file, `oldText` and `newText`, with a `|` between them. An edit keeps all bytes outside its match,
/// agrees with a plain replacement where that is possible, is the same in UTF-16, and is what its patch says.
pub fn edit(input: &[u8]) {
    let [file, old, new] = input.splitn(3, |byte| *byte == b'|').collect::<Vec<_>>()[..] else { return };
    let [old, new] = [old, new].map(|text| String::from_utf8_lossy(text).into_owned());
    let run = |file: &[u8]| {
        edit_file(file, &[Edit { old_text: old.clone(), new_text: new.clone() }], "file", &Secrets::default())
    };
    let result = run(file);
    if encoding_rs::Encoding::for_bom(file).is_some() {
        return;
    }
    if let Ok((edited, _)) = &result {
        let matched = Haystack::new(file, &Secrets::default()).locate(&old).unwrap();
        assert!(edited.strip_prefix(&file[..matched.start]).unwrap().ends_with(&file[matched.end..]));
    }
    let Ok(file) = str::from_utf8(file) else { return };
    let result = result.ok().map(|(edited, details)| (String::from_utf8(edited).unwrap(), details.patch.unwrap()));

    let [plain, old, new] = [file, &old, &new].map(|text| text.replace("\r\n", "\n"));
    if !old.is_empty() && [&plain, &old, &new].iter().all(|text| !text.contains('\r')) {
        let edited = result.as_ref().map(|(edited, _)| edited.replace("\r\n", "\n"));
        match plain.as_bytes().windows(old.len()).filter(|window| *window == old.as_bytes()).count() {
            0 => {}
            1 => assert_eq!(edited.unwrap_or(plain.clone()), plain.replace(&old, &new)),
            _ => assert_eq!(edited, None),
        }
    }
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_eq!(run(&utf16(file)).ok().map(|(edited, _)| edited), result.as_ref().map(|(edited, _)| utf16(edited)));
    if let Some((edited, patch)) = result {
        assert_eq!(patched(file, &patch), edited, "{patch}");
    }
}

fn patched(file: &str, patch: &str) -> String {
    let (mut old, mut new) = (file.split_inclusive('\n').enumerate().peekable(), String::new());
    let mut lines = patch.split_inclusive('\n').skip(2).peekable();
    while let Some(line) = lines.next() {
        let is_unended = lines.next_if(|next| next.starts_with('\\')).is_some();
        match line[..line.len() - usize::from(is_unended)].split_at(1) {
            ("@", header) => {
                let first: usize = header["@ -".len()..].split(',').next().unwrap().parse().unwrap();
                new.extend(std::iter::from_fn(|| old.next_if(|(index, _)| index + 1 < first)).map(|(_, line)| line));
            }
            ("+", text) => new += text,
            (sign, text) => {
                assert_eq!(old.next().unwrap().1, text);
                new.extend((sign == " ").then_some(text));
            }
        }
    }
    new.extend(old.map(|(_, line)| line));
    new
}

#[test]
fn seeds() {
    testkit::run_seeds("edit", edit);
}
