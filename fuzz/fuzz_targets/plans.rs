//! Checks that a plan's steps keep their order and can all start, and that the command rules see each of them.
//!
//! The input is the JSON of `cmd`'s `command`. It is parsed into steps, and none is run.

#![no_main]

mod support;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::LazyLock;

use serde_json::{Value, json};
use toolhaft::fuzzing::{self, Step};
use toolhaft::{ErrorCode, Settings, Toolkit};

static KIT: LazyLock<Toolkit> = LazyLock::new(|| {
    let settings = json!({"toolsets": ["files"], "roots": [support::folder().join("root")]});
    Toolkit::new(Settings::from_json(settings).unwrap()).unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(plan) = serde_json::from_slice::<Value>(input) else { return };
    for parallel in [false, true] {
        match fuzzing::plan(&KIT, &plan, parallel) {
            Ok(steps) => check(&plan, parallel, &steps),
            Err(error) => assert!(matches!(error.code(), ErrorCode::InvalidArguments | ErrorCode::TooLarge), "{error}"),
        }
    }
});

fn check(plan: &Value, parallel: bool, steps: &[Step]) {
    assert!((1..=1000).contains(&steps.len()));
    let commands: Vec<_> = steps.iter().filter_map(|step| step.command.clone()).collect();
    assert_eq!(fuzzing::judged_commands(plan), commands, "the rules see just what would run");
    every_step_can_start(steps);

    let mut written = Written::default();
    let top = plan.as_array().map_or(std::slice::from_ref(plan), Vec::as_slice);
    let top_level: Vec<_> = top.iter().map(|step| written.read(step)).collect();
    assert_eq!(written.count, steps.len());
    for (index, step) in steps.iter().enumerate() {
        let after = written.waits.iter().filter(|(waiting, _)| waiting.contains(&index));
        let needed: BTreeSet<_> = after.flat_map(|(_, id)| written.ids[id].clone()).collect();
        assert_eq!(step.needs.iter().copied().collect::<BTreeSet<_>>(), needed);
        assert_eq!(step.needs.len(), needed.len(), "repeats would let a short plan fill the memory");

        let earlier = if parallel { 0 } else { top_level.iter().find(|range| range.contains(&index)).unwrap().start };
        assert!(step.follows.iter().all(|other| *other < earlier));
        assert!(written.has_after || step.follows.len() == earlier, "steps keep their written order");
    }
}

fn every_step_can_start(steps: &[Step]) {
    let mut ended = vec![false; steps.len()];
    let is_ready = |step: &Step, ended: &[bool]| step.follows.iter().chain(&step.needs).all(|other| ended[*other]);
    while let Some(next) = (0..steps.len()).find(|at| !ended[*at] && is_ready(&steps[*at], &ended)) {
        ended[next] = true;
    }
    assert!(!ended.contains(&false), "{steps:?}");
}

/// A second reading of a plan that is known to be well formed.
#[derive(Default)]
struct Written<'a> {
    count: usize,
    /// The steps that each `id` names.
    ids: HashMap<&'a str, Range<usize>>,
    /// Each use of `after`: the steps that wait, and the `id` that they wait for.
    waits: Vec<(Range<usize>, &'a str)>,
    has_after: bool,
}

impl<'a> Written<'a> {
    /// Reads a step or a group, and returns the indices of the steps in it.
    fn read(&mut self, step: &'a Value) -> Range<usize> {
        let first = self.count;
        if let Value::Array(group) = step {
            for inner in group {
                self.read(inner);
            }
        } else if let Some(inner) = [&step["run"], &step["parallel"]].into_iter().find(|inner| !inner.is_null()) {
            self.read(inner);
        } else {
            self.count += 1;
        }
        let own = first..self.count;
        if let Some(id) = step["id"].as_str() {
            self.ids.insert(id, own.clone());
        }
        let after = &step["after"];
        let ids = after.as_array().into_iter().flatten().chain([after]).filter_map(Value::as_str);
        self.waits.extend(ids.map(|id| (own.clone(), id)));
        self.has_after |= !after.is_null();
        own
    }
}
