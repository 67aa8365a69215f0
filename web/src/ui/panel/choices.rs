//! What the user chose on each tab: settings, sorting, grouping and a filter. The choices are kept while another tab is
//! open, and those of the open tab are part of the page's address.

use leptos::prelude::*;
use tracewell::analysis;
use tracewell_view::grid::{Shape, View};

use super::settings::Settings;
use super::{CHANGES_TAB, EVENTS_TAB, SQL_TAB};

#[derive(Clone, Copy, Default)]
pub struct Choices {
    pub(super) settings: Settings,
    pub(super) view: RwSignal<View>,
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
        for (_, choices) in &self.0 {
            choices.apply(&[]);
        }
    }
}

impl Choices {
    /// The choices as keys and values of a link.
    pub fn pairs(self) -> Vec<(&'static str, String)> {
        let View {
            filter,
            sort,
            shape,
            ..
        } = self.view.get();
        let mut pairs = vec![("rows", filter)];
        if let Some((column, descends)) = sort {
            pairs.push((if descends { "down" } else { "up" }, column));
        }
        match shape {
            Shape::Flat => {}
            Shape::ProcessTree => pairs.push(("tree", "processes".to_owned())),
            Shape::GroupedBy(column) => pairs.push(("by", column)),
        }
        for (name, value) in self.settings.get() {
            pairs.push(("set", format!("{name}={value}")));
        }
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
                "set" => {
                    if let Some((name, value)) = value.split_once('=') {
                        settings.push((name.to_owned(), value.to_owned()));
                    }
                }
                _ => {}
            }
        }
        self.settings.set(settings);
        self.view.set(view);
    }
}
