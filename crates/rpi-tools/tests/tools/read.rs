use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{ImageFormat, RgbImage};
use rpi_protocol::{Block, Image};
use rpi_tools::{Attachment, attach, fit_image};
use serde_json::{Value, json};

use crate::{KEY, Said, Scratch};

async fn read(content: impl AsRef<[u8]>, mut arguments: Value) -> Said {
    let scratch = Scratch::new();
    scratch.put("f", content);
    arguments["path"] = "f".into();
    scratch.call("read", arguments).await
}

fn numbers(lines: std::ops::RangeInclusive<u32>) -> String {
    lines.map(|number| format!("{number}\n")).collect()
}

fn picture(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    RgbImage::new(width, height).write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

#[tokio::test]
async fn text_comes_as_it_is() {
    assert_eq!(read("a\r\n\tb", json!({})).await.ok(), "a\r\n\tb");
    assert_eq!(read("", json!({})).await.ok(), "(empty file)");
    assert_eq!(read("BM is not a bitmap\n", json!({})).await.ok(), "BM is not a bitmap\n");
    assert_eq!(read(b"caf\xe9", json!({})).await.ok(), "caf\u{fffd}");
    assert_eq!(read(b"\xef\xbb\xbfa", json!({})).await.ok(), "a");
    assert_eq!(read(b"\xff\xfea\0\n\0\xe9\0", json!({ "offset": 2 })).await.ok(), "é");
}

#[tokio::test]
async fn pages_say_where_to_go_on() {
    let page = read(numbers(1..=9), json!({ "offset": "3", "limit": 2.0 })).await;
    assert_eq!(page.ok(), "3\n4\n\n[Showing lines 3-4 of 9. Use offset=5 to continue.]");
    assert_eq!(
        read("1\n2\n3", json!({ "limit": 1 })).await.ok(),
        "1\n\n[Showing lines 1-1 of 3. Use offset=2 to continue.]"
    );
    assert_eq!(read("1\n2\n", json!({ "limit": 2, "offset": null })).await.ok(), "1\n2\n");
    read("1\n2\n", json!({ "offset": 3 })).await.fails_with("offset 3 is past its 2 lines");

    let page = read(numbers(1..=200_000), json!({ "offset": 150_001 })).await;
    let notice = "\n[Showing lines 150001-152000 of 200000. Use offset=152001 to continue.]";
    assert_eq!(page.ok(), numbers(150_001..=152_000) + notice);
    assert_eq!(page.details().truncation.unwrap().truncated_by.unwrap(), "lines");

    let page = read(format!("{}\n", "x".repeat(1023)).repeat(60), json!({})).await;
    assert!(page.ok().ends_with("x\n\n[Showing lines 1-50 of 60. Use offset=51 to continue.]"));
    assert_eq!(page.details().truncation.unwrap().truncated_by.unwrap(), "bytes");
}

#[tokio::test]
async fn a_line_that_must_be_cut_leaves_no_part_of_a_key() {
    for line in ["x".repeat(51_200 - 20) + KEY + "yyy", KEY.repeat(5000), "y".to_owned() + &KEY.repeat(5000)] {
        let page = read(line, json!({})).await;
        assert!(page.ok().contains("Line 1 is over 50.0 KiB") && !page.ok().contains("sk-"), "{}", page.text);
    }
}

#[tokio::test]
async fn what_is_not_text_gets_a_quick_answer() {
    let scratch = Scratch::new();
    scratch.sh("mkfifo fifo; printf 'a\\0b' > binary");
    for (path, error) in [
        ("fifo", "not a regular file"),
        ("/dev/zero", "not a regular file"),
        (".", "it is a folder"),
        ("binary", "binary is a binary file (3 bytes)"),
        ("missing", "Cannot read missing: it does not exist."),
    ] {
        scratch.call("read", json!({ "path": path })).await.fails_with(error);
        assert!(attach(&scratch.path(path)).is_err());
    }
}

#[tokio::test]
async fn paths_are_found_as_people_spell_them() {
    let scratch = Scratch::new();
    for (name, spelled) in [
        ("~/notes", "~/notes"),
        ("src/a", "@src/a"),
        ("@types/b", "@types/b"),
        ("Shot 1\u{202f}PM", "Shot 1 PM"),
        ("cafe\u{301} l\u{2019}a", "café l'a"),
    ] {
        scratch.put(name, name);
        assert_eq!(scratch.call("read", json!({ "path": spelled })).await.ok(), name);
    }
}

#[tokio::test]
async fn images_are_known_by_content_and_scaled_only_if_need_be() {
    let small = picture(30, 20, ImageFormat::Jpeg);
    let said = read(&small, json!({})).await;
    let image = Image { data: BASE64_STANDARD.encode(&small), mime_type: "image/jpeg".to_owned() };
    assert_eq!(said.output.content, [Block::text("Image (image/jpeg, 30x20)"), Block::Image(image.clone())]);
    assert_eq!(fit_image(Image { mime_type: "image/png".to_owned(), ..image.clone() }).unwrap(), image);

    let webp = |channels: usize, color| {
        let mut bytes = Vec::new();
        image_webp::WebPEncoder::new(&mut bytes).encode(&vec![9; 40_000 * channels], 4000, 10, color).unwrap();
        bytes
    };
    for (bytes, size) in [
        (picture(4000, 10, ImageFormat::Png), (2000, 5)),
        (picture(8, 6, ImageFormat::Bmp), (8, 6)),
        (webp(3, image_webp::ColorType::Rgb8), (2000, 5)),
        (webp(4, image_webp::ColorType::Rgba8), (2000, 5)),
    ] {
        let Block::Image(image) = read(bytes, json!({})).await.output.content.remove(1) else { panic!("no image") };
        let shown = image::load_from_memory_with_format(&BASE64_STANDARD.decode(image.data).unwrap(), ImageFormat::Png)
            .unwrap();
        assert_eq!((image.mime_type.as_str(), (shown.width(), shown.height())), ("image/png", size));
    }
    read(&webp(3, image_webp::ColorType::Rgb8)[..26], json!({})).await.fails_with("The image cannot be read");
    read(&picture(300, 200, ImageFormat::Png)[..60], json!({})).await.fails_with("The image cannot be read");
}

#[test]
fn attachments_are_whole_or_refused() {
    let scratch = Scratch::new();
    scratch.put("long", numbers(1..=100_000));
    scratch.put("huge", "x".repeat(3 << 20));
    scratch.put("shot", picture(2, 2, ImageFormat::Png));
    assert_eq!(attach(&scratch.path("long")).unwrap(), Attachment::Text(numbers(1..=100_000)));
    assert!(attach(&scratch.path("huge")).unwrap_err().to_string().contains("the limit is 2.0 MiB"));
    assert!(matches!(attach(&scratch.path("shot")), Ok(Attachment::Image(_))));
}
