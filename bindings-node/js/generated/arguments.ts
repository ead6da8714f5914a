// Generated from the built-in tools' schemas: see CONTRIBUTING.md.

/** The arguments of each built-in tool, by its toolset and its name. */
export interface BuiltInArguments {
  files: {
    read: {
      path: string;
      offset?: number;
      limit?: number;
      tail?: number;
      column?: number;
      pages?: string;
      encoding?: string;
    };
    write: {
      path: string;
      content: string;
      overwrite?: boolean;
      base_hash?: string;
      encoding?: string;
      line_ending?: "lf" | "crlf" | "cr";
    };
    edit: {
      path: string;
      old_string?: string;
      new_string?: string;
      replace_all?: boolean;
      edits?: readonly {
        old_string: string;
        new_string: string;
        replace_all?: boolean;
      }[];
      insert_line?: number;
      glob?: string;
      encoding?: string;
      base_hash?: string;
      dry_run?: boolean;
    };
    patch: {
      patch: string;
      dry_run?: boolean;
    };
    search: {
      pattern: string;
      path?: string;
      glob?: string;
      literal?: boolean;
      ignore_case?: boolean;
      multiline?: boolean;
      output?: "lines" | "files" | "count";
      context?: number;
      include_ignored?: boolean;
      offset?: number;
      limit?: number;
    };
    find: {
      pattern: string;
      path?: string;
      type?: "file" | "dir";
      include_ignored?: boolean;
      offset?: number;
      limit?: number;
    };
    tree: {
      path?: string;
      depth?: number;
      include_ignored?: boolean;
    };
    mkdir: {
      path: string;
    };
    move: {
      source: string;
      destination: string;
      overwrite?: boolean;
    };
    delete: {
      path: string;
      recursive?: boolean;
    };
    undo: {
      change_id?: string;
    };
  };
  shell: {
    cmd: {
      /**
       * Or a list of steps, in order. A step is a command, a list to run together, {tool, input} or {id, run,
       * after: [ids]}
       */
      command: string | readonly unknown[];
      parallel?: boolean;
      /** Stop at a failed step */
      strict?: boolean;
      /** Drop stdout */
      quiet?: boolean;
      cwd?: string;
      env?: Record<string, string>;
      /** E.g. bash */
      shell?: string;
      /** Seconds until it goes to the background; 0 never */
      timeout?: number;
      /** Seconds */
      kill_after?: number;
      stdin?: string;
      /** On a terminal, for `send` */
      interactive?: boolean;
      /** Folders outside the roots that it must write to. The user is asked first. */
      writable?: readonly string[];
    };
    bash: {
      command: string | readonly unknown[];
      parallel?: boolean;
      strict?: boolean;
      quiet?: boolean;
      cwd?: string;
      env?: Record<string, string>;
      timeout?: number;
      kill_after?: number;
      stdin?: string;
      interactive?: boolean;
      writable?: readonly string[];
    };
    zsh: {
      command: string | readonly unknown[];
      parallel?: boolean;
      strict?: boolean;
      quiet?: boolean;
      cwd?: string;
      env?: Record<string, string>;
      timeout?: number;
      kill_after?: number;
      stdin?: string;
      interactive?: boolean;
      writable?: readonly string[];
    };
    shell: {
      command: string | readonly unknown[];
      parallel?: boolean;
      strict?: boolean;
      quiet?: boolean;
      cwd?: string;
      env?: Record<string, string>;
      timeout?: number;
      kill_after?: number;
      stdin?: string;
      interactive?: boolean;
      writable?: readonly string[];
    };
    ps: {
      /** Show its status and output */
      id?: string;
      /** Most seconds to wait for its end */
      wait?: number;
      /** Or for output to match this regex */
      until?: string;
      logs?: string;
      /** Last n lines of logs */
      n?: number;
      /** A cursor in logs */
      since?: number;
      kill?: string;
      sig?: number;
    };
    send: {
      id: string;
      /** \n is Enter, \u0003 Ctrl-C. Empty waits */
      input: string;
      /** Then Ctrl-D */
      close?: boolean;
    };
    npx: {
      package: string;
      args?: readonly string[];
      cwd?: string;
      /** Seconds */
      timeout?: number;
    };
    uvx: {
      package: string;
      args?: readonly string[];
      cwd?: string;
      /** Seconds */
      timeout?: number;
      /** E.g. 3.12 */
      python?: string;
    };
    open: {
      path: string;
    };
  };
  storage: {
    file_load: {
      /** Relative to the location. */
      path: string;
      /** Default 1. */
      start_line?: number;
      /** Default: to the end. */
      line_count?: number;
      include_line_numbers?: boolean;
      /** storage, sandbox or external. Default storage. */
      location?: string;
      /** For location external, the folder's name. */
      external_root?: string;
    };
    file_save: {
      /** Relative to the location. */
      path: string;
      file_content: string;
      /** false refuses to replace a file. Default true. */
      overwrite?: boolean;
      /** storage, sandbox or external. Default storage. */
      location?: string;
      /** For location external, the folder's name. */
      external_root?: string;
    };
    patch_apply: {
      /** Relative to the location. */
      path: string;
      /** --- a/PATH +++ b/PATH @@ -1,2 +1,2 @@  context -old +new */
      patch_content: string;
      /** Only check that it applies. */
      check_only?: boolean;
      /** storage, sandbox or external. Default storage. */
      location?: string;
      /** For location external, the folder's name. */
      external_root?: string;
    };
    execute_command: {
      command: string;
      /** none (the default) splits the command into words. bash allows pipes, redirects and variables. */
      wrapper?: string;
      /** Relative to the location. Default: its top. */
      working_directory?: string;
      /** Seconds until it is killed. Default 30. */
      timeout_seconds?: number;
      /** Default [0]. */
      success_exit_codes?: readonly number[];
      /** storage, sandbox or external. Default sandbox. */
      location?: string;
      /** For location external, the folder's name. */
      external_root?: string;
    };
    execute_command2: {
      mode: "process" | "shell";
      /** For mode process: the program, which may not be a shell. */
      executable?: string;
      /** For mode process. Passed as they are. */
      arguments?: readonly string[];
      /** For mode shell. */
      script?: string;
      /** For mode shell: bash (the default), sh or zsh. */
      shell?: string;
      /** Relative to the location. Default: its top. */
      working_directory?: string;
      /** Seconds until it is killed. Default 30. */
      timeout_seconds?: number;
      /** Default [0]. */
      success_exit_codes?: readonly number[];
      /** storage, sandbox or external. Default sandbox. */
      location?: string;
      /** For location external, the folder's name. */
      external_root?: string;
    };
  };
  images: {
    generate_svg: {
      /** A whole <svg> element, as well-formed XML. */
      svg_code: string;
      /** What it shows, as alt text. */
      description?: string;
      /** In pixels. Default 400. */
      width?: number;
      /** In pixels. Default 200. */
      height?: number;
    };
    generate_image: {
      /** The card's text, and the alt text. */
      description?: string;
      /** In pixels. Default 400. */
      width?: number;
      /** In pixels. Default 200. */
      height?: number;
      /** The background, as in CSS. Default #1e3a5f, and none behind `svg_code`. */
      color?: string;
      /** A whole <svg> element, to draw in place of the card. */
      svg_code?: string;
    };
  };
}
