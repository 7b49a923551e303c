use super::*;

fn check(source: &str, width: usize, expected: &str) {
    let lines = render(source, width);
    assert_eq!(lines.iter().map(|line| line.text().trim_end()).collect::<Vec<_>>().join("\n"), expected);
}

#[test]
fn prose_wraps_under_its_marker() {
    check("# Title\nSome **bold** words here", 12, "Title\n\nSome bold\nwords here");
    check("Do:\n1. one two three\n   - in\n2. [x] b\n\n- c", 12, "Do:\n1. one two\n   three\n   • in\n2. [x] b\n\n• c");
    check("> a\n>\n> b c d e f g", 10, "│ a\n│\n│ b c d e\n│ f g");
}

#[test]
fn nothing_that_was_written_is_hidden() {
    check("a Vec<u8> [x](http://y.z) <http://q.r>", 60, "a Vec<u8> x (http://y.z) http://q.r");
    check("see [x][1]\n\nz\n\n[1]: http://y.z", 60, "see [x][1]\n\nz\n\n[1]: http://y.z");
    check("<div>\nhi\n</div>\n\n-\n- b", 60, "<div>\nhi\n</div>\n\n•\n• b");
}

#[test]
fn code_has_no_indent_and_no_hard_wrap() {
    check("- a\n  ```go\n  \tlong long long\n  ```", 10, "• a\n  ```go\n\tlong long long\n  ```");
    check("````md\n```\n\nx\n````\nafter", 20, "```md\n```\n\nx\n```\n\nafter");
    check("```\nnever closed", 20, "```\nnever closed\n```");
}

#[test]
fn tables_shrink_and_then_become_records() {
    let table = "| name | n |\n|---|--:|\n| one two three | 1 |\n| b | 22 |";
    check(table, 40, "name          │  n\n──────────────┼───\none two three │  1\nb             │ 22");
    check(table, 14, "name      │  n\n──────────┼───\none two   │  1\nthree     │\n──────────┼───\nb         │ 22");
    check(table, 10, "name: one\ntwo three\nn: 1\n\nname: b\nn: 22");
}

#[test]
fn finished_paragraphs_and_code_lines_leave_the_stream_at_once() {
    let mut stream = Stream::default();
    assert_eq!(stream.push("a\n\n", 80).len(), 1);
    assert_eq!(stream.push("```rust\nlet a;\nlet", 80).len(), 3);
    assert_eq!(stream.source, "let");
}

/// Units that start with the first text and then repeat the second.
const TALL: [(&str, &str); 17] = [
    ("", "some **bold words** and `a b` or [a link](http://a.b) &amp; a_b 2 * 3 "),
    ("", "缓存缓存，"),
    ("", "a short line\n"),
    ("", "a short line\r\n"),
    ("- [x] ", "words in an item "),
    ("> ", "quoted words "),
    ("", "> a line\n"),
    ("", "> a paragraph\n>\n"),
    ("1. top\n", "   - an item\n"),
    ("1. top\n   1. first\n", "   7. an item\n      of two lines\n"),
    ("- top\n\n", "  a paragraph\n\n"),
    ("- top\n  - middle\n", "    - *deep*\n\n"),
    ("1. top\n\n   ```rs\n   /*\n", "   in a comment\n\n"),
    ("> ```\n", "> \tcode\n"),
    ("- top\n", "  ```\n  code\n  ```\n\n  text\n"),
    ("<div>\n", "<b>html</b>\n"),
    ("|a|b|\n|-|-|\n", "| a cell | 2 |\n"),
];

#[test]
fn a_tall_unit_is_finished_in_parts_and_looks_as_if_it_were_not() {
    for ((start, repeated), width) in TALL.into_iter().flat_map(|unit| [(unit, 30), (unit, 80)]) {
        let source = format!("{start}{}", repeated.repeat(200));
        let mut stream = Stream::default();
        let mut lines = stream.push(&source, width);
        let most = if start.starts_with('|') { 55 } else { 16 };
        assert!(stream.preview(width).len() <= most, "{repeated:?} at {width}: {:?}", stream.source);
        lines.extend(stream.finish(width));
        let whole = blocks::draw(&source, None, None, width).lines;
        let difference = lines.iter().zip(&whole).find(|(part, whole)| part != whole);
        assert_eq!((difference, lines.len()), (None, whole.len()), "{repeated:?} at {width}");
    }
}

#[test]
fn a_long_emphasis_is_not_cut_and_a_table_that_widens_repeats_its_head() {
    let bold = render(&format!("**{}end**", "word ".repeat(400)), 80);
    assert!(bold.iter().all(|line| line.spans(0..line.text().len()).all(|span| span.style.bold)));
    let table = render(&format!("|head|b|\n|-|-|\n{}|much wider|2|\n", "|1|2|\n".repeat(100)), 80);
    let heads: Vec<_> = table.iter().map(Line::text).filter(|row| row.starts_with("head")).collect();
    assert_eq!(heads, ["head │ b", "head       │ b"]);
}

#[test]
fn cuts_neither_lose_nor_repeat_a_word() {
    let starts = ["", "", "- ", "  ", "  - ", "> ", "1. ", "   ", "    ", "\t", "  > ", "# ", "\\*", "- - "];
    let others = ["", "", "  ```", "- ```", "  <div>", "---", "  ===", "  -"];
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..500 {
        let (mut source, mut words) = ("- ".to_owned(), 0);
        let mostly = random.choice(starts).unwrap();
        for _ in 0..40 {
            source += if random.u8(..5) == 0 { random.choice(starts).unwrap() } else { mostly };
            for _ in 0..random.choice([1, 2, 2, 3, 90]).unwrap() {
                source += &format!("w{words}w ");
                words += 1;
            }
            source +=
                &if random.u8(..6) == 0 { format!("\n{}\n", random.choice(others).unwrap()) } else { "\n".into() };
        }
        let shown = render(&source, 60).iter().map(Line::text).collect::<Vec<_>>().join(" ");
        let numbers: Vec<usize> = shown.split('w').skip(1).step_by(2).map(|word| word.parse().unwrap()).collect();
        let wrong = numbers.iter().zip(0..).find(|(shown, written)| *shown != written);
        assert_eq!((wrong, numbers.len(), shown.find('x')), (None, words, None), "{source:?}");
    }
}

#[test]
fn the_result_is_the_same_however_the_stream_is_split() {
    let pieces = [
        "# head\n",
        "text **bold\n",
        "more** é缓👩‍👩‍👧 ",
        "\n",
        "\n\n",
        "- item\n",
        "  - inner\n",
        "1. one\n",
        "   ",
        "```rust\n",
        "```\n",
        "~~~\n",
        "/* a\n",
        "\tb */\n",
        "> quote\n",
        "| a | b |\n",
        "|---|---|\n",
        "---\n",
        "===\n",
        "[x][1] ",
        "[1]: http://a.b\n",
        "<div>\n",
        "\r\n",
        "\x1b[31m",
        &"long é words ".repeat(30),
        &"  - a\n".repeat(9),
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..1_000 {
        let source: String = (0..random.usize(1..14)).map(|_| random.choice(pieces).unwrap()).collect();
        let width = random.usize(1..30);
        let (mut stream, mut lines) = (Stream::default(), Vec::new());
        for piece in source.chars().collect::<Vec<_>>().chunks(random.usize(1..9) * (1 + source.len() / 100)) {
            lines.extend(stream.push(&String::from_iter(piece), width));
            stream.preview(width);
        }
        lines.extend(stream.finish(width));
        assert_eq!(lines, render(&source, width), "{source:?}");
    }
}
