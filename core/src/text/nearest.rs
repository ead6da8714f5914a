//! Shows a caller whose old text is not in the file which lines come nearest, so that it can copy them.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::fold::fold;
use super::messages::clip;

const MAX_QUOTED_LINES: usize = 24;

/// The part of a `no_match` message that quotes the `lines` most like `wanted`, or gives advice if none are alike.
pub(super) fn describe_nearest(lines: &[&str], wanted: &[&str]) -> String {
    let Some(start) = start_by_shared_lines(lines, wanted).or_else(|| start_by_similar_line(lines, wanted)) else {
        return "Nothing in the file is close to it. Read the file again.".into();
    };
    let mut pairs = lines[start..].iter().zip(wanted);
    let first_difference = pairs.position(|(found, given)| fold(found) != fold(given)).unwrap_or(0);
    let from = start + first_difference.saturating_sub(MAX_QUOTED_LINES / 2);
    let to = lines.len().min(start + wanted.len()).min(from + MAX_QUOTED_LINES);
    let quoted: Vec<_> = lines[from..to].iter().map(|line| clip(line, 300)).collect();
    let differing = start + first_difference + 1;
    format!(
        "Copy the text as the file has it. The nearest is lines {}-{to}, which first differ at line {differing}:\n{}",
        from + 1,
        quoted.join("\n")
    )
}

/// Guesses where `wanted` starts. Each line that it shares with the file votes for a start, weighted by its length.
fn start_by_shared_lines(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    // In reverse, so that a repeated line keeps its first offset.
    let offsets: HashMap<&str, usize> = wanted.iter().enumerate().rev().map(|(at, line)| (line.trim(), at)).collect();
    let mut votes = vec![0; lines.len()];
    for (at, line) in lines.iter().enumerate() {
        if let Some(offset) = offsets.get(line.trim()) {
            votes[at.saturating_sub(*offset)] += line.trim().len();
        }
    }
    let (start, best) = first_highest(votes)?;
    // A shared brace or two is no evidence.
    if best > 3 { Some(start) } else { None }
}

/// Guesses where `wanted` starts from the line that is most like its longest one.
fn start_by_similar_line(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let (offset, longest) = wanted.iter().enumerate().max_by_key(|(_, line)| line.trim().len())?;
    let bigrams: HashSet<&[u8]> = longest.trim().as_bytes().windows(2).collect();
    // This is roughly Dice's coefficient over pairs of bytes, in percent.
    let similarity = |line: &str| {
        let shared = line.as_bytes().windows(2).filter(|bigram| bigrams.contains(bigram)).count();
        200 * shared.min(bigrams.len()) / (line.len() + bigrams.len() + 1)
    };
    let (at, best) = first_highest(lines.iter().map(|line| similarity(line.trim())))?;
    if best >= 25 { Some(at.saturating_sub(offset)) } else { None }
}

/// The index and the value of the first of the highest scores.
fn first_highest(scores: impl IntoIterator<Item = usize>) -> Option<(usize, usize)> {
    scores.into_iter().enumerate().min_by_key(|(_, score)| Reverse(*score))
}
