//! What a plugin can ask of rpi.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::glue::Line;
use crate::{Action, Result};

/// Each request blocks until rpi has answered.
#[derive(Clone, Copy)]
pub struct Host(pub(crate) Line);

impl Host {
    /// Any action, with its arguments and result as JSON.
    pub fn action(&self, action: Action, arguments: Value) -> Result<Value> {
        let (code, output) = self.0.request(action, &arguments.to_string());
        let output: Value = serde_json::from_str(&output).unwrap_or_default();
        if code == 0 { Ok(output) } else { Err(output["error"].as_str().unwrap_or("there is no session").into()) }
    }

    /// The value of `--name`, if it was given. It is empty if it was given without one.
    pub fn flag(&self, name: &str) -> Option<String> {
        let value = self.action(Action::GetCliFlag, json!({ "name": name })).ok()?["value"].take();
        (!value.is_null()).then(|| value.as_str().unwrap_or_default().to_owned())
    }

    /// Saves `data` in the session, where the model does not see it.
    pub fn append(&self, custom_type: &str, data: impl Serialize) -> Result<()> {
        let data = serde_json::to_value(data)?;
        self.action(Action::AppendEntry, json!({ "customType": custom_type, "data": data })).map(drop)
    }

    /// What [`Self::append`] has saved on the current branch, oldest first.
    pub fn entries<T: DeserializeOwned>(&self, custom_type: &str) -> Result<Vec<T>> {
        let found = self.action(Action::GetSessionBranch, json!({ "customTypes": [custom_type] }))?;
        let entries = found["entries"].as_array().filter(|_| found["filtered"] == true);
        let entries = entries.ok_or("this rpi cannot select entries by type")?;
        entries.iter().map(|entry| Ok(T::deserialize(&entry["data"])?)).collect()
    }

    /// Shows `text` in the footer, in place of what `key` showed. Empty text clears it.
    pub fn set_status(&self, key: &str, text: &str) -> Result<()> {
        self.action(Action::SetStatus, json!({ "key": key, "value": text })).map(drop)
    }
}
