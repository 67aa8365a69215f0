//! Builds the JSON object of one event in a buffer, a member at a time, and writes it out.

use std::fmt::Display;

use super::Json;
use crate::annex::JSON_TAG;
use crate::export::edges::Edge;
use crate::model::Owner;
use crate::{Error, Result};

impl Json<'_> {
    /// Writes text that stands between lists. The next object is then the first of its list.
    pub(super) fn raw(&mut self, text: &str) -> Result<()> {
        self.is_first = true;
        self.out.write_all(text.as_bytes()).map_err(Error::Write)
    }

    pub(super) fn open(&mut self) -> &mut Self {
        self.line.clear();
        if !self.is_first {
            self.line.push(b',');
        }
        self.is_first = false;
        self.line.extend(b"\n{");
        self
    }

    pub(super) fn start(&mut self, phase: &str, name: &str, owner: Owner) -> &mut Self {
        self.open()
            .member("ph", phase)
            .member("name", name)
            .ids_of(owner)
    }

    pub(super) fn start_row(
        &mut self,
        phase: &str,
        edge: &Edge<'_>,
        ts_ns: i64,
    ) -> Result<&mut Self> {
        let (name, category) = self.texts.label(edge.track, &edge.row)?;
        Ok(self
            .start(phase, &name, edge.track.owner)
            .member("cat", &*category)
            .time("ts", ts_ns))
    }

    pub(super) fn ids_of(&mut self, owner: Owner) -> &mut Self {
        let pid = self.ids.pid(owner);
        let tid = self.ids.tid(owner);
        self.member("pid", &pid).member("tid", &tid)
    }

    pub(super) fn tag(&mut self, tag: impl Display) -> &mut Self {
        self.member(JSON_TAG, &format_args!("{tag}"))
    }

    /// Writes a time as microseconds with three decimals, so that no float is involved.
    pub(super) fn time(&mut self, key: &str, ns: i64) -> &mut Self {
        let sign = if ns < 0 { "-" } else { "" };
        let fraction = ns.unsigned_abs() % 1000;
        self.key(key).line.extend(sign.as_bytes());
        self.value(&(ns.unsigned_abs() / 1000));
        if fraction != 0 {
            self.line.push(b'.');
            self.line
                .extend([100, 10, 1].map(|place| b'0' + (fraction / place % 10) as u8));
        }
        self
    }

    pub(super) fn key(&mut self, key: &str) -> &mut Self {
        if self.line.last() != Some(&b'{') {
            self.line.push(b',');
        }
        self.value(key).line.push(b':');
        self
    }

    pub(super) fn value(&mut self, value: &(impl serde::Serialize + ?Sized)) -> &mut Self {
        // Writing text or a number to memory cannot fail.
        _ = serde_json::to_writer(&mut self.line, value);
        self
    }

    pub(super) fn member(
        &mut self,
        key: &str,
        value: &(impl serde::Serialize + ?Sized),
    ) -> &mut Self {
        self.key(key).value(value)
    }

    pub(super) fn end_with_args(&mut self, edge: &Edge<'_>) -> Result<()> {
        let line = &mut self.line;
        let mut has_args = false;
        // The colour is kept among the arguments, but in this format it is a member of the event.
        let mut cname = None;
        self.texts
            .each_arg(edge.track, &edge.row, edge.args, &mut |key, value| {
                if let ("cname", crate::event::Value::Text(text)) = (key, &value) {
                    cname = Some(text.to_string());
                    return;
                }
                if has_args {
                    line.push(b',');
                } else {
                    line.extend(b",\"args\":{");
                    has_args = true;
                }
                _ = serde_json::to_writer(&mut *line, key);
                line.push(b':');
                _ = serde_json::to_writer(&mut *line, &value);
            })?;
        if has_args {
            line.push(b'}');
        }
        if let Some(cname) = cname {
            self.member("cname", &cname);
        }
        self.end()
    }

    pub(super) fn end(&mut self) -> Result<()> {
        self.line.push(b'}');
        self.out.write_all(&self.line).map_err(Error::Write)
    }
}
