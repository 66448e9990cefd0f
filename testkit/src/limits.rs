//! Ties a test to its row in `docs/limits.md`, so that the page and the code cannot part ways.

use std::fmt::Display;
use std::time::Duration;

/// Lists the rows of the page, each as what is limited and the text of its limit.
pub fn rows() -> Vec<(String, String)> {
    let page = std::fs::read_to_string(crate::tools::checkout().join("docs/limits.md"));
    let page = page.expect("the page can be read");
    let cells = page.lines().filter_map(|line| {
        let mut cells = line.strip_prefix("| ")?.split(" | ").map(str::to_owned);
        cells.next().zip(cells.next())
    });
    cells.filter(|(what, _)| what != "What").collect()
}

/// Reads the first figure in a cell, such as `4 MiB`. Sizes are in bytes, times in seconds.
fn figure_of(cell: &str) -> usize {
    let mut words = cell.split(' ').map(|word| word.replace([',', '.', ';'], ""));
    let number: usize = words.find_map(|it| it.parse().ok()).expect("a whole number");
    number
        * match words.next().as_deref() {
            Some("KiB") => 1 << 10,
            Some("MiB") => 1 << 20,
            Some("GiB") => 1 << 30,
            Some("minute" | "minutes") => 60,
            Some("hour" | "hours") => 3600,
            _ => 1,
        }
}

/// Returns `figure`, and fails unless the row states it.
#[track_caller]
pub fn stated(row: &str, figure: usize) -> usize {
    let found = Vec::from_iter(rows().into_iter().filter(|(what, _)| what == row));
    let [(_, cell)] = &found[..] else { panic!("docs/limits.md needs one row {row:?}") };
    assert_eq!(figure_of(cell), figure, "docs/limits.md has {cell:?} for {row:?}");
    figure
}

/// As [`stated`], for a time.
#[track_caller]
pub fn stated_time(row: &str, seconds: usize) -> Duration {
    Duration::from_secs(stated(row, seconds) as u64)
}

/// Fails unless the row states `figure`, `attempt` succeeds with it, and one more is refused in the
/// words of `refusal`, in which `…` stands for any text.
#[track_caller]
pub fn holds<T, E: Display>(
    row: &str,
    figure: usize,
    refusal: &str,
    attempt: impl Fn(usize) -> Result<T, E>,
) {
    if let Err(error) = attempt(stated(row, figure)) {
        panic!("{row}: {figure} is refused: {error:#}");
    }
    let Err(error) = attempt(figure + 1) else { panic!("{row}: {} is accepted", figure + 1) };
    let said = format!("{error:#}");
    let rest = refusal.split('…').try_fold(&*said, |rest, part| Some(rest.split_once(part)?.1));
    assert!(rest.is_some(), "{row}: expected {refusal:?} in {said:?}");
}

/// Fails unless the row states `figure`, and `left_out` counts nothing with it and one with one more.
#[track_caller]
pub fn cuts(row: &str, figure: usize, left_out: impl Fn(usize) -> usize) {
    assert_eq!([stated(row, figure), figure + 1].map(left_out), [0, 1], "{row}");
}

/// Joins `count` copies of a text, in each of which `#` is its number from 0.
pub fn numbered(count: usize, text: &str) -> String {
    (0..count).map(|nth| text.replace('#', &nth.to_string())).collect()
}
