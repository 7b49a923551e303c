use std::collections::BTreeMap;

use super::*;
use crate::keys::{BINDINGS, Key, Keymap};
use crate::text::Line;

fn press(editor: &mut Editor, keys: &str) {
    let (keymap, _) = Keymap::new(&BTreeMap::new());
    for key in keys.split(' ').map(|key| key.parse::<Key>().unwrap()) {
        match keymap.action(key) {
            Some(edit) => drop(editor.apply(edit, 12)),
            None => editor.type_char(key.char().unwrap()),
        }
    }
}

/// `|` is the caret. Rows wrap at 10 cells.
fn check(before: &str, keys: &str, after: &str) {
    let mut editor = Editor { text: before.replace('|', ""), caret: before.find('|').unwrap(), ..Editor::default() };
    press(&mut editor, keys);
    let (left, right) = editor.around_caret();
    assert_eq!(format!("{left}|{right}"), after, "{before:?} after {keys}");
}

#[test]
fn movement_and_deletion_go_by_grapheme() {
    check("a👩‍👩‍👧|", "backspace", "a|");
    check("|e\u{301}x", "delete", "|x");
    check("🇩🇪🇫🇷|", "left", "🇩🇪|🇫🇷");
}

#[test]
fn words_stop_at_punctuation() {
    check("open src/main|", "ctrl+w", "open src/|");
    check("|one, two", "alt+f alt+d", "one|");
    check("naïve snake_case|", "alt+b alt+b", "|naïve snake_case");
}

#[test]
fn cuts_in_a_row_come_back_as_one() {
    check("a b c|", "ctrl+w ctrl+w ctrl+a ctrl+y", "b c|a ");
    check("|a\nb", "ctrl+k ctrl+k ctrl+k ctrl+y", "a\nb|");
    check("a b|", "ctrl+w left ctrl+u ctrl+y alt+y", "b| ");
}

#[test]
fn undo_goes_by_words_and_can_be_redone() {
    check("|", "a b space c d ctrl+-", "ab|");
    check("ab|", "ctrl+u ctrl+- alt+- ctrl+-", "ab|");
}

#[test]
fn up_and_down_follow_rows_and_keep_their_column() {
    check("abcd\nx\nabc|d", "up up", "abc|d\nx\nabcd");
    check("o|ne two three", "down", "one two t|hree");
    check("缓存\nabc|", "up", "缓|存\nabc");
}

#[test]
fn a_chip_is_one_character_until_it_is_unfolded() {
    let paste = "\tline\n".repeat(20);
    let mut editor = Editor::default();
    editor.insert(Part::pasted(paste.clone()));
    assert_eq!(editor.draw(Line::default(), 40, 5).rows[0].text(), "[paste: 20 lines, 120 B]");
    press(&mut editor, "backspace ctrl+- !");
    assert_eq!(editor.draft().0, [Part::Paste(paste.clone()), Part::Text("!".into())]);
    press(&mut editor, "alt+e");
    assert_eq!(editor.draft().0, [Part::Text(paste + "!")]);
}

#[test]
fn text_that_looks_like_a_chip_stays_text() {
    let mut editor = Editor::default();
    editor.insert(Part::Paste("hidden".into()));
    editor.insert(Part::Text("\u{100000}".into()));
    assert_eq!(editor.draft().text(), "hidden\u{100000}");
}

#[test]
fn any_edits_at_any_size_keep_the_caret_in_sight_and_can_be_undone() {
    let edits: Vec<Edit> = BINDINGS.iter().filter_map(|binding| binding.action.try_into().ok()).collect();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..200 {
        let mut editor = Editor::default();
        for _ in 0..60 {
            let (width, height) = (random.usize(1..14), random.usize(1..5));
            match random.u8(..8) {
                0..4 => editor
                    .type_char(random.choice("ab \t缓\u{301}\u{200d}👩\x1b\r".chars().collect::<Vec<_>>()).unwrap()),
                4 => editor.insert(Part::Paste("x\ny".into())),
                _ => drop(editor.apply(*random.choice(&edits).unwrap(), width)),
            }
            let live = editor.draw(Line::default(), width, height);
            assert!(live.caret.unwrap().0 < live.rows.len() && live.rows.len() <= height);
        }
        (0..60).for_each(|_| press(&mut editor, "ctrl+-"));
        assert!(editor.is_empty());
    }
}

#[test]
fn a_very_long_line_is_laid_out_only_near_the_caret() {
    let mut editor = Editor::default();
    editor.set("缓存 words ".repeat(100_000).into());
    press(&mut editor, "up up x");
    assert!(editor.draw(Line::default(), 12, 3).rows[1].text().contains('x'));
    press(&mut editor, "ctrl+home down y");
    assert!(editor.around_caret().0.len() < 30);
}
