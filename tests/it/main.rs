//! Scenarios that drive the real program, one module a topic.
