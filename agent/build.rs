//! Lists the files of the bundled viewer for the agent to embed. It builds with none, too.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=viewer");
    let mut entries = Vec::new();
    for file in fs::read_dir("viewer")? {
        if let Some(name) = file?
            .file_name()
            .to_str()
            .and_then(|name| name.strip_suffix(".gz"))
        {
            let path = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/viewer/{name}.gz")"#);
            entries.push(format!("({name:?}, include_bytes!({path}))"));
        }
    }
    entries.sort();
    let folder = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    fs::write(
        Path::new(&folder).join("viewer.rs"),
        format!("&[{}]", entries.join(", ")),
    )
}
