//! Colours. A name always gets the same hue, and states differ in lightness as well as in hue.

use serde::{Deserialize, Serialize};

use crate::model::State;

pub type Rgba = [u8; 4];

/// Light and dark, for each hue. Names take the first [`NAMED_HUES`].
const HUES: [[u32; 2]; 21] = [
    [0x8fb8e8, 0x3b6aa0],
    [0xf2b880, 0x94602c],
    [0x8fd0bd, 0x2b7564],
    [0xd9a8d4, 0x87528a],
    [0xe6d687, 0x7a6e26],
    [0xa5dcf0, 0x2a7189],
    [0xf0a8a8, 0x9d4f55],
    [0xb3b0ea, 0x5d5ba8],
    [0xbdd68f, 0x567532],
    [0xd4bba0, 0x7a634d],
    [0xf5c4d9, 0x96506f],
    [0xa9c1cc, 0x516b79],
    [0x3cb48c, 0x27946e],
    [0xf5b942, 0xc48a1c],
    [0xdfe4ec, 0x303845],
    [0xdb6b9a, 0xc2477d],
    [0xbcb6cc, 0x57526b],
    [0xb4bac4, 0x4d5561],
    [0x3f7fd6, 0x6aa5f5],
    [0xe8705f, 0xc04a3c],
    [0x1c2430, 0xe4e8ee],
];
const NAMED_HUES: u32 = 12;
const STRONGEST: u8 = 7;

/// A hue and how strongly it is laid on, in one byte.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ink(pub(super) u8);

impl Ink {
    pub const NONE: Self = Self(0);
    pub const RUNNING: Self = Self::hue(12);
    pub const RUNNABLE: Self = Self::hue(13);
    pub const SLEEPING: Self = Self::hue(14);
    pub const BLOCKED: Self = Self::hue(15);
    pub const UNSPLIT: Self = Self::hue(16);
    pub const GREY: Self = Self::hue(17);
    pub const ACCENT: Self = Self::hue(18);
    pub const FAILED: Self = Self::hue(19);
    pub const TEXT: Self = Self::hue(20);
    pub(super) const DIMMED: Self = Self::GREY.at(0.3);

    const fn hue(index: u8) -> Self {
        Self(index << 3 | STRONGEST)
    }

    pub fn of_state(state: State) -> Self {
        [Self::RUNNING, Self::RUNNABLE, Self::SLEEPING, Self::BLOCKED, Self::UNSPLIT][state as usize]
    }

    pub fn of_name(name: &str) -> Self {
        Self::of_number(crc32fast::hash(name.as_bytes()))
    }

    /// Neighbouring numbers get hues that are easy to tell apart.
    pub(super) fn of_number(number: u32) -> Self {
        Self::hue((number % NAMED_HUES) as u8)
    }

    pub(super) fn faded(self, factor: f32) -> Self {
        self.at(f32::from(self.0 & STRONGEST) / f32::from(STRONGEST) * factor.min(1.0))
    }

    /// The same hue at `strength`, from 0 to 1.
    pub(super) const fn at(self, strength: f32) -> Self {
        Self(self.0 & !STRONGEST | (strength.clamp(0.0, 1.0) * STRONGEST as f32 + 0.5) as u8)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Theme {
    Light,
    Dark,
}

impl Theme {
    pub fn rgba(self, ink: Ink) -> Rgba {
        let paper: u32 = [0xffffff, 0x15181e][self as usize];
        let hue = HUES.get(usize::from(ink.0 >> 3)).map_or(paper, |pair| pair[self as usize]);
        let strength = u32::from(ink.0 & STRONGEST);
        let mix = |shift: u32| ((hue >> shift & 255) * strength + (paper >> shift & 255) * (7 - strength)) / 7;
        [mix(16) as u8, mix(8) as u8, mix(0) as u8, 255]
    }

    pub fn css(self, ink: Ink) -> String {
        let [red, green, blue, _] = self.rgba(ink);
        format!("#{red:02x}{green:02x}{blue:02x}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As WCAG 2 defines it.
    fn luminance(colour: Rgba) -> f64 {
        let linear = |value: u8| ((f64::from(value) / 255.0 + 0.055) / 1.055).powf(2.4);
        0.2126 * linear(colour[0]) + 0.7152 * linear(colour[1]) + 0.0722 * linear(colour[2])
    }

    #[test]
    fn labels_are_readable_on_every_named_hue() {
        for theme in [Theme::Light, Theme::Dark] {
            for number in 0..NAMED_HUES {
                let [text, bar] = [Ink::TEXT, Ink::of_number(number)].map(|ink| luminance(theme.rgba(ink)) + 0.05);
                assert!(text.max(bar) / text.min(bar) > 4.0, "hue {number} in {theme:?}");
            }
        }
    }
}
