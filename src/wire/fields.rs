//! Named values from a JSON body, a form or a query string, read as people really send them.
//!
//! No error repeats a value, or a name long enough to be a token.

use std::{borrow::Cow, fmt, ops::RangeInclusive, str::FromStr};

use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{Code, Problem};
use crate::domain::{Invalid, MAX_FENCE};

type Result<T> = std::result::Result<T, Problem>;

const SHORTEST_TOKEN: usize = 16;

/// A value as it was sent.
#[derive(Clone, Copy)]
enum Raw<'a> {
    Json(&'a str),
    Form(&'a str),
}

/// A JSON string, which is copied only if it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Default)]
pub struct Fields<'a>(Vec<(Cow<'a, str>, Raw<'a>)>);

fn bad(detail: impl Into<String>) -> Problem {
    Problem::new(Code::INVALID_REQUEST, detail)
}

impl<'a> Fields<'a> {
    /// `curl -d` labels JSON as a form, so the text decides unless the label says JSON.
    pub fn from_body(body: &'a [u8], labelled_json: bool) -> Result<Self> {
        let text = str::from_utf8(body).map_err(|_| bad("The body must be UTF-8 text."))?;
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() || text == "null" {
            Ok(Self::default())
        } else if text.starts_with('{') {
            serde_json::from_str(text)
                .map_err(|error| bad(format!("The body is not valid JSON: {error}.")))
        } else if labelled_json || !text.starts_with(|c: char| c.is_alphanumeric() || c == '&') {
            Err(bad(
                "The body must be a JSON object such as {\"ttl_ms\": 5000}, or a URL-encoded form \
                 such as ttl_ms=5000 that is not labelled as JSON.",
            ))
        } else {
            Ok(Self::from_form(text))
        }
    }

    pub fn from_form(text: &'a str) -> Self {
        let pairs = text.split('&').filter(|pair| !pair.is_empty());
        let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let field =
            |(name, value)| (percent_decode_str(name).decode_utf8_lossy(), Raw::Form(value));
        Self(pairs.map(field).collect())
    }

    /// Refuses an unknown or repeated field.
    pub fn expect(&self, known: &[&str]) -> Result<()> {
        for (at, (name, raw)) in self.0.iter().enumerate() {
            if !known.contains(&&**name) {
                return Err(unknown(name, known));
            } else if matches!((&**name, raw), ("names", Raw::Form(_))) {
                // A form has no other way to give a list.
            } else if self.0[..at].iter().any(|(earlier, _)| earlier == name) {
                return Err(Problem::invalid(name, "is repeated: send it once"));
            }
        }
        Ok(())
    }

    /// The field as text, which may be empty. JSON's `null` counts as absent.
    pub fn maybe_empty(&self, name: &str) -> Result<Option<Cow<'a, str>>> {
        let not_text = || Problem::invalid(name, "must be valid UTF-8 text");
        Ok(Some(match self.raw(name) {
            None | Some(Raw::Json("null")) => return Ok(None),
            Some(Raw::Json(json)) if json.starts_with('"') => {
                serde_json::from_str::<Text>(json).map_err(|_| not_text())?.0
            }
            Some(Raw::Json(json)) => json.into(),
            Some(Raw::Form(form)) if name == "once" && form.contains('+') => {
                let rule =
                    "has a `+`, which in a form may mean a space: write %2B or %20, or send JSON";
                return Err(Problem::invalid(name, rule));
            }
            Some(Raw::Form(form)) => {
                // A token has no spaces, so its `+` can only be a `+`.
                let form = form.replace('+', if name == "token" { "+" } else { " " });
                percent_decode_str(&form).decode_utf8().map_err(|_| not_text())?.into_owned().into()
            }
        }))
    }

    pub fn text<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<Option<T>> {
        if let Some(Raw::Json(json)) = self.raw(name)
            && !(json == "null"
                || json.starts_with('"')
                || json.bytes().all(|b| b.is_ascii_digit()))
        {
            return Err(Problem::invalid(name, "must be a string"));
        }
        self.parsed(name, |text| text.parse().map_err(|rule| Problem::invalid(name, rule)))
    }

    pub fn required<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<T> {
        self.text(name)?.ok_or_else(|| Problem::invalid(name, "is required"))
    }

    /// A JSON object. JSON's `null` counts as absent.
    pub fn object(&self, name: &str) -> Result<Option<Self>> {
        let not_an_object = || Problem::invalid(name, "must be a JSON object");
        match self.raw(name) {
            None => Ok(None),
            Some(Raw::Json(json)) => serde_json::from_str(json).map_err(|_| not_an_object()),
            Some(Raw::Form(_)) => Err(not_an_object()),
        }
    }

    /// A JSON array of 1 to `most` objects. An error names the one that caused it.
    pub fn objects<T>(
        &self,
        name: &str,
        most: usize,
        read: impl Fn(&Fields) -> Result<T>,
    ) -> Result<Vec<T>> {
        let items: Vec<Fields> = match self.raw(name) {
            Some(Raw::Json(json)) => serde_json::from_str(json).unwrap_or_default(),
            _ => Vec::new(),
        };
        if !(1..=most).contains(&items.len()) {
            let rule = format!("must be a JSON array of 1 to {most} objects");
            return Err(Problem::invalid(name, rule));
        }
        let read = |(at, item)| {
            read(item).map_err(|why| bad(format!("In `{name}[{at}]`: {}", why.detail)))
        };
        items.iter().enumerate().map(read).collect()
    }

    /// A JSON array, or a form's repeated field.
    pub fn list<T: FromStr<Err = Invalid>>(&self, name: &'a str) -> Result<Vec<T>> {
        let items = match self.raw(name) {
            Some(Raw::Json(json)) => {
                let not_a_list = |_| Problem::invalid(name, "must be an array of strings");
                let items: Vec<&RawValue> = serde_json::from_str(json).map_err(not_a_list)?;
                items.into_iter().map(|item| Raw::Json(item.get())).collect::<Vec<_>>()
            }
            _ => self.0.iter().filter(|field| field.0 == name).map(|field| field.1).collect(),
        };
        let null = || Problem::invalid(name, "must not hold a null");
        items
            .into_iter()
            .map(|raw| Self(vec![(name.into(), raw)]).text(name)?.ok_or_else(null))
            .collect()
    }

    pub fn whole(&self, name: &str, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        self.parsed(name, |text| {
            // Every range ends below 2^53, where a float holds whole numbers exactly.
            let number = text.trim().parse::<f64>().ok().filter(|n| n.fract() == 0.0 && *n >= 0.0);
            number.map(|number| number as u64).filter(|number| range.contains(number)).ok_or_else(
                || {
                    let (least, most) = (range.start(), range.end());
                    Problem::invalid(name, format!("must be a whole number from {least} to {most}"))
                },
            )
        })
    }

    /// A lease's length, or its minimum hold.
    pub fn length(&self, name: &str, least: u64, max_ttl_ms: u64) -> Result<Option<u64>> {
        if self.raw(name).is_some()
            && self.whole(name, 0..=MAX_FENCE).is_ok_and(|ms| ms > Some(max_ttl_ms))
        {
            let limit = "which is the server's --max-ttl, or the key's `max_ttl`";
            let rule = format!("must be a whole number from {least} to {max_ttl_ms}, {limit}");
            return Err(Problem::invalid(name, rule));
        }
        self.whole(name, least..=max_ttl_ms)
    }

    /// An instant with its offset from UTC.
    pub fn instant(&self, name: &str) -> Result<Option<Timestamp>> {
        self.parsed(name, |text| {
            let rule = "must be an instant with its zone, such as 2026-12-25T03:00:00Z. In a URL or a \
                        form, write the `+` of an offset as %2B";
            text.trim().parse().map_err(|_| Problem::invalid(name, rule))
        })
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.parsed(name, |text| {
            let flag = text.trim().to_ascii_lowercase().parse();
            flag.map_err(|_| Problem::invalid(name, "must be `true` or `false`"))
        })
    }

    fn parsed<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        match self.maybe_empty(name)? {
            Some(text) if text.is_empty() => Err(Problem::invalid(
                name,
                "is empty, perhaps from an unset variable: give it a value or leave it out",
            )),
            text => text.map(|text| parse(&text)).transpose(),
        }
    }

    fn raw(&self, name: &str) -> Option<Raw<'a>> {
        self.0.iter().find(|field| field.0 == name).map(|field| field.1)
    }
}

fn unknown(name: &str, known: &[&str]) -> Problem {
    let shown = match name.len() < SHORTEST_TOKEN {
        true => format!("`{}` is not a field here.", name.escape_debug()),
        false => "The request has an unknown field, whose name is too long to repeat.".into(),
    };
    let likeness = |field: &str| strsim::jaro_winkler(&name.to_lowercase(), field);
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    bad(match nearest {
        None => format!("{shown} This route takes none."),
        Some(field) if likeness(field) > 0.8 => format!("{shown} Did you mean `{field}`?"),
        Some(_) => format!("{shown} The fields are `{}`.", known.join("`, `")),
    })
}

/// A map would hide a repeated field.
impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> std::result::Result<Self, A::Error> {
        while let Some((Text(name), value)) = map.next_entry::<Text, &RawValue>()? {
            self.0.push((name, Raw::Json(value.get())));
        }
        Ok(self)
    }
}
