//! Fisk AI's web channel: its two turn protocols, its stored threads and its card.

pub mod agui;
pub mod ai_sdk;
mod answer;
pub mod card;
mod events;
pub mod threads;
pub mod turns;
