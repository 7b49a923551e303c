//! A client of `--mode rpc`.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Running, Scratch};

pub struct Rpc {
    pub process: Running,
    pub ready: Value,
    /// The lines other than responses that have been read and not yet waited for.
    events: Vec<Value>,
    next_id: u64,
}

impl Rpc {
    pub fn start(scratch: &Scratch, flags: &[&str]) -> Self {
        let mut process = Running::start(scratch.command(&[&["--mode", "rpc"], flags].concat()).stdin(Stdio::piped()));
        Self { ready: process.until(|_| true), process, events: Vec::new(), next_id: 0 }
    }

    /// The whole response.
    #[track_caller]
    pub fn request(&mut self, kind: &str, mut arguments: Value) -> Value {
        self.next_id += 1;
        (arguments["type"], arguments["id"]) = (kind.into(), self.next_id.into());
        self.process.send(format!("{arguments}\n"));
        loop {
            let line = self.process.until(|_| true);
            if line["type"] == "response" && line["id"] == self.next_id {
                return line;
            }
            self.events.push(line);
        }
    }

    /// The data of a command that must succeed.
    #[track_caller]
    pub fn call(&mut self, kind: &str, arguments: Value) -> Value {
        let response = self.request(kind, arguments);
        assert!(response["success"] == true && response["data"] == response["result"], "{response}");
        response["data"].clone()
    }

    #[track_caller]
    pub fn get(&mut self, kind: &str) -> Value {
        self.call(kind, json!({}))
    }

    /// The error of a command that must fail.
    #[track_caller]
    pub fn refused(&mut self, kind: &str, arguments: Value) -> String {
        let response = self.request(kind, arguments);
        assert!(response["success"] == false && response["code"].is_string(), "{response}");
        response["error"].as_str().unwrap().to_owned()
    }

    /// The events up to and including the next of this type.
    #[track_caller]
    pub fn events_until(&mut self, kind: &str) -> Vec<Value> {
        let is_wanted = |event: &Value| event["type"] == kind || event["eventType"] == kind;
        while !self.events.iter().any(is_wanted) {
            self.events.push(self.process.until(|_| true));
        }
        let rest = self.events.split_off(self.events.iter().position(is_wanted).unwrap() + 1);
        std::mem::replace(&mut self.events, rest)
    }

    #[track_caller]
    pub fn event(&mut self, kind: &str) -> Value {
        self.events_until(kind).pop().unwrap()
    }

    #[track_caller]
    pub fn send_prompt(&mut self, text: &str) {
        self.call("prompt", json!({ "message": text }));
    }

    /// Runs a prompt that must complete.
    #[track_caller]
    pub fn prompt(&mut self, text: &str) {
        self.send_prompt(text);
        self.settles("completed");
    }

    #[track_caller]
    pub fn settles(&mut self, outcome: &str) -> Value {
        let settled = self.event("agent_settled");
        assert_eq!(settled["outcome"], outcome, "{settled}");
        settled
    }

    /// The entry ids of the branch's messages.
    pub fn message_ids(&mut self) -> Vec<Value> {
        self.get("get_messages")["messages"].as_array().unwrap().iter().map(|row| row["entryId"].clone()).collect()
    }
}
