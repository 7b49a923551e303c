//! The loop over messages held in memory.

use std::sync::Arc;

use rpi_ai::{AnswerStream, Draft, Preamble, Provider, Request, Stored, message_tokens};
use rpi_protocol::{Content, Error, ErrorCode, Event, Message, ThinkingLevel};

use crate::{CancellationToken, Conversation, Halt, Rules, Tool, new_id};

/// A model, its tools, and what has been said so far. Nothing is saved or compacted; `rpi-harness` does that.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let mut agent = rpi_agent::Agent::new(rpi_agent::ai::ScriptedProvider::new().say("Hello."));
/// assert_eq!(agent.prompt("Hi").await.unwrap(), "Hello.");
/// # }
/// ```
pub struct Agent {
    provider: Box<dyn Provider>,
    preamble: Arc<Preamble>,
    tools: Vec<Arc<dyn Tool>>,
    messages: Vec<Arc<Message>>,
    tokens: u64,
    /// Since the latest prompt.
    spent: f64,
    thinking: ThinkingLevel,
    rules: Rules,
    cache_key: String,
    listener: Box<dyn FnMut(Event) + Send>,
}

impl Agent {
    pub fn new(provider: impl Provider + 'static) -> Self {
        Self {
            provider: Box::new(provider),
            preamble: Arc::default(),
            tools: Vec::new(),
            messages: Vec::new(),
            tokens: 0,
            spent: 0.0,
            thinking: ThinkingLevel::default(),
            rules: Rules::default(),
            cache_key: new_id(),
            listener: Box::new(drop),
        }
    }

    pub fn system(mut self, prompt: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.preamble).system = prompt.into();
        self
    }

    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        Arc::make_mut(&mut self.preamble).tools.push(tool.spec().clone());
        self.tools.push(Arc::new(tool));
        self
    }

    pub fn thinking(self, thinking: ThinkingLevel) -> Self {
        Self { thinking, ..self }
    }

    pub fn with_rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Calls `listener` with each delta, tool event and retry as it happens.
    pub fn on_event(self, listener: impl FnMut(Event) + Send + 'static) -> Self {
        Self { listener: Box::new(listener), ..self }
    }

    pub fn messages(&self) -> &[Arc<Message>] {
        &self.messages
    }

    /// Runs until the model has finished, and returns the text of its last answer. Dropping the future interrupts
    /// it, and the agent can be prompted again.
    pub async fn prompt(&mut self, content: impl Into<Content>) -> Result<String, Error> {
        self.spent = 0.0;
        self.record(new_id(), Arc::new(Message::user(content)))?;
        match crate::run(self, &CancellationToken::new()).await {
            Ok(()) => Ok(self.messages.last().map(|message| message.text()).unwrap_or_default()),
            Err(Halt::Failed(error)) => Err(error),
            Err(Halt::Aborted) => Err(Error::new(ErrorCode::Closed, "a tool interrupted the run")),
        }
    }
}

impl Conversation for Agent {
    fn rules(&self) -> &Rules {
        &self.rules
    }

    fn tools(&self) -> &[Arc<dyn Tool>] {
        &self.tools
    }

    fn request(&mut self) -> Result<(Draft, Box<dyn AnswerStream>), Error> {
        let request = Request {
            preamble: &self.preamble,
            messages: Stored::new(&self.messages),
            thinking: self.thinking,
            thinking_budget: None,
            room: self.provider.model().window().saturating_sub(self.tokens),
            cache_key: Some(&self.cache_key),
        };
        Ok((Draft::new(self.provider.model()), self.provider.stream(&request)))
    }

    fn record(&mut self, _: String, message: Arc<Message>) -> Result<(), Error> {
        self.tokens += message_tokens(&message);
        self.spent += message.usage().map_or(0.0, |usage| usage.cost.total);
        self.messages.push(message);
        Ok(())
    }

    fn spent(&self) -> f64 {
        self.spent
    }

    fn emit(&mut self, event: Event) {
        (self.listener)(event);
    }
}
