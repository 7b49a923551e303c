//! What one session tells the editor and asks of it.

use std::sync::Arc;

use rpi_agent::{BoxFuture, Call, ToolError, new_id};
use rpi_protocol::{Answer, Permission, Question, QuestionDetail};
use rpi_tools::{ClientFiles, Lines};
use serde_json::{Value, json};

use crate::peer::Peer;

pub(super) struct Editor {
    pub peer: Arc<Peer>,
    pub session_id: String,
}

impl Editor {
    pub fn update(&self, update: Value) {
        let params = json!({ "sessionId": self.session_id, "update": update });
        self.peer.send(json!({ "jsonrpc": "2.0", "method": "session/update", "params": params }));
    }

    /// Any question with choices goes as a request for permission. One without cannot be asked, and is dismissed.
    pub async fn ask(&self, question: &Question) -> Option<Answer> {
        question.choices.first()?;
        let options = question.choices.iter().enumerate().map(|(index, choice)| {
            json!({ "optionId": index.to_string(), "name": choice.title, "kind": choice.permission.unwrap_or(Permission::AllowOnce) })
        });
        let details = question.details.iter().map(|detail| match detail {
            QuestionDetail::Text(text) => super::updates::text_content(text),
            QuestionDetail::Command(text) | QuestionDetail::Diff(text) => super::updates::output_content(text),
        });
        let content: Value = [super::updates::text_content(&question.title)].into_iter().chain(details).collect();
        let call = json!({ "toolCallId": question.call_id.as_ref().unwrap_or(&question.id), "content": content });
        let answer = self
            .request("session/request_permission", json!({ "toolCall": call, "options": options.collect::<Value>() }));
        let choice = answer.await.ok()?["outcome"]["optionId"]
            .as_str()?
            .parse()
            .ok()
            .filter(|index| *index < question.choices.len())?;
        Some(Answer { choices: vec![choice], text: None })
    }

    async fn request(&self, method: &str, mut params: Value) -> Result<Value, ToolError> {
        let id = new_id();
        params["sessionId"] = json!(self.session_id);
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        let mut response = self.peer.request(&id, request, || {}).await?;
        match response.get("error") {
            Some(error) => {
                Err(format!("The editor refused: {}", error["message"].as_str().unwrap_or("no reason given")).into())
            }
            None => Ok(response["result"].take()),
        }
    }
}

impl ClientFiles for Editor {
    fn read<'a>(
        &'a self,
        path: &'a str,
        lines: Option<Lines>,
        _: &'a Call,
    ) -> BoxFuture<'a, Result<String, ToolError>> {
        let params = json!({ "path": path, "line": lines.map(|it| it.first), "limit": lines.map(|it| it.limit) });
        Box::pin(async move {
            let result = self.request("fs/read_text_file", params).await?;
            Ok(result["content"].as_str().ok_or("The editor sent no content.")?.to_owned())
        })
    }

    fn write<'a>(&'a self, path: &'a str, content: &'a str, _: &'a Call) -> BoxFuture<'a, Result<(), ToolError>> {
        Box::pin(async move {
            self.request("fs/write_text_file", json!({ "path": path, "content": content })).await.map(drop)
        })
    }
}
