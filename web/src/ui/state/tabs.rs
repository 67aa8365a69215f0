//! Which tab of the panel is chosen, and whether the panel's tables are hidden.

use leptos::prelude::*;

#[derive(Clone, Copy, Default)]
pub struct Tabs {
    chosen: RwSignal<String>,
    hides_tables: RwSignal<bool>,
}

impl Tabs {
    /// The name of the tab that was chosen last. The open trace may not have that tab.
    pub fn chosen(self) -> String {
        self.chosen.get()
    }

    pub fn choose(self, name: &str) {
        self.chosen.set(name.to_owned());
    }

    pub fn hides_tables(self) -> bool {
        self.hides_tables.get()
    }

    pub fn show_tables(self) {
        self.hides_tables.set(false);
    }

    pub fn toggle_tables(self) {
        self.hides_tables.update(|hides| *hides = !*hides);
    }
}
