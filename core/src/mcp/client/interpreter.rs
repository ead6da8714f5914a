//! Works out the command that serves an app: its language, its interpreter, and that language's `toolhaft`.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::os::{IS_WINDOWS, user};
use crate::outcome::{Result, error};
use crate::policy::Variables;
use crate::settings::{Language, ServerEntry, absolute};
use crate::text::clip;

/// Lists the apps that a process serves or descends from, one on a line.
const MOUNTED_APPS: &str = "TOOLHAFT_MOUNTED_APPS";
const NODE_EXTENSIONS: [&str; 6] = ["js", "mjs", "cjs", "ts", "mts", "cts"];
/// Where a virtual environment keeps its interpreter.
const VENV_PYTHON: &str = if IS_WINDOWS { r"Scripts\python.exe" } else { "bin/python" };

static OWN_PYTHON: OnceLock<String> = OnceLock::new();

/// Names the interpreter of a host in Python. The process's own path would not show its virtual environment.
pub fn set_own_python(path: String) {
    let _ = OWN_PYTHON.set(path);
}

/// Gives the program and its arguments. `folder` is where it will start, and `variables` are what it will get.
pub(super) fn command_for(
    app: &str,
    entry: &ServerEntry,
    folder: &Path,
    variables: &mut Variables,
) -> Result<Vec<String>> {
    let path_of =
        |name: &str| absolute(Path::new(name), folder).map_err(|problem| error!(InvalidArguments, "`app`: {problem}"));
    // A path may have a colon of its own.
    let source = match app.rsplit_once(':') {
        Some((source, name)) if !name.contains(std::path::is_separator) && !path_of(app)?.exists() => source,
        _ => app,
    };
    let path = path_of(source)?;
    let language = match entry.language {
        Some(language) => language,
        None => language_of(source, &path)?,
    };
    refuse_loop(&format!("{}{}", path.display(), &app[source.len()..]), variables)?;

    // The packages that an app can import are those around its real file.
    let real_path = crate::os::path::RealPath::real_path(path.as_path()).ok();
    let home = real_path.as_deref().unwrap_or(folder);
    let mut command = entry.command.clone();
    if command.is_empty() {
        command.push(find_interpreter(language, home, variables)?);
    }
    command.extend(entry.args.iter().cloned());
    match language {
        Language::Python => command.extend(["-m".into(), "toolhaft".into()]),
        Language::Node => command.push(find_node_launcher(home)?),
    }
    command.extend(["serve".into(), "--stdio".into(), "--mounted".into(), format!("--app={app}")]);
    Ok(command)
}

fn language_of(source: &str, path: &Path) -> Result<Language> {
    let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
    let language = if extension == "py" {
        Language::Python
    } else if NODE_EXTENSIONS.contains(&extension) {
        Language::Node
    } else if !path.is_dir() || path.join("__init__.py").exists() {
        let is_module_name = source.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '.');
        return if is_module_name { Ok(Language::Python) } else { Err(unknown_language(source)) };
    } else {
        return Err(unknown_language(source));
    };
    if !path.exists() {
        return Err(error!(NotFound, "the app's file {} does not exist.", path.display()));
    }
    Ok(language)
}

fn unknown_language(source: &str) -> crate::outcome::ToolError {
    error!(
        InvalidArguments,
        "the name `{}` does not show the app's language. Give `language`: python or node.",
        clip(source, 200)
    )
}

/// An app whose kit reads the same settings file as its host would start itself again, and so on without end.
fn refuse_loop(app: &str, variables: &mut Variables) -> Result<()> {
    let outer = variables.get(MOUNTED_APPS).unwrap_or_default().to_string_lossy().into_owned();
    if outer.lines().any(|outer| outer == app) {
        return Err(error!(
            InvalidArguments,
            "the app {app} would mount itself. If it shares its host's settings file, give its kit an empty `mcp_servers`."
        ));
    }
    variables.set(MOUNTED_APPS, format!("{outer}{app}\n"));
    Ok(())
}

/// `home` is the app's file, or a folder. The interpreter that the user has chosen wins, and then the app's own.
fn find_interpreter(language: Language, home: &Path, variables: &Variables) -> Result<String> {
    let (variable, names): (_, &[&str]) = match language {
        Language::Python => ("TOOLHAFT_PYTHON", &["python3", "python"]),
        Language::Node => ("TOOLHAFT_NODE", &["node"]),
    };
    if let Some(chosen) = variables.get(variable).filter(|chosen| !chosen.is_empty()) {
        return Ok(chosen.to_string_lossy().into());
    }
    let mut candidates = Vec::new();
    if language == Language::Python {
        candidates.extend(nearest_venv(home).map(|venv| venv.join(VENV_PYTHON)));
        candidates.extend(OWN_PYTHON.get().map(PathBuf::from));
        candidates.extend(variables.get("VIRTUAL_ENV").map(|active| Path::new(active).join(VENV_PYTHON)));
    } else {
        candidates
            .extend(std::env::current_exe().ok().filter(|own| own.file_stem().is_some_and(|name| name == "node")));
    }
    candidates.extend(names.iter().filter_map(|name| variables.find_program(name)));
    match candidates.iter().find(|candidate| candidate.is_file()) {
        Some(found) => Ok(found.to_string_lossy().into()),
        None => Err(error!(NotFound, "`{}` was not found to run the app. Install it, or set {variable}.", names[0])),
    }
}

/// Looks no further up than the app's repository. Anyone could leave a `.venv` in a folder such as `/tmp`, so a
/// stranger's does not count.
fn nearest_venv(home: &Path) -> Option<PathBuf> {
    let app = home.metadata().ok()?;
    for folder in home.ancestors() {
        let venv = folder.join(".venv");
        if venv.symlink_metadata().is_ok_and(|venv| user::is_trusted_like(&venv, &app)) {
            return Some(venv);
        }
        if folder.join(".git").exists() {
            break;
        }
    }
    None
}

/// Finds the command in the copy of the package that the app imports.
fn find_node_launcher(home: &Path) -> Result<String> {
    let mut candidates = home.ancestors().map(|folder| folder.join("node_modules/toolhaft/dist/cli.js"));
    match candidates.find(|candidate| candidate.is_file()) {
        Some(found) => Ok(found.to_string_lossy().into()),
        None => Err(error!(
            NotFound,
            "no `node_modules` around {} has toolhaft. Run `npm install toolhaft` there.",
            home.display()
        )),
    }
}
