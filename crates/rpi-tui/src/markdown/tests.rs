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
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..2_000 {
        let source: String = (0..random.usize(1..14)).map(|_| random.choice(pieces).unwrap()).collect();
        let width = random.usize(1..30);
        let (mut stream, mut lines) = (Stream::default(), Vec::new());
        for piece in source.chars().collect::<Vec<_>>().chunks(random.usize(1..9)) {
            lines.extend(stream.push(&String::from_iter(piece), width));
            stream.preview(width);
        }
        lines.extend(stream.finish(width));
        assert_eq!(lines, render(&source, width), "{source:?}");
    }
}
