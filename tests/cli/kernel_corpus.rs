//! Kernel traces from elsewhere.
