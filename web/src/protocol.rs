//! What the page and the worker say to each other. A message is an array: its bytes, then any blobs.

use std::mem::{Discriminant, discriminant};

use js_sys::{Array, Uint8Array};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tracewell::analysis::stacks::{Measure, TreeRequest};
use tracewell::model::RowId;
use tracewell::table::Unit;
use tracewell::time::Span;
use tracewell_view::grid::View;
use tracewell_view::timeline::{
    Arrangement, BandId, Camera, Clock, Colouring, Destination, EventFilter, Lens, Search, Target,
};
use wasm_bindgen::{JsCast, JsValue};

use crate::inquiry::Inquiry;

/// Each says what it is answered with.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Names and addresses; the files with no address come as blobs. Parts keep the offsets that they had. [`Summary`].
    Open(Vec<(String, Option<String>)>, Vec<Part>),
    /// What to add to the times of each part. [`Summary`].
    Shift(Vec<i64>),
    Inquire(Inquiry),
    /// `Scene`.
    Scene(Camera),
    /// `Vec<Strip>`.
    Overview(Camera),
    /// For the pointer at a share of the width and a height. `Option<Probe>`.
    Probe(Camera, f64, f64),
    /// The same for a click, which later moves of the pointer must not replace.
    Pick(Camera, f64, f64),
    /// `Option<Location>`.
    Locate(Target, Arrangement),
    /// For a band and whether it is pinned. `Option<(Arrangement, Place)>`.
    Move(Arrangement, (BandId, bool), Destination),
    /// `Details`.
    Details(RowId, Colouring),
    /// `Option<Comparison>`.
    Compare(RowId, Option<Range>),
    /// `Option<Found>`.
    Search(Search),
    /// `Option<(u64, RowId)>`.
    NextHit {
        from: Option<RowId>,
        ts_ns: i64,
        is_forward: bool,
    },
    /// `Page`.
    Page {
        question: Question,
        view: View,
        clock: Clock,
        first: u32,
        count: u32,
    },
    /// `String`.
    Csv(Question, View),
    /// `Chart`.
    Chart(Picture, Option<Range>, Lens),
    /// For the pointer on the last chart. `Option<Spot>`.
    Spot(Lens, f64, f64),
    /// The same for a click.
    Choose(Lens, f64, f64),
    /// For this SQL, over the whole trace. `()`, and a `.twl` as bytes.
    ResultTrack(String),
    /// With that SQL and those bytes. `()`.
    AddTrack(String),
    /// With what `Host::report_parts` gives. Remarks as `Vec<String>`, and the file as a blob.
    Report(Report),
    /// With the name of a [`Format`]. What the format left out, as `Vec<String>`, and the file as a blob.
    Export(String, Option<Span>),
    /// Makes all long requests fail with [`STOPPED`]. `()`.
    Stop,
}

pub const STOPPED: &str = "Stopped before it was done.";
pub const OUT_OF_MEMORY: &str = "it does not fit in the memory that a browser gives a page. \
    Convert it with `agent convert FILE -o trace.twl`, which opens at any size";

pub type Kind = (Discriminant<Request>, Option<Discriminant<Inquiry>>);

impl Request {
    pub fn kind(&self) -> Kind {
        (
            discriminant(self),
            if let Self::Inquire(inquiry) = self {
                Some(discriminant(inquiry))
            } else {
                None
            },
        )
    }

    /// Quick requests come with every frame, so they queue behind the last one. The others cancel it.
    pub fn waits_its_turn(&self) -> bool {
        matches!(
            self,
            Self::Scene(_) | Self::Overview(_) | Self::Probe(..) | Self::Spot(..)
        ) || matches!(
            self,
            Self::Inquire(Inquiry::PathScene(_) | Inquiry::PathSpot(_))
        )
    }
}

#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// To the request with this id. If all went well, the answer's bytes are the first attachment.
    Reply(u32, Result<(), String>),
    Progress {
        read: u64,
        size: u64,
    },
    /// How many events the long requests have read; `None` once there are none.
    Working(Option<u64>),
}

/// The time and the tracks that the user has selected.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub span: Span,
    /// With whether each is folded. Empty for all.
    pub bands: Vec<(BandId, bool)>,
}

impl Range {
    pub fn between(one_ns: i64, other_ns: i64, bands: Vec<(BandId, bool)>) -> Self {
        Self {
            span: Span::new(one_ns.min(other_ns), one_ns.max(other_ns)),
            bands,
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub subject: Subject,
    pub range: Option<Range>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    /// Since the run before. The number tells apart what that run was at different times.
    Changes(Unit, u32),
    Analysis {
        name: String,
        settings: Vec<(String, String)>,
    },
    Events(EventFilter),
    /// Its request comes with SQLite's module. Each run is asked anew.
    Sql {
        text: String,
        run: u32,
    },
}

#[derive(Clone, Copy)]
pub struct Format {
    pub name: &'static str,
    pub about: &'static str,
    pub extension: &'static str,
}

/// Its request comes with SQLite's module.
pub const SQLITE_FORMAT: Format = Format {
    name: "sqlite",
    about: "SQLite database",
    extension: ".db",
};
pub const MODULES: [&str; 2] = ["viewer.wasm", "sql.wasm"];

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub view: Vec<(String, String)>,
    pub masks_credentials: bool,
}

/// As the fragment of an address.
pub fn encode_view(view: &[(String, String)]) -> String {
    format!(
        "#{}",
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(view)
            .finish()
    )
}

/// The analysis whose table is drawn as a heat map.
pub const HEAT_ANALYSIS: &str = tracewell::analysis::systime::ANALYSIS.name;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Picture {
    Flame(TreeRequest),
    /// With a number as in [`Subject::Changes`].
    FlameChanges(u32),
    /// With the settings of [`HEAT_ANALYSIS`].
    Heat(Vec<(String, String)>),
}

/// What the page knows of the open trace.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Summary {
    /// `None` if there is no timeline to show.
    pub span: Option<Span>,
    pub wall_offset_ns: Option<i64>,
    pub has_states: bool,
    /// Whether it can have a critical path.
    pub has_activity: bool,
    pub has_events: bool,
    /// The names of those that apply.
    pub analyses: Vec<String>,
    /// What a flame graph can show.
    pub measures: Vec<Measure>,
    pub parts: Vec<Part>,
    pub warnings: Vec<String>,
    /// How much was lost, in words.
    pub losses: Option<String>,
    pub lost: Vec<Span>,
}

/// A file, or a set of them, that can be shifted by itself.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub facts: Vec<(String, String)>,
    pub notes: Vec<String>,
    pub offset_ns: i64,
    /// The offset with which it would start where the first part does. `None` if it has no times.
    pub aligning_offset_ns: Option<i64>,
}

pub fn to_bytes(value: &impl Serialize) -> Uint8Array {
    // Only a sequence of unknown length can fail, and no message has one.
    postcard::to_stdvec(value)
        .unwrap_or_default()
        .as_slice()
        .into()
}

pub fn pack(message: &impl Serialize, attachments: &Array) -> Array {
    Array::of1(&to_bytes(message)).concat(attachments)
}

pub fn unpack<T: DeserializeOwned>(data: &JsValue) -> Option<(T, Array)> {
    let parts: Array = data.clone().dyn_into().ok()?;
    Some((
        postcard::from_bytes(&Uint8Array::new(&parts.shift()).to_vec()).ok()?,
        parts,
    ))
}

/// The message of something that JavaScript threw.
pub fn describe(error: &JsValue) -> String {
    let message = js_sys::Reflect::get(error, &"message".into())
        .ok()
        .and_then(|message| message.as_string());
    message
        .or_else(|| error.as_string())
        .unwrap_or_else(|| "unknown error".to_owned())
}
