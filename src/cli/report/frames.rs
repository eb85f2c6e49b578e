//! The flags that say which frames a report shows, and how it names them.

use wperf_engine::{Frames, Naming, Needs, Profile};

use crate::cli::symbols::path_as_text;

// The flags that say which frames a report shows, and how it names them.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct FrameArgs {
    /// Show inlined functions as frames of their own
    #[arg(long)]
    pub inlines: bool,
    /// Charge this module's or function's frames to their callers (repeatable)
    #[arg(long, value_name = "PATTERN", value_parser = path_as_text())]
    pub hide: Vec<String>,
    /// Which frames to show of a recording made with --managed
    #[arg(long, value_enum, value_name = "KIND", default_value_t, hide_short_help = true)]
    pub frames: FrameKinds,
    /// Show whole signatures
    #[arg(long, hide_short_help = true)]
    pub sample_display_long: bool,
}

/// The values of `--frames`.
#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FrameKinds {
    Managed,
    Native,
    #[default]
    Mixed,
}

impl FrameArgs {
    /// Whether the user has asked for frames to be left out.
    pub fn hides_any(&self) -> bool {
        !self.hide.is_empty() || self.frames != FrameKinds::Mixed
    }

    pub fn naming(&self) -> Naming {
        Naming { inlines: self.inlines, signatures: self.sample_display_long }
    }

    /// What must be read for [`Self::apply`].
    pub fn needs(&self) -> Needs {
        Needs { callers: self.hides_any(), ..Needs::default() }
    }

    /// The profile without the hidden frames.
    pub fn apply(&self, profile: Profile) -> Profile {
        let frames = match self.frames {
            FrameKinds::Managed => Frames::Managed,
            FrameKinds::Native => Frames::Native,
            FrameKinds::Mixed => Frames::Mixed,
        };
        profile.with_frames(frames, self.naming()).hide(&self.hide, self.naming())
    }
}
