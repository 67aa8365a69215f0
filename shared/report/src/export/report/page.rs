//! The viewer's page, with a trace named in it or held in it.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::html::{escape, shortened};
use crate::import::report::{GENERATOR, TRACE_TAG};
use crate::model::Trace;
use crate::{Error, Result};

const MAX_TITLE_CHARACTERS: usize = 80;
const TITLE: &str = "<title>Tracewell</title>";
const STYLE_LINK: &str = r#"<link rel="stylesheet" href="viewer.css">"#;
const SCRIPT_LINK: &str = r#"<script src="viewer.js"></script>"#;

pub struct Page<'a> {
    /// The viewer's `index.html`.
    pub template: &'a str,
    pub title: &'a str,
    /// From [`Summary::html`](super::Summary::html); may be empty.
    pub summary_html: &'a str,
}

pub struct Assets<'a> {
    pub script: &'a str,
    pub style: &'a str,
    /// The file name and the compressed bytes of each WebAssembly module.
    pub gzipped_modules: &'a [(&'a str, Vec<u8>)],
}

/// The recorded command, or else the name of the first source. Both are taken from the trace and not from the command
/// line, so that redaction applies to them.
pub fn default_title(trace: &Trace) -> String {
    let source = trace.catalog().sources.first();
    let title = source.map(|source| {
        source
            .fact("command")
            .or(source.name.rsplit('/').next())
            .unwrap_or_default()
    });
    let title = title.filter(|title| !title.is_empty()).unwrap_or("Trace");
    shortened(title, MAX_TITLE_CHARACTERS)
}

/// A tag to put after the summary. It gives the URL fragment that the viewer opens on when its address has none.
pub fn opening_view(fragment: &str) -> String {
    format!(
        r#"<meta name="tracewell-view" content="{}">"#,
        escape(fragment)
    )
}

impl Page<'_> {
    /// A page that loads the viewer from its own folder, and the trace from `urls`, which are several if it is in parts.
    pub fn linking(&self, urls: &[String]) -> Result<String> {
        let [start, head, body, end] = self.parts()?;
        let title = escape(self.title);
        let summary = self.summary_html;
        let tag =
            |url: &String| format!(r#"<meta name="tracewell-trace" content="{}">"#, escape(url));
        let trace: String = urls.iter().map(tag).collect();
        Ok(format!(
            "{start}<title>{title}</title>\n{trace}{head}{STYLE_LINK}{body}{summary}{SCRIPT_LINK}{end}"
        ))
    }

    /// Writes a self-contained page, whose content security policy forbids any request.
    /// `write_trace` writes the `.twl`.
    pub fn write_whole(
        &self,
        assets: &Assets,
        write_trace: impl FnOnce(&mut dyn Write) -> Result<()>,
        out: &mut dyn Write,
    ) -> Result<()> {
        let [start, head, body, end] = self.parts()?;
        let title = escape(self.title);
        let summary = self.summary_html;
        // The browser hashes the text as it has parsed it: with LF for line ends, and up to the first closing tag.
        let script = assets.script.replace("\r\n", "\n");
        let script = script
            .replace("</script", r"<\/script")
            .replace("<script", r"\x3Cscript")
            .replace("<!--", r"\x3C!--");
        let hash = BASE64_STANDARD.encode(Sha256::digest(&script));
        let module = |(name, gzipped): &(&str, Vec<u8>)| {
            let id = name.replace('.', "-");
            let base64 = BASE64_STANDARD.encode(gzipped);
            format!("<script id=\"{id}\" type=\"application/octet-stream\">{base64}</script>\n")
        };
        let style = assets.style;
        let modules = assets
            .gzipped_modules
            .iter()
            .map(module)
            .collect::<String>();
        write!(
            out,
            r#"{start}{GENERATOR}
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{hash}' 'wasm-unsafe-eval'; worker-src blob:; style-src 'unsafe-inline'; img-src data: blob:; base-uri 'none'; form-action 'none'">
<title>{title}</title>{head}<style>{style}</style>{body}{summary}
<script id="viewer-js">{script}</script>
{modules}{TRACE_TAG}data-name="{title}" type="application/octet-stream">"#
        )
        .map_err(Error::Write)?;
        let mut encoder = base64::write::EncoderWriter::new(out, &BASE64_STANDARD);
        write_trace(&mut encoder)?;
        encoder
            .finish()
            .and_then(|out| write!(out, "</script>{end}"))
            .map_err(Error::Write)
    }

    /// Splits the template at its title, its style sheet and its script, and gives the four pieces around them.
    fn parts(&self) -> Result<[&str; 4]> {
        let split = || {
            let (start, rest) = self.template.split_once(TITLE)?;
            let (head, rest) = rest.split_once(STYLE_LINK)?;
            let (body, end) = rest.split_once(SCRIPT_LINK)?;
            Some([start, head, body, end])
        };
        let expected =
            || format!("the viewer's page must hold {TITLE}, {STYLE_LINK} and {SCRIPT_LINK}");
        split().ok_or_else(|| Error::Write(io::Error::other(expected())))
    }
}

/// A tag to put after the summary of a self-contained page. It holds the `.twl` of the earlier run of a comparison.
pub fn before_embedded(title: &str, twl: &[u8]) -> String {
    let title = escape(title);
    let twl = BASE64_STANDARD.encode(twl);
    format!(
        r#"<script class="before" data-name="{title}" type="application/octet-stream">{twl}</script>"#
    )
}

/// The same for a page that links to its traces.
pub fn before_linked(urls: &[String]) -> String {
    urls.iter()
        .map(|url| {
            format!(
                r#"<meta name="tracewell-before" content="{}">"#,
                escape(url)
            )
        })
        .collect()
}
