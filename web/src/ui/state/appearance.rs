//! The user's preferences: colours, and what the mouse does.

use leptos::prelude::*;
use tracewell_view::timeline::{Colouring, Ink, Theme};

use crate::ui::dom::{self, listen};
use crate::ui::labels::Labels;

#[derive(Clone, Copy)]
pub struct Appearance {
    theme: RwSignal<Theme>,
    colouring: RwSignal<Colouring>,
    labels: &'static Labels,
}

impl Appearance {
    pub(super) fn new() -> Self {
        Self {
            theme: theme(),
            colouring: RwSignal::default(),
            labels: Box::leak(Box::new(Labels::measure())),
        }
    }

    pub fn theme(self) -> Theme {
        self.theme.get()
    }

    /// The theme's name in the style sheet and in storage.
    pub fn theme_name(self) -> &'static str {
        if self.theme() == Theme::Dark {
            "dark"
        } else {
            "light"
        }
    }

    pub fn switch_theme(self) {
        let was_light = self.theme.get_untracked() == Theme::Light;
        self.theme
            .set(if was_light { Theme::Dark } else { Theme::Light });
        dom::store("theme", untrack(|| self.theme_name()));
    }

    pub fn colouring(self) -> Colouring {
        self.colouring.get()
    }

    pub fn set_colouring(self, colouring: Colouring) {
        self.colouring.set(colouring);
    }

    pub fn labels(self) -> &'static Labels {
        self.labels
    }

    /// A small square in the colour of `ink`.
    pub fn swatch(self, ink: Ink) -> impl IntoView {
        view! { <span class="swatch" style:background=move || self.theme().css(ink) /> }
    }
}

/// The user's last choice, or else whatever the system prefers at the moment.
fn theme() -> RwSignal<Theme> {
    let system = window()
        .match_media("(prefers-color-scheme: dark)")
        .ok()
        .flatten();
    let prefers_dark = system.clone();
    let current = move || {
        let is_dark = match dom::stored("theme") {
            Some(name) => name == "dark",
            None => prefers_dark.as_ref().is_some_and(|query| query.matches()),
        };
        if is_dark { Theme::Dark } else { Theme::Light }
    };
    let theme = RwSignal::new(current());
    if let Some(system) = system {
        listen(&system, "change", move |_: &web_sys::Event| {
            theme.set(current());
        });
    }
    theme
}

#[derive(Clone, Copy)]
pub struct Mouse {
    drag_selects: RwSignal<bool>,
    anchor: StoredValue<f64>,
}

impl Mouse {
    pub(super) fn new() -> Self {
        let drag_selects = dom::stored("drag").is_some_and(|drag| drag == "select");
        Self {
            drag_selects: RwSignal::new(drag_selects),
            anchor: StoredValue::new(0.5),
        }
    }

    /// True if dragging selects a range, and false if it pans.
    pub fn drag_selects(self) -> bool {
        self.drag_selects.get()
    }

    pub fn set_drag_selects(self, selects: bool) {
        dom::store("drag", if selects { "select" } else { "pan" });
        self.drag_selects.set(selects);
    }

    /// Where the pointer was last, as a share of the tracks' width. Keys zoom around it. This does not subscribe.
    pub fn anchor(self) -> f64 {
        self.anchor.get_value()
    }

    pub fn set_anchor(self, share: f64) {
        self.anchor.set_value(share.clamp(0.0, 1.0));
    }
}
