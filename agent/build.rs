//! Lets the agent build before the viewer has been bundled.

fn main() {
    println!("cargo::rerun-if-changed=viewer");
    println!("cargo::rustc-check-cfg=cfg(has_viewer)");
    if std::path::Path::new("viewer/viewer.wasm.gz").exists() {
        println!("cargo::rustc-cfg=has_viewer");
    }
}
