//! Shows one trace in the browser, from a server that only this machine can reach, at a URL that cannot be guessed.

mod browser;
pub mod cache;
mod http;

use std::fs::File;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use tracewell::export::report::Page;

use self::http::{Resource, Resources};
use crate::{bundle, files, terminal};

#[derive(clap::Args, Default)]
pub struct ServeArgs {
    /// Listen on this port of 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,

    /// Only print the URL
    #[arg(long)]
    no_browser: bool,
}

/// Serves a `.twl` file until the agent is interrupted.
#[cfg(target_os = "linux")]
pub fn open(path: &std::path::Path) -> Result<()> {
    let file = File::open(path).with_context(|| format!("{}: could not open", path.display()))?;
    show(Some((&path.file_name().unwrap_or_default().to_string_lossy(), file)), &ServeArgs::default())
}

/// `trace` is a name and a `.twl` file; with none, the viewer starts empty.
pub fn show(trace: Option<(&str, File)>, args: &ServeArgs) -> Result<()> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).context("could not make a random URL")?;
    let root = format!("/{:032x}/", u128::from_ne_bytes(random));
    let mut resources = Resources::new();
    let mut add =
        |name: &str, media_type, bytes| resources.insert(format!("{root}{name}"), Resource { media_type, bytes });
    let mut page = bundle::text(bundle::PAGE)?;
    if let Some((title, file)) = trace {
        let name = twl_name(title);
        page = Page { template: &page, title, summary_html: "" }.linking(std::slice::from_ref(&name))?;
        add(&name, "application/octet-stream", files::bytes_of(file)?);
    }
    add("", "text/html; charset=utf-8", Arc::new(page.into_bytes()));
    for (name, media_type) in bundle::assets() {
        add(name, media_type, Arc::new(bundle::bytes(name)?));
    }

    let port = args.port.unwrap_or(0);
    let listener =
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(|| format!("could not listen on port {port}"))?;
    let address = listener.local_addr()?;
    let url = format!("http://{address}{root}");
    writeln!(std::io::stdout(), "{url}")?;
    if args.no_browser || !browser::start(&url) {
        let port = address.port();
        terminal::note(&format!(
            "open that URL; from another machine, first run `ssh -L {port}:127.0.0.1:{port} THIS-HOST`"
        ));
    }
    terminal::note("serving until Ctrl-C");
    Ok(http::serve(listener, resources)?)
}

/// A path that needs no escaping in a URL, and that none of the viewer's own files has.
fn twl_name(title: &str) -> String {
    let plain = title.trim_end_matches(".twl").replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_");
    format!("trace/{plain}.twl")
}
