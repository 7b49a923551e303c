//! `-p` and `--mode json`: run the prompts, report, and exit.

use std::io::IsTerminal;
use std::sync::Arc;

use rpi_protocol::{
    Checkpoint, Client, Command, Content, Error, ErrorCode, Event, Message, Notice, Outcome, Prompt, Reply,
};

use crate::args::{Args, Mode};
use crate::config::Environment;
use crate::events::{AgentEvents, JsonModeLine, LANE};
use crate::failure::Failure;
use crate::input::Input;
use crate::launch::{Audience, Place};
use crate::output_schema::{self, OutputSchema};
use crate::stdio::Output;
use crate::{console, signals, undo};

pub(crate) async fn run(env: Arc<Environment>, args: Args) -> Result<(), Failure> {
    let schema = args.output_schema.as_deref().map(OutputSchema::read).transpose()?;
    let input = Input::gather(&env, &args.messages, true)?;
    let (client, place) = Place::enter(env, &args, Audience::Nobody).await?;
    let mut printer = Printer {
        client,
        json: (args.mode == Mode::Json).then(|| AgentEvents::new(args.rpc_message_updates)),
        out: Output::default(),
        shows_activity: args.verbose || args.mode == Mode::Text && std::io::stderr().is_terminal(),
        last_answer: None,
        running: false,
    };
    let result = signals::unless_terminated(printer.converse(input, schema, &args)).await;
    printer.wind_up().await;
    result.and(place.leave().await.map_err(Failure::from))
}

struct Printer {
    client: Client,
    /// Set in JSON mode.
    json: Option<AgentEvents>,
    out: Output,
    shows_activity: bool,
    last_answer: Option<String>,
    running: bool,
}

impl Printer {
    async fn converse(&mut self, mut input: Input, schema: Option<OutputSchema>, args: &Args) -> Result<(), Failure> {
        if args.resources.debug_system_prompt
            && let Reply::Text(prompt) = self.client.call(Command::GetSystemPrompt).await?
        {
            console::note(&prompt);
        }
        for message in input.messages.iter_mut().filter(|message| message.starts_with('/')) {
            match self.client.call(Command::Expand { text: message.clone() }).await {
                Ok(Reply::Text(expanded)) => *message = expanded,
                Ok(_) => {}
                Err(error) => return self.refuse(error).await,
            }
        }
        let mut prompts = input.into_prompts();
        schema.iter().zip(prompts.last_mut()).for_each(|(schema, last)| schema.demand(last));
        // With nothing to ask, a newcomer should still hear that no model is set up.
        if prompts.is_empty()
            && let Err(error) = self.client.call(Command::CheckModel).await
        {
            return self.refuse(error).await;
        }
        let mut outcome = None;
        for prompt in prompts {
            if outcome.as_ref().is_none_or(|outcome| *outcome == Outcome::Completed) {
                outcome = Some(self.ask(prompt).await?);
            }
        }
        if let (Some(schema), Some(Outcome::Completed)) = (&schema, &outcome) {
            outcome = Some(self.insist_on(schema).await?);
        }
        self.conclude(outcome).await
    }

    /// Has the model mend its last answer until it fits `schema`, and leaves just the JSON of it.
    async fn insist_on(&mut self, schema: &OutputSchema) -> Result<Outcome, Failure> {
        let mut retries = 0..output_schema::RETRIES;
        loop {
            let problem = match schema.extract(&self.last_answer.take().unwrap_or_default()) {
                Ok(json) => {
                    self.last_answer = Some(json);
                    return Ok(Outcome::Completed);
                }
                Err(problem) => problem,
            };
            if retries.next().is_none() {
                return Ok(Outcome::Failed(Error::new(
                    ErrorCode::Provider,
                    format!("no answer fit the schema: {problem}"),
                )));
            }
            match self
                .ask(format!("That does not fit the schema:\n{problem}\nReply with only the mended JSON.").into())
                .await?
            {
                Outcome::Completed => {}
                other => return Ok(other),
            }
        }
    }

    async fn ask(&mut self, prompt: Content) -> Result<Outcome, Failure> {
        (self.last_answer, self.running) = (None, true);
        let reply = self.client.call(Command::Prompt(Prompt::new(prompt))).await;
        // On a server, what came before may belong to another client's run.
        while let Ok(Reply::Started { run_id }) = &reply
            && let Some(event) = self.client.events.next().await
        {
            let is_ours = matches!(&event, Event::RunStart(run) if run.id == *run_id);
            if is_ours || matches!(event, Event::Notice(_)) {
                self.show(&event);
            }
            if is_ours {
                break;
            }
        }
        if let Err(error) = reply {
            self.running = false;
            self.refuse(error).await?;
        }
        self.follow().await
    }

    /// Reports events until the run ends.
    async fn follow(&mut self) -> Result<Outcome, Failure> {
        loop {
            let event = match self.client.events.try_next() {
                Some(event) => event,
                None => {
                    self.out.flush().await?;
                    self.client
                        .events
                        .next()
                        .await
                        .ok_or_else(|| Error::new(ErrorCode::Closed, "the session has ended"))?
                }
            };
            self.show(&event);
            if let Event::RunEnd(end) = event {
                self.running = false;
                return Ok(end.outcome);
            }
        }
    }

    fn show(&mut self, event: &Event) {
        if let Some(json) = &mut self.json {
            json.push(event, &mut self.out);
            json_mode_line(event).iter().for_each(|line| self.out.line(line));
        }
        let activity = match event {
            Event::Notice(Notice::Warning(text)) => return console::warn(text),
            Event::Notice(Notice::Info(text)) => text.clone(),
            Event::Retry(retry) if self.json.is_none() => {
                let (seconds, error) =
                    (retry.delay_ms as f64 / 1000.0, retry.error.message.split(". ").next().unwrap_or_default());
                return console::warn(&format!(
                    "{error}. Retry {} of {} in {seconds:.1} s",
                    retry.attempt, retry.max_retries
                ));
            }
            Event::Entry(entry) => {
                entry.custom(Checkpoint::CUSTOM_TYPE).inspect(|changes| undo::report(changes, self.shows_activity));
                let answer = entry.message().filter(|message| matches!(***message, Message::Assistant(_)));
                return self.last_answer = answer.map(|answer| answer.text()).or(self.last_answer.take());
            }
            Event::ToolStart(call) => format!("· {} {}", call.name, first_line(call.target().unwrap_or_default())),
            Event::ToolEnd { output, .. } if output.is_error => {
                let text = rpi_protocol::text_of(&output.content);
                format!("  failed: {}", first_line(text.trim_end().rsplit("\n\n").next().unwrap_or_default()))
            }
            Event::CompactionStart { .. } => "· compacting the context".to_owned(),
            _ => return,
        };
        if self.shows_activity {
            console::note(&activity);
        }
    }

    async fn conclude(&mut self, outcome: Option<Outcome>) -> Result<(), Failure> {
        let text = self.last_answer.take();
        match (&self.json, text) {
            (Some(_), text) => {
                let outcome = outcome.as_ref().map_or("idle", Outcome::name);
                self.out.line(&JsonModeLine::Result { outcome, final_text: text.as_deref() });
                self.out.flush().await?;
            }
            (None, Some(text)) if outcome == Some(Outcome::Completed) && !text.is_empty() => console::print(&text)?,
            (None, _) => {}
        }
        match outcome {
            None | Some(Outcome::Completed | Outcome::Declined(_)) => Ok(()),
            Some(Outcome::Aborted) => Err(Failure::new("the run was interrupted")),
            Some(Outcome::Failed(error)) => Err(error.into()),
        }
    }

    async fn refuse(&mut self, error: Error) -> Result<(), Failure> {
        self.json.iter().for_each(|_| self.out.line(&JsonModeLine::Error { error: &error.message }));
        self.out.flush().await?;
        Err(error.into())
    }

    /// Interrupts a run that a signal or a closed pipe has left going, and passes on the last warnings.
    async fn wind_up(mut self) {
        if self.running {
            self.client.commands.send(Command::Abort);
            let report = async {
                let outcome = self.follow().await?;
                self.conclude(Some(outcome)).await
            };
            // The failure that cut the run short is the one to report, and a reader that has stopped is not waited for.
            let _ = tokio::time::timeout(std::time::Duration::from_secs(1), report).await;
        }
        while let Some(event) = self.client.events.try_next() {
            self.show(&event);
        }
    }
}

fn json_mode_line(event: &Event) -> Option<JsonModeLine<'_>> {
    Some(match event {
        Event::RunStart(run) => JsonModeLine::RunStart { lane: LANE, run_id: &run.id },
        Event::RunEnd(end) => JsonModeLine::RunEnd {
            lane: LANE,
            run_id: &end.id,
            outcome: end.outcome.name(),
            leaf_id: end.leaf_id.as_deref(),
        },
        Event::CompactionStart { manual } => {
            JsonModeLine::CompactionProgress { lane: LANE, manual: *manual, active: true }
        }
        Event::CompactionEnd { manual } => {
            JsonModeLine::CompactionProgress { lane: LANE, manual: *manual, active: false }
        }
        _ => return None,
    })
}

fn first_line(text: &str) -> String {
    text.trim().lines().next().unwrap_or_default().chars().take(120).collect()
}
