//! The whole trace in small: how many tracks are busy, and where the hits of the search lie.

use rustc_hash::FxHashSet;

use super::lanes::{Painter, bars_of};
use super::outline::{ACTIVITY_KINDS, is_main};
use super::{Camera, Ink, Strip, Timeline, Viewport};
use crate::model::{Catalog, Owner, Trace, TrackId, TrackKind};
use crate::sorting::Sorting;
use crate::table::{Table, Unit};
use crate::{Result, cells};

/// Among the answers that a large file carries, since drawing this reads a summary of every thread.
const ANSWER: &str = "overview/1";
const KEPT_COLUMNS: u16 = 2048;

impl Timeline {
    /// The load over the camera's viewport, and above it the hits of the search.
    pub fn overview(&self, camera: &Camera) -> Result<Vec<Strip>> {
        let tracks = all_activity_tracks(self.catalog());
        let is_whole = self.catalog().span.map(Viewport::of) == Some(camera.viewport);
        let busy = match self.catalog().answers.iter().find(|(name, _)| is_whole && name == ANSWER) {
            Some(&(_, block)) => resampled(&self.trace.blocks.json(block)?, camera.columns.into()),
            None => Painter::new(self, camera, None).busy(&tracks)?,
        };
        let full = self.catalog().has(TrackKind::Cpu).then_some(tracks.len());
        let load = bars_of(&busy, full, Ink::ACCENT.at(0.45));
        let mut strips = vec![Strip::new(6, (camera.height_px as u32).saturating_sub(6), &load)];
        strips.extend(self.hits.borrow().iter().map(|hits| Strip::new(0, 5, &hits.cells(camera))));
        Ok(strips)
    }
}

/// What [`Timeline::activity_tracks`] gives for all the bands, found without them: one track of the best kind for each.
fn all_activity_tracks(catalog: &Catalog) -> Vec<TrackId> {
    let timed = |kind| catalog.tracks_of_kind(kind).filter(|(_, track)| catalog.is_timed(track));
    let Some(kind) = ACTIVITY_KINDS.into_iter().find(|&kind| timed(kind).next().is_some()) else { return Vec::new() };
    let mut counted_owners = FxHashSet::default();
    let mut tracks = Vec::new();
    for (id, track) in timed(kind) {
        let shares_band = is_main(track) && matches!(track.owner, Owner::Task(_) | Owner::Cpu(_));
        if !shares_band || counted_owners.insert(track.owner) {
            tracks.push(id);
        }
    }
    tracks.order_by_key(|&id| std::cmp::Reverse(catalog.track(id).map(|track| track.busy_ns)));
    tracks
}

pub(crate) fn overview_to_keep(trace: &Trace) -> Result<Option<(String, Table)>> {
    let Some(span) = trace.catalog().span else { return Ok(None) };
    let (timeline, mut table) = (Timeline::without_bands(trace.clone()), Table::new(&[("busy", Unit::Number)]));
    let camera = Camera {
        viewport: Viewport::of(span),
        width_px: KEPT_COLUMNS.into(),
        columns: KEPT_COLUMNS,
        ..Camera::default()
    };
    for busy in Painter::new(&timeline, &camera, None).busy(&all_activity_tracks(trace.catalog()))? {
        table.push(cells![f64::from(busy)]);
    }
    Ok(Some((ANSWER.to_owned(), table)))
}

fn resampled(kept: &Table, columns: usize) -> Vec<f32> {
    let busy: Vec<f32> =
        (0..kept.rows.len()).map(|row| kept.cell(row, "busy").as_f64().unwrap_or(0.0) as f32).collect();
    let mean = |column: usize| {
        let covered = &busy[column * busy.len() / columns..((column + 1) * busy.len()).div_ceil(columns)];
        covered.iter().sum::<f32>() / covered.len().max(1) as f32
    };
    (0..columns).map(mean).collect()
}
