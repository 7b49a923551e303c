//! Arguments as models really send them: numbers and booleans may come quoted, and counts as `5.0`.

use serde::de::{Error, Unexpected};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// For `deserialize_with`: a number that is not negative.
pub fn number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    lenient(deserializer, "a number that is not negative", |value| value.as_f64().filter(|number| *number >= 0.0))
}

/// For `deserialize_with`: a count. Zero is how some models leave one out, so it counts as absent.
pub fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    Ok(number(deserializer)?.map(|number| number as usize).filter(|count| *count > 0))
}

/// For `deserialize_with`: a boolean that is false unless given.
pub fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Ok(lenient(deserializer, "true or false", Value::as_bool)?.unwrap_or(false))
}

/// For `deserialize_with`: text that counts as absent when it is blank.
pub fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.filter(|text| !text.trim().is_empty()))
}

fn lenient<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expected: &str,
    read: impl Fn(&Value) -> Option<T>,
) -> Result<Option<T>, D::Error> {
    let given = Value::deserialize(deserializer)?;
    let unquoted = given.as_str().and_then(|text| serde_json::from_str(text).ok());
    match unquoted.as_ref().unwrap_or(&given) {
        Value::Null => Ok(None),
        value => read(value)
            .map(Some)
            .ok_or_else(|| D::Error::invalid_value(Unexpected::Other(&given.to_string()), &expected)),
    }
}
