//! The settings of an analysis.
//!
//! A command line and a page's address give settings as pairs of a name and a text. An analysis declares each of its
//! settings once, as a [`Switch`], [`Choice`], [`Text`] or [`List`], and reads the typed value through that declaration.

use std::marker::PhantomData;

use crate::{Error, Result};

/// A `--name` flag of the command, and a control on the tab.
pub struct Setting {
    pub name: &'static str,
    pub help: &'static str,
    pub kind: SettingKind,
}

#[non_exhaustive]
pub enum SettingKind {
    Switch,
    /// The first is the default.
    Choice(&'static [&'static str]),
    Text {
        placeholder: &'static str,
    },
    /// Text that may be given several times.
    List {
        placeholder: &'static str,
    },
}

/// Names and values, as in [`Query::settings`](super::Query::settings).
pub(crate) type Given = [(String, String)];

impl Setting {
    fn values<'a>(&self, given: &'a Given) -> Vec<&'a str> {
        let own = given.iter().filter(|(name, _)| name == self.name);
        own.map(|(_, value)| value.as_str()).collect()
    }

    /// If a setting is given twice, the last counts. An empty text, as from an empty control, stands for the default.
    fn last_value<'a>(&self, given: &'a Given) -> Option<&'a str> {
        self.values(given).pop().filter(|value| !value.is_empty())
    }
}

pub(crate) struct Switch {
    pub setting: Setting,
}

impl Switch {
    pub const fn new(name: &'static str, help: &'static str) -> Self {
        let kind = SettingKind::Switch;
        Self {
            setting: Setting { name, help, kind },
        }
    }

    pub fn is_on(&self, given: &Given) -> bool {
        !self.setting.values(given).is_empty()
    }
}

pub(crate) struct Text {
    pub setting: Setting,
}

impl Text {
    pub const fn new(name: &'static str, placeholder: &'static str, help: &'static str) -> Self {
        let kind = SettingKind::Text { placeholder };
        Self {
            setting: Setting { name, help, kind },
        }
    }

    pub fn value<'a>(&self, given: &'a Given) -> Option<&'a str> {
        self.setting.last_value(given)
    }
}

pub(crate) struct List {
    pub setting: Setting,
}

impl List {
    pub const fn new(name: &'static str, placeholder: &'static str, help: &'static str) -> Self {
        let kind = SettingKind::List { placeholder };
        Self {
            setting: Setting { name, help, kind },
        }
    }

    pub fn values<'a>(&self, given: &'a Given) -> Vec<&'a str> {
        let mut values = self.setting.values(given);
        values.retain(|value| !value.is_empty());
        values
    }
}

/// An enum whose variants have names on the command line. [`choices!`] implements it.
pub(crate) trait Named: Copy + 'static {
    const VARIANTS: &'static [Self];
    const NAMES: &'static [&'static str];
}

/// Declares the enum of a [`Choice`], with the name of each variant. The first variant is the default.
macro_rules! choices {
    ($(#[$doc:meta])* $visibility:vis enum $enum:ident { $($variant:ident = $name:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        $visibility enum $enum {
            $($variant,)+
        }

        impl $crate::analysis::settings::Named for $enum {
            const VARIANTS: &'static [Self] = &[$(Self::$variant),+];
            const NAMES: &'static [&'static str] = &[$($name),+];
        }
    };
}
pub(crate) use choices;

pub(crate) struct Choice<T> {
    pub setting: Setting,
    variants: PhantomData<T>,
}

impl<T: Named> Choice<T> {
    pub const fn new(name: &'static str, help: &'static str) -> Self {
        let kind = SettingKind::Choice(T::NAMES);
        Self {
            setting: Setting { name, help, kind },
            variants: PhantomData,
        }
    }

    pub fn value(&self, given: &Given) -> Result<T> {
        let Some(text) = self.setting.last_value(given) else {
            return Ok(T::VARIANTS[0]);
        };
        match T::NAMES.iter().position(|&name| name == text) {
            Some(index) => Ok(T::VARIANTS[index]),
            None => Err(Error::Usage(format!(
                "--{} takes one of {}, and not {text:?}",
                self.setting.name,
                T::NAMES.join(", ")
            ))),
        }
    }
}
