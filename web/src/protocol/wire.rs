//! How messages are encoded.
//!
//! A message is a JavaScript array. Its first element is a value in postcard's encoding. The others are attachments,
//! such as blobs, which the browser passes between threads by itself.

use js_sys::{Array, Uint8Array};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use wasm_bindgen::{JsCast, JsValue};
use web_sys::Blob;

/// A message from a worker to the page.
#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// The request with this id has ended. If it succeeded, the attachments are the parts of its [`Reply`].
    Reply(u32, Result<(), String>),
    /// How many bytes of the files that are being opened have been read.
    Progress { read: u64, size: u64 },
    /// How many events a long request has read so far, or `None` once it has ended.
    Working(Option<u64>),
}

/// A value that can be sent as the attachments of a [`Notice::Reply`].
pub trait Reply: Sized {
    fn encode(self) -> Array;
    fn decode(parts: &Array) -> Result<Self, String>;
}

impl<T: Serialize + DeserializeOwned> Reply for T {
    fn encode(self) -> Array {
        Array::of1(&to_bytes(&self))
    }

    fn decode(parts: &Array) -> Result<Self, String> {
        from_bytes(&parts.get(0)).map_err(|error| error.to_string())
    }
}

/// A file for the user to save.
pub struct SavedFile {
    pub content: Blob,
    /// What was left out or masked, in sentences.
    pub remarks: Vec<String>,
}

impl Reply for SavedFile {
    fn encode(self) -> Array {
        Array::of2(&to_bytes(&self.remarks), &self.content)
    }

    fn decode(parts: &Array) -> Result<Self, String> {
        Ok(Self {
            remarks: Reply::decode(parts)?,
            content: parts.get(1).unchecked_into(),
        })
    }
}

/// A `.twl` file that holds the result of a query as a track.
pub struct TrackFile(pub Uint8Array);

impl Reply for TrackFile {
    fn encode(self) -> Array {
        Array::of1(&self.0)
    }

    fn decode(parts: &Array) -> Result<Self, String> {
        Ok(Self(parts.get(0).unchecked_into()))
    }
}

pub fn pack(message: &impl Serialize, attachments: &Array) -> Array {
    Array::of1(&to_bytes(message)).concat(attachments)
}

/// Returns the message and its attachments, or `None` if `data` is not such a message.
pub fn unpack<T: DeserializeOwned>(data: &JsValue) -> Option<(T, Array)> {
    let parts: Array = data.clone().dyn_into().ok()?;
    let message = from_bytes(&parts.shift()).ok()?;
    Some((message, parts))
}

fn to_bytes(value: &impl Serialize) -> Uint8Array {
    // Encoding fails only for a sequence of unknown length, and no message has one.
    let bytes = postcard::to_stdvec(value).unwrap_or_default();
    Uint8Array::from(bytes.as_slice())
}

fn from_bytes<T: DeserializeOwned>(bytes: &JsValue) -> postcard::Result<T> {
    postcard::from_bytes(&Uint8Array::new(bytes).to_vec())
}
