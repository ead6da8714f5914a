// The shape of the package's source: a private handle at the bottom, and the public classes at the top.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { posix, sep } from "node:path";
import { test } from "node:test";

const SOURCE = new URL("../../bindings-node/js/", import.meta.url);

/** Matches a relative specifier wherever it stands, so type-only imports, re-exports and dynamic imports all count. */
const SPECIFIER = /["'`](\.\.?\/[\w/-]+)\.m?js["'`]/g;

const files = readdirSync(SOURCE, { recursive: true })
  .filter((file) => /\.m?ts$/.test(file))
  .map((file) => file.replaceAll(sep, "/"));

/** The modules that each module imports, all by their paths without an extension. */
const imports = new Map(
  files.map((file) => {
    const specifiers = [...readFileSync(new URL(file, SOURCE), "utf8").matchAll(SPECIFIER)];
    return [file.replace(/\.m?ts$/, ""), specifiers.map(([, path]) => posix.join(posix.dirname(file), path))];
  }),
);

const importersOf = (module) => [...imports.keys()].filter((name) => imports.get(name).includes(module)).sort();

test("no module imports itself, directly or through others", () => {
  const finished = new Set();
  const visit = (module, path) => {
    assert.ok(!path.includes(module), `an import cycle: ${[...path, module].join(" -> ")}`);
    if (finished.has(module)) return;
    for (const imported of imports.get(module)) visit(imported, [...path, module]);
    finished.add(module);
  };
  for (const module of imports.keys()) visit(module, []);
});

test("only the entry points, and the helper for unit tests, use the public classes", () => {
  assert.deepEqual(importersOf("toolkit"), ["app", "index", "testing"]);
  assert.deepEqual(importersOf("bound-toolkit"), ["index", "toolkit"]);
});
