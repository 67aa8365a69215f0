#[cfg(target_os = "linux")]
mod events;
#[cfg(target_os = "linux")]
mod record;

fn main() {}
