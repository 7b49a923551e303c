//! A plugin's questions: those that it opens and polls, and those that its commands return.

use std::collections::HashMap;
use std::sync::Mutex;

use rpi_agent::CancellationToken;
use rpi_harness::WeakSessionHandle;
use rpi_protocol::{Answer, Choice, Question, QuestionDetail};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::actions::{Refusal, required};
use super::caller::Caller;
use super::lock;

/// By plugin and request id.
#[derive(Default)]
pub(super) struct Dialogs(Mutex<HashMap<(String, String), Open>>);

struct Open {
    close: CancellationToken,
    /// Nothing is sent for a dialog that is dismissed.
    answer: oneshot::Receiver<Value>,
}

impl Dialogs {
    /// `session` is `None` where there is nobody to ask.
    pub fn serve(
        &self,
        caller: &Caller,
        session: Option<&WeakSessionHandle>,
        request: &Value,
    ) -> Result<Value, Refusal> {
        let id = required(request, "requestId")?;
        let (key, mut open) = ((caller.plugin.clone(), id.to_owned()), lock(&self.0));
        let status = |status: &str| json!({ "requestId": id, "status": status });
        let state = match (request["op"].as_str().unwrap_or("open"), open.get_mut(&key)) {
            ("open", None) => {
                let session = session.ok_or("there is nobody to ask in this mode")?.clone();
                let call = caller.invocation.as_ref().map(|invocation| &invocation.call);
                let call_id = call.map(|call| &*call.id).or(request["toolCallId"].as_str()).map(str::to_owned);
                let question = Question { call_id, ..read_question(&request["ui"])? };
                let close = call.map(|call| call.cancel.child_token()).unwrap_or_default();
                let (sender, answer) = oneshot::channel();
                open.insert(key, Open { close: close.clone(), answer });
                tokio::spawn(async move {
                    if let Some(Ok(answer)) = close.run_until_cancelled(session.ask(question.clone())).await {
                        let _ = sender.send(write_answer(&question, answer));
                    }
                });
                return Ok(status("pending"));
            }
            ("open" | "poll", Some(dialog)) => match dialog.answer.try_recv() {
                Err(TryRecvError::Empty) => return Ok(status("pending")),
                Err(TryRecvError::Closed) => status("cancelled"),
                Ok(answer) => json!({ "requestId": id, "status": "answered", "answer": answer }),
            },
            ("cancel", _) => status("cancelled"),
            ("poll", None) => return Err(format!("there is no dialog `{id}`").into()),
            (other, _) => return Err(format!("`{other}` is not open, poll or cancel").into()),
        };
        open.remove(&key).inspect(|dialog| dialog.close.cancel());
        Ok(state)
    }
}

/// The first of `keys` that holds some text.
fn text(value: &Value, keys: &[&str]) -> Option<String> {
    keys.iter().find_map(|key| value[key].as_str().filter(|text| !text.is_empty())).map(str::to_owned)
}

fn choices(list: &Value) -> Vec<Choice> {
    let choice = |item: &Value| Choice {
        title: item.as_str().map(str::to_owned).or(text(item, &["title", "label", "value"])).unwrap_or_default(),
        description: text(item, &["description"]),
        permission: Deserialize::deserialize(&item["permission"]).unwrap_or_default(),
    };
    list.as_array().into_iter().flatten().map(choice).collect()
}

fn read_question(ui: &Value) -> Result<Question, Refusal> {
    let mut ui = ui.as_object().ok_or("`ui` must be an object")?.clone();
    ui.extend(ui.get("questions").and_then(|all| all[0].as_object()).cloned().unwrap_or_default());
    let ui = Value::Object(ui);
    let mut choices = choices(&ui["options"]);
    if choices.is_empty() && ui["kind"] == "confirm" {
        choices = self::choices(&json!(["Yes", "No"]));
    }
    let is_permission = ui["purpose"] == "permission";
    if is_permission && (choices.is_empty() || choices.iter().any(|choice| choice.permission.is_none())) {
        return Err("each option of a permission dialog needs a `permission`".into());
    }
    choices.iter_mut().for_each(|choice| choice.permission = choice.permission.filter(|_| is_permission));
    let flag = |keys: [&str; 2]| !is_permission && keys.iter().any(|key| ui[key] == true);
    let title: Vec<_> = [text(&ui, &["header"]), text(&ui, &["question", "title"])].into_iter().flatten().collect();
    Ok(Question {
        title: title.join(": "),
        details: text(&ui, &["context", "message"]).map(QuestionDetail::Text).into_iter().collect(),
        multiple: flag(["allowMultiple", "allow_multiple"]),
        freeform: choices.is_empty() || ui["kind"] == "input" || flag(["allowFreeform", "allow_freeform"]),
        suggestion: text(&ui, &["suggest", "placeholder"]),
        choices,
        ..Question::default()
    })
}

fn write_answer(question: &Question, Answer { choices, text }: Answer) -> Value {
    let titles = choices.iter().map(|index| &question.choices[*index].title);
    match &text {
        Some(text) if choices.is_empty() => json!({ "kind": "input", "values": [text], "value": text, "text": text }),
        _ => json!({ "kind": "selector", "values": titles.chain(&text).collect::<Vec<_>>() }),
    }
}

/// If a command's `output` is a question, asks it, and returns the arguments that the command runs with next.
pub(super) async fn follow_up(session: &WeakSessionHandle, name: &str, output: &Value) -> Option<Value> {
    let kind = output["kind"].as_str().filter(|kind| ["selector", "input", "editor"].contains(kind))?;
    let question = Question {
        title: text(output, &["title"]).unwrap_or_else(|| format!("/{name}")),
        details: text(output, &["placeholder"]).map(QuestionDetail::Text).into_iter().collect(),
        choices: choices(&output["items"]),
        freeform: kind != "selector",
        suggestion: text(output, &["initialText", "text"]),
        ..Question::default()
    };
    let answer =
        if question.freeform || !question.choices.is_empty() { session.ask(question).await.ok() } else { None };
    Some(match (kind, answer.map(|answer| (answer.choices.first().copied(), answer.text.unwrap_or_default()))) {
        ("selector", Some((Some(index), _))) => {
            let item = &output["items"][index];
            json!({ "action": "select", "value": item.get("value").unwrap_or(item) })
        }
        ("input", Some((_, text))) => json!({ "action": "input", "value": text, "text": text }),
        ("editor", Some((_, text))) => json!({ "action": "edit", "text": text }),
        _ => json!({ "action": "cancel" }),
    })
}
