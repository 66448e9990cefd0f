//! One pull request's flow, shared by `serve` and `action`.
