//! The bounds of a search for what a misspelt name was meant to be.

/// In bytes. CloudFormation's longest names have 255.
const MAX_NAME: usize = 255;
/// Of one search, in pairs of characters that are compared: a few milliseconds.
const MAX_COMPARED: usize = 2_000_000;

/// Lists those of `known` that a search can afford to compare with `word`. A comparison takes the
/// product of two lengths, and people choose both those and the number of names.
pub fn comparable<'a>(
    word: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> impl Iterator<Item = &'a str> {
    let (length, mut compared) = (word.len(), 0);
    let short = known.into_iter().filter(move |it| it.len().max(length) <= MAX_NAME);
    short.take_while(move |it| {
        compared += (it.len() + 4) * (length + 4);
        compared <= MAX_COMPARED
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_leaves_out_names_past_the_limit_and_ends_early_among_many() {
        let most = testkit::limits::stated("A name for which a spelling is suggested", 255);
        let (longest, longer) = ("a".repeat(most), "a".repeat(most + 1));
        let count = |word: &str, name: &str, times| comparable(word, vec![name; times]).count();
        assert_eq!(count(&longest, &longest, 1), 1);
        assert_eq!([count(&longer, "a", 1), count("a", &longer, 1)], [0, 0]);
        assert_eq!(count("network-1", "network-2", 10_000), 10_000);
        assert_eq!(count(&longest, &longest, 10_000), 29);
    }
}
