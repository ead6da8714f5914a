//! Ranks tools by how well they fit a query.
//!
//! The tools that the query names come first. The rest are ranked by BM25F: a term's occurrences in a tool's name,
//! description and parameters are weighted by field and summed, and BM25 is applied to that sum.
//!
//! `bench/run tool-search` measures the accuracy, so run it after a change to any of the constants.

mod fields;
mod names;
mod terms;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use self::names::{Name, NameMatch};
use self::terms::Analyzer;
use super::ToolSpec;

/// BM25's `k1`, at its usual value. The lower it is, the less a term's further occurrences add.
const K1: f32 = 1.2;
/// BM25's `b`, at its usual value. The higher it is, the less a term counts in a tool with much text.
const B: f32 = 0.75;

/// A number in a query is usually an argument, such as a date or an amount, and says little about the tool.
const NUMBER_WEIGHT: f32 = 0.2;
/// The weight of a term that only starts with the query's, as `repository` does with `repo`.
const PREFIX_WEIGHT: f32 = 0.5;
/// A shorter term is the start of too many unrelated ones.
const MIN_PREFIX_CHARS: usize = 4;
/// The rest of a longer query is ignored, which bounds the time of a search.
const MAX_QUERY_BYTES: usize = 4096;

/// An inverted index of a list of tools.
pub(crate) struct ToolIndex {
    names: Vec<Name>,
    /// These are sorted by their text, so that the terms with the same prefix are neighbours.
    terms: Vec<Term>,
}

struct Term {
    text: String,
    /// The inverse document frequency. It is higher for a term that fewer tools have.
    idf: f32,
    postings: Vec<Posting>,
}

/// A term's occurrences in one tool.
struct Posting {
    tool: usize,
    /// The sum of the occurrences' weights. In a finished index, it has been scaled by the tool's length.
    frequency: f32,
}

impl ToolIndex {
    pub(crate) fn new<'a>(specs: impl Iterator<Item = &'a ToolSpec>) -> Self {
        let mut analyzer = Analyzer::default();
        let mut names = Vec::new();
        let mut lengths = Vec::new();
        let mut postings_by_term: HashMap<String, Vec<Posting>> = HashMap::new();
        for (tool, spec) in specs.enumerate() {
            let mut length = 0.0;
            for (text, weight) in fields::weighted_texts(spec) {
                for term in analyzer.terms(text) {
                    length += weight;
                    let postings = postings_by_term.entry(term).or_default();
                    match postings.last_mut() {
                        Some(last) if last.tool == tool => last.frequency += weight,
                        _ => postings.push(Posting { tool, frequency: weight }),
                    }
                }
            }
            lengths.push(length);
            names.push(Name::new(&spec.name));
        }

        let tool_count = lengths.len() as f32;
        let mean_length = lengths.iter().sum::<f32>() / tool_count;
        let mut terms = Vec::new();
        for (text, mut postings) in postings_by_term {
            for posting in &mut postings {
                posting.frequency /= 1.0 - B + B * lengths[posting.tool] / mean_length;
            }
            // This is Lucene's form of the IDF, which stays positive for a term that most tools have.
            let idf = ((tool_count + 1.0) / (postings.len() as f32 + 0.5)).ln();
            terms.push(Term { text, idf, postings });
        }
        terms.sort_unstable_by(|left, right| left.text.cmp(&right.text));
        Self { names, terms }
    }

    /// Positions in `specs` of all that match, the best first. Those that match equally well keep their order.
    pub(crate) fn search(&self, query: &str) -> Vec<usize> {
        let query = truncated(query.trim_start(), MAX_QUERY_BYTES);
        let name_matches = names::matches(&self.names, query);
        let scores = self.scores(query);

        let is_found = |tool: &usize| name_matches[*tool] != NameMatch::None || scores[*tool] > 0.0;
        let mut found: Vec<usize> = (0..self.names.len()).filter(is_found).collect();
        found.sort_unstable_by(|&left, &right| {
            let by_name = name_matches[right].cmp(&name_matches[left]);
            let by_score = scores[right].total_cmp(&scores[left]);
            by_name.then(by_score).then(left.cmp(&right))
        });
        found
    }

    /// Returns each tool's score, which is zero if it has none of the query's terms.
    fn scores(&self, query: &str) -> Vec<f32> {
        // A word that the query repeats counts once.
        let mut query_terms = Analyzer::default().terms(query);
        let mut seen = HashSet::new();
        query_terms.retain(|term| seen.insert(term.clone()));

        let mut scores = vec![0.0; self.names.len()];
        for query_term in &query_terms {
            // Only a tool's best match counts, so that many words with the prefix do not outweigh the word itself.
            let mut best = vec![0.0_f32; self.names.len()];
            for (term, weight) in self.matching_terms(query_term) {
                for &Posting { tool, frequency } in &term.postings {
                    best[tool] = best[tool].max(weight * frequency / (frequency + K1));
                }
            }
            for (score, gain) in scores.iter_mut().zip(best) {
                *score += gain;
            }
        }
        scores
    }

    /// Returns the terms that equal `query_term` or start with it. Each has its weight, which includes the IDF.
    fn matching_terms(&self, query_term: &str) -> Vec<(&Term, f32)> {
        let is_number = query_term.chars().all(char::is_numeric);
        let is_prefix = !is_number && query_term.chars().count() >= MIN_PREFIX_CHARS;
        let start = self.terms.partition_point(|term| term.text.as_str() < query_term);

        let mut matching = Vec::new();
        // A rare word such as `listener` must not outweigh the common `list` that the query has, so the IDF of the
        // exact term is an upper bound for the others. That term sorts first.
        let mut max_idf = f32::INFINITY;
        for term in &self.terms[start..] {
            if term.text == query_term {
                max_idf = term.idf;
                matching.push((term, if is_number { NUMBER_WEIGHT * term.idf } else { term.idf }));
            } else if is_prefix && term.text.starts_with(query_term) {
                matching.push((term, PREFIX_WEIGHT * term.idf.min(max_idf)));
            } else {
                break;
            }
        }
        matching
    }
}

/// Returns as much of `text` as fits in `max_bytes`.
fn truncated(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}
