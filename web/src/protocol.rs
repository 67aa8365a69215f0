//! What the page and the worker say to each other. A message is an array: its bytes, then any blobs.

use js_sys::{Array, Uint8Array};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tracewell::analysis::stacks::{Measure, TreeRequest};
use tracewell::grid::View;
use tracewell::model::RowId;
use tracewell::time::Span;
use tracewell::timeline::{Arrangement, BandId, Camera, Clock, Colouring, EventFilter, Lens, Search, Target};
use wasm_bindgen::{JsCast, JsValue};

/// Each says what it is answered with.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Names and addresses; the files with no address come as blobs. Parts keep the offsets that they had. [`Summary`].
    Open(Vec<(String, Option<String>)>, Vec<Part>),
    /// What to add to the times of each part. [`Summary`].
    Shift(Vec<i64>),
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
    /// `Details`.
    Details(RowId, Colouring),
    /// `Option<Comparison>`.
    Compare(RowId, Option<Range>),
    /// `Option<Found>`.
    Search(Search),
    /// `Option<(u64, RowId)>`.
    NextHit { from: Option<RowId>, ts_ns: i64, is_forward: bool },
    /// `Page`.
    Page { question: Question, view: View, clock: Clock, first: u32, count: u32 },
    /// `String`.
    Csv(Question, View),
    /// `Chart`.
    Chart(Picture, Option<Range>, Lens),
    /// For the pointer on the last chart. `Option<Spot>`.
    Spot(Lens, f64, f64),
    /// The same for a click.
    Choose(Lens, f64, f64),
    /// With the name of an exporter. What the format left out, as `Vec<String>`, and the file as a blob.
    Export(String, Option<Span>),
}

pub type Kind = std::mem::Discriminant<Request>;

impl Request {
    pub fn kind(&self) -> Kind {
        std::mem::discriminant(self)
    }

    /// Quick requests come with every frame, so they queue behind the last one. The others cancel it.
    pub fn waits_its_turn(&self) -> bool {
        matches!(self, Self::Scene(_) | Self::Overview(_) | Self::Probe(..) | Self::Spot(..))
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
        Self { span: Span::new(one_ns.min(other_ns), one_ns.max(other_ns)), bands }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub subject: Subject,
    pub range: Option<Range>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    Analysis { name: String, settings: Vec<(String, String)> },
    Events(EventFilter),
}

/// The analysis whose table is drawn as a heat map.
pub const HEAT_ANALYSIS: &str = "systime";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Picture {
    Flame(TreeRequest),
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
#[derive(Clone, Serialize, Deserialize)]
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
    postcard::to_stdvec(value).unwrap_or_default().as_slice().into()
}

pub fn pack(message: &impl Serialize, attachments: &Array) -> Array {
    Array::of1(&to_bytes(message)).concat(attachments)
}

pub fn unpack<T: DeserializeOwned>(data: &JsValue) -> Option<(T, Array)> {
    let parts: Array = data.clone().dyn_into().ok()?;
    Some((postcard::from_bytes(&Uint8Array::new(&parts.shift()).to_vec()).ok()?, parts))
}

/// The message of something that JavaScript threw.
pub fn describe(error: &JsValue) -> String {
    let message = js_sys::Reflect::get(error, &"message".into()).ok().and_then(|message| message.as_string());
    message.or_else(|| error.as_string()).unwrap_or_else(|| "unknown error".to_owned())
}
