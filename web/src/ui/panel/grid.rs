//! The rows of a table that are in sight.

use std::sync::Arc;

use leptos::{html, prelude::*};
use tracewell::model::State;
use tracewell_view::grid::{Heading, Line, Page, View};
use tracewell_view::timeline::Ink;
use web_sys::KeyboardEvent;

use crate::ui::dom::{self, icon, icons, percent, px};
use crate::ui::state::App;

/// As in the style sheet.
const ROW_PX: u32 = 22;
/// The window moves in steps of this many rows, and has as many to spare on each side.
const SPARE_ROWS: u32 = 12;
/// Browsers cannot make an element much taller. Past it, a pixel of scrolling moves more than a pixel.
const MAX_BODY_PX: f64 = 15e6;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Window {
    pub first: u32,
    pub count: u32,
}

#[derive(Clone, Copy)]
struct Rows {
    app: App,
    view: RwSignal<View>,
    /// The line that the keyboard is on.
    current: RwSignal<Option<u32>>,
}

pub fn grid(
    app: App,
    title: &'static str,
    page: Signal<Arc<Page>>,
    headings: Memo<Vec<Heading>>,
    view: RwSignal<View>,
    window: RwSignal<Window>,
    is_busy: Signal<bool>,
) -> impl IntoView {
    let node = NodeRef::<html::Div>::new();
    let size = dom::size_of(node);
    let scroll_px = RwSignal::new(0.0);
    let rows = Rows {
        app,
        view,
        current: RwSignal::new(None),
    };
    let line_count = Memo::new(move |_| page.with(|page| page.line_count));
    let full_px = move || f64::from(line_count.get()) * f64::from(ROW_PX);
    // How much of the list above the screen has no pixels of its own.
    let skipped_px = Memo::new(move |_| {
        let scrolled =
            scroll_px.get() / (MAX_BODY_PX + f64::from(2 * ROW_PX) - size.get().height_px);
        (full_px() - MAX_BODY_PX).max(0.0) * f64::min(scrolled, 1.0)
    });
    Effect::new(move || {
        let top = ((scroll_px.get() + skipped_px.get()) / f64::from(ROW_PX)) as u32;
        let count = size.get().height_px as u32 / ROW_PX + 3 * SPARE_ROWS;
        let next = Window {
            first: (top / SPARE_ROWS).saturating_sub(1) * SPARE_ROWS,
            count,
        };
        window.maybe_update(|window| std::mem::replace(window, next) != next);
    });

    let shown = Memo::new(move |_| {
        headings
            .get()
            .into_iter()
            .filter(|heading| heading.is_shown)
            .collect::<Vec<_>>()
    });
    // The bar of states goes before the first number.
    let bar_at = Memo::new(move |_| {
        page.with(|page| page.has_states).then(|| {
            shown.with(|shown| {
                shown
                    .iter()
                    .skip(1)
                    .take_while(|heading| !heading.is_numeric)
                    .count()
                    + 1
            })
        })
    });
    let is_nested =
        Memo::new(move |_| view.with(|view| view.shape != tracewell_view::grid::Shape::Flat));
    let widths = move || {
        let width = |(index, heading): (usize, &Heading)| {
            let chars = heading.width_chars + if index == 0 && is_nested.get() { 14 } else { 0 };
            format!("calc({chars}ch + 10px)")
        };
        let mut widths: Vec<String> = shown.get().iter().enumerate().map(width).collect();
        if let Some(at) = bar_at.get() {
            widths.insert(at.min(widths.len()), "150px".to_owned());
        }
        widths.join(" ")
    };
    let header = move || {
        let mut cells: Vec<AnyView> = shown
            .get()
            .into_iter()
            .map(|heading| column_header(heading, view))
            .collect();
        if let Some(at) = bar_at.get() {
            cells.insert(
                at.min(cells.len()),
                view! { <div role="columnheader"><span>"states"</span></div> }.into_any(),
            )
        }
        cells
    };
    let body = move || {
        let page = page.get();
        let shown = shown.get();
        (page.first..)
            .zip(&page.lines)
            .map(|(index, line)| rows.row(Some(index), line, &shown, bar_at.get()))
            .collect_view()
    };
    let on_key = move |event: KeyboardEvent| {
        let current = rows.current.get_untracked();
        let last = line_count.get_untracked().saturating_sub(1);
        let screenful = (size.get_untracked().height_px as u32 / ROW_PX).saturating_sub(2);
        let line = page.with_untracked(|page| {
            page.lines
                .get(current?.checked_sub(page.first)? as usize)
                .cloned()
        });
        let next = match (event.key().as_str(), line) {
            ("ArrowDown", _) => current.map_or(0, |index| index + 1),
            ("ArrowUp", _) => current.unwrap_or(0).saturating_sub(1),
            ("PageDown", _) => current.unwrap_or(0) + screenful,
            ("PageUp", _) => current.unwrap_or(0).saturating_sub(screenful),
            ("Home", _) => 0,
            ("End", _) => last,
            ("Enter", Some(line)) if event.target() == event.current_target() => {
                return rows.activate(&line);
            }
            (key @ ("ArrowLeft" | "ArrowRight"), Some(line))
                if line.is_open == Some(key == "ArrowLeft") =>
            {
                rows.toggle(line.key);
                current.unwrap_or(0)
            }
            _ => return,
        };
        event.prevent_default();
        rows.current.set(Some(next.min(last)));
        let top_px = f64::from(next.min(last) * ROW_PX) * (MAX_BODY_PX / untrack(full_px)).min(1.0);
        let least_px = top_px - f64::from(screenful.saturating_sub(1) * ROW_PX);
        if let Some(grid) = &node.get_untracked() {
            grid.set_scroll_top(f64::clamp(scroll_px.get_untracked(), least_px, top_px) as i32);
        }
    };
    let active_id = move || {
        let index = rows.current.get().filter(|index| {
            page.with(|page| (page.first..page.first + page.lines.len() as u32).contains(index))
        })?;
        Some(format!("line-{index}"))
    };
    view! {
        <div
            class="grid"
            role="grid"
            tabindex="0"
            aria-label=title
            aria-rowcount=move || line_count.get() + 1
            aria-busy=move || is_busy.get().to_string()
            aria-activedescendant=active_id
            style=("--columns", widths)
            node_ref=node
            on:scroll=move |event| scroll_px.set(event_target::<web_sys::Element>(&event).scroll_top().into())
            on:keydown=on_key
        >
            <div class="header" role="row" aria-rowindex="1" hidden=move || shown.with(Vec::is_empty)>{header}</div>
            <div
                class="lines"
                role="rowgroup"
                style:height=move || px(full_px().min(MAX_BODY_PX))
                style:padding-top=move || px((f64::from(page.with(|page| page.first) * ROW_PX) - skipped_px.get()).max(0.0))
            >
                {body}
            </div>
            {move || page.with(|page| page.totals.as_ref().map(|totals| rows.row(None, totals, &shown.get(), bar_at.get())))}
        </div>
    }
}

/// Numbers sort with the largest first, and then the other way; a third click gives the table's own order back.
fn column_header(
    Heading {
        name,
        title,
        is_numeric,
        ..
    }: Heading,
    view: RwSignal<View>,
) -> AnyView {
    let name = StoredValue::new(name);
    let descends = move || {
        view.with(|view| view.sort.clone())
            .filter(|(sorted, _)| *sorted == name.get_value())
            .map(|(_, descends)| descends)
    };
    let sort = move |_| {
        let next = untrack(descends).map_or(Some(is_numeric), |descends| {
            (descends == is_numeric).then_some(!descends)
        });
        view.update(|view| view.sort = next.map(|descends| (name.get_value(), descends)));
    };
    let order =
        move || descends().map(|descends| if descends { "descending" } else { "ascending" });
    view! { <div role="columnheader" class:number=is_numeric aria-sort=order><button title=name.get_value() on:click=sort>{title}</button></div> }.into_any()
}

impl Rows {
    fn toggle(self, key: u32) {
        self.view
            .update(|view| _ = view.toggled.remove(&key) || view.toggled.insert(key));
    }

    fn activate(self, line: &Line) {
        match line.target {
            Some(target) if self.app.tab.get_untracked() == crate::ui::why::TAB => {
                self.app.show_evidence(target)
            }
            Some(target) => self.app.go_to(target),
            None if line.is_open.is_some() => self.toggle(line.key),
            None => {}
        }
    }

    /// With no `index` it is the line of totals.
    fn row(
        self,
        index: Option<u32>,
        line: &Line,
        shown: &[Heading],
        bar_at: Option<usize>,
    ) -> AnyView {
        let key = line.key;
        let is_open = line.is_open;
        let depth = line.depth.min(12);
        let cell = |(at, ((text, whole), heading)): (
            usize,
            (&(String, Option<String>), &Heading),
        )| {
            let hint = whole
                .clone()
                .or_else(|| (text.len() > 24).then(|| text.clone()));
            let fold = move |event: web_sys::MouseEvent| {
                event.stop_propagation();
                self.toggle(key);
            };
            let twisty = (at == 0 && (is_open.is_some() || depth > 0)).then(|| {
                let state = is_open.map(|is_open| if is_open { "open" } else { "closed" });
                view! { <span class="twisty" data-state=state style:margin-left=px(14 * depth) on:click=fold>{icon(icons::CHEVRON)}</span> }
            });
            let is_number = heading.is_numeric && twisty.is_none();
            view! { <div role="gridcell" class:number=is_number title=hint>{twisty}{text.clone()}</div> }.into_any()
        };
        let mut cells: Vec<AnyView> = line.cells.iter().zip(shown).enumerate().map(cell).collect();
        if let Some(at) = bar_at {
            cells.insert(at.min(cells.len()), self.states(line.states));
        }
        let clicked = line.clone();
        let click = move |_| {
            self.current.set(index);
            self.activate(&clicked);
        };
        view! {
            <div
                role="row"
                id=index.map(|index| format!("line-{index}"))
                class:total=line.is_total
                class:leads=line.target.is_some() || is_open.is_some()
                aria-rowindex=index.map(|index| index + 2)
                aria-selected=move || (index.is_some() && self.current.get() == index).to_string()
                on:click=click
            >
                {cells}
            </div>
        }
        .into_any()
    }

    fn states(self, shares: Option<[f32; 5]>) -> AnyView {
        let parts: Vec<_> = State::ALL
            .into_iter()
            .zip(shares.unwrap_or_default())
            .filter(|&(_, share)| share > 0.0)
            .collect();
        let words: Vec<_> = parts
            .iter()
            .map(|(state, share)| format!("{} {:.1}%", state.name(), share * 100.0))
            .collect();
        let theme = self.app.theme.get();
        let part = |(state, share): (State, f32)| view! { <span style:width=percent(share.into()) style:background=theme.css(Ink::of_state(state)) /> };
        view! { <div role="gridcell" class="states" title=words.join(", ")>{parts.into_iter().map(part).collect_view()}</div> }.into_any()
    }
}
