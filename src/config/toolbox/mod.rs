//! The keys that give the agent its tools: commands, built-ins, MCP servers and sub-agents.

pub mod commands;
pub mod filter;
pub mod harness;
pub mod parameter;
pub mod remote;
pub mod template;
