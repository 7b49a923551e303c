//! The table of built-in tools. What the model is told here goes into every request, so each word counts.

mod command;
mod docs;
mod edit;
mod find;
mod grep;
mod ls;
mod read;
mod write;

use std::sync::Arc;

use rpi_agent::{BoxFuture, Call, MASK, Tool, ToolError, ToolResult, parse_arguments};
use rpi_protocol::ToolSpec;
use serde_json::{Map, Value};

use self::Kind::{Boolean, Edits, Integer, Number, Text};
#[cfg(fuzzing)]
pub use self::edit::fuzz;
pub use self::ls::folder_entries;
pub use self::read::{Attachment, attach};
use crate::Workspace;

/// Makes a row's `run` from an async function of the workspace, typed arguments and the call.
macro_rules! run {
    ($function:path) => {
        |workspace, arguments, call| {
            Box::pin(async move { $function(workspace, parse_arguments(arguments)?, call).await })
        }
    };
}

const UNSANDBOXED: Parameter =
    ("unsandboxed", Text, "Only after the sandbox blocked this: why the user should allow it");
const COMMAND_OPTIONS: &[Parameter] = &[
    ("timeout", Number, "Seconds"),
    ("background", Boolean, "For servers and long tasks: returns a log file at once, and you are told when it ends"),
    UNSANDBOXED,
    ("folder", Text, "With unsandboxed: the folder it must write in"),
];

static BUILTINS: [Builtin; 9] = [
    Builtin {
        name: "read",
        description: "Read a text file (up to 2000 lines or 50 KB a call) or view an image.",
        required: &[("path", Text, "")],
        optional: &[("offset", Integer, "First line, from 1"), ("limit", Integer, "Number of lines")],
        read_only: true,
        available: |_| true,
        run: run!(read::read),
    },
    Builtin {
        name: "write",
        description: "Create a file and its folders, or replace its whole content.",
        required: &[("path", Text, ""), ("content", Text, "")],
        optional: &[UNSANDBOXED],
        read_only: false,
        available: |_| true,
        run: run!(write::write),
    },
    Builtin {
        name: "edit",
        description: "Replace text in a file. Each oldText must match exactly one place in the file as it is before \
                      the call, and none may overlap. All edits apply, or none.",
        required: &[("path", Text, ""), ("edits", Edits, "")],
        optional: &[UNSANDBOXED],
        read_only: false,
        available: |_| true,
        run: run!(edit::edit),
    },
    Builtin {
        name: "bash",
        description: "Run a command in a fresh shell in the working folder, with no stdin. Returns the last 2000 lines \
                      or 50 KB of stdout and stderr.",
        required: &[("command", Text, "")],
        optional: COMMAND_OPTIONS,
        read_only: false,
        available: |_| true,
        run: run!(command::bash),
    },
    Builtin {
        name: "grep",
        description: "Search the lines of files that are not ignored. Returns path:line: text.",
        required: &[("pattern", Text, "Regular expression")],
        optional: &[
            ("path", Text, "Folder or file"),
            ("glob", Text, "Such as *.rs"),
            ("ignoreCase", Boolean, ""),
            ("literal", Boolean, "The pattern is plain text"),
            ("context", Integer, "Lines around each match"),
            ("limit", Integer, "Default 100"),
        ],
        read_only: true,
        available: |_| true,
        run: run!(grep::grep),
    },
    Builtin {
        name: "find",
        description: "Find files and folders that are not ignored, by name or path.",
        required: &[("pattern", Text, "Glob, such as *.rs or src/**/test_*")],
        optional: &[("path", Text, "Folder to search"), ("limit", Integer, "Default 1000")],
        read_only: true,
        available: |_| true,
        run: run!(find::find),
    },
    Builtin {
        name: "ls",
        description: "List a folder. Subfolders end in /.",
        required: &[],
        optional: &[("path", Text, ""), ("limit", Integer, "Default 500")],
        read_only: true,
        available: |_| true,
        run: run!(ls::ls),
    },
    Builtin {
        name: "docs",
        description: "Look things up in the manual of rpi, the agent that you run in. No arguments lists the topics.",
        required: &[],
        optional: &[("topic", Text, ""), ("query", Text, "Words to search for")],
        read_only: true,
        available: |workspace| !workspace.config.manual.is_empty(),
        run: run!(docs::docs),
    },
    Builtin {
        name: "powershell",
        description: "Run a PowerShell command in the working folder, with no profile and no stdin. Returns the last \
                      2000 lines or 50 KB of output.",
        required: &[("command", Text, "")],
        optional: COMMAND_OPTIONS,
        read_only: false,
        available: |workspace| crate::shell::find_powershell(&workspace.config).is_some(),
        run: run!(command::powershell),
    },
];

struct Builtin {
    name: &'static str,
    description: &'static str,
    required: &'static [Parameter],
    optional: &'static [Parameter],
    read_only: bool,
    available: fn(&Workspace) -> bool,
    run: for<'a> fn(&'a Workspace, &'a Value, &'a Call) -> BoxFuture<'a, ToolResult>,
}

/// A name, a kind, and a description where the name does not say it all.
type Parameter = (&'static str, Kind, &'static str);

enum Kind {
    Text,
    Integer,
    Number,
    Boolean,
    Edits,
}

/// Every start builds these, so nothing goes through `json!`, which would copy it.
fn object_schema(required: &[Parameter], optional: &[Parameter]) -> Value {
    let property = |(name, kind, description): &Parameter| {
        let mut schema = match kind {
            Text => of_type("string"),
            Integer => of_type("integer"),
            Number => of_type("number"),
            Boolean => of_type("boolean"),
            Edits => of_type("array"),
        };
        if let Edits = kind {
            schema.insert("items".into(), object_schema(&[("oldText", Text, ""), ("newText", Text, "")], &[]));
        }
        if !description.is_empty() {
            schema.insert("description".into(), (*description).into());
        }
        (*name, schema)
    };
    let mut schema = of_type("object");
    schema.insert("properties".into(), required.iter().chain(optional).map(property).collect());
    schema.insert("required".into(), required.iter().map(|(name, ..)| *name).collect());
    schema.into()
}

fn of_type(name: &str) -> Map<String, Value> {
    let mut schema = Map::new();
    schema.insert("type".into(), name.into());
    schema
}

pub fn available(workspace: &Arc<Workspace>) -> Vec<Arc<dyn Tool>> {
    let bind = |builtin: &'static Builtin| -> Arc<dyn Tool> {
        let spec = ToolSpec {
            name: builtin.name.to_owned(),
            description: builtin.description.to_owned(),
            parameters: object_schema(builtin.required, builtin.optional),
        };
        Arc::new(Bound { builtin, spec, workspace: workspace.clone() })
    };
    BUILTINS.iter().filter(|builtin| (builtin.available)(workspace)).map(bind).collect()
}

/// A row of the table, bound to a workspace.
struct Bound {
    builtin: &'static Builtin,
    spec: ToolSpec,
    workspace: Arc<Workspace>,
}

impl Tool for Bound {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn read_only(&self) -> bool {
        self.builtin.read_only
    }

    fn call<'a>(&'a self, arguments: &'a Value, call: &'a Call) -> BoxFuture<'a, ToolResult> {
        (self.builtin.run)(&self.workspace, arguments, call)
    }
}

/// Text that holds a mask was copied from masked output, and would put the mask in the place of a real key.
fn refuse_mask(text: &str) -> Result<(), ToolError> {
    if text.contains(MASK) {
        return Err(format!(
            "Refused: this contains {MASK}, which only stands in for a key that you may not see. Leave that text \
             as it is, for example by editing around it."
        )
        .into());
    }
    Ok(())
}

/// What a tool that was interrupted halfway reports.
const INTERRUPTED: &str = "Interrupted.";
