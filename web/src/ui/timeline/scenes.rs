//! Asks for a scene whenever the camera moves: a rough one while it does, and a sharp one once it rests.

use std::sync::Arc;
use std::time::Duration;

use leptos::prelude::*;
use tracewell_view::timeline::{Camera, Place, Scene};

use crate::protocol::Request;
use crate::ui::state::App;

/// One level of a lane's index, so that a zoom through it fetches a summary or two and not all eight.
const MOVING_BLUR: u8 = 3;
const REST: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);

pub fn follow(app: App, camera: Memo<Camera>) {
    let moves = StoredValue::new(0u32);
    Effect::new(move || {
        app.found.track();
        app.scroll_goal.track();
        let camera = camera.get();
        moves.update_value(|moves| *moves = moves.wrapping_add(1));
        if camera.width_px > 0.0 && camera.height_px > 0.0 {
            ask(
                app,
                Camera {
                    blur: MOVING_BLUR,
                    ..camera
                },
                moves,
            );
        }
    });
}

fn ask(app: App, camera: Camera, moves: StoredValue<u32>) {
    let asked_at = moves.try_get_value();
    app.ask(Request::Scene(camera.widened()), move |scene: Scene| {
        let pinned_px = f64::from(scene.pinned_px);
        let height_px = camera.height_px;
        if let Some(goal) = app.scroll_goal.get_untracked()
            && app
                .arrangement
                .with_untracked(|now| *now == camera.arrangement)
        {
            app.scroll_goal.update_untracked(|goal| *goal = None);
            request_animation_frame(move || scroll_into_sight(app, goal, pinned_px, height_px));
        }
        if scene.is_rough || scene.gap.is_some() {
            let again = move || {
                if asked_at.is_some() && moves.try_get_value() == asked_at {
                    ask(app, Camera { blur: 0, ..camera }, moves);
                }
            };
            set_timeout(again, if scene.gap.is_some() { RETRY } else { REST });
        }
        show(app, scene);
    });
}

/// The message of a gap goes when the gap does.
fn show(app: App, scene: Scene) {
    let gap_before = app.scene.with_untracked(|last| last.gap.clone());
    if scene.gap != gap_before && (scene.gap.is_some() || app.error.get_untracked() == gap_before) {
        app.error.set(scene.gap.clone());
    }
    app.scene.set(Arc::new(scene));
}

fn scroll_into_sight(app: App, goal: Place, pinned_px: f64, height_px: f64) {
    let top_px = goal.top_on_screen(app.scroll_px.get_untracked());
    if !goal.is_pinned && (top_px < pinned_px || top_px + f64::from(goal.height_px) > height_px) {
        app.scroll_to(f64::from(goal.top_px) - pinned_px - (height_px - pinned_px) / 3.0);
    }
}
