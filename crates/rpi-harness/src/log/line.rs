//! One line of a version 4 log, read and written.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rpi_protocol::{Compaction, Entry, EntryBody, Message, Usage, now, present, without_lone_surrogates};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::recovery::{Record, StoredRecord};
use super::tree::Choices;

/// The lane that holds the conversation.
pub(super) const MAIN: &str = "main";
pub(super) const VERSION: u64 = 4;
/// How a line that holds [`Carried`] starts.
pub(super) const CARRIED_MARK: &[u8] = br#"{"kind":"entry","lane":"main","carried":"#;
/// What only a name's line holds, quotes in text being escaped.
pub(crate) const NAME_MARK: &[u8] = br#""fact":"name""#;
/// In a file that we started, a name stands within about this many bytes of the end.
pub(crate) const NAME_REACH: usize = 4096;

/// A log's first line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename = "header", rename_all = "camelCase")]
pub struct Header {
    version: u64,
    pub id: String,
    pub created_at: u64,
    pub cwd: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_session_id: Option<String>,
    /// The program that started the file. Other programs leave it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub writer: Option<String>,
}

impl Header {
    pub fn new(id: String, cwd: &Path) -> Self {
        let (cwd, writer) = (cwd.display().to_string(), concat!("rpi ", env!("CARGO_PKG_VERSION")).to_owned());
        Self { version: VERSION, id, created_at: now(), cwd, parent_session_id: None, writer: Some(writer) }
    }

    /// The folder that the session worked in, if it still exists.
    pub fn folder(&self) -> Option<PathBuf> {
        Some(PathBuf::from(&self.cwd)).filter(|folder| folder.is_absolute() && folder.is_dir())
    }
}

/// What the lines before a compaction add up to.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Carried {
    pub name: Option<String>,
    pub generation: u64,
    pub usage: Usage,
    pub choices: Choices,
    pub open_run: Option<String>,
}

pub(crate) enum Line {
    Header(Header),
    /// The header of a version that this program does not read.
    OtherVersion(u64),
    Entry {
        lane: Option<String>,
        carried: Option<Box<Carried>>,
        entry: Box<Entry>,
    },
    Record {
        seq: u64,
        record: StoredRecord,
    },
    Lane {
        seq: u64,
        lane: String,
        leaf_id: Option<String>,
    },
    Name {
        seq: u64,
        name: Option<String>,
    },
    Label {
        seq: u64,
        target_id: String,
        label: Option<String>,
    },
    /// Of a kind or type that a later program may write. It counts only for its `seq`.
    Unknown {
        seq: u64,
    },
}

/// The fields of every kind of line side by side, so that a line is read in one pass.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields<'a> {
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(rename = "type", default, borrow)]
    type_name: Cow<'a, str>,
    #[serde(default)]
    seq: u64,
    version: Option<u64>,
    lane: Option<String>,
    id: Option<String>,
    parent_id: Option<String>,
    #[serde(default)]
    timestamp: u64,
    message: Option<Arc<Message>>,
    custom_type: Option<String>,
    #[serde(default, deserialize_with = "present")]
    data: Option<Value>,
    carried: Option<Box<Carried>>,
    leaf_id: Option<String>,
    fact: Option<String>,
    name: Option<String>,
    target_id: Option<String>,
    label: Option<String>,
    run_id: Option<String>,
    op: Option<String>,
    frame: Option<Box<RawValue>>,
    queue: Option<String>,
    target: Option<Box<RawValue>>,
    entry_id: Option<String>,
    intent: Option<Intent>,
}

#[derive(Deserialize)]
struct Intent {
    kind: String,
}

impl Line {
    pub fn parse(text: &[u8]) -> serde_json::Result<Self> {
        // A crash can leave zeros where a line should be, and an editor can add a byte order mark.
        let text = memchr::memrchr(0, text).map_or(text, |last| &text[last + 1..]);
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        read(text).or_else(|error| match without_lone_surrogates(text) {
            Some(mended) => read(&mended),
            None => Err(error),
        })
    }
}

fn read(text: &[u8]) -> serde_json::Result<Line> {
    // Checking a whole line with vector instructions is much faster than the parser's check of each string.
    let text = encoding_rs::UTF_8.decode_without_bom_handling_and_without_replacement(text);
    let text = &*text.ok_or_else(|| <serde_json::Error as serde::de::Error>::custom("the line is not UTF-8"))?;
    let missing = <serde_json::Error as serde::de::Error>::missing_field;
    let fields: Fields<'_> = serde_json::from_str(text)?;
    let Fields { seq, timestamp, parent_id, carried, lane, .. } = fields;
    Ok(match (&*fields.kind, fields.fact.as_deref()) {
        ("header", _) if fields.version == Some(VERSION) => Line::Header(serde_json::from_str(text)?),
        ("header", _) => Line::OtherVersion(fields.version.ok_or_else(|| missing("version"))?),
        ("entry", _) => {
            let body = match &*fields.type_name {
                "message" => EntryBody::Message { message: fields.message.ok_or_else(|| missing("message"))? },
                "custom" => {
                    let custom_type = fields.custom_type.ok_or_else(|| missing("customType"))?;
                    EntryBody::Custom { custom_type, data: fields.data }
                }
                "compaction" => EntryBody::Compaction(serde_json::from_str::<Compaction>(text)?),
                _ => serde_json::from_str(text)?,
            };
            let id = fields.id.ok_or_else(|| missing("id"))?;
            Line::Entry { lane, carried, entry: Box::new(Entry { id, seq, parent_id, timestamp, body }) }
        }
        ("record", _) => {
            let Fields { id, run_id, op, frame, queue, target, entry_id, intent, .. } = fields;
            let record = match (&*fields.type_name, lane.as_deref() == Some(MAIN)) {
                ("operation_started", true) => {
                    id.zip(intent).map(|(id, Intent { kind })| StoredRecord::Started { id, kind })
                }
                ("operation_finished", _) => run_id.map(StoredRecord::Finished),
                ("assistant_frame", true) => op.map(|op| StoredRecord::Frame { op, frame }),
                ("queue_enqueued", true) => {
                    queue.zip(target).map(|(queue, target)| StoredRecord::Queued { queue, target })
                }
                ("queue_cancelled", _) => entry_id.map(StoredRecord::Dequeued),
                _ => None,
            };
            Line::Record { seq, record: record.unwrap_or(StoredRecord::Other) }
        }
        ("lane", _) => Line::Lane { seq, lane: lane.ok_or_else(|| missing("lane"))?, leaf_id: fields.leaf_id },
        ("fact", Some("name")) => Line::Name { seq, name: fields.name },
        ("fact", Some("label")) => {
            Line::Label { seq, target_id: fields.target_id.ok_or_else(|| missing("targetId"))?, label: fields.label }
        }
        _ => Line::Unknown { seq },
    })
}

pub(super) fn write(out: &mut Vec<u8>, line: &impl Serialize) {
    serde_json::to_writer(&mut *out, line).expect("a line's keys are strings");
    out.push(b'\n');
}

pub(super) fn write_entry(out: &mut Vec<u8>, lane: Option<&str>, carried: Option<&Carried>, entry: &Entry) {
    #[derive(Serialize)]
    #[serde(tag = "kind", rename = "entry")]
    struct EntryLine<'a> {
        lane: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        carried: Option<&'a Carried>,
        #[serde(flatten)]
        entry: &'a Entry,
    }
    write(out, &EntryLine { lane, carried, entry });
}

pub(super) fn write_record(out: &mut Vec<u8>, id: &str, seq: u64, record: &Record<'_>) {
    #[derive(Serialize)]
    #[serde(tag = "kind", rename = "record")]
    struct RecordLine<'a> {
        id: &'a str,
        seq: u64,
        lane: &'a str,
        timestamp: u64,
        #[serde(flatten)]
        record: &'a Record<'a>,
    }
    write(out, &RecordLine { id, seq, lane: MAIN, timestamp: now(), record });
}

pub(super) fn name_fact(seq: u64, name: Option<&str>) -> Value {
    json!({ "kind": "fact", "seq": seq, "fact": "name", "name": name })
}
