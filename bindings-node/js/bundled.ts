// Notices that a bundler has copied this code out of its package. This imports nothing, so that it can run first.

/** Node gives each module that it loads a file name, and a bundler gives none. */
export const IS_BUNDLED = module.filename === undefined;

export const HOW_TO_UNBUNDLE =
  "Keep toolhaft installed where the program runs, and leave it out of the bundle: give esbuild " +
  '`--external:toolhaft`, or put `serverExternalPackages: ["toolhaft"]` in the config of Next.js.';

// Such a bundle has no `require` either, and esbuild's own error about that does not say which package is the cause.
if (typeof __dirname === "undefined") {
  throw new Error(`toolhaft cannot be bundled into an ES module. ${HOW_TO_UNBUNDLE}`);
}
