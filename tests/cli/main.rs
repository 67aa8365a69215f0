//! End-to-end tests of the command line. They are one program, since each test program costs a link.

mod chrome;
mod contract;
mod ctf;
mod kernel_corpus;
mod strace;
mod support;
