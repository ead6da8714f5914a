//! A kit as the back end of an agent framework's own tools.
//!
//! Such a tool wants a file system and a way to run commands, and words its results itself. Each request here becomes
//! a call to a built-in tool, so it passes the gate and can be undone like any other. The call's context says that it
//! [serves a back end](ToolContext::serves_backend), which makes the tool give exact and whole results.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Toolkit;
use crate::os::fs;
use crate::outcome::{ErrorCode, Outcome, Output, Result, error};
use crate::pipeline::Route;
use crate::policy::Access;
use crate::settings::Seconds;
use crate::tool::ToolContext;
use crate::workspace::{Follow, Kind, ResolvedPath, Workspace, failure};

/// The fields of the operation `backend`. Bytes are in base64.
#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum BackendRequest {
    /// Gives the caller's first root. It fails if that is gone, or the kit is closed.
    Root {},
    /// Gives the caller's folder for temporary files.
    Scratch {},
    /// Gives a path's real path, and what is there, which may be nothing.
    Stat {
        path: String,
    },
    List {
        path: String,
    },
    ReadBytes {
        path: String,
    },
    WriteBytes {
        path: String,
        data: String,
    },
    /// Writes one of the framework's own files, in the scratch space. Like a kept result, it needs no tool's leave.
    WriteScratch {
        path: String,
        data: String,
    },
    Copy {
        source: String,
        destination: String,
    },
    /// Runs a command to its end.
    Run {
        command: Command,
        cwd: Option<String>,
        env: Option<BTreeMap<String, String>>,
        timeout: Option<Seconds>,
    },
    /// Calls any other built-in tool.
    Call {
        tool: String,
        arguments: Value,
    },
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a command must be a string, or a list of strings")]
pub(crate) enum Command {
    Line(String),
    /// A program and its arguments, which no shell is to read.
    Words(Vec<String>),
}

impl Toolkit {
    /// A failure that a file system would have too has the `errno` of that in its value.
    pub(super) async fn serve_backend(
        &self,
        route: Arc<Route>,
        context: &ToolContext,
        request: BackendRequest,
    ) -> Result<Outcome> {
        context.set_serves_backend();
        if self.0.mounts.is_closed() {
            return Err(error!(Cancelled, "this toolkit has been closed."));
        }
        let workspace = self.0.workspaces.files(context)?.workspace.clone();
        let has_tool = |name: &str| route.pipeline.registry.get(name, context.caller()).is_ok();

        let (tool, arguments) = match request {
            BackendRequest::Root {} => return Ok(value_only(root(&workspace))),
            BackendRequest::Scratch {} => {
                let folder = self.0.workspaces.shell(context)?.sandbox.temporary_folder(context.caller())?;
                return Ok(value_only(Ok(json!({"path": folder.to_string_lossy()}))));
            }
            BackendRequest::Stat { path } => {
                // This shows no content, so nobody is asked about it. But it is only for a caller who may read.
                let allowed = route.pipeline.registry.get("read", context.caller());
                let target = allowed.and_then(|_| workspace.resolve(&path, Access::Read, Follow::Target));
                let outcome = value_only(target.and_then(|target| stat(&target)));
                return Ok(self.with_errno(context, &workspace, "read", &path, outcome));
            }
            BackendRequest::List { path } => {
                ("tree".into(), json!({"path": path, "depth": 1, "include_ignored": true}))
            }
            BackendRequest::ReadBytes { path } => ("read".into(), json!({"path": path, "encoding": "base64"})),
            BackendRequest::WriteBytes { path, data } => ("write".into(), write_arguments(path, data)?),
            BackendRequest::WriteScratch { path, data } => {
                let files = self.0.workspaces.files(context)?;
                let work = files.write_in_scratch(context.clone(), write_arguments(path, data)?);
                return Ok(route.pipeline.run_audited(context, "write_scratch", work).await);
            }
            BackendRequest::Copy { source, destination } => {
                route.pipeline.registry.get("read", context.caller())?;
                ("write".into(), json!({"path": destination, "content": source, "encoding": "copy"}))
            }
            BackendRequest::Run { command, cwd, env, timeout } => {
                let tool = ["bash", "cmd", "shell"].into_iter().find(|name| has_tool(name)).unwrap_or("bash");
                // With its folder named, a command starts there even if the kit keeps the shell's state.
                let cwd = cwd.unwrap_or_else(|| ".".into());
                let (env, limit) = (env.unwrap_or_default(), timeout.unwrap_or(Seconds::NONE));
                let arguments =
                    json!({"command": command.into_line()?, "cwd": cwd, "env": env, "timeout": 0, "kill_after": limit});
                (tool.into(), arguments)
            }
            BackendRequest::Call { tool, arguments } => (tool, arguments),
        };
        if route.pipeline.registry.get(&tool, context.caller()).is_ok_and(|entry| !entry.is_own_built_in()) {
            return Err(error!(Unsupported, "a back end needs the built-in `{tool}`, and this kit has another."));
        }

        let path = arguments["path"].as_str().or(arguments["source"].as_str()).map(String::from);
        let mut outcome = route.run(context.clone(), tool.clone(), Ok(arguments)).await;
        if tool == "tree" {
            follow_links(&workspace, &mut outcome.value);
        }
        Ok(match path {
            Some(path) => self.with_errno(context, &workspace, &tool, &path, outcome),
            None => outcome,
        })
    }

    /// Names the error that a file system would give for the failure of `tool` on `path`.
    fn with_errno(
        &self,
        context: &ToolContext,
        workspace: &Workspace,
        tool: &str,
        path: &str,
        mut outcome: Outcome,
    ) -> Outcome {
        let Some(code) = outcome.error.as_ref().map(|error| error.code()) else { return outcome };
        let is_read_only = self.0.pipeline.config.read_only || context.caller().read_only;
        let changes_files = !matches!(tool, "read" | "tree" | "find" | "search");
        let errno = match code {
            ErrorCode::Denied | ErrorCode::UnknownTool if is_read_only && changes_files => Some("EROFS"),
            ErrorCode::Denied | ErrorCode::UnknownTool => Some("EACCES"),
            ErrorCode::TooLarge => Some("EFBIG"),
            ErrorCode::NotFound | ErrorCode::Conflict | ErrorCode::InvalidArguments => {
                let target = workspace.resolve(path, Access::Read, Follow::Target).ok();
                target.and_then(|target| errno_for(workspace, tool, code, &target))
            }
            _ => None,
        };
        outcome.value = json!({"errno": errno});
        outcome
    }
}

fn errno_for(workspace: &Workspace, tool: &str, code: ErrorCode, target: &ResolvedPath) -> Option<&'static str> {
    match (target.kind, tool) {
        (Some(Kind::Dir), "read" | "write" | "edit") => Some("EISDIR"),
        (Some(Kind::Dir), _) => None,
        (Some(_), "tree" | "find") => Some("ENOTDIR"),
        (Some(_), "mkdir") => Some("EEXIST"),
        (Some(_), _) => None,
        (None, _) => {
            let kind_of = |path: &Path| workspace.resolve(path.to_str()?, Access::Read, Follow::Target).ok()?.kind;
            match target.path.ancestors().skip(1).find_map(kind_of) {
                Some(Kind::File | Kind::Special) => Some("ENOTDIR"),
                _ if code == ErrorCode::NotFound => Some("ENOENT"),
                _ => None,
            }
        }
    }
}

impl Command {
    fn into_line(self) -> Result<String> {
        match self {
            Self::Line(line) => Ok(line),
            Self::Words(words) => shlex::try_join(words.iter().map(String::as_str))
                .map_err(|_| error!(InvalidArguments, "an argument holds a NUL, which no program can be given.")),
        }
    }
}

/// Bytes that are text go through the gate as text, so that a hook can read them.
fn write_arguments(path: String, data: String) -> Result<Value> {
    let bytes = BASE64_STANDARD.decode(&data).map_err(|_| error!(InvalidArguments, "`data` must be base64."))?;
    Ok(match String::from_utf8(bytes) {
        Ok(text) => json!({"path": path, "content": text, "encoding": "exact"}),
        Err(_) => json!({"path": path, "content": data, "encoding": "base64"}),
    })
}

fn root(workspace: &Workspace) -> Result<Value> {
    // Resolving takes a root to be there, so the disk is asked.
    let root = workspace.resolve(".", Access::Read, Follow::Target)?.path;
    if !root.is_dir() {
        return Err(error!(NotFound, "the root {} no longer exists.", root.display()));
    }
    Ok(json!({"path": root.to_string_lossy()}))
}

/// Describes `target` as `tree` describes an entry, but by its real path. Its `type` is null if nothing is there.
fn stat(target: &ResolvedPath) -> Result<Value> {
    let mut size = None;
    if target.kind == Some(Kind::File) {
        let metadata = fs::metadata(&target.path).map_err(|error| failure(&error, &target.shown))?;
        size = metadata.map(|metadata| metadata.size);
    }
    let kind = target.kind.map(|kind| match kind {
        Kind::File => "file",
        Kind::Dir => "dir",
        Kind::Symlink | Kind::Special => "other",
    });
    Ok(json!({"path": target.path.to_string_lossy(), "type": kind, "size": size}))
}

/// Gives each symlink in the value of `tree` the type and size of its target, where the rules allow a look at that.
fn follow_links(workspace: &Workspace, listing: &mut Value) {
    let entries = listing.get_mut("entries").and_then(Value::as_array_mut);
    for entry in entries.into_iter().flatten().filter(|entry| entry["type"] == "symlink") {
        let target = workspace.existing(entry["path"].as_str().unwrap_or_default(), Access::Read, Follow::Target);
        if let Ok(mut found) = target.and_then(|target| stat(&target)) {
            entry["type"] = found["type"].take();
            entry["size"] = found["size"].take();
        }
    }
}

fn value_only(value: Result<Value>) -> Outcome {
    value.map(|value| Output::new(value).with_text("")).into()
}
