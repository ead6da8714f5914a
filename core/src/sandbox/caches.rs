//! The caches that commands share with the user: the package managers', and large downloads.

use std::path::{Path, PathBuf};

use Base::{CargoHome, Home, UserCache, XdgCache};

use crate::os::user::CACHE_FOLDER;
use crate::policy::Variables;

pub(super) struct Cache {
    /// If this program is installed, the cache is created when it is missing.
    pub(super) program: Option<&'static str>,
    /// The variable that moves the cache.
    pub(super) variable: Option<&'static str>,
    base: Base,
    /// Where the cache is by default, below `base`.
    default_path: &'static str,
}

enum Base {
    Home,
    /// The platform's folder for caches.
    UserCache,
    /// `~/.cache`, even on macOS.
    XdgCache,
    CargoHome,
}

pub(super) const CACHES: [Cache; 15] = [
    Cache::new(Some("npm"), Some("npm_config_cache"), Home, ".npm"),
    Cache::new(Some("yarn"), Some("YARN_CACHE_FOLDER"), UserCache, "yarn"),
    Cache::new(Some("pnpm"), None, UserCache, "pnpm"),
    Cache::new(Some("pnpm"), None, Home, ".local/share/pnpm/store"),
    Cache::new(None, None, Home, "Library/pnpm/store"),
    Cache::new(Some("bun"), Some("BUN_INSTALL_CACHE_DIR"), Home, ".bun/install/cache"),
    Cache::new(None, None, UserCache, "node-gyp"),
    Cache::new(Some("python3"), Some("PIP_CACHE_DIR"), UserCache, "pip"),
    Cache::new(Some("uvx"), Some("UV_CACHE_DIR"), XdgCache, "uv"),
    Cache::new(Some("cargo"), None, CargoHome, "registry"),
    Cache::new(Some("cargo"), None, CargoHome, "git"),
    Cache::new(Some("go"), Some("GOCACHE"), UserCache, "go-build"),
    Cache::new(Some("go"), Some("GOMODCACHE"), Home, "go/pkg/mod"),
    Cache::new(None, None, Home, ".m2/repository"),
    Cache::new(None, None, Home, ".gradle/caches"),
];

/// The entries of the user's cache folder that hold installed programs or models. Commands may read these, since an
/// empty one in their place would break what works outside.
pub(super) const DOWNLOADS: [&str; 10] = [
    "Cypress",
    "deno",
    "huggingface",
    "ms-playwright",
    "node",
    "puppeteer",
    "pypoetry",
    "selenium",
    "torch",
    "whisper",
];

/// The folder in which programs keep their caches, for a host with these variables.
pub(super) fn user_cache(host: &Variables, home: &Path) -> PathBuf {
    folder_in(host, "XDG_CACHE_HOME").unwrap_or_else(|| home.join(CACHE_FOLDER))
}

fn folder_in(host: &Variables, variable: &str) -> Option<PathBuf> {
    host.get(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

impl Cache {
    const fn new(
        program: Option<&'static str>,
        variable: Option<&'static str>,
        base: Base,
        default_path: &'static str,
    ) -> Self {
        Self { program, variable, base, default_path }
    }

    /// Where the cache is for a host with these variables.
    pub(super) fn path(&self, host: &Variables, home: &Path) -> PathBuf {
        let folder_in = |variable: &str| folder_in(host, variable);
        if let Some(moved) = self.variable.and_then(folder_in) {
            return moved;
        }
        let base = match self.base {
            Home => home.into(),
            UserCache => user_cache(host, home),
            XdgCache => folder_in("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache")),
            CargoHome => folder_in("CARGO_HOME").unwrap_or_else(|| home.join(".cargo")),
        };
        base.join(self.default_path)
    }
}
