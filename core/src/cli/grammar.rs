//! Defines the commands and their arguments. The doc comments on them are the text of `--help` and of completions.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};

use super::changes::ChangesArguments;
use super::source::Source;
use super::stored::{Approvals, Kits, StoreCommand, Tasks};
use crate::provider::Format;
use crate::settings::Transport;
use crate::toolkit::Endpoint;

const FORMATS: [&str; 6] = ["mcp", "openai", "openai-strict", "openai-responses", "anthropic", "gemini"];

/// File and shell tools for LLM agents, on the command line or over MCP.
#[derive(Parser)]
#[command(
    name = "toolhaft",
    bin_name = "toolhaft",
    version,
    after_help = "Exit codes: 0 ok, 1 the tool failed, 2 bad usage, settings or JSON, 3 the server was not reached."
)]
pub(super) struct CommandLine {
    #[command(subcommand)]
    pub(super) command: Command,
    /// Change to this folder first
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub(super) directory: Option<PathBuf>,
    /// What to log to standard error [default: TOOLHAFT_LOG, or warn]
    #[arg(long, global = true, value_name = "LEVEL", value_parser = super::logging::LEVELS)]
    pub(super) log: Option<String>,
}

// `defer` builds only the chosen command's flags. Building them all would take a tenth of a server's start-up time.
#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Serve the tools over MCP, on standard input and output or over HTTP
    #[command(
        after_help = "Examples:\n  toolhaft serve ~/project\n  toolhaft serve --toolsets files,shell --ask cmd --http 8765"
    )]
    Serve(ServeArguments),
    /// List the tools
    #[command(after_help = "Example: toolhaft tools --toolsets files,shell --format anthropic")]
    Tools {
        /// Print the full definitions, as MCP lists them
        #[arg(long)]
        json: bool,
        /// Print the full definitions in a provider's format
        #[arg(long, value_name = "F", value_parser = PossibleValuesParser::new(FORMATS).try_map(|name| name.parse::<Format>()))]
        format: Option<Format>,
        #[command(flatten)]
        source: Source,
    },
    /// Call one tool, and print what a model would read
    #[command(after_help = "Example: toolhaft call search '{\"pattern\": \"TODO\"}'")]
    Call {
        /// A name that `toolhaft tools` lists
        tool: String,
        /// The arguments, as a JSON object; - reads them from standard input
        #[arg(value_name = "JSON")]
        arguments: Option<String>,
        /// The same, as an option
        #[arg(long, value_name = "JSON", conflicts_with = "arguments")]
        args: Option<String>,
        /// Print the whole outcome
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        source: Source,
    },
    /// Show what edits and tracked commands have changed in the first root
    #[command(after_help = "Example: toolhaft changes --diff --root ~/project")]
    Changes(ChangesArguments),
    /// Print the entry to paste into an MCP client's settings
    #[command(after_help = "Example: toolhaft mcp-json --toolsets files,shell ~/project")]
    McpJson(ServeArguments),
    /// Show the shells, the sandbox, and which rules are enforced on this machine
    Doctor {
        #[arg(long, hide = true)]
        connect: Option<String>,
        #[command(flatten)]
        source: Source,
    },
    /// List, show or remove saved kits
    Kits(StoreCommand<Kits>),
    /// List, review, approve or deny the calls that wait for a person
    #[command(after_help = "Example: toolhaft approvals approve ID --registry-db file:app.db")]
    Approvals(StoreCommand<Approvals>),
    /// List, show or cancel tasks
    Tasks(StoreCommand<Tasks>),
    /// Run a kit's tasks (pip and npm installs)
    #[command(after_help = "Example: toolhaft worker --app app:kit")]
    Worker {
        /// How many tasks run at once [default: 8]
        #[arg(long, value_name = "N")]
        concurrency: Option<std::num::NonZeroUsize>,
        /// End once no task is queued or running
        #[arg(long)]
        until_idle: bool,
        #[command(flatten)]
        source: Source,
    },
    /// Print a completion script for a shell
    #[command(after_help = "Example: source <(toolhaft completions bash)")]
    Completions {
        /// The shell to print it for
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub(super) struct ServeArguments {
    /// Folders that the tools may read and write, like --root
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    folders: Vec<PathBuf>,
    /// Serve HTTP at /mcp [default: 127.0.0.1:8765]. TOOLHAFT_HTTP_TOKEN sets a bearer token
    #[arg(long, value_name = "[HOST:]PORT", value_parser = parse_address)]
    http: Option<Option<(Option<String>, u16)>>,
    /// Let HOST be any address, and not only a loopback one. It needs tokens and allowed hosts
    #[arg(long, conflicts_with = "stdio")]
    allow_remote: bool,
    /// The names under which clients reach the server, on top of the file's
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with = "stdio")]
    allowed_hosts: Vec<String>,
    /// Serve on standard input and output, although the settings file asks for HTTP
    #[arg(long, conflicts_with = "http")]
    stdio: bool,
    /// For the child process of a host that mounts the app. That host is trusted to say who is calling.
    #[arg(long, hide = true, requires_all = ["app", "stdio"], conflicts_with = "http")]
    pub(super) mounted: bool,
    // A process that loads a kit which another language saved passes this flag to the child that runs the kit's code.
    // That process has already approved and recorded each call, so the child does not do so again.
    /// For the child process of a kit that another language loaded, whose own gate each call has passed.
    #[arg(long, hide = true, requires_all = ["kit", "stdio"])]
    pub(super) behind_gate: bool,
    #[command(flatten)]
    source: Source,
}

impl ServeArguments {
    /// Splits the arguments into what to serve and where.
    pub(super) fn split(self) -> (Source, Endpoint) {
        let mut endpoint =
            Endpoint { allow_remote: self.allow_remote, allowed_hosts: self.allowed_hosts, ..Endpoint::default() };
        match self.http {
            Some(Some((host, port))) => (endpoint.host, endpoint.port) = (host, Some(port)),
            Some(None) => endpoint.transport = Some(Transport::Http),
            None if self.stdio => endpoint.transport = Some(Transport::Stdio),
            None => {}
        }
        (self.source.for_server(self.folders, self.allow_remote), endpoint)
    }
}

impl Command {
    /// Returns the flags that name the command's kit, if it works on one.
    pub(super) fn source(&self) -> Option<Source> {
        match self {
            Self::Serve(ServeArguments { source, .. })
            | Self::McpJson(ServeArguments { source, .. })
            | Self::Tools { source, .. }
            | Self::Call { source, .. }
            | Self::Worker { source, .. }
            | Self::Doctor { source, .. } => Some(source.clone()),
            Self::Changes(arguments) => Some(arguments.source.clone()),
            Self::Kits(command) => Some(command.source()),
            Self::Approvals(command) => Some(command.source()),
            Self::Tasks(command) => Some(command.source()),
            Self::Completions { .. } => None,
        }
    }
}

fn parse_address(text: &str) -> Result<(Option<String>, u16), &'static str> {
    let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
    let port = port.parse().map_err(|_| "give a port from 0 to 65535, such as 8765 or 127.0.0.1:8765")?;
    let host = if host.is_empty() { None } else { Some(host.into()) };
    Ok((host, port))
}
