//! JSON that is built only to be sent. It borrows its text, as a resumed session encodes all its history at once.

use std::borrow::Cow;

use json_escape_simd::escape_into;
use serde_json::Value;

pub(crate) enum Json<'a> {
    Text(Cow<'a, str>),
    List(Vec<Json<'a>>),
    Object(Vec<(&'a str, Json<'a>)>),
    Scalar(&'a Value),
    Owned(Box<Value>),
}

/// An object of fields whose values convert into [`Json`].
macro_rules! object {
    ($($name:literal: $value:expr),* $(,)?) => {
        $crate::json::Json::Object(vec![$(($name, $crate::json::Json::from($value))),*])
    };
}
pub(crate) use object;

impl<'a> Json<'a> {
    /// Gives an object this field. One that it has already keeps its place.
    pub fn set(&mut self, name: &'a str, value: impl Into<Self>) {
        let Self::Object(fields) = self else { unreachable!("only an object has fields") };
        put(fields, name, value.into());
    }

    /// What `serde_json` would write, with text escaped by vector instructions.
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Text(text) => escape_into(text, out),
            Self::List(items) => {
                out.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    item.write(out);
                }
                out.push(b']');
            }
            Self::Object(fields) => {
                out.push(b'{');
                for (index, (name, field)) in fields.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    escape_into(name, out);
                    out.push(b':');
                    field.write(out);
                }
                out.push(b'}');
            }
            Self::Scalar(scalar) => serde_json::to_writer(out, scalar).expect("a JSON value serialises"),
            Self::Owned(value) => Json::from(&**value).write(out),
        }
    }
}

fn put<'a>(fields: &mut Vec<(&'a str, Json<'a>)>, name: &'a str, value: Json<'a>) {
    match fields.iter_mut().find(|(other, _)| *other == name) {
        Some((_, old)) => *old = value,
        None => fields.push((name, value)),
    }
}

impl<'a> From<&'a Value> for Json<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::String(text) => text.into(),
            Value::Array(items) => items.iter().map(Self::from).collect(),
            Value::Object(fields) => Self::Object(fields.iter().map(|(name, field)| (&**name, field.into())).collect()),
            Value::Null | Value::Bool(_) | Value::Number(_) => Self::Scalar(value),
        }
    }
}

impl From<Value> for Json<'_> {
    fn from(value: Value) -> Self {
        Self::Owned(Box::new(value))
    }
}

impl From<bool> for Json<'_> {
    fn from(flag: bool) -> Self {
        Value::from(flag).into()
    }
}

impl From<u64> for Json<'_> {
    fn from(number: u64) -> Self {
        Value::from(number).into()
    }
}

impl<'a> From<&'a str> for Json<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<&'a String> for Json<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Json<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<Vec<Self>> for Json<'_> {
    fn from(items: Vec<Self>) -> Self {
        Self::List(items)
    }
}

impl FromIterator<Self> for Json<'_> {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        Self::List(items.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_is_written_as_serde_writes_it() {
        let (mut random, letters) =
            (fastrand::Rng::with_seed(1), ['a', '"', '\\', '\n', '\0', '\x1f', '\x7f', 'é', '😀']);
        for length in 0..200 {
            let text: String = (0..length).filter_map(|_| random.choice(letters)).collect();
            let (value, mut written) = (json!({ &text: [&text, [], {}, null, 1.5, true], "b": "" }), Vec::new());
            Json::from(&value).write(&mut written);
            assert_eq!(String::from_utf8(written).unwrap(), value.to_string());
        }
    }
}
