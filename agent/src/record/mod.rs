pub mod symbols;
pub mod unwind;
