//! The parsers under libFuzzer. `scripts/fuzz` builds and runs it, and `STACKGATE_FUZZ_TARGET` picks one.
//!
//! The product has no Rust API and takes long to build, so this includes just the sources that parse.

#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../src/catalog/mod.rs"]
mod catalog;
#[path = "../../src/config/mod.rs"]
mod config;
#[path = "../../src/files.rs"]
mod files;
#[path = "../../src/graph/mod.rs"]
mod graph;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/package/mod.rs"]
mod package;
#[path = "../../src/template/mod.rs"]
mod template;

#[path = "../../src/gate"]
mod gate {
    mod codeowners;
    mod path_pattern;
    pub use codeowners::CodeOwners;
}
#[path = "../../src/pull"]
mod pull {
    mod command;
    mod urgent;
    pub use command::Command;
}
#[path = "../../src/render"]
mod render {
    mod escape;
    pub use escape::plain;
}
#[path = "../../src/source"]
mod source {
    mod artifact;
    pub use artifact::Artifact;
}

/// A parser must end by itself, so no budget stops it here.
mod budget {
    pub fn checkpoint() {}
}

mod targets;

use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use targets::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("STACKGATE_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|it| it.name == name).expect("STACKGATE_FUZZ_TARGET names a target")
});

fuzz_target!(|input: &[u8]| {
    (TARGET.run)(input);
});

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    match TARGET.mutate(&data[..size], seed).filter(|it| it.len() <= most) {
        Some(mutant) => {
            data[..mutant.len()].copy_from_slice(&mutant);
            mutant.len()
        }
        None => fuzzer_mutate(data, size, most),
    }
});
