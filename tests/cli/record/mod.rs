//! `agent record`, on workloads whose answer is known.

mod bad_days;
mod command;
mod crowds;
mod guest;
mod known;
mod lab;
mod options;
mod why;
