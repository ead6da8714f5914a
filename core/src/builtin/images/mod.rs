//! The toolset `images`.
//!
//! Markup is parsed within limits (`xml`) and written again without all that could run or fetch (`clean`,
//! `css`). The renderer cannot be interrupted, so what a drawing would cost is estimated first: its
//! `expansion` through references, and then its `paint_cost`.

mod card;
mod clean;
mod css;
mod expansion;
mod fonts;
mod generate_image;
mod generate_svg;
mod paint_cost;
mod render;
mod vocabulary;
mod xml;

use std::sync::Arc;

use base64::Engine;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{typed, with_ok};
use crate::os::PerProcess;
use crate::outcome::{Output, Result, SetupError, error};
use crate::runtime;
use crate::settings::Config;
use crate::tool::{Tool, ToolContext, ToolSpec};
use fonts::Fonts;

pub(crate) const NAMES: [&str; 2] = ["generate_svg", "generate_image"];

const MAX_SIDE: u32 = 4096;
const MAX_DESCRIPTION_BYTES: usize = 20_000;
/// Each drawing's memory is bounded, and this bounds their sum.
const MAX_AT_ONCE: usize = 4;
/// The renderer and its selector matching recurse, so the stack is large. Only the pages that are used take memory.
const STACK_BYTES: usize = 64 * 1024 * 1024;

pub(crate) fn tools(config: &Config) -> Result<Vec<Tool>, SetupError> {
    let images = Arc::new(Images { fonts: Fonts::new(&config.fonts), budget: config.limits.content_bytes() });
    Ok(vec![generate_svg::tool(&images), generate_image::tool(&images)])
}

struct Images {
    fonts: Fonts,
    budget: usize,
}

impl Images {
    fn tool<A: DeserializeOwned + 'static>(
        self: &Arc<Self>,
        spec: ToolSpec,
        run: fn(&Self, A) -> Result<Output>,
    ) -> Tool {
        let (images, name) = (self.clone(), Arc::<str>::from(spec.name()));
        let spec = spec.read_only(true).idempotent(true).permission("images.generate");
        Tool::built_in(spec, move |context, arguments| {
            let (images, name) = (images.clone(), name.clone());
            let draw = move || run(&images, typed(arguments)?);
            async move { with_ok(&name, on_drawing_thread(&context, draw).await) }
        })
    }
}

/// Runs `work` on a thread with a large stack, once fewer than [`MAX_AT_ONCE`] drawings are under way.
async fn on_drawing_thread(
    context: &ToolContext,
    work: impl FnOnce() -> Result<Output> + Send + 'static,
) -> Result<Output> {
    static TURNS: PerProcess<Arc<Semaphore>> = PerProcess::new();
    let turns = TURNS.get_or_make(|| Semaphore::new(MAX_AT_ONCE).into()).clone();
    let drawn = async {
        let turn = turns.acquire_owned().await;
        // The thread is started from the pool, so that it inherits the pool's blocked signals.
        runtime::blocking(move || {
            let _turn = turn;
            let thread = std::thread::Builder::new().name("toolhaft-draw".into()).stack_size(STACK_BYTES).spawn(work);
            let thread =
                thread.map_err(|error| error!(Failed, "no thread could be started to draw: {error}. Try again."))?;
            thread.join().unwrap_or_else(|panic| Err(runtime::panic_error(&*panic)))
        })
        .await
    };
    // Drawing changes nothing, so a cancelled call need not wait for it.
    context.until_cancelled(drawn).await
}

/// The arguments that both tools take.
#[derive(serde::Deserialize)]
struct ImageArguments {
    #[serde(default)]
    svg_code: String,
    #[serde(default)]
    description: String,
    width: Option<u32>,
    height: Option<u32>,
}

impl ImageArguments {
    fn size(&self) -> (u32, u32) {
        (self.width.unwrap_or(400), self.height.unwrap_or(200))
    }

    fn alt<'a>(&'a self, default: &'a str) -> Result<&'a str> {
        if self.description.len() > MAX_DESCRIPTION_BYTES {
            return Err(error!(TooLarge, "`description` may have at most {MAX_DESCRIPTION_BYTES} bytes. Shorten it."));
        }
        Ok(if self.description.trim().is_empty() { default } else { &self.description })
    }
}

fn side_schema(default: u32) -> Value {
    json!({"type": "integer", "minimum": 1, "maximum": MAX_SIDE, "description": format!("In pixels. Default {default}.")})
}

fn base64(bytes: &[u8]) -> String {
    base64::prelude::BASE64_STANDARD.encode(bytes)
}

fn removal_note(removed: &[String]) -> Option<String> {
    if removed.is_empty() {
        return None;
    }
    Some(format!("Removed: {}.", crate::text::clip(&removed.join("; "), 1000)))
}
