//! The view, written in the fragment of the page's address, so that a link or a reload brings it back.

use std::str::FromStr;

use gloo_timers::callback::Timeout;
use leptos::prelude::*;
use tracewell::model::{LaneId, RowId, TrackId};
use tracewell::time::Span;
use tracewell::timeline::{BandId, Order, Search, Target, Viewport};
use wasm_bindgen::JsValue;

use super::dom::{self, listen};
use super::state::App;
use crate::protocol::Range;

/// Browsers limit how often a page may change its address.
const QUIET_MS: u32 = 250;
const ORDERS: [(Order, &str); 2] = [(Order::Start, "start"), (Order::Name, "name")];

pub fn keep_in_step(app: App) {
    Effect::new(move |_: Option<Option<Timeout>>| {
        let fragment = app.summary.with(Option::is_some).then(|| encode(app))?;
        Some(Timeout::new(QUIET_MS, move || {
            window()
                .history()
                .and_then(|history| history.replace_state_with_url(&JsValue::NULL, "", Some(&fragment)))
                .ok();
        }))
    });
    dom::effect(move || {
        dom::store("pins", &app.arrangement.with(|now| app.is_drawn.get().then(|| now.pinned.join("\n")))?)
    });
    listen(&window(), "popstate", move |_: &web_sys::Event| apply(app));
}

/// Makes the present view an entry of the browser's history.
pub fn remember(app: App) -> Option<()> {
    let (history, fragment) = (window().history().ok()?, untrack(|| encode(app)));
    history.replace_state_with_url(&JsValue::NULL, "", Some(&fragment)).ok()?;
    history.push_state_with_url(&JsValue::NULL, "", Some(&fragment)).ok()
}

/// Says which trace the view is of; ids and times would mislead in any other.
fn signature(app: App) -> String {
    format!("{}_{}", app.bounds().start_ns, app.bounds().duration_ns())
}

fn encode(app: App) -> String {
    let mut pairs = form_urlencoded::Serializer::new(String::new());
    let mut add = |key: &str, value: String| _ = (!value.is_empty()).then(|| pairs.append_pair(key, &value));
    let times = |span: Span| format!("{}_{}", span.start_ns, span.end_ns);
    let list = |ids: &mut dyn Iterator<Item = BandId>| ids.map(|id| id.0.to_string()).collect::<Vec<_>>().join("_");
    add("of", signature(app));
    add("view", times(app.viewport.get().span()));
    add("tab", app.tab.get());
    if let Some(RowId { lane, ordinal }) = app.selected.get() {
        add("event", format!("{}_{}_{ordinal}", lane.track.0, lane.index));
    }
    if let Some(Range { span, bands }) = app.range.get() {
        add("range", times(span));
        for (key, wanted) in [("tracks", false), ("groups", true)] {
            add(key, list(&mut bands.iter().filter(|&&(_, is_folded)| is_folded == wanted).map(|&(id, _)| id)));
        }
    }
    let (arrangement, search) = (app.arrangement.get(), app.search.get());
    arrangement.pinned.into_iter().for_each(|key| add("pin", key));
    add("filter", arrangement.filter);
    ORDERS.iter().filter(|(order, _)| *order == arrangement.order).for_each(|&(_, name)| add("order", name.to_owned()));
    for (key, wanted) in [("open", false), ("closed", true)] {
        add(
            key,
            list(&mut arrangement.folded.iter().filter(|&(_, &is_folded)| is_folded == wanted).map(|(&id, _)| id)),
        );
        add("all", if arrangement.all_folded == Some(wanted) { key.to_owned() } else { String::new() });
    }
    add("hidden", list(&mut arrangement.hidden.iter().copied()));
    add(if search.is_regex { "regex" } else { "find" }, search.text);
    app.markers.get().into_iter().for_each(|(ts_ns, note)| add("mark", format!("{ts_ns}_{note}")));
    format!("#{}", pairs.finish())
}

fn numbers<T: FromStr>(text: Option<&str>) -> Vec<T> {
    text.and_then(|text| text.split('_').map(|number| number.parse().ok()).collect()).unwrap_or_default()
}

/// Whatever is missing or malformed stays at its default.
pub fn apply(app: App) {
    let fragment = window().location().hash().unwrap_or_default();
    let mut pairs: Vec<_> = form_urlencoded::parse(fragment.trim_start_matches('#').as_bytes()).into_owned().collect();
    if pairs.iter().any(|(key, value)| key == "of" && *value != signature(app)) {
        pairs.retain(|(key, _)| ["tab", "pin", "order"].contains(&key.as_str()));
    }
    let all =
        |wanted: &'static str| pairs.iter().filter(move |(key, _)| key == wanted).map(|(_, value)| value.as_str());
    let one = |wanted| all(wanted).next();
    let span = |key| match numbers(one(key))[..] {
        [start_ns, end_ns] if start_ns <= end_ns => Some(Span::new(start_ns, end_ns)),
        _ => None,
    };
    let bands = |key, is_folded| numbers(one(key)).into_iter().map(move |id| (BandId(id), is_folded));

    app.steer(|_| Viewport::of(span("view").unwrap_or(app.bounds())));
    app.tab.set(one("tab").unwrap_or_default().to_owned());
    app.range.set(
        span("range").map(|span| Range { span, bands: bands("tracks", false).chain(bands("groups", true)).collect() }),
    );
    app.search.set(Search {
        text: one("regex").or(one("find")).unwrap_or_default().to_owned(),
        is_regex: one("regex").is_some(),
    });
    let marker =
        |text: &str| text.split_once('_').and_then(|(ts_ns, note)| Some((ts_ns.parse().ok()?, note.to_owned())));
    app.markers.set(all("mark").filter_map(marker).collect());
    let stored = dom::stored("pins").filter(|_| pairs.is_empty()).unwrap_or_default();
    app.arrangement.update(|arrangement| {
        arrangement.pinned = all("pin").map(str::to_owned).chain(stored.lines().map(str::to_owned)).collect();
        arrangement.filter = one("filter").unwrap_or_default().to_owned();
        arrangement.order =
            ORDERS.iter().find(|&&(_, name)| one("order") == Some(name)).map_or(Order::Busiest, |&(order, _)| order);
        arrangement.all_folded = one("all").map(|all| all == "closed");
        arrangement.folded = bands("open", false).chain(bands("closed", true)).collect();
        arrangement.hidden = bands("hidden", true).map(|(id, _)| id).collect();
    });
    app.selected.set(None);
    if let [track, index, ordinal] = numbers::<u64>(one("event"))[..] {
        let id = RowId { lane: LaneId { track: TrackId(track as u32), index: index as u32 }, ordinal };
        let request = crate::protocol::Request::Locate(Target::Event(id), app.arrangement.get_untracked());
        app.try_ask(request, move |location: Result<Option<tracewell::timeline::Location>, _>| {
            let location = location.ok().flatten();
            app.selected.set(location.as_ref().and_then(|location| location.row));
            app.scroll_goal.set(location.and_then(|location| location.place));
        });
    }
}
