//! Answers requests from a fixed set of open files. No part of a request ever becomes a path on disk.

use std::collections::HashMap;
use std::net::TcpListener;
use std::ops::Range;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::connect_info::{ConnectInfo, Connected};
use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header, uri::Authority};
use axum::response::{IntoResponse, Response};
use axum::serve::IncomingStream;
use tracewell::source::ReadAt;

use super::access::Roots;
use super::peer;

const PIECE_BYTES: u64 = 1 << 20;

pub struct Resource {
    pub media_type: &'static str,
    pub bytes: Arc<dyn ReadAt>,
}

/// By the path of their URL, after its root.
pub type Resources = HashMap<String, Resource>;

struct Site {
    roots: Roots,
    resources: Resources,
}

#[derive(Clone)]
struct Client {
    uid: Option<u32>,
}

impl Connected<IncomingStream<'_, tokio::net::TcpListener>> for Client {
    fn connect_info(connection: IncomingStream<'_, tokio::net::TcpListener>) -> Self {
        // Otherwise each small range waits 40 ms for an acknowledgement.
        let _ = connection.io().set_nodelay(true);
        let server = connection.io().local_addr().ok();
        Self {
            uid: server.and_then(|server| peer::uid_of_client(*connection.remote_addr(), server)),
        }
    }
}

pub fn serve(listener: TcpListener, roots: Roots, resources: Resources) -> std::io::Result<()> {
    listener.set_nonblocking(true)?;
    let router = axum::Router::new()
        .fallback(answer)
        .with_state(Arc::new(Site { roots, resources }));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        axum::serve(
            listener,
            router.into_make_service_with_connect_info::<Client>(),
        )
        .await
    })
}

async fn answer(
    State(site): State<Arc<Site>>,
    ConnectInfo(client): ConnectInfo<Client>,
    request: Request,
) -> Response {
    if !request.headers().get(header::HOST).is_some_and(is_loopback) {
        return (
            StatusCode::FORBIDDEN,
            "This server answers only as localhost.\n",
        )
            .into_response();
    }
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        return (
            StatusCode::METHOD_NOT_ALLOWED,
            [(header::ALLOW, "GET, HEAD")],
        )
            .into_response();
    }
    let not_found = || {
        (
            StatusCode::NOT_FOUND,
            "Use the whole URL that `agent open` printed.\n",
        )
            .into_response()
    };
    let Some((audience, name)) = site.roots.resolve(request.uri().path()) else {
        return not_found();
    };
    if !audience.admits(client.uid) {
        return (StatusCode::FORBIDDEN, audience.refusal()).into_response();
    }
    let Some(Resource { media_type, bytes }) = site.resources.get(name) else {
        return not_found();
    };
    let common = [
        (header::CONTENT_TYPE, *media_type),
        (header::ACCEPT_RANGES, "bytes"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (
            HeaderName::from_static("cross-origin-resource-policy"),
            "same-origin",
        ),
    ];
    let size = bytes.size();
    let ranges =
        single_range(&request).and_then(|range| http_range_header::parse_range_header(range).ok());
    let ranges = ranges.map(|ranges| ranges.validate(size));
    match ranges.as_ref().map(|ranges| ranges.as_deref()) {
        Some(Ok([range])) if *range.end() < size => {
            let part = [(
                header::CONTENT_RANGE,
                format!("bytes {}-{}/{size}", range.start(), range.end()),
            )];
            (
                StatusCode::PARTIAL_CONTENT,
                common,
                part,
                body(bytes, *range.start()..range.end() + 1),
            )
                .into_response()
        }
        Some(_) => (
            StatusCode::RANGE_NOT_SATISFIABLE,
            [(header::CONTENT_RANGE, format!("bytes */{size}"))],
        )
            .into_response(),
        None => (common, body(bytes, 0..size)).into_response(),
    }
}

/// HTTP defines ranges for GET alone, and lets a server answer several with the whole. We give no validator that an
/// `If-Range` could match.
fn single_range(request: &Request) -> Option<&str> {
    let range = request.headers().get(header::RANGE)?.to_str().ok()?;
    let is_plain =
        request.method() == Method::GET && !request.headers().contains_key(header::IF_RANGE);
    (is_plain && !range.contains(',')).then_some(range)
}

/// A site that points its own name at this address still sends that name. Any port will do: `ssh -L` changes it.
fn is_loopback(host: &HeaderValue) -> bool {
    let is_local = |host: &str| {
        ["localhost", "127.0.0.1", "[::1]"]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(host))
    };
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| is_local(authority.host()))
}

fn body(bytes: &Arc<dyn ReadAt>, range: Range<u64>) -> Response {
    let bytes = bytes.clone();
    let end = range.end;
    let length = range.end - range.start;
    let pieces = range
        .step_by(PIECE_BYTES as usize)
        .map(move |at| bytes.read_vec(at, PIECE_BYTES.min(end - at)));
    (
        [(header::CONTENT_LENGTH, length)],
        Body::from_stream(futures_util::stream::iter(pieces)),
    )
        .into_response()
}
