//! The counting units that the kernel describes in sysfs.

use std::fs;
use std::path::{Path, PathBuf};

use super::Encoding;

pub(super) struct Pmu {
    pub type_: u32,
    folder: PathBuf,
}

impl Pmu {
    pub fn named(devices: &Path, name: &str) -> Option<Self> {
        let folder = devices.join(name);
        let type_ = fs::read_to_string(folder.join("type"))
            .ok()?
            .trim()
            .parse()
            .ok()?;
        Some(Self { type_, folder })
    }

    /// One unit per core type. A machine with a single type has `cpu`, or on Arm one unit that lists its `cpus`.
    pub fn cores(devices: &Path) -> Vec<Self> {
        let names = super::names_in(devices);
        let cores = names
            .iter()
            .filter(|name| *name == "cpu" || devices.join(name).join("cpus").exists());
        cores
            .filter_map(|name| Self::named(devices, name))
            .collect()
    }

    /// `terms` is what stands between the slashes of `cpu/event=0x3c,umask=1/` or `msr/tsc/`.
    pub fn encode(&self, terms: &str) -> Result<Encoding, String> {
        let mut configs = [0; 3];
        for term in terms.split(',') {
            match fs::read_to_string(self.folder.join("events").join(term)) {
                Ok(alias) => {
                    for term in alias.trim().split(',') {
                        self.set(term, &mut configs)?;
                    }
                }
                Err(_) => self.set(term, &mut configs)?,
            }
        }
        Ok(Encoding {
            type_: self.type_,
            configs,
        })
    }

    fn set(&self, term: &str, configs: &mut [u64; 3]) -> Result<(), String> {
        let (key, value) = term.split_once('=').unwrap_or((term, "1"));
        let mut value =
            super::parse_number(value).ok_or_else(|| format!("{value:?} is not a number"))?;
        // A format such as `config:0-7,32-35` spreads the value over those bits, lowest first. The value
        // 0x1c2 then puts 0xc2 in bits 0 to 7, and 1 in bit 32.
        let format = fs::read_to_string(self.folder.join("format").join(key))
            .unwrap_or_else(|_| format!("{key}:0-63"));
        let (field, ranges) = format.trim().split_once(':').unwrap_or_default();
        let Some(index) = ["config", "config1", "config2"]
            .iter()
            .position(|name| *name == field)
        else {
            let known = ["events", "format"]
                .map(|folder| super::names_in(&self.folder.join(folder)))
                .concat();
            return Err(format!(
                "this unit has no {key:?}; it has {}",
                known.join(", ")
            ));
        };
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            for bit in low.parse().unwrap_or(64u32)..=high.parse().unwrap_or(0).min(63) {
                configs[index] = configs[index] & !(1 << bit) | (value & 1) << bit;
                value >>= 1;
            }
        }
        if value == 0 {
            Ok(())
        } else {
            Err(format!(
                "the value of {key} does not fit in {}",
                format.trim()
            ))
        }
    }
}
