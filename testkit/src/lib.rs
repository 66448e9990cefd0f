//! Stand-ins and fixtures for tests, the demo and the benchmarks. None of this ships.

pub mod aws;
pub mod background;
pub mod browser;
pub mod cdk;
pub mod cdk_cli;
pub mod cli;
pub mod company;
pub mod demo;
pub mod faults;
pub mod github;
pub mod hostile;
pub mod limits;
pub mod oci;
pub mod postgres;
pub mod receiver;
pub mod sam;
pub mod tools;
pub mod world;
