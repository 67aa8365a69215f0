//! The view, written in the fragment of the page's address, so that a link or a reload brings it back.

use std::str::FromStr;

use gloo_timers::callback::Timeout;
use leptos::prelude::*;
use tracewell::model::{LaneId, RowId, TrackId};
use tracewell::time::Span;
use tracewell_view::timeline::{BandId, Colouring, Move, Order, Search, Target, Viewport};
use wasm_bindgen::JsValue;

use super::dom::{self, listen};
use super::state::{App, TimeBase};
use super::{kept, panel};
use crate::protocol::{Range, encode_view};

/// Browsers limit how often a page may change its address.
const QUIET_MS: u32 = 250;
const ORDERS: [(Order, &str); 2] = [(Order::Start, "start"), (Order::Name, "name")];
const TIME_BASES: [(TimeBase, &str); 2] = [(TimeBase::Trace, "trace"), (TimeBase::Wall, "utc")];

pub fn keep_in_step(app: App) {
    Effect::new(move |_: Option<Option<Timeout>>| {
        let fragment = app.summary.with(Option::is_some).then(|| encode(app))?;
        Some(Timeout::new(QUIET_MS, move || {
            window()
                .history()
                .and_then(|history| {
                    history.replace_state_with_url(&JsValue::NULL, "", Some(&fragment))
                })
                .ok();
        }))
    });
    dom::effect(move || {
        let scroll_px = app
            .linked_scroll_px
            .get()
            .filter(|_| app.scene.with(|scene| scene.columns > 0))?;
        app.linked_scroll_px.set(None);
        request_animation_frame(move || app.scroll_to(scroll_px));
        Some(())
    });
    listen(&window(), "popstate", move |_: &web_sys::Event| {
        apply(app, &of_page())
    });
}

/// Makes the present view an entry of the browser's history.
pub fn remember(app: App) -> Option<()> {
    let history = window().history().ok()?;
    let fragment = untrack(|| encode(app));
    history
        .replace_state_with_url(&JsValue::NULL, "", Some(&fragment))
        .ok()?;
    history
        .push_state_with_url(&JsValue::NULL, "", Some(&fragment))
        .ok()
}

/// Takes the view out of the page's address.
pub fn clear() -> Option<()> {
    let address = window().location().href().ok()?;
    let (page, _) = address.split_once('#')?;
    window()
        .history()
        .ok()?
        .replace_state_with_url(&JsValue::NULL, "", Some(page))
        .ok()
}

/// Says which trace the view is of; ids and times would mislead in any other.
fn signature(app: App) -> String {
    format!("{}_{}", app.bounds().start_ns, app.bounds().duration_ns())
}

/// That of the address, or else the one that a report was saved with.
pub fn of_page() -> String {
    let saved = || {
        document()
            .query_selector("meta[name=tracewell-view]")
            .ok()??
            .get_attribute("content")
    };
    window()
        .location()
        .hash()
        .ok()
        .filter(|fragment| !fragment.is_empty())
        .or_else(saved)
        .unwrap_or_default()
}

pub fn encode(app: App) -> String {
    encode_view(&view(app))
}

fn name_of<T: PartialEq>(value: T, names: &[(T, &str)]) -> String {
    names
        .iter()
        .find(|(known, _)| *known == value)
        .map_or("", |&(_, name)| name)
        .to_owned()
}

fn named<T: Copy + Default>(name: Option<&str>, names: &[(T, &str)]) -> T {
    names
        .iter()
        .find(|&&(_, known)| name == Some(known))
        .map(|&(value, _)| value)
        .unwrap_or_default()
}

pub fn view(app: App) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    let mut add = |key: &str, value: String| {
        pairs.extend((!value.is_empty()).then(|| (key.to_owned(), value)))
    };
    let times = |span: Span| format!("{}_{}", span.start_ns, span.end_ns);
    let list = |ids: &mut dyn Iterator<Item = BandId>| {
        ids.map(|id| id.0.to_string()).collect::<Vec<_>>().join("_")
    };
    add("of", signature(app));
    add("view", times(app.viewport.get().span()));
    add(
        "top",
        Some(app.scroll_px.get())
            .filter(|&px| px > 0.0)
            .map(|px| px.to_string())
            .unwrap_or_default(),
    );
    add("tab", app.tab.get());
    for (key, value) in app
        .choices
        .of(panel::open_tab(app))
        .map(|choices| choices.pairs())
        .unwrap_or_default()
    {
        add(key, value);
    }
    add(
        "events",
        app.event_filter.with(|filter| filter.search.text.clone()),
    );
    if let Some(RowId { lane, ordinal }) = app.selected.get() {
        add(
            "event",
            format!("{}_{}_{ordinal}", lane.track.0, lane.index),
        );
    }
    if let Some(Range { span, bands }) = app.range.get() {
        add("range", times(span));
        for (key, wanted) in [("tracks", false), ("groups", true)] {
            add(
                key,
                list(
                    &mut bands
                        .iter()
                        .filter(|&&(_, is_folded)| is_folded == wanted)
                        .map(|&(id, _)| id),
                ),
            );
        }
    }
    let arrangement = app.arrangement.get();
    let search = app.search.get();
    for key in arrangement.pinned {
        add("pin", key);
    }
    add("filter", arrangement.filter);
    add("order", name_of(arrangement.order, &ORDERS));
    add("colour", name_of(app.colouring.get(), &Colouring::ALL[1..]));
    add("time", name_of(app.time_base.get(), &TIME_BASES));
    add(
        "only",
        if arrangement.only_hits { "hits" } else { "" }.to_owned(),
    );
    add("sql", app.sql.get());
    for sql in arrangement.queries {
        add("query", sql);
    }
    for (id, percent) in arrangement.heights.iter() {
        add("height", format!("{}_{percent}", id.0));
    }
    for Move {
        band,
        beside,
        is_below,
    } in arrangement.moves
    {
        add(
            "move",
            format!("{}_{}_{}", band.0, beside.0, u8::from(is_below)),
        );
    }
    for (key, wanted) in [("open", false), ("closed", true)] {
        add(
            key,
            list(
                &mut arrangement
                    .folded
                    .iter()
                    .filter(|&(_, &is_folded)| is_folded == wanted)
                    .map(|(&id, _)| id),
            ),
        );
        add(
            "all",
            if arrangement.all_folded == Some(wanted) {
                key.to_owned()
            } else {
                String::new()
            },
        );
    }
    add("hidden", list(&mut arrangement.hidden.iter().copied()));
    add(if search.is_regex { "regex" } else { "find" }, search.text);
    for (ts_ns, note) in app.markers.get() {
        add("mark", format!("{ts_ns}_{note}"));
    }
    pairs
}

fn numbers<T: FromStr>(text: Option<&str>) -> Vec<T> {
    text.and_then(|text| text.split('_').map(|number| number.parse().ok()).collect())
        .unwrap_or_default()
}

/// Whatever is missing or malformed stays at its default.
pub fn apply(app: App, fragment: &str) {
    let mut pairs: Vec<_> = form_urlencoded::parse(fragment.trim_start_matches('#').as_bytes())
        .into_owned()
        .collect();
    if pairs
        .iter()
        .any(|(key, value)| key == "of" && *value != signature(app))
    {
        pairs.retain(|(key, _)| {
            ["tab", "pin", "order", "colour", "time", "sql"].contains(&key.as_str())
        });
    }
    let all = |wanted: &'static str| {
        pairs
            .iter()
            .filter(move |(key, _)| key == wanted)
            .map(|(_, value)| value.as_str())
    };
    let one = |wanted| all(wanted).next();
    let span = |key| match numbers(one(key))[..] {
        [start_ns, end_ns] if start_ns <= end_ns => Some(Span::new(start_ns, end_ns)),
        _ => None,
    };
    let bands = |key, is_folded| {
        numbers(one(key))
            .into_iter()
            .map(move |id| (BandId(id), is_folded))
    };

    app.steer(|_| Viewport::of(span("view").unwrap_or(app.bounds())));
    app.tab.set(one("tab").unwrap_or_default().to_owned());
    if let Some(choices) = &app.choices.of(untrack(|| panel::open_tab(app))) {
        choices.apply(&pairs);
    }
    app.event_filter
        .update(|filter| filter.search.text = one("events").unwrap_or_default().to_owned());
    let scroll_px = one("top").and_then(|px| px.parse().ok());
    app.linked_scroll_px.set(
        scroll_px
            .or(Some(0.0))
            .filter(|_| scroll_px.is_some() || one("event").is_none()),
    );
    app.range.set(span("range").map(|span| {
        Range {
            span,
            bands: bands("tracks", false)
                .chain(bands("groups", true))
                .collect(),
        }
    }));
    app.search.set(Search {
        text: one("regex").or(one("find")).unwrap_or_default().to_owned(),
        is_regex: one("regex").is_some(),
    });
    let marker = |text: &str| {
        text.split_once('_')
            .and_then(|(ts_ns, note)| Some((ts_ns.parse().ok()?, note.to_owned())))
    };
    app.markers.set(all("mark").filter_map(marker).collect());
    app.colouring.set(named(one("colour"), &Colouring::ALL));
    app.time_base.set(named(one("time"), &TIME_BASES));
    let sql = one("sql").unwrap_or_default().to_owned();
    if app.sql.with_untracked(|now| *now != sql) {
        app.sql_draft.set(sql.clone());
        app.sql.set(sql);
    }
    let height = |text| {
        numbers(Some(text))
            .try_into()
            .ok()
            .map(|[id, percent]: [u32; 2]| (BandId(id), percent))
    };
    let step = |text| {
        let [band, beside, is_below]: [u32; 3] = numbers(Some(text)).try_into().ok()?;
        Some(Move {
            band: BandId(band),
            beside: BandId(beside),
            is_below: is_below != 0,
        })
    };
    let stored = if pairs.is_empty() {
        kept::stored_pins(app)
    } else {
        Vec::new()
    };
    app.arrangement.update(|arrangement| {
        arrangement.pinned = all("pin").map(str::to_owned).chain(stored).collect();
        arrangement.filter = one("filter").unwrap_or_default().to_owned();
        arrangement.order = named(one("order"), &ORDERS);
        arrangement.only_hits = one("only").is_some();
        arrangement.queries = all("query").map(str::to_owned).collect();
        arrangement.heights = all("height").filter_map(height).collect();
        arrangement.moves = all("move").filter_map(step).collect();
        arrangement.all_folded = one("all").map(|all| all == "closed");
        arrangement.folded = bands("open", false).chain(bands("closed", true)).collect();
        arrangement.hidden = bands("hidden", true).map(|(id, _)| id).collect();
    });
    app.selected.set(None);
    if let [track, index, ordinal] = numbers::<u64>(one("event"))[..] {
        let id = RowId {
            lane: LaneId {
                track: TrackId(track as u32),
                index: index as u32,
            },
            ordinal,
        };
        let request =
            crate::protocol::Request::Locate(Target::Event(id), app.arrangement.get_untracked());
        app.try_ask(
            request,
            move |location: Result<Option<tracewell_view::timeline::Location>, _>| {
                let location = location.ok().flatten();
                app.selected
                    .set(location.as_ref().and_then(|location| location.row));
                app.scroll_goal.set(
                    location
                        .and_then(|location| location.place)
                        .filter(|_| scroll_px.is_none()),
                );
            },
        );
    }
}
