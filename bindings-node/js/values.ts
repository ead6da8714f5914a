// The values of the built-in tools. They have no output schemas, so a test holds these types to real calls.
//
// They are aliases and not interfaces, since only an alias fits a caller's `Record<string, unknown>`.

/** The value of each built-in tool, by its toolset and its name. */
export interface BuiltInValues {
  files: {
    read: OneOf<TextPage | PdfPage | Picture>;
    write: Change & { path: string; created: boolean; hash: string };
    edit: OneOf<EditedFile | EditedFolder>;
    patch: Change & { files: { path: string; action: Action | "move"; from?: string }[]; diff: string };
    search: OneOf<Matches | Paths | Counts>;
    find: Paths;
    tree: Page & { entries: { path: string; type: "file" | "dir" | "symlink" | "other"; size: number | null }[] };
    mkdir: Change & { path: string; created: boolean };
    move: Change & { source: string; destination: string };
    delete: Change & { path: string };
    undo: Noted & { files: string[]; kept?: string; not_covered?: NotCovered[] };
  };
  shell: {
    cmd: Job;
    bash: Job;
    zsh: Job;
    shell: Job;
    ps: OneOf<Jobs | (Job & Watched) | (Log & Watched)>;
    send: Receipt & { output: string; status: JobStatus; exit_code: number | null };
    npx: Job;
    uvx: Job;
    open: Job;
  };
  storage: {
    file_load: StoredFile & Lines & { result: string; content_type: string; encoding: string };
    file_save: StoredFile & { result: string; content_type: string; created: boolean };
    patch_apply: StoredFile & { applied: boolean; affected_paths: string[] };
    execute_command: StorageCommand & { command: string; wrapper?: string };
    execute_command2: StorageCommand & StorageProgram;
  };
  images: {
    generate_svg: Drawing & { svg: { markup: string; alt: string; width: number; height: number }; removed: string[] };
    generate_image: Drawing;
  };
}

/** One of several shapes. A field of another shape can be read, and is undefined, so that it tells them apart. */
type OneOf<Shape, All = Shape> = Shape extends unknown
  ? Shape & { [Key in Exclude<All extends unknown ? keyof All : never, keyof Shape>]?: undefined }
  : never;

/** `note` holds the hints that end the outcome's text. */
type Noted = { note?: string };
type Page = Noted & { has_more: boolean };
/** `change_id` is what `undo` takes. It is null after a dry run, or if nothing needed to change. */
type Change = Noted & { change_id: string | null };
type Action = "add" | "update" | "delete";

type Lines = Page & { start_line: number; end_line: number; total_lines: number };
/** The columns are there if only a part of a line is shown. */
type Position = Lines & { start_column?: number; next_column?: number };
type Text = { path: string; text: string; hash: string };
type TextPage = Text & Position & { encoding: string; notebook?: Position & { cells: number } };
type PdfPage = Text &
  Omit<Position, "total_lines"> & {
    total_lines: number | null;
    start_page: number;
    end_page: number;
    total_pages: number;
  };
type Picture = Noted & { path: string; mime_type: string; size: number; hash: string };

type Edited = Change & { path: string; replacements: number; diff: string };
type EditedFile = Edited & { loose: boolean; hash: string };
type EditedFolder = Edited & { files: { path: string; replacements: number }[]; file_count: number };

type Match = { path: string; line: number; end_line?: number; text: string; before: string[]; after: string[] };
type Matches = Page & { matches: Match[] };
type Paths = Page & { paths: string[] };
type Counts = Page & { counts: { path: string; count: number }[] };

type JobStatus = "succeeded" | "failed" | "running" | "timed_out" | "killed";
type Streams = { exit_code: number | null; stdout: string; stderr: string };
type NotCovered = { path: string; reason: string };

/** What a command changed, with `trackCommands`. */
type Receipt = Noted & {
  changes?: { path: string; action: Action }[];
  change_id?: string | null;
  omitted_changes?: number;
  not_covered?: NotCovered[];
  uncertain?: string[];
};

type Confinement = {
  /** What confined the command. */
  sandbox: string;
  /** The hosts that it was refused. */
  blocked?: string[];
  /** The limit for which it was killed. */
  limit?: string;
};

type Job = Streams &
  Receipt &
  Confinement & {
    /** What `ps` and `send` take. */
    id: string;
    status: JobStatus;
    omitted_bytes: number;
    /** For a list of steps, each as it was written. */
    steps?: (Streams & { status: JobStatus | "waiting" | "skipped" })[];
  };
type Jobs = Noted & { jobs: { id: string; status: JobStatus; exit_code: number | null; command: string }[] };
type Log = Page & Receipt & { output: string; cursor: number; status: JobStatus };
/** With `until`, `matched` says whether a line matched. */
type Watched = { matched?: boolean };

type Named = Noted & { ok: boolean; tool: string };
type Located = Named & { location: string; external_root: string | null };
type StoredFile = Located & { path: string; normalized_path: string; resolved_path: string; file_name: string };
type StorageCommand = Located &
  Confinement & {
    status: "success" | "error";
    returncode: number;
    stdout: string;
    stderr: string;
    result: string;
    omitted_bytes: number;
    working_directory: string;
    normalized_working_directory: string;
    resolved_working_directory: string;
  };
type StorageProgram = { mode: string; executable?: string; arguments?: string[]; script?: string; shell?: string };

type Drawing = Named & { image: { url: string; alt: string } };
