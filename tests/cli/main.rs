//! End-to-end tests of the command line. They are one program, since each test program costs a link.

mod kernel_corpus;
mod chrome;
mod contract;
mod support;
