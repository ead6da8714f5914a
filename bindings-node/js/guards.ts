// Refuses a tool whose author meant to guard it, but in a way that the kit would not enforce.
//
// A tool may have fields and methods of its own, so an unknown name is not always a mistake. The tool's source code
// settles it: a name that the tool itself uses is its own business.

import { prototypesOf } from "./options.js";

/** Other libraries' options for demanding approval, and `ask`, which is an option of the kit. */
export const FOREIGN_GUARDS = [
  "needsApproval",
  "requireApproval",
  "requiresApproval",
  "requireConfirmation",
  "requiresConfirmation",
  "ask",
];

export function refuseUnenforcedGuards(name: string, tool: Record<string, unknown>): void {
  // The core refuses a plain object's unknown keys, but on an instance nothing else would notice a misspelling.
  const isMisspeltApproval = (key: string) => key !== "approval" && /ap+rova?l/i.test(key) && tool[key] === true;
  const suspects = [...FOREIGN_GUARDS, ...Object.keys(tool).filter(isMisspeltApproval)];
  const foreign = suspects.find((key) => tool[key] && !isReadThroughThis(tool, key));
  if (foreign) {
    const advice = "Set `approval: true`, and let the kit's `approver` decide.";
    throw new Error(`tool \`${name}\`: \`${foreign}\` is not an option here. ${advice}`);
  }
  const statics = (tool.constructor ?? {}) as unknown as Record<string, unknown>;
  const misplaced = ["approval", "permission"].find((key) => statics[key] && tool[key] === undefined);
  if (misplaced) {
    throw new Error(`tool \`${name}\`: \`${misplaced}\` must be a field of the instance, not a static one.`);
  }
}

/** Whether `key` is a method that the tool's other code names, and so is not an option that would be ignored. */
export function isHelperMethod(tool: Record<string, unknown>, key: string): boolean {
  if (typeof tool[key] !== "function") return false;
  const identifiers = sourceWithout(tool, key).match(/[\p{ID_Continue}$]+/gu);
  return identifiers?.includes(key) ?? false;
}

/** Whether the tool reads `this[key]`, and so enforces that guard itself. An assignment does not count. */
function isReadThroughThis(tool: object, key: string): boolean {
  const reads = sourceWithout(tool, key).match(/\bthis\.[\w$]+(?![\w$]|\s*=[^=])/g);
  return reads?.includes(`this.${key}`) ?? false;
}

/** Gives the source of the tool's classes, and of its functions other than `key`. */
function sourceWithout(tool: object, key: string): string {
  const members = Object.entries(tool).flatMap(([name, member]) => (name === key ? [] : [member]));
  const classes = prototypesOf(tool).map((prototype) => prototype.constructor);
  return [...members, ...classes].filter((member) => typeof member === "function").join("\n");
}
