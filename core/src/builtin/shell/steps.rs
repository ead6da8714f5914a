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

/// With no `interpreter`, the steps can be shown but not run.
pub(crate) fn parse(
    command: &Value,
    parallel: bool,
    context: &ToolContext,
    interpreter: Option<&Interpreter>,
) -> Result<Vec<Step>> {
    let mut reader = Reader { context, interpreter, steps: Vec::new(), ids: HashMap::new(), waits: Vec::new() };
    match command {
        Value::Array(list) if list.is_empty() => return Err(malformed("command", "is an empty list")),
        Value::Array(list) => {
            for (index, step) in list.iter().enumerate() {
                let earlier: Vec<_> = (0..reader.steps.len()).rev().filter(|_| !parallel).collect();
                reader.step(step, &format!("command[{index}]"), &earlier)?;
            }
        }
        line => reader.step(line, "command", &[])?,
    }
    reader.finish()
}

struct Reader<'a> {
    context: &'a ToolContext,
    interpreter: Option<&'a Interpreter>,
    steps: Vec<Step>,
    ids: HashMap<&'a str, Range<usize>>,
    /// Steps, the ids that they wait for, and where that was written.
    waits: Vec<(Range<usize>, Vec<&'a str>, String)>,
}

impl<'a> Reader<'a> {
    fn step(&mut self, step: &'a Value, place: &str, follows: &[usize]) -> Result<()> {
        match step {
            Value::String(line) => self.command(line, place, follows),
            Value::Array(group) if group.is_empty() => Err(malformed(place, "is an empty list")),
            Value::Array(group) => group
                .iter()
                .enumerate()
                .try_for_each(|(index, step)| self.step(step, &format!("{place}[{index}]"), follows)),
            Value::Object(fields) => self.object(fields, place, follows),
            _ => Err(malformed(place, "must be a command, a list or an object")),
        }
    }

    fn object(&mut self, fields: &'a Map<String, Value>, place: &str, follows: &[usize]) -> Result<()> {
        const KEYS: [&str; 6] = ["run", "parallel", "tool", "input", "id", "after"];
        if let Some(key) = fields.keys().find(|key| !KEYS.contains(&key.as_str())) {
            let (key, hint) = (clip(key, 60), did_you_mean(key, KEYS));
            return Err(error!(
                InvalidArguments,
                "`{place}.{key}` is not a known name.{hint} Allowed: {}.",
                KEYS.join(", ")
            ));
        }
        // Models fill the fields that they do not need with null or "".
        let field = |name: &str| fields.get(name).filter(|value| !value.is_null() && *value != "");
        let after = field("after").map(|after| after.as_array().map_or(std::slice::from_ref(after), Vec::as_slice));
        let after = after.filter(|ids| *ids != [""]);
        let (first, follows) = (self.steps.len(), if after.is_some() { &[][..] } else { follows });
        match (field("run"), field("parallel"), field("tool"), field("input")) {
            (Some(step), None, None, None) => self.step(step, &format!("{place}.run"), follows)?,
            (None, Some(group @ Value::Array(_)), None, None) => {
                self.step(group, &format!("{place}.parallel"), follows)?
            }
            (None, None, Some(Value::String(name)), input) => {
                self.context
                    .services()
                    .look_up(self.context, name)
                    .map_err(|error| error!(InvalidArguments, "`{place}`: {error}"))?;
                self.push(
                    format!("tool {name}"),
                    Action::Tool { name: name.clone(), input: input.cloned().unwrap_or_default() },
                    follows,
                )?;
            }
            _ => {
                return Err(malformed(
                    place,
                    "must have exactly one of `run` (a step), `parallel` (a list) and `tool` (a name, with `input`)",
                ));
            }
        }
        let own = first..self.steps.len();
        if let Some(id) = field("id") {
            let id = id.as_str().ok_or_else(|| malformed(place, "has an `id` that is not a string"))?;
            if self.ids.insert(id, own.clone()).is_some() {
                return Err(malformed(place, &format!("repeats the id `{}`", clip(id, 60))));
            }
        }
        if let Some(after) = after {
            let ids = after.iter().map(Value::as_str).collect::<Option<_>>();
            self.waits.push((own, ids.ok_or_else(|| malformed(place, "must list ids in `after`"))?, place.into()));
        }
        Ok(())
    }

    fn command(&mut self, line: &str, place: &str, follows: &[usize]) -> Result<()> {
        if line.len() > MAX_COMMAND_BYTES {
            return Err(error!(
                TooLarge,
                "`{place}` has {} bytes, past the limit of {MAX_COMMAND_BYTES}. Write a script file instead.",
                line.len()
            ));
        }
        if line.trim().is_empty() || line.contains('\0') {
            return Err(malformed(place, "is empty, or holds a NUL"));
        }
        let action = match self.interpreter {
            Some(interpreter) => interpreter.action(line),
            None => Action::Command { words: Vec::new(), variables: Variables::default() },
        };
        self.push(line.into(), action, follows)
    }

    fn push(&mut self, label: String, action: Action, follows: &[usize]) -> Result<()> {
        if self.steps.len() == MAX_STEPS {
            return Err(error!(TooLarge, "a plan may have at most {MAX_STEPS} steps."));
        }
        self.steps.push(Step { label, action, follows: follows.into(), needs: Vec::new() });
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Step>> {
        for (steps, ids, place) in &self.waits {
            // Nested steps can name the same ones thousands of times over, so each is counted once.
            let mut is_needed = vec![false; self.steps.len()];
            for id in ids {
                let Some(needed) = self.ids.get(id) else {
                    let hint = did_you_mean(id, self.ids.keys().copied());
                    return Err(error!(
                        InvalidArguments,
                        "`{place}` waits for `{}`, but no step has that id.{hint}",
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
        // `after` may name a step that is written later. That step, and those up to it, cannot then wait
        // their turn behind the one that needs it.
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

/// Every step after those that it needs, or else a step that could never start.
fn start_order(steps: &[Step]) -> Result<Vec<usize>, usize> {
    let mut open: Vec<_> = steps.iter().map(|step| step.needs.len()).collect();
    let mut waiters = vec![Vec::new(); steps.len()];
    steps
        .iter()
        .enumerate()
        .for_each(|(index, step)| step.needs.iter().for_each(|needed| waiters[*needed].push(index)));
    let (mut ready, mut order): (Vec<_>, _) = ((0..steps.len()).filter(|step| open[*step] == 0).collect(), Vec::new());
    while let Some(step) = ready.pop() {
        order.push(step);
        for &waiter in &waiters[step] {
            open[waiter] -= 1;
            ready.extend((open[waiter] == 0).then_some(waiter));
        }
    }
    open.iter().position(|count| *count > 0).map_or(Ok(order), Err)
}

fn malformed(place: &str, problem: &str) -> ToolError {
    error!(InvalidArguments, "`{place}` {problem}.")
}
