//! Questions, as the dialogs of RPC mode.

use rpi_protocol::{Answer, Command, Question, QuestionDetail};
use serde_json::{Value, json};

use super::line::RpcLine;
use super::{Handled, Rpc, data};

impl Rpc {
    pub(super) fn open_dialog(&mut self, question: Question) {
        let options = question.choices.iter().map(|choice| {
            let mut option = json!(choice);
            option.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
            option
        });
        let details = question.details.iter().map(|detail| match detail {
            QuestionDetail::Text(text) | QuestionDetail::Command(text) | QuestionDetail::Diff(text) => text.as_str(),
        });
        let is_permission = question.choices.iter().any(|choice| choice.permission.is_some());
        let mut ui = json!({
            "kind": if question.choices.is_empty() { "input" } else { "selector" },
            "purpose": if is_permission { "permission" } else { "question" },
            "question": question.title,
            "options": options.collect::<Value>(),
            "allowMultiple": question.multiple,
            // A permission is a choice, though a refusal may still carry `text`.
            "allowFreeform": question.freeform && !is_permission,
        });
        let context = Some(details.collect::<Vec<_>>().join("\n\n")).filter(|text| !text.is_empty());
        for (key, text) in [("context", &context), ("suggest", &question.suggestion)] {
            text.iter().for_each(|text| ui[key] = json!(text));
        }
        self.out.line(&RpcLine::UiDialogRequest {
            request_id: &question.id,
            tool_call_id: question.call_id.as_deref(),
            ui,
        });
        self.questions.insert(question.id.clone(), question);
    }

    pub(super) async fn answer_dialog(&mut self, id: String, answer: Option<Value>) -> Handled {
        let answer = self.questions.get(&id).zip(answer).map(|(question, answer)| read_answer(question, &answer));
        let accepted = self.client.call(Command::Answer { id: id.clone(), answer }).await.is_ok();
        data(json!({ "accepted": accepted, "requestId": id }))
    }
}

/// A value that is the title of a choice picks it. Any other is typed text.
fn read_answer(question: &Question, answer: &Value) -> Answer {
    let listed =
        answer["values"].as_array().map_or_else(|| vec![answer, &answer["value"]], |values| values.iter().collect());
    let mut read = Answer { choices: Vec::new(), text: answer["text"].as_str().map(str::to_owned) };
    for value in listed.into_iter().filter_map(Value::as_str) {
        match question.choices.iter().position(|choice| choice.title == value) {
            Some(index) => read.choices.push(index),
            None => _ = read.text.get_or_insert_with(|| value.to_owned()),
        }
    }
    read
}
