//! The service: its settings, routes and workers.
