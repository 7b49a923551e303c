//! `-p` and `--mode json`: run the prompts, report, and exit.

use std::io::IsTerminal;
use std::sync::Arc;

use rpi_protocol::{
    Checkpoint, Client, Command, CommandSource, Error, ErrorCode, Event, Message, Notice, Outcome, Prompt, Reply, ask,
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
    async fn converse(&mut self, input: Input, schema: Option<OutputSchema>, args: &Args) -> Result<(), Failure> {
        if args.resources.debug_system_prompt
            && let Reply::Text(prompt) = self.client.call(Command::GetSystemPrompt).await?
        {
            console::note(&prompt);
        }
        let steps = match self.plan(input, schema.as_ref()).await {
            Ok(steps) => steps,
            Err(error) => return Err(self.refuse(error).await),
        };
        let mut outcome = None;
        for step in steps {
            if matches!(outcome, None | Some(Outcome::Completed)) {
                outcome = Some(match self.perform(step).await? {
                    Outcome::Declined(why) => {
                        console::note(&why);
                        Outcome::Completed
                    }
                    other => other,
                });
            }
        }
        if let (Some(schema), Some(Outcome::Completed)) = (&schema, &outcome) {
            outcome = Some(self.insist_on(schema).await?);
        }
        self.conclude(outcome).await
    }

    /// What the messages stand for, in order. Piped text and files go with the first that is for the model.
    async fn plan(&mut self, mut input: Input, schema: Option<&OutputSchema>) -> Result<Vec<Command>, Error> {
        let mut commands = Vec::new();
        for message in std::mem::take(&mut input.messages) {
            let command = self.command_in(&message).await?;
            if command.is_none() {
                input.messages.push(match message.starts_with('/') {
                    true => ask!(self.client, Command::Expand { text: message }, Reply::Text(text) => text),
                    false => message,
                });
            }
            commands.push(command);
        }
        let mut prompts = input.into_prompts();
        schema.iter().zip(prompts.last_mut()).for_each(|(schema, last)| schema.demand(last));
        let mut prompts = prompts.into_iter().map(|prompt| Command::Prompt(Prompt::new(prompt)));
        let mut steps: Vec<_> = commands.into_iter().filter_map(|command| command.or_else(|| prompts.next())).collect();
        steps.extend(prompts);
        // With nothing to ask, a newcomer should still hear that no model is set up.
        if steps.is_empty() {
            self.client.call(Command::CheckModel).await?;
        }
        Ok(steps)
    }

    /// `None` if `message` is for the model.
    async fn command_in(&mut self, message: &str) -> Result<Option<Command>, Error> {
        let Some(line) = message.strip_prefix('/') else { return Ok(None) };
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let (name, arguments) = (name.to_owned(), rest.trim().to_owned());
        if name == "compact" {
            return Ok(Some(Command::Compact { instructions: Some(arguments).filter(|it| !it.is_empty()) }));
        }
        let known = self.client.snapshot().await?.state.commands;
        let is_known = known.iter().any(|it| it.source == CommandSource::Extension && it.name == name);
        Ok(is_known.then_some(Command::RunCommand { name, arguments }))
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
            let plea = format!("That does not fit the schema:\n{problem}\nReply with only the mended JSON.");
            match self.perform(Command::Prompt(Prompt::new(plea))).await? {
                Outcome::Completed => {}
                other => return Ok(other),
            }
        }
    }

    async fn perform(&mut self, step: Command) -> Result<Outcome, Failure> {
        self.last_answer.take_if(|_| !matches!(step, Command::Compact { .. }));
        if matches!(step, Command::RunCommand { .. }) {
            return self.run_command(step).await;
        }
        self.running = true;
        let run_id = match self.client.call(step).await {
            Ok(Reply::Started { run_id }) => run_id,
            Ok(_) => return Err(Failure::new("the session started no run")),
            Err(error) => return Err(self.refuse(error).await),
        };
        // On a server, what came before may belong to another client's run.
        loop {
            let event = self.next_event().await?;
            let is_ours = matches!(&event, Event::RunStart(run) if run.id == run_id);
            if is_ours || matches!(event, Event::Notice(_)) {
                self.show(&event);
            }
            if is_ours {
                return self.follow().await;
            }
        }
    }

    /// An extension's command, and any run that it has started by the time it returns. Its text is the answer, unless
    /// it has none or that run ends later.
    async fn run_command(&mut self, command: Command) -> Result<Outcome, Failure> {
        let (sent, mut outcome) = (self.client.commands.send(command), Outcome::Completed);
        let reply = loop {
            let event = self.next_event().await?;
            self.show(&event);
            match event {
                Event::RunStart(_) => self.running = true,
                Event::RunEnd(end) => (self.running, outcome) = (false, end.outcome),
                Event::Reply { id, result } if id == sent => break result,
                _ => {}
            }
        };
        match reply.and_then(text_of_command) {
            Ok(text) => self.last_answer = text.or(self.last_answer.take()),
            Err(error) => return Err(self.refuse(error).await),
        }
        if self.running { self.follow().await } else { Ok(outcome) }
    }

    /// Reports events until the run ends.
    async fn follow(&mut self) -> Result<Outcome, Failure> {
        loop {
            let event = self.next_event().await?;
            self.show(&event);
            if let Event::RunEnd(end) = event {
                self.running = false;
                return Ok(end.outcome);
            }
        }
    }

    /// Output is flushed only before a wait.
    async fn next_event(&mut self) -> Result<Event, Failure> {
        if let Some(event) = self.client.events.try_next() {
            return Ok(event);
        }
        self.out.flush().await?;
        self.client.events.next().await.ok_or_else(|| Failure::new("the session has ended"))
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

    async fn refuse(&mut self, error: Error) -> Failure {
        self.running = false;
        if self.json.is_some() {
            self.out.line(&JsonModeLine::Error { error: &error.message });
        }
        self.out.flush().await.err().unwrap_or_else(|| error.into())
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

fn text_of_command(reply: Reply) -> Result<Option<String>, Error> {
    let Reply::Json(output) = reply else { return Ok(None) };
    if matches!(output["kind"].as_str(), Some("selector" | "input" | "editor")) {
        return Err(Error::new(ErrorCode::Invalid, "the command asks a question, and with -p there is nobody to ask"));
    }
    Ok(output["text"].as_str().map(str::to_owned))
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
