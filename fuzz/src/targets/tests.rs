use std::fs;
use std::path::Path;

use super::TARGETS;

/// A seed that is refused leads the fuzzer to little but the refusal.
#[test]
fn each_target_accepts_its_seeds_and_survives_their_mutants() {
    for target in &TARGETS {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(target.name);
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let seed = fs::read(&path).unwrap();
            assert!((target.run)(&seed), "{} is refused", path.display());
            for mutant in (0..10).filter_map(|number| target.mutate(&seed, number)) {
                (target.run)(&mutant);
            }
        }
    }
}
