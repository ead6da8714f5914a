// Finds the native module. A build from source puts it beside this file, and a release in a package for each platform.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { HOW_TO_UNBUNDLE } from "./bundled.js";
import { INSTALLED_FOLDER, MANIFEST, requireFromPackage } from "./installed.js";

/**
 * Next.js deploys only the files that it sees named in the source, and it cannot follow `loadAddon`. So this spells
 * them out, and nothing calls it. Next.js takes `platform` for a wildcard.
 */
export function filesToDeploy(platform: string): string[] {
  try {
    // Turbopack deploys the link that pnpm makes to a package only if the package is asked for by name.
    require(`toolhaft-${platform}/package.json`);
  } catch {
    // Outside a `try`, a package that is missing would fail the build.
  }
  return [
    join(__dirname, "toolhaft.node"),
    join(__dirname, "../package.json"),
    join(__dirname, `../../toolhaft-${platform}/toolhaft.node`),
    join(__dirname, `../../toolhaft-${platform}/package.json`),
  ];
}

export function loadAddon(): unknown {
  const built = join(INSTALLED_FOLDER ?? __dirname, "toolhaft.node");
  if (existsSync(built)) return requireFromPackage(built);

  const platform = platformName();
  const name = `toolhaft-${platform}`;
  const { version } = MANIFEST;
  let installed: string;
  try {
    installed = requireFromPackage(`${name}/package.json`).version;
  } catch (cause) {
    throw new Error(whyMissing(name, platform), { cause });
  }
  if (installed !== version)
    throw new Error(`toolhaft ${version} needs ${name}@${version}, but ${installed} is installed.`);
  return requireFromPackage(name);
}

function whyMissing(name: string, platform: string): string {
  if (!INSTALLED_FOLDER) return `toolhaft is bundled, and cannot find its native module. ${HOW_TO_UNBUNDLE}`;
  const { version, optionalDependencies = {} } = MANIFEST;
  if (!(name in optionalDependencies)) {
    return `toolhaft has no prebuilt module for ${platform}. Install it from source, as its README describes.`;
  }
  return (
    `toolhaft needs the package ${name}@${version}, which is not installed. It is an optional dependency, so ` +
    "install again without --omit=optional, and without a node_modules or a lock file from another platform."
  );
}

/** Names the platform as napi-rs does, such as `linux-x64-gnu` or `darwin-arm64`. */
function platformName(): string {
  const name = `${process.platform}-${process.arch}`;
  if (process.platform === "win32") return `${name}-gnu`;
  return process.platform === "linux" ? `${name}-${usesGlibc() ? "gnu" : "musl"}` : name;
}

function usesGlibc(): boolean {
  // A report takes tens of milliseconds, so it is asked for only if glibc is not among the files that are mapped.
  const maps = "/proc/self/maps";
  if (existsSync(maps) && /\/libc(\.so\.6|-2\.\d+\.so)$/m.test(readFileSync(maps, "utf8"))) return true;
  const { header } = process.report.getReport() as { header: { glibcVersionRuntime?: string } };
  return header.glibcVersionRuntime !== undefined;
}
