// Builds the native module into dist/, so that the package needs nothing else to install.

import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, rmSync } from "node:fs";

const profile = process.env.TOOLHAFT_BUILD_PROFILE ?? "dist";
const build = [
  "build",
  "--profile",
  profile,
  "--locked",
  "-p",
  "toolhaft-node",
  `--features=${process.env.TOOLHAFT_BUILD_FEATURES ?? ""}`,
  "--message-format=json-render-diagnostics",
];
const messages = execFileSync("cargo", build, { encoding: "utf8", maxBuffer: 2 ** 28, stdio: ["ignore", "pipe", 2] });
const library = messages
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line))
  .findLast((message) => message.target?.kind.includes("cdylib"));

rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");
copyFileSync(library.filenames[0], "dist/toolhaft.node");
// These files are copied, since npm packs no symlinks.
for (const name of ["README.md", "LICENSE-MIT", "LICENSE-APACHE"]) copyFileSync(`../${name}`, name);
