//! Reads the `command` argument into steps and the order between them. It refuses a bad plan whole.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::{Map, Value};

use super::interpreter::Interpreter;
use crate::outcome::{Result, ToolError, error};
use crate::policy::Variables;
use crate::process::{Action, Step};
use crate::text::{clip, did_you_mean};
use crate::tool::ToolContext;

const MAX_STEPS: usize = 1000;
pub(super) const MAX_COMMAND_BYTES: usize = 1024 * 1024;

/// Flattens `command` into steps. With no `interpreter`, the steps can be shown but not run.
pub(crate) fn parse(
    command: &Value,
    parallel: bool,
    context: &ToolContext,
    interpreter: Option<&Interpreter>,
) -> Result<Vec<Step>> {
    let mut parser = PlanParser { context, interpreter, steps: Vec::new(), ids: HashMap::new(), waits: Vec::new() };
    match command {
        Value::Array(list) if list.is_empty() => return Err(malformed("command", "is an empty list")),
        Value::Array(list) => {
            for (index, step) in list.iter().enumerate() {
                let earlier = if parallel { Vec::new() } else { (0..parser.steps.len()).rev().collect() };
                parser.step(step, &format!("command[{index}]"), &earlier)?;
            }
        }
        line => parser.step(line, "command", &[])?,
    }
    parser.finish()
}

struct PlanParser<'a> {
    context: &'a ToolContext,
    interpreter: Option<&'a Interpreter>,
    steps: Vec<Step>,
    /// The steps that each `id` names. A group's id names all of its steps.
    ids: HashMap<&'a str, Range<usize>>,
    waits: Vec<After<'a>>,
}

/// One `after`. It is resolved at the end, because it may name a step that is written later.
struct After<'a> {
    steps: Range<usize>,
    ids: Vec<&'a str>,
    /// Where in the argument it was written.
    location: String,
}

impl<'a> PlanParser<'a> {
    /// Adds the steps in `step`, which stands at `location` in the argument and runs after the steps in `follows`.
    fn step(&mut self, step: &'a Value, location: &str, follows: &[usize]) -> Result<()> {
        match step {
            Value::String(line) => self.command(line, location, follows),
            Value::Array(group) if group.is_empty() => Err(malformed(location, "is an empty list")),
            Value::Array(group) => {
                for (index, step) in group.iter().enumerate() {
                    self.step(step, &format!("{location}[{index}]"), follows)?;
                }
                Ok(())
            }
            Value::Object(fields) => self.object(fields, location, follows),
            _ => Err(malformed(location, "must be a command, a list or an object")),
        }
    }

    fn object(&mut self, fields: &'a Map<String, Value>, location: &str, follows: &[usize]) -> Result<()> {
        const KEYS: [&str; 6] = ["run", "parallel", "tool", "input", "id", "after"];
        if let Some(key) = fields.keys().find(|key| !KEYS.contains(&key.as_str())) {
            let (key, hint) = (clip(key, 60), did_you_mean(key, KEYS));
            return Err(error!(
                InvalidArguments,
                "`{location}.{key}` is not a known name.{hint} Allowed: {}.",
                KEYS.join(", ")
            ));
        }
        // Models fill the fields that they do not need with null or "".
        let field = |name: &str| fields.get(name).filter(|value| !value.is_null() && *value != "");
        let after = match field("after") {
            Some(Value::Array(ids)) if ids == &[""] => None,
            Some(Value::Array(ids)) => Some(ids.as_slice()),
            Some(id) => Some(std::slice::from_ref(id)),
            None => None,
        };
        // A step with `after` waits for those steps alone, and not for its turn in the list.
        let follows = if after.is_some() { &[][..] } else { follows };
        let first = self.steps.len();
        match (field("run"), field("parallel"), field("tool"), field("input")) {
            (Some(step), None, None, None) => self.step(step, &format!("{location}.run"), follows)?,
            (None, Some(group @ Value::Array(_)), None, None) => {
                self.step(group, &format!("{location}.parallel"), follows)?
            }
            (None, None, Some(Value::String(name)), input) => {
                if let Err(error) = self.context.services().look_up(self.context, name) {
                    return Err(error!(InvalidArguments, "`{location}`: {error}"));
                }
                let action = Action::Tool { name: name.clone(), input: input.cloned().unwrap_or_default() };
                self.push(format!("tool {name}"), action, follows)?;
            }
            _ => {
                return Err(malformed(
                    location,
                    "must have exactly one of `run` (a step), `parallel` (a list) and `tool` (a name, with `input`)",
                ));
            }
        }
        let own = first..self.steps.len();
        if let Some(id) = field("id") {
            let id = id.as_str().ok_or_else(|| malformed(location, "has an `id` that is not a string"))?;
            if self.ids.insert(id, own.clone()).is_some() {
                return Err(malformed(location, &format!("repeats the id `{}`", clip(id, 60))));
            }
        }
        if let Some(after) = after {
            let Some(ids) = after.iter().map(Value::as_str).collect() else {
                return Err(malformed(location, "must list ids in `after`"));
            };
            self.waits.push(After { steps: own, ids, location: location.into() });
        }
        Ok(())
    }

    fn command(&mut self, line: &str, location: &str, follows: &[usize]) -> Result<()> {
        if line.len() > MAX_COMMAND_BYTES {
            return Err(error!(
                TooLarge,
                "`{location}` has {} bytes, past the limit of {MAX_COMMAND_BYTES}. Write a script file instead.",
                line.len()
            ));
        }
        if line.trim().is_empty() || line.contains('\0') {
            return Err(malformed(location, "is empty, or holds a NUL"));
        }
        let action = match self.interpreter {
            Some(interpreter) => interpreter.action(line),
            None => Action::Command { words: Vec::new(), variables: Variables::default() },
        };
        self.push(line.into(), action, follows)
    }

    fn push(&mut self, label: String, action: Action, follows: &[usize]) -> Result<()> {
        if self.steps.len() == MAX_STEPS {
            return Err(error!(TooLarge, "a plan may have at most {MAX_STEPS} steps. Split it."));
        }
        self.steps.push(Step { label, action, follows: follows.into(), needs: Vec::new() });
        Ok(())
    }

    /// Resolves every `after`, and refuses a plan whose steps wait for each other.
    fn finish(mut self) -> Result<Vec<Step>> {
        for After { steps, ids, location } in &self.waits {
            // Nested steps can name the same ones thousands of times over, so each is counted once.
            let mut is_needed = vec![false; self.steps.len()];
            for id in ids {
                let Some(needed) = self.ids.get(id) else {
                    let hint = did_you_mean(id, self.ids.keys().copied());
                    return Err(error!(
                        InvalidArguments,
                        "`{location}` waits for `{}`, but no step has that id.{hint} Name the `id` of a step.",
                        clip(id, 60)
                    ));
                };
                is_needed[needed.clone()].fill(true);
            }
            let needed: Vec<_> = (0..is_needed.len()).filter(|step| is_needed[*step]).collect();
            for step in &mut self.steps[steps.clone()] {
                step.needs.retain(|known| !is_needed[*known]);
                step.needs.extend(&needed);
            }
        }
        let order = start_order(&self.steps).map_err(|stuck| {
            error!(
                InvalidArguments,
                "the steps wait for each other in a cycle, so step {} could never start. Check their `after`.",
                stuck + 1
            )
        })?;
        // `after` may name a step that is written later. That step, and those up to it, cannot then wait their turn
        // behind the one that needs it. `reach` holds the last step that each one needs, directly or through others.
        let mut reach: Vec<_> = (0..self.steps.len()).collect();
        for index in order {
            reach[index] = self.steps[index].needs.iter().map(|needed| reach[*needed]).fold(index, usize::max);
        }
        for step in &mut self.steps {
            let turn = step.follows.len();
            step.follows.retain(|earlier| reach[*earlier] < turn);
        }
        Ok(self.steps)
    }
}

/// Sorts the steps so that each comes after those that it needs. The error is a step that could never start.
fn start_order(steps: &[Step]) -> Result<Vec<usize>, usize> {
    let mut unmet: Vec<_> = steps.iter().map(|step| step.needs.len()).collect();
    let mut waiters = vec![Vec::new(); steps.len()];
    for (index, step) in steps.iter().enumerate() {
        for &needed in &step.needs {
            waiters[needed].push(index);
        }
    }
    let mut ready: Vec<_> = (0..steps.len()).filter(|step| unmet[*step] == 0).collect();
    let mut order = Vec::new();
    while let Some(step) = ready.pop() {
        order.push(step);
        for &waiter in &waiters[step] {
            unmet[waiter] -= 1;
            if unmet[waiter] == 0 {
                ready.push(waiter);
            }
        }
    }
    match unmet.iter().position(|count| *count > 0) {
        Some(stuck) => Err(stuck),
        None => Ok(order),
    }
}

fn malformed(location: &str, problem: &str) -> ToolError {
    error!(InvalidArguments, "`{location}` {problem}. Nothing was run. Correct it, and send all of it again.")
}
