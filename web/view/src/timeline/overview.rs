//! The whole trace in small: how many tracks are busy, and where the hits of the search lie.

use super::lanes::{Painter, bars_of};
use super::{Camera, Ink, Strip, Timeline, Viewport};
use crate::Result;
use crate::analysis::activity::{stored_over_time, telling_tracks};
use crate::model::TrackKind;

/// The height of the strip of hits at the top. A pixel separates it from the load.
const HITS_PX: u32 = 5;

impl Timeline {
    /// The load over the camera's viewport, and above it the hits of the search.
    pub fn overview(&self, camera: &Camera) -> Result<Vec<Strip>> {
        let tracks = telling_tracks(self.catalog());
        let is_whole = self.catalog().span.map(Viewport::of) == Some(camera.viewport);
        // A file may carry the load of the whole trace, which saves reading every track.
        let stored = if is_whole {
            stored_over_time(&self.trace)?
        } else {
            None
        };
        let busy = match stored {
            Some(busy) => resampled(&busy, camera.columns.into()),
            None => Painter::new(self, camera, None).busy(&tracks)?,
        };
        let full = self.catalog().has(TrackKind::Cpu).then_some(tracks.len());
        let load = bars_of(&busy, full, Ink::ACCENT.at(0.45));
        let load_top_px = HITS_PX + 1;
        let load_px = (camera.height_px as u32).saturating_sub(load_top_px);
        let mut strips = vec![Strip::new(load_top_px, load_px, &load)];
        if let Some(hits) = &*self.hits.borrow() {
            strips.push(Strip::new(0, HITS_PX, &hits.cells(camera)));
        }
        Ok(strips)
    }
}

/// Averages the stored load into `columns` columns.
fn resampled(busy: &[f32], columns: usize) -> Vec<f32> {
    let mean = |column: usize| {
        let covered =
            &busy[column * busy.len() / columns..((column + 1) * busy.len()).div_ceil(columns)];
        covered.iter().sum::<f32>() / covered.len().max(1) as f32
    };
    (0..columns).map(mean).collect()
}
