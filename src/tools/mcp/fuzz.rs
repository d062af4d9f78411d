//! What holds for any message of a server.

use std::sync::{LazyLock, Weak};

use hyper::header::HeaderValue;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::sync::Notify;

use super::listing::Listing;
use super::message::{Answer, Incoming, sort};
use super::remote::Remote;
use super::{result, routing, stdio};
use crate::config::{Config, is_tool_name};

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let yaml = "mcp_clients: [{name: server, command: server, exclude: {tools: [^x]}}]";
    Config::from_yaml(yaml)
});

/// Replies are JSON, names and headers are legal, and only a read-only tool escapes the gate.
pub fn mcp(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Incoming::Request { reply } = sort(input, &Notify::new()) {
        assert!(serde_json::from_str::<IgnoredAny>(&reply).is_ok() && !reply.contains('\n'));
    }
    assert!(stdio::ids_in(&text).count() <= 2);
    for (content, _) in
        Answer(input.to_vec()).result().iter().flat_map(result::CallResult::contents)
    {
        content.text();
    }

    let mut listing = Listing::default();
    listing.add(&text, &CONFIG.mcp_clients[0], &|name| {
        Box::new(Remote { server: Weak::new(), name: name.to_owned(), timeout: None })
    });
    for tool in listing.tools {
        let entry: Value = serde_json::from_str(&text).unwrap();
        assert!(is_tool_name(&tool.name) && tool.schema.is_object());
        assert!(tool.has("ai:confirm") || entry["annotations"]["readOnlyHint"] == true);
        let arguments = serde_json::value::to_raw_value(&entry["arguments"]).unwrap();
        for (_, value) in routing::headers("tools/call", &entry, Some((&arguments, &tool.schema))) {
            assert!(HeaderValue::try_from(&value).is_ok() && value.trim() == value);
        }
    }
}
