//! The `task` tool, which hands a job to a child agent.

use std::collections::VecDeque;

use rpi_agent::{BoxFuture, Call, Tool, ToolResult, parse_arguments};
use rpi_protocol::{Event, Outcome, ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{ChildJob, WeakSessionHandle, start_of};

pub(crate) const NAME: &str = "task";
/// How many of a child's latest calls its progress shows.
const STEPS_SHOWN: usize = 5;

pub(crate) struct Task {
    spec: ToolSpec,
    session: WeakSessionHandle,
}

#[derive(Deserialize)]
struct Arguments {
    task: String,
    tools: Option<Vec<String>>,
}

impl Task {
    pub fn new(session: WeakSessionHandle) -> Self {
        let description = "Hand a self-contained job to a child agent, and get its report. It sees none of this \
            conversation, so say all that it needs. Several calls in one reply run at once; give them separate files.";
        let parameters = json!({
            "type": "object",
            "properties": {
                "task": { "type": "string" },
                "tools": { "type": "array", "items": { "type": "string" }, "description": "Which of your tools it gets (all)" },
            },
            "required": ["task"],
        });
        Self { spec: ToolSpec { name: NAME.to_owned(), description: description.to_owned(), parameters }, session }
    }
}

impl Tool for Task {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn runs_alongside(&self) -> bool {
        true
    }

    fn call<'a>(&'a self, arguments: &'a Value, call: &'a Call) -> BoxFuture<'a, ToolResult> {
        Box::pin(async move {
            let Arguments { task, tools } = parse_arguments(arguments)?;
            let mut steps = VecDeque::new();
            let watch = |event: &Event| {
                if let Event::ToolStart(step) = event {
                    steps.push_back(start_of(&format!("{} {}", step.name, step.target().unwrap_or_default())));
                    steps.drain(..steps.len().saturating_sub(STEPS_SHOWN));
                    call.progress(ToolOutput::text(steps.make_contiguous().join("\n")));
                }
            };
            let report = self.session.run_child(ChildJob { task, tools, ..ChildJob::default() }, call, watch).await?;
            let cut_short =
                |why: &str| ToolOutput::error(format!("The child did not finish: {why}\n\n{}", report.text).trim_end());
            let output = match &report.outcome {
                Outcome::Completed | Outcome::Declined(_) => ToolOutput::text(&report.text),
                Outcome::Aborted => cut_short("the user interrupted it."),
                Outcome::Failed(error) => cut_short(&error.message),
            };
            Ok(ToolOutput { usage: Some(report.usage), ..output })
        })
    }
}
