//! Shows one trace in the browser, from a loopback server that answers only the user who started it.

mod access;
mod browser;
pub mod cache;
mod http;
mod peer;

use std::fs::File;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use tracewell::export::report::Page;

use self::access::{Audience, Roots};
use self::browser::Browser;
use self::http::{Resource, Resources};
use crate::{bundle, files, terminal};

/// Tells the viewer to keep nothing in the browser's storage. Storage belongs to the port, so once the agent has ended
/// the user could not delete it, and whoever listens there next could read it.
const TEMPORARY_ORIGIN_TAG: &str = r#"<meta name="tracewell-temporary">"#;

#[derive(clap::Args, Default)]
pub struct ServeArgs {
    /// Listen on this port of 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,

    /// Only print the URL
    #[arg(long)]
    no_browser: bool,

    /// Let other users of this machine open the printed URL, if you give it to them
    #[arg(long)]
    any_user: bool,
}

/// Serves a `.twl` file until the agent is interrupted.
#[cfg(target_os = "linux")]
pub fn open(path: &std::path::Path) -> Result<()> {
    let file = File::open(path).with_context(|| format!("{}: could not open", path.display()))?;
    show(
        Some((
            &path.file_name().unwrap_or_default().to_string_lossy(),
            file,
        )),
        &ServeArgs::default(),
    )
}

/// `trace` is a name and a `.twl` file; with none, the viewer starts empty.
pub fn show(trace: Option<(&str, File)>, args: &ServeArgs) -> Result<()> {
    let resources = resources(trace)?;
    let port = args.port.unwrap_or(0);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("could not listen on port {port}"))?;
    let address = listener.local_addr()?;

    let mut roots = Roots::default();
    let audience = if args.any_user {
        Audience::Anyone
    } else {
        Audience::invoking_person()
    };
    let printed_url = url_of(address, &roots.add(audience)?);
    writeln!(std::io::stdout(), "{printed_url}")?;
    let browser = if args.no_browser {
        None
    } else {
        Browser::find()
    };
    let has_browser = browser
        .is_some_and(|browser| start_browser(browser, address, &printed_url, &mut roots).is_ok());
    if !has_browser {
        let port = address.port();
        terminal::note(&format!(
            "open that URL; from another machine, first run `ssh -L {port}:127.0.0.1:{port} THIS-HOST`"
        ));
    }
    terminal::note("serving until Ctrl-C");
    Ok(http::serve(listener, roots, resources)?)
}

/// Sends the browser to the viewer in a way that gives other local users nothing that they can use.
fn start_browser(
    browser: Browser,
    address: SocketAddr,
    printed_url: &str,
    roots: &mut Roots,
) -> Result<()> {
    let Some(uid) = browser.uid else {
        // On Windows, only administrators can read the command lines of other users.
        return Ok(browser.open(printed_url)?);
    };
    if !peer::can_identify_clients(address) {
        return Ok(browser.open_secretly(printed_url)?);
    }
    // Under WSL the browser is a Windows program, and so has no uid. Other Linux users are still refused.
    let is_wsl = std::env::var_os("WSL_DISTRO_NAME").is_some();
    let audience = if is_wsl {
        Audience::invoking_person()
    } else {
        Audience::Only(uid)
    };
    // A plain URL also suits a browser in a sandbox, which could not read a private file.
    Ok(browser.open(url_of(address, &roots.add(audience)?))?)
}

fn url_of(address: SocketAddr, root: &str) -> String {
    format!("http://{address}/{root}/")
}

fn resources(trace: Option<(&str, File)>) -> Result<Resources> {
    let mut resources = Resources::new();
    let mut add = |name: &str, media_type, bytes| {
        resources.insert(name.to_owned(), Resource { media_type, bytes })
    };
    let mut title = "Tracewell";
    let mut trace_urls = Vec::new();
    if let Some((name, file)) = trace {
        // None of the viewer's own files is in this folder.
        let url = format!("trace/{}.twl", plain_name(name.trim_end_matches(".twl")));
        add(&url, "application/octet-stream", files::bytes_of(file)?);
        trace_urls.push(url);
        title = name;
    }
    let template = bundle::text(bundle::PAGE)?;
    let page = Page {
        template: &template,
        title,
        summary_html: TEMPORARY_ORIGIN_TAG,
    }
    .linking(&trace_urls)?;
    add("", "text/html; charset=utf-8", Arc::new(page.into_bytes()));
    for (name, media_type) in bundle::assets() {
        add(name, media_type, Arc::new(bundle::bytes(name)?));
    }
    Ok(resources)
}

/// A name that needs no escaping in a URL or a shell.
fn plain_name(name: &str) -> String {
    name.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c),
        "_",
    )
}
