//! What the user chose on each tab. It waits there for their return, and that of the open tab is part of the address.

use leptos::prelude::*;
use tracewell::analysis;
use tracewell_view::grid::{Shape, View};

use super::settings::Settings;
use super::{CHANGES_TAB, EVENTS_TAB, SQL_TAB};

#[derive(Clone, Copy, Default)]
pub struct Choices {
    pub settings: Settings,
    pub view: RwSignal<View>,
}

pub struct TabChoices(Vec<(&'static str, Choices)>);

impl TabChoices {
    pub fn new() -> Self {
        let tabs = analysis::ALL.iter().map(|analysis| analysis.name).chain([
            CHANGES_TAB,
            EVENTS_TAB,
            SQL_TAB,
        ]);
        Self(tabs.map(|tab| (tab, Choices::default())).collect())
    }

    /// `None` for a tab with no table.
    pub fn of(&self, tab: &str) -> Option<Choices> {
        self.0
            .iter()
            .find(|(name, _)| *name == tab)
            .map(|&(_, choices)| choices)
    }

    pub fn reset(&self) {
        for (_, choices) in self.0.iter() {
            choices.apply(&[]);
        }
    }
}

impl Choices {
    pub fn pairs(self) -> Vec<(&'static str, String)> {
        let View {
            filter,
            sort,
            shape,
            ..
        } = self.view.get();
        let mut pairs = vec![("rows", filter)];
        pairs.extend(sort.map(|(column, descends)| (if descends { "down" } else { "up" }, column)));
        pairs.extend(match shape {
            Shape::Flat => None,
            Shape::ProcessTree => Some(("tree", "processes".to_owned())),
            Shape::GroupedBy(column) => Some(("by", column)),
        });
        pairs.extend(
            self.settings
                .get()
                .into_iter()
                .map(|(name, value)| ("set", format!("{name}={value}"))),
        );
        pairs
    }

    pub fn apply(self, pairs: &[(String, String)]) {
        let mut settings = Vec::new();
        let mut view = View::default();
        for (key, value) in pairs.iter().cloned() {
            match key.as_str() {
                "rows" => view.filter = value,
                "up" | "down" => view.sort = Some((value, key == "down")),
                "tree" => view.shape = Shape::ProcessTree,
                "by" => view.shape = Shape::GroupedBy(value),
                "set" => settings.extend(
                    value
                        .split_once('=')
                        .map(|(name, value)| (name.to_owned(), value.to_owned())),
                ),
                _ => {}
            }
        }
        self.settings.set(settings);
        self.view.set(view);
    }
}
