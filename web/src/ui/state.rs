//! What the page's parts share, and the changes to it that several of them make.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use leptos::prelude::*;
use send_wrapper::SendWrapper;
use serde::de::DeserializeOwned;
use tracewell::model::RowId;
use tracewell::time::Span;
use tracewell_view::timeline::{
    Arrangement, Clock, Colouring, EventFilter, Found, Ink, Location, Place, Scene, Search, Target,
    Theme, Viewport,
};

use super::aside::Aside;
use super::dom::{self, listen};
use super::kept::Kept;
use super::labels::Labels;
use super::opening::{Loading, Purpose, Workers};
use super::panel::TabChoices;
use super::timeline::SCROLLER_ID;
use super::why::Explaining;
use crate::Host;
use crate::protocol::{Range, Request, Summary};

pub type App = &'static State;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum TimeBase {
    #[default]
    Start,
    Trace,
    Wall,
}

pub struct State {
    pub host: SendWrapper<Host>,
    pub workers: SendWrapper<RefCell<Workers>>,
    /// The workers for SQL and for exports.
    pub querier: Aside,
    pub writer: Aside,
    /// The name of the file that is being written.
    pub writing: RwSignal<Option<String>>,
    pub masks_credentials: RwSignal<bool>,
    pub labels: Labels,
    pub kept: Kept,
    /// The state of the other run of a comparison.
    pub twin: OnceLock<App>,
    pub is_before: bool,
    pub is_comparing: RwSignal<bool>,
    pub why: Explaining,
    pub picking_for: RwSignal<Purpose>,
    pub loading: RwSignal<Option<Loading>>,
    /// The progress of a table, a chart or a search that takes long.
    pub rows_scanned: RwSignal<Option<u64>>,
    pub error: RwSignal<Option<String>>,
    /// Something worth telling that is no failure.
    pub notice: RwSignal<Option<String>>,
    pub summary: RwSignal<Option<Arc<Summary>>>,
    /// Names the files that are open.
    pub title: RwSignal<String>,
    /// Whether the open trace has had its first frame.
    pub is_drawn: RwSignal<bool>,
    pub scene: RwSignal<Arc<Scene>>,

    pub viewport: RwSignal<Viewport>,
    /// Where the pointer was last, as a share of the tracks' width. Keys zoom about it.
    pub anchor: RwSignal<f64>,
    pub scroll_px: RwSignal<f64>,
    /// What to scroll to, once the list has grown to hold it.
    pub scroll_goal: RwSignal<Option<Place>>,
    /// The same, as a link gives it.
    pub linked_scroll_px: RwSignal<Option<f64>>,
    pub arrangement: RwSignal<Arrangement>,
    pub selected: RwSignal<Option<RowId>>,
    /// What a table or a link led to last.
    pub target: RwSignal<Option<Target>>,
    pub range: RwSignal<Option<Range>>,
    /// A range whose drag has not ended; tables do not follow it yet.
    pub dragged: RwSignal<Option<Range>>,
    pub markers: RwSignal<Vec<(i64, String)>>,
    pub search: RwSignal<Search>,
    /// Also notified when a query's track is ready, since that too changes what the worker would draw.
    pub found: RwSignal<Option<Found>>,
    /// The hit that was visited last, with its number.
    pub hit: RwSignal<Option<(u64, RowId)>>,
    pub tab: RwSignal<String>,
    pub choices: TabChoices,
    pub hides_tables: RwSignal<bool>,
    pub event_filter: RwSignal<EventFilter>,
    /// The SQL whose result is shown, what its editor holds, and how often Run was pressed.
    pub sql: RwSignal<String>,
    pub sql_draft: RwSignal<String>,
    pub sql_runs: RwSignal<u32>,

    pub time_base: RwSignal<TimeBase>,
    pub clock: Memo<Clock>,
    pub colouring: RwSignal<Colouring>,
    pub drag_selects: RwSignal<bool>,
    pub theme: RwSignal<Theme>,
}

impl State {
    /// It lives as long as the page, so that any callback may hold it.
    pub fn new(host: Host) -> App {
        let app: App = Box::leak(Box::new(Self::blank(host.clone())));
        app.workers.replace(Workers::new(&host));
        let &Self {
            is_comparing,
            loading,
            error,
            notice,
            anchor,
            tab,
            colouring,
            drag_selects,
            theme,
            ..
        } = app;
        let shared = Self {
            is_comparing,
            loading,
            error,
            notice,
            anchor,
            tab,
            colouring,
            drag_selects,
            theme,
            ..Self::blank(host)
        };
        app.twin.get_or_init(|| {
            Box::leak(Box::new(Self {
                is_before: true,
                twin: app.into(),
                ..shared
            }))
        });
        app
    }

    fn blank(host: Host) -> Self {
        let summary = RwSignal::new(None::<Arc<Summary>>);
        let time_base = RwSignal::default();
        let clock = Memo::new(move |_| {
            let summary = summary.get().unwrap_or_default();
            match (time_base.get(), summary.wall_offset_ns) {
                (TimeBase::Wall, Some(ahead_ns)) => Clock::Wall(ahead_ns),
                (TimeBase::Trace, _) => Clock::Since(0),
                _ => Clock::Since(summary.span.map_or(0, |span| span.start_ns)),
            }
        });
        Self {
            workers: SendWrapper::new(RefCell::default()),
            kept: Kept::new(&host),
            host: SendWrapper::new(host),
            querier: Aside::new(),
            writer: Aside::new(),
            writing: RwSignal::default(),
            masks_credentials: RwSignal::new(true),
            labels: Labels::measure(),
            twin: OnceLock::new(),
            is_before: false,
            is_comparing: RwSignal::default(),
            why: Explaining::default(),
            picking_for: RwSignal::new(Purpose::Replace),
            loading: RwSignal::default(),
            rows_scanned: RwSignal::default(),
            error: RwSignal::default(),
            notice: RwSignal::default(),
            summary,
            title: RwSignal::default(),
            is_drawn: RwSignal::default(),
            scene: RwSignal::default(),
            viewport: RwSignal::default(),
            anchor: RwSignal::new(0.5),
            scroll_px: RwSignal::default(),
            scroll_goal: RwSignal::default(),
            linked_scroll_px: RwSignal::default(),
            arrangement: RwSignal::default(),
            target: RwSignal::default(),
            selected: RwSignal::default(),
            range: RwSignal::default(),
            dragged: RwSignal::default(),
            markers: RwSignal::default(),
            search: RwSignal::default(),
            found: RwSignal::default(),
            hit: RwSignal::default(),
            tab: RwSignal::default(),
            choices: TabChoices::new(),
            hides_tables: RwSignal::default(),
            event_filter: RwSignal::default(),
            sql: RwSignal::default(),
            sql_draft: RwSignal::default(),
            sql_runs: RwSignal::default(),
            time_base,
            clock,
            colouring: RwSignal::default(),
            drag_selects: RwSignal::new(dom::stored("drag").is_some_and(|drag| drag == "select")),
            theme: theme(),
        }
    }

    /// For `<body data-state>`.
    pub fn phase(&self) -> &'static str {
        match (
            self.loading.with(Option::is_some),
            self.error.with(Option::is_some),
            self.summary.with(Option::is_some),
        ) {
            (true, _, _) => "loading",
            (_, true, _) => "error",
            (_, _, false) => "empty",
            _ if self.is_drawn.get() => "ready",
            _ => "loading",
        }
    }

    /// A trace with no times is ready once its first table is.
    pub fn finish_without_timeline(&self) {
        if self.summary.with_untracked(|summary| {
            summary
                .as_ref()
                .is_some_and(|summary| summary.span.is_none())
        }) {
            self.is_drawn
                .maybe_update(|is_drawn| !std::mem::replace(is_drawn, true));
        }
    }

    pub fn fail(&self, message: String) {
        self.error.set(Some(message));
    }

    /// Asks the worker of the open trace. A failure is shown to the user.
    pub fn ask<R: DeserializeOwned>(
        &'static self,
        request: Request,
        then: impl FnOnce(R) + 'static,
    ) {
        self.try_ask(request, move |reply| {
            reply.map_or_else(|message| self.fail(message), then)
        });
    }

    pub fn try_ask<R: DeserializeOwned>(
        &self,
        request: Request,
        then: impl FnOnce(Result<R, String>) + 'static,
    ) {
        if let Some(client) = &self.client() {
            client.ask(request, then);
        }
    }

    /// Two runs that are compared have one scale, so the shorter is padded.
    pub fn bounds(&self) -> Span {
        let Span { start_ns, end_ns } = self.own_span().unwrap_or(Span::new(0, 0));
        let least_ns = self
            .peer()
            .and_then(State::own_span)
            .map_or(0, Span::duration_ns);
        Span::new(start_ns, end_ns.max(start_ns.saturating_add(least_ns)))
    }

    pub fn time_at(&self, share: f64) -> i64 {
        self.viewport.get_untracked().time_at(share.clamp(0.0, 1.0))
    }

    pub fn steer(&self, change: impl FnOnce(Viewport) -> Viewport) {
        let now = self.viewport.get_untracked();
        let next = change(now).within(self.bounds());
        if next != now {
            self.viewport.set(next);
        }
    }

    /// As [`steer`](Self::steer), and the browser's Back button returns from there.
    pub fn jump(&'static self, change: impl FnOnce(Viewport) -> Viewport) {
        let now = self.viewport.get_untracked();
        let next = change(now).within(self.bounds());
        if next != now {
            super::fragment::remember(self.sides()[1]);
            self.viewport.set(next);
        }
    }

    pub fn scroll_to(&self, y_px: f64) {
        if let Some(scroller) = &dom::by_id(&self.id(SCROLLER_ID)) {
            scroller.set_scroll_top(y_px.round() as i32);
        }
    }

    pub fn zoom_to_selection(&'static self) {
        let of_event = self
            .scene
            .with_untracked(|scene| scene.selected)
            .map(|(span, _)| span);
        match of_event.or(self.range.get_untracked().map(|range| range.span)) {
            Some(span) if span.duration_ns() == 0 => {
                self.jump(|viewport| viewport.centred_on(span.start_ns).zoomed(0.1, 0.5))
            }
            Some(span) => self.jump(|_| Viewport::around(span)),
            None => {}
        }
    }

    pub fn finish_range(&self) {
        if let Some(range) = self.dragged.get_untracked() {
            self.dragged.set(None);
            self.selected.set(None);
            self.target.set(None);
            self.range
                .set(Some(range).filter(|range| range.span.duration_ns() > 0));
        }
    }

    pub fn fold_all(&self, is_folded: bool) {
        self.arrangement.update(|arrangement| {
            arrangement.folded.clear();
            arrangement.all_folded = Some(is_folded);
        });
    }

    /// Selects what `target` names, and brings it into sight.
    pub fn go_to(&'static self, target: Target) {
        self.ask(
            Request::Locate(target, self.arrangement.get_untracked()),
            move |location: Option<Location>| {
                let Some(Location {
                    row,
                    span,
                    place,
                    arrangement,
                }) = location
                else {
                    return;
                };
                self.arrangement.set(arrangement);
                self.selected.set(row);
                self.target.set(Some(target).filter(|_| row.is_none()));
                if let Some(span) = span {
                    self.jump(|viewport| viewport.revealing(span));
                }
                self.scroll_goal.set(place);
            },
        );
    }

    pub fn swatch(&'static self, ink: Ink) -> impl IntoView {
        view! { <span class="swatch" style:background=move || self.theme.get().css(ink) /> }
    }
}

/// The user's last choice, or else whatever the system prefers at the moment.
fn theme() -> RwSignal<Theme> {
    let system = window()
        .match_media("(prefers-color-scheme: dark)")
        .ok()
        .flatten();
    let target = system.clone();
    let current = move || {
        let is_dark = dom::stored("theme").map_or(
            system.as_ref().is_some_and(|query| query.matches()),
            |name| name == "dark",
        );
        if is_dark { Theme::Dark } else { Theme::Light }
    };
    let theme = RwSignal::new(current());
    if let Some(target) = &target {
        listen(target, "change", move |_: &web_sys::Event| {
            theme.set(current())
        });
    }
    theme
}
