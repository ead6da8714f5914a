// The types and the operations of a kit's history: `changes`, `diff` and `undo`.

import { plainOptions } from "./options.js";

/** A path that has changed. */
export interface FileChange {
  path: string;
  action: "add" | "update" | "delete";
}

export function historyOperation(op: "changes" | "diff" | "undo", options: object): object {
  // A bare mark would otherwise be read as "no mark", and stand for other changes than were meant.
  if (typeof options !== "object") {
    throw new TypeError(`${op} takes an object: ${op}({ ${op === "undo" ? "to" : "since"}: mark })`);
  }
  return { ...plainOptions(options, op), op };
}
