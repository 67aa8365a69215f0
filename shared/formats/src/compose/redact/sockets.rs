//! Redacts the name of a socket end by end, so that its ports stay and each service keeps one number.

use std::net::SocketAddr;

use super::{Kind, Redactor};

impl Redactor {
    /// What an argument of a system call becomes. `None` unless it names a socket or one of its ends.
    pub(super) fn alias_socket(&self, key: &str, text: &str) -> Option<String> {
        if key == "endpoint" {
            return Some(self.alias_end(text));
        }
        let ends = text
            .strip_prefix("socket ")
            .filter(|_| key.ends_with("file"))?;
        if ends
            .strip_prefix('#')
            .is_some_and(|number| number.parse::<u64>().is_ok())
        {
            return Some(text.to_owned());
        }
        let ends: Vec<_> = ends.split("->").map(|end| self.alias_end(end)).collect();
        Some(format!("socket {}", ends.join("->")))
    }

    /// Any end that is not a host and a port is a Unix socket's path or abstract name.
    fn alias_end(&self, end: &str) -> String {
        match end.parse::<SocketAddr>() {
            Ok(address) if self.removes(Kind::Hosts) => {
                let host = self.alias("host", &address.ip().to_string());
                format!("{host}:{}", address.port())
            }
            Err(_) if self.removes(Kind::Paths) => self.alias("path", end),
            _ => {
                let mut end = end.to_owned();
                self.alias_within(&mut end);
                end
            }
        }
    }
}
