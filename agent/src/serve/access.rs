//! Who may read from the server.
//!
//! Any local user can connect to a loopback port, and on Unix can read every command line. So the same files are
//! served under two random roots: that of the printed URL, which the agent puts on no command line that others can
//! read, and that of the browser's URL, which is assumed to be public.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::peer;

const ROOT_UID: u32 = 0;

/// The clients that a root is served to.
pub enum Audience {
    /// Whoever knows the root.
    Anyone,
    /// Whoever knows the root, unless they are known to be a user other than these.
    NoStrangers(Vec<u32>),
    /// A client that is known to be this user. Even root is refused, as some SSH servers forward ports as root.
    Only(u32),
}

impl Audience {
    /// The person who started the agent, under each account that they may connect from: the agent's own, the one
    /// before `sudo`, the one that they logged in with before `su`, and root, as which port forwarders often run.
    pub fn invoking_person() -> Self {
        let before_sudo = std::env::var("SUDO_UID").ok();
        let at_login = std::fs::read_to_string("/proc/self/loginuid").ok();
        let earlier = [before_sudo, at_login]
            .into_iter()
            .filter_map(|uid| uid?.trim().parse().ok());
        Self::NoStrangers(earlier.chain(peer::own_uid()).chain([ROOT_UID]).collect())
    }

    pub fn admits(&self, client_uid: Option<u32>) -> bool {
        match self {
            Self::Anyone => true,
            Self::NoStrangers(uids) => client_uid.is_none_or(|uid| uids.contains(&uid)),
            Self::Only(uid) => client_uid == Some(*uid),
        }
    }

    /// What to tell a client that is not admitted.
    pub fn refusal(&self) -> &'static str {
        match self {
            Self::Only(_) => {
                "This URL is only for the browser that `agent open` started. Use the one that it printed.\n"
            }
            _ => {
                "This server answers only the user who started it, unless they run `agent open --any-user`.\n"
            }
        }
    }
}

/// The first segments of the paths that are served.
#[derive(Default)]
pub struct Roots(HashMap<String, Audience>);

impl Roots {
    /// Makes a root that cannot be guessed, and returns it.
    pub fn add(&mut self, audience: Audience) -> Result<String> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).context("could not make a random URL")?;
        let root = format!("{:032x}", u128::from_ne_bytes(random));
        self.0.insert(root.clone(), audience);
        Ok(root)
    }

    /// Splits the path of a URL into the audience of its root and the name after the root.
    pub fn resolve<'a>(&self, path: &'a str) -> Option<(&Audience, &'a str)> {
        let (root, name) = path.strip_prefix('/')?.split_once('/')?;
        Some((self.0.get(root)?, name))
    }
}
