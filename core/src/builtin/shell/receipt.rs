//! Adds what a tracked job has changed to a report on it, within the output limit.

use serde_json::{Map, Value};

use crate::builtin::summary::{brief_list, fitting, not_covered_note};
use crate::outcome::Output;
use crate::process::{Job, Status};
use crate::workspace::Receipt;

/// A receipt as a report shows it. It is empty for a job that is not tracked.
#[derive(Default)]
pub(super) struct ShownReceipt {
    fields: Map<String, Value>,
    notes: Vec<String>,
    /// How much of the report's budget it takes.
    pub(super) bytes: usize,
}

impl ShownReceipt {
    /// Fits a job's receipt into what `output_bytes` leave of `budget`, or else into half of it.
    pub(super) fn new(job: &Job, status: Status, budget: usize, output_bytes: u64) -> Self {
        let Some(receipt) = job.receipt() else { return Self::default() };
        let notes = if status.has_ended() { notes(&receipt, budget) } else { vec![RUNNING.into()] };
        let note_bytes: usize = notes.iter().map(String::len).sum();
        let room = budget - output_bytes.min(budget as u64 / 2) as usize;
        let fields = fields(&receipt, room.saturating_sub(note_bytes));
        let bytes = note_bytes + serde_json::to_string(&fields).map_or(0, |json| json.len());
        Self { fields, notes, bytes }
    }

    /// Returns the receipt for a page of a job's log, and what it leaves of `budget`. A running job's page has none.
    pub(super) fn beside_log(job: &Job, status: Status, budget: usize) -> (Self, usize) {
        let receipt = if status.has_ended() { Self::new(job, status, budget, u64::MAX) } else { Self::default() };
        let left = budget.saturating_sub(receipt.bytes).max(budget / 2);
        (receipt, left)
    }

    /// Completes `output` with the report's own `notes`, and then with the receipt.
    pub(super) fn add_to(self, mut output: Output, notes: Vec<String>) -> Output {
        if let Some(value) = output.value.as_object_mut() {
            value.extend(self.fields);
        }
        output.with_notes(notes.into_iter().chain(self.notes))
    }
}

const RUNNING: &str = "Its changes are listed when it ends.";

/// Returns the fields for the report's value, in about `room` bytes.
fn fields(receipt: &Receipt, mut room: usize) -> Map<String, Value> {
    /// The keys and the id take this much.
    const OVERHEAD: usize = 120;
    room = room.saturating_sub(OVERHEAD);
    let mut fields = Map::new();
    let uncertain = fitting(&receipt.uncertain.items, room / 4);
    let not_covered = fitting(&receipt.not_covered.items, room / 4);
    let used: usize = uncertain.iter().chain(&not_covered).map(|item| item.to_string().len() + 1).sum();
    let changes = fitting(&receipt.changes.items, room - used);
    let omitted = receipt.changes.total - changes.len();

    fields.insert("changes".into(), changes.into());
    fields.insert("change_id".into(), receipt.change_id.clone().into());
    if omitted > 0 {
        fields.insert("omitted_changes".into(), omitted.into());
    }
    if receipt.uncertain.total > 0 {
        fields.insert("uncertain".into(), uncertain.into());
    }
    if receipt.not_covered.total > 0 {
        fields.insert("not_covered".into(), not_covered.into());
    }
    fields
}

fn notes(receipt: &Receipt, budget: usize) -> Vec<String> {
    let mut notes = Vec::new();
    if receipt.changes.total > 0 {
        // No system says who wrote a file, so this claims no more than is known.
        let items = receipt.changes.items.iter().map(|change| format!("{} {}", change.action, change.path));
        let changes = brief_list(items, receipt.changes.total, budget);
        notes.push(format!("Changed while it ran, by it or anyone else: {changes}."));
    }
    if receipt.uncertain.total > 0 {
        let paths = brief_list(receipt.uncertain.items.iter().cloned(), receipt.uncertain.total, budget);
        notes.push(format!("Another command ran at the same time, so it is uncertain which of them changed {paths}."));
    }
    notes.extend(not_covered_note(&receipt.not_covered.items, receipt.not_covered.total, budget));
    if let Some(problem) = &receipt.problem {
        notes.push(format!("Warning: {problem} Nothing is lost, and the next command, edit or undo tries again."));
    }
    if let Some(id) = &receipt.change_id {
        notes.push(format!("change_id: {id}"));
    }
    notes
}
