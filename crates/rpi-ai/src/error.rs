//! What went wrong with a request, and what can be done about it.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use rpi_protocol::{Error, ErrorCode};
use serde_json::Value;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ProviderError {
    pub fault: Fault,
    /// The cause, and the next step where there is one.
    pub message: String,
    /// How long the server asks us to wait.
    pub retry_after: Option<Duration>,
    /// The body or event that reported it.
    pub raw: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The same request may succeed later.
    Transient,
    /// As `Transient`, but this server has never answered, so its address may be wrong.
    NeverReached,
    /// The request is larger than the window, which the error may state.
    Overflow {
        window: Option<u64>,
    },
    /// A block of the history is refused, in the message with this index if the error says which.
    Refused {
        what: Refused,
        message: Option<usize>,
    },
    Permanent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Refused {
    Image,
    Thinking,
}

const OVERFLOW: [&str; 15] = [
    "exceed context limit",
    "prompt is too long",
    "prompt too long",
    "request_too_large",
    "context_length_exceeded",
    "exceeds the context window",
    "maximum context length",
    "exceeds the available context size",
    "context size has been exceeded",
    "greater than the context length",
    "input token count",
    "maximum prompt length",
    "reduce the length of the messages",
    "longer than the model's context length",
    "exceeded model token limit",
];
/// What stands just before the window's size in an overflow error.
const WINDOW_LEADS: [&str; 5] =
    ["\"n_ctx\":", "maximum context length is ", "maximum prompt length is ", "tokens > ", "tokens allowed ("];
const OUT_OF_CREDIT: [&str; 2] = ["insufficient_quota", "enforced_spend_limit_reached"];
const BAD_THINKING: [&str; 6] = [
    "bound to a different conversation",
    "invalid `signature`",
    "blocks in the latest assistant message cannot be modified",
    "invalid `data` in `redacted_thinking`",
    "invalid_encrypted_content",
    "of type 'reasoning'",
];
/// Types of error that no retry mends, when they come inside a stream and so without a status.
const PERMANENT_TYPES: [&str; 8] = [
    "invalid_request",
    "invalid_prompt",
    "authentication",
    "permission",
    "not_found",
    "billing",
    "_policy",
    "data_residency",
];
const RATE_LIMIT: [&str; 2] = ["rate limit", "rate_limit"];

impl ProviderError {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into(), retry_after: None, raw: None }
    }

    /// Whether a changed history could get past it.
    pub fn may_be_mended(&self) -> bool {
        matches!(self.fault, Fault::Overflow { .. } | Fault::Refused { .. })
    }

    pub(crate) fn cut_short() -> Self {
        Self::new(Fault::Transient, "the stream ended before the answer did")
    }

    pub(crate) fn declined(why: Option<&str>) -> Self {
        let why = why.map(|why| format!(": {}", why.trim_end_matches('.'))).unwrap_or_default();
        Self::new(Fault::Permanent, format!("the model declined to answer{why}. Reword the request, or switch model"))
    }

    /// Reads a failure that the server reported, with a status or (`None`) inside a stream.
    pub(crate) fn reported(provider: &str, status: Option<u16>, headers: &HeaderMap, body: &str) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let json = serde_json::from_str(body).unwrap_or(Value::Null);
        let error = innermost(&json);
        // What surrounds the error is no evidence: a failed response repeats the tools and the answer, in any words.
        let report = match error {
            Value::Object(_) => error.to_string(),
            _ if json["response"].is_object() => String::new(),
            _ if json.is_null() => title(body).unwrap_or(body).to_owned(),
            _ => body.to_owned(),
        };
        let code = status.or_else(|| error["code"].as_u64().filter(|code| *code < 600).map(|code| code as u16));
        let fault = match (classify(code, &report.to_lowercase()), header("x-should-retry")) {
            (Fault::Permanent, Some("true")) => Fault::Transient,
            (Fault::Transient, Some("false")) => Fault::Permanent,
            (fault, _) => fault,
        };
        let next_step = match code {
            Some(300..=399) => format!(". Set the base URL to where it points: {}", header("location").unwrap_or("?")),
            Some(401 | 403) => format!(". Check the key: `rpi auth check --provider {provider}` shows its source"),
            Some(402 | 429) if fault == Fault::Permanent => ". Check the account's credit and limits".to_owned(),
            Some(404) => ". Check the model's id and the base URL; `rpi --list-models` shows the known ids".to_owned(),
            _ => String::new(),
        };
        let status = status.map(|status| format!("HTTP {status}: ")).unwrap_or_default();
        Self {
            fault,
            message: format!("{status}{}{next_step}", cause(error, &report).trim_end_matches('.')),
            retry_after: retry_after(header("retry-after-ms"), header("retry-after")),
            raw: Some(body.to_owned()).filter(|body| !body.is_empty()),
        }
    }
}

impl From<ProviderError> for Error {
    fn from(error: ProviderError) -> Self {
        Self { code: ErrorCode::Provider, message: error.message, raw: error.raw }
    }
}

fn classify(status: Option<u16>, body: &str) -> Fault {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
    let number_after = |lead: &str| {
        let rest = body.split_once(lead)?.1.trim_start();
        rest[..rest.find(|letter: char| !letter.is_ascii_digit())?].parse::<u64>().ok()
    };
    let refused = |what| Fault::Refused { what, message: number_after("messages.").map(|index| index as usize) };
    // llama.cpp reports faults of the request as 500.
    let blames_request = matches!(status, None | Some(400 | 415 | 422 | 500));
    match status {
        _ if says(&OUT_OF_CREDIT) => Fault::Permanent,
        Some(429) => Fault::Transient,
        None if says(&RATE_LIMIT) => Fault::Transient,
        _ if status == Some(413) || says(&OVERFLOW) && !says(&RATE_LIMIT) => {
            Fault::Overflow { window: WINDOW_LEADS.into_iter().find_map(number_after).filter(|window| *window >= 1024) }
        }
        _ if blames_request && says(&BAD_THINKING) => refused(Refused::Thinking),
        _ if blames_request && says(&["image"]) => refused(Refused::Image),
        Some(408 | 409 | 500..) => Fault::Transient,
        None if !says(&PERMANENT_TYPES) => Fault::Transient,
        _ => Fault::Permanent,
    }
}

/// The error object, wherever this server puts it.
fn innermost(json: &Value) -> &Value {
    if json["response"].is_object() {
        return &json["response"]["error"];
    }
    let inner = [&json[0], &json["error"], &json["choices"][0]];
    inner.into_iter().find(|inner| !inner.is_null()).map_or(json, innermost)
}

fn title(page: &str) -> Option<&str> {
    Some(page.split_once("<title>")?.1.split_once("</title>")?.0)
}

fn cause(error: &Value, report: &str) -> String {
    let stated = [error, &error["message"], &error["detail"]].into_iter().find_map(Value::as_str);
    let upstream = error["metadata"]["raw"].as_str().into_iter();
    let words = stated.unwrap_or(report).split_whitespace().chain(upstream.flat_map(str::split_whitespace));
    // Cut between words, so that no part is left of a key that masking would have caught whole.
    let kept: Vec<_> = words.filter(|word| word.len() < 400).take(80).collect();
    if kept.is_empty() { "no reason was given".to_owned() } else { kept.join(" ") }
}

fn retry_after(milliseconds: Option<&str>, seconds_or_date: Option<&str>) -> Option<Duration> {
    let number = |text: &str, unit: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok();
    let until =
        |date| Some(httpdate::parse_http_date(date).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    milliseconds
        .and_then(|text| number(text, 1e-3))
        .or_else(|| number(seconds_or_date?, 1.0).or(until(seconds_or_date?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(status: u16, body: &str, fault: Fault) {
        assert_eq!(
            ProviderError::reported("p", Some(status).filter(|it| *it != 200), &HeaderMap::new(), body).fault,
            fault
        );
    }

    #[test]
    fn overflows_are_told_from_rate_limits_and_give_the_window() {
        let overflow = |window| Fault::Overflow { window };
        check(400, "prompt is too long: 210000 tokens > 200000 maximum", overflow(Some(200_000)));
        check(400, "This model's Maximum Context Length is 32768 tokens.", overflow(Some(32_768)));
        check(400, r#"{"error":{"message":"exceeds the available context size","n_ctx":8192}}"#, overflow(Some(8192)));
        check(400, r#"[{"error":{"message":"The input token count (9) exceeds the maximum"}}]"#, overflow(None));
        check(413, "", overflow(None));
        check(429, "Please reduce the length of the messages", Fault::Transient);
    }

    #[test]
    fn only_what_may_pass_is_retried() {
        check(529, "", Fault::Transient);
        check(200, r#"{"error":{"type":"overloaded_error"}}"#, Fault::Transient);
        check(200, r#"{"error":{"type":"invalid_request_error"}}"#, Fault::Permanent);
        check(200, r#"{"error":{"code":402,"message":"pay"}}"#, Fault::Permanent);
        check(429, r#"{"error":{"code":"insufficient_quota"}}"#, Fault::Permanent);
        check(401, "", Fault::Permanent);
    }

    #[test]
    fn only_the_error_itself_is_evidence() {
        let failed = |error: &str| {
            let tools = r#"[{"description":"Read a file or an image, with permission. If the prompt is too long"}]"#;
            format!(r#"{{"type":"response.failed","response":{{"tools":{tools},"error":{error}}}}}"#)
        };
        check(200, &failed(r#"{"code":"server_error","message":"Sorry"}"#), Fault::Transient);
        check(200, &failed("null"), Fault::Transient);
        check(200, &failed(r#"{"code":"rate_limit_exceeded","message":"See billing"}"#), Fault::Transient);
        for code in ["invalid_prompt", "data_residency_mismatch", "bio_policy", "misalignment_policy_violation"] {
            check(200, &failed(&format!(r#"{{"code":"{code}","message":"No"}}"#)), Fault::Permanent);
        }
        let image = Fault::Refused { what: Refused::Image, message: None };
        check(200, &failed(r#"{"code":"image_content_policy_violation","message":"No"}"#), image);
        check(500, "<title>Server error</title><style>p { background-image: none }</style>", Fault::Transient);
    }

    #[test]
    fn a_refused_block_is_located() {
        let thinking = Fault::Refused { what: Refused::Thinking, message: Some(3) };
        check(400, "messages.3.content.0: the block is bound to a different conversation", thinking);
        check(500, "image input is not supported", Fault::Refused { what: Refused::Image, message: None });
    }

    #[test]
    fn the_cause_is_found_in_any_shape_of_body() {
        let message = |body| ProviderError::reported("p", Some(502), &HeaderMap::new(), body).message;
        assert_eq!(message("<html><title>Bad\n Gateway</title></html>"), "HTTP 502: Bad Gateway");
        assert_eq!(message(r#"{"error":"busy"}"#), "HTTP 502: busy");
        assert_eq!(
            message(r#"{"error":{"message":"Failed.","metadata":{"raw":"no GPU"}}}"#),
            "HTTP 502: Failed. no GPU"
        );
        assert_eq!(message(""), "HTTP 502: no reason was given");
    }

    #[test]
    fn the_wait_is_read_in_all_three_forms() {
        assert_eq!(retry_after(Some("250"), Some("9")), Some(Duration::from_millis(250)));
        assert_eq!(retry_after(None, Some("9")), Some(Duration::from_secs(9)));
        assert_eq!(retry_after(None, Some("Sun, 06 Nov 1994 08:49:37 GMT")), Some(Duration::ZERO));
        assert_eq!(retry_after(None, Some("-1")), None);
    }
}
