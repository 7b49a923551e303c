//! Makes a tool of an async function.

use std::marker::PhantomData;

use rpi_protocol::{ToolOutput, ToolSpec};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{BoxFuture, Call, Tool, ToolError, ToolResult, parse_arguments};

/// A tool that calls `function`. The schema comes from the type of its argument, whose doc comments the model reads.
pub fn tool<A, F, R, O>(name: &str, description: &str, function: F) -> impl Tool + use<A, F, R, O>
where
    A: DeserializeOwned + JsonSchema,
    F: Fn(A) -> R + Send + Sync,
    R: Future<Output = Result<O, ToolError>> + Send,
    O: Into<ToolOutput>,
{
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    schema.remove("title");
    let spec = ToolSpec { name: name.to_owned(), description: description.to_owned(), parameters: schema.to_value() };
    Function { spec, function, argument: PhantomData }
}

struct Function<A, F> {
    spec: ToolSpec,
    function: F,
    argument: PhantomData<fn(A)>,
}

impl<A, F, R, O> Tool for Function<A, F>
where
    A: DeserializeOwned,
    F: Fn(A) -> R + Send + Sync,
    R: Future<Output = Result<O, ToolError>> + Send,
    O: Into<ToolOutput>,
{
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn call<'a>(&'a self, arguments: &'a Value, _: &'a Call) -> BoxFuture<'a, ToolResult> {
        Box::pin(async move {
            let running = (self.function)(parse_arguments(arguments)?);
            running.await.map(Into::into)
        })
    }
}
