//! What the scripted model says.

use std::sync::{Arc, Condvar, Mutex};

use serde_json::Value;

/// One response: `Reply::text("Looking.").call("read", json!({"path": "a"}))`.
#[derive(Clone, Default)]
pub struct Reply {
    pub(crate) blocks: Vec<Block>,
    pub(crate) cut_off: bool,
    /// Uncached input, cached input and output. Without it, the request's size decides.
    pub(crate) usage: Option<[u64; 3]>,
    pub(crate) ending: Ending,
    pub(crate) literal: Option<Literal>,
}

#[derive(Clone)]
pub(crate) enum Block {
    Text(Vec<String>),
    Thinking(String),
    Call { name: String, arguments: String },
}

/// What happens once the last block's pieces are out, and before its end.
#[derive(Clone, Default)]
pub(crate) enum Ending {
    #[default]
    Normal,
    Hold(Gate),
    Disconnect,
    Error(String),
}

#[derive(Clone)]
pub(crate) struct Literal {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Reply {
    pub fn text(text: &str) -> Self {
        Self::default().then_text(text)
    }

    /// Text that arrives in exactly these pieces.
    pub fn pieces<S: Into<String>>(pieces: impl IntoIterator<Item = S>) -> Self {
        Self::default().block(Block::Text(pieces.into_iter().map(Into::into).collect()))
    }

    pub fn thinking(text: &str) -> Self {
        Self::default().block(Block::Thinking(text.to_owned()))
    }

    pub fn tool(name: &str, arguments: Value) -> Self {
        Self::default().call(name, arguments)
    }

    pub fn bash(command: &str) -> Self {
        Self::tool("bash", serde_json::json!({ "command": command }))
    }

    /// A literal response.
    pub fn status(status: u16, body: &str) -> Self {
        Self { literal: Some(Literal { status, headers: Vec::new(), body: body.to_owned() }), ..Self::default() }
    }

    /// Closes the connection without a response.
    pub fn hang_up() -> Self {
        Self::status(0, "")
    }

    /// Adds a header to a literal response.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.literal.as_mut().expect("a literal response").headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn then_text(self, text: &str) -> Self {
        self.block(Block::Text(text.split_inclusive(' ').map(str::to_owned).collect()))
    }

    pub fn call(self, name: &str, arguments: Value) -> Self {
        self.raw_call(name, &arguments.to_string())
    }

    /// A call whose arguments need not be JSON.
    pub fn raw_call(self, name: &str, arguments: &str) -> Self {
        self.block(Block::Call { name: name.to_owned(), arguments: arguments.to_owned() })
    }

    pub fn usage(self, input: u64, cached: u64, output: u64) -> Self {
        Self { usage: Some([input, cached, output]), ..self }
    }

    /// Ends at the limit on output.
    pub fn cut_off(self) -> Self {
        Self { cut_off: true, ..self }
    }

    /// Sends the content, and the rest once `gate` opens.
    pub fn hold(self, gate: &Gate) -> Self {
        Self { ending: Ending::Hold(gate.clone()), ..self }
    }

    /// Sends the content, and then nothing.
    pub fn stall(self) -> Self {
        self.hold(&Gate::default())
    }

    /// Sends the content, and drops the connection.
    pub fn disconnect(self) -> Self {
        Self { ending: Ending::Disconnect, ..self }
    }

    /// Sends the content, and then an error event of this type.
    pub fn then_error(self, kind: &str) -> Self {
        Self { ending: Ending::Error(kind.to_owned()), ..self }
    }

    fn block(mut self, block: Block) -> Self {
        self.blocks.push(block);
        self
    }
}

/// Holds a reply back until the test is ready.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    pub(crate) fn pass(&self) {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |open| !*open));
    }
}
