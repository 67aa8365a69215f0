//! A sample of every text format, and all that the library makes of one.

#[path = "../fuzz/src/exercise.rs"]
pub mod fuzz;

use tracewell::analysis::{self, Query};
use tracewell::import::{self, Options};
use tracewell::source::Input;
use tracewell::table::Table;

use crate::support::{entries, fixture};

#[derive(Debug)]
pub struct Reading {
    pub events: Vec<String>,
    pub tables: Vec<Option<Table>>,
    pub warnings: Vec<String>,
}

impl Reading {
    pub fn of(inputs: Vec<Input>) -> Result<Self, String> {
        Self::read(inputs).map_err(|error| error.to_string())
    }

    fn read(inputs: Vec<Input>) -> tracewell::Result<Self> {
        let trace = import::load(inputs.clone(), &Options::default())?;
        let mut stream = import::events(inputs, &Options::default())?;
        let mut events = Vec::new();
        while let Some(event) = stream.next_event()? {
            events.push(format!(
                "{:?}",
                (event.ts_ns, event.name, event.tid, event.fields.to_value())
            ));
        }
        let applying = analysis::ALL
            .iter()
            .filter(|analysis| (analysis.applies)(trace.catalog()));
        let tables = applying
            .map(|analysis| analysis.run(Query::new(&trace)).ok())
            .collect();
        Ok(Self {
            events,
            tables,
            warnings: trace
                .catalog()
                .warnings
                .iter()
                .map(ToString::to_string)
                .collect(),
        })
    }

    pub fn has_content_of(&self, other: &Self) -> bool {
        (&self.events, &self.tables) == (&other.events, &other.tables)
    }
}

pub struct Sample {
    pub name: String,
    pub text: String,
}

impl Sample {
    /// Reads `bytes` in place of the sample's text.
    pub fn read(&self, bytes: impl Into<Vec<u8>>) -> Result<Reading, String> {
        self.read_as(&self.name, bytes)
    }

    pub fn read_as(&self, name: &str, bytes: impl Into<Vec<u8>>) -> Result<Reading, String> {
        let mut inputs = vec![Input::from_bytes(name, bytes)];
        if self.name == "metadata" {
            inputs.push(Input::from_bytes(
                "stream",
                std::fs::read(fixture("text/ctf/stream")).unwrap(),
            ));
        }
        Reading::of(inputs)
    }
}

pub fn text_samples() -> Vec<Sample> {
    let mut paths = entries(&fixture("text"));
    paths.retain(|path| path.is_file() && !path.ends_with("record.sh"));
    paths.extend(["text/ctf/metadata", "export/app.json", "export/kernel.txt"].map(fixture));
    let sample = |path: std::path::PathBuf| Sample {
        name: path.file_name().unwrap().to_str().unwrap().to_owned(),
        text: std::fs::read_to_string(path).unwrap(),
    };
    paths.into_iter().map(sample).collect()
}
