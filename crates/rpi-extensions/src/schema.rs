//! Checks JSON against a schema that comes from outside.

use serde_json::Value;

/// How many faults one verdict lists.
const MAX_FAULTS: usize = 8;

pub struct Schema(jsonschema::Validator);

impl Schema {
    /// References to other documents are never fetched.
    pub fn new(schema: &Value) -> Result<Self, String> {
        jsonschema::validator_for(schema).map(Self).map_err(|error| error.to_string())
    }

    /// The error has a line for each fault, with its place.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let describe =
            |error: jsonschema::ValidationError<'_>| format!("{}: {}", error.instance_path(), error.masked());
        let faults: Vec<_> = self.0.iter_errors(value).take(MAX_FAULTS).map(describe).collect();
        if faults.is_empty() { Ok(()) } else { Err(faults.join("\n").trim_start_matches(": ").to_owned()) }
    }
}
