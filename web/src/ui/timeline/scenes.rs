//! Asks for a scene whenever the camera moves: a rough one while it does, and a sharp one once it rests.

use std::time::Duration;

use leptos::prelude::*;
use tracewell_view::timeline::{Camera, Place, Scene};

use crate::protocol::requests::DrawTracks;
use crate::ui::state::{Drawing, Messages, Run, Scroll};

/// While the camera moves, a scene may be this many powers of two coarser than the screen. That is one level of a
/// lane's index, so a zoom through the level fetches one or two of its summaries instead of all eight.
const MOVING_BLUR: u8 = 3;
/// The camera has come to rest when it has not moved for this long.
const REST: Duration = Duration::from_millis(200);
/// A scene of which a part could not be read is asked for again after this long.
const RETRY: Duration = Duration::from_secs(5);

pub fn follow(run: Run, camera: Memo<Camera>) {
    let move_count = StoredValue::new(0u32);
    Effect::new(move || {
        run.drawing.track_invalidation();
        run.scroll.track_goal();
        let camera = camera.get();
        move_count.update_value(|count| *count = count.wrapping_add(1));
        if camera.width_px > 0.0 && camera.height_px > 0.0 {
            ask(
                run,
                Camera {
                    blur: MOVING_BLUR,
                    ..camera
                },
                move_count,
            );
        }
    });
}

fn ask(run: Run, camera: Camera, move_count: StoredValue<u32>) {
    // This is `None` if the timeline has been removed.
    let count_when_asked = move_count.try_get_value();
    run.trace.ask(DrawTracks(camera.widened()), move |scene| {
        let pinned_px = f64::from(scene.pinned_px);
        let height_px = camera.height_px;
        // The list is tall enough for the goal only once it is drawn with the present arrangement.
        let is_current = untrack(|| run.tracks.arrangement()) == camera.arrangement;
        if is_current && let Some(goal) = run.scroll.take_goal() {
            request_animation_frame(move || {
                scroll_into_sight(run.scroll, goal, pinned_px, height_px);
            });
        }
        if scene.is_rough || scene.gap.is_some() {
            let ask_again = move || {
                if count_when_asked.is_some() && move_count.try_get_value() == count_when_asked {
                    ask(run, Camera { blur: 0, ..camera }, move_count);
                }
            };
            set_timeout(ask_again, if scene.gap.is_some() { RETRY } else { REST });
        }
        untrack(|| show(scene, run.drawing, run.shared.messages));
    });
}

/// If a part of the scene could not be read, the cause is shown as an error until a later scene is whole.
fn show(scene: Scene, drawing: Drawing, messages: Messages) {
    let gap_before = drawing.scene().gap.clone();
    if scene.gap != gap_before {
        match scene.gap.clone() {
            Some(cause) => messages.fail(cause),
            None if messages.error() == gap_before => messages.clear_error(),
            None => {}
        }
    }
    drawing.set_scene(scene);
}

/// Unless `goal` is in sight, scrolls it to a third of the way down the space below the pinned bands.
fn scroll_into_sight(scroll: Scroll, goal: Place, pinned_px: f64, height_px: f64) {
    let top_px = goal.top_on_screen(untrack(|| scroll.px()));
    let is_in_sight = top_px >= pinned_px && top_px + f64::from(goal.height_px) <= height_px;
    if !goal.is_pinned && !is_in_sight {
        scroll.scroll_to(f64::from(goal.top_px) - pinned_px - (height_px - pinned_px) / 3.0);
    }
}
